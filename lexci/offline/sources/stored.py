"""lexci's own episode files: runs, datasets and spools."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lexci.config.recording_map import RecordingMap
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.episodes import SUFFIX, episode_files, read_uploads, stored_revisions
from lexci.storage.records import EPISODES, frame
from lexci.storage.revisions import Revision
from lexci.storage.spool_files import JOURNAL, KILLED, read_journal

MAP_KEYS: tuple[str, ...] = ()


def claims(path: Path, head: bytes) -> bool:
    return path.is_dir() or path.suffix == SUFFIX or head[:4] == frame(EPISODES, b"")[:4]


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    for file in _files(path):
        yield from read_uploads(file)


def revisions(path: Path) -> list[Revision]:
    return stored_revisions(path) if _files(path) else []


def read_journals(paths: Sequence[Path]) -> Iterator[tuple[Path, Spec, Upload]]:
    """What killed minions have left, but for the steps that any of the paths holds already."""
    files = [file for path in paths for file in _files(path)]
    for journal in (journal for path in paths for journal in _journals(path)):
        yield from ((journal, *found) for found in read_journal(journal, KILLED, files))


def _files(path: Path) -> list[Path]:
    return [] if _journals(path) and not any(path.rglob(f"*{SUFFIX}")) else episode_files(path)


def _journals(path: Path) -> list[Path]:
    """Those in a spool, or in its folder for one run."""
    paths = [path / JOURNAL, *sorted(path.glob(f"run-*/{JOURNAL}"))]
    return [journal for journal in paths if journal.is_file()]
