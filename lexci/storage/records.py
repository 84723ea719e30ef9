"""The framing of every binary file: checksummed records that can be found again after damage.

Each record states its own format and version, so no single damaged place costs the whole file.
"""

import logging
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lexci.core.errors import DataError, LexciError
from lexci.core.spec import Spec
from lexci.storage.files import sync_folder, write_atomically

log = logging.getLogger(__name__)

_MAGIC = b"\x89LXC"
_FIELDS = struct.Struct("<4s4sHQI")  # magic, tag, version, payload length, payload CRC-32
_HEADER_SIZE = _FIELDS.size + 4  # and the CRC-32 of those fields
_sync = getattr(os, "fdatasync", os.fsync)


class Format(NamedTuple):
    name: str
    tag: bytes
    newest: int  # that this lexci reads
    version: int = 1  # that it writes

    def holding(self, spec: Spec) -> "Format":
        """For a record with this spec, which an older lexci must refuse if it would misread it."""
        return self._replace(version=spec.format_version)


EPISODES = Format("episode log", b"EPIS", newest=3)
# For the spec of a later revision, and for an upload that refers to its frames.
EPISODES_V3 = EPISODES._replace(version=3)
POLICY = Format("policy", b"POLI", newest=2)
CHECKPOINT = Format("checkpoint", b"CKPT", newest=1)


class NewerFormatError(LexciError):
    """Not a DataError: it must never be mistaken for damage and skipped."""


class Record(NamedTuple):
    offset: int
    end: int
    payload: bytes


def frame(kind: Format, payload: bytes) -> bytes:
    fields = _FIELDS.pack(_MAGIC, kind.tag, kind.version, len(payload), zlib.crc32(payload))
    return b"".join((fields, struct.pack("<I", zlib.crc32(fields)), payload))


def _header(header: bytes, kind: Format, path: Path) -> tuple[int, int] | None:
    """The length and checksum of the payload, or None if this is no intact header."""
    fields = header[: _FIELDS.size]
    if len(header) < _HEADER_SIZE or header[-4:] != struct.pack("<I", zlib.crc32(fields)):
        return None
    magic, tag, version, length, checksum = _FIELDS.unpack(fields)
    if magic != _MAGIC or tag != kind.tag:
        return None
    if version > kind.newest:
        raise NewerFormatError(
            f"{path} is version {version} of the {kind.name} format and this lexci reads up to "
            f"version {kind.newest}; upgrade lexci"
        )
    return length, checksum


def read_records(
    path: Path, kind: Format, quiet_tail: bool = False, quiet: bool = False, start: int = 0
) -> Iterator[Record]:
    """Every intact record. Damage is skipped with a warning, which the two flags hold back."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        offset = intact_to = start
        while 0 <= offset < size:
            file.seek(offset)
            header = _header(file.read(_HEADER_SIZE), kind, path)
            end = offset + _HEADER_SIZE + (header[0] if header else 0)
            if header and end <= size and zlib.crc32(payload := file.read(header[0])) == header[1]:
                if offset > intact_to and not quiet:
                    _warn_of_damage(path, intact_to, offset)
                yield Record(offset, end, payload)
                offset = intact_to = end
            else:
                # On Windows, mapping `file` itself would move its position behind its buffer.
                with (
                    path.open("rb") as again,
                    mmap.mmap(again.fileno(), 0, access=mmap.ACCESS_READ) as view,
                ):
                    # Where the length holds, bytes of the payload must not pass for a record.
                    holds = header and (end == size or view[end : end + len(_MAGIC)] == _MAGIC)
                    offset = end if holds else view.find(_MAGIC, offset + 1)
        if intact_to < size and not (quiet or quiet_tail):
            _warn_of_damage(path, intact_to, size)


def is_intact(path: Path, kind: Format) -> bool:
    records = read_records(path, kind, quiet=True)
    return sum(record.end - record.offset for record in records) == path.stat().st_size


def _warn_of_damage(path: Path, start: int, end: int) -> None:
    log.warning("%s: skipped a damaged or unfinished record at bytes %d to %d", path, start, end)


def read_record(path: Path, kind: Format, offset: int = 0) -> bytes:
    """The payload at one offset."""
    with path.open("rb") as file:
        file.seek(offset)
        header = _header(file.read(_HEADER_SIZE), kind, path)
        if header and offset + header[0] <= os.fstat(file.fileno()).st_size:
            payload = file.read(header[0])
            if zlib.crc32(payload) == header[1]:
                return payload
    place = f" at byte {offset}" if offset else f", or is no lexci {kind.name}"
    raise DataError(f"{path} is damaged{place}")


def write_record(path: Path, kind: Format, payload: bytes) -> None:
    """Replace a file by one record."""
    write_atomically(path, frame(kind, payload))


class RecordWriter:
    """Appends durably. A failed append leaves the file as it was."""

    def __init__(self, path: Path, kind: Format) -> None:
        self._kind = kind
        self._file = path.open("ab", buffering=0)
        self.size = path.stat().st_size
        sync_folder(path.parent)

    def append(self, payload: bytes, sync: bool = True, kind: Format | None = None) -> int:
        """Return the record's offset. `kind` is for one of another version than the rest."""
        data = memoryview(frame(kind or self._kind, payload))
        offset = self._file.seek(0, os.SEEK_END)
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
            if sync:
                self.sync()
        except BaseException:
            self._file.truncate(offset)
            raise
        self.size = offset + len(data)
        return offset

    def truncate(self, size: int) -> None:
        self.size = self._file.truncate(size)

    def sync(self) -> None:
        _sync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
