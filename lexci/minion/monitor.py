"""Watches one control process from its start to its end, through any hang and rescue."""

import contextlib
import logging
import math
import multiprocessing
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

from lexci.config.schema import Config
from lexci.core.process_group import ProcessGroup
from lexci.core.stop_signals import stop_signals_held_for_children
from lexci.minion import standby
from lexci.minion.control.messages import Closed, Command, Event, Fault
from lexci.minion.control.process.backup import SpoolAddress
from lexci.minion.control.process.main import EXIT_SECONDS, main
from lexci.minion.control.process.watch import MADE_SAFE, NOT_SAFE, Watch
from lexci.minion.control.ring import Ring
from lexci.minion.latch import Device
from lexci.minion.standby import START_SECONDS, Handover, Supervised

log = logging.getLogger(__name__)

Commands = queue.SimpleQueue[Command | SpoolAddress | None]

_CONTEXT: Any = multiprocessing.get_context("spawn")
_STANDBY_RESTARTS = 3


def shared_ring() -> Ring:
    ring: Ring = _CONTEXT.RawValue(Ring)
    return ring


class ProcessMonitor:
    """A standby process watches too, and does the same where this thread falls silent."""

    def __init__(
        self, config: Config, device: Device | None, note: Callable[[Fault], None], ring: Ring
    ):
        """`note` gets the faults that the control process cannot report, and latches."""
        self._config, self._device, self._note, self._ring = config, device, note, ring
        self._confirmed = _CONTEXT.RawArray("d", 1)
        self._handover = _CONTEXT.RawValue(Handover)
        self._control, self._rescue = _Launch(), _Launch()
        self._standby_group = ProcessGroup()
        self._restarts = _STANDBY_RESTARTS

    def confirm(self, count: float) -> None:
        """So many of the control process's uploads are on disk."""
        self._confirmed[0] = max(self._confirmed[0], count)

    def run(self, relay: Callable[[Event], None], commands: Commands) -> None:
        self._start_standby()
        try:
            self._run_process(self._control, relay, self._note, commands)
            if self._control.seen.watch.unsafe:
                problem = self._make_safe()
                failed = problem is not None
                message = f"{NOT_SAFE}: {problem}" if failed else MADE_SAFE
                self._note(Fault(message, fatal=failed or self._handover.taken_over))
        finally:
            self._end_standby(after_its_rescue=self._handover.taken_over)

    def _make_safe(self) -> str | None:
        """Open the target afresh, only to call its safe state. Return why that has failed."""
        if self._handover.taken_over and self._standby_makes_safe():
            return None
        faults: list[Fault] = []

        def collect(event: Event) -> None:
            if isinstance(event, Fault):
                faults.append(event)

        try:
            self._run_process(self._rescue, collect, collect, None)
        except OSError as error:
            faults.append(Fault(f"no process could be started: {error}"))
        watch = self._rescue.seen.watch
        # Where the rescue itself was ended, as by Ctrl-Break, the target has not had its chance.
        cut_off = not (watch.closed or watch.hung)
        if not faults or ((cut_off or self._handover.taken_over) and self._standby_makes_safe()):
            return None
        return faults[0].message

    def _standby_makes_safe(self) -> bool:
        self._handover.heartbeat = -math.inf
        self._end_standby(after_its_rescue=True)
        return bool(self._handover.made_safe)

    def _start_standby(self) -> None:
        self._handover.heartbeat = time.monotonic()
        packed = bytes(ForkingPickler.dumps((self._config, self._device)))
        watched = (self._control.seen, self._rescue.seen)
        self._standby = _start(standby.main, packed, self._handover, self._standby_group, *watched)

    def _end_standby(self, after_its_rescue: bool) -> None:
        self._restarts = 0
        if after_its_rescue:
            self._standby.join(standby.rescue_seconds(self._config))
        self._standby.kill()
        if self._handover.taken_over and not self._handover.made_safe and self._standby.pid:
            self._standby_group.kill(self._standby.pid)
        self._standby.join(EXIT_SECONDS)

    def _wait_until(self, condition: Callable[[], Any], seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._handover.heartbeat = time.monotonic()
            time.sleep(0.02)
            if self._restarts and self._standby.exitcode and not self._handover.taken_over:
                log.warning("the standby supervisor has died, and is started again")
                self._restarts -= 1
                with contextlib.suppress(OSError):
                    self._start_standby()

    def _run_process(
        self,
        launch: "_Launch",
        relay: Callable[[Event], None],
        note: Callable[[Fault], None],
        commands: Commands | None,
    ) -> None:
        watch, group = launch.seen.watch, launch.seen.group
        pipe, far_end = _CONTEXT.Pipe()
        watch.expect("opening the target", START_SECONDS)
        with far_end, launch.own.lifeline:
            arguments = (self._config, self._device, far_end, launch.own, commands is None)
            child = _start(main, *arguments, self._confirmed, self._ring)
        watch.pid = child.pid
        # The pipe has threads of its own here too: a child that hangs half way through a message
        # must not block the watch.
        closed = threading.Event()
        reader = threading.Thread(target=_read, args=(pipe, relay, closed), daemon=True)
        reader.start()
        if commands is not None:
            threading.Thread(target=_write, args=(pipe, commands), daemon=True).start()

        def has_ended() -> bool:
            return not child.is_alive()

        self._wait_until(lambda: has_ended() or watch.closed or watch.find_hang())
        if watch.hung:
            note(Fault(watch.hang, fatal=True))  # which latches, before the kill frees the lock
        elif watch.closed:
            self._wait_until(lambda: closed.is_set() or has_ended(), EXIT_SECONDS)
            self.confirm(math.inf)  # all has come across, and a rescue must not wait for a disk
            self._wait_until(has_ended, EXIT_SECONDS)
        child.kill()
        if not watch.closed:
            # What the target has started could go on driving it, or keep a rescue off its port.
            group.kill(watch.pid)
        self._wait_until(has_ended, EXIT_SECONDS)
        # The pipe stays open if the target has forked, and then a rescue must not wait for long.
        self._wait_until(lambda: not reader.is_alive(), EXIT_SECONDS if watch.closed else 1.0)
        if commands is not None:
            commands.put(None)
        if not (watch.hung or closed.is_set()):
            note(Fault(f"the control process died with exit code {child.exitcode}"))


class _Launch:
    """What a control process is `seen` by, and its `own` end of that. Made before any starts."""

    def __init__(self) -> None:
        near, far = _CONTEXT.Pipe(duplex=False)
        self.seen = Supervised(_CONTEXT.RawValue(Watch, math.inf), ProcessGroup(), near)
        self.own = replace(self.seen, lifeline=far)


def _start(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    child: BaseProcess = _CONTEXT.Process(target=target, args=arguments)
    with stop_signals_held_for_children():
        child.start()
    return child


def _read(pipe: Connection, relay: Callable[[Event], None], closed: threading.Event) -> None:
    # A console blocks its writers for as long as text is selected in it.
    console = ThreadPoolExecutor(1)
    with contextlib.suppress(EOFError, OSError):
        while not isinstance(event := pipe.recv(), Closed):
            if isinstance(event, str):
                console.submit(print, event, end="", file=sys.stderr, flush=True)
            else:
                relay(event)
        closed.set()
    console.shutdown(wait=False)


def _write(pipe: Connection, commands: Commands) -> None:
    with contextlib.suppress(OSError):
        while (command := commands.get()) is not None:
            pipe.send(command)
