"""Runs lexci's commands as a user does."""

import contextlib
import csv
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
WINDOWS = sys.platform == "win32"
PATIENCE = 120  # seconds; only ever used up by a test that fails


def wait_until(condition, what="the condition"):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_gone(process):
    """It takes a psutil.Process or an id."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_address():
    """Below the ephemeral range, so that no connection takes the port before it is used."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_summary(run_dir):
    return json.loads((run_dir / "summary.json").read_text())


class Process(subprocess.Popen):
    """Its standard output and error go to one file, or to a terminal."""

    def __init__(self, command, output_path, terminal=None, **options):
        self._output_path = output_path
        options.setdefault("stdin", subprocess.DEVNULL)
        with output_path.open("wb") as output:
            super().__init__(
                command, stdout=terminal or output, stderr=subprocess.STDOUT, **options
            )

    @property
    def output(self):
        return self._output_path.read_text(errors="replace")

    def expect(self, status):
        """Wait for the end, check it, and return the output."""
        try:
            self.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running:\n{self.output}") from None
        assert self.returncode == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def wait_for(self, text):
        wait_until(lambda: text in self.output or self.poll() is not None, repr(text))
        assert text in self.output, self.output


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self._processes = []
        self._outputs = folder.with_name(f"{folder.name}-output")
        self._outputs.mkdir()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()
                process.wait()

    def config(self, name="experiment.yaml", **sections):
        path = self.folder / name
        path.write_text(yaml.safe_dump(sections, sort_keys=False))
        return path

    def start(self, program, *arguments, env=None, prefix=(), **options):
        output = self._outputs / f"{len(self._processes)}-{Path(program).name}.txt"
        command = [*prefix, BIN / program, *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        process = Process(command, output, cwd=self.folder, env=environment, **options)
        self._processes.append(process)
        return process

    def run(self, program, *arguments, status=0, **options):
        """The output of a command that must end with this status."""
        return self.start(program, *arguments, **options).expect(status)
