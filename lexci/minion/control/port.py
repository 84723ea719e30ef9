"""The control side's end of its messages. Nothing here ever blocks a running episode."""

import queue
from collections.abc import Callable

from lexci.minion.control.messages import Command, Event, Halt
from lexci.minion.control.process.watch import Watch
from lexci.minion.control.ring import Ring

_POLL_SECONDS = 0.1


class Port:
    """`watch(call, seconds)` tells the supervisors, if there are any, when a call has hung."""

    def __init__(
        self, send: Callable[[Event], None], watch: Watch | None = None, ring: Ring | None = None
    ) -> None:
        self.ring = ring or Ring()
        self._send = send
        self._held: list[Event] | None = None
        self.watch = (watch or Watch()).expect
        self._inbox: queue.SimpleQueue[Command] = queue.SimpleQueue()
        self._next: Command | None = None
        self._halts: list[Halt] = []  # delivered but not yet received

    def send(self, event: Event) -> None:
        if self._held is None:
            self._send(event)
        else:
            self._held.append(event)

    def hold(self) -> None:
        """Keep events back until `flush`. Sending one costs a good part of a short period."""
        self._held = self._held or []

    def flush(self) -> None:
        held, self._held = self._held, None
        for event in held or ():
            self._send(event)

    def deliver(self, command: Command) -> None:
        """Safe to call from any thread and from a signal handler."""
        if isinstance(command, Halt):
            self._halts.append(command)
        self._inbox.put(command)

    def halted(self) -> bool:
        return bool(self._halts)

    def peek(self) -> Command | None:
        if self._next is None and not self._inbox.empty():
            self._next = self._inbox.get()
        return self._next

    def receive(self, hung_after: float) -> Command:
        """Wait for as long as it takes. A driver's thread can freeze this process even now."""
        while self._next is None:
            self.flush()
            self.watch("the idle control process", hung_after + _POLL_SECONDS)
            try:
                # With a timeout, so that a signal which reached another thread gets handled.
                self._next = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
        self.watch("the idle control process", hung_after)
        command, self._next = self._next, None
        if isinstance(command, Halt):
            self._halts.pop()
        return command
