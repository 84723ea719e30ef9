"""A simulated PLC with a sticky valve, as an OPC UA server. End it with Ctrl-C.

It listens on this machine only, on the port that is its argument, or else on 4840. A real bench
needs none of this.
"""

import asyncio
import contextlib
import logging
import signal
import sys

from lexci.targets.examples.live_valve import CYCLE, LiveValve

try:
    from asyncua import Node, Server, ua
except ModuleNotFoundError:
    raise SystemExit('this needs asyncua: pip install "asyncua>=2.2,<2.3"') from None

Type = ua.VariantType


async def add(folder: Node, name: str, value: float, kind: ua.VariantType, unit: str = "") -> Node:
    node = await folder.add_variable(f"ns=2;s=Valve.{name}", f"2:{name}", value, kind)
    if unit:
        units = ua.EUInformation(DisplayName=ua.LocalizedText(unit))
        await node.add_property(f"ns=2;s=Valve.{name}.Unit", "0:EngineeringUnits", units)
    return node


async def serve(port: int) -> None:
    server, valve = Server(), LiveValve()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    await server.register_namespace("urn:lexci:valve")
    folder = await server.nodes.objects.add_object("ns=2;s=Valve", "2:Valve")
    flow = await add(folder, "Flow", 0.0, Type.Float, "l/min")
    cycles = await add(folder, "Cycles", 0, Type.Int16)
    inputs = {
        "valve": await add(folder, "Opening", 0.0, Type.Float, "%"),
        "enable": await add(folder, "Enable", False, Type.Boolean),
        "heartbeat": await add(folder, "Heartbeat", 0, Type.UInt16),
    }
    await inputs["valve"].add_property("ns=2;s=Valve.Opening.Range", "0:EURange", ua.Range(0, 100))
    for node in inputs.values():
        await node.set_writable()
    async with server:
        print(f"The valve is on OPC UA at opc.tcp://127.0.0.1:{port}", flush=True)
        while True:  # as a PLC does: inputs, program, outputs
            valve.write({name: await node.read_value() for name, node in inputs.items()})
            outputs = valve.read()
            await flow.write_value(outputs["flow"], Type.Float)
            await cycles.write_value(outputs["cycles"], Type.Int16)
            await asyncio.sleep(CYCLE / 2)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 4840
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(serve(port))
    except OSError as error:
        raise SystemExit(f"cannot listen on port {port}: {error.strerror}") from None


if __name__ == "__main__":
    main()
