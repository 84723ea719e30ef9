"""Makes the calls of the operator's protocol, and says in words why one has failed."""

import threading
from typing import Any

from lexci.core.errors import LexciError, UsageError
from lexci.storage.join_file import OPERATOR_FILE
from lexci.wire.transport import Endpoint, grpc, open_channel, why_unreachable
from lexci.wire.v1.operator_pb2_grpc import OperatorServiceStub

_IDLE_CHANNELS = 8


class NoMasterError(LexciError):
    pass


class OlderMasterError(UsageError):
    """It does not know the call."""


class Caller:
    """Safe across threads. Calls at one time have a connection each, so none delays another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[Endpoint, str, grpc.Channel]] = []
        self._answered = ""  # the address that did so last
        self._closed = False

    def call(
        self, endpoint: Endpoint, method: str, request: Any, timeout: float, reuse: bool = True
    ) -> Any:
        """With `reuse`, it tries only a connection that has worked before, if one is free."""
        kept = self._take(endpoint) if reuse else None
        addresses = sorted(endpoint.addresses, key=lambda address: address != self._answered)
        refusals: list[UsageError] = []
        for address in [kept[0]] if kept else addresses:
            channel = kept[1] if kept else open_channel(endpoint, address)
            try:
                call = getattr(OperatorServiceStub(channel), method)
                answer = call(request, timeout=timeout, metadata=endpoint.metadata)
            except grpc.RpcError as error:
                channel.close()
                if refusal := _refusal(endpoint, address, error):
                    refusals.append(refusal)
            else:
                self._keep(endpoint, address, channel)
                return answer
        if refusals:
            raise refusals[0]
        self._drop_idle()  # they lead over the same dead link
        raise NoMasterError(f"no master answers at {' or '.join(endpoint.addresses)}")

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    def _take(self, endpoint: Endpoint) -> tuple[str, grpc.Channel] | None:
        with self._lock:
            if self._idle and self._idle[-1][0] == endpoint:
                return self._idle.pop()[1:]
        self._drop_idle()
        return None

    def _keep(self, endpoint: Endpoint, address: str, channel: grpc.Channel) -> None:
        with self._lock:
            self._answered = address
            self._idle.append((endpoint, address, channel))
            surplus = self._idle[:-_IDLE_CHANNELS]
            del self._idle[:-_IDLE_CHANNELS]
        for *_, each in surplus:
            each.close()
        if self._closed:
            self._drop_idle()

    def _drop_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for *_, channel in idle:
            channel.close()


def _refusal(endpoint: Endpoint, address: str, error: grpc.RpcError) -> UsageError | None:
    if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:  # no fault of the user's
        raise LexciError(f"the master has failed: {error.details()}") from None
    if problem := why_unreachable(endpoint, address, error, OPERATOR_FILE):
        kind = OlderMasterError if error.code() == grpc.StatusCode.UNIMPLEMENTED else UsageError
        return kind(f"the master refuses: {problem}")
    return None
