import contextlib

import psutil
import pytest

from lexci.core.errors import LexciError, UsageError
from lexci.fleet.local import LocalFleet
from tests.processes import PATIENCE, free_address, wait_until


@pytest.fixture
def start(tmp_path):
    """A fleet whose minions wait for a master that never comes, and its processes."""
    fleets = []

    def start(*arguments, count=1, hardware=False):
        before = set(psutil.Process().children())
        arguments = [*arguments, "--master", free_address()]
        minions = {f"local-{n}": arguments for n in range(1, count + 1)}
        fleets.append(LocalFleet(minions, tmp_path / "minions", hardware))
        return fleets[-1], set(psutil.Process().children()) - before

    yield start
    for fleet in fleets:
        fleet.close(0)


def wait_for_exit(process):
    wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE)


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
    with pytest.raises(LexciError, match="local-1 ended with status -9"):
        fleet.check(others_connected=False)


def test_what_a_killed_simulator_has_started_ends_too(start, tmp_path):
    (tmp_path / "plant.py").write_text("import subprocess\nsubprocess.run(['sleep', '600'])\n")
    (config := tmp_path / "plant.yaml").write_text(
        "target: {factory: ./plant.py:make, simulator: true}"
    )
    fleet, (process,) = start(str(config))
    (solver,) = wait_until(lambda: [p for p in process.children() if p.name() == "sleep"])
    fleet.close(0)
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for_exit(solver)


def test_the_last_minions_error_ends_the_run_only_when_nobody_else_works(start, tmp_path):
    fleet, (process,) = start(str(tmp_path / "missing.yaml"))
    wait_for_exit(process)
    fleet.check(others_connected=True)
    with pytest.raises(UsageError, match=r"missing\.yaml"):
        fleet.check(others_connected=False)
