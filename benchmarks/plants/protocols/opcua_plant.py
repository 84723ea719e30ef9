"""The plant as an OPC UA server of asyncua: python -m ...opcua_plant MEMORY PORT

The library takes over a second to build the standard's nodes. So this program builds them once,
and for each line of its input forks a server, which prints its process id when it is ready.
"""

import asyncio
import logging
import mmap
import os
import signal
import sys
from pathlib import Path

from asyncua import Server, ua

from benchmarks.plants.protocols.text_plant import Memory

TYPES = {
    "valve": ua.VariantType.Float,
    "enable": ua.VariantType.Boolean,
    "heartbeat": ua.VariantType.UInt16,
}


def node_id(name: str) -> ua.NodeId:
    return ua.NodeId.from_string(f"ns=1;s={name}")


async def build(memory: Memory, port: str) -> Server:
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    for name, kind in TYPES.items():
        node = await server.nodes.objects.add_variable(node_id(name), name, 0, kind)
        await node.set_writable()
    flow = await server.nodes.objects.add_variable(node_id("flow"), "flow", 0.0)
    unit = ua.EUInformation(DisplayName=ua.LocalizedText("l/min"))
    await flow.add_property(node_id("unit"), "0:EngineeringUnits", unit)
    failure = ua.StatusCode(ua.UInt32(ua.StatusCodes.BadDeviceFailure))
    space = server.iserver.aspace
    store = space.write_attribute_value

    def read(*_: object) -> ua.DataValue:
        status = failure if memory.refuses_flow else ua.StatusCode()
        return ua.DataValue(ua.Variant(2 * memory.valve), status)

    async def write(nodeid: ua.NodeId, attr: ua.AttributeIds, value: ua.DataValue) -> ua.StatusCode:
        if (name := str(nodeid.Identifier)) == "valve" and memory.refuses_valve:
            return failure
        if (status := await store(nodeid, attr, value)).is_good() and name in TYPES and value.Value:
            setattr(memory, name, value.Value.Value)
        return status

    server.set_attribute_value_callback(flow.nodeid, read)
    space.write_attribute_value = write  # type: ignore[method-assign]
    return server


async def serve(server: Server) -> None:
    parent = os.getppid()
    await server.start()
    print(os.getpid(), flush=True)
    while os.getppid() == parent:
        await asyncio.sleep(1)


def main() -> None:
    path, port = sys.argv[1:]
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    with Path(path).open("r+b") as file:
        memory = Memory.from_buffer(mmap.mmap(file.fileno(), 0))
    server = asyncio.run(build(memory, port))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a killed server is gone at once
    for _ in sys.stdin:
        if not os.fork():
            try:
                asyncio.run(serve(server))
            except Exception as error:
                print(repr(error), flush=True)
            os._exit(0)


if __name__ == "__main__":
    main()
