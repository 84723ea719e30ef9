"""Hears each trial's results, says what has happened, and tells Tune what to stop."""

import logging
import threading
import time
from typing import Any

from ray import tune

from lexci.core.errors import LexciError, UsageError
from lexci.core.text import rounded
from lexci.fleet.sweep.folder import SweepFolder
from lexci.fleet.sweep.plan import Plan
from lexci.fleet.sweep.scores import falls_behind

log = logging.getLogger(__name__)

_UNPLACED_SECONDS = 30.0  # before it is said


class SweepStopper(tune.Stopper):  # type: ignore[misc]
    def __init__(
        self, folder: SweepFolder, plan: Plan, stopping: threading.Event, hardware: bool
    ) -> None:
        self._folder, self._plan, self._stopping, self._hardware = folder, plan, stopping, hardware
        records, budget = folder.records(plan), plan.criterion.budget
        self._judged = {number: record.progress(budget) for number, record in records.items()}
        self._heard: float | None = time.monotonic()
        self.failure: LexciError | None = None  # which ends the whole sweep

    def __getstate__(self) -> None:
        """Tune pickles its settings for a resume of its own, which is never used."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        number, self._heard = result["point"], time.monotonic()
        if "fatal" in result:
            self.failure = UsageError(f"sweep.address: {result['fatal']}")
        elif "failure" in result and self._hardware:
            self.failure = LexciError(f"point {number} has failed with {result['failure']}")
        elif "failure" in result:
            log.warning("point %d has failed with %s", number, result["failure"])
        elif (seed := result.get("finished_seed")) is not None:
            self._say_finished(number, seed)
        return not result["done"] and self._gives_up(number)

    def stop_all(self) -> bool:
        if self._heard and time.monotonic() - self._heard > _UNPLACED_SECONDS:
            self._heard = None
            if self._plan.settings.address:
                log.warning("the runs wait for a node that has room for sweep.resources")
        return self._stopping.is_set() or self.failure is not None

    def _say_finished(self, number: int, seed: int) -> None:
        summary, axis = self._folder.point(number).summary(seed), self._plan.criterion.axis
        text = f"point {number}, seed {seed} has finished after {summary[axis]:,} {axis}"
        if (best := summary["best_validation_return"]) is not None:
            text += f", best validation return {rounded(best, commas=True)}"
        log.info("%s", text)

    def _gives_up(self, number: int) -> bool:
        criterion, point = self._plan.criterion, self._folder.point(number)
        if not criterion.checks or self._judged[number] >= criterion.checks[-1]:
            return False
        before, now = self._judged[number], point.record(criterion).progress(criterion.budget)
        self._judged[number] = max(before, now)
        due = [check for check in criterion.checks if before < check <= now < criterion.whole]
        records = self._folder.records(self._plan) if due else {}
        for check in due:
            if falls_behind(number, check, records, criterion):
                point.mark_stopped(check)
                steps = f"{check:,} {criterion.axis}"
                log.info("point %d lags behind after %s, and is stopped", number, steps)
                return True
        return False
