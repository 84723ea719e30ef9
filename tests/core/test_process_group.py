"""The Windows form of a process group, on any system, against a model of the kernel's calls."""

import ctypes
import runpy
import sys
from unittest.mock import Mock

import pytest

from lexci.core import process_group

LEADER, BYSTANDER = 40, 44


def windows_group(monkeypatch, alive, assigns):
    """A process's handle is its id here. Ending a process takes it out of `alive`."""
    kernel, in_job = Mock(), set()
    kernel.CreateJobObjectW.return_value = 8
    kernel.OpenProcess = lambda rights, inherit, pid: pid if pid in alive else None
    kernel.AssignProcessToJobObject = lambda job, handle: assigns and in_job.add(handle.value)
    kernel.TerminateJobObject = lambda job, status: alive.difference_update(in_job)
    kernel.TerminateProcess = lambda handle, status: alive.remove(handle.value)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(ctypes, "WinDLL", lambda *_, **__: kernel, raising=False)
        return runpy.run_path(process_group.__file__)["ProcessGroup"]()


@pytest.mark.parametrize("assigns", [True, False])
def test_a_kill_ends_the_leader_even_if_windows_kept_it_out_of_the_job(monkeypatch, assigns):
    alive = {LEADER, BYSTANDER}
    group = windows_group(monkeypatch, alive, assigns)
    group.begin_with(LEADER)
    group.kill(LEADER)
    assert alive == {BYSTANDER}
