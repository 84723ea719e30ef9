"""A line for each episode of a log that may be large and may still be growing."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lexci.core.checks import check_episode
from lexci.core.episode import Episode, Intervention
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import Spec
from lexci.storage.episodes import borrowed_spec, parse_record, spec_from_episodes, whole_episodes
from lexci.storage.records import EPISODES, Record, read_record, read_records
from lexci.wire import codec
from lexci.wire.tensors import decode_tensor, names_of
from lexci.wire.v1 import data_pb2, storage_pb2

_KINDS, _CAUSES = names_of(data_pb2.Kind.DESCRIPTOR), names_of(data_pb2.Cause.DESCRIPTOR)


class Fragment(NamedTuple):
    first_step: int
    steps: int
    offset: int


@dataclass(slots=True)
class Entry:
    number: int  # from 1, in the log's order
    id: str
    minion: str
    kind: str
    revision: int
    policy_version: int
    by_baseline: bool
    limit: int | None  # its job's, on the steps
    started: float | None  # Unix seconds
    steps: int = 0
    total_reward: float = 0.0
    ended: bool = False
    cause: str = ""
    detail: str = ""
    set_aside: str = ""
    shielded: bool = False
    taken_over: bool = False
    fragments: list[Fragment] = field(default_factory=list)


class EpisodeList:
    """One thread calls `update`, and any may read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.share_read = 0.0  # of the file, at its first reading
        self._forget()

    def _forget(self) -> None:
        self._last: Record | None = None
        self._stamp: tuple[int, int] | None = None
        self._entries: dict[str, Entry] = {}
        self._specs: dict[int, Spec] = {}
        self._rounds: defaultdict[int, dict[int, Entry]] = defaultdict(dict)  # by version and slot
        self.baseline_version: int | None = None  # under which its newest round ran

    def update(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Read what has been added since the last call."""
        if self._path.exists() and (stamp := stamp_of(self._path)) != self._stamp:
            if not self._still_has_last_record():
                with self._lock:
                    self._forget()
            start = self._last.end if self._last else 0
            for record in read_records(self._path, EPISODES, quiet=True, start=start):
                if not go_on():
                    return
                with suppress(DataError), self._lock:
                    self._add(parse_record(record.payload), record.offset)
                self._last = record
                if self.share_read < 1 and record.end < stamp[0]:
                    self.share_read = record.end / stamp[0]
            self._stamp = stamp
        self.share_read = 1.0

    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def entry(self, episode_id: str) -> Entry:
        if (entry := self._entries.get(episode_id)) is None:
            raise UsageError("the run has no such episode")
        return entry

    def round(self, version: int) -> list[Entry]:
        """The episodes that scored this policy."""
        with self._lock:
            return [entry for _, entry in sorted(self._rounds.get(version, {}).items())]

    @property
    def newest_spec(self) -> Spec | None:
        with self._lock:
            return self._specs[max(self._specs)] if self._specs else None

    def spec_of(self, entry: Entry) -> Spec:
        if (spec := self._specs.get(entry.revision) or self._spare_spec) is None:
            raise DataError("the episode log holds no intact spec")
        return spec

    def load(self, entry: Entry, steps: range | None = None) -> Episode:
        """The fragments that hold those steps. Where damage has left a gap, those after it."""
        spec, parts = self.spec_of(entry), []
        for first, count, offset in sorted(entry.fragments):
            if steps is None or (first < steps.stop and first + count > steps.start):
                upload = parse_record(read_record(self._path, EPISODES, offset)).upload
                parts.append(codec.decode_episode(upload.episode, spec))
                check_episode(parts[-1], spec)
        if not parts:
            raise UsageError("the episode has no such steps")
        return list(whole_episodes(parts))[-1]

    @cached_property
    def _spare_spec(self) -> Spec | None:
        return borrowed_spec(self._path) or spec_from_episodes(self._path)

    def _still_has_last_record(self) -> bool:
        """A resume that is refused takes back what it has written."""
        try:
            last = self._last
            return last is None or read_record(self._path, EPISODES, last.offset) == last.payload
        except DataError:
            return False

    def _add(self, record: storage_pb2.EpisodeRecord, offset: int) -> None:
        if record.HasField("upload"):
            self._add_upload(record.upload, record.revision, offset)
        elif record.HasField("spec"):
            self._specs[record.revision] = codec.decode_spec(record.spec)
        else:
            for entry in filter(None, map(self._entries.get, record.set_aside.episode_ids)):
                entry.set_aside = record.set_aside.reason or "set aside by an operator"

    def _add_upload(self, upload: data_pb2.Upload, revision: int, offset: int) -> None:
        """It decodes three small arrays at most, so that a long log is read quickly."""
        episode, job = upload.episode, upload.job
        rewards = decode_tensor(episode.rewards, "rewards")
        if (entry := self._entries.get(episode.id)) is None:
            times = episode.timestamps
            entry = self._entries[episode.id] = Entry(
                number=len(self._entries) + 1,
                id=episode.id,
                minion=episode.minion,
                kind=_KINDS.word(episode.kind),
                revision=revision,
                policy_version=episode.policy_version,
                by_baseline=job.HasField("baseline"),
                limit=job.max_episode_steps or None,
                started=decode_tensor(times, "timestamps").item(0) if times.data else None,
            )
        entry.fragments.append(Fragment(episode.first_step, rewards.size, offset))
        entry.steps += rewards.size
        entry.total_reward += float(rewards.sum())
        entry.set_aside = entry.set_aside or episode.set_aside
        if episode.terminated or episode.truncated:
            entry.ended, entry.detail = True, episode.detail
            entry.cause = _CAUSES.word(episode.cause)
        if episode.interventions.data.strip(b"\0"):
            flags = decode_tensor(episode.interventions, "interventions")
            seen = int(np.bitwise_or.reduce(flags.astype(int), axis=None))
            entry.shielded |= bool(seen & Intervention.SHIELDED)
            entry.taken_over |= bool(seen & Intervention.TAKEN_OVER)
        is_answer = upload.completes_job and entry.cause in ("", "trip") and not entry.set_aside
        if entry.kind == "validation" and is_answer:
            self._rounds[entry.policy_version].setdefault(job.key.slot, entry)
            if entry.by_baseline:
                self.baseline_version = entry.policy_version


def stamp_of(path: Path) -> tuple[int, int]:
    """It changes with the file."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
