"""Nothing lost: a real minion whose master, link or own process fails."""

import os
import signal
import subprocess

import pytest

import lexci
from lexci.storage.episodes import read_uploads
from lexci.storage.files import hold_lock
from lexci.wire.v1 import minion_pb2 as pb
from tests.processes import wait_until
from tests.system import scripted_master

master, site = scripted_master.master, scripted_master.site


def journalled_steps(site):
    journals = site.spool.glob("*/journal")
    return sum(len(upload.episode) for path in journals for _, upload in read_uploads(path))


@pytest.mark.parametrize("whom", ["minion", pytest.param("group", marks=pytest.mark.posix), "all"])
def test_a_killed_minion_leaves_the_bench_safe_and_its_steps_come_back(site, master, whom):
    site.build({"step 4": "slow", "step 5": "gate"}, steps=10**6)
    master.give()
    minion = site.minion(start_new_session=True)
    wait_until(lambda: journalled_steps(site) == 4)
    link, control, standby = site.processes()
    if whom == "group":
        os.killpg(minion.pid, signal.SIGKILL)
    for process in {"minion": [link], "group": [], "all": [standby, link, control]}[whom]:
        process.kill()
    minion.wait()
    if whom != "all":
        site.open_gate()
        site.wait_for("close")
        assert site.story == "open safe reset step safe close"
    steps = 4 if whom == "all" else len(site.details("step"))

    site.minion()
    (episode,) = master.episodes(1)
    assert episode.observations.ravel().tolist() == list(range(steps + 1))
    assert episode.truncated and not master.uploads[0].completes_job
    assert master.uploads[0].batch.discounts.min() > 0
    assert master.hellos[0].identity == master.hellos[1].identity


def test_an_episode_that_a_frozen_minion_never_got_outlasts_its_kill(site, master):
    site.build({"step 7": "slow", "step 8": "gate"})
    master.give(2)
    minion = site.minion()
    site.wait_for("step", 8)
    wait_until(lambda: master.uploads and not site.spooled and journalled_steps(site) >= 2)
    link = site.processes()[0]
    link.suspend()
    site.open_gate()
    site.wait_for("safe", 3)
    link.kill()
    minion.wait()

    minion = site.minion()
    master.episodes(2)
    master.finish()
    minion.expect(0)
    name = master.hellos[0].name
    assert [(len(e), e.cause, e.minion) for e in master.episodes(2)] == [(5, "", name)] * 2


def test_a_local_minion_waits_for_its_predecessor_and_can_be_stopped_meanwhile(site, master, lab):
    site.build(simulator=True)
    arguments = [site.config, "--master", master.address, "--spool", site.spool]
    site.spool.mkdir()
    lock = hold_lock(site.spool / "lock", "")
    stopped, patient = (
        lab.start("lexci-minion", *arguments, "--stop-with-stdin", stdin=subprocess.PIPE)
        for _ in range(2)
    )
    with stopped.stdin:
        stopped.wait_for("waiting up to 1630 s for the spool")
    stopped.expect(130)
    with patient.stdin:
        patient.wait_for("waiting up to")
        lock.release()
        patient.wait_for("joined")


def test_without_a_link_the_minion_finishes_its_episode_and_holds(site, master):
    site.build({"step 2": "gate"})
    master.give(2)
    minion = site.minion()
    site.wait_for("step", 2)
    master.stop()
    minion.wait_for("waiting for a master")
    site.open_gate()
    wait_until(lambda: site.spooled)
    assert site.story == "open safe reset step safe"
    master.start()
    assert [(len(e), e.cause) for e in master.episodes(2)] == [(5, ""), (5, "")]
    wait_until(lambda: not site.spooled)


def test_an_episode_stays_until_it_is_acknowledged_also_across_a_restart(site, master):
    site.build(simulator=True)
    master.verdict = None
    master.give(5)
    minion = site.minion()
    wait_until(lambda: any("disk is full" in r.reason and r.spooled == 2 for r in master.reports))
    wait_until(lambda: len(site.spooled) == 2)
    minion.kill()
    minion.wait()
    assert site.events.count("reset") == 2
    master.verdict = pb.VERDICT_STORED
    site.minion()
    assert master.episodes(5)[0].id == master.attempts[0].episode.id
    assert [upload.job.key.slot for upload in master.uploads] == [0, 1, 2, 3, 4]


def test_a_spool_never_leaks_into_another_run_and_can_be_imported(site, master, lab):
    site.build(simulator=True)
    master.verdict = None
    master.give()
    minion = site.minion()
    orphan = wait_until(lambda: master.attempts)[0].episode.id
    master.stop()
    master.run_id, master.verdict = "two", pb.VERDICT_STORED
    master.start()
    minion.wait_for("lexci import")
    master.give()
    assert orphan not in [episode.id for episode in master.episodes(1)]
    master.finish()
    minion.expect(0)
    assert master.reports[-1].kept_aside == 1
    lab.run("lexci", "import", site.spool, "--out", "data")
    assert [episode.id for episode in lexci.load_episodes(lab.folder / "data")] == [orphan]


def test_a_refused_episode_is_kept_aside_and_the_next_one_goes(site, master):
    site.build(simulator=True)
    master.verdict = pb.VERDICT_REFUSED
    master.give()
    site.minion()
    wait_until(lambda: master.released == [0] and "refused an episode" in master.errors)
    master.verdict = pb.VERDICT_STORED
    master.give()
    master.episodes(1)
    (kept,) = lexci.load_episodes(site.spool / "aside")
    assert kept.id == master.attempts[0].episode.id


def test_with_no_room_to_spool_the_bench_holds_and_loses_nothing(site, master):
    site.build()
    minion = site.minion()
    minion.wait_for("joined")
    (site.spool / "run-one").touch()  # where its folder should go
    master.verdict = None
    master.give(2)
    wait_until(lambda: "the bench holds: cannot spool" in master.errors)
    assert site.story == "open safe reset step safe"
    (site.spool / "run-one").unlink()
    master.verdict = pb.VERDICT_STORED
    assert [len(episode) for episode in master.episodes(2)] == [5, 5]
