"""One LExCI 2 minion's connection, as a seat at the board."""

import contextlib
import logging
import queue
import secrets
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.errors import DataError, LexciError, describe
from lexci.core.job import Activity, Assignment, Finish, Hello, Report, Upload, Wave
from lexci.legacy import messages
from lexci.legacy.frames import frame, read_frame
from lexci.master.scheduling.board import Board, Seat
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster
from lexci.wire import codec

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 10.0
SILENCE_SECONDS = 300.0
_UNASKED_BYTES = 1024  # with no command open, only heartbeats are due
_RETRY_SECONDS = 1.0

# Parsed, a reply takes many times its size.
_ONE_REPLY_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class SessionContext:
    """What sessions share."""

    config: Config
    board: Board
    intake: Intake
    roster: Roster
    cycle: Callable[[], int]  # the number of the one under way
    keep: Callable[[bytes], str]  # saves a reply that cannot be stored, and says where
    closing: threading.Event


class _Command(NamedTuple):
    identity: int
    assignment: Assignment
    deadline: float


class _Ended(NamedTuple):
    problem: str


class Session:
    """A second thread only reads. The session ends after the last frame that this has read."""

    def __init__(self, link: socket.socket, hello: Hello, context: SessionContext) -> None:
        self._link, self._name, self._context = link, hello.name, context
        self._events: queue.SimpleQueue[Assignment | Wave | Finish | bytes | _Ended | None]
        self._events = queue.SimpleQueue()
        self._may_read = threading.Semaphore(0)  # so that at most one frame waits
        self._seat = Seat(hello, self._events.put, fills_share=True)
        self._open: _Command | None = None
        self._dismissed = self._had_gaps = False
        self._cut = threading.Event()
        self._problem = ""
        self._activity: Activity = "waiting"
        self._since = self._last_sent = time.monotonic()

    @property
    def busy(self) -> bool:
        return bool(self._seat.jobs)

    def run(self) -> None:
        board, roster = self._context.board, self._context.roster
        self._link.settimeout(SILENCE_SECONDS)
        reader = threading.Thread(target=self._read, name=f"{self._name}-reader", daemon=True)
        reader.start()
        try:
            board.join(self._seat)
            roster.joined(self._seat.hello)
            self._report("waiting")
            board.ready(self._seat)
            self._serve()
        except Exception as error:  # whatever a peer has caused, it ends that peer's session alone
            self.cut(describe(error))
        finally:
            self.cut()
            self._may_read.release()
            reader.join()
            self._link.close()
            board.leave(self._seat)
        self._report("waiting", self._problem and f"{self._problem}; its connection is closed")
        if not (self._problem or board.draining):
            log.info("%s has left", self._name)

    def cut(self, problem: str = "") -> None:
        """Any thread may call it. A reply that has arrived whole is still stored."""
        if not self._cut.is_set():
            self._problem = problem
            self._cut.set()
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        problem = ""
        try:
            while (text := read_frame(self._link, self._most_bytes)) is not None:
                if len(text) > _UNASKED_BYTES or b"".join(text.split()) != b"{}":
                    self._events.put(text)
                    self._may_read.acquire()
                    if self._cut.is_set():
                        break
        except TimeoutError:
            problem = f"silent for {SILENCE_SECONDS:g} s"
        except DataError as error:
            problem = str(error)
        except OSError:
            pass
        finally:
            self._events.put(_Ended(problem))

    def _most_bytes(self) -> int:
        return _UNASKED_BYTES if self._open is None else limits.MESSAGE_BYTES

    def _serve(self) -> None:
        while True:
            try:
                event = self._events.get(timeout=self._keep_time())
            except queue.Empty:
                continue
            if isinstance(event, _Ended):
                self.cut(event.problem or ("its job got no reply" if self._open else ""))
                return
            if isinstance(event, Assignment):
                self._ask(event)
            elif isinstance(event, bytes):
                self._take(event)
                self._may_read.release()
            elif isinstance(event, Finish):
                self._dismiss()

    def _keep_time(self) -> float | None:
        """Do what is due, and return the seconds until something next is."""
        if self._open is not None and time.monotonic() >= self._open.deadline:
            seconds = self._context.config.legacy.job_timeout_seconds
            self.cut(f"no reply within legacy.job_timeout_seconds, {seconds:g} s")
        if self._cut.is_set():
            return None
        if time.monotonic() >= self._last_sent + HEARTBEAT_SECONDS:
            self._send(frame(secrets.randbits(128), {}))
        due = self._last_sent + HEARTBEAT_SECONDS
        return max(0, min(due, self._open.deadline if self._open else due) - time.monotonic())

    def _send(self, data: bytes) -> None:
        try:
            self._link.sendall(data)
        except OSError as error:
            self.cut(f"cannot send: {error.strerror or error}" if self._open else "")
        self._last_sent = time.monotonic()

    def _ask(self, assignment: Assignment) -> None:
        context, identity = self._context, secrets.randbits(128)
        if context.board.draining or self._dismissed:  # it could not be called back
            context.board.release(self._seat, assignment.job.key)
            return
        data = frame(identity, messages.command(assignment, context.cycle(), context.config))
        deadline = time.monotonic() + context.config.legacy.job_timeout_seconds
        self._open = _Command(identity, assignment, deadline)
        self._report("running")
        self._send(data)

    def _take(self, text: bytes) -> None:
        asked, self._open, context = self._open, None, self._context
        if asked is None:
            raise DataError("a frame that is no heartbeat came with no command open")
        self._report("waiting")
        try:
            with _ONE_REPLY_AT_A_TIME:
                uploads, problems = messages.read_reply(
                    text, asked.identity, asked.assignment, self._name, context.config
                )
            usable = sum(map(self._store, uploads))
            self._mention_gaps(uploads)
        except Exception as error:
            usable, problems = 0, [describe(error)]
        problem = problems and f"{problems[0]}; {context.keep(text)}"
        if not usable:  # asked again at once, it would fail in a tight loop
            raise LexciError(problem or "a reply has no episode that can be used")
        if problem:
            self._report("waiting", problem)
        if self._dismissed:
            self._go()
        elif not self._cut.is_set():
            context.board.ready(self._seat)

    def _store(self, upload: Upload) -> bool:
        """Whether it is usable. The minion has no copy, so this one waits for the disk."""
        while True:
            last_try = self._context.closing.is_set()
            try:
                return not self._context.intake.store(codec.encode_upload(upload)).set_aside
            except OSError as error:
                if last_try:
                    raise LexciError(f"a reply is not in the log: {error.strerror}") from None
            self._context.closing.wait(_RETRY_SECONDS)

    def _mention_gaps(self, uploads: list[Upload]) -> None:
        if not self._had_gaps and any(upload.batch is not None for upload in uploads):
            self._had_gaps = True
            log.warning(
                "%s has sent an episode with an early done, or an obs that is not the new_obs "
                "before it; n-step returns and PPO's advantages end at each such place",
                self._name,
            )

    def _dismiss(self) -> None:
        self._dismissed = True
        if self._open is None:
            self._go()
        else:
            log.info("%s cannot be told to stop; waiting for its reply", self._name)

    def _go(self) -> None:
        if self._context.board.finish_message is not None:
            self.cut()
        else:  # stopped alone: without a connection, it would come back and get work
            self._context.board.leave(self._seat)

    def _report(self, activity: Activity, problem: str = "") -> None:
        now = time.monotonic()
        spent = {str(self._activity): now - self._since}
        self._activity, self._since = activity, now
        report = Report(activity, seconds=spent, errors=(problem,) if problem else ())
        self._context.roster.reported(self._name, report)
