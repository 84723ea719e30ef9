"""The gRPC service that minions call."""

import asyncio
import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.job import Assignment, Finish, Hello, Wave, assignments_in
from lexci.core.text import printable
from lexci.export.requests import too_large
from lexci.master.scheduling.board import Board, NoSeatError, Seat
from lexci.master.serving.admission import simulator_id
from lexci.master.serving.export_worker import ExportWorker
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster
from lexci.master.serving.scope_relay import ScopeRelay
from lexci.wire import codec, session_codec
from lexci.wire.policy_codec import encode_policy
from lexci.wire.transport import grpc
from lexci.wire.v1 import minion_pb2 as pb

log = logging.getLogger(__name__)

_Outbox = asyncio.Queue[Assignment | Wave | Finish | pb.Watch | None]


class MinionService:
    def __init__(
        self,
        config: Config,
        run_id: str,
        intake: Intake,
        board: Board,
        roster: Roster,
        exporter: ExportWorker,
    ) -> None:
        self._run_id = run_id
        self._intake = intake
        self._board = board
        self._roster = roster
        self._exporter = exporter
        self._timeout = config.link.timeout_seconds
        is_newer = config.task.given or config.realtime.action_history or config.policies
        self._description = pb.DescribeResponse(
            protocol_version=2 if is_newer else 1,
            run_id=run_id,
            simulator_id=simulator_id(config),
            max_episode_steps=config.target.max_episode_steps,
        )
        self._writer = ThreadPoolExecutor(1, "episode-log")
        self._encode_policy = lru_cache(maxsize=2)(encode_policy)
        self._closed = False
        self.scope = ScopeRelay(board)

    def close(self) -> None:
        """Wait for the write in progress. To a minion, the master is gone from here on."""
        self._closed = True
        self._writer.shutdown(cancel_futures=True)
        self._exporter.close()

    async def Describe(self, request: pb.DescribeRequest, context: Any) -> pb.DescribeResponse:
        await self._require_open(context)
        return self._description

    async def Show(self, request: pb.ShowRequest, context: Any) -> pb.ShowResponse:
        self.scope.show(request)
        return pb.ShowResponse()

    async def Store(self, request: pb.StoreRequest, context: Any) -> pb.StoreResponse:
        if request.run_id != self._run_id:
            return pb.StoreResponse(verdict=pb.VERDICT_REFUSED, reason="it is of another run")
        while self._roster.awaited:  # a refused resume must leave the log as it was
            await asyncio.sleep(0.05)
        await self._require_open(context)
        try:
            stored = await asyncio.wrap_future(
                self._writer.submit(self._intake.store, request.upload)
            )
        except DataError as error:
            reason = printable(str(error))
            log.warning(
                "refused an upload of %s: %s", printable(request.upload.episode.minion), reason
            )
            return pb.StoreResponse(verdict=pb.VERDICT_REFUSED, reason=reason)
        except OSError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, f"the master's disk: {error.strerror}")
        verdict = pb.VERDICT_REPEAT if stored.repeat else pb.VERDICT_STORED
        return pb.StoreResponse(verdict=verdict, reason=stored.set_aside)

    async def Join(self, requests: Any, context: Any) -> None:
        loop, outbox = asyncio.get_running_loop(), _Outbox()

        def send(message: Assignment | Wave | Finish | None) -> None:
            with contextlib.suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(outbox.put_nowait, message)

        if self._closed or ((finish := self._board.finish_message) and finish.resumable):
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the master is closing")
        try:
            seat = Seat(await self._hello(context), send)
            self._board.join(seat)
        except (DataError, NoSeatError) as error:
            log.warning("refused a minion: %s", reason := printable(str(error)))
            taken = isinstance(error, NoSeatError)
            codes = grpc.StatusCode
            await context.abort(
                codes.ALREADY_EXISTS if taken else codes.FAILED_PRECONDITION, reason
            )
        except OSError:  # the disk, or no Hello in time
            await context.abort(grpc.StatusCode.UNAVAILABLE, "try again")
        name = seat.hello.name
        self._roster.joined(seat.hello)
        tasks = [
            asyncio.create_task(self._listen(seat, context)),
            asyncio.create_task(self._speak(seat, outbox, context)),
        ]
        try:
            with self.scope.session(name, outbox.put_nowait if seat.hello.has_scope else None):
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._board.leave(seat)
            errors = [task.exception() for task in tasks if task.done() and not task.cancelled()]
            for task in tasks:
                task.cancel()
            if any(isinstance(error, TimeoutError) for error in errors):
                log.warning("%s has been silent for %g s and counts as gone", name, self._timeout)
            elif not self._board.draining:
                log.info("%s has left", name)
        for problem in errors:
            if isinstance(problem, DataError):
                log.warning("sent %s away: %s", name, problem)
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, printable(str(problem)))
            elif not isinstance(problem, None | TimeoutError | grpc.aio.BaseError):
                log.error("the session with %s has failed", name, exc_info=problem)

    async def _require_open(self, context: Any) -> None:
        if self._closed:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the master is closing")

    async def _hello(self, context: Any) -> Hello:
        async with asyncio.timeout(self._timeout):
            first = await context.read()
        if first is grpc.aio.EOF or not first.HasField("hello"):
            raise DataError("a session must begin with a Hello")
        hello = session_codec.decode_hello(first.hello)
        await asyncio.to_thread(self._intake.admit, hello)
        return hello

    async def _listen(self, seat: Seat, context: Any) -> None:
        while True:
            async with asyncio.timeout(self._timeout):
                request = await context.read()
            if request is grpc.aio.EOF:
                return
            if request.HasField("ready"):
                self._board.ready(seat)
            elif request.HasField("release"):
                self._board.release(seat, codec.decode_key(request.release.key))
            elif request.HasField("report"):
                self._roster.reported(seat.hello.name, session_codec.decode_report(request.report))

    async def _speak(self, seat: Seat, outbox: _Outbox, context: Any) -> None:
        welcome = pb.Welcome(
            protocol_version=session_codec.version_of(seat.hello),
            run_id=self._run_id,
            timeout_seconds=self._timeout,
        )
        await context.write(pb.JoinResponse(welcome=welcome))
        sent_version = None
        while True:
            try:
                async with asyncio.timeout(self._timeout / 4):
                    message = await outbox.get()
            except TimeoutError:
                await context.write(pb.JoinResponse(heartbeat=pb.Heartbeat()))
                continue
            if message is None:
                return
            if isinstance(message, Finish):
                await context.write(pb.JoinResponse(finish=pb.Finish(**vars(message))))
                continue
            if isinstance(message, pb.Watch):
                await context.write(pb.JoinResponse(watch=message))
                continue
            encoded = []
            for assignment in assignments_in(message):
                is_new, exported = assignment.policy.version != sent_version, b""
                if (
                    is_new
                    and seat.hello.export
                    and not (exported := self._exported(seat, assignment))
                ):
                    continue
                sent_version = assignment.policy.version
                job = codec.encode_job(assignment.job)
                policy = self._encode_policy(assignment.policy) if is_new else None
                encoded.append(pb.Assignment(job=job, policy=policy, exported=exported))
            if isinstance(message, Wave):
                await context.write(pb.JoinResponse(wave=pb.Wave(assignments=encoded)))
            elif encoded:
                await context.write(pb.JoinResponse(assignment=encoded[0]))

    def _exported(self, seat: Seat, assignment: Assignment) -> bytes:
        """Empty if it is not ready. The job is then sent again later, and heartbeats go on."""
        request = seat.hello.export
        assert request is not None
        future = self._exporter.export(assignment.policy, request)
        if not future.done():
            # A future keeps its callbacks, and the exporter keeps it for as long as its policy
            # lives. So the callback must let go of that policy.
            waiting = [assignment]
            future.add_done_callback(lambda _: seat.send(waiting.pop()))
            return b""
        if problem := too_large(request, future.result()):
            raise DataError(problem)
        return future.result()
