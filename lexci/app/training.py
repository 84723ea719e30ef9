"""Wires the parts of a master together."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from lexci.app.learners import (
    carried_learner_state,
    make_learner,
    make_team_learner,
    prepare_learner,
)
from lexci.app.listening import Listener
from lexci.app.prefilling import copy_recordings, spec_without_target
from lexci.app.preflight import preflight
from lexci.app.run_dirs import choose_run_dir
from lexci.config.loader import ConfigLike, Draft, Override, read_draft
from lexci.config.schema import Config
from lexci.core.joint import JointSpec
from lexci.core.spec import Spec
from lexci.core.stop_signals import on_stop_signals
from lexci.data.postprocess.pipeline import Pipeline
from lexci.fleet.local import LocalFleet
from lexci.fleet.minions import planned_minions, write_randomized
from lexci.fleet.on_ray import RayFleet
from lexci.legacy.csv_files import CsvFiles
from lexci.legacy.gateway import Gateway
from lexci.master.agent import Agent
from lexci.master.lifecycle import Lifecycle, leaving_seconds
from lexci.master.persistence.checkpointer import Checkpointer, pick_up
from lexci.master.persistence.migration import migrate
from lexci.master.persistence.run_folder import RunFolder, check_run_folder, read_run_file
from lexci.master.run import Run, Schedule
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.cycles import Cycles
from lexci.master.scheduling.offline import Offline
from lexci.master.scheduling.stream import Stream
from lexci.master.serving.commands import Commands, StopRequest
from lexci.master.serving.export_worker import ExportWorker
from lexci.master.serving.intake import Intake
from lexci.master.serving.minion_service import MinionService
from lexci.master.serving.operator_service import OperatorService
from lexci.master.serving.revising import Reviser
from lexci.master.serving.roster import Roster
from lexci.master.serving.shared_files import SharedFiles
from lexci.master.serving.status import StatusMaker
from lexci.minion.arming import Arm
from lexci.minion.postprocessing import pipeline_maker
from lexci.storage.join_file import JOIN_FILE
from lexci.storage.run_files import is_run
from lexci.targets.opening import is_hardware

log = logging.getLogger(__name__)

SCHEDULES: dict[str, Callable[[Run], Schedule]] = {
    "cycles": Cycles,
    "stream": Stream,
    "offline": Offline,
}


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
    training = Training(*load_run(config, changes, run_dir, resume), resume, insecure)
    with training.prepared(lambda _: arm):
        summary = training.run()
    if summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return {**summary, "run_dir": str(training.path)}


def load_run(
    config: ConfigLike, changes: list[Override], run_dir: str | PathLike[str] | None, resume: bool
) -> tuple[Config, Path]:
    """The config and the folder. A resumed run keeps the defaults that it began with."""
    draft, path = read_draft(config).changed(changes), choose_run_dir(config, run_dir, resume)
    if resume and is_run(path):
        fixed = read_run_file(path).fixed
        draft = _with_learner(draft.under(fixed.get("defaults_version", 1)), fixed)
    elif isinstance(config, str | PathLike) and is_run(Path(config).parent):
        draft = _without_warm_up(draft, changes)
    return draft.load(), path


def _with_learner(draft: Draft, fixed: dict[str, Any]) -> Draft:
    """A task that comes or goes changes the default learner, and a run keeps its own."""
    stated, name = draft.data.get("algorithm") or {}, fixed.get("algorithm.name")
    is_open = isinstance(stated, dict) and not (stated.get("name") or stated.get("preset"))
    if is_open and name in ("ddpg", "model_based"):
        return draft.changed([Override("algorithm.name", name, "the run to resume")])
    return draft


def _without_warm_up(draft: Draft, changes: list[Override]) -> Draft:
    """An earlier run's config states the warm-up that it had, which `init_from` makes needless."""
    keys, key = {change.key for change in changes}, "exploration.warmup_steps"
    is_needless = "init_from" in keys and draft.data.get("init_from") and key not in keys
    is_offline = (draft.data.get("training") or {}).get("schedule") == "offline"
    return (
        draft.changed([Override(key, 0, "init_from")]) if is_needless and not is_offline else draft
    )


def _pipeline(config: Config, spec: Spec) -> Pipeline:
    return pipeline_maker(config, None)(spec)


