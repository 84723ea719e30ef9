"""Who may use the page: a browser that has the token, and has come by one of our own names."""

import hmac
import secrets
import socket
import ssl
from pathlib import Path

import psutil
from cryptography import x509
from tornado.httputil import HTTPServerRequest, split_host_and_port

from lexci.core.address import Address
from lexci.core.errors import UsageError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Access:
    def __init__(
        self, address: Address, certificate: Path | None, key: Path | None, insecure: bool
    ) -> None:
        if key and not certificate:
            raise UsageError("--key needs its --certificate")
        if certificate and insecure:
            raise UsageError("--certificate asks for TLS, and --insecure for none; drop one")
        if not (address.is_loopback or certificate or insecure):
            raise UsageError(
                f"others can reach {address}, so it needs TLS: give --certificate and --key, "
                "or --insecure on a network that you trust"
            )
        self.tls = _context(certificate, key) if certificate else None
        self._token = secrets.token_urlsafe(24)
        certified = _names_in(certificate) if certificate else []
        own = [*certified, *_own_names(address.host)] if address.is_wildcard else [address.host]
        self._host = next(name for name in own if "*" not in name)
        self._names = {name.lower() for name in (*own, *certified, *_LOOPBACK)}

    def url(self, port: int) -> str:
        scheme = "https" if self.tls else "http"
        return f"{scheme}://{Address(self._host, port)}/?token={self._token}"

    def refusal(self, request: HTTPServerRequest) -> str | None:
        """Any port will do in the Host header, since a tunnel has a port of its own."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if split_host_and_port(host.lower())[0].strip("[]") not in self._names:
            return "This is not a name of this server. Open the URL that lexci ui has printed."
        if origin is not None and origin.lower() != f"{request.protocol}://{host}".lower():
            return "Another site may not use this server."
        given = request.query_arguments.get("token", [b""])[0]
        if not hmac.compare_digest(given, self._token.encode()):
            return "The token is missing or wrong. Open the URL that lexci ui has printed."
        return None


def _own_names(wildcard: str) -> list[str]:
    """The one that a tablet most likely reaches comes first."""
    families = (socket.AF_INET6,) if ":" in wildcard else (socket.AF_INET,)
    found = [
        Address(entry.address, 0)
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in families and "%" not in entry.address
    ]
    name = socket.gethostname()
    return [*(a.host for a in sorted(found, key=lambda a: a.is_loopback)), name, f"{name}.local"]


def _context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    for file in filter(None, (certificate, key)):
        file.open("rb").close()  # ssl does not say which file it misses
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise UsageError(
            f"{certificate} and {key or 'the key in it'} are no PEM certificate with its key, "
            "or the key has a password"
        ) from None
    return context


def _names_in(certificate: Path) -> list[str]:
    try:
        leaf = x509.load_pem_x509_certificates(certificate.read_bytes())[0]
    except ValueError:
        raise UsageError(f"{certificate} holds no plain PEM certificate") from None
    return [
        str(name.value)
        for extension in leaf.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
