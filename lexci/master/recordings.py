"""A run's own copy of the recordings that it learns from, fitted and with their batches."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from lexci.core.batch import Batch
from lexci.core.episode import Episode, Intervention
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.episodes import SUFFIX, read_uploads, spec_record, upload_record
from lexci.storage.files import drafted
from lexci.storage.records import EPISODES, RecordWriter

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
                with contextlib.closing(RecordWriter(draft / f"{role}{SUFFIX}", EPISODES)) as file:
                    for _ in range(2):  # nothing can be read without it
                        file.append(spec_record(spec), sync=False)
                    for upload in its_uploads:
                        file.append(upload_record(upload), sync=False)
                    file.sync()

    def files(self) -> list[Path]:
        return sorted(self.path.glob(f"*{SUFFIX}"))

    def read(self, role: str) -> Iterator[Upload]:
        if (file := self.path / f"{role}{SUFFIX}").exists():
            yield from (upload for _, upload in read_uploads(file))


def taken_over(episode: Episode, batch: Batch, spec: Spec) -> Batch | None:
    """The rows whose action is a person's, if any. Under a delay none is: see `learned_actions`."""
    if episode.interventions is None or batch.steps is None or spec.loop.delay:
        return None
    steps = np.flatnonzero(episode.interventions & int(Intervention.TAKEN_OVER))
    if not len(steps):
        return None
    return batch.take(np.isin(batch.steps, episode.first_step + steps))
