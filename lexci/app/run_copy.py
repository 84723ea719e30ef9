"""Keeps a copy of the results of a run on another machine."""

import os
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
                        (self._path / name).parent.mkdir(parents=True, exist_ok=True)
                        if name.endswith(_GROWING):
                            self._extend(name, entry.size)
                        else:
                            self._replace(name)
                        self._copied[name] = entry

    def _replace(self, name: str) -> None:
        """The master may replace it between two parts, and then the copy begins again."""
        content, entry = bytearray(), None
        while entry is None or len(content) < entry.size:
            part = self._read(name, len(content), limits.FILE_PART_BYTES)
            if content and part.file != entry:
                content, entry = bytearray(), None
            else:
                content, entry = content + part.data, part.file
        write_atomically(self._path / name, bytes(content), sync=False)

    def _extend(self, name: str, size: int) -> None:
        """To at least that size. A resume may have cut its end off, so the parts overlap."""
        path = self._path / name
        while True:
            with path.open("a+b") as file:
                start = file.seek(max(file.seek(0, os.SEEK_END) - _OVERLAP_BYTES, 0))
                known = file.read()
                data = self._read(name, start, limits.FILE_PART_BYTES).data
                if data.startswith(known):
                    file.write(data[len(known) :])
                    if len(data) < limits.FILE_PART_BYTES or start + len(data) >= size:
                        return
                    continue
            path.unlink()  # not truncated, since a reader may have mapped it
