"""What the master knows about each minion, for people to read."""

import logging
import threading
import time
from dataclasses import replace
from typing import get_args

from lexci.core import limits
from lexci.core.job import Activity, Hello, Report
from lexci.core.status import MinionStatus
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.receipt import Receipt

log = logging.getLogger(__name__)


class Roster:
    """Safe across threads."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._lock = threading.Lock()
        self._rows: dict[str, MinionStatus] = {}
        self._seconds: dict[str, float] = dict.fromkeys(get_args(Activity), 0.0)
        self._stopped: set[str] = set()  # by the operator, and not back since
        self.last_is_stopped = False
        self.awaited: set[str] = set()  # until one of these has joined, the config may be refused

    def joined(self, hello: Hello) -> None:
        with self._lock:
            if len(self._rows) >= 2 * limits.MINIONS:
                present = self._board.running_jobs()
                self._rows = {name: row for name, row in self._rows.items() if name in present}
            row = self._rows.setdefault(hello.name, MinionStatus(hello.name))
            row.hardware, row.source = hello.hardware, hello.tag
            row.has_scope, row.latch = hello.has_scope, ""
            self._stopped.discard(hello.name)
            self.last_is_stopped = False
            if hello.name in self.awaited:
                self.awaited = set()
        log.info("%s has joined", hello.name)

    def stopped(self, name: str) -> None:
        """The operator has told this minion to leave."""
        present = self._board.running_jobs()
        with self._lock:
            self._stopped.add(name)
            self.last_is_stopped = present.keys() <= self._stopped
        if self.last_is_stopped:
            log.warning(
                "no minion is left after %s, so the run waits; "
                "start another with lexci-minion, or end the run with lexci stop",
                name,
            )

    def reported(self, name: str, report: Report) -> None:
        self.add_seconds(report.seconds)
        with self._lock:
            if row := self._rows.get(name):
                row.activity, row.reason = report.activity, report.reason
                row.spooled, row.kept_aside = report.spooled, report.kept_aside
                row.errors += len(report.errors)
                row.latch = report.latch
                if report.errors:
                    row.last_error, row.last_error_time = report.errors[-1], time.time()
        for error in report.errors:
            log.warning("%s: %s", name, error)

    def received(self, receipt: Receipt) -> None:
        with self._lock:
            if row := self._rows.get(receipt.minion):
                row.episodes += receipt.begins_episode
                row.steps += receipt.steps
                row.last_return = receipt.total_reward if receipt.usable else None
                row.policy_version = receipt.policy_version
                row.missed_ticks = min(row.missed_ticks + receipt.missed_ticks, 2**63)
                row.lateness_p99 = receipt.lateness_p99

    def add_seconds(self, seconds: dict[str, float]) -> None:
        with self._lock:
            for activity, spent in seconds.items():
                self._seconds[activity] += spent

    def seconds(self) -> dict[str, float]:
        """Of all minions together, by activity."""
        with self._lock:
            return dict(self._seconds)

    def source(self, name: str) -> str:
        row = self._rows.get(name)
        return row.source if row else ""

    def knows(self, name: str | None) -> bool:
        return name in self._rows

    def rows(self, why_no_job: str) -> list[MinionStatus]:
        present, paused = self._board.running_jobs(), self._board.pauses()
        with self._lock:
            rows = [replace(row) for row in self._rows.values()]
        for row in rows:
            row.paused = row.name in paused
            if row.name not in present:
                row.activity = "gone"
                row.reason = "stopped by the operator" if row.name in self._stopped else ""
            elif row.activity == "waiting" and not row.reason:
                row.reason = "paused" if self._board.is_paused(row.name) else why_no_job
        return rows
