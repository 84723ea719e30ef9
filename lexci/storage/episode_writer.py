"""Appends to an episode file so that no damaged sector costs more than the uploads in it."""

from collections.abc import Mapping
from pathlib import Path

from lexci.core.job import Upload
from lexci.storage.records import EPISODES, EPISODES_V3, RecordWriter
from lexci.storage.revisions import Revision
from lexci.wire.codec import encode_upload
from lexci.wire.frames import refers_to_frames
from lexci.wire.v1 import storage_pb2

_SECTOR_BYTES = 4096
_FIRST_REPEAT_BYTES = 2**16
_PADDING = storage_pb2.EpisodeRecord(padding=bytes(_SECTOR_BYTES)).SerializeToString()


class EpisodeWriter(RecordWriter):
    """Every upload depends on the spec, so the file has it in several places.

    The first two copies lie more than a sector apart. Another follows whenever the file has
    doubled, for damage that is longer.
    """

    def __init__(self, path: Path, specs: Mapping[int, list[range]] | None = None) -> None:
        """`specs` are the bytes of each intact copy that the file has already, by revision."""
        super().__init__(path, EPISODES)
        self._specs = dict(specs or {})

    def keep_revision(self, revision: Revision) -> None:
        """Add the copies that are due."""
        specs, size = self._specs.setdefault(revision.number, []), self.size
        if not specs:
            self._add_spec(revision)
        if specs[-1].start - specs[0].stop < _SECTOR_BYTES:
            self.append(_PADDING, sync=False)
            self._add_spec(revision)
        elif size > max(2 * specs[-1].stop, _FIRST_REPEAT_BYTES):
            self._add_spec(revision)

    def add(self, revision: Revision, upload: Upload, sync: bool = True) -> None:
        """With each of its frames once, after the copies of its spec that are due."""
        self.keep_revision(revision)
        message = encode_upload(upload, revision.spec)
        record = storage_pb2.EpisodeRecord(upload=message, revision=revision.number)
        self.append_message(record, sync)

    def append_message(self, record: storage_pb2.EpisodeRecord, sync: bool = True) -> int:
        """For an upload that is already encoded. Return its offset."""
        kind = EPISODES_V3 if refers_to_frames(record.upload) else None
        return self.append(record.SerializeToString(), sync, kind)

    def append_twice(self, payload: bytes) -> None:
        """For a record that is about others."""
        for each in (payload, _PADDING):
            self.append(each, sync=False)
        self.append(payload)

    def _add_spec(self, revision: Revision) -> None:
        start = self.append(revision.record(), sync=False, kind=revision.format)
        self._specs[revision.number].append(range(start, self.size))
