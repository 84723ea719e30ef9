"""Takes snapshots of a run, from any thread."""

import time
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.status import RunStatus
from lexci.master.run import Run, Schedule
from lexci.master.scheduling.board import Board
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster

_WHY_NO_JOB = {
    "starting": "the master is starting",
    "training": "the learner is training",
    "collecting": "the jobs are handed out",
    "validating": "the jobs are handed out",
}


class StatusMaker:
    def __init__(
        self, config: Config, path: Path, address: str, board: Board, roster: Roster, intake: Intake
    ) -> None:
        self._stop = config.stop
        self._takes_minions = config.takes_minions
        sources = config.validation and config.validation.sources
        self._validators = (
            f"a minion of the source {' or '.join(sources)}" if sources else "hardware"
        )
        self._path = path
        self._address = address
        self._board = board
        self._roster = roster
        self._intake = intake
        self._run: Run | None = None
        self._ended: tuple[str, str] | None = None

    def watch(self, run: Run, schedule: Schedule) -> None:
        self._since, self._done_at_first = time.monotonic(), self._shares(run)
        self._worked_at_first, self._steps_at_first = (
            self._board.at_work.seconds,
            run.progress.steps,
        )
        self._schedule, self._run = schedule, run

    def end(self, status: str, stop_reason: str) -> None:
        """Once the last files are written, so that whoever sees this finds them."""
        self._ended = status, stop_reason

    def now(self) -> RunStatus:
        board, run = self._board, self._run
        doing = "starting" if run is None else self._schedule.doing
        why_no_job = self._intake.trouble or _WHY_NO_JOB[doing]
        if self._takes_minions and not board.running_jobs() and doing != "training":
            why = ", since the operator has stopped the last" * self._roster.last_is_stopped
            doing = f"waiting for a minion{why}"
        elif doing == "validating" and not board.validators():
            doing = why_no_job = f"waiting for {self._validators} to validate"
        state = "stopping" if board.draining else "paused" if board.paused else "running"
        state, doing = self._ended or (state, self._intake.trouble or doing)
        status = RunStatus(
            run_dir=str(self._path),
            address=self._address,
            status=state,
            doing=doing,
            bench_hours={name: seconds / 3600 for name, seconds in self._roster.seconds().items()},
            minions=self._roster.rows("the run is ending" if board.draining else why_no_job),
        )
        if run is None:
            return status
        progress = run.progress
        status.steps, status.episodes = progress.steps, progress.episodes
        status.cycles, status.updates = progress.cycles, run.agent.learner.updates
        status.wall_seconds = run.wall_seconds
        status.best_validation_return = progress.best_validation_return
        status.validation_success_rate = progress.validation_success_rate
        status.gate = run.agent.gate.describe() if run.agent.gate else ""
        status.objection = run.agent.clearance.objection
        status.model_error = run.agent.model_error if run.agent.clearance.is_advised else None
        status.baseline_return = run.yardstick.return_mean if run.yardstick else None
        status.training_curve, status.validation_curve = (table.curve for table in run.tables)
        status.policies = run.policies.statuses() if run.policies else []
        shares = self._shares(run)
        status.fraction_done = min(1.0, max(shares.values())) if shares else None
        status.seconds_left = self._seconds_left(run, shares)
        return status

    def _seconds_left(self, run: Run, shares: dict[str, float]) -> float | None:
        """A pause uses up `stop.seconds`. It says nothing of the pace of a run that collects."""
        elapsed = worked = time.monotonic() - self._since
        if run.progress.steps > self._steps_at_first:
            worked = self._board.at_work.seconds - self._worked_at_first
        return min(
            (
                max(0.0, (elapsed if key == "seconds" else worked) * (1 - share) / gained)
                for key, share in shares.items()
                if (gained := share - self._done_at_first[key]) > 0
            ),
            default=None,
        )

    def _shares(self, run: Run) -> dict[str, float]:
        """How much of each budget is used."""
        used = {
            "steps": run.progress.steps,
            "updates": run.agent.learner.updates,
            "cycles": run.progress.cycles,
            "seconds": run.wall_seconds,
            "bench_hours": run.bench_hours,
        }
        budgets = {key: getattr(self._stop, key) for key in used}
        return {key: used[key] / budget for key, budget in budgets.items() if budget}
