"""A master from its start to its end."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from lexci.app.learners import make_learner, prepare_learner
from lexci.app.listening import Listener
from lexci.app.prefilling import copy_recordings, spec_without_target
from lexci.app.preflight import preflight
from lexci.app.run_dirs import new_run_dir, newest_run_dir, run_name
from lexci.app.signals import on_stop_signals
from lexci.app.trial import Arm
from lexci.config.loader import ConfigLike, Override, load_config
from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError, describe
from lexci.core.job import Finish
from lexci.core.status import RunStatus
from lexci.fleet.local import LocalFleet
from lexci.fleet.members import members, write_randomized
from lexci.fleet.on_ray import RayFleet
from lexci.legacy.csv_files import CsvFiles
from lexci.legacy.gateway import Gateway
from lexci.master.backlog import pick_up
from lexci.master.board import Board
from lexci.master.cycles import Cycles
from lexci.master.exporter import Exporter
from lexci.master.intake import Intake
from lexci.master.minion_service import MinionService
from lexci.master.offline import Offline
from lexci.master.operator_service import OperatorService
from lexci.master.recordings import Recordings
from lexci.master.roster import Roster
from lexci.master.run import WAIT_SECONDS, Run, Schedule
from lexci.master.run_folder import RunFolder, check_run_folder
from lexci.master.status import StatusMaker
from lexci.master.stream import Stream
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.join_file import JOIN_FILE
from lexci.storage.run_files import CONFIG_FILE, is_run
from lexci.targets.opening import is_hardware

log = logging.getLogger(__name__)

SCHEDULES: dict[str, Callable[[Run], Schedule]] = {
    "cycles": Cycles,
    "stream": Stream,
    "offline": Offline,
}
_STATUS_AFTER = {"interrupt": "interrupted", "operator": "stopped"}
_NOTHING_DONE: dict[str, Any] = {
    **dict.fromkeys(("steps", "episodes", "recorded_steps", "cycles", "updates"), 0),
    **dict.fromkeys(("wall_seconds", "unused_steps", "divergences"), 0),
    **dict.fromkeys(("best_validation_return", "validation_success_rate", "gate_decisions")),
}
_LEAVING_SECONDS = 15.0  # for minions to store their last episodes


def train(
    config: ConfigLike,
    run_dir: str | PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    arm: bool = False,
    insecure: bool = False,
) -> dict[str, Any]:
    """Do what lexci-master does, and return the run's summary with its `run_dir`.

    `config` is a path, the name of a shipped config, or a dict. `overrides` has dotted keys, as
    for --set. After Ctrl-C the run drains and checkpoints, and KeyboardInterrupt is raised.
    """
    changes = [Override(key, value, "overrides") for key, value in (overrides or {}).items()]
    training = Training(
        load_config(config, changes), choose_run_dir(config, run_dir, resume), resume, insecure
    )
    with training.prepared(lambda _: arm):
        summary = training.run()
    if summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return {**summary, "run_dir": str(training.path)}


def choose_run_dir(config: ConfigLike, run_dir: str | PathLike[str] | None, resume: bool) -> Path:
    if run_dir is not None:
        return Path(run_dir).expanduser()
    if isinstance(config, Mapping):
        return newest_run_dir("run") if resume else new_run_dir("run")
    path = Path(config)
    if resume and is_run(path.parent):
        return path.parent
    return newest_run_dir(run_name(path)) if resume else new_run_dir(run_name(path))


def leaving_seconds(config: Config, hardware: bool) -> float:
    """Hardware gets the time for a hung call, then for being opened afresh and made safe."""
    to_be_safe = 5 * config.safety.reset_timeout_seconds + config.safety.step_timeout_seconds
    return _LEAVING_SECONDS + hardware * to_be_safe


class Training:
    def __init__(self, config: Config, path: Path, resume: bool, insecure: bool) -> None:
        self.config = config
        self.path = path
        self._resume = resume
        self._insecure = insecure
        self._members = members(config)
        self._board = Board(
            config.validation.sources if config.validation else None,
            {member.name: member.parameters for member in self._members},
        )
        self._roster = Roster(self._board)
        self._stop_reason: str | None = None
        self._failure: LexciError | None = None  # of the minions that it started
        self._interrupts = 0
        self.gateway: Gateway | None = None

    @contextlib.contextmanager
    def prepared(self, arm: Arm) -> Iterator[None]:
        """Check everything, take the port and the folder, and start to serve."""
        config, path = self.config, self.path
        check_run_folder(path, config, self._resume)
        spec = preflight(config, arm, self._resume)
        if config.sweep is not None:
            log.warning("this is one run, which leaves the config's sweep aside; see lexci sweep")
        with contextlib.ExitStack() as stack:
            self.listener = Listener(config, path, self._insecure)
            stack.callback(self.listener.server.close)
            if config.legacy.listen is not None:
                self.gateway = Gateway(config, path, self._insecure)
                stack.callback(self.gateway.close)
            stack.enter_context(on_stop_signals(self._interrupt))
            self._folder = RunFolder(path, config, self._resume)
            stack.callback(self._folder.close)
            self._episodes = EpisodeLog(path / "episodes")
            stack.push(self._discard_if_never_begun)
            stack.callback(self._episodes.close)
            intake = Intake(config, self._episodes, self._board, self._roster)
            if spec is None and not config.takes_minions:
                spec = spec_without_target(config, self._episodes.spec)
            if spec is not None and (difference := intake.settle_spec(spec)):
                key = "legacy" if self.gateway and not config.target.given else "target"
                raise config.error(key, f"differs from that of the run to resume: {difference}")
            self._folder.write_config(config)  # only now is it known to fit the run
            self._checkpoint = pick_up(
                self._folder.checkpoints, config.checkpoints.keep, self._episodes, self._board
            )
            self._serve(intake, stack)
            self._start_fleet(stack)
            yield

    def status(self) -> RunStatus:
        return self._status.now()

    def stop(self) -> None:
        """What `lexci stop` does. Any thread may call it."""
        self._interrupts = max(self._interrupts, 2)
        self._stop_reason = self._stop_reason or "operator"

    def run(self) -> dict[str, Any]:
        """Train until something says stop, and return the summary."""
        config = self.config
        prepare_learner(config)  # while the minions start
        deadline = time.monotonic() + (config.stop.seconds or math.inf)
        while (spec := self._episodes.spec) is None:
            if reason := self._outside_stop():
                return self._end(None, None, reason)
            if time.monotonic() >= deadline:
                return self._end(None, None, "seconds")
            time.sleep(WAIT_SECONDS)
        learner = make_learner(config, spec, resume=self._checkpoint is not None)
        if reason := copy_recordings(config, spec, Recordings(self.path), self._outside_stop):
            return self._end(None, None, reason)
        parts = (self._folder, self._episodes, self._board, self._roster)
        onlooker = CsvFiles(config, spec, self.path) if config.legacy.csv_files else None
        run = Run(config, *parts, learner, self._checkpoint, self._outside_stop, onlooker)
        self._checkpoint = None
        self._status.watch(run)
        with contextlib.suppress(OSError):  # the first checkpoint will say so
            self._folder.write_summary(run.summary("running", None))
        schedule: Schedule = SCHEDULES[config.training.schedule](run)
        try:
            reason = schedule.run()
        except Exception as error:
            # No checkpoint: the learner may be half way through something. The last one and the
            # log lose nothing.
            self._fail(run, None, error)
            raise
        return self._end(run, schedule, reason)

    def _end(self, run: Run | None, schedule: Schedule | None, reason: str) -> dict[str, Any]:
        if self._failure is not None:
            if run is not None:
                self._fail(run, schedule, self._failure)
            raise self._failure
        status, interrupted = _STATUS_AFTER.get(reason, "finished"), reason == "interrupt"
        self._board.drain()
        if interrupted and any(self._board.running_jobs().values()):
            log.info("letting the running episodes finish; Ctrl-C again cuts them short")
            while any(self._board.running_jobs().values()) and self._interrupts < 2:
                time.sleep(WAIT_SECONDS)
        self._dismiss(Finish(f"the run is {status}", resumable=interrupted))
        self._status.ended = status
        if run is None or schedule is None:
            summary = _NOTHING_DONE | {"status": status, "stop_reason": reason, "bench_hours": {}}
            self._folder.write_summary(summary)
            return summary
        schedule.settle()
        run.checkpoint(status, reason)
        return run.summary(status, reason)

    def _fail(self, run: Run, stopped: Schedule | None, error: Exception) -> None:
        """Only a schedule that has stopped in good order gets a checkpoint."""
        self._dismiss(Finish(f"the master has failed: {describe(error)}", resumable=True))
        with contextlib.suppress(OSError):
            if stopped is None:
                self._folder.write_summary(run.summary("failed", describe(error)))
            else:
                stopped.settle()
                run.checkpoint("failed", describe(error))

    def _dismiss(self, finish: Finish) -> None:
        self._board.finish(finish)
        began, interrupts, said = time.monotonic(), max(self._interrupts, 2), False
        while self._board.running_jobs() and self._interrupts <= interrupts:
            waited = time.monotonic() - began
            patience = leaving_seconds(self.config, self._board.hardware_connected())
            if waited > patience + (self.gateway.leaving_seconds() if self.gateway else 0):
                break
            if waited > _LEAVING_SECONDS and not said:
                log.info("waiting for hardware to reach its safe state; Ctrl-C stops waiting")
                said = True
            time.sleep(0.01)
        if self.gateway:
            self.gateway.close()
        for row in self._roster.rows(""):
            if row.activity != "gone":
                log.warning("%s may still hold episodes; they arrive after --resume", row.name)
        self.listener.server.close()
        self._service.close()

    def _serve(self, intake: Intake, stack: contextlib.ExitStack) -> None:
        board, roster, server = self._board, self._roster, self.listener.server
        self._status = StatusMaker(
            self.config, self.path, str(server.address), board, roster, intake
        )
        self._service = MinionService(
            self.config, self._folder.id, intake, board, roster, Exporter(self._episodes)
        )
        stack.callback(self._service.close)
        stack.callback(server.close)
        for minion in self._folder.load_pauses():
            board.pause(True, minion)
            log.warning("%s is still paused; lexci resume lifts that", minion or "the run")
        self.listener.write_files()
        server.serve(
            self._service,
            OperatorService(
                board,
                roster,
                self._episodes,
                self.status,
                self.stop,
                self._folder.save_pauses,
            ),
        )
        if self.gateway and (spec := self._episodes.spec):
            stack.callback(self.gateway.close)  # before the log that it writes to
            self.gateway.serve(spec, board, intake, roster, lambda: self.status().cycles)

    def _start_fleet(self, stack: contextlib.ExitStack) -> None:
        config, path = self.config, self.path.resolve()
        hardware = bool(config.fleet.minions) and is_hardware(config)
        folder = path / "minions"
        write_randomized(folder, self._members)
        self._fleet: LocalFleet | RayFleet
        if config.fleet.backend == "ray" and self._members:
            self._fleet = RayFleet(path, self._folder.id)
        else:
            arguments = [str(path / CONFIG_FILE), "--join", str(path / JOIN_FILE)]
            arguments += ["--master", self.listener.server.local_address()]
            arguments += ["--arm"] if hardware else []
            minions = {member.name: [*arguments, *member.arguments] for member in self._members}
            self._fleet = LocalFleet(minions, folder, hardware)
        stack.callback(self._fleet.close, leaving_seconds(config, hardware))

    def _discard_if_never_begun(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        never_began = isinstance(error, UsageError) and not self._episodes.offsets()
        if never_began and not self._resume and not list(self.path.glob("minions/*/*/*")):
            self._folder.discard()

    def _outside_stop(self) -> str | None:
        if self._stop_reason is None:
            try:
                self._fleet.check(others_connected=bool(self._board.running_jobs()))
            except LexciError as error:  # the learner is sound, so the run ends with a checkpoint
                self._failure, self._stop_reason = error, describe(error)
        return self._stop_reason

    def _interrupt(self) -> None:
        self._interrupts += 1
        self._stop_reason = self._stop_reason or "interrupt"
        self._board.drain()
