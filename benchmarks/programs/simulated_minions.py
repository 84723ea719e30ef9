"""Many minions in one process.

python -m benchmarks.programs.simulated_minions ADDRESS EPISODES NAME...

Each has a connection and a session of its own, sends heartbeats, answers that many jobs with a
recorded episode, and stays until the run is finished. Any failure ends the process with status 1.
"""

import asyncio
import sys
from typing import Any

from benchmarks.harness.uploads import pendulum_spec, require_stored, upload
from lexci.core.job import Hello
from lexci.wire.session_codec import encode_hello
from lexci.wire.transport import grpc
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1.minion_pb2_grpc import MinionServiceStub

_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
_REPORT_SECONDS = 0.5  # as often as a real minion


async def _minion(address: str, name: str, episodes: int) -> None:
    outbox: asyncio.Queue[pb.JoinRequest] = asyncio.Queue()
    hello = Hello(name=name, identity=name, spec=pendulum_spec())
    outbox.put_nowait(pb.JoinRequest(hello=encode_hello(hello)))
    async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
        stub, run_id = MinionServiceStub(channel), ""
        session = stub.Join()
        speaking = asyncio.create_task(_speak(session, outbox))
        async for response in session:
            if response.HasField("finish"):
                speaking.cancel()
                return
            if response.HasField("heartbeat"):
                continue
            if response.HasField("welcome"):
                run_id = response.welcome.run_id
            else:
                request = pb.StoreRequest(
                    run_id=run_id, upload=upload(name, response.assignment.job)
                )
                require_stored(await stub.Store(request))
                episodes -= 1
            if episodes:
                outbox.put_nowait(pb.JoinRequest(ready=pb.Ready()))
    raise RuntimeError(f"the master ended the session of {name}")


async def _speak(session: Any, outbox: asyncio.Queue[pb.JoinRequest]) -> None:
    while True:
        try:
            request = await asyncio.wait_for(outbox.get(), _REPORT_SECONDS)
        except TimeoutError:
            request = pb.JoinRequest(report=pb.Report(activity=pb.ACTIVITY_WAITING))
        await session.write(request)


async def _main(address: str, episodes: str, *names: str) -> None:
    await asyncio.gather(*(_minion(address, name, int(episodes)) for name in names))


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
