"""Runs a wave of jobs on copies of a simulator, with one pass through the policy a step."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, LexciError, describe
from lexci.core.job import Assignment, Job
from lexci.core.joint import JointSpec
from lexci.minion.control.bench import Bench, make_safe
from lexci.minion.control.exploration.team import TeamVectorExplorer
from lexci.minion.control.exploration.vector import VectorExplorer
from lexci.minion.control.guard import Ending
from lexci.minion.control.messages import Doing, Recorded
from lexci.minion.control.runners.episode import GOES_ON, RunningEpisode
from lexci.minion.control.runners.recorder import Recorder
from lexci.targets.copies import Copies, Outcome, flat_rows


class VectorRunner:
    """Gives each job a copy, where it goes on with the episode that waits there, if one does."""

    live = False

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._copies: Copies = bench.target
        self._parts = [bench.parts] * self._copies.copies
        if not bench.only_clips:
            self._parts[1:] = [bench.new_parts() for _ in self._parts[1:]]
        self._episodes: dict[int, RunningEpisode] = {}  # by copy
        self._begun_together = 0

    def run(self, work: Sequence[Assignment]) -> None:
        """Send each episode as it ends. A copy's fault is raised when the others have finished."""
        for _, group in itertools.groupby(work, _sort):
            waiting = list(group)
            while waiting and not self._bench.port.halted():
                copies = self._choose_copies(waiting[0].job, len(waiting))
                self._run_on(dict(zip(copies, waiting, strict=False)))
                del waiting[: len(copies)]

    def abandon(self) -> None:
        self._end(list(self._episodes))

    def _choose_copies(self, job: Job, jobs: int) -> Sequence[int]:
        """Where a reset takes all copies, the jobs take turns on the episodes that are left."""
        if not self._copies.resets_singly:
            left = sorted(c for c, episode in self._episodes.items() if episode.goes_on_under(job))
            # Episodes that began with a narrow wave must not keep the other copies idle for ever.
            if left and jobs <= self._begun_together:
                return left
            self.abandon()
            self._begun_together = jobs
        return range(jobs)

    def _run_on(self, work: dict[int, Assignment]) -> None:
        episodes, can_wait = self._episodes, bool(self._copies.plants)
        stay = {c for c in episodes.keys() & work if episodes[c].goes_on_under(work[c].job)}
        self._end([c for c in episodes if c not in stay and (c in work or not can_wait)])
        for copy, assignment in work.items():
            if copy not in episodes:
                episodes[copy] = RunningEpisode(self._bench, self._parts[copy], assignment)
            episodes[copy].take(assignment)
        endings = _Wave(self._bench, {copy: episodes[copy] for copy in work}).run()
        self._end([copy for copy, ending in endings.items() if ending is not GOES_ON])
        if faults := [ending.detail for ending in endings.values() if ending.cause == "fault"]:
            more = f" (and {len(faults) - 1} more of the copies failed)"
            raise LexciError(faults[0] + (more if faults[1:] else ""))

    def _end(self, copies: list[int]) -> None:
        """A VectorEnv has one safe state for all, which must wait for its last episode."""
        bench = self._bench
        for copy in copies:
            del self._episodes[copy]
        if copies and not self._episodes:
            bench.safe_state()
        elif self._copies.plants:
            for copy in copies:
                make_safe(self._copies.plants[copy], bench.config, bench.port)


def _sort(assignment: Assignment) -> tuple[Any, ...]:
    """A vector takes one set of options. If it takes one seed too, rounds must begin alike."""
    job = assignment.job
    cycle = job.key.cycle if job.key.kind == "validation" else 0
    return job.parameters, job.key.kind, cycle, job.fragment_steps


