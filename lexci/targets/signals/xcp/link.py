"""Pairs each XCP command with its reply.

A reply does not say which command it answers. If one were taken for another, a write could follow
an address that never arrived. So once the order is in doubt, a link is dead for good.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import Protocol

from lexci.core.errors import DataError
from lexci.targets.causes import cause_of
from lexci.targets.signals.xcp.protocol import (
    EV_RESUME_MODE,
    EV_SESSION_TERMINATED,
    Command,
    Error,
    Packet,
    Transport,
)

_SYNCH, _SYNCHED = bytes([Command.SYNCH]), bytes([Packet.ERROR, Error.ERR_CMD_SYNCH])
_BUSY = bytes([Packet.ERROR, Error.ERR_CMD_BUSY])
_ENDINGS = {
    bytes([Packet.EVENT, EV_RESUME_MODE]): "has restarted",
    bytes([Packet.EVENT, EV_SESSION_TERMINATED]): "has ended the session",
}
_CONNECT_TRIES = 3  # some ECUs spend the first on dropping their former master
_BUSY_PAUSE = 0.001
_LISTEN_SECONDS = 0.05
_GRACE_SECONDS = 0.01  # for the listening thread, if this whole process has been held up


class Listener(Protocol):
    def take(self, packet: bytes) -> None: ...

    def break_off(self, why: str) -> None: ...


class Link:
    def __init__(self, ecu: str, open_transport: Callable[[], Transport], seconds: float) -> None:
        """`ecu` is what messages call it, and `seconds` is how long a reply may take."""
        self.ecu, self.seconds = ecu, seconds
        self.death = ""
        try:
            self._transport = open_transport()
        except Exception as error:
            raise DataError(f"{ecu} cannot be reached: {cause_of(error)}") from None
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def connect(self) -> bytes:
        """The reply to CONNECT. Whatever an earlier link has left under way is dropped."""
        while self._next(0.0) is not None:
            pass
        for _ in range(_CONNECT_TRIES):
            self._send(bytes([Command.CONNECT, 0]))
            if reply := self._next(time.perf_counter() + self.seconds / _CONNECT_TRIES):
                if reply[0] == Packet.ERROR:
                    return reply
                return self._synch("connect", self.seconds) or reply
        raise self._died(f"does not answer within {self.seconds:g} s; check address and power")

    def exchange(self, purpose: str, packet: bytes, may_lose: bool = False) -> bytes | None:
        """With `may_lose`, None says that command or reply is lost, but the link is fine."""
        if self.death:
            raise DataError(self.death)
        if self._next(0.0) is not None:
            raise self._died("has answered a command that lexci did not send; is another tool on?")
        deadline = time.perf_counter() + self.seconds
        while True:
            self._send(packet)
            reply = self._next(deadline - may_lose * self.seconds / 2)
            if reply is None:
                if may_lose:
                    return self._synch(purpose, self.seconds / 2)
                raise self._silence(purpose)
            if not reply.startswith(_BUSY) or time.perf_counter() > deadline - self.seconds / 2:
                return reply
            time.sleep(_BUSY_PAUSE)

    def listen(self, listener: Listener) -> None:
        """From now on a thread receives, and hands samples to the listener."""
        self._thread = threading.Thread(target=self._listen, args=(listener,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with contextlib.suppress(DataError):
            if self.death:
                self._send(bytes([Command.DISCONNECT]))
            else:
                self.exchange("disconnect", bytes([Command.DISCONNECT]))
        self.death = self.death or f"{self.ecu} is disconnected"
        if self._thread:
            self._thread.join()
        self._transport.close()

    def _synch(self, purpose: str, seconds: float) -> bytes | None:
        """Sends SYNCH, whose reply is like no other. Returns the last reply before that one."""
        self._send(_SYNCH)
        late, deadline = None, time.perf_counter() + seconds
        while (reply := self._next(deadline)) is not None:
            if reply.startswith(_SYNCHED):
                return late
            if late is None:  # it is slow, but alive
                deadline = time.perf_counter() + self.seconds
            late = reply
        raise self._silence(purpose)

    def _send(self, packet: bytes) -> None:
        try:
            self._transport.send(packet)
        except Exception as error:
            raise self._died(f"cannot be reached: {cause_of(error)}") from None

    def _next(self, deadline: float) -> bytes | None:
        """The next reply, unless none has come by then."""
        if self._thread:
            for seconds in (deadline - time.perf_counter(), deadline and _GRACE_SECONDS):
                with contextlib.suppress(queue.Empty):
                    if (reply := self._replies.get(timeout=max(seconds, 0))) is None:
                        raise DataError(self.death)
                    return reply
            return None
        began = now = time.perf_counter()
        while (packet := self._receive(deadline - now if deadline > now else 0)) is not None:
            if packet and packet[0] >= Packet.ERROR:
                return packet
            if (now := time.perf_counter()) > max(deadline, began) + _GRACE_SECONDS:
                break  # samples may never cease
        return None

    def _receive(self, seconds: float) -> bytes | None:
        try:
            packet = self._transport.receive(seconds)
        except Exception as error:
            raise self._died(f"cannot be reached: {cause_of(error)}") from None
        if packet and packet[:2] in _ENDINGS:
            raise self._died(_ENDINGS[packet[:2]])
        return packet

    def _listen(self, listener: Listener) -> None:
        with contextlib.suppress(DataError):
            while not self.death:
                if packet := self._receive(_LISTEN_SECONDS):
                    if packet[0] >= Packet.ERROR:
                        self._replies.put(packet)
                    elif packet[0] < Packet.SERVICE:
                        listener.take(packet)
        self._replies.put(None)
        listener.break_off(self.death)

    def _silence(self, purpose: str) -> DataError:
        return self._died(
            f"did not answer within {self.seconds:g} s when asked to {purpose}; "
            "it is frozen, has restarted or is unplugged"
        )

    def _died(self, how: str) -> DataError:
        self.death = self.death or f"{self.ecu} {how}"
        return DataError(self.death)
