"""The C++ stub, copied and built as a user does, against a real master."""

import json
import signal
from contextlib import closing

import gymnasium
import numpy as np
import pytest

import lexci
from benchmarks.harness.proxy import Proxy
from lexci.master.serving.credentials import run_credentials
from tests import cpp_minion
from tests.processes import free_address, read_summary, wait_until
from tests.system.watching import training_episodes

SHORT = {
    "target": {"gymnasium": "Pendulum-v1"},
    "training": {"updates_per_step": 0},
    "validation": None,
    "fleet": {"minions": 0},
}


@pytest.fixture
def built(tmp_path_factory):
    return cpp_minion.build(tmp_path_factory)


def start_master(lab, config, address, *flags):
    master = lab.start("lexci-master", config, "--run-dir", "run", "--listen", address, *flags)
    master.wait_for("listening on")
    return master


def test_it_trains_the_pendulum_over_tls_and_only_with_the_right_join_file(lab, built):
    minion, address, run = built[0], free_address(), lab.folder / "run"
    master = start_master(lab, "pendulum", address, "--minions", 0, "--set", "link.secure=true")
    join, other = json.loads((run / "join.json").read_text()), run_credentials(lab.folder / "other")
    for change, message in [
        ({"token": other.minion_token}, "the token is missing or wrong"),
        ({"certificate": other.certificate}, "cannot join the master"),
        ({"certificate": ""}, "no certificate"),
        ({"lexci_join": 2}, "no join file of version 1"),
    ]:
        (lab.folder / "join.json").write_text(json.dumps(join | change))
        output = lab.run(minion, "--join", "join.json", status=2)
        assert message in output and join["token"] not in output

    (lab.folder / "join.json").write_text(json.dumps(join), "utf-16")
    assert "the run is finished" in lab.run(minion, "--join", "join.json")
    master.expect(0)
    summary = read_summary(run)
    assert summary["stop_reason"] == "validation_return"
    assert summary["best_validation_return"] >= -200
    assert sum(summary["bench_hours"].values()) > 0
    assert not list(lab.folder.glob("spool/*.upload*"))

    # Gymnasium's pendulum moves in the same way, and NumPy's policy acts in the same way.
    policy, plant = lexci.load_policy(run), gymnasium.make("Pendulum-v1").unwrapped
    episode = lexci.load_episodes(run)[-1]
    assert (episode.kind, episode.policy_version, len(episode)) == (
        "validation",
        policy.version,
        200,
    )
    for step, (cos, sin, speed) in enumerate(episode.observations[:-1]):
        action, plant.state = episode.actions[step], np.array([np.arctan2(sin, cos), speed], float)
        observation, reward, *_ = plant.step(action)
        np.testing.assert_allclose(action, policy.act([cos, sin, speed]), rtol=0, atol=4e-5)
        np.testing.assert_allclose(episode.observations[step + 1], observation, atol=1e-4)
        assert episode.rewards[step] == pytest.approx(reward, abs=1e-4)


def test_a_fault_a_trip_and_a_signal_each_end_in_the_safe_state_with_their_steps_kept(lab, built):
    address = free_address()
    config = lab.config(**{**SHORT, "target": None}, stop={"steps": None})
    assert "the first minion brings its own" in lab.run("lexci", "check", config)
    master = start_master(lab, config, address)
    minion = lab.start(built[1], "--master", address)
    wait_until((lab.folder / "waiting").exists)
    assert "another minion is using" in lab.run(built[1], "--master", address, status=2)
    minion.send_signal(signal.SIGINT)
    (lab.folder / "go").touch()
    minion.expect(130)
    lab.run("lexci", "stop", "run")
    assert "cpp: the encoder is unplugged" in master.expect(0)

    episodes = training_episodes(lab.folder / "run")
    endings = [(len(episode), episode.cause, episode.terminated) for episode in episodes]
    assert endings == [(3, "fault", False), (5, "trip", True), (6, "stop", False)]
    assert episodes[1].penalty == pytest.approx(1 / (1 - 0.98) + 1)
    assert (lab.folder / "safe").read_text() == "0123"


def test_an_episode_outlives_a_lost_acknowledgement_and_a_kill_and_is_stored_once(lab, built):
    address, run = free_address(), lab.folder / "run"
    config = lab.config(**SHORT, stop={"steps": 400}, link={"timeout_seconds": 3})
    master = start_master(lab, config, address)
    with closing(Proxy(lambda: address)) as link:
        minion = lab.start(built[1], "--master", link.address)
        wait_until((lab.folder / "waiting").exists)
        link.drop("master")
        (lab.folder / "go").touch()
        minion.wait_for("will be sent again")
        minion.kill()
        minion.wait()
        [spooled] = lab.folder.glob("spool/*.upload")

    lab.run(built[0], "--master", address)
    master.expect(0)
    ids = [episode.id for episode in training_episodes(run)]
    assert ids.count(spooled.stem) == 1 and len(set(ids)) == len(ids)
    assert not spooled.exists()


def test_it_waits_through_a_resume_and_is_refused_by_a_run_on_another_target(lab, built):
    address, run = free_address(), lab.folder / "run"
    master = start_master(lab, lab.config(**SHORT, stop={"steps": None}), address)
    minion = lab.start(built[0], "--master", address)
    wait_until(lambda: len(lexci.load_episodes(run)) > 1)
    master.send_signal(signal.SIGINT)
    master.expect(130)
    steps = read_summary(run)["steps"] + 250
    start_master(
        lab, run / "config.yaml", address, "--resume", "--set", f"stop.steps={steps}"
    ).expect(0)
    assert minion.expect(0).count("joined the master") >= 2
    assert read_summary(run)["steps"] >= steps

    run.rename(lab.folder / "first")
    start_master(lab, "oven", address, "--minions", 0)
    assert "the target differs" in lab.run(built[0], "--master", address, status=2)
