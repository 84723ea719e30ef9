"""How a real minion joins, postprocesses and leaves."""

import contextlib
import json
import queue
import subprocess
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from lexci.config.loader import load_config
from lexci.core.job import Assignment, Hello, Relabelling, Report
from lexci.minion.link import connection
from lexci.minion.link.spool import Spool
from lexci.minion.minion import Minion
from lexci.wire.transport import Endpoint
from tests.minion.fakes import Counter, Rig
from tests.processes import PATIENCE, wait_until
from tests.system import scripted_master
from tests.system.scripted_master import MOCK

master, site = scripted_master.master, scripted_master.site

FINAL_GOAL = Relabelling("final", 1)
ENDLESS = {"steps": 10**6, "realtime": {"period": 0.01, "max_overruns": 100}}

STUCK_DISK = """
from lexci.storage import records
def sync(_):
    Path("syncing").touch()
    while not Path("gate-open").exists():
        time.sleep(0.01)
records._sync = sync
"""
LEAPING_CLOCK = """
from lexci.minion import departure
now = lambda: time.monotonic() + 1000 * Path("later").exists()
departure.time = types.SimpleNamespace(monotonic=now)
"""


def planted(lab, code):
    """A postprocessing section that runs the code in the minion's process."""
    head = "import time, types\nfrom pathlib import Path\nstep = lambda episode: episode\n"
    (path := lab.folder / "planted.py").write_text(head + code)
    return {"before": [f"{path}:step"]}


@pytest.fixture
def suspend(monkeypatch):
    """Makes sessions in this process see an hour pass."""
    hours = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * len(hours))
    monkeypatch.setattr(connection, "time", clock)
    return lambda: hours.append(1)


def test_a_minion_with_no_config_waits_for_its_master_and_runs_a_stock_simulator(lab, master):
    master.stop()
    minion = lab.start("lexci-minion", "--master", master.address, "--name", "left")
    minion.wait_for("waiting for a master")
    master.give(3, n_step=2, gamma=0.5)
    master.start()
    episode = master.episodes(3)[0]
    assert psutil.Process(minion.pid).memory_info().rss < 100e6
    master.finish()
    minion.expect(0)
    assert (episode.minion, episode.observations.shape) == ("left", (201, 3))
    assert master.uploads[0].batch.discounts.tolist() == [0.25] * 199 + [0.5]


@pytest.mark.parametrize("name", ["planted:Pendulum-v1", "Fetch.planted", ""])
def test_a_minion_with_no_config_runs_nothing_else_that_a_master_names(lab, master, name):
    (lab.folder / "planted.py").write_text("open('imported', 'w').close()")
    master.simulator_id = name
    lab.run("lexci-minion", "--master", master.address, status=2)
    assert not (lab.folder / "imported").exists() and not master.hellos


@pytest.mark.posix
def test_a_minion_that_waits_for_a_master_can_be_interrupted(lab, master):
    master.stop()
    minion = lab.start("lexci-minion", "--master", master.address)
    minion.wait_for("waiting for a master")
    minion.terminate()
    minion.expect(130)


def test_a_minion_gives_up_a_silent_master_and_dials_again(site, master):
    site.build(simulator=True)
    master.timeout, master.heartbeats = 0.2, False
    site.minion()
    wait_until(lambda: len(master.hellos) > 1)


def test_a_master_that_may_come_back_gets_the_cut_episode_and_is_waited_for(site, master):
    site.build(steps=10**6, realtime={"period": 0.01, "max_overruns": 100})
    master.give()
    site.minion()
    site.wait_for("step")
    master.finish(resumable=True)
    wait_until(lambda: len(master.hellos) == 2)
    assert [episode.cause for episode in master.episodes(1)] == ["stop"]
    master.give(max_steps=2)
    assert len(master.episodes(2)[1]) == 2
    assert site.story == "open safe reset step safe reset step safe"


def test_a_local_minion_stops_safely_when_its_parent_is_gone(site, master, lab):
    site.build(steps=10**6, realtime={"period": 0.01, "max_overruns": 100})
    master.give()
    arguments = [site.config, "--master", master.address, "--arm", "--stop-with-stdin"]
    minion = lab.start("lexci-minion", *arguments, stdin=subprocess.PIPE)
    site.wait_for("step")
    minion.stdin.close()
    minion.expect(130)
    assert site.story == "open safe reset step safe close"


