"""What the fault tests and the speed benchmark ask of a plant, whatever its protocol."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

_PACKAGE = "benchmarks.plants.protocols"
SERVERS = {
    "can": f"{_PACKAGE}.can_bus:CanServer",
    "signals": f"{_PACKAGE}.own_driver:DriverServer",
    "opcua": f"{_PACKAGE}.opcua:OpcUaServer",
    "modbus_tcp": f"{_PACKAGE}.modbus:TcpServer",
    "modbus_rtu": f"{_PACKAGE}.modbus:RtuServer",
    "xcp_udp": f"{_PACKAGE}.xcp:UdpServer",
    "xcp_tcp": f"{_PACKAGE}.xcp:TcpServer",
    "xcp_can": f"{_PACKAGE}.xcp:CanServer",
}
SAFE = {"valve": 5, "enable": 0}

# Writes valve, enable and heartbeat, then reads flow and returns it.
BareStep = Callable[[float, int, int], float]


class Server(ABC):
    """The plant takes `valve` (0 to 100), `enable` (0 or 1) and `heartbeat` (a whole number), all 0
    at its start. It gives `flow`, in l/min, which is twice the valve.

    One object is started, used and killed many times, always at the same address.
    """

    kind: ClassVar[str]  # the key under `target`
    has_error_replies: ClassVar[bool] = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder  # an empty one, for its own files

    @staticmethod
    def missing() -> list[str]:
        """The system programs and libraries that it needs, and that are not installed."""
        return []

    @abstractmethod
    def section(self) -> dict[str, Any]:
        """The keys that only this kind has: its address, and where the four signals are."""

    def target(self, **keys: Any) -> dict[str, Any]:
        """A config's whole `target`, with these further keys in its kind's section."""
        shared = {
            "observations": ["flow"],
            "actions": {"valve": [10, 90]},
            "reward": f"{__name__}:reward",
            "safe": SAFE,
            "running": {"enable": 1},
            "heartbeat": "heartbeat",
        }
        return {self.kind: shared | self.section() | keys, "max_episode_steps": 10**6}

    @abstractmethod
    def start(self) -> None:
        """Returns once it answers. It refuses nothing then."""

    @abstractmethod
    def kill(self) -> None:
        """Its connections break, and no new one opens. It may be frozen, or dead already."""

    @abstractmethod
    def freeze(self) -> None:
        """Its connections stay, but nothing is answered or sent."""

    @abstractmethod
    def thaw(self) -> None: ...

    def refuse(self, name: str | None) -> None:
        """Reading `flow`, or writing `valve`, gets an error reply. The others are still served."""
        raise NotImplementedError

    @abstractmethod
    def values(self) -> dict[str, float]:
        """`valve`, `enable` and `heartbeat` as the plant has them, found without lexci."""

    @abstractmethod
    def bare(self) -> AbstractContextManager[BareStep]:
        """A connection by the protocol's library alone, with the requests that lexci makes."""

    def peers(self) -> dict[str, Callable[[], AbstractContextManager[BareStep]]]:
        """The same by other libraries, each under its name."""
        return {}


def server_class(name: str) -> type[Server]:
    found: type[Server] = pkgutil.resolve_name(SERVERS[name])
    return found


def reward(signals: Mapping[str, float]) -> float:
    return -abs(signals["flow"] - 100)
