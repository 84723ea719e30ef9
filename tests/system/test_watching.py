"""A run followed through the operator's protocol, as the live page does it."""

import contextlib
import json
import os
import signal
import threading

import numpy as np
import pytest

import lexci
from lexci.app.operating import NoMasterError, Operator
from lexci.app.watching import WatchedRun
from lexci.core.scope import Channel
from lexci.storage.join_file import read_join_file
from lexci.storage.run_files import shared_files
from tests.processes import PATIENCE, free_address, wait_until
from tests.system.scripted_master import MOCK


def answer(call, *arguments):
    with contextlib.suppress(NoMasterError):
        return call(*arguments)
    return None


@contextlib.contextmanager
def following(run):
    """The samples, from a thread that also keeps the copy of the folder up to date."""
    samples, done = [], threading.Event()

    def follow():
        cursor = ""
        while not done.is_set():
            if reading := answer(run.scope, "bench", cursor):
                cursor = reading.cursor
                samples.extend(reading.samples)
            if not answer(run.folder, True):
                done.wait(0.05)

    (thread := threading.Thread(target=follow)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


@pytest.mark.posix
def test_hardware_is_watched_from_elsewhere_through_a_resume_a_latch_and_the_end(lab, monkeypatch):
    monkeypatch.setattr("lexci.app.watching._POLL_SECONDS", PATIENCE)
    (lab.folder / "plan.json").write_text("{}")
    patient = {"step_timeout_seconds": 200, "reset_timeout_seconds": 200}
    address, folder = free_address(), lab.folder / "my run"
    config = lab.config(
        target={"factory": f"{MOCK}:Bench", "max_episode_steps": 50},
        realtime={"period": 0.01, "max_overruns": 10**6},
        safety={**patient, "observation_limits": {0: [None, 19.5]}, "max_faults": 1},
        exploration={"warmup_steps": 10**6},
        validation=None,
        stop={"steps": None},
        fleet={"minions": 0},
        link={"listen": address, "secure": True, "timeout_seconds": PATIENCE},
    )
    master = lab.start("lexci-master", config, "--run-dir", folder)
    master.wait_for(f"lexci ui '{folder}'")
    bench = ("--join", folder / "join.json", "--name", "bench", "--spool", "spool", "--arm")
    minion = lab.start("lexci-minion", config, *bench)
    remote = WatchedRun(Operator(endpoint=read_join_file(folder / "operator.json")))
    with remote, WatchedRun(Operator(folder)) as local, following(remote) as samples:

        def trips():
            return {each.episode_id for each in list(samples) if each.cause == "trip"}

        wait_until(lambda: len(trips()) >= 2, "two trips on the scope")
        assert local.status().run_id == json.loads((folder / "run.json").read_text())["id"]
        assert remote.command("pause", "bench") == ""
        assert [(m.paused, m.has_scope) for m in local.status().minions] == [(True, True)]
        local.command("resume", "bench")
        remote.set_aside([aside := min(trips())], "a loose plug")

        wait_until((folder / "summary.json").exists, "the learner")
        master.send_signal(signal.SIGINT)
        master.expect(130)
        assert answer(remote.status) is None
        assert (local.status().status, local.status().address) == ("interrupted", "")
        before, master = trips(), lab.start("lexci-master", folder / "config.yaml", "--resume")
        wait_until(lambda: len(trips() - before) >= 2, "trips after the resume")

        control = int((lab.folder / "events.txt").read_text().split()[1])
        local.command("pause", None)
        wait_until(lambda: local.status().minions[0].reason == "paused")
        os.kill(control, signal.SIGKILL)
        minion.expect(1)
        (row,) = remote.status().minions
        assert "the control process died" in row.latch and "lexci clear" in row.latch
        assert "the control process died" in row.last_error and row.last_error_time
        wait_until(lambda: remote.scope("bench").state == "absent")

        remote.command("stop", None)
        ended = wait_until(lambda: (s := answer(local.status)) and s.status == "stopped" and s)
        assert ended.doing == "operator"
        master.expect(0)
        names = shared_files(folder)
        assert {"summary.json", "policies/latest.lexci", "episodes/log.episodes"} <= set(names)
        assert {str(f.relative_to(remote.path)) for f in remote.path.rglob("*.*")} == set(names)
        for name in names:
            assert (remote.path / name).read_bytes() == (folder / name).read_bytes(), name
        local.set_aside([later := max(trips() - {aside})], "the pump\nwas off")

    recorded = {e.id: e for e in lexci.load_episodes(folder, include_set_aside=True)}
    reasons = {e.id: e.set_aside for e in recorded.values() if e.set_aside}
    assert reasons == {aside: "a loose plug", later: "the pump was off"}
    assert samples[0].channels[0] == Channel("observation", "observation", high=19.5)
    for each in samples:
        episode, acted = recorded[each.episode_id], each.steps > 0
        assert each.values[:, 0].tolist() == each.steps.tolist()
        applied = episode.actions[each.steps[acted] - 1, 0]
        assert np.array_equal(each.values[acted, 1], applied)
        assert (each.cause, each.detail) in [("", ""), (episode.cause, episode.detail)]
