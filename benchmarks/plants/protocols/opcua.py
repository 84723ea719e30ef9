"""The plant on OPC UA, served by asyncua."""

import asyncio
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from asyncua import Client, ua

from benchmarks.plants.protocols import opcua_plant
from benchmarks.plants.protocols.opcua_plant import TYPES, node_id
from benchmarks.plants.protocols.process import ProcessServer
from benchmarks.plants.protocols.server import BareStep
from benchmarks.plants.protocols.text_plant import Memory

_PAUSE = 0.005


class OpcUaServer(ProcessServer):
    """The program stays, and forks a new server for each start."""

    kind = "opcua"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.memory, self.address = self.shared(Memory), f"opc.tcp://127.0.0.1:{self.port}"
        self._server: psutil.Process | None = None
        self._parent = subprocess.Popen(
            list(map(str, self.command())),
            cwd=Path(__file__).parents[3],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        weakref.finalize(self, self._parent.communicate)

    def command(self) -> list[object]:
        return [sys.executable, "-m", opcua_plant.__name__, self.memory_file, self.port]

    def start(self) -> None:
        assert self._parent.stdin and self._parent.stdout
        self._memory[:] = bytes(len(self._memory))
        self._parent.stdin.write(b"\n")
        self._parent.stdin.flush()
        self._server = psutil.Process(int(self._parent.stdout.readline()))

    def kill(self) -> None:
        if server := self._server:
            self._server = None
            server.kill()
            server.wait()

    def freeze(self) -> None:
        assert self._server
        self._server.suspend()
        while self._server.status() != psutil.STATUS_STOPPED:
            time.sleep(_PAUSE)

    def thaw(self) -> None:
        assert self._server
        self._server.resume()

    def section(self) -> dict[str, Any]:
        signals = {name: node_id(name).to_string() for name in ("flow", *TYPES)}
        return {"address": self.address, "signals": signals}

    def refuse(self, name: str | None) -> None:
        self.memory.refuses_valve, self.memory.refuses_flow = name == "valve", name == "flow"

    def values(self) -> dict[str, float]:
        return {name: getattr(self.memory, name) for name in TYPES}

    @contextmanager
    def bare(self) -> Iterator[BareStep]:
        """In one coroutine, which is the fastest that a program without a thread can have."""
        client, nodes = Client(self.address, timeout=30), list(map(node_id, TYPES))
        flow = [ua.ReadValueId(node_id("flow"), ua.AttributeIds.Value)]
        request = ua.ReadParameters(0, ua.TimestampsToReturn.Neither, flow)

        async def step(valve: float, enable: int, heartbeat: int) -> float:
            variants = map(ua.Variant, (valve, bool(enable), heartbeat), TYPES.values())
            values = [
                ua.WriteValue(node, ua.AttributeIds.Value, None, ua.DataValue(variant, None))
                for node, variant in zip(nodes, variants, strict=True)
            ]
            await client.uaclient.write(ua.WriteParameters(values))
            (answer,) = await client.uaclient.read(request)
            assert answer.Value is not None
            return float(answer.Value.Value)

        with asyncio.Runner() as runner:
            run = runner.get_loop().run_until_complete
            run(client.connect())
            try:
                yield lambda *values: run(step(*values))
            finally:
                run(client.disconnect())
