"""Episode files: a run's log, a minion's spool entries, and datasets."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby
from os import PathLike
from pathlib import Path

from google.protobuf.message import DecodeError

from lexci.core.checks import check_episode
from lexci.core.episode import Episode, join_fragments
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.files import reading
from lexci.storage.lost_spec import (
    files_of_same_run,
    inferred_spec,
    specs_of_policies,
    without_loop,
)
from lexci.storage.records import EPISODES, frame, read_records
from lexci.storage.revisions import Revision
from lexci.wire import codec
from lexci.wire.v1 import data_pb2
from lexci.wire.v1 import storage_pb2 as pb

log = logging.getLogger(__name__)

SUFFIX = ".episodes"


def spec_record(spec: Spec) -> bytes:
    return Revision(spec).record()


def upload_record(upload: Upload) -> bytes:
    return pb.EpisodeRecord(upload=codec.encode_upload(upload)).SerializeToString()


def episode_file(spec: Spec, uploads: Iterable[Upload]) -> bytes:
    """The whole content of a small episode file. Damage to both specs touches all between."""
    payloads = [spec_copy := spec_record(spec), *map(upload_record, uploads), spec_copy]
    return b"".join(frame(EPISODES.holding(spec), payload) for payload in payloads)


def parse_record(payload: bytes) -> pb.EpisodeRecord:
    try:
        return pb.EpisodeRecord.FromString(payload)
    except DecodeError:
        raise DataError("a record is no valid message") from None


def read_uploads(path: Path, spare: Spec | None = None) -> Iterator[tuple[Spec, Upload]]:
    """What one file holds, with later decisions to set episodes aside filled in.

    `spare` is its spec, if the caller knows that. It is used only if the file has lost its own.
    """
    return ((revision.spec, upload) for revision, upload in _read_revised(path, spare))


def _read_revised(path: Path, spare: Spec | None = None) -> Iterator[tuple[Revision, Upload]]:
    for revision, upload, inferred in _read(path, spare):
        if inferred:
            upload = replace(upload, episode=without_loop(upload.episode))
        yield revision, upload


def _read(path: Path, spare: Spec | None = None) -> Iterator[tuple[Revision, Upload, bool]]:
    """Each upload as stored, and whether its spec is inferred."""
    revisions, set_aside = scan(path)
    known = {revision.number: revision for revision in revisions}
    if not known and (spec := spare or borrowed_spec(path)):
        known[0] = Revision(spec)
    infer = cache(partial(spec_from_episodes, path))
    for record in read_records(path, EPISODES):
        try:
            message = parse_record(record.payload)
            if message.HasField("spec"):
                known[message.revision] = Revision.of(message)
            elif message.HasField("upload"):
                inferred = (number := message.revision) not in known
                if (spec := infer(number) if inferred else known[number].spec) is None:
                    raise DataError("the file holds no intact spec")
                if inferred:  # it may refer to frames in a history, which that spec does not know
                    message.upload.ClearField("batch")
                upload = codec.decode_upload(message.upload, spec)
                check_episode(without_loop(upload.episode) if inferred else upload.episode, spec)
                if reason := set_aside.get(upload.episode.id):
                    upload = replace(upload, episode=replace(upload.episode, set_aside=reason))
                yield known.get(number) or Revision(spec, number), upload, inferred
        except DataError as error:
            log.warning("%s: skipped the record at byte %d: %s", path, record.offset, error)


def borrowed_spec(path: Path) -> Spec | None:
    """For a file that has lost its own: that of another file of the same run."""
    others = (newest.spec for file in files_of_same_run(path) for newest in scan(file)[0][-1:])
    return next(chain(specs_of_policies(path), others), None)


def spec_from_episodes(path: Path, revision: int = 0) -> Spec | None:
    def episodes() -> Iterator[data_pb2.Episode]:
        for record in read_records(path, EPISODES, quiet=True):
            with suppress(DataError):
                message = parse_record(record.payload)
                if message.HasField("upload") and message.revision == revision:
                    yield message.upload.episode

    if (spec := inferred_spec(episodes())) is not None:
        log.warning(
            "%s has lost its spec: its episodes are whole, but names, units and the period are "
            "unknown, and the actions' bounds are taken from the episodes",
            path,
        )
    return spec


def scan(path: Path) -> tuple[list[Revision], dict[str, str]]:
    """One file's revisions, oldest first, and why episodes were set aside, by id."""
    known: dict[int, Revision] = {}
    reasons: dict[str, str] = {}
    for record in read_records(path, EPISODES, quiet=True):
        # The first byte of a message names its one field, which spares parsing each upload twice.
        if record.payload[:1] and record.payload[0] >> 3 != pb.EpisodeRecord.UPLOAD_FIELD_NUMBER:
            with suppress(DataError):
                message = parse_record(record.payload)
                reason = message.set_aside.reason or "set aside by an operator"
                reasons.update(dict.fromkeys(message.set_aside.episode_ids, reason))
                if message.HasField("spec") and message.revision not in known:
                    known[message.revision] = Revision.of(message)
    return [known[number] for number in sorted(known)], reasons


