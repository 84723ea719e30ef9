"""The operator's calls over gRPC."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lexci.core.errors import DataError, UsageError
from lexci.core.status import RunStatus
from lexci.core.text import printable
from lexci.master.serving.commands import Commands
from lexci.master.serving.scope_relay import ScopeRelay
from lexci.master.serving.shared_files import SharedFiles
from lexci.wire.session_codec import VERBS, encode_status
from lexci.wire.transport import grpc
from lexci.wire.v1 import operator_pb2 as pb


class OperatorService:
    def __init__(
        self,
        run_id: str,
        commands: Commands,
        status: Callable[[], RunStatus],
        scope: ScopeRelay,
        files: SharedFiles,
    ) -> None:
        self._run_id, self._commands, self._status = run_id, commands, status
        self._scope, self._files = scope, files

    async def GetStatus(self, request: pb.GetStatusRequest, context: Any) -> pb.GetStatusResponse:
        await self._require_this_run(request.run_id, context)
        return encode_status(replace(self._status(), run_id=self._run_id))

    async def Command(self, request: pb.CommandRequest, context: Any) -> pb.CommandResponse:
        await self._require_this_run(request.run_id, context)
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
        await self._require_this_run(request.run_id, context)
        try:
            await asyncio.to_thread(
                self._commands.set_aside, [*request.episode_ids], request.reason
            )
        except OSError as error:
            problem = f"the master's disk: {error.strerror}"
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, problem)
        return pb.SetAsideResponse()

    async def ReadScope(self, request: pb.ReadScopeRequest, context: Any) -> pb.ReadScopeResponse:
        await self._require_this_run(request.run_id, context)
        return await self._scope.read(request.minion, request.cursor)

    async def ListFiles(self, request: pb.ListFilesRequest, context: Any) -> pb.ListFilesResponse:
        await self._require_this_run(request.run_id, context)
        return await self._files.entries()

    async def ReadFile(self, request: pb.ReadFileRequest, context: Any) -> pb.ReadFileResponse:
        await self._require_this_run(request.run_id, context)
        try:
            response = await self._files.read(request)
        except OSError as error:
            problem = f"cannot read {printable(request.name, 200)}: {error.strerror}"
            await context.abort(grpc.StatusCode.NOT_FOUND, problem)
        return response

    async def _require_this_run(self, run_id: str, context: Any) -> None:
        if run_id not in ("", self._run_id):
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "it has begun another run")
