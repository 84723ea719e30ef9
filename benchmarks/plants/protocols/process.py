"""A plant that is a process of its own, so that it can really be frozen and killed."""

import ctypes
import mmap
import os
import signal
import socket
import subprocess
import weakref
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from benchmarks.plants.protocols.server import Server

_S = TypeVar("_S", bound=ctypes.Structure)


class ProcessServer(Server):
    """The program prints a line when it is ready, and ends when its input does."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.link = folder / "port"  # to its pseudo-terminal, if it has one
        self.memory_file = folder / "memory"
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> list[object]: ...

    @cached_property
    def port(self) -> int:
        """On loopback. It stays bound, so that nobody else gets it while the program is dead."""
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        return int(holder.getsockname()[1])

    def shared(self, layout: type[_S]) -> _S:
        """The memory that the program maps too. Each start sets it to zeros."""
        self.memory_file.write_bytes(bytes(ctypes.sizeof(layout)))
        with self.memory_file.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        return layout.from_buffer(self._memory)

    def start(self) -> None:
        self._memory[:] = bytes(len(self._memory))
        command = list(map(str, self.command()))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout is not None
        if not self._process.stdout.readline():
            raise RuntimeError(f"{command} ended with status {self._process.wait()}")

    def kill(self) -> None:
        self.link.unlink(missing_ok=True)  # first, since the terminal may be another's next
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def freeze(self) -> None:
        assert self._process is not None
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)

    def thaw(self) -> None:
        assert self._process is not None
        self._process.send_signal(signal.SIGCONT)
