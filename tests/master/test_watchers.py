"""What watchers get from a real server: samples, and a copy of the run's files."""

import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from lexci.app.operating import NoMasterError, Operator
from lexci.app.run_copy import RunCopy
from lexci.app.watching import WatchedRun
from lexci.core import limits
from lexci.core.address import Address
from lexci.core.errors import UsageError
from lexci.core.job import Hello, Report
from lexci.core.scope import Channel, Samples
from lexci.core.status import RunStatus
from lexci.master.serving import scope_relay
from lexci.master.serving.commands import Commands, StopRequest
from lexci.master.serving.export_worker import ExportWorker
from lexci.master.serving.minion_service import MinionService
from lexci.master.serving.operator_service import OperatorService
from lexci.master.serving.server import Server
from lexci.master.serving.shared_files import SharedFiles
from lexci.minion.link.connection import Connection, Watched
from lexci.wire.transport import Endpoint, grpc, open_channel
from lexci.wire.v1 import data_pb2
from lexci.wire.v1 import operator_pb2 as pb
from lexci.wire.v1.operator_pb2_grpc import OperatorServiceStub
from tests.processes import PATIENCE, free_address


@pytest.fixture
def site(start, monkeypatch):
    monkeypatch.setattr(scope_relay, "_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(scope_relay, "_WATCH_SECONDS", PATIENCE)
    monkeypatch.setattr("lexci.app.watching._POLL_SECONDS", PATIENCE)
    rig, address = start(link={"timeout_seconds": PATIENCE}), free_address()
    endpoint, stack = Endpoint((address,)), contextlib.ExitStack()

    def serve(run_id="one"):
        exports, files = ExportWorker(rig.folder.episodes), SharedFiles(rig.path)
        minions = MinionService(rig.config, run_id, rig.intake, rig.board, rig.roster, exports)
        commands = Commands(rig.board, rig.roster, rig.folder, StopRequest(rig.board))
        server = Server(Address.parse(address), None)
        server.serve(minions, OperatorService(run_id, commands, RunStatus, minions.scope, files))
        for part in (files, minions, server):
            stack.callback(part.close)
        return SimpleNamespace(close=server.close, minions=minions)

    def join(name, has_scope=True):
        events = queue.SimpleQueue()
        hello = Hello(name, "id", rig.folder.episodes.spec, has_scope=has_scope)
        stack.callback(Connection(endpoint, hello, Report, events.put).close)
        return events.get(timeout=PATIENCE).session, events

    with stack, WatchedRun(Operator(endpoint=endpoint)) as run:
        stub = OperatorServiceStub(stack.enter_context(open_channel(endpoint, address)))
        yield SimpleNamespace(rig=rig, run=run, stub=stub, serve=serve, join=join, master=serve())


def samples(step, rows=1, channels=1, name="flow"):
    columns = {"steps": np.full(rows, step), "times": np.zeros(rows)}
    columns |= {"values": np.zeros((rows, channels)), "interventions": np.zeros(rows, np.uint8)}
    about = {"episode_id": "e", "kind": "training", "policy_version": 0}
    return [Samples(channels=(Channel(name, "observation"),), **about, **columns)]


def steps(reading):
    return [(int(each.steps[0]), each.after_gap) for each in reading.samples]


def test_only_a_watched_minion_that_has_a_scope_is_asked_for_samples(site):
    (_, old), (_, other), (session, new) = site.join("old", False), site.join("b"), site.join("a")
    session.show("a", samples(0))
    readings = {name: site.run.scope(name) for name in ("old", "a", "late")}
    assert [(r.state, r.samples) for r in readings.values()] == [
        ("unsupported", []),
        ("live", []),
        ("absent", []),
    ]
    assert isinstance(new.get(timeout=PATIENCE), Watched)
    assert isinstance(site.join("late")[1].get(timeout=PATIENCE), Watched)
    assert old.empty() and other.empty()


def test_a_slow_watcher_misses_the_oldest_samples_and_a_quick_one_none(site):
    session, _ = site.join("a")
    slow = quick = site.run.scope("a")
    for step in range(70):
        session.show("a", samples(step))
        quick = site.run.scope("a", quick.cursor)
        assert steps(quick) == [(step, False)]
    assert steps(site.run.scope("a", slow.cursor)) == [(n, n == 6) for n in range(6, 70)]
    for cursor in ("", "of an earlier master:3", quick.cursor + "0" * 5000):
        assert site.run.scope("a", cursor).cursor == quick.cursor


def test_samples_that_are_too_large_or_make_no_sense_are_left_out(site):
    session, _ = site.join("a")
    cursor = site.run.scope("a").cursor
    for shown in (samples(0, rows=50_000), samples(1, channels=2), samples(2, name="\x1b[2J")):
        session.show("a", shown)
    assert [each.channels[0].name for each in site.run.scope("a", cursor).samples] == ["?[2J"]


def test_waiting_watchers_hold_up_no_command_and_all_get_the_next_samples(site, monkeypatch):
    session, _ = site.join("a")
    request = pb.ReadScopeRequest(minion="a", cursor=site.run.scope("a").cursor)
    monkeypatch.setattr(scope_relay, "_WAIT_SECONDS", PATIENCE)
    waiting = [site.stub.ReadScope.future(request) for _ in range(90)]
    site.stub.GetStatus(pb.GetStatusRequest())  # on their connection, so they have arrived
    assert site.run.command("pause", None) == "" and site.rig.board.paused
    assert not any(call.done() for call in waiting)
    session.show("a", samples(0))
    assert {len(call.result(PATIENCE).samples) for call in waiting} == {1}


def test_a_watcher_finds_its_run_again_and_never_commands_another(site):
    assert site.run.status().run_id == "one"
    site.master.close()
    with pytest.raises(NoMasterError):
        site.run.status()
    another = site.serve("two")
    for call in (
        site.run.status,
        site.run.folder,
        lambda: site.run.scope("a"),
        lambda: site.run.command("stop", None),
        lambda: site.run.set_aside(["e"], ""),
    ):
        with pytest.raises(UsageError, match="it has begun another run"):
            call()
    assert not site.rig.board.draining and not site.rig.folder.episodes.set_aside_count
    another.close()
    site.serve()
    assert site.run.status().run_id == "one"


def test_a_master_that_writes_its_last_files_answers_operators_and_no_minion(site):
    session, _ = site.join("a")
    site.master.minions.close()
    for call in (session.describe, lambda: session.store(data_pb2.Upload())):
        with pytest.raises(grpc.RpcError) as refusal:
            call()
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert (site.run.folder() / "config.yaml").exists()


def test_no_file_with_a_secret_is_listed_or_read(site):
    folder = site.rig.path
    private = ["secrets.json", "join.json", "operator.json", "minions/config.yaml"]
    for name in (*private, "evaluations/001.json", "evaluations/.7.tmp"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("{}")
    listed = {entry.name for entry in site.stub.ListFiles(pb.ListFilesRequest()).files}
    assert listed == {"run.json", "config.yaml", "evaluations/001.json", "episodes/log.episodes"}
    roundabout = ["evaluations/../secrets.json", str(folder / "secrets.json"), "run.json\n", ""]
    for name in (*private, *roundabout, "policies/best.lexci"):
        with pytest.raises(grpc.RpcError) as refusal:
            site.stub.ReadFile(pb.ReadFileRequest(name=name, length=100))
        assert refusal.value.code() == grpc.StatusCode.NOT_FOUND
    beyond = pb.ReadFileRequest(name="run.json", offset=2**64 - 1, length=2**64 - 1)
    assert site.stub.ReadFile(beyond).data == b""


def test_the_copy_follows_a_file_that_grows_or_is_cut_and_fetches_only_what_is_new(
    site, monkeypatch
):
    monkeypatch.setattr(limits, "FILE_PART_BYTES", 20_000)
    table, fetched, read = site.rig.path / "log.csv", [], SharedFiles._read

    def counting(files, request):
        fetched.append(len((answer := read(files, request)).data))
        return answer

    monkeypatch.setattr(SharedFiles, "_read", counting)
    first, more = (np.random.default_rng(size).bytes(size) for size in (100_000, 300))
    assert not (site.run.folder() / "episodes").exists()
    for content in (first, first + more, first[:-500] + more * 9, more, b""):
        table.write_bytes(content)
        fetched.clear()
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(site.run.folder, (False, False)))
        assert (site.run.path / "log.csv").read_bytes() == content
        assert content != first + more or sum(fetched) < 10_000
    copy, log = site.run.folder(with_episodes=True), site.rig.folder.episodes.path
    assert (copy / "episodes/log.episodes").read_bytes() == log.read_bytes()
    fetched.clear()
    site.run.folder(with_episodes=True)
    site.run.close()
    assert not fetched and not copy.exists()


def test_a_policy_that_is_replaced_while_it_is_copied_is_never_mixed(tmp_path):
    versions = iter([b"aaaa", b"bbbb", b"bbbb", b"bbbb"])

    def read(name, offset, length):
        content = next(versions)
        entry = pb.FileEntry(name=name, size=4, modified=content[0])
        return pb.ReadFileResponse(file=entry, data=content[offset : offset + 2])

    (folder := tmp_path / "copy").mkdir()
    RunCopy(folder, read).update(pb.FileEntry(name=n) for n in ("../x", "policies/best.lexci"))
    assert (folder / "policies/best.lexci").read_bytes() == b"bbbb"
    assert list(tmp_path.iterdir()) == [folder]
