"""What a machine remembers about a device: who drives it, and whether it may move.

Two configs count as driving the same device unless each has a `target.device` and the two differ.
Nothing else tells devices apart: a folder is renamed or copied, and a port changes with its plug.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from lexci.core.errors import LexciError
from lexci.core.text import file_name
from lexci.storage.files import InUseError, state_folder, write_atomically

if TYPE_CHECKING:
    from lexci.config.schema import Config

HOW_TO_CLEAR = "check the bench, then run: lexci clear CONFIG"
_HOW_TO_TELL_APART = "if that is another device, give each config a target.device of its own"

# How the files' names begin. Version 1 named them after target.device alone, or else after the
# JSON of the address and the kwargs, which begins as _UNNAMED does.
_NAMED, _UNNAMED, _PORT = "device-", "__", "__port-"


class Device:
    def __init__(self, config: "Config") -> None:
        target = config.target
        self._label = target.device or target.address
        self._folder = state_folder() / "devices"
        self._folder.mkdir(parents=True, exist_ok=True)
        if target.device:
            stem = lock = _NAMED + file_name(target.device.strip().casefold())
        else:
            stem = lock = f"{_UNNAMED}unnamed"
            if not isinstance(target.source, str):
                # Two ports that are open at one time are two, though neither need keep its name.
                words = target.address.split(" ")
                port = " ".join(os.path.realpath(w) if Path(w).is_symlink() else w for w in words)
                lock = _PORT + file_name(port.casefold())
                # Its latch holds the other ports too, but clearing one of them must not lift it.
                stem = _PORT + file_name(target.address.casefold())
        opened_by = json.dumps([target.address, target.kwargs], sort_keys=True, default=str)
        self._lock = self._folder / f"{lock}.lock"
        self._latch = self._folder / f"{stem}.latch"
        self._version_1_latch = self._folder / f"{file_name(target.device or opened_by)}.latch"
        self._cleared = self._folder / f"{stem}.cleared"  # others' latches that do not hold it

    @contextlib.contextmanager
    def locked(self, wait_seconds: float) -> Iterator[None]:
        """No other process drives a device that may be this one."""
        deadline, lock = time.monotonic() + wait_seconds, FileLock(self._lock)
        while taken := self._try_to_take(lock):
            if time.monotonic() > deadline:
                named = taken == self._lock and taken.name.startswith(_NAMED)
                raise InUseError(
                    "the device is in use by another lexci process; stop that one first"
                    + ("" if named else f", or, {_HOW_TO_TELL_APART}")
                )
            time.sleep(0.05)
        try:
            yield
        finally:
            lock.release()

    def _try_to_take(self, lock: FileLock) -> Path | None:
        """The lock that is in the way."""
        try:
            with FileLock(self._folder / "turn", timeout=1):
                for other in self._folder.glob("*.lock"):
                    pair = (self._lock.name, other.name)
                    if not any(all(n.startswith(kind) for n in pair) for kind in (_NAMED, _PORT)):
                        with FileLock(other, timeout=0):
                            pass
                lock.acquire(timeout=0)
        except Timeout as error:
            return Path(error.lock_file)
        return None

    def latches(self) -> dict[Path, str]:
        """Each latch that holds this device, with when and why it was set."""
        cleared = _read(self._cleared).split()
        unnamed = self._latch.name.startswith(_UNNAMED)
        return {
            path: _read(path) or "(the disk was full)"
            for path in sorted(self._folder.glob("*.latch"))
            if self.owns(path)
            or ((unnamed or path.name.startswith(_UNNAMED)) and _mark(path) not in cleared)
        }

    def owns(self, latch: Path) -> bool:
        return latch in (self._latch, self._version_1_latch)

    def require_unlatched(self) -> None:
        for path, reason in self.latches().items():
            named = self.owns(path) and not path.name.startswith(_UNNAMED)
            doubt = "" if named else f"; or, {_HOW_TO_TELL_APART}"
            raise LexciError(f"the bench is latched since {reason}; {HOW_TO_CLEAR}{doubt}")

    def latch(self, reason: str) -> None:
        self._latch.touch()  # an empty file may fit where the text does not
        text = f"{time.strftime('%Y-%m-%d %H:%M:%S')} ({self._label}): {reason}\n"
        write_atomically(self._latch, text.encode(errors="replace"))

    def clear(self) -> None:
        """Let this device move. Another's latch stays for that one, which nobody has checked."""
        for path in (self._latch, self._version_1_latch):
            path.unlink(missing_ok=True)
        if self.latches():
            marks = map(_mark, self._folder.glob("*.latch"))
            write_atomically(self._cleared, "\n".join(marks).encode())


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace").strip()
    except FileNotFoundError:
        return ""


def _mark(latch: Path) -> str:
    """It differs each time that the latch is set."""
    return f"{latch.name}@{latch.stat().st_mtime_ns}"
