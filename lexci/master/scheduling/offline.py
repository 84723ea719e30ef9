"""The `offline` schedule: train on recordings alone. Simulators may validate, and nothing else."""

import math
import time
from dataclasses import dataclass

from lexci.master.run import WAIT_SECONDS, Run


@dataclass
class _State:
    rounds_due: int
    cycle_began: int = 0  # updates


class Offline:
    """A cycle is `updates_per_cycle` updates, a row of the log and a round of validation."""

    def __init__(self, run: Run) -> None:
        self._run, self.doing, first = run, "starting", int(run.config.is_warm_started)
        self._state: _State = run.checkpointer.keep("schedule", _State, rounds_due=first)

    def run(self) -> str:
        run = self._run
        while not (reason := run.must_stop()):
            run.checkpoint_if_due()
            run.validator.start_baseline_if_due()
            due = run.progress.scheduled_rounds < self._state.rounds_due
            due &= run.validator.has_candidate
            if run.validator.round is not None or (run.config.validation and due):
                self.doing = "validating"
                if run.validator.round is None:
                    run.validator.start()
                run.receive(WAIT_SECONDS)
            elif used := self._budget_used():
                return used
            elif run.board.paused:
                time.sleep(WAIT_SECONDS)
            else:
                self._train()
        return reason

    def settle(self) -> None:
        self._run.receive()

    def _updates_left(self) -> float:
        return (self._run.config.stop.updates or math.inf) - self._run.agent.learner.updates

    def _budget_used(self) -> str | None:
        run = self._run
        return "updates" if self._updates_left() <= 0 else run.progress.budget_used(run.config.stop)

    def _train(self) -> None:
        run, learner = self._run, self._run.agent.learner
        self.doing = "training"
        if not learner.get_replay_memory_size():  # and nothing more will come
            problem = f"is {run.config.replay.unit}, and holds none of the recordings"
            raise run.config.error("replay.unit", f"{problem}; start a run with another unit")
        # Not the tally's count, which leaves out updates that were rolled back.
        cycle_ends = self._state.cycle_began + run.config.training.updates_per_cycle
        due = int(max(0, min(cycle_ends - learner.updates, self._updates_left())))
        run.train(min(due, learner.updates_at_a_time))
        run.agent.publish()
        if due <= learner.updates_at_a_time:
            run.end_cycle()
            self._state.cycle_began = learner.updates
            self._state.rounds_due = run.progress.scheduled_rounds + 1
