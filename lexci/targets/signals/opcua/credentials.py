"""Reads the passwords, keys and certificates that a config names. No message shows a secret."""

import hashlib
import os
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from lexci.config.opcua import OpcUa
from lexci.core.decoding import decode
from lexci.core.errors import DataError

_T = TypeVar("_T")
_PREFIX = "target.opcua"


class KeyPair(NamedTuple):
    certificate: x509.Certificate
    key: RSAPrivateKey


def password(section: OpcUa) -> str:
    """Neither the file's name nor the variable's is shown: someone may have typed the password."""
    if section.password_variable:
        found = os.environ.get(section.password_variable, "")
        problem = f"the variable that {_PREFIX}.password_variable names is not set for the minion"
    else:
        found = decode(_content(section, "password_file")).rstrip("\r\n")
        problem = f"{_PREFIX}.password_file is empty"
    if not found:
        raise DataError(problem)
    return found


def key_pair(section: OpcUa, certificate_key: str, private_key: str) -> KeyPair:
    certificate = _certificate(section, certificate_key)
    key = _loaded(
        section,
        private_key,
        partial(serialization.load_pem_private_key, password=None),
        partial(serialization.load_der_private_key, password=None),
        "private key without a password",
    )
    if not isinstance(key, RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise DataError(f"{_PREFIX}.{private_key} must be the RSA key of {certificate_key}")
    if (end := certificate.not_valid_after_utc) < datetime.now(UTC):
        raise DataError(f"{_PREFIX}.{certificate_key} has expired on {end:%Y-%m-%d}; renew it")
    return KeyPair(certificate, key)


def application_uri(certificate: x509.Certificate) -> str:
    """Servers hold the name that a client gives against its certificate."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise DataError(f"{_PREFIX}.certificate needs a URI as a subject alternative name")


def trusted_fingerprint(section: OpcUa) -> str | None:
    if section.server_certificate:
        return fingerprint(_certificate(section, "server_certificate"))
    return section.server_fingerprint


def fingerprint(certificate: x509.Certificate) -> str:
    return hashlib.sha256(certificate.public_bytes(serialization.Encoding.DER)).hexdigest()


def _certificate(section: OpcUa, key: str) -> x509.Certificate:
    pem, der = x509.load_pem_x509_certificate, x509.load_der_x509_certificate
    return _loaded(section, key, pem, der, "certificate")


def _loaded(
    section: OpcUa, key: str, pem: Callable[[bytes], _T], der: Callable[[bytes], _T], what: str
) -> _T:
    content = _content(section, key)
    try:
        return (pem if b"-----BEGIN" in content else der)(content)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise DataError(f"{_PREFIX}.{key} holds no {what}, as PEM or DER") from None


def _content(section: OpcUa, key: str) -> bytes:
    try:
        return Path(getattr(section, key)).read_bytes()
    except OSError as error:
        raise DataError(f"{_PREFIX}.{key} cannot be read: {error.strerror}") from None
