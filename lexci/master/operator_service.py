"""The gRPC service that the operator's commands call."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from lexci.core.errors import DataError
from lexci.core.job import Finish
from lexci.core.status import RunStatus
from lexci.core.text import printable
from lexci.master.board import Board
from lexci.master.roster import Roster
from lexci.storage.episode_log import EpisodeLog
from lexci.wire.session_codec import VERBS, encode_status
from lexci.wire.transport import grpc
from lexci.wire.v1 import operator_pb2 as pb

log = logging.getLogger(__name__)


class OperatorService:
    def __init__(
        self,
        board: Board,
        roster: Roster,
        episodes: EpisodeLog,
        status: Callable[[], RunStatus],
        stop_run: Callable[[], None],
        save_pauses: Callable[[list[str | None]], None],
    ) -> None:
        self._board = board
        self._roster = roster
        self._episodes = episodes
        self._status = status
        self._stop_run = stop_run
        self._save_pauses = save_pauses
        self._saving = asyncio.Lock()

    async def GetStatus(self, request: pb.GetStatusRequest, context: Any) -> pb.GetStatusResponse:
        return encode_status(self._status())

    async def Command(self, request: pb.CommandRequest, context: Any) -> pb.CommandResponse:
        try:
            verb = VERBS.word(request.verb)
        except DataError as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        minion, connected = request.minion or None, self._board.running_jobs()
        known = self._roster.knows(request.minion) or minion in self._board.pauses()
        # A pause outlasts a session, but a stop can reach only a minion that is there.
        if minion and not (minion in connected or (verb != "stop" and known)):
            problem = f"no minion named {minion} is connected; there are: {', '.join(connected)}"
            await context.abort(grpc.StatusCode.NOT_FOUND, printable(problem))
        log.info("the operator says: %s %s", verb, minion or "the run")
        if verb == "stop":
            self._board.finish(Finish("stopped by the operator"), minion)
            if minion is None:
                self._stop_run()
            else:
                self._roster.stopped(minion)
        else:
            self._board.pause(verb == "pause", minion)
            try:
                async with self._saving:
                    await asyncio.to_thread(self._save_pauses, self._board.pauses())
            except OSError as error:
                problem = f"done, but a restart of the master would undo it: {error.strerror}"
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        return pb.CommandResponse()

    async def SetAside(self, request: pb.SetAsideRequest, context: Any) -> pb.SetAsideResponse:
        reason = printable(request.reason) or "by the operator"
        try:
            await asyncio.to_thread(self._episodes.set_aside, request.episode_ids, reason)
        except OSError as error:
            problem = f"the master's disk: {error.strerror}"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        return pb.SetAsideResponse()
