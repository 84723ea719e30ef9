"""XCP on CAN and CAN FD."""

import time
from dataclasses import dataclass
from typing import Any

import can

from lexci.config.schema import Config
from lexci.config.xcp import Xcp
from lexci.core.text import suggestion
from lexci.targets.signals.xcp.a2l.interface import Interface

_ID_BITS, _STANDARD_ID_BITS = 2**29 - 1, 2**11 - 1
_EXTENDED = 2**31  # as an A2L file marks an id
_CLASSIC_BYTES = 8

_Id = tuple[int, bool]  # with whether it is extended


@dataclass(frozen=True)
class CanSettings:
    arguments: dict[str, Any]  # of `can.Bus`
    command_id: _Id
    ecu_ids: frozenset[_Id]
    is_fd: bool
    shortest: int  # bytes of a frame
    send_seconds: float


def can_settings(config: Config, section: Xcp, stated: Interface) -> CanSettings:
    """The config goes before the A2L file."""
    interface, _, channel = section.address.removeprefix("can://").partition("/")
    if interface not in can.VALID_INTERFACES:
        advice = suggestion(interface, sorted(can.VALID_INTERFACES))
        problem = f"has the interface {interface}, which is unknown to python-can; {advice}"
        raise config.error("target.xcp.address", problem)
    ids = []
    for key, keyword in (("command_id", "CAN_ID_MASTER"), ("response_id", "CAN_ID_SLAVE")):
        number = getattr(section, key)
        if number is None and (number := stated.can_number(keyword)) is None:
            raise config.error(f"target.xcp.{key}", f"is needed, since the A2L has no {keyword}")
        ids.append(_id(number))
    ecu_ids = frozenset({ids[1], *map(_id, stated.can_ids_of_daq)})
    if ids[0] in ecu_ids:
        raise config.error("target.xcp.command_id", "must differ from the ids that the ECU sends")
    arguments: dict[str, Any] = {
        "interface": interface,
        "channel": int(channel) if channel.isdecimal() else channel,
        "can_filters": [
            {"can_id": number, "can_mask": _ID_BITS, "extended": is_extended}
            for number, is_extended in ecu_ids
        ],
        "fd": stated.can_has("CAN_FD"),
        "bitrate": stated.can_number("BAUDRATE"),
        "data_bitrate": stated.can_number("CAN_FD_DATA_TRANSFER_BAUDRATE"),
    }
    arguments = {key: value for key, value in arguments.items() if value or key == "channel"}
    arguments |= section.options
    is_fd = bool(arguments.get("fd"))
    longest = (is_fd and stated.can_number("MAX_DLC")) or _CLASSIC_BYTES
    shortest = longest if stated.can_has("MAX_DLC_REQUIRED") else 0
    return CanSettings(arguments, ids[0], ecu_ids, is_fd, shortest, section.stale_seconds)


class CanTransport:
    def __init__(self, settings: CanSettings) -> None:
        self._settings = settings
        self._bus = can.Bus(**settings.arguments)
        self._serial_port = getattr(self._bus, "serialPortOrig", None)  # slcan's

    def send(self, packet: bytes) -> None:
        settings = self._settings
        length = can.util.dlc2len(can.util.len2dlc(max(len(packet), settings.shortest)))
        if len(packet) > (length if settings.is_fd else _CLASSIC_BYTES):
            raise ValueError(f"{len(packet)} bytes need CAN FD; set fd: true in target.xcp.options")
        frame = can.Message(
            arbitration_id=settings.command_id[0],
            is_extended_id=settings.command_id[1],
            is_fd=settings.is_fd,
            bitrate_switch="data_bitrate" in settings.arguments,
            data=packet.ljust(length, b"\0"),
        )
        self._bus.send(frame, settings.send_seconds)

    def receive(self, seconds: float) -> bytes | None:
        if not seconds and self._serial_port and not self._serial_port.in_waiting:
            return None  # python-can would wait for a millisecond, before each command
        deadline = time.perf_counter() + seconds
        while True:
            try:
                frame = self._bus.recv(max(deadline - time.perf_counter(), 0))
            except (ValueError, IndexError):  # a serial adapter's line does not parse: a lost frame
                frame = None
            if frame is not None and self._is_from_ecu(frame):
                return bytes(frame.data)
            if time.perf_counter() >= deadline:
                return None

    def close(self) -> None:
        self._bus.shutdown()

    def _is_from_ecu(self, frame: can.Message) -> bool:
        is_data = not (frame.is_error_frame or frame.is_remote_frame)
        return is_data and (frame.arbitration_id, frame.is_extended_id) in self._settings.ecu_ids


def _id(number: int) -> _Id:
    return number & _ID_BITS, bool(number & _EXTENDED) or number & _ID_BITS > _STANDARD_ID_BITS
