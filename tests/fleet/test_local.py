import sys

import psutil
import pytest

from lexci.core.errors import LexciError, UsageError
from lexci.fleet.local import LocalFleet
from tests.processes import PATIENCE, WINDOWS, free_address, is_gone, wait_until


def minions_running():
    children = psutil.Process().children()
    return [p for p in children if not is_gone(p) and "lexci.cli.minion" in p.cmdline()]


@pytest.fixture
def start(tmp_path):
    """A fleet whose minions wait for a master that never comes, and its processes."""
    fleets = []

    def start(*arguments, count=1, hardware=False):
        before = minions_running()
        arguments = [*arguments, "--master", free_address()]
        minions = {f"local-{n}": arguments for n in range(1, count + 1)}
        fleets.append(LocalFleet(minions, tmp_path / "minions", hardware))
        return fleets[-1], {p for p in minions_running() if p not in before}

    yield start
    for fleet in fleets:
        fleet.close(0)


def wait_for_exit(process):
    wait_until(lambda: is_gone(process))


def test_closing_ends_every_minion_and_kills_a_frozen_one(start):
    fleet, processes = start(count=2)
    next(iter(processes)).suspend()
    fleet.close(0.1)
    assert len(processes) == 2 and not any(process.is_running() for process in processes)


def test_a_minion_that_is_asked_to_stop_needs_no_kill(start, monkeypatch):
    fleet, (process,) = start()
    monkeypatch.setattr("subprocess.Popen.kill", lambda self: statuses.append(self.returncode))
    statuses = []
    fleet.close(PATIENCE)
    assert statuses == [130] and not process.is_running()


def test_a_killed_minion_of_hardware_is_not_started_again(start):
    fleet, (process,) = start(hardware=True)
    process.kill()
    wait_for_exit(process)
    with pytest.raises(LexciError, match=r"local-1 ended with status (-9|15)"):
        fleet.check(others_connected=False)


def test_what_a_killed_simulator_has_started_ends_too(start, tmp_path):
    solver = f"import os, time; print(os.getpid(), flush=True); time.sleep({PATIENCE * 2})"
    command, log = [sys.executable, "-c", solver], tmp_path / "minions/local-1.log"
    (tmp_path / "plant.py").write_text(f"import subprocess\nsubprocess.run({command!r})\n")
    (config := tmp_path / "plant.yaml").write_text(
        "target: {factory: ./plant.py:make, simulator: true}"
    )
    fleet, _ = start(str(config))
    pid = int(wait_until(lambda: log.read_text().endswith("\n") and log.read_text()))
    fleet.close(0)
    wait_for_exit(pid)


def test_a_killed_simulator_is_started_again(start, tmp_path):
    fleet, (process,) = start()
    wait_until(lambda: "waiting for a master" in (tmp_path / "minions/local-1.log").read_text())
    if WINDOWS:  # with status 1, as taskkill gives and as a failure has too; Wine's gives 0
        import _winapi

        _winapi.TerminateProcess(_winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, 0, process.pid), 1)
    else:
        process.kill()
    wait_for_exit(process)
    wait_until(lambda: fleet.check(others_connected=False) or minions_running())


def test_the_last_minions_error_ends_the_run_only_when_nobody_else_works(start, tmp_path):
    fleet, (process,) = start(str(tmp_path / "missing.yaml"))
    wait_for_exit(process)
    fleet.check(others_connected=True)
    with pytest.raises(UsageError, match=r"missing\.yaml"):
        fleet.check(others_connected=False)
