import pytest

from lexci.core.job import Assignment, Finish, Hello, Job, JobKey
from lexci.master.scheduling.board import Board, NoSeatError, Seat
from tests.master.rig import SPEC, FakeLearner


def sit(board, name, identity="one"):
    heard = []
    seat = Seat(Hello(name, identity, SPEC), heard.append)
    board.join(seat)
    board.ready(seat)
    return seat, heard


def jobs(count):
    policy = FakeLearner().policy()
    return [Assignment(Job(JobKey("training", 0, slot), slot), policy) for slot in range(count)]


def test_a_name_is_refused_to_another_minion_and_given_back_to_its_owner():
    board, posted = Board(), jobs(1)
    board.post(posted)
    old, heard_by_old = sit(board, "a")
    with pytest.raises(NoSeatError, match="a minion named a is connected"):
        sit(board, "a", identity="another")
    _, heard = sit(board, "a")
    board.leave(old)
    assert (heard_by_old, heard) == ([*posted, None], posted)
    assert board.running_jobs() == {"a": 1}


def test_a_stop_that_was_lost_with_the_link_is_said_again_but_not_to_a_restarted_minion():
    board, stop, heard = Board(), Finish("stopped"), []

    def join(process):
        board.join(seat := Seat(Hello("a", "one", SPEC, process=process), heard.append))
        return seat

    seat = join("first")
    board.finish(stop, "a")
    board.leave(seat)
    board.leave(join("first"))
    assert heard == [stop, stop]
    join("second")
    assert heard == [stop, stop]


def test_there_is_a_limit_to_the_seats(monkeypatch):
    monkeypatch.setattr("lexci.core.limits.MINIONS", 1)
    sit(board := Board(), "a")
    with pytest.raises(NoSeatError, match="limit of 1 minions"):
        sit(board, "b")


def test_a_paused_minion_stays_paused_over_a_reconnect_while_others_work():
    board, posted = Board(), jobs(3)
    board.pause(True, "a")
    board.leave(sit(board, "a")[0])
    (_, a), (_, b) = sit(board, "a"), sit(board, "b")
    board.post(posted)
    assert (a, b) == ([], posted[:1])
    board.pause(False)
    assert a == posted[1:2]


def test_a_paused_or_draining_run_hands_out_nothing():
    board, posted = Board(), jobs(2)
    board.pause(True)
    board.post(posted)
    seat, heard = sit(board, "a")
    assert heard == []
    board.pause(False)
    board.drain()
    board.ready(seat)
    assert heard == posted[:1]


def test_a_minion_that_joins_a_finished_run_is_told_so():
    board = Board()
    board.post(jobs(1))
    board.finish(Finish("done"))
    assert sit(board, "a")[1] == [Finish("done")]


def test_a_minion_that_asks_without_answering_cannot_pile_up_jobs():
    board = Board()
    board.post(jobs(100))
    seat, heard = sit(board, "a")
    for _ in range(100):
        board.ready(seat)
    assert len(heard) == 8
    board.release(seat, heard[0].job.key)
    assert len(heard) == 9


def test_once_hardware_has_joined_no_simulator_validates():
    board, policy = Board(), FakeLearner().policy()
    bench = Seat(Hello("bench", "one", SPEC, hardware=True), (at_bench := []).append)
    board.join(bench)
    _, at_simulator = sit(board, "simulator")
    posted = [Assignment(Job(JobKey("validation", 1, 0), 0), policy)]
    board.post(posted)
    assert at_simulator == []
    training = jobs(1)
    board.offer(lambda *_: training[0])
    board.ready(bench)
    assert (at_bench, at_simulator) == (posted, training)


def test_only_the_chosen_sources_validate_even_beside_hardware():
    board, policy = Board(validating=["ray"]), FakeLearner().policy()
    heard = {"rig": [], "ray": []}
    rig = Seat(Hello("a", "", SPEC, hardware=True, source="rig"), heard["rig"].append)
    board.join(rig)
    board.ready(rig)
    board.post([job := Assignment(Job(JobKey("validation", 1, 0), 0), policy)])
    assert not board.validators()
    board.join(ray := Seat(Hello("b", "", SPEC, source="ray"), heard["ray"].append))
    board.ready(ray)
    assert heard == {"rig": [], "ray": [job]} and board.validators()


def test_a_minions_own_parameters_reach_its_training_jobs_and_do_not_stick_to_them():
    board, policy = Board(parameters={"a": {"mass": 2.0}}), FakeLearner().policy()
    shared = {"mass": 1.0, "load": 3.0}
    board.post(
        Assignment(Job(JobKey(kind, 0, 0), 0, parameters=shared), policy)
        for kind in ("training", "validation")
    )
    a, heard_by_a = sit(board, "a")
    board.ready(a)
    assert [h.job.parameters for h in heard_by_a] == [{"mass": 2.0, "load": 3.0}, shared]
    board.leave(a)
    assert [h.job.parameters for h in sit(board, "b")[1]] == [shared]
