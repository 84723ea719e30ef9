"""Clears up after a driver, however that ends: Ray's agents and actors would outlast it."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from lexci.fleet.child import Child


@contextlib.contextmanager
def cleared_afterwards(folder: Path) -> Iterator[None]:
    """Only the session that this process leads is cleared. Minions and masters have their own."""
    if os.name != "posix" or os.getsid(0) != os.getpid():
        yield
        return
    cleaner = Child("lexci.fleet.cleanup", [str(os.getpid()), str(folder)], Path(os.devnull))
    try:
        yield
    finally:
        cleaner.stop(patience=30)


def _clear(driver: int, folder: Path) -> None:
    for _ in range(5):  # one may just be starting another
        ended = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                is_member = process.pid != driver and os.getsid(process.pid) == driver
                if is_member and process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    ended.append(process)
        if not ended:
            break
        psutil.wait_procs(ended, timeout=0.5)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _clear(int(sys.argv[1]), Path(sys.argv[2]))
