"""A minion program from its start to its end: checks, its spool, and a Minion for each run."""

import contextlib
import itertools
import logging
import socket
import time
from collections.abc import Callable
from pathlib import Path

from lexci.config.loader import load_config
from lexci.config.schema import Config
from lexci.core.errors import DataError, UsageError
from lexci.core.text import file_name, printable
from lexci.minion.arming import Arm, require_armed
from lexci.minion.latch import Device
from lexci.minion.link.connection import describe_master
from lexci.minion.link.spool import Spool
from lexci.minion.minion import AnotherRunError, Minion
from lexci.storage.files import InUseError, state_folder
from lexci.targets import stock
from lexci.targets.opening import find_target, is_hardware
from lexci.wire.session_codec import check_name
from lexci.wire.tensors import optional
from lexci.wire.transport import Endpoint

log = logging.getLogger(__name__)

_SPOOL_WAIT_SECONDS = 3.0  # for a predecessor that is just leaving
_LEAVING_SECONDS = 30.0  # for its last uploads and its exit


class Service:
    """Making one refuses a bad name, and hardware that is latched or not armed."""

    def __init__(self, config: Config | None, name: str | None, source: str, arm: Arm) -> None:
        try:
            if name is not None:
                check_name(name)
            if source:
                check_name(source, "source")
        except DataError as error:
            raise UsageError(str(error)) from None
        self._config, self._name, self._source = config, name, source
        self._hardware = config is not None and is_hardware(config)
        if config is not None:
            find_target(config)
            if self._hardware:
                Device(config).require_unlatched()
                require_armed(config, arm)
        self._stopped = False  # no Event: its lock could deadlock a signal handler
        self._minion: Minion | None = None

    def stop(self) -> None:
        """May be called from any thread and from a signal handler."""
        self._stopped = True
        if self._minion is not None:
            self._minion.interrupt()

    def run(self, endpoint: Endpoint, spool_folder: Path | None, local: bool) -> None:
        """Work for the master until its run is finished. A `local` minion was started by it."""
        config, hardware = self._config, self._hardware
        patience = _longest_departure(config) if local else _SPOOL_WAIT_SECONDS
        spool = _open_spool(spool_folder, self._name, patience, lambda: self._stopped)
        with contextlib.closing(spool):
            name = self._name or f"{printable(socket.gethostname(), 40)}-{spool.identity[:4]}"
            while True:
                self._minion = Minion(
                    config or _stock_config(endpoint, lambda: self._stopped),
                    endpoint,
                    name,
                    spool,
                    hardware=hardware,
                    own_config=bool(config),
                    source=self._source,
                )
                if self._stopped:
                    raise KeyboardInterrupt
                try:
                    return self._minion.run()
                except AnotherRunError as error:
                    if hardware or local:
                        raise AnotherRunError(f"{error}; start and arm the minion again") from None
                    log.info("%s", error)


def _longest_departure(config: Config | None) -> float:
    """How long the local minion of a killed master may still hold its spool."""
    if config is None:
        return _LEAVING_SECONDS
    # A step or a reset, two safe states and a close; then perhaps a rescue, with three calls more.
    safety = config.safety
    return _LEAVING_SECONDS + safety.step_timeout_seconds + 7 * safety.reset_timeout_seconds


def _await_spool(folder: Path, patience: float, stop: Callable[[], bool]) -> Spool:
    deadline, said = time.monotonic() + patience, False
    while not stop():
        try:
            return Spool(folder, wait_seconds=0.2)
        except InUseError:
            if time.monotonic() > deadline:
                raise
        if not said:
            log.info(
                "waiting up to %.0f s for the spool %s: the minion before this one may still be "
                "bringing its target to the safe state",
                patience,
                folder,
            )
            said = True
    raise KeyboardInterrupt


def _open_spool(
    folder: Path | None, name: str | None, patience: float, stop: Callable[[], bool]
) -> Spool:
    spools = state_folder() / "spools"
    folder = folder and folder.absolute()  # fmpy changes the current folder to load a model
    if folder is not None or name is not None:
        return _await_spool(folder or spools / f"named-{file_name(name or '')}", patience, stop)
    for number in itertools.count(1):
        with contextlib.suppress(InUseError):
            return Spool(spools / f"unnamed-{number}")
    raise AssertionError


def _stock_config(endpoint: Endpoint, stop: Callable[[], bool]) -> Config:
    """All that a minion takes from a master about its target: the id of a stock simulator."""
    if (description := describe_master(endpoint, stop)) is None:
        raise KeyboardInterrupt
    name = description.simulator_id
    if not (stock.is_stock(name) or stock.is_robotics(name)):
        raise UsageError(
            "the master's target is more than a stock simulator; give this minion its own config: "
            "lexci-minion CONFIG"
        )
    steps = optional(description, "max_episode_steps")
    target = {"gymnasium": name, "simulator": True, "max_episode_steps": steps}
    config = load_config({"target": target})
    find_target(config)
    if not stock.is_stock(name):
        raise UsageError(f"{printable(name)} is no stock simulator")
    return config
