"""The master's gRPC server, on an event loop in a thread of its own."""

import asyncio
import hmac
import socket
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

import psutil

from lexci.core.address import Address
from lexci.master.serving.credentials import Credentials
from lexci.master.serving.minion_service import MinionService
from lexci.master.serving.operator_service import OperatorService
from lexci.storage.join_file import JOIN_FILE, OPERATOR_FILE
from lexci.wire.transport import grpc, make_server
from lexci.wire.v1 import minion_pb2_grpc, operator_pb2_grpc

_T = TypeVar("_T")


class Server:
    """Making one takes the port or raises OSError. Calls are answered from `serve` on."""

    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        _try_binding(address)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="grpc", daemon=True)
        self._thread.start()
        try:
            self.address = Address(address.host, self._call(self._bind(address, credentials)))
        except RuntimeError:
            self.close()
            raise OSError(0, "the address is in use") from None

    def serve(self, minions: MinionService, operator: OperatorService) -> None:
        self._call(self._start(minions, operator))

    def close(self) -> None:
        if not self._loop.is_closed():
            self._call(self._stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def addresses(self) -> list[str]:
        """Where others can reach it. Loopback, which is of no use at a bench, comes last."""
        if not self.address.is_wildcard:
            return [str(self.address)]
        families = (socket.AF_INET,) + ((socket.AF_INET6,) if ":" in self.address.host else ())
        found = [
            Address(entry.address, self.address.port)
            for entries in psutil.net_if_addrs().values()
            for entry in entries
            if entry.family in families and "%" not in entry.address
        ]
        return [str(address) for address in sorted(found, key=lambda a: a.is_loopback)]

    def local_address(self) -> str:
        address = self.address
        return str(Address("127.0.0.1", address.port) if address.is_wildcard else address)

    def _call(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _bind(self, address: Address, credentials: Credentials | None) -> int:
        self._server = make_server([] if credentials is None else [_TokenCheck(credentials)])
        self._started = False
        if credentials is None:
            return self._server.add_insecure_port(str(address))
        pair = credentials.key.encode(), credentials.certificate.encode()
        return self._server.add_secure_port(str(address), grpc.ssl_server_credentials([pair]))

    async def _start(self, minions: MinionService, operator: OperatorService) -> None:
        from grpc_health.v1 import health, health_pb2, health_pb2_grpc

        minion_pb2_grpc.add_MinionServiceServicer_to_server(minions, self._server)
        operator_pb2_grpc.add_OperatorServiceServicer_to_server(operator, self._server)
        checks = health.aio.HealthServicer()
        for service in ("", "lexci.v1.MinionService", "lexci.v1.OperatorService"):
            await checks.set(service, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, self._server)
        await self._server.start()
        self._started = True

    async def _stop(self) -> None:
        if not self._started:
            await self._server.start()  # gRPC frees the port only of a server that has run
        await self._server.stop(0.2)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=1)
        await self._loop.shutdown_default_executor()


def _try_binding(address: Address) -> None:
    """gRPC does not say why it cannot bind, and settles for IPv6 where IPv4 is taken."""
    for family, _, _, _, place in socket.getaddrinfo(*address, type=socket.SOCK_STREAM):
        if family == socket.AF_INET or ":" in address.host:
            socket.create_server(place, family=family).close()


class _TokenCheck(grpc.aio.ServerInterceptor):
    """Runs before a call's messages are read. The health service needs no token."""

    def __init__(self, credentials: Credentials) -> None:
        self._minion = f"Bearer {credentials.minion_token}".encode()
        self._operator = f"Bearer {credentials.operator_token}".encode()

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        method = handler_call_details.method
        given = str(dict(handler_call_details.invocation_metadata).get("authorization")).encode()
        is_minion = hmac.compare_digest(given, self._minion)
        if (
            method.startswith("/grpc.health.v1.Health/")
            or hmac.compare_digest(given, self._operator)
            or (is_minion and method.startswith("/lexci.v1.MinionService/"))
        ):
            return await continuation(handler_call_details)

        async def refuse(requests: Any, context: Any) -> None:
            if is_minion:
                problem = "a minion's token cannot do that; use operator.json from the run folder"
                await context.abort(grpc.StatusCode.PERMISSION_DENIED, problem)
            file = OPERATOR_FILE if method.startswith("/lexci.v1.OperatorService/") else JOIN_FILE
            problem = f"the token is missing or wrong; use {file} from this run's folder"
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, problem)

        return grpc.stream_stream_rpc_method_handler(refuse)
