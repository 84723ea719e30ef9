"""Takes a process out of reach of what happens to the minion's terminal."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from lexci.core.process_group import ProcessGroup


def leave_the_terminal(group: ProcessGroup, show: Callable[[str], None]) -> None:
    """Ctrl-Z, a closed console or a kill of the minion's group must not stop it in mid-motion.

    On Windows it can then no longer write to the console, and `show` gets that text.
    """
    group.begin_with(os.getpid())
    sys.stdout, sys.stderr = (
        stream and _Lenient(stream, show if sys.platform == "win32" and stream.isatty() else None)
        for stream in (sys.stdout, sys.stderr)
    )
    if sys.platform == "win32":
        ctypes.windll.kernel32.FreeConsole()


class _Lenient:
    """A stream that cannot fail, as a print in `safe_state` would once the terminal is gone."""

    def __init__(self, stream: Any, instead: Callable[[str], None] | None) -> None:
        self._stream = stream
        self._write = instead or stream.write

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError, UnicodeError):
            self._write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
