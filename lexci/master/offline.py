"""The `offline` schedule: train on recordings alone. Simulators may validate, and nothing else."""

import math
import time

from lexci.master.run import WAIT_SECONDS, Run


class Offline:
    """A cycle is `updates_per_cycle` updates, a row of the log and a round of validation."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._state = run.schedule_state
        self._state.setdefault("rounds_due", int(run.config.init_from is not None))

    def run(self) -> str:
        run = self._run
        while not (reason := run.must_stop()):
            run.checkpoint_if_due()
            if run.config.validation and run.progress.validation_rounds < self._state["rounds_due"]:
                run.doing = "validating"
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
        return (self._run.config.stop.updates or math.inf) - self._run.trainer.learner.updates

    def _budget_used(self) -> str | None:
        run = self._run
        return "updates" if self._updates_left() <= 0 else run.progress.budget_used(run.config.stop)

    def _train(self) -> None:
        run, learner = self._run, self._run.trainer.learner
        run.doing = "training"
        if not learner.get_replay_memory_size():  # and nothing more will come
            problem = f"is {run.config.replay.unit}, and holds none of the recordings"
            raise run.config.error("replay.unit", f"{problem}; start a run with another unit")
        # Not the tally's count, which leaves out updates that were rolled back.
        cycle_ends = self._state.get("cycle_began", 0) + run.config.training.updates_per_cycle
        due = int(max(0, min(cycle_ends - learner.updates, self._updates_left())))
        run.train(min(due, learner.updates_at_a_time))
        run.trainer.publish()
        if due <= learner.updates_at_a_time:
            run.end_cycle()
            self._state["cycle_began"] = learner.updates
            self._state["rounds_due"] = run.progress.validation_rounds + 1
