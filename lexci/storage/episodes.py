"""Episode files: a run's log, a minion's spool entries, and datasets."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from google.protobuf.message import DecodeError

from lexci.core.checks import check_episode
from lexci.core.episode import Episode, join_fragments
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.records import EPISODES, frame, read_records
from lexci.wire import codec
from lexci.wire.v1 import storage_pb2 as pb

log = logging.getLogger(__name__)

SUFFIX = ".episodes"


def spec_record(spec: Spec) -> bytes:
    return pb.EpisodeRecord(spec=codec.encode_spec(spec)).SerializeToString()


def upload_record(upload: Upload) -> bytes:
    return pb.EpisodeRecord(upload=codec.encode_upload(upload)).SerializeToString()


def episode_file(spec: Spec, uploads: Iterable[Upload]) -> bytes:
    """The whole content of a small episode file."""
    payloads = [spec_record(spec), *map(upload_record, uploads)]
    return b"".join(frame(EPISODES, payload) for payload in payloads)


def parse_record(payload: bytes) -> pb.EpisodeRecord:
    try:
        return pb.EpisodeRecord.FromString(payload)
    except DecodeError:
        raise DataError("a record is no valid message") from None


def read_uploads(path: Path) -> Iterator[tuple[Spec, Upload]]:
    """What one file holds, with later decisions to set episodes aside filled in."""
    spec, set_aside = look_ahead(path)
    for record in read_records(path, EPISODES):
        try:
            message = parse_record(record.payload)
            if message.HasField("spec"):
                spec = codec.decode_spec(message.spec)
            elif message.HasField("upload"):
                if spec is None:
                    raise DataError("the file holds no intact spec")
                upload = codec.decode_upload(message.upload, spec)
                check_episode(upload.episode, spec)
                if reason := set_aside.get(upload.episode.id):
                    upload = replace(upload, episode=replace(upload.episode, set_aside=reason))
                yield spec, upload
        except DataError as error:
            log.warning("%s: skipped the record at byte %d: %s", path, record.offset, error)


def look_ahead(path: Path) -> tuple[Spec | None, dict[str, str]]:
    """The first intact spec, and why episodes were set aside, by id."""
    spec, reasons = None, {}
    for record in read_records(path, EPISODES, quiet=True):
        # The first byte of a message names its one field, which spares parsing each upload twice.
        if record.payload[:1] and record.payload[0] >> 3 != pb.EpisodeRecord.UPLOAD_FIELD_NUMBER:
            with suppress(DataError):
                message = parse_record(record.payload)
                reason = message.set_aside.reason or "set aside by an operator"
                reasons.update(dict.fromkeys(message.set_aside.episode_ids, reason))
                if spec is None and message.HasField("spec"):
                    spec = codec.decode_spec(message.spec)
    return spec, reasons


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
    checked: Spec | None = None
    try:
        for file in episode_files(path):
            for spec, upload in read_uploads(file):
                if last is None or (spec is not checked and last.difference(spec)):
                    last = spec
                checked = spec
                yield last, upload
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None


def load_episodes(path: str | PathLike[str], *, include_set_aside: bool = False) -> list[Episode]:
    """The episodes of a run folder, dataset or spool, of every kind, in stored order.

    Fragments are joined, and an episode whose last fragment never came counts as truncated.
    """
    parts = (upload.episode for _, upload in stored_uploads(Path(path).expanduser()))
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
