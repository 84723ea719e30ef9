"""A TCP link on loopback that can be made to fail."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

from lexci.core.address import Address


class Proxy:
    """Between one minion and the master, whose address `upstream` gives while it has one."""

    def __init__(
        self, upstream: Callable[[], str | None], listener: socket.socket | None = None
    ) -> None:
        self._upstream = upstream
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._dropped: set[str] = set()  # whose bytes vanish
        self._refusing = False
        self._answered = 0.0
        threading.Thread(target=self._accept, daemon=True).start()

    def answered_since(self, moment: float) -> bool:
        """Whether a connection is open, and the master's bytes have come through since then."""
        return bool(self._sockets) and self._answered > moment

    def drop(self, *senders: str) -> None:
        """Lose what the "master" or the "minion" sends, without a sign, until the next `cut`."""
        self._dropped = set(senders)

    def cut(self, seconds: float = 0) -> None:
        """Close every connection, and accept none for so long."""
        with self._lock:
            self._refusing = True
            _shut(*self._sockets)
            self._sockets.clear()
        time.sleep(seconds)
        self._dropped, self._refusing = set(), False

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                minion, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(minion,), daemon=True).start()

    def _serve(self, minion: socket.socket) -> None:
        with minion, contextlib.suppress(OSError):
            if (address := self._upstream()) is None:
                return
            with socket.create_connection(Address.parse(address)) as master:
                with self._lock:
                    if self._refusing:
                        return
                    self._sockets |= {minion, master}
                back = threading.Thread(
                    target=self._pump, args=("master", master, minion), daemon=True
                )
                back.start()
                self._pump("minion", minion, master)
                back.join()
                with self._lock:
                    self._sockets -= {minion, master}

    def _pump(self, sender: str, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if sender not in self._dropped:
                    sink.sendall(data)
                    if sender == "master":
                        self._answered = time.monotonic()
        if sender not in self._dropped:  # a silent link does not pass on a hang-up either
            _shut(source, sink)


def _shut(*sockets: socket.socket) -> None:
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
