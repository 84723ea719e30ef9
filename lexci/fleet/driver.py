"""Both ends of a driver: the process of its own in which lexci talks to Ray.

Ray takes over signals and the environment, and may end the process that uses it. Apart from the
master it can do neither, and it is still there to clear up after a master that was killed.
"""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from lexci.core.errors import LexciError, describe
from lexci.core.text import printable
from lexci.fleet.child import Child, at_end_of_stdin

log = logging.getLogger(__name__)

_WARNING = "warning: "


class Driver(Child):
    """What it logs is logged here. Ray's own output goes to the file."""

    def __init__(self, module: str, arguments: Sequence[str], log_file: Path) -> None:
        super().__init__(module, arguments, log_file, talks=True)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def stop(self, patience: float) -> None:
        super().stop(patience)
        self._listener.join(1)

    def _listen(self) -> None:
        assert self.stdout is not None
        with self.stdout:
            for line in self.stdout:
                text = line.decode(errors="replace").rstrip()
                level = logging.WARNING if text.startswith(_WARNING) else logging.INFO
                log.log(level, "%s", text.removeprefix(_WARNING))


class _ToParent(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._pipe = os.dup(1)
        os.dup2(2, 1)

    def emit(self, record: logging.LogRecord) -> None:
        line = _WARNING * (record.levelno >= logging.WARNING) + printable(record.getMessage())
        with contextlib.suppress(OSError):  # the parent may be dead
            os.write(self._pipe, f"{line}\n".encode(errors="replace"))


def drive(work: Callable[[threading.Event], None], patience: float) -> NoReturn:
    """The driver's main. Once the event is set, `work` has `patience` seconds to return."""
    logger = logging.getLogger("lexci")
    logger.addHandler(_ToParent())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    stopping = threading.Event()

    def stop() -> None:
        stopping.set()
        time.sleep(patience)  # Ray may wait for a lost head for many minutes
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(10)
        os._exit(1)

    at_end_of_stdin(stop)
    try:
        work(stopping)
    except Exception as error:
        if not isinstance(error, LexciError):
            traceback.print_exc()
        print(f"error: {describe(error)}", file=sys.stderr, flush=True)
        sys.exit(error.exit_status if isinstance(error, LexciError) else 1)
    sys.exit(0)
