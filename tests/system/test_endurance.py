"""Short forms of the benchmarks. Their timings are computed here, but never judged."""

from dataclasses import replace

import pytest

from benchmarks.harness.lab import Lab
from benchmarks.reliability import crowd, faults, soak
from benchmarks.speed import ingest, realtime


@pytest.fixture
def bench_lab():
    with Lab() as lab:
        yield lab


def test_faults_of_every_kind_lose_no_finished_episode_and_store_none_twice(bench_lab):
    # On a busy machine, a minion may take much longer to get an episode into its spool.
    result = faults.measure(bench_lab, replace(faults.SHORT, window_seconds=0.25))

    assert result["faults that hit"] == faults.SHORT.faults, result.details
    assert len(result.details["hits"]) == 7
    assert result["finished episodes"] >= faults.SHORT.faults
    assert result["lost otherwise"] == 0, result.details
    assert result["stored twice"] == 0


def test_two_hundred_minions_work_for_one_master_at_once(bench_lab):
    result = crowd.measure(bench_lab, crowd.Size(minions=200, processes=2, episodes=2))

    assert result["minions connected at the end"] == 200
    assert result["minions with each episode stored once"] == 200


def test_acknowledged_episodes_outlive_a_killed_master(bench_lab):
    result = ingest.measure(bench_lab, ingest.SHORT)

    assert result["acknowledged episodes that are missing"] == 0


def test_a_kilohertz_loop_uploads_fragments_and_swaps_policies_as_it_runs(bench_lab):
    result = realtime.measure(
        bench_lab, replace(realtime.SHORT, episode_steps=None, fragment_steps=500)
    )

    (turn,) = result.details["fragments"]
    assert turn["swaps"] >= 1
    assert turn["uploads"] > turn["episodes"], "the plant was reset after every fragment"


def test_replay_and_checkpoints_stop_growing_and_the_run_resumes(bench_lab):
    result = soak.measure(bench_lab, replace(soak.SHORT, filled_rows=0))

    assert result["rows in replay memory"] == soak.SHORT.capacity
    assert result["kB of a checkpoint, late over early"] < 1.003
    assert result["MB of the master, late over early"] < 1.1
