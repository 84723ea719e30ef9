"""Takes snapshots of a run, from any thread."""

import time
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.status import RunStatus
from lexci.master.board import Board
from lexci.master.intake import Intake
from lexci.master.roster import Roster
from lexci.master.run import Run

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
        self.ended = ""

    def watch(self, run: Run) -> None:
        self._since, self._done_at_first = time.monotonic(), self._shares(run)
        self._run = run

    def now(self) -> RunStatus:
        board, run = self._board, self._run
        doing = "starting" if run is None else run.doing
        why_no_job = self._intake.trouble or _WHY_NO_JOB[doing]
        if self._takes_minions and not board.running_jobs() and doing != "training":
            why = ", since the operator has stopped the last" * self._roster.last_is_stopped
            doing = f"waiting for a minion{why}"
        elif doing == "validating" and board.lacks_validator():
            doing = why_no_job = f"waiting for {self._validators} to validate"
        state = "stopping" if board.draining else "paused" if board.paused else "running"
        status = RunStatus(
            run_dir=str(self._path),
            address=self._address,
            status=self.ended or state,
            doing="" if self.ended else self._intake.trouble or doing,
            bench_hours={name: seconds / 3600 for name, seconds in self._roster.seconds().items()},
            minions=self._roster.rows("the run is ending" if board.draining else why_no_job),
        )
        if run is None:
            return status
        progress = run.progress
        status.steps, status.episodes = progress.steps, progress.episodes
        status.cycles, status.updates = progress.cycles, run.trainer.learner.updates
        status.wall_seconds = run.wall_seconds
        status.best_validation_return = progress.best_validation_return
        status.validation_success_rate = progress.validation_success_rate
        status.gate = run.gate.describe() if run.gate else ""
        status.training_curve = run.curves.training.curve
        status.validation_curve = run.curves.validation.curve
        shares, elapsed = self._shares(run), time.monotonic() - self._since
        status.fraction_done = min(1.0, max(shares.values())) if shares else None
        status.seconds_left = min(
            (
                max(0.0, elapsed * (1 - share) / (share - self._done_at_first[key]))
                for key, share in shares.items()
                if share > self._done_at_first[key]
            ),
            default=None,
        )
        return status

    def _shares(self, run: Run) -> dict[str, float]:
        """How much of each budget is used."""
        used = {
            "steps": run.progress.steps,
            "updates": run.trainer.learner.updates,
            "cycles": run.progress.cycles,
            "seconds": run.wall_seconds,
            "bench_hours": run.bench_hours,
        }
        budgets = {key: getattr(self._stop, key) for key in used}
        return {key: used[key] / budget for key, budget in budgets.items() if budget}
