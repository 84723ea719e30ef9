"""LExCI 2's framing: 0x01, the frame's length, an id, JSON, 0x00. Numbers are big-endian."""

import json
import socket
import struct
from collections.abc import Callable
from typing import Any

from lexci.core.errors import DataError

_HEAD = struct.Struct(">BI16s")
_START, _END = 1, b"\0"
_CHUNK_BYTES = 2**20


def frame(identity: int, payload: dict[str, Any]) -> bytes:
    text = json.dumps(payload, separators=(",", ":")).encode()
    length = _HEAD.size + len(text) + len(_END)
    return _HEAD.pack(_START, length, identity.to_bytes(16, "big")) + text + _END


def read_frame(link: socket.socket, most_bytes: Callable[[], int]) -> bytes | None:
    """The next frame's JSON, unparsed. None if the stream ends before it.

    `most_bytes` is asked once the frame has begun. Memory is taken only as bytes arrive.
    """
    if not (first := link.recv(1)):
        return None
    if first[0] != _START:
        raise DataError(f"a frame of LExCI 2 begins with 0x01, and this with 0x{first[0]:02x}")
    _, length, _ = _HEAD.unpack(first + _read(link, _HEAD.size - 1))
    most = most_bytes()
    if not _HEAD.size < length <= most:
        raise DataError(f"a frame has {length:,} bytes; it may have {_HEAD.size + 1} to {most:,}")
    text = _read(link, length - _HEAD.size - len(_END))
    if _read(link, len(_END)) != _END:
        raise DataError("a frame does not end with 0x00")
    return text


def _read(link: socket.socket, count: int) -> bytes:
    chunks = []
    while count:
        if not (chunk := link.recv(min(count, _CHUNK_BYTES))):
            raise DataError("the connection ended within a frame")
        chunks.append(chunk)
        count -= len(chunk)
    return b"".join(chunks)
