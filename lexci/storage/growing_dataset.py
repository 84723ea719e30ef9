"""A dataset that is written as its episodes come, so that an interruption loses none."""

from pathlib import Path

from lexci.core.errors import UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.storage.episode_writer import EpisodeWriter
from lexci.storage.episodes import SUFFIX
from lexci.storage.files import require_vacant, sync_folder
from lexci.storage.revisions import Revision


class GrowingDataset:
    def __init__(self, path: Path) -> None:
        """It claims the folder at once: nothing should move whose record has no place to go."""
        require_vacant(path)
        self.path, self.episodes = path, 0
        self._made = [
            each for each in (path / "episodes", path, *path.parents) if not each.exists()
        ]
        self._writers: list[tuple[Spec, EpisodeWriter]] = []
        try:
            (path / "episodes").mkdir(parents=True)
        except OSError as error:
            raise UsageError(
                f"cannot write {path}: {error.strerror}; choose another --out"
            ) from None
        for folder in self._made:
            sync_folder(folder.parent)

    def add(self, spec: Spec, upload: Upload) -> None:
        """Episodes with another spec, such as other bounds, go into a file of their own."""
        writer = next((each for own, each in self._writers if not own.difference(spec)), None)
        if writer is None:
            number = f"_{len(self._writers):05d}" if self._writers else ""
            writer = EpisodeWriter(self.path / "episodes" / f"log{number}{SUFFIX}")
            self._writers.append((spec, writer))
        writer.add(Revision(spec), upload)
        self.episodes += 1

    def close(self) -> None:
        """One that has got no episode leaves nothing behind."""
        for _, writer in self._writers:
            writer.close()
        for folder in () if self._writers else self._made:
            if not any(folder.iterdir()):
                folder.rmdir()
