"""Runs episodes on a stepped target: the policy runs here, one step at a time."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, LexciError, describe
from lexci.core.job import Assignment, Job, Upload
from lexci.core.loop_state import LoopState
from lexci.minion.control.bench import Bench
from lexci.minion.control.clock import Spacer, Ticker
from lexci.minion.control.exploration import Explorer
from lexci.minion.control.messages import Doing, Journalled, Recorded
from lexci.minion.control.recorder import Ending, Recorder
from lexci.targets.results import extra, one_number, reset_result, step_result

_JOURNAL_SECONDS = 0.25
_SHORT_PERIOD = 0.005  # seconds
_SHORT_FRAGMENT = 10  # steps; in one so short, the request for the next job cannot wait


@dataclass
class _Running:
    """An episode that has begun. It outlasts a job when it goes in fragments."""

    id: str
    state: LoopState
    ticker: Ticker | None
    observation: Any  # as the target gave it
    signals: list[Array]
    input: Array
    explorer: Explorer | None = None
    steps: int = 0  # in earlier fragments
    journalled: int = 0  # steps of this fragment


_GOES_ON = Ending(truncated=False)


class SteppedRunner:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._port = bench.port
        self._period = bench.config.realtime.period
        self._begin_step = extra(bench.target, "begin_step")
        self._running: _Running | None = None
        # A live plant moves on by itself: it cannot wait between fragments, nor repeat a lost run.
        self.live = bench.hardware or self._period is not None
        # A rate limit is a change for each step. With no clock, steps must not come too soon.
        unpaced = bench.hardware and self._period is None and bench.spec.loop.max_change
        self._spacer = Spacer(bench.spec.period) if unpaced and bench.spec.period else None

    def run(self, assignment: Assignment) -> None:
        """Run one job and send what was recorded, also if it raises."""
        job, bench = assignment.job, self._bench
        if self._running and (not job.fragment_steps or self._steps_left(job) < 1):
            self.abandon()
        running = self._running = self._running or self._reset(job)
        running.explorer = Explorer(job, assignment.policy, running.explorer)
        allowed = self._steps_left(job)
        steps = min(allowed, job.fragment_steps or allowed)
        context = running.input[bench.spec.observation_size :]
        without = bench.unused_columns(assignment)
        recorder = Recorder(bench.spec, steps, running.signals, context, without)
        self._port.send(Doing("running"))
        try:
            ending = self._loop(job, running, recorder, steps)
        except BaseException as error:
            ending = Ending.fault(describe(error))
        if ending is _GOES_ON and (steps == allowed or (self.live and not self._job_follows())):
            ending = Ending()
        if ending is _GOES_ON and running.ticker:
            self._port.hold()  # until the next fragment's first action is ready
        else:
            self._port.flush()
        try:
            if ending is not _GOES_ON:
                # The safe state comes before the whole episode, but it may take long, or hang.
                if self.live and recorder.steps > running.journalled:
                    self._journal(job, running, recorder, ending)
                self.abandon()
        finally:
            if recorder.steps:
                self._port.send(Recorded(self._upload(job, running, recorder, ending)))
        running.steps += recorder.steps
        running.journalled = 0
        if running.ticker:
            running.ticker.missed_ticks = 0
        if ending.cause in ("fault", "overrun"):
            raise LexciError(ending.detail)

    def abandon(self) -> None:
        """End the episode, if one is running, in the safe state."""
        self._port.flush()
        if self._running is not None:
            self._running = None
            self._bench.safe_state()

    def _steps_left(self, job: Job) -> int:
        return self._bench.steps_allowed(job, self._running.steps if self._running else 0)

    def _job_follows(self) -> bool:
        following = self._port.peek()
        return isinstance(following, Assignment) and following.job.fragment_steps is not None

    def _reset(self, job: Job) -> _Running:
        bench = self._bench
        self._port.send(Doing("resetting"))
        self._port.watch("reset", bench.config.safety.reset_timeout_seconds)
        bench.surroundings.reset()
        options = {"options": dict(job.parameters)} if job.parameters else {}
        result = reset_result(bench.target.reset(seed=job.seed, **options))
        signals = bench.spec.read(result[0])
        flat = _flat(signals)
        if problem := bench.guard.non_finite(flat) or bench.guard.trip(flat):
            raise DataError(f"after reset, {problem}")
        state, overruns = LoopState(bench.spec), bench.config.realtime.max_overruns
        ticker = None if self._period is None else Ticker(self._period, overruns)
        return _Running(
            bench.new_episode_id(), state, ticker, result[0], signals, state.input(flat)
        )

    def _loop(self, job: Job, running: _Running, recorder: Recorder, steps: int) -> Ending:
        bench, port, guard = self._bench, self._port, self._bench.guard
        spec, state, ticker, explorer = bench.spec, running.state, running.ticker, running.explorer
        assert explorer is not None
        size, shape, has_context = spec.observation_size, spec.action.shape, spec.context_size > 0
        timeout = bench.config.safety.step_timeout_seconds + 2 * (spec.period or 0)
        journal_due = time.monotonic() + _JOURNAL_SECONDS
        # The change of fragment has used up much of a short period, so sending waits for the next.
        quiet_steps = int(steps > _SHORT_FRAGMENT and (self._period or 0) < _SHORT_PERIOD)
        context, lateness = None, 0.0

        for _ in range(steps):
            if self.live:  # nobody watches any other
                port.watch("step", timeout)
            proposed, likelihood = explorer.propose(running.input)
            applied, flags, base = bench.surroundings.act(proposed, running.observation, state)
            if base is not None:
                proposed = base + proposed
            action = applied.copy() if len(shape) == 1 else spec.for_target(applied)

            if ticker and recorder.steps >= quiet_steps:
                port.flush()
            if ticker and not self._begin_step:
                lateness = ticker.wait(port.halted)
            elif self._spacer:
                self._spacer.wait(port.halted)
            if port.halted():
                return Ending(cause="stop")
            timestamp = time.time()
            if self._begin_step:
                self._begin_step(action)
                if ticker:
                    lateness = ticker.wait(port.halted)
            result = step_result(bench.target.step(action))

            running.observation, reward, terminated, truncated, info = result
            running.signals = spec.read(running.observation)
            reward = float(reward) if isinstance(reward, float) else one_number(reward)
            flat = _flat(running.signals)
            if has_context:
                state.advance(running.input[:size], applied)
                running.input = state.input(flat)
                context = running.input[size:]
            else:
                running.input = flat
            scalars = reward, flags, likelihood, timestamp, lateness
            recorder.add(
                applied, proposed, base, scalars, running.signals, context, info, explorer.draw
            )

            if ending := guard.ending(flat, reward, terminated, truncated):
                return ending
            if ticker and (problem := ticker.exhausted()):
                return Ending(cause="overrun", detail=problem)
            if self.live and (now := time.monotonic()) >= journal_due:
                self._journal(job, running, recorder, _GOES_ON)
                journal_due = now + _JOURNAL_SECONDS
        return _GOES_ON

    def _journal(self, job: Job, running: _Running, recorder: Recorder, ending: Ending) -> None:
        upload = self._upload(job, running, recorder, ending, running.journalled)
        self._port.send(Journalled(upload))
        running.journalled = recorder.steps

    def _upload(
        self, job: Job, running: _Running, recorder: Recorder, ending: Ending, start: int = 0
    ) -> Upload:
        episode = recorder.episode(
            id=running.id,
            first_step=running.steps,
            missed_ticks=running.ticker.missed_ticks if running.ticker and not start else 0,
            **self._bench.episode_fields(job, ending, recorder.rewards),
        )
        if start:
            episode = episode.part(start, len(episode))
        distance = running.explorer.distance if running.explorer else None
        return Upload(
            episode, job, not episode.interrupted, self._bench.hardware, noise_distance=distance
        )


def _flat(signals: list[Array]) -> Array:
    """A copy: many targets write each observation into the same array."""
    return signals[0].flatten() if len(signals) == 1 else np.concatenate(signals, axis=None)
