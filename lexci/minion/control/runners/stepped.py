"""Runs episodes on a stepped target: the policy runs here, one step at a time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import LexciError, describe
from lexci.core.job import Assignment, Upload
from lexci.core.team import Team
from lexci.minion.control.bench import Bench
from lexci.minion.control.clock import Spacer, Ticker
from lexci.minion.control.exploration.explorer import Explorer
from lexci.minion.control.exploration.team import TeamExplorer
from lexci.minion.control.guard import Ending
from lexci.minion.control.messages import Doing, Journalled, Recorded
from lexci.minion.control.runners.episode import GOES_ON, RunningEpisode
from lexci.minion.control.runners.recorder import Recorder
from lexci.targets.results import extra, first_observation, one_number, step_result

_JOURNAL_SECONDS = 0.25
_SHORT_PERIOD = 0.005  # seconds
_SHORT_FRAGMENT = 10  # steps; in one so short, the request for the next job cannot wait


class SteppedRunner:
    """Adds to an episode what a live plant needs: the clock, the watchdog and the journal."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._port = bench.port
        self._period = bench.config.realtime.period
        self._begin_step = extra(bench.target, "begin_step")
        self._episode: RunningEpisode | None = None  # it outlasts a job when it goes in fragments
        self._ticker: Ticker | None = None
        self._observation: Any = None  # as the target gave it
        self._signals: list[Array] = []
        # A live plant moves on by itself: it cannot wait between fragments, nor repeat a lost run.
        self.live = bench.hardware or self._period is not None
        # A rate limit is a change for each step. With no clock, steps must not come too soon.
        unpaced = bench.hardware and self._period is None and bench.spec.loop.max_change
        self._spacer = Spacer(bench.spec.period) if unpaced and bench.spec.period else None

    def run(self, work: Sequence[Assignment]) -> None:
        (assignment,) = work
        if self._episode and not self._episode.goes_on_under(assignment.job):
            self.abandon()
        episode = self._episode = self._episode or self._reset(assignment)
        episode.take(assignment)
        job, policy, earlier = assignment.job, assignment.policy, episode.carryover
        self._explorer: Explorer | TeamExplorer = (
            TeamExplorer(job, policy, earlier)
            if isinstance(policy, Team)
            else Explorer(job, policy, earlier)
        )
        recorder = self._recorder = Recorder(
            self._bench.spec, episode.length, self._signals, episode.input, episode.unused_columns
        )
        self._journalled = 0  # steps
        self._port.send(Doing("running"))
        episode.show_start(episode.input)
        try:
            ending = self._loop(episode)
        except BaseException as error:
            ending = Ending.fault(describe(error))
        if ending is GOES_ON and self.live and not self._job_follows():
            ending = Ending()
        if ending is GOES_ON and self._ticker:
            self._port.hold()  # until the next fragment's first action is ready
        else:
            self._port.flush()
        try:
            if ending is not GOES_ON:
                # The safe state comes before the whole episode, but it may take long, or hang.
                if self.live and recorder.steps > self._journalled:
                    self._journal(episode, ending)
                self.abandon()
        finally:
            if recorder.steps:
                self._port.send(Recorded(self._upload(episode, ending)))
        if ending is GOES_ON:
            episode.pause(self._explorer.carryover())
            if self._ticker:
                self._ticker.missed_ticks = 0
        elif ending.cause in ("fault", "overrun"):
            raise LexciError(ending.detail)

    def abandon(self) -> None:
        self._port.flush()
        if self._episode is not None:
            self._episode = None
            self._bench.safe_state()

    def _job_follows(self) -> bool:
        following = self._port.peek()
        return isinstance(following, Assignment) and following.job.fragment_steps is not None

    def _reset(self, first: Assignment) -> RunningEpisode:
        bench, job = self._bench, first.job
        self._port.send(Doing("resetting"))
        self._port.watch("reset", bench.config.safety.reset_timeout_seconds)
        episode = RunningEpisode(bench, bench.parts, first)
        self._observation = first_observation(bench.target, job.seed, job.parameters)
        self._signals = bench.spec.read(self._observation)
        episode.begin(_flat(self._signals))
        if self._period is not None:
            self._ticker = Ticker(self._period, bench.config.realtime.max_overruns)
        return episode

    def _loop(self, episode: RunningEpisode) -> Ending:
        bench, port, guard, spec = self._bench, self._port, self._bench.guard, self._bench.spec
        ticker, explorer, recorder = self._ticker, self._explorer, self._recorder
        ring, is_flat = port.ring, len(spec.action.shape) == 1 and not spec.action_parts
        timeout = bench.config.safety.step_timeout_seconds + 2 * (spec.period or 0)
        journal_due = time.monotonic() + _JOURNAL_SECONDS
        # The change of fragment has used up much of a short period, so sending waits for the next.
        quiet_steps = int(episode.length > _SHORT_FRAGMENT and (self._period or 0) < _SHORT_PERIOD)
        lateness = 0.0

        for _ in range(episode.length):
            if self.live:  # nobody watches any other
                port.watch("step", timeout)
            proposed, likelihood = explorer.propose(episode.input)
            applied, proposed, base, flags = episode.act(proposed, self._observation)
            action = applied.copy() if is_flat else spec.for_target(applied)

            if ticker and recorder.steps >= quiet_steps:
                port.flush()
            if ticker and not self._begin_step:
                lateness = ticker.wait(port.halted)
            elif self._spacer:
                self._spacer.wait(port.halted)
            if port.halted():
                return Ending(cause="stop")
            stamp = time.time()
            if self._begin_step:
                self._begin_step(action)
                if ticker:
                    lateness = ticker.wait(port.halted)
            result = step_result(bench.target.step(action))

            self._observation, reward, terminated, truncated, info = result
            self._signals = spec.read(self._observation)
            reward = float(reward) if isinstance(reward, float) else one_number(reward)
            reward, info = episode.score(applied, flat := _flat(self._signals), reward, info)
            episode.observe(flat)
            row = applied, proposed, base, explorer.draw, reward, flags, likelihood, stamp, lateness
            recorder.add(row, self._signals, episode.input)
            if info:
                recorder.add_info(info)
                if isinstance(explorer, TeamExplorer):
                    recorder.add_info(explorer.info)
            if ring.watched:
                done = applied, proposed, reward, flags
                episode.show_step(recorder.steps, episode.input, done, recorder.last_info())

            if ending := guard.ending(flat, reward, terminated, truncated):
                return ending
            if ticker and (problem := ticker.exhausted()):
                return Ending(cause="overrun", detail=problem)
            if self.live and (now := time.monotonic()) >= journal_due:
                self._journal(episode, GOES_ON)
                journal_due = now + _JOURNAL_SECONDS
        return episode.planned_ending

    def _journal(self, episode: RunningEpisode, ending: Ending) -> None:
        upload, steps = self._upload(episode, ending, self._journalled == 0), self._recorder.steps
        if self._journalled:
            upload = replace(upload, episode=upload.episode.part(self._journalled, steps))
        self._port.send(Journalled(upload))
        self._journalled = steps

    def _upload(self, episode: RunningEpisode, ending: Ending, with_ticks: bool = True) -> Upload:
        missed = self._ticker.missed_ticks if self._ticker and with_ticks else 0
        return episode.upload(self._recorder, ending, self._explorer.distance, missed_ticks=missed)


def _flat(signals: list[Array]) -> Array:
    """A copy: many targets write each observation into the same array."""
    return signals[0].flatten() if len(signals) == 1 else np.concatenate(signals, axis=None)
