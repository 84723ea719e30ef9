import asyncio

from lexci.master.operator_service import OperatorService
from lexci.master.status import StatusMaker
from lexci.wire.v1 import operator_pb2 as pb


def test_a_run_whose_last_minion_is_stopped_says_why_it_waits(start, caplog):
    rig = start()
    status = StatusMaker(rig.config, rig.path, "", rig.board, rig.roster, rig.intake)
    service = OperatorService(rig.board, rig.roster, rig.episodes, status.now, None, None)
    minions = [rig.add(name) for name in "ab"]

    def stop(name):
        asyncio.run(service.Command(pb.CommandRequest(verb=pb.VERB_STOP, minion=name), None))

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
