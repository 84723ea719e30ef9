"""The master's certificate and tokens."""

import datetime
import json
import secrets
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import NameOID

from lexci.config.schema import Config
from lexci.core.errors import UsageError
from lexci.storage.files import write_atomically

_FILE = "secrets.json"
_SERVER_NAME = "lexci-master"
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Credentials:
    certificate: str
    server_name: str
    key: str = field(repr=False)
    minion_token: str = field(repr=False)
    operator_token: str = field(repr=False)


def run_credentials(folder: Path) -> Credentials:
    """Those that the run has used so far, so that its join file stays valid; or new ones."""
    path = folder / _FILE
    if not path.exists():
        return _make()
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > 1:
            raise UsageError(f"{path} has a newer format; upgrade lexci")
        return Credentials(**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise UsageError(f"{path} is damaged; delete it and hand out the new join file") from None


def save_credentials(folder: Path, credentials: Credentials) -> None:
    text = json.dumps({"format": 1, **asdict(credentials)})
    write_atomically(folder / _FILE, text.encode(), secret=True)


def with_own_certificate(credentials: Credentials, config: Config) -> Credentials:
    """With the certificate and key that the config names, if it does."""
    link = config.link
    if link.certificate is None or link.key is None:
        return credentials
    try:
        chain = x509.load_pem_x509_certificates(Path(link.certificate).read_bytes())
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else "no PEM certificate in it"
        raise config.error("link.certificate", f"cannot be read: {problem}") from None
    try:
        key = serialization.load_pem_private_key(Path(link.key).read_bytes(), None)
    except (OSError, ValueError, TypeError) as error:
        problem = error.strerror if isinstance(error, OSError) else "no PEM key without a password"
        raise config.error("link.key", f"cannot be read: {problem}") from None
    leaf = chain[0]
    if key.public_key() != leaf.public_key():
        raise config.error("link.key", "does not belong to the first certificate in its file")
    if (
        not leaf.not_valid_before_utc
        <= datetime.datetime.now(datetime.UTC)
        <= leaf.not_valid_after_utc
    ):
        raise config.error("link.certificate", "has expired or is not valid yet; renew it")
    if (name := _name_in(leaf)) is None:
        raise config.error("link.certificate", "names no host; add a subject alternative name")
    return replace(
        credentials,
        certificate="".join(certificate.public_bytes(_PEM).decode() for certificate in chain),
        server_name=name,
        key=_as_text(key),
    )


def _as_text(key: PrivateKeyTypes) -> str:
    unencrypted = serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, unencrypted).decode()


def _name_in(certificate: x509.Certificate) -> str | None:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        found = [
            *names.get_values_for_type(x509.DNSName),
            *names.get_values_for_type(x509.IPAddress),
        ]
    except x509.ExtensionNotFound:
        found = [a.value for a in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]  # type: ignore[misc]
    return str(found[0]).replace("*", "lexci") if found else None


def _make() -> Credentials:
    """Trust comes from the join file, so neither the name nor the dates need to say anything.

    A fixed name works at any address, and these dates with any clock.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _SERVER_NAME)])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.datetime(1969, 1, 1, tzinfo=datetime.UTC))
        .not_valid_after(datetime.datetime(9999, 1, 1, tzinfo=datetime.UTC))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(_SERVER_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return Credentials(
        certificate=certificate.public_bytes(_PEM).decode(),
        server_name=_SERVER_NAME,
        key=_as_text(key),
        minion_token=secrets.token_urlsafe(32),
        operator_token=secrets.token_urlsafe(32),
    )
