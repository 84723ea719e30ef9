"""Requests and answers on a serial line, with framing, checksums, timeouts and retries."""

import contextlib
import logging
import secrets
import struct
import time
import zlib

import serial

from lexci.config.bench import Serial
from lexci.core.errors import LexciError
from lexci.core.text import printable
from lexci.targets.causes import cause_of

log = logging.getLogger(__name__)

CHUNK_BYTES = 1024  # of a blob or a recording, in one frame

_END, _ESCAPE, _ESCAPED_END, _ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
_ANSWER = 0x80  # added to a request's kind; alone, it says that a request came garbled
_HEAD = struct.Struct("<3I")  # of an answer: kind, sequence number, status
_LARGEST_FRAME = 2 * (CHUNK_BYTES + 32)  # with every byte escaped
_BITS_A_BYTE = 10
_READ_SECONDS = 0.002


class NoAnswerError(LexciError):
    """Every try has failed."""


class _Miss(Exception):
    """One try has failed."""


def framed(content: bytes) -> bytes:
    plain = content + struct.pack("<I", zlib.crc32(content))
    return _END + plain.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


def unframed(frame: bytes) -> bytes | None:
    """The content of what stood between two delimiters; None if it is garbled."""
    plain = frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
    content, crc = plain[:-4], plain[-4:]
    return (
        content if len(plain) % 4 == 0 and struct.pack("<I", zlib.crc32(content)) == crc else None
    )


class SerialLine:
    """Opens the port when it is needed, and again after it has failed."""

    def __init__(self, settings: Serial) -> None:
        self.name = printable(settings.port)
        self._settings = settings
        self._port: serial.SerialBase | None = None
        self._unread = b""
        self._sequence = secrets.randbits(31)  # so that no answer to an earlier process fits
        self._frame_seconds = _LARGEST_FRAME * _BITS_A_BYTE / settings.baudrate
        self._misses = 0
        # The longest that `ask` takes, with a pause before each try.
        self.patience = (1 + settings.retries) * (
            2 * settings.timeout_seconds + self._frame_seconds
        )

    def ask(self, kind: int, payload: bytes = b"") -> tuple[int, bytes]:
        """The status and the payload of the answer."""
        self._sequence = (self._sequence + 1) % 2**32
        request = framed(struct.pack("<2I", kind, self._sequence) + payload)
        misses: list[str] = []
        for _ in range(1 + self._settings.retries):
            if misses and self._port is None:
                time.sleep(self._settings.timeout_seconds)  # for it to come back
            try:
                answer = self._try(kind, request)
            except _Miss as miss:
                misses.append(str(miss))
            else:
                if misses:
                    self._warn(misses[0])
                return answer
        reasons = "; then ".join(dict.fromkeys(misses))
        raise NoAnswerError(f"{self.name}: {reasons} (tries: {len(misses)})")

    def close(self) -> None:
        port, self._port, self._unread = self._port, None, b""
        if port is not None:
            with contextlib.suppress(OSError):
                port.close()

    def _warn(self, miss: str) -> None:
        self._misses += 1
        if str(self._misses).rstrip("0") == "1":  # a noisy line must not flood the log
            log.warning("%s: %s; a retry worked (%d so far)", self.name, miss, self._misses)

    def _try(self, kind: int, request: bytes) -> tuple[int, bytes]:
        port = self._port = self._port or self._open()
        try:
            port.write(request)
            return self._await(port, kind, request)
        except OSError as error:
            self.close()
            raise _Miss(f"the connection was lost, as if unplugged ({cause_of(error)})") from None

    def _open(self) -> serial.SerialBase:
        settings = self._settings
        # pyserial refuses a write timeout for RFC 2217. Its socket has one of 5 s instead.
        is_rfc2217 = settings.port.lower().startswith("rfc2217://")
        write_seconds = None if is_rfc2217 else settings.timeout_seconds + self._frame_seconds
        try:
            return serial.serial_for_url(
                settings.port,
                baudrate=settings.baudrate,
                timeout=_READ_SECONDS,
                write_timeout=write_seconds,
                exclusive=True,
            )
        except Exception as error:  # a malformed URL raises all sorts
            raise _Miss(f"the port cannot be opened ({cause_of(error)})") from None

    def _await(self, port: serial.SerialBase, kind: int, request: bytes) -> tuple[int, bytes]:
        deadline = time.monotonic() + self._settings.timeout_seconds + self._frame_seconds
        problem, last_look = "", False
        while not last_look:
            last_look = time.monotonic() > deadline  # this process may have been held up
            *frames, rest = (self._unread + port.read(_LARGEST_FRAME)).split(_END)
            self._unread = rest[-_LARGEST_FRAME:]
            for content in map(unframed, filter(None, frames)):
                if content and framed(content) == request:
                    problem = "the port echoes what is sent"
                elif content is None or len(content) < _HEAD.size:
                    problem = "a garbled frame came from the device"
                elif (head := _HEAD.unpack_from(content))[:2] == (kind | _ANSWER, self._sequence):
                    return head[2], content[_HEAD.size :]
                elif head[0] == _ANSWER:
                    problem = "a garbled frame reached the device"
            if problem:  # wait only for the rest of it
                deadline = min(deadline, time.monotonic() + self._frame_seconds)
        if self._unread and not problem:
            problem = f"what came is no whole frame: {self._unread[:24]!r}"
        self._unread = b""
        raise _Miss(problem or "the device does not answer")