def test_a_stop_reaches_the_bench_while_the_minion_waits_for_its_disk(site, master, lab):
    site.build(**ENDLESS, postprocess=planted(lab, STUCK_DISK))
    master.give()
    minion = site.minion()
    wait_until((lab.folder / "syncing").exists)
    master.finish()
    site.wait_for("safe", 2)
    heard = len(master.reports)
    wait_until(lambda: len(master.reports) > heard + 1)
    assert master.reports[-1].activity != "waiting"  # for the episode is not spooled yet
    site.open_gate()
    minion.expect(0)
    assert [len(episode) for episode in master.episodes(1)] == [site.events.count("step")]


def test_a_slow_safe_state_does_not_use_up_the_patience_for_the_last_upload(site, master, lab):
    site.build({"safe_state 2": "gate"}, **ENDLESS, postprocess=planted(lab, LEAPING_CLOCK))
    master.verdict = None
    master.give()
    minion = site.minion()
    site.wait_for("step")
    master.finish()
    minion.wait_for("the master says")
    site.wait_for("safe_state", 2)
    (lab.folder / "later").touch()
    site.open_gate()
    wait_until(lambda: len(master.attempts) > 2 or minion.poll() is not None)
    master.verdict = scripted_master.pb.VERDICT_STORED
    minion.expect(0)
    assert len(master.uploads) == 1 and not site.spooled


def test_a_job_that_arrives_after_a_suspension_ends_the_session_unheard(master, suspend):
    master.heartbeats = False
    events, hello = queue.SimpleQueue(), Hello("rig", "id", Rig(Counter()).spec)
    link = connection.Connection(Endpoint((master.address,)), hello, Report, events.put)
    with contextlib.closing(link):
        session = events.get(timeout=PATIENCE).session
        suspend()
        session.ask_for_job()
        master.give()
        assert events.get(timeout=PATIENCE) == connection.Lost()


def test_a_job_that_was_heard_just_before_a_suspension_is_not_run(master, suspend, tmp_path):
    class Suspended(Minion):
        def _handle(self, event):
            if isinstance(event, Assignment) and event.job.key.slot == 0:
                suspend()
            super()._handle(event)

    config = load_config({"target": {"gymnasium": "Pendulum-v1"}})
    with contextlib.closing(Spool(tmp_path)) as spool:
        minion = Suspended(config, Endpoint((master.address,)), "rig", spool, hardware=False)
        (thread := threading.Thread(target=minion.run, daemon=True)).start()
        master.give(2)
        master.episodes(1)
        master.finish()
        thread.join(PATIENCE)
    assert [upload.job.key.slot for upload in master.uploads] == [1]


def test_her_on_hardware_asks_the_open_device_between_episodes(site, master):
    site.build(factory="GoalBench")
    master.give(2, relabelling=FINAL_GOAL)
    site.minion()
    master.episodes(2)
    assert site.story == "open safe" + " reset step safe compute_reward" * 2
    batch = master.uploads[0].batch
    assert batch.rewards[batch.relabelled].tolist() == [-1, -1, -1, -1, 0]


@pytest.mark.posix
def test_a_hung_compute_reward_does_not_hang_the_minion_or_lose_the_episode(site, master):
    site.build({"compute_reward": "hang"}, "GoalBench", safety={"reset_timeout_seconds": 3})
    master.give(relabelling=FINAL_GOAL)
    minion = site.minion()
    wait_until(lambda: "compute_reward hung" in master.errors)
    minion.terminate()  # it would wait a while longer for the upload
    minion.expect(1)
    assert len(site.spooled) == 1


def test_a_custom_step_shapes_the_batch_and_the_minion_stays_light(site, master, lab):
    site.build(postprocess={"before": [f"{MOCK}:doubled_rewards"]})
    master.give()
    minion = site.minion()
    assert master.episodes(1)[0].rewards.tolist() == [-1] * 5
    assert master.uploads[0].batch.rewards.tolist() == [-2] * 5
    master.finish()
    minion.expect(0)
    link, control = (
        set(json.loads((lab.folder / f"{side}-modules.json").read_text()))
        for side in ("link", "control")
    )
    assert not (link | control) & {"torch", "ray", "tensorboard"}
    assert {"grpc", "lexci.wire.codec"} <= link - control


def test_when_a_custom_step_fails_the_raw_episodes_are_still_stored(site, master):
    steps = {"before": [f"{MOCK}:broken_step"]}
    site.build(simulator=True, postprocess=steps, safety={"max_faults": 2})
    master.give(2)
    assert "no calibration" in site.minion().expect(1)
    assert ["no calibration" in episode.set_aside for episode in master.episodes(2)] == [True] * 2
    assert "no calibration" in master.errors and master.released == []
