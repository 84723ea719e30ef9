"""A minion from its start to its end."""

import contextlib
import itertools
import logging
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lexci.app.signals import on_stop_signals
from lexci.app.trial import Arm, require_armed
from lexci.config.loader import load_config
from lexci.config.schema import Config
from lexci.core.address import DEFAULT_ADDRESS, Address
from lexci.core.errors import DataError, UsageError
from lexci.core.text import file_name, printable
from lexci.fleet.child import at_end_of_stdin
from lexci.minion.link.connection import describe_master
from lexci.minion.link.spool import Spool
from lexci.minion.minion import AnotherRunError, Minion
from lexci.minion.supervisor import require_unlatched
from lexci.storage.files import InUseError, state_folder
from lexci.storage.join_file import read_join_file
from lexci.targets import stock
from lexci.targets.opening import find_target, is_hardware
from lexci.wire.session_codec import check_name
from lexci.wire.tensors import optional
from lexci.wire.transport import Endpoint

log = logging.getLogger(__name__)

_SPOOL_WAIT_SECONDS = 3.0  # for a predecessor that is just leaving
_LEAVING_SECONDS = 30.0  # for its last uploads and its exit


def choose_endpoint(config: Config | None, address: str | None, join: Path | None) -> Endpoint:
    """With both, the address replaces those in the join file."""
    endpoint = Endpoint((DEFAULT_ADDRESS,)) if join is None else read_join_file(join)
    if address is None and join is None and config is not None and config.link.listen:
        listen = Address.parse(config.link.listen)
        address = str(Address("127.0.0.1", listen.port) if listen.is_wildcard else listen)
    return endpoint if address is None else replace(endpoint, addresses=(address,))


def serve(
    config: Config | None,
    endpoint: Endpoint,
    name: str | None,
    spool_folder: Path | None,
    arm: Arm,
    stop_with_stdin: bool = False,
    source: str = "",
) -> None:
    """Work for the master until its run is finished."""
    try:
        if name is not None:
            check_name(name)
        if source:
            check_name(source, "source")
    except DataError as error:
        raise UsageError(str(error)) from None
    hardware = config is not None and is_hardware(config)
    if config is not None:
        find_target(config)
        if hardware:
            require_unlatched(config)
            require_armed(config, arm)
    stopped = False  # no Event: its lock could deadlock a signal handler
    minion: Minion | None = None

    def stop() -> None:
        nonlocal stopped
        stopped = True
        if minion is not None:
            minion.interrupt()

    def is_stopped() -> bool:
        return stopped

    if stop_with_stdin:
        at_end_of_stdin(stop)
    patience = _longest_departure(config) if stop_with_stdin else _SPOOL_WAIT_SECONDS
    with (
        on_stop_signals(stop),
        contextlib.closing(_open_spool(spool_folder, name, patience, is_stopped)) as spool,
    ):
        name = name or f"{printable(socket.gethostname(), 40)}-{spool.identity[:4]}"
        while True:
            used = config or _stock_config(endpoint, is_stopped)
            minion = Minion(
                used,
                endpoint,
                name,
                spool,
                hardware=hardware,
                own_config=bool(config),
                source=source,
            )
            if is_stopped():
                raise KeyboardInterrupt
            try:
                return minion.run()
            except AnotherRunError as error:
                if hardware or stop_with_stdin:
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
