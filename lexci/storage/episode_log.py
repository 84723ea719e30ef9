"""A run's episode log: the truth from which replay memory is rebuilt."""

import logging
import threading
from collections import deque
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from lexci.core.errors import DataError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.episode_writer import EpisodeWriter
from lexci.storage.episodes import SUFFIX, borrowed_spec, parse_record, spec_from_episodes
from lexci.storage.files import sync_folder, write_atomically
from lexci.storage.records import EPISODES, read_record, read_records
from lexci.storage.revisions import Revision, revision_of_job
from lexci.wire import codec
from lexci.wire.frames import refers_to_frames
from lexci.wire.v1 import data_pb2, storage_pb2

log = logging.getLogger(__name__)

_FRESH_UPLOADS = 64
_FRESH_BYTES = 2**18  # for a larger one, decoding is little beside the copying


class EpisodeLog:
    """Stores each upload once and durably. Its offset names an upload. Safe across threads.

    Opening one changes nothing in its file.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"log{SUFFIX}"
        self.revisions: list[Revision] = []  # oldest first
        self.intact_size = 0  # when it was opened. What is added follows there
        self.has_grown = False  # since then, by more than a spec
        self._lock = threading.Lock()
        self._offsets: dict[tuple[str, int], int] = {}  # by episode id and first step
        self._set_aside: set[str] = set()
        self._fresh: dict[int, Upload] = {}  # recent ones that nobody has read yet, by offset
        self._fresh_offsets: deque[int] = deque()
        self._revised: dict[int, int] = {}  # the uploads' revisions by offset, unless they are 0
        self._inferred: Spec | None = None  # decodes uploads until a target gives the spec again
        self._writer = EpisodeWriter(self.path, self._scan() if self.path.exists() else {})
        self._torn = self.path.stat().st_size > self.intact_size
        if self.spec is None and self._offsets:
            if spec := borrowed_spec(self.path):
                self.revisions = [Revision(spec, self._next_number())]
            else:
                self._inferred = spec_from_episodes(self.path)
        # A killed master may have written an upload without syncing it, and its repeat is about
        # to be acknowledged as durable.
        self._writer.sync()
        sync_folder(folder.parent)

    @property
    def spec(self) -> Spec | None:
        """The newest."""
        return self.revisions[-1].spec if self.revisions else None

    def _scan(self) -> dict[int, list[range]]:
        """Returns where the copies of each revision's spec lie."""
        specs: dict[int, list[range]] = {}
        known: dict[int, Revision] = {}
        for record in read_records(self.path, EPISODES, quiet_tail=True):
            self.intact_size = record.end
            try:
                message = parse_record(record.payload)
                if message.HasField("spec"):
                    known[message.revision] = Revision.of(message)
                    specs.setdefault(message.revision, []).append(range(record.offset, record.end))
            except DataError as error:
                log.warning(
                    "%s: skipped the record at byte %d: %s", self.path, record.offset, error
                )
                continue
            if message.HasField("upload"):
                self._offsets[_identity(message.upload)] = record.offset
                if message.revision:
                    self._revised[record.offset] = message.revision
            self._set_aside.update(message.set_aside.episode_ids)
        self.revisions = [known[number] for number in sorted(known)]
        return specs

    def repair(self) -> None:
        """Move a torn end away, and replace lost copies of the spec. Any write does that too."""
        with self._lock:
            self._move_torn_end()
            self._keep_specs()

    def begin(self, spec: Spec, first_policy_version: int = 0, task_checksum: str = "") -> None:
        """Add a revision. The first needs only its spec."""
        with self._lock:
            revision = Revision(spec, self._next_number(), first_policy_version, task_checksum)
            self._move_torn_end()
            self._writer.keep_revision(revision)
            self._writer.sync()
            self.revisions = [*self.revisions, revision]

    def revision_at(self, offset: int) -> Revision | None:
        """That of the upload there. None if damage has taken it."""
        number = self._revised.get(offset, 0)
        return next((each for each in self.revisions if each.number == number), None)

    def append(self, upload: data_pb2.Upload, decoded: Upload | None = None) -> int | None:
        """The upload's offset once it is on disk, or None if it was there already.

        `decoded` is the same upload, if the caller has it: it spares the first `read` the work.
        """
        revision = revision_of_job(self.revisions, upload.job.policy_version).number
        record = storage_pb2.EpisodeRecord(upload=upload, revision=revision)
        with self._lock:
            if (identity := _identity(upload)) in self._offsets:
                return None
            writer = self._growing()
            self._keep_specs()
            offset = self._offsets[identity] = writer.append_message(record)
            if revision:
                self._revised[offset] = revision
            is_small = writer.size - offset <= _FRESH_BYTES and not refers_to_frames(upload)
            if decoded is not None and is_small:
                self._fresh[offset] = decoded
                self._fresh_offsets.append(offset)
                if len(self._fresh_offsets) > _FRESH_UPLOADS:
                    self._fresh.pop(self._fresh_offsets.popleft(), None)
            return offset

    def set_aside(self, episode_ids: Iterable[str], reason: str) -> None:
        decision = storage_pb2.SetAside(episode_ids=episode_ids, reason=reason)
        payload = storage_pb2.EpisodeRecord(set_aside=decision).SerializeToString()
        with self._lock:
            self._growing().append_twice(payload)
            self._set_aside.update(decision.episode_ids)

    @property
    def set_aside_count(self) -> int:
        return len(self._set_aside)

    def offsets(self, start: int = 0) -> list[int]:
        """Those of all uploads at or after `start`, in order."""
        with self._lock:
            return sorted(offset for offset in self._offsets.values() if offset >= start)

    def earlier_fragments(self, episode_id: str, first_step: int) -> list[int]:
        """The offsets of that episode's uploads before this step, in the order of their steps."""
        with self._lock:
            own = [(step, at) for (id_, step), at in self._offsets.items() if id_ == episode_id]
        return [at for step, at in sorted(own) if step < first_step]

    def usable_offsets(self) -> set[int]:
        """Those of the uploads that were intact when the log was opened and not set aside since."""
        with self._lock:
            return {at for (id_, _), at in self._offsets.items() if id_ not in self._set_aside}

    def read(self, offset: int) -> Upload | None:
        """The upload there, as recorded. None if it is damaged, or an operator set it aside."""
        if (fresh := self._fresh.pop(offset, None)) is not None:
            return None if fresh.episode.id in self._set_aside else fresh
        try:
            revision = self.revision_at(offset)
            if (spec := revision.spec if revision else self._inferred) is None:
                raise DataError(f"{self.path} holds no intact spec")
            message = parse_record(read_record(self.path, EPISODES, offset)).upload
            if message.episode.id in self._set_aside:
                return None
            if revision is None and refers_to_frames(message):
                message.ClearField("batch")  # it may need a history, which an inferred spec lacks
            return codec.decode_upload(message, spec)
        except DataError as error:
            log.warning("%s; going on without that episode", error)
            return None

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    def _next_number(self) -> int:
        """Where damage has taken the newest revision, the next takes its number and its uploads."""
        following = self.revisions[-1].number + 1 if self.revisions else 0
        return max(following, max(self._revised.values(), default=0))

    def _keep_specs(self) -> None:
        for revision in self.revisions:
            self._writer.keep_revision(revision)

    def _growing(self) -> EpisodeWriter:
        self.has_grown = True
        self._move_torn_end()
        return self._writer

    def _move_torn_end(self) -> None:
        if not self._torn:
            return
        name = f"torn-at-{self.intact_size}"
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        kept = next(path for path in map(self.path.with_name, names) if not path.exists())
        with self.path.open("rb") as file:
            file.seek(self.intact_size)
            write_atomically(kept, file.read())
        self._writer.truncate(self.intact_size)
        self._torn, self.has_grown = False, True
        log.warning("%s ended in a torn record; its bytes are now in %s", self.path, kept.name)


def _identity(upload: data_pb2.Upload) -> tuple[str, int]:
    return upload.episode.id, upload.episode.first_step
