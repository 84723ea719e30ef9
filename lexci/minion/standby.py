"""A second supervisor, in a small process of its own. It acts while the minion is dead or stopped.

The control process cannot watch itself: a driver that keeps the interpreter lock stops its threads.
"""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING

from lexci.core.errors import describe
from lexci.core.process_group import ProcessGroup
from lexci.core.stop_signals import release_stop_signals
from lexci.minion.control.process.terminal import leave_the_terminal
from lexci.minion.control.process.watch import MADE_SAFE, NOT_SAFE, Watch

if TYPE_CHECKING:
    from lexci.config.schema import Config
    from lexci.minion.latch import Device

START_SECONDS = 60.0  # for a process to start and import
_SILENT_SECONDS = 2.0


@dataclass(frozen=True)
class Supervised:
    """A control process, as it knows itself and as its supervisors know it."""

    watch: Watch
    group: ProcessGroup
    lifeline: Connection  # an end of a pipe that is never written to, and ends with the process


class Handover(ctypes.Structure):
    """What the two supervisors share."""

    _fields_ = (
        ("heartbeat", ctypes.c_double),  # of the minion's supervisor, on the monotonic clock
        ("taken_over", ctypes.c_bool),
        ("made_safe", ctypes.c_bool),
    )


def rescue_seconds(config: "Config") -> float:
    """To get the lock, and then to open, to make safe in two tries, and to close."""
    return START_SECONDS + 5 * config.safety.reset_timeout_seconds


def main(
    packed: bytes, handover: Handover, group: ProcessGroup, control: Supervised, rescue: Supervised
) -> None:
    """`packed` holds the config and the device, whose modules take memory and are rarely needed."""
    leave_the_terminal(group, lambda _: None)
    release_stop_signals(lambda: None)  # it must stay for as long as the control process does
    minion = multiprocessing.parent_process()
    assert minion is not None
    while True:
        time.sleep(0.05)
        is_dead = not minion.is_alive()
        if not is_dead and time.monotonic() < handover.heartbeat + _SILENT_SECONDS:
            continue
        latest = rescue if rescue.watch.pid else control
        watch = latest.watch
        if not (watch.closed or wait([latest.lifeline], 0) or watch.find_hang()):
            continue
        rescued = rescue.watch.closed and not rescue.watch.unsafe
        if control.watch.unsafe and not rescued:
            handover.taken_over = True
            _take_over(packed, handover, control.watch, latest)
            os._exit(0)  # whatever threads the target has left
        if watch.hung:
            _end(latest)
        if is_dead or watch.hung:
            return


def _end(process: Supervised) -> None:
    if process.watch.pid and not process.watch.closed:
        process.group.kill(process.watch.pid)


def _take_over(packed: bytes, handover: Handover, watch: Watch, latest: Supervised) -> None:
    """Latch, kill the control process, and open the target afresh in this one."""
    config, device = ForkingPickler.loads(packed)
    ended = "the safe state failed" if watch.closed else "the control process died"
    cause = f"{watch.hang if watch.hung else ended} while the minion was dead or stopped"

    def latch(outcome: str) -> None:
        with contextlib.suppress(OSError):  # the safe state matters more
            device.latch(f"{cause}; {outcome}")

    with open(os.devnull, "w") as nowhere:
        # The one timer that needs no interpreter lock.
        faulthandler.dump_traceback_later(rescue_seconds(config), exit=True, file=nowhere)
        latch(NOT_SAFE)  # first: the kill frees the lock, and the rescue may never return
        _end(latest)
        problem = _make_safe(config, device)
        handover.made_safe = problem is None
        latch(MADE_SAFE if problem is None else f"{NOT_SAFE}: {problem}")


def _make_safe(config: "Config", device: "Device") -> str | None:
    """Why that has failed, if it has."""
    from lexci.minion.control.loop import run_control
    from lexci.minion.control.messages import Event, Fault
    from lexci.minion.control.port import Port

    events: list[Event] = []
    try:
        with device.locked(config.safety.reset_timeout_seconds):
            run_control(config, True, Port(events.append), only_safe_state=True)
    except Exception as error:
        return describe(error)
    return next((event.message for event in events if isinstance(event, Fault)), None)
