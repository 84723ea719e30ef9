"""The section of a plant behind an OPC UA server. It names secrets, and never holds one."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, model_validator

from lexci.config.section import Conflict, FilePath, Natural
from lexci.config.signals import DescribedSignal, SignalHardware

NODE_ID = re.compile(
    r"(?:ns=(?P<index>\d{1,5});|nsu=(?P<uri>[^;]+);)?"
    r"(?P<identifier>i=\d{1,10}|s=.+|g=[0-9A-Fa-f-]{36}|b=[A-Za-z0-9+/]+=*)"
)
_PORT = 4840
_ELSEWHERE = "would be stored with each run; use password_file or password_variable"


def _address(text: str) -> str:
    """A Conflict does not repeat the value, which may hold a password."""
    if "@" in text:
        raise Conflict("", f"must not have a user or a password, which {_ELSEWHERE}")
    try:
        url = urlsplit(text.strip())
        port = url.port
    except ValueError:
        url = None
    if not (url and url.scheme == "opc.tcp" and url.hostname):
        raise Conflict("", "must be opc.tcp://HOST:PORT, with the server's path if it has one")
    return (url if port else url._replace(netloc=f"{url.netloc.rstrip(':')}:{_PORT}")).geturl()


def _node(text: str) -> str:
    if not text.strip("/ ") or (
        re.match(r"(nsu?|[isgb]) ?=", text) and not NODE_ID.fullmatch(text)
    ):
        raise ValueError("must be an id like ns=2;s=Tank.Level, or a path like /Objects/Tank/Level")
    return text


def _fingerprint(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digits := re.sub(r"[: ]", "", text).lower()):
        raise ValueError("must be the 64 hexadecimal digits of a SHA-256")
    return digits


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise Conflict("", "must be the name of an environment variable, like PLC_PASSWORD")
    return name


class OpcUaNode(DescribedSignal):
    """Where a signal is. Text alone stands for `node`."""

    node: Annotated[str, AfterValidator(_node)]
    """An id, such as `ns=2;s=Tank.Level` or `nsu=urn:rig;i=7`, or a browse path, such as
    `/Objects/Tank/Level`."""
    index: Natural | None = None
    """For an array: the element, counted from 0."""
    unit: str = ""
    """In place of the server's."""


def _short_form(value: Any) -> Any:
    return {"node": value} if isinstance(value, str) else value


class OpcUa(SignalHardware):
    """A plant behind an OPC UA server. It counts as hardware."""

    file_keys = ("server_certificate",)  # keys and passwords stay on the machine that has them
    unscored_keys = (
        *SignalHardware.unscored_keys,
        *("user", "password_file", "password_variable", "user_certificate", "user_key"),
        *("certificate", "key", "mode", "server_certificate", "server_fingerprint"),
        "trust_network",
    )

    address: Annotated[str, AfterValidator(_address)]
    """The server, as `opc.tcp://HOST:PORT`, with its path if it has one."""
    signals: dict[
        str,
        Annotated[OpcUaNode, BeforeValidator(_short_form, json_schema_input_type=OpcUaNode | str)],
    ]
    """The node of each signal, by the name that the other keys use."""
    user: str | None = None
    """The user to log in as. With null and no `user_certificate`, lexci is anonymous."""
    password_file: FilePath | None = None
    """A file on the minion's machine that holds the user's password."""
    password_variable: Annotated[str, AfterValidator(_variable)] | None = None
    """Or the name of an environment variable that holds it."""
    user_certificate: FilePath | None = None
    """In place of a user and a password: a certificate to log in with, as PEM or DER."""
    user_key: FilePath | None = None
    """Its private key."""
    certificate: FilePath | None = None
    """lexci's application certificate, as PEM or DER. With null, the connection has no security."""
    key: FilePath | None = None
    """Its private key."""
    mode: Literal["encrypt", "sign"] = "encrypt"
    """With `certificate`: whether messages are signed and encrypted, or only signed."""
    server_certificate: FilePath | None = None
    """The certificate that the server must have. `certificate` and `user` need it."""
    server_fingerprint: Annotated[str, AfterValidator(_fingerprint)] | None = None
    """In its place, that certificate's SHA-256."""
    trust_network: bool = False
    """Accept any server's certificate, and send the password unencrypted if the server asks so."""

    @model_validator(mode="before")
    @classmethod
    def _no_password(cls, data: Any) -> Any:
        if isinstance(data, dict) and "password" in data:
            raise Conflict("password", _ELSEWHERE)
        return data

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        for pair in (("certificate", "key"), ("user_certificate", "user_key")):
            for one, other in (pair, pair[::-1]):
                if getattr(self, one) and not getattr(self, other):
                    raise Conflict(one, f"needs {other}")
        if not self.user:
            self.refuse_changed("password_file password_variable", "without user")
        elif bool(self.password_file) == bool(self.password_variable):
            raise Conflict("user", "needs one of password_file and password_variable")
        else:
            self.refuse_changed("user_certificate", "beside user")
        if not self.certificate:
            self.refuse_changed("mode", "without certificate")
        if not (self.certificate or self.user):
            keys = "server_certificate server_fingerprint trust_network"
            self.refuse_changed(keys, "without certificate or user")
        if self.server_certificate:
            self.refuse_changed("server_fingerprint", "beside server_certificate")
        return self
