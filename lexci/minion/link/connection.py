"""A minion's sessions with its master: dial, join, listen, and dial again."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lexci.core.errors import DataError, UsageError
from lexci.core.job import Assignment, Finish, Hello, JobKey, Report, Wave
from lexci.core.scope import Samples
from lexci.core.text import printable
from lexci.wire import codec, session_codec
from lexci.wire.policy_codec import decode_policy
from lexci.wire.scope_codec import encode_samples
from lexci.wire.transport import Endpoint, grpc, open_channel, why_unreachable
from lexci.wire.v1 import data_pb2, minion_pb2_grpc
from lexci.wire.v1 import minion_pb2 as pb

log = logging.getLogger(__name__)

_DIAL_SECONDS = 5.0
_RETRY_SECONDS = 0.25
_SLOWEST_BYTES_A_SECOND = 50_000


class Session:
    """One Join call. Safe across threads."""

    def __init__(self, endpoint: Endpoint, address: str) -> None:
        self.address = address
        self.run_id = ""
        self.timeout = _DIAL_SECONDS
        self.finished = False  # the master has said so
        self._last_heard = time.monotonic()
        self._metadata = endpoint.metadata
        self._channel = open_channel(endpoint, address)
        self._stub = minion_pb2_grpc.MinionServiceStub(self._channel)
        self._outbox: queue.SimpleQueue[pb.JoinRequest | None] = queue.SimpleQueue()

    @property
    def timed_out(self) -> bool:
        """Once true it stays so: the master has given up this session too, or soon will."""
        return time.monotonic() - self._last_heard > self.timeout

    def hear(self) -> bool:
        """Note a message. False if it is too late, as after this process was suspended."""
        now = time.monotonic()
        if in_time := not self.timed_out:
            self._last_heard = now
        return in_time

    def describe(self) -> pb.DescribeResponse:
        request = pb.DescribeRequest()
        return self._stub.Describe(request, timeout=self.timeout, metadata=self._metadata)  # type: ignore[no-any-return]

    def join(self, hello: Hello, report: Callable[[], Report]) -> Iterator[pb.JoinResponse]:
        def requests() -> Iterator[pb.JoinRequest]:
            yield pb.JoinRequest(hello=session_codec.encode_hello(hello))
            due = 0.0
            while True:
                if self.run_id and time.monotonic() >= due:
                    due = time.monotonic() + min(self.timeout / 4, 0.5)
                    yield pb.JoinRequest(report=session_codec.encode_report(report()))
                try:
                    request = self._outbox.get(timeout=max(due - time.monotonic(), 0.01))
                except queue.Empty:
                    continue
                if request is None:
                    yield pb.JoinRequest(report=session_codec.encode_report(report()))
                    return
                yield request

        return self._stub.Join(requests(), metadata=self._metadata)  # type: ignore[no-any-return]

    def ask_for_job(self) -> None:
        self._outbox.put(pb.JoinRequest(ready=pb.Ready()))

    def release(self, key: JobKey) -> None:
        self._outbox.put(pb.JoinRequest(release=pb.Release(key=codec.encode_key(key))))

    def store(self, upload: data_pb2.Upload) -> pb.StoreResponse:
        """Raises grpc.RpcError, or ValueError once the session is closed."""
        request = pb.StoreRequest(run_id=self.run_id, upload=upload)
        timeout = self.timeout + upload.ByteSize() / _SLOWEST_BYTES_A_SECOND
        return self._stub.Store(request, timeout=timeout, metadata=self._metadata)  # type: ignore[no-any-return]

    def show(self, minion: str, samples: list[Samples]) -> None:
        """Raises as `store` does."""
        request = pb.ShowRequest(minion=minion, samples=map(encode_samples, samples))
        self._stub.Show(request, timeout=self.timeout, metadata=self._metadata)

    def leave(self) -> None:
        """Send a last report and hang up."""
        self._outbox.put(None)

    def close(self) -> None:
        self.leave()
        self._channel.close()


@dataclass(frozen=True)
class Joined:
    session: Session


@dataclass(frozen=True)
class Lost:
    pass


@dataclass(frozen=True)
class Refused:
    message: str


@dataclass(frozen=True)
class Watched:
    session: Session
    seconds: float


LinkEvent = Joined | Lost | Refused | Watched | Assignment | Wave | Finish


def describe_master(endpoint: Endpoint, stop: Callable[[], bool]) -> pb.DescribeResponse | None:
    """Wait for the master and ask which run it has. None if told to stop first."""
    said = False
    while not stop():
        problems = []
        for address in endpoint.addresses:
            session = Session(endpoint, address)
            try:
                return session.describe()
            except grpc.RpcError as error:
                problems.append(_refusal(endpoint, address, error))
            finally:
                session.close()
        if problem := next(filter(None, problems), None):
            raise UsageError(problem)
        if not said:
            log.info("waiting for a master at %s", " or ".join(endpoint.addresses))
            said = True
        time.sleep(_RETRY_SECONDS)
    return None


def _refusal(endpoint: Endpoint, address: str, error: grpc.RpcError) -> str | None:
    problem = why_unreachable(endpoint, address, error)
    return problem and f"cannot join the master at {address}: {problem}"


class Connection:
    """Keeps a session open from a thread of its own, and posts what happens."""

    def __init__(
        self,
        endpoint: Endpoint,
        hello: Hello,
        report: Callable[[], Report],
        post: Callable[[LinkEvent], None],
    ) -> None:
        self._endpoint = endpoint
        self._hello = hello
        self._report = report
        self._post = post
        self._session: Session | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Call this often: it gives up a session whose master has gone silent."""
        if (session := self._session) and session.timed_out:
            session.close()

    def close(self) -> None:
        self._closing.set()
        if session := self._session:
            session.leave()
            self._thread.join(2.0 if session.run_id else 0)
            session.close()
        self._thread.join(2.0)

    def _run(self) -> None:
        addresses, said = list(self._endpoint.addresses), False
        while not self._closing.is_set():
            problems = []
            for address in addresses:
                session = self._session = Session(self._endpoint, address)
                if self._closing.is_set():  # `close` may have looked for a session just before
                    session.close()
                problems.append(self._serve(session))
                if session.run_id or self._closing.is_set():
                    addresses.sort(key=lambda other: other != session.address)
                    problems, said = problems[-1:], False
                    break
            if problem := next(filter(None, problems), None):
                self._post(Refused(problem))
                return
            if not said and not self._closing.is_set():
                log.info("waiting for a master at %s", " or ".join(addresses))
                said = True
            self._closing.wait(_RETRY_SECONDS)

    def _serve(self, session: Session) -> str | None:
        """Until the session ends. Returns why another would be of no use, if that is so."""
        last: Assignment | None = None
        try:
            for response in session.join(self._hello, self._report):
                if not session.hear():
                    break
                if response.HasField("welcome"):
                    session.timeout = max(response.welcome.timeout_seconds, 0.1)
                    session.run_id = response.welcome.run_id
                    self._post(Joined(session))
                elif response.HasField("assignment"):
                    self._post(last := self._decode(response.assignment, last, session))
                elif response.HasField("wave"):
                    jobs = response.wave.assignments
                    if not 0 < len(jobs) <= self._hello.copies:
                        raise DataError(f"{len(jobs)} jobs for {self._hello.copies} copies")
                    self._post(Wave(tuple(last := self._decode(j, last, session) for j in jobs)))
                elif response.HasField("watch"):
                    self._post(Watched(session, response.watch.seconds))
                elif response.HasField("finish"):
                    session.finished = True
                    self._post(Finish(printable(response.finish.reason), response.finish.resumable))
        except DataError as error:
            return f"the master at {session.address} sent something unusable: {error}"
        except grpc.RpcError as error:
            return _refusal(self._endpoint, session.address, error)
        except ValueError:
            pass  # the channel was closed under the call
        finally:
            self._session = None
            session.close()
            if session.run_id:
                self._post(Lost())
        return None

    def _decode(
        self, message: pb.Assignment, last: Assignment | None, session: Session
    ) -> Assignment:
        """One that comes without a policy has that of the last."""
        policy, export = (last.policy, last.export) if last else (None, None)
        if message.HasField("policy"):
            policy = decode_policy(message.policy, self._hello.spec)
            export = message.exported or None
        if policy is None or not session.run_id:
            raise DataError("a job came without a policy")
        if self._hello.export and export is None:
            raise DataError(f"a policy that is not in {self._hello.export.format}")
        return Assignment(codec.decode_job(message.job), policy, export)
