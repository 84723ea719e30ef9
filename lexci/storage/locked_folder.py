"""A folder that one command works in, and that it can put back if it is refused."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from lexci.core.errors import UsageError
from lexci.storage.files import InUseError, hold_lock, write_atomically
from lexci.storage.run_files import LOCK_FILE


def check_folder(path: Path, first_file: str, resume: bool) -> None:
    """Raise unless a run or a sweep can start, or resume, there. Its first file names which."""
    what = Path(first_file).stem
    begun = os.path.isfile(path / first_file)  # noqa: PTH113 (calm about an overlong name)
    if resume and not begun:
        raise UsageError(f"{path} holds no {what} to resume; leave out --resume, or fix --run-dir")
    if not resume and begun:
        raise UsageError(f"{path} holds a {what}; add --resume, or choose another --run-dir")
    if not resume and path.exists():
        left_by_a_kill = {LOCK_FILE, f".{first_file}.tmp"}
        if not path.is_dir() or {entry.name for entry in path.iterdir()} - left_by_a_kill:
            raise UsageError(f"{path} is not an empty folder; choose another --run-dir")


def is_in_use(folder: Path, wait_seconds: float = 0) -> bool:
    """Whether a command still holds its lock after that time."""
    try:
        if (folder / LOCK_FILE).exists():
            hold_lock(folder / LOCK_FILE, "", wait_seconds).release()
    except (InUseError, OSError) as error:  # the second for a folder that may only be read
        return isinstance(error, InUseError)
    return False


class LockedFolder:
    """Making one makes the folder and takes its lock. Only what is claimed is ever put back."""

    def __init__(self, path: Path, if_taken: str, wait_seconds: float = 0) -> None:
        self._path = path
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        self._had_lock_file = (path / LOCK_FILE).exists()
        path.mkdir(parents=True, exist_ok=True)
        self._lock = hold_lock(path / LOCK_FILE, if_taken, wait_seconds)
        self._claimed: list[str] = []
        self._found: set[Path] = set()
        self._stats: dict[Path, os.stat_result] = {}
        self._contents: dict[Path, bytes] = {}

    def claim(
        self, replaced: Sequence[str] = (), extended: Sequence[str] = (), made: Sequence[str] = ()
    ) -> None:
        """Patterns of the files that the command is about to replace or delete, add to, or make."""
        patterns = [*replaced, *extended, *made]
        patterns += {str(folder) for each in patterns for folder in Path(each).parents[:-1]}
        self._found |= self._matching(patterns) - self._matching(self._claimed)
        self._claimed += patterns
        self._contents |= {file: file.read_bytes() for file in self._matching(replaced)}
        self._stats |= {file: file.stat() for file in self._matching([*replaced, *extended])}

    def restore(self) -> None:
        """Undo what the command has written, and let go of the folder."""
        for entry in sorted(self._matching(self._claimed) - self._found, reverse=True):
            if not entry.is_dir():
                entry.unlink()
            elif not any(entry.iterdir()):
                entry.rmdir()
        for file, stat in self._stats.items():
            if file in self._contents:
                if not (file.exists() and file.read_bytes() == self._contents[file]):
                    write_atomically(file, self._contents[file], secret=not stat.st_mode & 0o044)
            elif file.stat().st_size > stat.st_size:
                os.truncate(file, stat.st_size)
            os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # the newest run is told by it
        self.close()
        with contextlib.suppress(OSError):  # another command may have come meanwhile
            if not self._had_lock_file:
                (self._path / LOCK_FILE).unlink(missing_ok=True)
            for folder in self._made:
                folder.rmdir()

    def close(self) -> None:
        self._lock.release()

    def _matching(self, patterns: Sequence[str]) -> set[Path]:
        return {entry for pattern in patterns for entry in self._path.glob(pattern)}
