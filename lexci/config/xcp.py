"""The section of an ECU that is reached by XCP."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, WithJsonSchema, model_validator

from lexci.config.section import Encoding, FilePath, Reference, Storable, Whole
from lexci.config.signals import SignalHardware, device_path
from lexci.core.address import Address

_FORMS = "udp://HOST:PORT, tcp://HOST:PORT or can://INTERFACE/CHANNEL"


def _address(text: str, info: ValidationInfo) -> str:
    if match := re.fullmatch(r"(?i:can)://(\w+)/(.+)", text.strip()):
        interface, channel = match.groups()
        return f"can://{interface}/{device_path(channel, info)}"
    transport, _, rest = text.strip().partition("://")
    try:
        if transport.lower() in ("udp", "tcp"):
            return f"{transport.lower()}://{Address.parse(rest)}"
    except ValueError:
        pass
    raise ValueError(f"must be {_FORMS}, such as udp://192.0.2.7:5555 or can://socketcan/can0")


def _events(value: Any) -> Any:
    events = value.values() if isinstance(value, dict) else [value]
    if not (isinstance(value, bool) or all(type(event) in (str, int) for event in events)):
        raise ValueError("must be true, false, an event, or signals with their events")
    return value


_CanId = Annotated[int, Field(ge=0, lt=2**32), Whole]
_Events = Annotated[
    Any,
    AfterValidator(_events),
    WithJsonSchema(
        {"anyOf": [{"type": kind} for kind in ("boolean", "string", "integer", "object")]}
    ),
]


class Xcp(SignalHardware):
    """An ECU's calibration port, on Ethernet or CAN. It counts as hardware."""

    file_keys = ("a2l",)
    unscored_keys = (
        *SignalHardware.unscored_keys,
        "options",
        "command_id",
        "response_id",
        "unlock",
    )

    a2l: FilePath
    """The A2L file that was made with the ECU's software."""
    address: Annotated[str, AfterValidator(_address)]
    """`udp://HOST:PORT`, `tcp://HOST:PORT`, or `can://INTERFACE/CHANNEL` with python-can's names,
    as in `can://socketcan/can0`."""
    daq: _Events = False
    """With false, lexci polls the signals. Otherwise the ECU sends them at an event: with true, at
    each signal's own; or at the one that you name; or as in `{speed: 10ms, oil: 100ms}`."""
    encoding: Encoding | None = None
    """The A2L file's, such as `cp1251` or `gbk`. With null, UTF-8, UTF-16 or Windows-1252."""
    module: str | None = None
    """The ECU's `MODULE`, if the file describes several."""
    identifier: str | None = None
    """Only for a file without an `EPK`: the name that the ECU must report before lexci writes."""
    page: Annotated[int, Field(ge=0, le=255), Whole] | None = None
    """The calibration page in RAM, to which lexci switches the ECU. With null, it switches none."""
    unlock: Reference | None = None
    """A function `(resource, seed)` that returns the key, for an ECU with seed and key."""
    options: dict[str, Storable] = {}
    """On CAN: further arguments for `can.Bus`. The bit rate is the A2L file's by default."""
    command_id: _CanId | None = None
    """On CAN: the id of lexci's frames, in place of the file's `CAN_ID_MASTER`."""
    response_id: _CanId | None = None
    """On CAN: the id of the ECU's frames, in place of the file's `CAN_ID_SLAVE`."""

    @property
    def transport(self) -> str:
        return self.address.partition("://")[0]

    @model_validator(mode="after")
    def _fits_the_transport(self) -> Self:
        if self.transport != "can":
            self.refuse_changed("options command_id response_id", "on Ethernet")
        return self
