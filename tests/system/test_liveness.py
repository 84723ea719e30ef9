import asyncio
import signal
import threading
import time

import pytest

import lexci
from lexci.core.errors import UsageError
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.master.serving.minion_service import MinionService
from lexci.storage.episode_log import EpisodeLog
from lexci.wire.session_codec import encode_hello
from lexci.wire.transport import Endpoint, grpc, open_channel
from lexci.wire.v1 import minion_pb2, minion_pb2_grpc
from tests.processes import free_address, read_summary, wait_until
from tests.system.gated_plant import Gate, Plant, experiment
from tests.system.watching import children, present, status_when, training_episodes


def test_with_more_frozen_minions_than_threads_a_new_one_joins_and_works(lab):
    address, run_dir, thawed = free_address(), lab.folder / "run", threading.Event()
    link = {"listen": address, "timeout_seconds": 3600}
    config = experiment(lab, link=link, stop={"steps": None})
    master = lab.start("lexci-master", config, "--run-dir", run_dir, "--minions", 0)
    master.wait_for("listening")
    plant = Plant(lab.folder)
    spec = Spec.from_spaces(plant.observation_space, plant.action_space)

    def hello_then_silence(name):
        yield minion_pb2.JoinRequest(hello=encode_hello(Hello(name, name, spec)))
        thawed.wait()

    with open_channel(Endpoint((address,)), address) as channel:
        stub = minion_pb2_grpc.MinionServiceStub(channel)
        try:
            frozen = [stub.Join(hello_then_silence(f"frozen-{n}")) for n in range(80)]
            status_when(master, run_dir, lambda status: len(present(status)) == len(frozen))
            minion = lab.start("lexci-minion", config, "--name", "new")
            status = status_when(master, run_dir, lambda status: status.cycles >= 2)
            assert len(present(status)) == 81
        finally:
            thawed.set()

    twin = lab.run("lexci-minion", config, "--name", "new", "--spool", "twin", status=2)
    assert "a minion named new is connected" in twin
    other = lab.run("lexci-minion", config, "--set", "target.kwargs.high=2", status=2)
    assert "action.high is [2.], not [1.]" in other
    lab.run("lexci", "stop", run_dir)
    master.expect(0)
    minion.expect(0)


def test_the_job_of_a_frozen_minion_goes_to_another_and_a_killed_one_comes_back(lab):
    run_dir, gate = lab.folder / "run", Gate(lab.folder)
    link = {"listen": "127.0.0.1:0", "timeout_seconds": 3}
    config = experiment(lab, link=link, stop={"steps": None})
    gate.prolong(True)
    master = lab.start("lexci-master", config, "--run-dir", run_dir)
    wait_until(lambda: gate.count("prolonged") or master.poll() is not None)
    (local,) = children(master)
    local.send_signal(signal.SIGSTOP)
    gate.prolong(False)
    outside = lab.start("lexci-minion", config, "--join", run_dir / "join.json", "--name", "b")
    status_when(master, run_dir, lambda status: status.cycles >= 1)
    assert "local-1 has been silent for 3 s" in master.output

    local.kill()
    status_when(master, run_dir, lambda s: any(m.steps for m in s.minions if m.name == "local-1"))
    assert "local-1 was killed by signal 9 and is started again" in master.output
    outside.kill()


def test_with_a_slow_disk_and_dropped_acknowledgements_each_episode_is_stored_once(
    lab, monkeypatch
):
    store, append, writes = MinionService.Store, EpisodeLog.append, {}

    async def store_unanswered_at_first(self, request, context):
        if (id_ := request.upload.episode.id) not in writes:
            writes[id_] = asyncio.create_task(store(self, request, context))
            await context.abort(grpc.StatusCode.UNAVAILABLE, "dropped")
        return await store(self, request, context)

    def append_slowly(self, *upload):
        time.sleep(0.3)
        return append(self, *upload)

    monkeypatch.setattr(MinionService, "Store", store_unanswered_at_first)
    monkeypatch.setattr(EpisodeLog, "append", append_slowly)
    config = experiment(lab, stop={"steps": 50}, validation=None)
    summary = lexci.train(config, lab.folder / "run")
    episodes = training_episodes(lab.folder / "run")
    assert [episode.id for episode in episodes] == list(writes)
    assert summary["steps"] == sum(map(len, episodes)) >= 50
    assert not list(lab.folder.glob("run/minions/**/*.episodes"))


def test_a_target_that_keeps_failing_ends_the_run_with_its_error(lab):
    (lab.folder / "begun").mkdir()  # the plant cannot keep its count
    config = experiment(lab, safety={"retry_seconds": 0})
    with pytest.raises(lexci.LexciError, match="IsADirectoryError") as failure:
        lexci.train(config, lab.folder / "run")
    assert not isinstance(failure.value, UsageError)
    summary = read_summary(lab.folder / "run")
    assert summary["status"] == "failed" and "IsADirectoryError" in summary["stop_reason"]