class _Wave:
    """Steps episodes together through their jobs. Each has its copy's row in every array."""

    def __init__(self, bench: Bench, episodes: dict[int, RunningEpisode]) -> None:
        self._bench, self._spec, self._episodes = bench, bench.spec, episodes
        self._copies: Copies = bench.target
        self._shown = min(episodes)  # on the scope
        # The policy runs on every row. One that has no job borrows another's, and is ignored.
        self._first = episodes[self._shown]
        rows = [episodes.get(row, self._first) for row in range(max(episodes) + 1)]
        kind = TeamVectorExplorer if isinstance(self._spec, JointSpec) else VectorExplorer
        self._explorer: TeamVectorExplorer | VectorExplorer = kind(
            [e.assignment for e in rows], [e.carryover for e in rows]
        )
        self._lengths = np.array([episode.length for episode in rows])
        self._running = np.zeros(len(rows), bool)
        self._running[list(episodes)] = True
        self._left = len(episodes)
        # Then the input is the observation, and no episode needs to see it.
        self._only_clips = bench.only_clips and not any(e.is_excited for e in episodes.values())
        self._endings: dict[int, Ending] = {}

    def run(self) -> dict[int, Ending]:
        port = self._bench.port
        port.send(Doing("resetting"))
        self._begin()
        port.send(Doing("running"))
        ending = Ending(cause="stop")
        try:
            while self._left and not port.halted():
                self._step()
        except BaseException as error:
            ending = Ending.fault(describe(error))
        for row in self._running_rows():
            self._end(row, ending)
        return self._endings

    def _running_rows(self, among: Any = True) -> list[int]:
        return (self._running & among).nonzero()[0].tolist()  # type: ignore[no-any-return]

    def _begin(self) -> None:
        spec, episodes = self._spec, self._episodes
        seeds = {row: e.assignment.job.seed for row, e in episodes.items() if not e.steps}
        parameters = self._first.assignment.job.parameters
        outcome = self._copies.begin(spec, len(self._running), seeds, parameters)
        inputs = flat = flat_rows(outcome.signals)
        suspect = self._bench.guard.bad_rows(flat, outcome.rewards)
        for row in seeds.keys() & self._running_rows(suspect | (not self._only_clips)):
            try:
                episodes[row].begin(flat[row].copy())
            except DataError as error:
                outcome.faults.setdefault(row, str(error))
        if spec.context_size:
            inputs = np.zeros((len(flat), spec.input_size))
            for row in episodes.keys() - outcome.faults.keys():
                inputs[row] = episodes[row].input
        inputs[[*outcome.faults, *(~self._running).nonzero()[0]]] = 0
        without = set.intersection(*[episode.unused_columns for episode in episodes.values()])
        self._recorder = Recorder(spec, self._lengths.max(), outcome.signals, inputs, without)
        self._inputs = inputs
        self._end_faulty(outcome)
        if self._running[self._shown]:
            self._first.show_start(inputs[self._shown])

    def _step(self) -> None:
        guard, recorder = self._bench.guard, self._recorder
        proposed, likelihoods, draws = self._explorer.propose(self._inputs)
        self._end_without_action(proposed)
        applied, proposed, bases, flags = self._act(proposed)
        if not self._left:
            return
        stamp = time.time()
        outcome = self._copies.advance(applied, self._running)
        self._end_faulty(outcome)
        inputs = flat = flat_rows(outcome.signals)
        if self._bench.reward:
            self._score(applied, flat, outcome)
        if not self._only_clips:
            inputs = self._inputs.copy()
            for row in self._running_rows():
                self._episodes[row].observe(flat[row].copy())
                inputs[row] = self._episodes[row].input
        rewards, terminated, truncated = outcome.rewards, outcome.terminated, outcome.truncated
        columns = applied, proposed, bases, draws, rewards, flags, likelihoods, stamp
        recorder.add(columns, outcome.signals, inputs)
        for rows, info in outcome.info:
            recorder.add_info(info, rows)
        if isinstance(self._explorer, TeamVectorExplorer):
            for row in self._running_rows():
                recorder.add_info(self._explorer.by_row[row][0].info, row)
        if self._bench.port.ring.watched and self._running[row := self._shown]:
            done = applied[row], proposed[row], rewards[row], flags[row]
            self._first.show_step(recorder.steps, inputs[row], done, recorder.last_info(row))

        ends = terminated | truncated | (self._lengths == recorder.steps)
        for row in self._running_rows(ends | guard.bad_rows(flat, rewards)):
            ending = guard.ending(flat[row], rewards[row], terminated[row], truncated[row])
            self._end(row, ending or self._episodes[row].planned_ending)
        if self._left < len(inputs):  # the others keep an input that is known to be harmless
            inputs = np.where(self._running[:, None], inputs, self._inputs)
        self._inputs = inputs

    def _score(self, applied: Array, flat: Array, outcome: Outcome) -> None:
        """Put the task's rewards and info in the place of the target's."""
        infos, outcome.info = outcome.info_by_row(), []
        for row in self._running_rows():
            step = applied[row], flat[row].copy(), float(outcome.rewards[row]), infos[row]
            try:
                outcome.rewards[row], info = self._episodes[row].score(*step)
                outcome.info.append((row, info or {}))
            except Exception as error:
                self._end(row, Ending.fault(describe(error)))

    def _end_without_action(self, proposed: Array) -> None:
        if (allowed := self._spec.allowed(self._inputs)) is not None:
            for row in self._running_rows(~self._spec.has_choice(allowed)):
                try:
                    self._spec.choosable(self._inputs[row])
                except DataError as error:
                    self._end(row, Ending.fault(str(error)))
        if not (finite := np.isfinite(proposed)).all():
            for row in self._running_rows(~finite.all(axis=1)):
                self._end(row, Ending.fault(f"the policy's action is {proposed[row]}"))

    def _act(self, proposed: Array) -> tuple[Array, Array, Array | None, Array]:
        if self._only_clips:  # which the guard can do for all rows at once
            applied, flags = self._bench.guard.clip_rows(proposed)
            return applied, proposed, None, flags
        applied = np.zeros(proposed.shape, self._spec.action.dtype)
        (whole, bases), flags = np.zeros((2, *proposed.shape)), np.zeros(len(proposed), np.uint8)
        for row in self._running_rows():
            try:
                acted = self._episodes[row].act(proposed[row], self._copies.observation(row))
                applied[row], whole[row], base, flags[row] = acted
                bases[row] = 0 if base is None else base
            except Exception as error:
                self._end(row, Ending.fault(describe(error)))
        return applied, whole, bases, flags

    def _end_faulty(self, outcome: Outcome) -> None:
        for row, problem in outcome.faults.items():
            self._end(row, Ending.fault(problem))

    def _end(self, row: int, ending: Ending) -> None:
        episode, (explorer, its_row) = self._episodes[row], self._explorer.by_row[row]
        self._running[row], self._endings[row] = False, ending
        self._left -= 1
        if self._recorder.steps:
            upload = episode.upload(self._recorder, ending, explorer.distance, row)
            self._bench.port.send(Recorded(upload))
        if ending is GOES_ON:
            episode.pause(explorer.carryover(its_row))
