"""One fault suite for every kind of signal plant, each against a server in another process."""

import itertools
import re
import time

import numpy as np
import pytest

from benchmarks.plants.protocols.server import SAFE, SERVERS, server_class
from lexci.app.live_signals import problems, read_live
from lexci.config.loader import load_config
from lexci.core.errors import DataError
from lexci.targets.opening import find_target
from lexci.targets.signals import connection, hardware
from tests.minion.fakes import Rig, make_job
from tests.processes import wait_until
from tests.programs import skip_without

pytestmark = pytest.mark.posix
REALTIME = {"period": 0.01, "max_overruns": 100}
PATIENT = 30  # seconds, so that a loaded machine does not pass for a silent plant
GOOD_STEPS = 5


@pytest.fixture(scope="module", params=SERVERS)
def shared_server(request, tmp_path_factory):
    kind = server_class(request.param)
    skip_without(kind.missing())
    return kind(tmp_path_factory.mktemp(request.param))


@pytest.fixture
def server(shared_server):
    shared_server.start()
    yield shared_server
    shared_server.kill()


@pytest.fixture
def answering_server(shared_server, request):
    if not shared_server.has_error_replies:
        pytest.skip("this protocol has no error replies")
    return request.getfixturevalue("server")


def config_of(server, stale_seconds=PATIENT):
    return load_config({"target": server.target(stale_seconds=stale_seconds), "realtime": REALTIME})


def is_safe(server):
    return {name: server.values()[name] for name in SAFE} == pytest.approx(SAFE)


def run_into(server, harm, mend=lambda: None, stale_seconds=PATIENT):
    """The minion's own loop runs an episode, and `harm` comes in the middle of it.

    `mend` comes when the episode has ended, before lexci tries for the safe state. Whatever the
    fault is, it must name the plant, and the steps before it must be kept. Returns the fault.
    """
    config = config_of(server, stale_seconds)
    target, steps, mends = find_target(config)(), itertools.count(), []
    safe_state = target.safe_state

    def hook(observation, action):
        if next(steps) == GOOD_STEPS:
            wait_until(lambda: server.values()["enable"])
            harm()
            mends.append(mend)
        return np.array([40.0])

    target.safe_state = lambda: (mends and mends.pop()(), safe_state())
    rig = Rig(target, hardware=True, hook=hook, steps=10**4, realtime=REALTIME)
    (episode,) = rig.run(make_job())
    assert (episode.cause, episode.terminated) == ("fault", False)
    assert config.target.address in episode.detail
    assert len(episode) >= GOOD_STEPS and set(episode.actions.ravel()) == {40}
    return episode, rig.fault


def test_a_frozen_server_is_a_fault_and_gets_the_safe_state_when_it_is_back(server):
    _, fault = run_into(server, server.freeze, server.thaw, stale_seconds=1)
    assert not fault.fatal
    wait_until(lambda: is_safe(server))


def test_a_restart_between_two_steps_is_a_fault_and_the_new_server_gets_the_safe_state(server):
    _, fault = run_into(server, lambda: (server.kill(), server.start()), stale_seconds=2)
    assert not fault.fatal
    wait_until(lambda: is_safe(server))


def test_a_restart_at_rest_gets_the_safe_state_unasked_and_bars_the_next_reset(server, monkeypatch):
    monkeypatch.setattr(connection, "_RECONNECT_PAUSE", 0.05)
    config = config_of(server, stale_seconds=2)
    with find_target(config)() as target:
        wait_until(lambda: is_safe(server))
        server.kill()
        server.start()
        wait_until(lambda: is_safe(server))
        with pytest.raises(DataError, match=re.escape(config.target.address)):
            target.reset()


def test_a_server_that_stays_unplugged_latches(server, monkeypatch):
    monkeypatch.setattr(hardware, "_REOPEN_SECONDS", 0.1)
    _, fault = run_into(server, server.kill, stale_seconds=2)
    assert fault.fatal and "did not come back" in fault.message


def test_an_error_reply_to_a_read_names_the_signal(answering_server):
    server = answering_server
    episode, fault = run_into(server, lambda: server.refuse("flow"))
    assert "flow" in episode.detail and not fault.fatal
    assert is_safe(server)


def test_a_partial_write_is_followed_by_the_whole_safe_state(answering_server):
    server = answering_server
    episode, fault = run_into(server, lambda: server.refuse("valve"), lambda: server.refuse(None))
    assert "valve" in episode.detail and not fault.fatal
    assert len(episode) == GOOD_STEPS and is_safe(server)


def test_a_refused_safe_value_latches_and_stops_the_heartbeat_but_the_rest_arrives(
    answering_server, monkeypatch
):
    server, before = answering_server, {}
    monkeypatch.setattr(hardware, "_REOPEN_SECONDS", 0.3)
    _, fault = run_into(server, lambda: (before.update(server.values()), server.refuse("valve")))
    assert fault.fatal and "valve" in fault.message
    after = server.values()
    assert (after["valve"], after["enable"]) == (pytest.approx(40), 0)
    assert after["heartbeat"] - before["heartbeat"] <= 1


def test_a_plant_that_refuses_its_first_safe_state_does_not_open(answering_server):
    answering_server.refuse("valve")
    with pytest.raises(DataError, match="valve"):
        find_target(config_of(answering_server))()


def test_the_heartbeat_counts_at_rest_and_with_each_step_but_not_while_the_loop_hangs(server):
    with find_target(config_of(server))() as target:
        wait_until(lambda: server.values()["heartbeat"] > 2)
        target.reset()
        beats = []
        for valve in (20, 30, 40):
            target.step(np.array([float(valve)]))
            wait_until(lambda valve=valve: server.values()["valve"] == pytest.approx(valve))
            time.sleep(0.05)  # five cycles
            beats.append(server.values()["heartbeat"])
        wait_until(lambda: target.step(np.array([40.0]))[0][0] == pytest.approx(80))
    assert np.diff(beats).tolist() == [1, 1]


def test_a_read_only_check_shows_live_values_and_writes_nothing(server):
    with server.bare() as step:
        step(21.0, 1, 77)
        wait_until(lambda: step(21.0, 1, 77) == pytest.approx(42))
    found = read_live(config_of(server), reads=3)
    (flow,) = (sighting for sighting in found.sightings if sighting.quantity.name == "flow")
    assert (flow.value, flow.quantity.unit, problems(found)) == (pytest.approx(42), "l/min", [])
    assert len(flow.round_trips) == 3 or len(flow.arrivals) > 1
    assert server.values() == pytest.approx({"valve": 21, "enable": 1, "heartbeat": 77})
