"""A process of lexci's that stops when its parent ends, however that ends: its stdin closes."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lexci.core.errors import INTERRUPTED, LexciError, UsageError
from lexci.core.process_group import ProcessGroup
from lexci.core.text import printable

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_UTF_8 = {"PYTHONIOENCODING": "utf-8"}  # of its log


class Child(subprocess.Popen[bytes]):
    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        log: Path,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        talks: bool = False,
    ) -> None:
        """Its output is added to `log`. If it `talks`, its standard output is a pipe instead."""
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._first_byte = output.tell()
            super().__init__(
                # -P: a file in the current folder must not stand in for a library.
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if talks else output,
                stderr=output,
                cwd=cwd,
                env={**_ONE_THREAD, **(os.environ if env is None else env), **_UTF_8},
                # Ctrl-C and a closed terminal are for the parent, which then drains.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # a hidden console
            )
        self._group = ProcessGroup()
        self._group.begin_with(self.pid)

    def status_within(self, seconds: float) -> int | None:
        """None if it still runs by then."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(seconds)
        return None

    def ask_to_stop(self) -> None:
        assert self.stdin is not None
        self.stdin.close()

    def stop(self, patience: float) -> None:
        """Kill it unless it has stopped within `patience` seconds."""
        self.ask_to_stop()
        self.status_within(max(0.0, patience))
        self.kill()
        self.wait()

    def kill_leftovers(self) -> None:
        """Just after its end: what it has left running, such as a simulator's solver."""
        self._group.kill(self.pid)

    @property
    def was_killed(self) -> bool:
        """Or has crashed. On Windows a kill gives any status, often that of a reported failure."""
        if sys.platform != "win32":
            return self.returncode < 0
        reported = any(line.startswith(("error: ", "Traceback ")) for line in self._last_lines())
        return self.returncode not in (0, INTERRUPTED) and not (self.returncode <= 2 and reported)

    def failure(self) -> LexciError:
        """Its last words, once it has ended badly."""
        status, lines = self.returncode, self._last_lines()
        errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
        kind = UsageError if status == UsageError.exit_status else LexciError
        if status in (1, 2) and lines and not self.was_killed:
            return kind(printable((errors or lines)[-1]))
        return kind(f"{self.log.stem} ended with status {status}; see {self.log}")

    def _last_lines(self) -> list[str]:
        with self.log.open("rb") as output:
            output.seek(max(self._first_byte, output.seek(0, os.SEEK_END) - 8192))
            return output.read().decode(errors="replace").splitlines()


def start_minion(
    name: str,
    arguments: Sequence[str],
    folder: Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Child:
    """Its spool and its output are in `folder`."""
    own = ["--name", name, "--spool", str(folder / name), "--stop-with-stdin"]
    return Child("lexci.cli.minion", [*arguments, *own], folder / f"{name}.log", cwd=cwd, env=env)


def at_end_of_stdin(then: Callable[[], None]) -> None:
    """The child's side. `then` is called from another thread."""
    # On Windows, a waiting read blocks whatever else touches the pipe, as loading a DLL does.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        with contextlib.suppress(OSError):
            while os.read(pipe, 4096):
                pass
        then()

    threading.Thread(target=watch, daemon=True).start()
