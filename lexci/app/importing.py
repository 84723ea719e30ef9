"""Makes a dataset from recordings, episode files, spools and runs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lexci.config.loader import load_config
from lexci.config.recording_map import RecordingMap, load_map
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import same_unit
from lexci.legacy.source import Lexci2Files
from lexci.offline.source import RecordingSource, is_new, new_id
from lexci.offline.sources import csv, mat, mdf, minari, rllib, stored, tdms, xlsx
from lexci.storage.episode_writer import EpisodeWriter
from lexci.storage.episodes import SUFFIX
from lexci.storage.files import drafted, require_vacant
from lexci.storage.revisions import Revision, revision_of_job

# The first that claims a path reads it. `stored` takes any folder, and `csv` any file.
SOURCES: tuple[RecordingSource, ...] = (minari, stored, mdf, mat, tdms, xlsx, rllib, csv)


def import_episodes(
    paths: Sequence[Path], out: Path, map_file: Path | None = None, config: str | None = None
) -> tuple[int, int]:
    """The number of episodes and of steps in the new dataset. It appears whole or not at all."""
    mapping = load_map(map_file) if map_file else None
    lexci2 = Lexci2Files(load_config(config) if config else None, mapping is not None)
    try:
        require_vacant(out)
        distinct = {path.resolve(): path for path in paths}
        sources = {path: _source(path, lexci2) for path in distinct.values()}
        if config and lexci2 not in sources.values():
            raise UsageError("--config has the bounds for LExCI 2's files, and these are none")
        if mapping:
            mapping.refuse_other_keys([key for s in sources.values() for key in s.MAP_KEYS])
        with drafted(out) as draft:
            (draft / "episodes").mkdir(parents=True)
            writer = EpisodeWriter(draft / "episodes" / f"log{SUFFIX}")
            with contextlib.closing(writer):
                counts = _copy(_read(sources, mapping), writer, _revisions(sources))
                writer.sync()
    except OSError as error:
        raise UsageError(f"{error.filename or out}: {error.strerror}") from None
    return counts


def _source(path: Path, first: RecordingSource) -> RecordingSource:
    head = b""
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(256)
    elif not path.is_dir():
        raise UsageError(f"{path} is neither a file nor a folder; save it first")
    return next(source for source in (first, *SOURCES) if source.claims(path, head))


def _read(
    sources: dict[Path, RecordingSource], mapping: RecordingMap | None
) -> Iterator[tuple[Path, Spec, Upload]]:
    for path, source in sources.items():
        yield from ((path, *found) for found in source.read(path, mapping))
    yield from stored.read_journals([path for path in sources if sources[path] is stored])


def _revisions(sources: dict[Path, RecordingSource]) -> list[Revision]:
    """The dataset of a run that has changed keeps that run's revisions."""
    own = (path for path, source in sources.items() if source is stored)
    return next((found for found in map(stored.revisions, own) if len(found) > 1), [])


def _copy(
    uploads: Iterator[tuple[Path, Spec, Upload]], log: EpisodeWriter, revisions: list[Revision]
) -> tuple[int, int]:
    checked: Spec | None = None
    seen: dict[str, tuple[int, ...]] = {}  # first steps by id, of episodes that could come twice
    began, fresh, steps = new_id(), 0, 0
    for file, spec, upload in uploads:
        revisions = revisions or [Revision(spec)]
        if spec is not checked:
            problems = [each.spec.difference(spec) or _units(each.spec, spec) for each in revisions]
            if not (fitting := [r for r, bad in zip(revisions, problems, strict=True) if not bad]):
                raise DataError(
                    f"{file} is of another target than the files before: {problems[-1]}"
                )
        checked, episode = spec, upload.episode
        if is_new(episode.id, began):
            fresh += episode.first_step == 0
        elif episode.first_step in seen.get(episode.id, ()):
            continue
        else:
            seen[episode.id] = (*seen.get(episode.id, ()), episode.first_step)
        steps += len(episode)
        revision = revision_of_job(fitting, upload.job.policy_version)
        # A batch belongs to its run's gamma and postprocessing.
        log.add(revision, replace(upload, batch=None), sync=False)
    if not steps:
        raise DataError("found no episode to import")
    return fresh + len(seen), steps


def _units(first: Spec, other: Spec) -> str | None:
    """Nothing converts between two units, so files that state different ones do not mix."""
    signals = (*first.observations, first.action), (*other.observations, other.action)
    for ours, theirs in zip(*signals, strict=True):
        for element, (our, their) in enumerate(zip(ours.units, theirs.units, strict=False)):
            if not same_unit(our, their):
                return f"{theirs.label(element)} is in {their}, not {our}"
    return None
