"""A spool's folder for one run: numbered episode files, and the journal of a running episode."""

import contextlib
import logging
import secrets
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lexci.core.episode import Episode, join_fragments
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.storage.episodes import SUFFIX, episode_file, read_uploads
from lexci.storage.files import state_folder, sync_folder, write_atomically

log = logging.getLogger(__name__)

JOURNAL = "journal"
KILLED = "the minion was killed"


def entry_path(run: Path, number: int, tag: str = "") -> Path:
    return run / f"{number:012d}{tag}{SUFFIX}"


def next_number(run: Path) -> int:
    stems = (path.stem.partition("-")[0] for path in run.glob(f"*{SUFFIX}"))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=-1) + 1


def make_folder(run: Path) -> None:
    if not run.is_dir():
        run.mkdir(parents=True, exist_ok=True)
        sync_folder(run.parent)


def add_entry(run: Path, spec: Spec, upload: Upload) -> Path:
    """Write it after the others. This needs no lock, since the name is one that nobody takes."""
    make_folder(run)
    path = entry_path(run, next_number(run), f"-{secrets.token_hex(4)}")
    write_atomically(path, episode_file(spec, [upload]))
    return path


def save_elsewhere(spec: Spec, upload: Upload, problem: str) -> None:
    """If the spool refuses it, try other folders. Say where it is, or that it is lost."""
    what = f"an episode of {len(upload.episode)} steps"
    for temporary in (False, True):
        with contextlib.suppress(OSError):
            folder = tempfile.mkdtemp(prefix="lexci-") if temporary else state_folder()
            path = add_entry(Path(folder, "rescued"), spec, upload)
            log.warning("%s; %s is saved as %s, which lexci import reads", problem, what, path)
            return
    log.error("%s, nor to the state or temp folder; %s IS LOST", problem, what)


def read_journal(
    journal: Path, why: str, others: Iterable[Path] = (), spare: Spec | None = None
) -> list[tuple[Spec, Upload]]:
    """Each unbroken run of steps, as an episode: truncated, unless it had ended.

    Pieces are left out if one of the `others`, which are episode files, has any of their steps.
    `spare` is as for `read_uploads`.
    """
    pieces = list(read_uploads(journal, spare))
    for path in others:
        for _, known in read_uploads(path, spare):
            pieces = [piece for piece in pieces if not _overlap(piece[1].episode, known.episode)]
    runs: list[list[tuple[Spec, Upload]]] = []
    expected = None
    for spec, upload in pieces:
        part = upload.episode
        if (part.id, part.first_step) != expected:
            runs.append([])
        runs[-1].append((spec, upload))
        expected = part.id, part.first_step + len(part)
    recovered = []
    for run in runs:
        episode = join_fragments([upload.episode for _, upload in run])
        spec, last = run[-1]
        if not (episode.terminated or episode.truncated):
            episode = replace(episode, truncated=True, cause="fault", detail=printable(why))
        whole = len(runs) == 1 and not episode.interrupted
        recovered.append((spec, replace(last, episode=episode, completes_job=whole)))
    return recovered


def _overlap(a: Episode, b: Episode) -> bool:
    ends = a.first_step + len(a), b.first_step + len(b)
    return a.id == b.id and max(a.first_step, b.first_step) < min(ends)
