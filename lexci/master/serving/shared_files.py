"""Lets an operator on another machine read the run folder's results."""

import asyncio
import contextlib
import errno
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lexci.core import limits
from lexci.storage.run_files import is_shared, shared_files
from lexci.wire.v1 import operator_pb2 as pb

_FOLLOWED_SECONDS = 5.0  # after a call, somebody is taken to keep a copy
_LINGER_SECONDS = 1.5
_READING_SECONDS = 0.5
_LONGEST_LINGER_SECONDS = 5.0


class SharedFiles:
    """One thread reads for all callers, so that none can use up those that commands need."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reader = ThreadPoolExecutor(1, "shared-files")
        self._listed_at = self._read_at = -math.inf
        self._listings = 0

    async def entries(self) -> pb.ListFilesResponse:
        self._listed_at, self._listings = time.monotonic(), self._listings + 1
        return await asyncio.wrap_future(self._reader.submit(self._entries))

    async def read(self, request: pb.ReadFileRequest) -> pb.ReadFileResponse:
        """Raises OSError."""
        if not is_shared(request.name):
            raise FileNotFoundError(errno.ENOENT, "the master does not share it")
        self._read_at = time.monotonic()
        return await asyncio.wrap_future(self._reader.submit(self._read, request))

    def linger(self) -> None:
        """At the run's end, give whoever keeps a copy the time to fetch the last files."""
        began, listings = time.monotonic(), self._listings
        is_done = began - max(self._listed_at, self._read_at) > _FOLLOWED_SECONDS
        while not is_done and (now := time.monotonic()) < began + _LONGEST_LINGER_SECONDS:
            # Whoever lists them a second time has fetched what the first list showed.
            due = max(began + _LINGER_SECONDS, self._read_at + _READING_SECONDS)
            is_done = self._listings >= listings + 2 and now > due
            time.sleep(0.05)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _entries(self) -> pb.ListFilesResponse:
        response = pb.ListFilesResponse()
        for name in shared_files(self._folder):
            with contextlib.suppress(OSError):
                response.files.append(_entry(name, (self._folder / name).stat()))
        return response

    def _read(self, request: pb.ReadFileRequest) -> pb.ReadFileResponse:
        with (self._folder / request.name).open("rb") as file:
            entry = _entry(request.name, os.fstat(file.fileno()))
            file.seek(start := min(request.offset, entry.size))
            length = min(request.length, limits.FILE_PART_BYTES, entry.size - start)
            return pb.ReadFileResponse(file=entry, data=file.read(length))


def _entry(name: str, stat: os.stat_result) -> pb.FileEntry:
    return pb.FileEntry(name=name, size=stat.st_size, modified=stat.st_mtime_ns)
