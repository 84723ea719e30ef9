"""The control process from its start to its exit."""

import contextlib
import gc
import math
import os
import queue
import sys
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection

from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.stop_signals import release_stop_signals
from lexci.minion.control.loop import run_control
from lexci.minion.control.messages import Closed, Event, Fault, Halt, Opened, Recorded
from lexci.minion.control.port import Port
from lexci.minion.control.process.backup import SpoolAddress, UploadBackup
from lexci.minion.control.process.scheduling import ask_for_prompt_wakeups
from lexci.minion.control.process.terminal import leave_the_terminal
from lexci.minion.control.process.watch import NOT_SAFE
from lexci.minion.control.ring import Ring
from lexci.minion.latch import Device
from lexci.minion.standby import Supervised

# Long enough for the control process of a killed minion to leave the target safe.
_LOCK_WAIT_SECONDS = 3.0
_CONFIRM_SECONDS = 1.0  # the longest that a rescue waits for the link side's disk
EXIT_SECONDS = 5.0  # for threads that the target has left running


def main(
    config: Config,
    device: Device | None,
    pipe: Connection,
    own: Supervised,
    only_safe_state: bool,
    confirmed: Sequence[float],
    ring: Ring,
) -> None:
    """`device` is None for a simulator. The pipe carries events, and text to print.

    Two threads work the pipe, so that a frozen link side cannot stall the loop. This process holds
    the device's lock, sets its latch and holds on to each episode until it is `confirmed`, because
    it may outlive a killed minion.
    """
    outbox: queue.SimpleQueue[Event | str] = queue.SimpleQueue()
    closed, orphaned, failed = threading.Event(), threading.Event(), threading.Event()
    backup, watch = UploadBackup(confirmed), own.watch

    def send(event: Event) -> None:
        if isinstance(event, Fault) and (event.fatal or only_safe_state):
            failed.set()
            _latch(device, event.message)
        elif isinstance(event, Recorded):
            backup.hold(event.upload)
        elif isinstance(event, Opened):
            gc.freeze()  # a full collection over all that was imported takes many ticks
        elif isinstance(event, Closed):
            watch.unsafe &= failed.is_set()
            watch.closed = True
            closed.set()
        outbox.put(event)

    port = Port(send, watch, ring)
    watch.pid, watch.unsafe = os.getpid(), only_safe_state
    if sys.platform != "win32":
        os.set_inheritable(own.lifeline.fileno(), False)  # it must end with this process
    leave_the_terminal(own.group, outbox.put)
    if config.realtime.period is not None:
        ask_for_prompt_wakeups()
    release_stop_signals(lambda: port.deliver(Halt(close=True)))

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                if isinstance(message := pipe.recv(), SpoolAddress):
                    backup.spool = message
                else:
                    port.deliver(message)
        port.deliver(Halt(close=True))
        orphaned.set()
        _outlive_the_minion(device, own, closed, backup)

    sender = threading.Thread(target=_send, args=(pipe, outbox), daemon=True)
    sender.start()
    threading.Thread(target=listen, daemon=True).start()
    try:
        with device.locked(_LOCK_WAIT_SECONDS) if device else contextlib.nullcontext():
            if device and not only_safe_state:
                device.require_unlatched()  # whoever held the lock may just have set it
            watch.unsafe = device is not None
            run_control(config, device is not None, port, only_safe_state)
            # Under the lock, so that the next minion finds these before it recovers the journal.
            deadline = time.monotonic() + (_CONFIRM_SECONDS if watch.unsafe else math.inf)
            while not (backup.is_settled or time.monotonic() > deadline or orphaned.wait(0.01)):
                pass
            backup.write()
    except LexciError as error:
        send(Fault(str(error), usage=isinstance(error, UsageError)))
        send(Closed())
    sender.join()


def _send(pipe: Connection, outbox: "queue.SimpleQueue[Event | str]") -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send(event := outbox.get())
            if isinstance(event, Closed):
                return


def _outlive_the_minion(
    device: Device | None, own: Supervised, closed: threading.Event, backup: UploadBackup
) -> None:
    """A hang is the standby's to deal with. Should that be gone too, latch and free the device."""
    watch = own.watch
    while not closed.wait(0.05):
        backup.write()  # at once, since a hang ends in a kill
        if time.monotonic() > watch.deadline + EXIT_SECONDS:
            _latch(device, f"{watch.hang} after the minion died; {NOT_SAFE}")
            own.group.kill(watch.pid)
    backup.write()  # the exit below must not cut it short
    time.sleep(EXIT_SECONDS)
    os._exit(0)


def _latch(device: Device | None, reason: str) -> None:
    if device is not None:
        with contextlib.suppress(OSError):  # a supervisor tries again, and reports it
            device.latch(reason)
