"""The `stream` schedule: minions collect while the learner trains."""

import math
from dataclasses import dataclass

from lexci.core.job import Assignment, JobKey
from lexci.master.run import WAIT_SECONDS, Run
from lexci.master.scheduling.receipt import Receipt


@dataclass
class _State:
    job_steps: float  # as last seen
    settled_steps: float = 0.0  # whose updates are done, or dropped
    next_slot: int = 0


class Stream:
    """A cycle is a row of the log here. It ends once it has its steps, as late as it can."""

    def __init__(self, run: Run) -> None:
        self._run, self._settings, self.doing = run, run.config.training, "starting"
        guess = self._settings.fragment_steps or run.config.target.max_episode_steps or 0
        self._state: _State = run.checkpointer.keep("schedule", _State, job_steps=guess)
        self._undelivered_steps = run.progress.steps  # what the board's count leaves out
        self._wanted_steps = self._steps_to_reach()

    def run(self) -> str:
        run = self._run
        while not (reason := run.must_stop()):
            self._absorb()
            if updates := min(self._updates_owed(), run.agent.learner.updates_at_a_time):
                self.doing = "training"
                run.board.offer(self._next_job)
                run.train(updates)
                self._state.settled_steps += updates / self._settings.updates_per_step
            run.agent.publish(only_if_trained=True)
            if not (owed := self._updates_owed()):
                self._end_cycle_if_full()
            used = run.progress.budget_used(run.config.stop)
            if not (owed and run.progress.steps >= self._wanted_steps):
                run.validator.start_if_due(last_chance=used is not None)
            run.board.offer(self._next_job)
            if not owed:
                self.doing = "collecting" if run.validator.round is None else "validating"
                if used and run.validator.round is None:
                    if used == "steps" and run.tally.steps:
                        run.end_cycle(in_haste=run.board.hardware_connected())
                    return used
            run.checkpoint_if_due()
            run.receive(0 if owed else WAIT_SECONDS)
        return reason

    def settle(self) -> None:
        self._run.board.offer(None)
        self._run.receive()
        self._end_cycle_if_full()

    def _updates_owed(self) -> int:
        behind = max(0, self._run.progress.steps - self._state.settled_steps)
        return int(behind * self._settings.updates_per_step + 1e-6)

    def _steps_to_reach(self) -> float:
        """The fewest steps with which a budget may be used."""
        run, stop = self._run, self._run.config.stop
        cycles_left = (stop.cycles or math.inf) - run.progress.cycles
        logged = run.progress.steps - run.tally.steps
        return min(stop.steps or math.inf, logged + cycles_left * self._settings.steps_per_cycle)

    def _end_cycle_if_full(self) -> None:
        if self._run.tally.steps >= self._settings.steps_per_cycle:
            self._run.end_cycle(in_haste=self._run.board.hardware_connected())
            self._wanted_steps = self._steps_to_reach()

    def _absorb(self) -> None:
        run, state, progress = self._run, self._state, self._run.progress
        if not (receipts := run.pending):
            return
        expected = progress.steps + sum(receipt.steps for receipt in receipts)
        while run.pending:
            self._end_cycle_if_full()
            run.absorb(self._rest_of_cycle(), self._settings.epochs)
        self._undelivered_steps -= expected - progress.steps
        if not self._settings.updates_per_step:
            state.settled_steps = progress.steps
        elif any(receipt.hardware for receipt in receipts):
            # Hardware does not wait. Only the newest upload's debt may exceed the bound.
            least = progress.steps - receipts[-1].steps - self._settings.max_debt_steps
            state.settled_steps = max(state.settled_steps, least)
        if whole := [receipt.steps for receipt in receipts if receipt.completes_job]:
            state.job_steps = sum(whole) / len(whole)

    def _rest_of_cycle(self) -> list[Receipt]:
        """No more than that, so that a backlog does not become a single row."""
        receipts, room = [], self._settings.steps_per_cycle - self._run.tally.steps
        for receipt in self._run.pending:
            receipts.append(receipt)
            if (room := room - receipt.steps) <= 0:
                break
        return receipts

    def _next_job(self, hardware: bool, running: int, delivered_steps: int) -> Assignment | None:
        """The board calls this from any thread, but one at a time."""
        run, state, settings = self._run, self._state, self._settings
        steps = self._undelivered_steps + delivered_steps
        job_steps = state.job_steps or run.board.longest_episode()
        if run.board.multi_episode_minions():  # each is asked for a cycle's steps
            job_steps = max(job_steps, settings.steps_per_cycle)
        expected = steps + int(running * job_steps)
        # Less than one update's worth of steps is never a debt, however low the ratio.
        slack = max(settings.max_debt_steps, 1 / (settings.updates_per_step or 1))
        if not hardware and steps - state.settled_steps > slack:
            return None
        if expected >= self._wanted_steps:
            return None
        state.next_slot += 1
        # With the policy's version in it, no key comes twice, whatever a resume has forgotten.
        key = JobKey("training", run.agent.policy.version, state.next_slot)
        return run.agent.training_job(key, expected, run.config.stop.steps)
