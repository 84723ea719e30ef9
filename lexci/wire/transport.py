"""The one place that makes gRPC channels and servers, so that both ends agree on the options."""

import os
import socket
from dataclasses import dataclass, field

# gRPC reads these when it is imported. lexci reports failures itself, and only ever spawns.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc as grpc  # others import it from here, after those settings

from lexci.core import limits
from lexci.core.address import Address
from lexci.core.text import printable

_TLS_WORDS = ("ssl", "tls", "certificate", "peer name")


@dataclass(frozen=True)
class Endpoint:
    """How to reach a master."""

    addresses: tuple[str, ...]
    token: str = field(default="", repr=False)
    certificate: str = ""  # PEM to trust; empty: no TLS
    server_name: str = ""  # the name in that certificate, whichever address is dialled
    use_proxy: bool = False

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


def _sizes() -> list[tuple[str, int]]:
    return [(f"grpc.max_{way}_message_length", limits.MESSAGE_BYTES) for way in ("send", "receive")]


def open_channel(endpoint: Endpoint, address: str) -> grpc.Channel:
    options: list[tuple[str, int | str]] = [
        *_sizes(),
        ("grpc.enable_http_proxy", int(endpoint.use_proxy)),
        # Channels would otherwise share a connection, and a new one would inherit a dead link.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.service_config_disable_resolution", 1),
    ]
    target = f"dns:///{address}"  # spelled out, so that a host named "unix" stays a host
    if not endpoint.certificate:
        return grpc.insecure_channel(target, options)
    options.append(("grpc.ssl_target_name_override", endpoint.server_name))
    credentials = grpc.ssl_channel_credentials(endpoint.certificate.encode())
    return grpc.secure_channel(target, credentials, options)


def make_server(interceptors: list[grpc.aio.ServerInterceptor]) -> grpc.aio.Server:
    """An asyncio server: a session holds no thread, so frozen minions cannot use them up."""
    return grpc.aio.server(
        interceptors=interceptors,
        options=[
            *_sizes(),
            ("grpc.so_reuseport", 0),
            # lexci has heartbeats of its own, but other clients may ping as often as they like.
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.max_ping_strikes", 0),
            ("grpc.max_allowed_incoming_connections", 2 * limits.MINIONS),
        ],
    )


def _lasting_failure(error: grpc.RpcError) -> str | None:
    """The cause of a failed call if trying again cannot help, otherwise None."""
    code, details = error.code(), printable(error.details() or "")
    if code == grpc.StatusCode.UNAVAILABLE:
        # A handshake that was merely cut off by a restart or a bad link is worth another try.
        rejected = any(word in details.lower() for word in ("ssl_error_ssl", "peer name", "verif"))
        if rejected and any(word in details.lower() for word in _TLS_WORDS):
            return f"TLS failed; is the join file this run's? ({details})"
        return None
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return "what answers there is no lexci master of this version"
    refusals = ("FAILED_PRECONDITION", "ALREADY_EXISTS", "UNAUTHENTICATED", "PERMISSION_DENIED")
    return details if code.name in (*refusals, "NOT_FOUND", "RESOURCE_EXHAUSTED") else None


def why_unreachable(
    endpoint: Endpoint, address: str, error: grpc.RpcError, join_file: str = "join.json"
) -> str | None:
    """Why a first call has failed for good, or None if it is worth another try.

    To gRPC, a TLS port just looks like a closed one.
    """
    if problem := _lasting_failure(error):
        return problem
    refused = "refused" in (error.details() or "").lower()
    if endpoint.certificate or refused or error.code() != grpc.StatusCode.UNAVAILABLE:
        return None
    import ssl  # only here: it adds megabytes to a minion

    probe = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    probe.check_hostname, probe.verify_mode = False, ssl.CERT_NONE  # nothing is sent over it
    probe.set_alpn_protocols(["h2"])
    try:
        with socket.create_connection(Address.parse(address), 1) as raw, probe.wrap_socket(raw):
            return f"it requires TLS and a token; use --join with {join_file} from its run folder"
    except OSError:
        return None
