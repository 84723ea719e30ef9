import asyncio
from types import SimpleNamespace

import pytest

from lexci.app.operating import Operator
from lexci.core.errors import UsageError
from lexci.master.serving.commands import Commands, StopRequest
from lexci.master.serving.operator_service import OperatorService
from lexci.master.serving.status import StatusMaker
from tests.master.rig import disk_full_at


def commands_of(rig):
    return Commands(rig.board, rig.roster, rig.folder, StopRequest(rig.board))


def test_a_minion_that_has_left_can_be_paused_but_not_stopped_and_stays_paused(start):
    rig = start()
    rig.add("a").die()
    with pytest.raises(UsageError, match="no minion named a is connected"):
        commands_of(rig).stop("a")
    assert commands_of(rig).pause(True, "a") == ""
    commands_of(resumed := start())
    assert resumed.board.pauses() == ["a"]


def test_a_run_whose_last_minion_is_stopped_says_why_it_waits(start, caplog):
    rig = start()
    status = StatusMaker(rig.config, rig.path, "", rig.board, rig.roster, rig.intake)
    stop = commands_of(rig).stop
    minions = [rig.add(name) for name in "ab"]

    stop("a")
    assert "no minion is left" not in caplog.text
    stop("b")  # while the first is still leaving
    assert "no minion is left" in caplog.text
    for minion in minions:
        minion.die()
    assert status.now().doing == "waiting for a minion, since the operator has stopped the last"
    assert {(row.activity, row.reason) for row in status.now().minions} == {
        ("gone", "stopped by the operator")
    }
    rig.add("a").die()
    assert status.now().doing == "waiting for a minion"
    assert [row.reason for row in status.now().minions] == ["", "stopped by the operator"]


@pytest.mark.parametrize(("seconds", "left"), [(None, 30), (1020, 10)])
@pytest.mark.parametrize("standstill", ["the run's pause", "the minion's pause", "no minion"])
def test_a_standstill_uses_up_the_time_limit_and_leaves_the_pace_alone(
    start, monkeypatch, standstill, seconds, left
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in ("scheduling.stopwatch", "serving.status", "run"):
        monkeypatch.setattr(f"lexci.master.{module}.time", clock)
    rig = start(stop={"steps": 400, "seconds": seconds})
    status = StatusMaker(rig.config, rig.path, "", rig.board, rig.roster, rig.intake)
    status.watch(rig.run, rig.schedule)
    minion = rig.add("a")
    clock.now += 4
    if standstill == "no minion":
        minion.die()
    else:
        rig.board.pause(True, "a" if standstill == "the minion's pause" else None)
    clock.now += 1000
    rig.board.pause(False)
    rig.add("b")
    clock.now += 6
    rig.run.progress.steps = 100  # a quarter, in 10 s of work
    assert status.now().seconds_left == pytest.approx(left)


def test_a_pause_on_a_full_disk_holds_and_warns_but_does_not_fail(start, caplog, monkeypatch):
    rig = start()
    service = OperatorService("run", commands_of(rig), None, None, None)

    def call(operator, method, request):
        with disk_full_at(0):
            return asyncio.run(service.Command(request, None))

    monkeypatch.setattr(Operator, "_call", call)
    Operator(rig.path).command("pause", None)
    assert rig.board.paused
    assert caplog.records[-1].name == "lexci.app.operating"
    assert "a restart of the master would undo it" in caplog.records[-1].getMessage()
