"""Keeps a copy of the results of a run on another machine."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from lexci.core import limits
from lexci.storage.episodes import SUFFIX
from lexci.storage.files import write_atomically
from lexci.storage.run_files import is_shared
from lexci.wire.v1 import operator_pb2 as pb

_GROWING = (SUFFIX, ".csv")
_OVERLAP_BYTES = 2**13  # more than a padding record, which is all zeros


class RunCopy:
    """Safe across threads. `read` takes a file's name, an offset and a length."""

    def __init__(self, path: Path, read: Callable[[str, int, int], pb.ReadFileResponse]) -> None:
        self._path, self._read = path, read
        self._copied: dict[str, pb.FileEntry] = {}
        self._locks: dict[str, threading.Lock] = {}

    def update(self, files: Iterable[pb.FileEntry]) -> None:
        for entry in files:
            if is_shared(name := entry.name):  # so it lies within the folder
                with self._locks.setdefault(name, threading.Lock()):
                    if self._copied.get(name) != entry:
                        (self._path / name).parent.mkdir(exist_ok=True)
                        fetch = self._extend if name.endswith(_GROWING) else self._replace
                        self._copied[name] = fetch(name)

    def _replace(self, name: str) -> pb.FileEntry:
        """The master may replace it between two parts, and then the copy begins again."""
        content, entry = bytearray(), None
        while entry is None or len(content) < entry.size:
            part = self._read(name, len(content), limits.FILE_PART_BYTES)
            if content and part.file != entry:
                content, entry = bytearray(), None
            else:
                content, entry = content + part.data, part.file
        write_atomically(self._path / name, bytes(content), sync=False)
        return entry

    def _extend(self, name: str) -> pb.FileEntry:
        """A resume may have cut its end off, so each part repeats the end of the copy."""
        with (self._path / name).open("a+b") as file:
            while True:
                start = file.seek(max(file.seek(0, 2) - _OVERLAP_BYTES, 0))
                known = file.read()
                part = self._read(name, start, limits.FILE_PART_BYTES)
                if not part.data.startswith(known):
                    file.truncate(0)
                    continue
                file.write(part.data[len(known) :])
                file.flush()
                if len(part.data) < limits.FILE_PART_BYTES:
                    return part.file