class Training:
    def __init__(self, config: Config, path: Path, resume: bool, insecure: bool) -> None:
        self.config, self.path, self._resume, self._insecure = config, path, resume, insecure
        self._minions = planned_minions(config)
        self._board = Board(
            config.validation.sources if config.validation else None,
            {minion.name: minion.parameters for minion in self._minions},
        )
        self._roster = Roster(self._board)
        if resume:  # only its own minions see what the config makes of the target
            self._roster.awaited = {minion.name for minion in self._minions}
        self.request = StopRequest(self._board)
        self.gateway: Gateway | None = None

    @contextlib.contextmanager
    def prepared(self, arm: Arm) -> Iterator[None]:
        """Check everything, take the port and the folder, and start to serve."""
        config, path, board, roster = self.config, self.path, self._board, self._roster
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
            stack.enter_context(on_stop_signals(self.request.interrupt))
            self.folder = folder = stack.enter_context(RunFolder(path, config, self._resume))
            reviser = Reviser(config, folder)
            intake = Intake(config, folder.episodes, board, roster, reviser)
            if spec is None and not config.takes_minions:
                spec = spec_without_target(config, folder.episodes.spec)
            self._known_spec = spec
            if spec is not None and (difference := intake.settle_spec(spec)):
                key = "legacy" if self.gateway and not config.target.given else "target"
                raise config.error(key, f"differs from that of the run to resume: {difference}")
            if not self._resume:
                folder.accept()
            if reviser.awaits_target and not self._minions:
                log.info("the config has changed, so the run waits for a minion that has it too")
            elif not self._minions:
                reviser.close()
            self._checkpoint = pick_up(folder, board)
            stop_serving = self._serve(intake, stack)
            fleet = self._start_fleet(stack)
            parts = config, folder, board, roster, self.status, self.request
            calls = fleet.check, self.gateway, stop_serving, lambda: reviser.awaits_target
            self._lifecycle = Lifecycle(*parts, *calls)
            yield

    def run(self) -> dict[str, Any]:
        """Train until something says stop, and return the summary."""
        config, folder, lifecycle = self.config, self.folder, self._lifecycle
        prepare_learner(config, self._known_spec)  # while the minions start
        if reason := lifecycle.await_start():
            return lifecycle.end_before_start(reason)
        spec = folder.episodes.spec
        assert spec is not None
        resumes = self._checkpoint is not None
        learner = (
            make_team_learner(config, spec, resumes)
            if isinstance(spec, JointSpec)
            else make_learner(config, spec, resumes)
        )
        if reason := copy_recordings(config, spec, folder.recordings, lifecycle.stop_reason):
            return lifecycle.end_before_start(reason)
        observers = [CsvFiles(config, spec, self.path)] if config.legacy.csv_files else []
        if self._checkpoint is not None:
            migrate(self._checkpoint, config, folder, partial(carried_learner_state, config))
        agent = Agent(config, learner, folder, self._checkpoint, partial(_pipeline, config))
        checkpointer = Checkpointer(config.checkpoints, folder, self._checkpoint)
        self._checkpoint = None  # it is large
        parts = config, folder, self._board, self._roster, agent, checkpointer
        run = Run(*parts, lifecycle.stop_reason, observers)
        return lifecycle.conduct(run, SCHEDULES[config.training.schedule](run))

    def _serve(self, intake: Intake, stack: contextlib.ExitStack) -> Callable[[], None]:
        """Returns what ends the service to minions. That to operators lasts as long as `stack`."""
        config, folder, board, roster = self.config, self.folder, self._board, self._roster
        server, exports = self.listener.server, ExportWorker(folder.episodes)
        self.status = StatusMaker(config, self.path, str(server.address), board, roster, intake)
        minions = MinionService(config, folder.id, intake, board, roster, exports)
        files = SharedFiles(self.path)
        for last_step in (files.close, minions.close, server.close, files.linger):
            stack.callback(last_step)
        commands = Commands(board, roster, folder, self.request)
        self.listener.write_files()
        operator = OperatorService(folder.id, commands, self.status.now, minions.scope, files)
        server.serve(minions, operator)
        if self.gateway and (spec := folder.episodes.spec):
            stack.callback(self.gateway.close)  # before the log that it writes to
            self.gateway.serve(spec, board, intake, roster, lambda: self.status.now().cycles)
        return minions.close

    def _start_fleet(self, stack: contextlib.ExitStack) -> LocalFleet | RayFleet:
        config, path, names = self.config, self.path.resolve(), [m.name for m in self._minions]
        hardware = bool(names) and is_hardware(config)
        file = self.folder.prepare_for_minions(names).resolve() if names else None
        write_randomized(path / "minions", self._minions)
        fleet: LocalFleet | RayFleet
        if config.fleet.backend == "ray" and file:
            fleet = RayFleet(path, file, self.folder.id)
        else:
            arguments = [str(file), "--join", str(path / JOIN_FILE)]
            arguments += ["--master", self.listener.server.local_address()]
            arguments += ["--arm"] if hardware else []
            minions = {minion.name: [*arguments, *minion.arguments] for minion in self._minions}
            fleet = LocalFleet(minions, path / "minions", hardware)
        stack.callback(fleet.close, leaving_seconds(config, hardware))
        return fleet
