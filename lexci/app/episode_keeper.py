"""Keeps the episodes of `lexci eval --out`."""

from dataclasses import replace

from lexci.core.episode import Episode, join_fragments
from lexci.core.job import Upload
from lexci.minion.control import messages as control
from lexci.minion.standalone import StandaloneMinion
from lexci.storage.growing_dataset import GrowingDataset

_AT = " at "


class EpisodeKeeper:
    """Writes every recorded step to the dataset, also those of an episode that is cut off.

    Enter it before the minion opens, so that it hears all that comes until the minion has closed.
    """

    def __init__(self, dataset: GrowingDataset | None, point: str) -> None:
        """`point` names that of a grid or a search, if this is one."""
        self.role = ""  # who is acting
        self._dataset, self._point = dataset, point
        self._journal: list[Upload] = []  # of the running episode
        self._write_error: OSError | None = None

    def hear(self, minion: StandaloneMinion, event: control.Event) -> None:
        self._minion = minion
        if isinstance(event, control.Journalled) and self._dataset:
            self._journal.append(event.upload)
        elif isinstance(event, control.Recorded):
            self._journal.clear()
            self._keep(event.upload)

    def __enter__(self) -> "EpisodeKeeper":
        return self

    def __exit__(self, *_: object) -> None:
        if self._journal:  # all that is left of an episode whose control process has hung or died
            episode = join_fragments([part.episode for part in self._journal])
            if not (episode.terminated or episode.truncated):
                episode = replace(episode, truncated=True, cause="fault")
            self._keep(replace(self._journal[-1], episode=episode, completes_job=False))
        if self._write_error:
            raise self._write_error

    def _keep(self, upload: Upload) -> None:
        if self._dataset is None or self._write_error:
            return
        name = f"{self.role}{_AT}{self._point}" if self._point else self.role
        episode = replace(upload.episode, source=self.role, minion=name)
        try:
            self._dataset.add(self._minion.hello.spec, replace(upload, episode=episode))
        except OSError as error:  # raised here, it could cut short the wait for the safe state
            self._write_error = OSError(error.errno, error.strerror, str(self._dataset.path))
            self._minion.interrupt()


def is_of_varied_plant(episode: Episode) -> bool:
    """Whether it was kept at a point that changes the target."""
    role, _, point = episode.minion.partition(_AT)
    keys = (word.partition(".")[0] for word in point.split())
    return role == episode.source and any(key in ("target", "parameters") for key in keys)
