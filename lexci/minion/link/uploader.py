"""Empties the spool: postprocess, store at the master, delete."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from lexci.core import limits
from lexci.core.errors import describe
from lexci.core.job import JobKey, Upload
from lexci.core.text import printable
from lexci.data.postprocess.agents import postprocessed
from lexci.data.postprocess.pipeline import Pipeline
from lexci.minion.link.connection import Session
from lexci.minion.link.spool import Entry, Spool
from lexci.minion.postprocessing import TargetClosedError
from lexci.wire import codec
from lexci.wire.transport import grpc
from lexci.wire.v1 import data_pb2, minion_pb2

_RETRY_SECONDS = 0.25
_CLOSING_SECONDS = 2.0
_ENVELOPE_BYTES = 1024


@dataclass(frozen=True)
class Uploaded:
    """An entry has left the spool."""

    problem: str = ""  # why it was of no use
    unanswered: JobKey | None = None  # the job that the master still waits for, since it refused


class Uploader:
    """Entries are postprocessed one at a time and in order, however many `lanes` store them.

    A fragment waits until the one before it is stored, so that they arrive in order.
    """

    def __init__(
        self, spool: Spool, pipeline: Pipeline, post: Callable[[Uploaded], None], lanes: int = 1
    ) -> None:
        self._spool = spool
        self._pipeline = pipeline
        self._post = post
        self.session: Session | None = None
        self.trouble = ""  # why the last try failed
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._turn = threading.Lock()
        self._under_way: dict[Entry, str] = {}  # with the episode's id
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(lanes)]
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._upload_next()
            except TargetClosedError:
                self._closing.wait(_RETRY_SECONDS)
            except OSError as error:
                self.trouble = describe(error)
                self._closing.wait(_RETRY_SECONDS)

    def _upload_next(self) -> None:
        with self._turn:
            self._wake.clear()
            if self._closing.is_set():
                return
            under_way = self._under_way.copy()
            first = self._spool.first(under_way) if self.session else None
            if first is None or first[1].episode.id in under_way.values():
                self._wake.wait()
                return
            entry, upload = first
            message, problem = self._prepare(upload, entry.has_other_spec)
            self._under_way[entry] = upload.episode.id
        try:
            self._upload(entry, upload, message, problem)
        finally:
            del self._under_way[entry]
            self._wake.set()  # if it is still in the spool, another lane may be the one to retry

    def _upload(self, entry: Entry, upload: Upload, message: data_pb2.Upload, problem: str) -> None:
        if (size := message.ByteSize()) > limits.MESSAGE_BYTES - _ENVELOPE_BYTES:
            refusal = (
                f"an episode takes {size // 2**20} MiB and the limit is "
                f"{limits.MESSAGE_BYTES // 2**20} MiB; set training.fragment_steps"
            )
        elif (response := self._store(message)) is None:
            return
        elif response.verdict in (minion_pb2.VERDICT_STORED, minion_pb2.VERDICT_REPEAT):
            refusal = ""
        else:
            refusal = f"the master refused an episode: {printable(response.reason)}"
        if refusal:
            self._spool.keep_aside(entry, refusal)
        else:
            self._spool.remove(entry)
        unanswered = upload.job.key if refusal and upload.completes_job else None
        self._post(Uploaded(refusal or problem, unanswered))

    def _prepare(self, upload: Upload, has_other_spec: bool) -> tuple[data_pb2.Upload, str]:
        """If postprocessing fails, the raw episode still goes, marked as set aside."""
        episode = upload.episode
        spec = self._pipeline.spec if upload.job.frames_once and not has_other_spec else None
        if episode.kind != "training" or episode.set_aside or has_other_spec:
            return codec.encode_upload(upload, spec), ""
        try:
            return codec.encode_upload(postprocessed(upload, self._pipeline), spec), ""
        except TargetClosedError:
            raise
        except BaseException as error:  # even a sys.exit() in a step must not end this thread
            problem = printable(f"postprocessing failed: {describe(error)}")
            raw = replace(upload, episode=replace(episode, set_aside=problem))
            return codec.encode_upload(raw, spec), problem

    def _store(self, message: data_pb2.Upload) -> minion_pb2.StoreResponse | None:
        while (session := self.session) and not self._closing.is_set():
            try:
                response = session.store(message)
            except (grpc.RpcError, ValueError) as error:
                details = error.details() if isinstance(error, grpc.RpcError) else None
                self.trouble = printable(details or "")
                self._closing.wait(_RETRY_SECONDS)
            else:
                self.trouble = ""
                return response
        return None