def episode_files(path: Path) -> list[Path]:
    """The episode files of a run folder, a dataset or a spool, or that one file."""
    if path.is_file():
        if next(read_records(path, EPISODES, quiet=True), None) is None:
            raise DataError(
                f"{path} is no lexci episode file; lexci import makes a dataset of a log"
            )
        return [path]
    if (path / "episodes").is_dir():
        return sorted((path / "episodes").glob(f"*{SUFFIX}"))
    if not path.is_dir():
        raise UsageError(f"{path} does not exist")
    if not (files := sorted(path.rglob(f"*{SUFFIX}"))):
        raise UsageError(f"{path} holds no episodes; give a run folder, a dataset or a spool")
    return files


def stored_uploads(path: Path) -> Iterator[tuple[Spec, Upload]]:
    """All that those files hold. Specs that follow each other are one object if they are equal."""
    last: Spec | None = None
    for spec, group in groupby(revised_uploads(path), key=lambda found: found[0].spec):
        last = spec if last is None or last.difference(spec) else last
        yield from ((last, upload) for _, upload in group)


def revised_uploads(path: Path) -> Iterator[tuple[Revision, Upload]]:
    """Likewise, each with the revision under which it was recorded."""
    with reading(path):
        for file in episode_files(path):
            yield from _read_revised(file)


def stored_revisions(path: Path) -> list[Revision]:
    """Of the first of those files, which in a run folder is its log."""
    with reading(path):
        return next((scan(file)[0] for file in episode_files(path)), [])


def load_episodes(path: str | PathLike[str], *, include_set_aside: bool = False) -> list[Episode]:
    """The episodes of a run folder, dataset or spool, of every kind, in stored order.

    Fragments are joined, and an episode whose last fragment never came counts as truncated.
    """
    with reading(path := Path(path).expanduser()):
        parts = (upload.episode for file in episode_files(path) for _, upload, _ in _read(file))
        return list(whole_episodes(p for p in parts if include_set_aside or not p.set_aside))


def whole_episodes(stored: Iterable[Episode]) -> Iterator[Episode]:
    """In the order of their first fragments, each as soon as those before it are complete."""
    pieces: deque[list[Episode]] = deque()
    unfinished: dict[tuple[str, int, str], list[Episode]] = {}
    for part in stored:
        parts = unfinished.pop((part.id, part.first_step, part.set_aside), [])
        if not parts:
            pieces.append(parts)
        parts.append(part)
        if not (part.terminated or part.truncated):
            unfinished[part.id, part.first_step + len(part), part.set_aside] = parts
        while pieces and (pieces[0][-1].terminated or pieces[0][-1].truncated):
            yield join_fragments(pieces.popleft())
    for episode in map(join_fragments, pieces):
        yield episode if episode.terminated else replace(episode, truncated=True)
