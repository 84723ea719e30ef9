"""Runs a wave of jobs on copies of a simulator, with one pass through the policy a step."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, LexciError, describe
from lexci.core.job import Assignment, Upload
from lexci.core.loop_state import LoopState
from lexci.minion.control.bench import Bench, Surroundings
from lexci.minion.control.messages import Doing, Recorded
from lexci.minion.control.recorder import Ending
from lexci.minion.control.vector_exploration import VectorExplorer
from lexci.minion.control.vector_recorder import VectorRecorder
from lexci.targets.copies import Copies, Outcome, side_by_side


class VectorRunner:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        hook, controller, _ = bench.surroundings
        # Without any of these, the guard takes all copies at once.
        self._surroundings: list[Surroundings] = []
        if hook or controller or bench.spec.context_size:
            others = (bench.new_surroundings() for _ in range(bench.target.copies - 1))
            self._surroundings = [bench.surroundings, *others]

    def run(self, assignments: Sequence[Assignment]) -> None:
        """Send each episode as it ends. A copy's fault is raised when the others have finished."""
        faults = []
        for _, together in itertools.groupby(assignments, _sort):
            if not self._bench.port.halted():
                faults += _Episodes(self._bench, self._surroundings, list(together)).run()
                self._bench.safe_state()
            if faults:
                more = f" (and {len(faults) - 1} more of the copies failed)"
                raise LexciError(faults[0] + (more if faults[1:] else ""))

    def abandon(self) -> None:
        """No episode outlasts its wave."""


def _sort(assignment: Assignment) -> tuple[Any, ...]:
    """A vector takes one set of options. If it takes one seed too, rounds must begin alike."""
    job = assignment.job
    return job.parameters, job.key.kind, job.key.cycle if job.key.kind == "validation" else 0


class _Episodes:
    """Those that begin with one reset. Each has a row in every array."""

    def __init__(
        self, bench: Bench, surroundings: list[Surroundings], assignments: Sequence[Assignment]
    ) -> None:
        self._bench, self._spec = bench, bench.spec
        self._copies: Copies = bench.target
        self._assignments = assignments
        self._surroundings = surroundings[: len(assignments)]
        self._states = [LoopState(bench.spec) for _ in self._surroundings]
        self._allowed = np.array([bench.steps_allowed(each.job) for each in assignments])
        self._running = np.ones(len(assignments), bool)
        self._left = len(assignments)
        self._faults: list[str] = []
        self._explorer = VectorExplorer(assignments)

    def run(self) -> list[str]:
        """Returns the faults."""
        port = self._bench.port
        port.send(Doing("resetting"))
        self._reset()
        port.send(Doing("running"))
        ending = Ending(cause="stop")
        try:
            while self._left and not port.halted():
                self._step()
        except BaseException as error:
            ending = Ending.fault(describe(error))
        for row in self._running_rows():
            self._end(row, ending)
        return self._faults

    def _running_rows(self, among: Any = True) -> list[int]:
        return np.flatnonzero(self._running & among).tolist()

    def _reset(self) -> None:
        guard, jobs = self._bench.guard, [each.job for each in self._assignments]
        for surroundings in self._surroundings:
            surroundings.reset()
        outcome = self._copies.begin(self._spec, [job.seed for job in jobs], jobs[0].parameters)
        flat = side_by_side(outcome.signals)
        for row in self._running_rows(guard.objects_to_rows(flat, outcome.rewards)):
            problem = guard.non_finite(flat[row]) or guard.trip(flat[row])
            outcome.faults.setdefault(row, f"after reset, {problem}")
        flat[list(outcome.faults)] = 0  # the policy runs on every row
        self._inputs = flat
        if self._spec.context_size:
            self._inputs = np.array(list(map(LoopState.input, self._states, flat)))
        self._recorder = VectorRecorder(self._spec, outcome, self._inputs[:, flat.shape[1] :])
        self._end_faulty(outcome)

    def _step(self) -> None:
        proposed, likelihoods, draws = self._explorer.propose(self._inputs)
        self._end_without_action(proposed)
        columns = self._guarded(proposed)
        columns.update(log_likelihoods=likelihoods, timestamps=time.time())
        if not self._spec.choices:
            columns["draws"] = draws
        if not self._left:
            return
        outcome = self._copies.advance(columns["actions"], self._running)
        self._end_faulty(outcome)
        flat = side_by_side(outcome.signals)
        inputs = self._with_context(flat, columns["actions"]) if self._spec.context_size else flat
        self._recorder.add(outcome, inputs[:, flat.shape[1] :], columns)

        guard = self._bench.guard
        ends = outcome.terminated | outcome.truncated | (self._allowed == self._recorder.steps)
        for row in self._running_rows(ends | guard.objects_to_rows(flat, outcome.rewards)):
            ending = guard.ending(flat[row], outcome.rewards[row], outcome.terminated[row], False)
            self._end(row, ending or Ending())
        if self._left < len(inputs):  # the others keep an input that is known to be harmless
            inputs = np.where(self._running[:, None], inputs, self._inputs)
        self._inputs = inputs

    def _end_without_action(self, proposed: Array) -> None:
        if (allowed := self._spec.allowed(self._inputs)) is not None:
            for row in self._running_rows(~allowed.any(axis=1)):
                try:
                    self._spec.choosable(self._inputs[row])
                except DataError as error:
                    self._end(row, Ending.fault(str(error)))
        if not (finite := np.isfinite(proposed)).all():
            for row in self._running_rows(~finite.all(axis=1)):
                self._end(row, Ending.fault(f"the policy's action is {proposed[row]}"))

    def _guarded(self, proposed: Array) -> dict[str, Any]:
        if not self._surroundings:
            applied, flags = self._bench.guard.clip_rows(proposed)
            return {"actions": applied, "proposed_actions": proposed, "interventions": flags}
        applied = np.zeros(proposed.shape, self._spec.action.dtype)
        flags, bases = np.zeros(len(proposed), np.uint8), np.zeros_like(proposed)
        for row in self._running_rows():
            try:
                applied[row], flags[row], base = self._surroundings[row].act(
                    proposed[row], self._copies.observation(row), self._states[row]
                )
                bases[row] = 0 if base is None else base
            except Exception as error:
                self._end(row, Ending.fault(describe(error)))
        return {
            "actions": applied,
            "proposed_actions": bases + proposed,
            "base_actions": bases,
            "interventions": flags,
        }

    def _with_context(self, flat: Array, applied: Array) -> Array:
        inputs = self._inputs.copy()
        for row in self._running_rows():
            self._states[row].advance(self._inputs[row, : flat.shape[1]], applied[row])
            inputs[row] = self._states[row].input(flat[row])
        return inputs

    def _end_faulty(self, outcome: Outcome) -> None:
        for row, problem in outcome.faults.items():
            self._end(row, Ending.fault(problem))

    def _end(self, row: int, ending: Ending) -> None:
        bench, recorder, assignment = self._bench, self._recorder, self._assignments[row]
        self._running[row] = False
        self._left -= 1
        if ending.cause == "fault":
            self._faults.append(ending.detail)
        if not recorder.steps:
            return
        fields = bench.episode_fields(assignment.job, ending, recorder.rewards(row))
        without = bench.unused_columns(assignment)
        episode = recorder.episode(row, without, id=bench.new_episode_id(), **fields)
        distance = self._explorer.distance(row)
        upload = Upload(episode, assignment.job, not episode.interrupted, noise_distance=distance)
        bench.port.send(Recorded(upload))
