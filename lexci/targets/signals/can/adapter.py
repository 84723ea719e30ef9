"""An open CAN adapter, with the thread that listens to it."""

import contextlib
import threading
from collections.abc import Iterator

import can

from lexci.core.errors import DataError, describe
from lexci.targets.causes import cause_of
from lexci.targets.signals.can.wiring import Wiring
from lexci.targets.signals.quantity import Settings

_SEND_SECONDS = 0.5


class Adapter:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, section = wiring, wiring.section
        self.inbox = wiring.new_inbox()
        self._is_open = True
        with self._blamed("does not open"):
            self._bus = can.Bus(section.channel, section.interface, **section.options)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def write(self, values: Settings) -> None:
        for frame in self._wiring.packer.frames(values):
            with self._blamed("cannot send"):
                self._bus.send(frame, _SEND_SECONDS)

    def close(self) -> None:
        self._is_open = False
        self._thread.join()
        self._bus.shutdown()

    def _listen(self) -> None:
        try:
            while self._is_open:
                if (frame := self._receive()) is not None:
                    self.inbox.take(frame)
        except Exception as error:
            self.inbox.break_off(describe(error))

    def _receive(self) -> can.Message | None:
        with self._blamed("cannot receive"):
            try:
                return self._bus.recv(self._wiring.phases.send_cycle)
            except (ValueError, IndexError) as error:  # a serial adapter's line does not parse
                self.inbox.garble(str(error))
                return None

    @contextlib.contextmanager
    def _blamed(self, problem: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            name = self._wiring.section.address
            raise DataError(f"the CAN adapter {name} {problem}: {cause_of(error)}") from None
