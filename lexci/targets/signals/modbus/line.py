"""An open Modbus connection. Each request gets the right answer in time, or a named fault."""

import logging
import socket
import time
from typing import Any

import serial
from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException, ModbusException
from pymodbus.pdu import ModbusPDU

from lexci.config.modbus import GATEWAY, Modbus, is_serial_port
from lexci.core.address import Address
from lexci.core.errors import DataError
from lexci.targets.causes import cause_of
from lexci.targets.signals.modbus.blocks import Block

ILLEGAL_FUNCTION = 1
_EXCEPTIONS = {
    ILLEGAL_FUNCTION: "illegal function",
    2: "illegal data address; check table and register, which counts from 0",
    3: "illegal data value",
    4: "server device failure",
    5: "acknowledged, but not done yet",
    6: "server device busy",
    10: "gateway path unavailable; check device_id",
    11: "the gateway's device did not answer; check device_id",
}
_CONNECT_SECONDS = 2.0
_ERROR_FLAG = 0x80  # in an answer's function code

# It would print each failure once more, with a dump of frames.
logging.getLogger("pymodbus").addHandler(logging.NullHandler())
logging.getLogger("pymodbus").propagate = False


class RefusalError(DataError):
    """The device has answered with an exception code."""

    code = 0


class Line:
    def __init__(self, section: Modbus) -> None:
        self._section, self._quiet_until = section, 0.0
        self._owing: set[int] = set()  # the ids of devices whose late answer may still come
        try:
            self._client = (
                _open_port(section) if is_serial_port(section.address) else _dial(section)
            )
        except Exception as error:  # pyserial raises those of termios too
            cause = cause_of(error)
            raise DataError(f"the Modbus line {section.address} does not open: {cause}") from None

    def ask(self, request: ModbusPDU, verb: str, block: Block) -> ModbusPDU:
        """`verb` and `block` say what the request is for.

        RTU does not number its requests, so the late answer to an action would pass for that to
        the safe state. Of two answers, at least one is to this request.
        """
        if request.dev_id in self._owing:
            self._exchange(request, verb, block)
            self._owing.remove(request.dev_id)
        return self._exchange(request, verb, block)

    def mismatch(self, verb: str, block: Block) -> DataError:
        """This may be a late answer, so nothing more is sent."""
        self._client.close()
        return DataError(
            f"{self._device(block)} gave an answer that does not fit, to {verb} {block}"
        )

    def close(self) -> None:
        self._client.close()

    def _exchange(self, request: ModbusPDU, verb: str, block: Block) -> ModbusPDU:
        if self._quiet_until:
            time.sleep(max(self._quiet_until - time.perf_counter(), 0))
        try:
            if not self._client.connected:  # it would connect again, and hide a restart
                raise ConnectionError
            answer: ModbusPDU = self._client.execute(False, request)
        except (ConnectionException, OSError):
            self._client.close()
            raise DataError(
                f"the connection to {self._device(block)} is lost, so lexci cannot {verb} {block}"
            ) from None
        except ModbusException:
            if self._section.is_rtu:
                self._owing.add(request.dev_id)
            raise DataError(
                f"{self._device(block)} gave no valid answer within {self._section.stale_seconds:g}"
                f" s (stale_seconds) to the request to {verb} {block}"
            ) from None
        finally:
            if pause := self._section.pause_seconds:
                self._quiet_until = time.perf_counter() + pause
        if answer.function_code == request.function_code | _ERROR_FLAG:
            code = answer.exception_code
            meaning = f", {_EXCEPTIONS[code]}" if code in _EXCEPTIONS else ""
            error = RefusalError(
                f"{self._device(block)} refuses to {verb} {block} by function "
                f"{request.function_code}: exception {code}{meaning}"
            )
            error.code = code
            raise error
        if answer.function_code != request.function_code:
            raise self.mismatch(verb, block)
        return answer

    def _device(self, block: Block) -> str:
        return f"the Modbus device {block.device_id} at {self._section.address}"


# pymodbus's own connect() keeps to itself why it has failed, so these two open what it would.


def _dial(section: Modbus) -> Any:
    host, port = Address.parse(section.address.removeprefix(GATEWAY))
    framer = FramerType.RTU if section.address.startswith(GATEWAY) else FramerType.SOCKET
    client = ModbusTcpClient(
        host, port=port, framer=framer, timeout=section.stale_seconds, retries=0
    )
    client.socket = socket.create_connection((host, port), _CONNECT_SECONDS)
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return client


def _open_port(section: Modbus) -> Any:
    port, timeout = section.address, section.stale_seconds
    settings: dict[str, Any] = {
        "baudrate": section.baudrate,
        "parity": section.parity[0].upper(),
        "stopbits": section.stop_bits,
        "timeout": timeout,
    }
    client = ModbusSerialClient(port, retries=0, **settings)
    client.socket = serial.Serial(port, write_timeout=timeout, exclusive=True, **settings)
    return client
