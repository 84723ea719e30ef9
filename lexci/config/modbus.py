"""The section of a plant on Modbus."""

import re
import warnings
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from lexci.config.section import Conflict, Whole
from lexci.config.signals import DescribedSignal, SignalHardware, device_path
from lexci.core.address import Address

GATEWAY = "socket://"  # before the address of a serial line's TCP gateway
BIT_TABLES = ("coil", "discrete")
_PORT = 502

Order = Literal["big", "little"]
DeviceId = Annotated[int, Field(ge=0, le=255), Whole]


def is_serial_port(address: str) -> bool:
    return bool(re.match(r"/|\\\\|COM\d+$", address, re.IGNORECASE)) or Path(address).is_absolute()


def _address(text: str, info: ValidationInfo) -> str:
    if is_serial_port(text := device_path(text, info)):
        return text
    if text.startswith(GATEWAY):
        return f"{GATEWAY}{Address.parse(text.removeprefix(GATEWAY))}"
    try:
        return str(Address.parse(text if re.search(r":\d+$", text) else f"{text}:{_PORT}"))
    except ValueError:
        raise ValueError(
            f"must be HOST:PORT, a serial port such as /dev/ttyUSB0 or COM3, or {GATEWAY}HOST:PORT"
        ) from None


# Every abstract class has a method of that name, which pydantic would take for the key's default.
warnings.filterwarnings("ignore", 'Field name "register" in "ModbusSignal"')


class ModbusSignal(DescribedSignal):
    """Where a signal is, and how it is stored. Its value is `offset` + `scale` * the raw one."""

    table: Literal["holding", "input", "coil", "discrete"]
    """Holding registers, input registers, coils or discrete inputs."""
    register: Annotated[int, Field(ge=0, le=65535), Whole] = Field()
    """Its address in that table, counted from 0. A manual's 40001 is the holding register 0."""
    type: (
        Literal[
            "bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"
        ]
        | None
    ) = None
    """With null, `uint16` for a register and `bool` for a bit."""
    bit: Annotated[int, Field(ge=0, le=15), Whole] | None = None
    """The signal is this one bit of a register. 0 is the least significant."""
    scale: float = 1.0
    """The value of one raw count."""
    offset: float = 0.0
    """The value of a raw 0."""
    byte_order: Order | None = None
    """With null, that of `target.modbus`."""
    word_order: Order | None = None
    """With null, that of `target.modbus`."""
    device_id: DeviceId | None = None
    """With null, that of `target.modbus`."""

    @property
    def is_bit(self) -> bool:
        return self.table in BIT_TABLES or self.bit is not None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.table in BIT_TABLES:
            self.refuse_changed("bit byte_order word_order", f"in the {self.table} table")
        if self.is_bit:
            self.refuse_changed("scale offset", "on a bit")
            if self.type not in (None, "bool"):
                raise Conflict("type", f"is {self.type}, but the signal is one bit; remove it")
        elif self.type == "bool":
            raise Conflict("type", "is bool, so say which bit of the register it is, as in bit: 0")
        if self.scale == 0:
            raise Conflict("scale", "must not be 0")
        return self


class Modbus(SignalHardware):
    """A plant on Modbus TCP or RTU. It counts as hardware."""

    unscored_keys = (
        *SignalHardware.unscored_keys,
        *("baudrate", "parity", "stop_bits", "max_gap", "writes", "pause_seconds"),
    )

    address: Annotated[str, AfterValidator(_address)]
    """`HOST:PORT` for TCP, where the port may be left out if it is 502. For RTU, a serial port such
    as `/dev/ttyUSB0` or `COM3`, or `socket://HOST:PORT` for a gateway that passes its bytes on."""
    signals: Annotated[dict[str, ModbusSignal], Field(min_length=1)]
    """Each signal by the name that the other keys use."""
    device_id: DeviceId = 1
    """The unit or slave id."""
    byte_order: Order = "big"
    """Of the two bytes in a register. `big` is the standard's."""
    word_order: Order = "big"
    """Of the registers of a wider value. With `big`, the most significant comes first."""
    baudrate: Annotated[int, Field(ge=300, le=10**8), Whole] = 19200
    """Of a serial port."""
    parity: Literal["none", "even", "odd"] = "none"
    """Of a serial port."""
    stop_bits: Literal[1, 2] = 1
    """Of a serial port."""
    max_gap: Annotated[int, Field(ge=0, le=2000), Whole] = 0
    """One request reads across up to so many unused addresses. A write never does."""
    writes: Literal["auto", "single", "multiple"] = "auto"
    """`single` writes only by the functions 5 and 6, and `multiple` only by 15 and 16. `auto` uses
    the former for one address, the latter for more, and 22 for bits of a register."""
    pause_seconds: Annotated[float, Field(ge=0, le=10)] = 0.0
    """The least time from an answer to the next request, for a device that needs one."""

    @property
    def is_rtu(self) -> bool:
        return is_serial_port(self.address) or self.address.startswith(GATEWAY)

    @model_validator(mode="after")
    def _fits_the_line(self) -> Self:
        if not is_serial_port(self.address):
            self.refuse_changed("baudrate parity stop_bits", "unless address is a serial port")
        if self.is_rtu:
            ids = {f"signals.{name}.device_id": s.device_id for name, s in self.signals.items()}
            for key, device_id in {"device_id": self.device_id, **ids}.items():
                if device_id == 0:
                    raise Conflict(key, "is 0, which on RTU would write to every device")
        return self
