"""Starts a run once its minions allow it, and ends it so that no recorded step is lost."""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from lexci.config.schema import Config
from lexci.core.errors import LexciError, describe
from lexci.core.job import Finish
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.run import EMPTY_SUMMARY, WAIT_SECONDS, Run, Schedule
from lexci.master.scheduling.board import Board
from lexci.master.serving.commands import StopRequest
from lexci.master.serving.roster import Roster
from lexci.master.serving.status import StatusMaker
from lexci.storage.run_files import read_summary

log = logging.getLogger(__name__)

_STATUS_AFTER = {"interrupt": "interrupted", "operator": "stopped"}
_LEAVING_SECONDS = 15.0  # for minions to store their last episodes


def leaving_seconds(config: Config, hardware: bool) -> float:
    """Hardware gets the time for a hung call, then for being opened afresh and made safe."""
    to_be_safe = 5 * config.safety.reset_timeout_seconds + config.safety.step_timeout_seconds
    return _LEAVING_SECONDS + hardware * to_be_safe


class OtherPort(Protocol):
    """Serves minions that cannot be told to stop."""

    def leaving_seconds(self) -> float: ...

    def close(self) -> None: ...


@dataclass
class Lifecycle:
    config: Config
    folder: RunFolder
    board: Board
    roster: Roster
    status: StatusMaker
    request: StopRequest
    check_fleet: Callable[[bool], None]  # raises if it has failed, unless others can do the work
    gateway: OtherPort | None
    stop_serving: Callable[[], object]
    awaits_target: Callable[[], bool]  # a resume that has changed it
    _failure: LexciError | None = None  # of the fleet

    def stop_reason(self) -> str | None:
        """Why the operator or the fleet wants the run to end, if one does."""
        if self.request.reason is None:
            try:
                self.check_fleet(bool(self.board.running_jobs()) and not self.roster.awaited)
            except LexciError as error:  # the learner is sound, so the run ends with a checkpoint
                self._failure = self.folder.in_users_config(error)
                self.request.reason = describe(error)
        return self.request.reason

    def await_start(self) -> str | None:
        """Until the spec is known and no minion can refuse the config, or a reason to stop."""
        deadline = time.monotonic() + (self.config.stop.seconds or math.inf)
        while self.folder.episodes.spec is None or self.roster.awaited or self.awaits_target():
            if reason := self.stop_reason():
                return reason
            if time.monotonic() >= deadline:
                return "seconds"
            time.sleep(WAIT_SECONDS)
        return None

    def end_before_start(self, reason: str) -> dict[str, Any]:
        if self._failure is not None:
            raise self._failure
        self.roster.awaited = set()  # nothing is refused any more, so uploads may come
        status = self._wind_down(reason)
        if not self.folder.accepted:
            log.warning("the run did not get to go on, so its config is as it was")
        summary = EMPTY_SUMMARY | read_summary(self.folder.path)
        summary |= {"status": status, "stop_reason": reason}
        self._try_writing(summary)
        self.status.end(status, reason)
        return summary

    def conduct(self, run: Run, schedule: Schedule) -> dict[str, Any]:
        """Follow the schedule until something says stop, and return the summary."""
        self.status.watch(run, schedule)
        try:
            summary = self._follow(run, schedule)
        except Exception as error:
            self.status.end("failed", describe(error))
            raise
        self.status.end(summary["status"], summary["stop_reason"])
        return summary

    def _follow(self, run: Run, schedule: Schedule) -> dict[str, Any]:
        self._try_writing(run.summary("running", None))
        try:
            reason = run.catch_up() or schedule.run()
            schedule.doing = "validating"
            reason = run.complete_baseline() or reason
        except Exception as error:
            # No checkpoint: the learner may be half way through something. The last one and the
            # log lose nothing.
            self._try_writing(run.summary("failed", self._dismiss_after(error)))
            raise
        if self._failure is not None:
            reason = self._dismiss_after(self._failure)
            with contextlib.suppress(OSError):
                schedule.settle()
                run.checkpoint("failed", reason)
            raise self._failure
        status = self._wind_down(reason)
        schedule.settle()
        run.checkpoint(status, reason)
        return run.summary(status, reason)

    def _try_writing(self, summary: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # the run starts or stops all the same
            self.folder.write_summary(summary)

    def _wind_down(self, reason: str) -> str:
        """Returns the run's status."""
        status, interrupted = _STATUS_AFTER.get(reason, "finished"), reason == "interrupt"
        self.board.drain()
        if interrupted and any(self.board.running_jobs().values()):
            log.info("letting the running episodes finish; Ctrl-C again cuts them short")
            while any(self.board.running_jobs().values()) and self.request.interrupts < 2:
                time.sleep(WAIT_SECONDS)
        self._dismiss(Finish(f"the run is {status}", resumable=interrupted))
        return status

    def _dismiss_after(self, error: Exception) -> str:
        self._dismiss(Finish(f"the master has failed: {describe(error)}", resumable=True))
        return describe(error)

    def _dismiss(self, finish: Finish) -> None:
        self.board.finish(finish)
        began, interrupts, said = time.monotonic(), max(self.request.interrupts, 2), False
        while self.board.running_jobs() and self.request.interrupts <= interrupts:
            waited = time.monotonic() - began
            patience = leaving_seconds(self.config, self.board.hardware_connected())
            if waited > patience + (self.gateway.leaving_seconds() if self.gateway else 0):
                break
            if waited > _LEAVING_SECONDS and not said:
                log.info("waiting for hardware to reach its safe state; Ctrl-C stops waiting")
                said = True
            time.sleep(0.01)
        if self.gateway:
            self.gateway.close()
        for name in self.board.running_jobs():
            log.warning("%s may still hold episodes; they arrive after --resume", name)
        self.stop_serving()
