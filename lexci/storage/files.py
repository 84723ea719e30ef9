"""Whole files that are either the old or the new one after a crash, and locks."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lexci.core.errors import UsageError


class InUseError(UsageError):
    """Another process holds the lock."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A file or folder that the user has named."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None


def write_atomically(path: Path, data: bytes, *, secret: bool = False, sync: bool = True) -> None:
    """Without `sync` the file survives a killed process but may not survive a power cut."""
    draft = path.with_name(f".{path.name}.tmp")
    draft.unlink(missing_ok=True)
    try:
        mode = 0o600 if secret else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if sync:
        sync_folder(path.parent)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place to build a file or a folder, which moves to `path` only if all goes well."""
    path = path.resolve()
    home = next(folder for folder in path.parents if folder.exists())
    try:
        temporary = tempfile.TemporaryDirectory(".tmp", ".", home)
    except OSError as error:
        error.filename = str(path)  # the draft's name would mean nothing to the user
        raise
    with temporary as place:
        yield (draft := Path(place, path.name))
        if draft.is_file():
            with draft.open("ab") as file:
                os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            path.rmdir()  # fails unless it is empty
        os.replace(draft, path)
    sync_folder(path.parent)


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists; choose another --out")


def sync_folder(folder: Path) -> None:
    """Make a new or renamed entry durable. Windows can neither do that nor needs to."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def hold_lock(path: Path, if_taken: str, wait_seconds: float = 0) -> FileLock:
    """Lock until `release()` or until the process ends, however it ends."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise InUseError(if_taken) from None
    return lock


def state_folder() -> Path:
    """Where this user's spools, device locks and latches live."""
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".local" / "state") / "lexci"
