"""A run's own copy of the recordings that it learns from, fitted and with their batches."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.episode_writer import EpisodeWriter
from lexci.storage.episodes import SUFFIX, read_uploads
from lexci.storage.files import drafted
from lexci.storage.records import EPISODES, is_intact
from lexci.storage.revisions import Revision

PREFILL, DEMONSTRATIONS = "prefill", "demonstrations"


class Recordings:
    """They lie apart from the episode log, so nothing takes them for steps of this run."""

    def __init__(self, run_folder: Path) -> None:
        self.path = run_folder / "recordings"

    def save(self, spec: Spec, uploads: Mapping[str, Iterable[Upload]]) -> None:
        """All of them or none."""
        with drafted(self.path) as draft:
            draft.mkdir()
            for role, its_uploads in uploads.items():
                with contextlib.closing(EpisodeWriter(draft / f"{role}{SUFFIX}")) as file:
                    file.keep_revision(revision := Revision(spec))
                    for upload in its_uploads:
                        file.add(revision, upload, sync=False)
                    file.sync()

    def files(self) -> list[Path]:
        return sorted(self.path.glob(f"*{SUFFIX}"))

    def are_intact(self) -> bool:
        return all(is_intact(file, EPISODES) for file in self.files())

    def read(self, role: str) -> Iterator[tuple[Spec, Upload]]:
        if (file := self.path / f"{role}{SUFFIX}").exists():
            yield from read_uploads(file)
