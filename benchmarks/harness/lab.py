"""Runs the real commands on loopback, in a temporary folder, and ends whatever is left of them."""

import contextlib
import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
import yaml

from lexci.app.operating import NoMasterError, Operator
from lexci.core.status import RunStatus

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 120.0  # seconds; used up only when something is broken
NEXT_TO_NONE = 1e-9  # updates a step for a master that is not to train; it refuses 0

_T = TypeVar("_T")


class Process(subprocess.Popen[bytes]):
    """Its standard output and error go to one file."""

    def __init__(
        self, command: list[str], output: Path, env: Mapping[str, str], stdin: int
    ) -> None:
        self._output = output
        with output.open("wb") as file:
            super().__init__(
                command,
                stdin=stdin,
                stdout=file,
                stderr=subprocess.STDOUT,
                cwd=output.parent,
                env=env,
            )

    @property
    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{self._output.stem} {what}:\n{self.output[-3000:]}")

    def require_alive(self) -> None:
        if self.poll() is not None:
            raise self.failure(f"ended early with status {self.returncode}")

    def finish(self, patience: float = PATIENCE) -> None:
        """Wait for it to end well."""
        try:
            if self.wait(patience):
                raise self.failure(f"ended with status {self.returncode}")
        except subprocess.TimeoutExpired:
            raise self.failure(f"still runs after {patience:.0f} s") from None

    def finish_timed(self) -> float:
        """The same without a limit. Returns the processor seconds of it and its children."""
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        seconds: float = sum(psutil.Process(self.pid).cpu_times()[:4])
        self.finish()
        return seconds

    def kill_with_children(self) -> None:
        if self.poll() is None:
            for member in reversed(self.family()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            self.wait()

    def family(self) -> list[psutil.Process]:
        """This process, then its descendants."""
        own = psutil.Process(self.pid)
        return [own, *own.children(recursive=True)]


def wait_until(
    condition: Callable[[], _T | None], what: str, *needed: Process, every: float = 0.02
) -> _T:
    """The condition's first true value. None of the `needed` processes may end before that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        for process in needed:
            process.require_alive()
        if time.monotonic() > deadline:
            outputs = "".join(f"\n{process.failure('said')}" for process in needed)
            raise TimeoutError(f"gave up waiting for {what}{outputs}")
        time.sleep(every)
    return value


class Lab:
    def __init__(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="lexci-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self._processes: list[Process] = []
        self._numbers = itertools.count(1)
        self._closed = False
        self.prefix: list[str] = []  # goes before each command
        self.env: dict[str, str] = {}  # added to that of each

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        for process in self._processes:
            process.kill_with_children()
        self._temporary.cleanup()

    def new_path(self, name: str) -> Path:
        return self.folder / f"{next(self._numbers)}-{name}"

    def config(self, **sections: Any) -> Path:
        path = self.new_path("config.yaml")
        path.write_text(yaml.safe_dump(sections))
        return path

    def collecting_config(self, target: dict[str, Any]) -> Path:
        """Of a master that takes in outside minions' episodes without end, and does not train."""
        return self.config(
            target=target,
            exploration={"warmup_steps": 0},
            training={"schedule": "stream", "updates_per_step": NEXT_TO_NONE},
            validation=None,
            stop={"steps": None},
            fleet={"minions": 0},
        )

    def start(self, program: str, *arguments: object, stdin: int = subprocess.DEVNULL) -> Process:
        """`program` is one of lexci's commands, or a module of this package."""
        if self._closed:
            raise RuntimeError("the lab is closed")
        env = {**os.environ, **self.env, "XDG_STATE_HOME": str(self.folder / "state")}
        command = [str(Path(sys.executable).parent / program)]
        if program.startswith("benchmarks."):
            command, env["PYTHONPATH"] = [sys.executable, "-m", program], str(ROOT)
        output = self.new_path(f"{program}.txt")
        process = Process([*self.prefix, *command, *map(str, arguments)], output, env, stdin)
        self._processes.append(process)
        return process


class Master:
    """A lexci-master and its run folder. `settings` have dotted keys, as for --set."""

    def __init__(
        self, lab: Lab, config: str | Path, settings: Mapping[str, Any] | None = None, *flags: str
    ) -> None:
        self._lab, self._config, self._settings = lab, config, dict(settings or {})
        self.folder = lab.new_path("run")
        self._start(*flags)

    def kill(self) -> None:
        self.process.require_alive()
        self.process.kill()
        self.process.wait()
        (self.folder / "join.json").unlink()  # its port may be anybody's from now on

    def resume(self, settings: Mapping[str, Any] | None = None) -> None:
        self._settings.update(settings or {})
        self._start("--resume")

    def address(self) -> str | None:
        """None unless it is listening."""
        try:
            return str(json.loads((self.folder / "join.json").read_text())["addresses"][0])
        except FileNotFoundError:
            return None

    def wait_for_address(self) -> str:
        return wait_until(self.address, "the master's address", self.process)

    def wait_until_ready(self) -> str:
        """Its address, once the learner is loaded. Only a stock target's needs no minion first."""
        wait_until((self.folder / "summary.json").exists, "the master's start", self.process)
        return self.wait_for_address()

    def status(self) -> RunStatus:
        return Operator(self.folder).status()

    def wait_for(
        self, condition: Callable[[RunStatus], object], what: str, *needed: Process
    ) -> RunStatus:
        """The first status of the live master for which the condition holds."""

        def look() -> RunStatus | None:
            with contextlib.suppress(NoMasterError):
                if self.address() and condition(status := self.status()):
                    return status
            return None

        return wait_until(look, what, self.process, *needed, every=0.1)

    def command(self, verb: str) -> None:
        Operator(self.folder).command(verb, None)

    def stop(self) -> None:
        self.command("stop")
        self.process.finish()

    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "summary.json").read_text()))

    def column(self, table: str, name: str) -> list[float]:
        """Of log.csv or validation.csv; NaN for an empty cell."""
        with (self.folder / table).open(newline="") as file:
            return [float(row[name] or "nan") for row in csv.DictReader(file)]

    def _start(self, *flags: str) -> None:
        changes = [f"--set={key}={json.dumps(value)}" for key, value in self._settings.items()]
        place = ("--run-dir", self.folder, "--listen", "127.0.0.1:0")
        self.process = self._lab.start("lexci-master", self._config, *place, *changes, *flags)


def start_minion(lab: Lab, config: Path, address: str, name: str, hardware: bool) -> Process:
    """Its spool is the folder of its name in the lab."""
    mode = ("--set", "target.simulator=false", "--arm") if hardware else ()
    identity = ("--name", name, "--spool", lab.folder / name)
    return lab.start("lexci-minion", config, "--master", address, *identity, *mode)
