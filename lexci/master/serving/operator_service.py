"""The operator's commands over gRPC."""

import asyncio
from collections.abc import Callable
from typing import Any

from lexci.core.errors import DataError, UsageError
from lexci.core.status import RunStatus
from lexci.master.serving.commands import Commands
from lexci.wire.session_codec import VERBS, encode_status
from lexci.wire.transport import grpc
from lexci.wire.v1 import operator_pb2 as pb


class OperatorService:
    def __init__(self, commands: Commands, status: Callable[[], RunStatus]) -> None:
        self._commands, self._status = commands, status

    async def GetStatus(self, request: pb.GetStatusRequest, context: Any) -> pb.GetStatusResponse:
        return encode_status(self._status())

    async def Command(self, request: pb.CommandRequest, context: Any) -> pb.CommandResponse:
        minion, warning = request.minion or None, ""
        try:
            if (verb := VERBS.word(request.verb)) == "stop":
                self._commands.stop(minion)
            else:
                warning = await asyncio.to_thread(self._commands.pause, verb == "pause", minion)
        except DataError as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except UsageError as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))
        return pb.CommandResponse(warning=warning)

    async def SetAside(self, request: pb.SetAsideRequest, context: Any) -> pb.SetAsideResponse:
        try:
            await asyncio.to_thread(
                self._commands.set_aside, [*request.episode_ids], request.reason
            )
        except OSError as error:
            problem = f"the master's disk: {error.strerror}"
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, problem)
        return pb.SetAsideResponse()
