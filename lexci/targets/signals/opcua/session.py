"""A session with an OPC UA server, in which each call blocks until its answer or its deadline."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from asyncua import ua
from asyncua.ua.uaerrors import UaStatusCodeError

from lexci.config.opcua import OpcUa
from lexci.core.errors import DataError, describe
from lexci.targets.signals.opcua.login import TRUST_LEXCI, GuardedClient

_T = TypeVar("_T")

CHANNEL_SECONDS = 3600.0  # the life of a channel's keys, unless the server shortens it
_GREETING_SECONDS = 2.0
_OPENING_SECONDS = 10.0  # for each request: a PLC is slow at RSA
_SESSION_SECONDS = 30.0  # a PLC has few sessions, and keeps that of a lost client for so long
_CLOSING_SECONDS = 0.5

_ADVICE = {
    "BadUserAccessDenied": "check the user, the password and the user's rights",
    "BadIdentityTokenRejected": "check the user and the password, or user_certificate",
    "BadIdentityTokenInvalid": "check the user and the password, or user_certificate",
    "BadCertificateUntrusted": TRUST_LEXCI,
    "BadSecurityChecksFailed": TRUST_LEXCI,
    "BadTooManySessions": "close another of its clients",
}

# The library prints tracebacks of what it raises, and at DEBUG each request, with its password.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)


class Session:
    """Its event loop runs only within a call, in the caller's thread, so no step waits for another
    thread. After a timeout it still sends, so the safe state queues behind the late request.
    """

    def __init__(self, section: OpcUa, period: float) -> None:
        self.name = f"the OPC UA server {section.address}"
        self._seconds = section.stale_seconds
        self._loop = asyncio.SelectorEventLoop()
        self.client = GuardedClient(section, _OPENING_SECONDS + self._seconds)
        self.client.session_timeout = round(1000 * (_SESSION_SECONDS + 3 * period))
        self.client.secure_channel_timeout = round(1000 * CHANNEL_SECONDS)
        self._renew_at = float("inf")
        self._renewal: asyncio.Task[None] | None = None
        self._most_read = self._most_written = 0  # nodes in one request; 0 is any number
        try:
            self.run(self._open())
        except BaseException:
            self.close()
            raise

    def run(self, work: Awaitable[_T], seconds: float | None = None) -> _T:
        """Without `seconds`, it may take as long as opening does. Raises only DataError."""

        async def stopping() -> _T:
            try:
                return await work
            finally:
                self._loop.stop()  # a turn of the loop sooner than run_until_complete would

        if time.monotonic() > self._renew_at:  # beside the requests, since it is slow
            self._renew_at, self._renewal = float("inf"), self._loop.create_task(self._renew())
        task = self._loop.create_task(stopping())
        timer = None if seconds is None else self._loop.call_later(seconds, task.cancel)
        try:
            while not task.done():
                self._loop.run_forever()
            return task.result()
        except DataError:
            raise
        except asyncio.CancelledError:
            raise DataError(f"{self.name} {_problem(TimeoutError(), seconds)}") from None
        except Exception as error:
            raise DataError(f"{self.name} {_problem(error, seconds)}") from None
        finally:
            if timer:
                timer.cancel()
            task.cancel()  # after Ctrl-C, it must not go on within the next call

    def read(self, nodes: Sequence[ua.ReadValueId]) -> list[ua.DataValue]:
        return self.run(self.fetch(nodes), self._seconds)

    async def fetch(self, nodes: Sequence[ua.ReadValueId]) -> list[ua.DataValue]:
        values: list[ua.DataValue] = []
        for part in _parts(nodes, self._most_read):
            request = ua.ReadParameters(0, ua.TimestampsToReturn.Neither, part)  # 0: no cache
            values += self._each(await self.client.uaclient.read(request), part)
        return values

    def write(
        self, nodes: Sequence[ua.WriteValue], go_on: Callable[[list[ua.StatusCode]], bool]
    ) -> list[ua.StatusCode]:
        """If that takes several requests, each follows only if `go_on` takes the results so far."""

        async def write() -> list[ua.StatusCode]:
            results: list[ua.StatusCode] = []
            for part in _parts(nodes, self._most_written):
                if results and not go_on(results):
                    break
                answers = await self.client.uaclient.write(ua.WriteParameters(part))
                results += self._each(answers, part)
            return results

        return self.run(write(), self._seconds)

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._renew_at, protocol = float("inf"), self.client.uaclient.protocol
        with contextlib.suppress(DataError):
            self.run(self.client.disconnect(), _CLOSING_SECONDS)
        if protocol and protocol.transport:
            protocol.transport.abort()
        self.run(self._end_tasks())
        self._loop.close()

    async def _open(self) -> None:
        await self.client.log_in(max(_GREETING_SECONDS, self._seconds))
        self._plan_renewal()
        limits = (
            ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
            ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite,
        )
        found = await self.fetch([attribute(ua.NodeId(ua.Int32(limit))) for limit in limits])
        self._most_read, self._most_written = (int(value_of(each) or 0) for each in found)

    def _plan_renewal(self) -> None:
        self._renew_at = time.monotonic() + self.client.secure_channel_timeout / 1000 / 2

    async def _renew(self) -> None:
        with contextlib.suppress(Exception):  # then the server closes the channel, which is a fault
            await self.client.open_secure_channel(renew=True)
            self._plan_renewal()

    async def _end_tasks(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])

    def _each(self, answers: list[_T] | None, asked: Sequence[object]) -> list[_T]:
        if answers is None or len(answers) != len(asked):
            raise DataError(f"{self.name} answers for {len(answers or ())} of {len(asked)} nodes")
        return answers


def attribute(
    node: ua.NodeId, which: ua.AttributeIds = ua.AttributeIds.Value, index: int | None = None
) -> ua.ReadValueId:
    return ua.ReadValueId(node, which, None if index is None else str(index))


def value_of(answer: ua.DataValue) -> Any:
    """None unless its status is good."""
    is_good = answer.StatusCode is None or answer.StatusCode.is_good()
    return answer.Value.Value if is_good and answer.Value is not None else None


def _parts(nodes: Sequence[_T], most: int) -> list[list[_T]]:
    size = most or len(nodes) or 1
    return [list(nodes[at : at + size]) for at in range(0, len(nodes), size)]


def _problem(error: Exception, seconds: float | None) -> str:
    if isinstance(error, TimeoutError):
        return f"has not answered for {seconds:g} s" if seconds else "does not answer"
    if isinstance(error, UaStatusCodeError):
        name = ua.StatusCode(error.code).name
        return f"answers {name}" + (f"; {_ADVICE[name]}" if name in _ADVICE else "")
    if isinstance(error, ConnectionRefusedError):
        return "refuses the connection; check that it runs, and its port"
    if isinstance(error, ConnectionError):
        return "has closed the connection"
    verb = "reached" if isinstance(error, OSError) else "understood"
    return f"cannot be {verb}: {describe(error)}"
