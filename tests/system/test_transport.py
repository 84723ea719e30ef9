"""The gRPC service, as a minion written from the proto files alone would meet it."""

import contextlib
import gc
import queue
import socket
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box

import lexci
from lexci.config.loader import load_config
from lexci.core.address import Address
from lexci.core.errors import LexciError
from lexci.core.job import Assignment, ExportRequest, Hello, Job, JobKey, Upload
from lexci.core.layers import Dense
from lexci.export.blob import policy_blob
from lexci.master.scheduling.board import Board
from lexci.master.serving import export_worker
from lexci.master.serving.export_worker import ExportWorker
from lexci.master.serving.intake import Intake
from lexci.master.serving.minion_service import MinionService
from lexci.master.serving.operator_service import OperatorService
from lexci.master.serving.roster import Roster
from lexci.master.serving.server import Server
from lexci.storage.episode_log import EpisodeLog
from lexci.wire import codec, session_codec
from lexci.wire.transport import Endpoint, grpc, open_channel
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1.minion_pb2_grpc import MinionServiceStub
from tests.processes import PATIENCE, free_address

SPEC = lexci.Spec.from_spaces(Box(-1, 1, (4096,)), Box(-1, 1, (1,)))
JOB = Job(JobKey("training", 0, 0), seed=0)
MIB = 2**20


@pytest.fixture
def master(tmp_path, request):
    link = {"timeout_seconds": getattr(request, "param", 600)}
    config = load_config({"target": {"gymnasium": "Pendulum-v1"}, "link": link})
    board, episodes = Board(), EpisodeLog(tmp_path / "episodes")
    roster = Roster(board)
    intake = Intake(config, episodes, board, roster)
    service = MinionService(config, "run", intake, board, roster, ExportWorker(episodes))
    server = Server(Address("127.0.0.1", 0), None)
    server.serve(service, OperatorService("run", None, None, None, None))
    address = str(server.address)
    with contextlib.closing(server), open_channel(Endpoint((address,)), address) as channel:
        yield SimpleNamespace(address=address, board=board, channel=channel, folder=tmp_path)
    service.close()
    episodes.close()


def join(channel, export=None, **changes):
    hello = session_codec.encode_hello(Hello("thin", "id", SPEC, export=export))
    for name, value in changes.items():
        setattr(hello, name, value)
    requests = queue.SimpleQueue()
    requests.put(pb.JoinRequest(hello=hello))
    responses = MinionServiceStub(channel).Join(iter(requests.get, None), timeout=PATIENCE)
    responses.add_callback(lambda: requests.put(None))
    assert next(responses).welcome.run_id == "run"
    return requests, responses


def upload(steps):
    observations = np.arange((steps + 1) * 4096, dtype=np.float32).reshape(-1, 4096)
    episode = lexci.Episode(
        id="e", minion="thin", truncated=True,
        observations=observations, actions=np.zeros((steps, 1)), rewards=np.ones(steps),
    )  # fmt: skip
    return pb.StoreRequest(run_id="run", upload=codec.encode_upload(Upload(episode, JOB)))


def policy(width):
    def dense(outputs, inputs):
        return Dense(np.ones((outputs, inputs), np.float32), np.zeros(outputs, np.float32), "tanh")

    scaling = {"input_mean": np.zeros(4096), "input_scale": np.ones(4096), "input_clip": 1.0}
    layers = {"trunk": (dense(width, 4096),), "heads": {"mean": dense(1, width)}}
    return lexci.Policy(spec=SPEC, version=1, **scaling, **layers)


def test_a_64_mib_episode_and_a_64_mib_policy_go_through(master):
    requests, responses = join(master.channel)
    request = upload(4096)
    assert request.ByteSize() > 64 * MIB
    assert MinionServiceStub(master.channel).Store(request).verdict == pb.VERDICT_STORED
    [stored] = lexci.load_episodes(master.folder)
    assert stored.observations.tobytes() == request.upload.episode.observations["observation"].data

    master.board.post([Assignment(JOB, policy(4096))])
    requests.put(pb.JoinRequest(ready=pb.Ready()))
    assert next(responses).assignment.policy.ByteSize() > 64 * MIB


def test_a_malformed_array_or_another_runs_episode_is_refused_by_name_and_not_stored(master):
    _session = join(master.channel)
    store = MinionServiceStub(master.channel).Store
    short, foreign = upload(3), upload(3)
    short.upload.episode.actions.data = b"\0" * 5
    foreign.run_id = "yesterday"
    for request, words in ((short, "actions has 5 bytes"), (foreign, "another run")):
        response = store(request)
        assert response.verdict == pb.VERDICT_REFUSED
        assert words in response.reason
    assert lexci.load_episodes(master.folder) == []
    assert [store(upload(3)).verdict for _ in range(2)] == [pb.VERDICT_STORED, pb.VERDICT_REPEAT]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"protocol_version": 3}, "protocol version 3"),
        ({"name": "n" * 65}, "1 to 64 printable"),
        ({"name": "clear\x1b[2J"}, "1 to 64 printable"),
    ],
)
def test_a_hello_that_cannot_be_used_is_refused_with_its_cause(master, changes, words):
    with pytest.raises(grpc.RpcError) as refusal:
        join(master.channel, **changes)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert words in refusal.value.details()
    assert refusal.value.details().isprintable()


def test_the_limit_on_minions_is_stated_and_a_freed_seat_can_be_taken(master, monkeypatch):
    monkeypatch.setattr("lexci.core.limits.MINIONS", 2)
    sessions = [join(master.channel, name=name) for name in "ab"]
    with pytest.raises(grpc.RpcError, match="limit of 2 minions"):
        join(master.channel, name="c")
    sessions[0][0].put(None)
    assert list(sessions[0][1]) == []
    join(master.channel, name="c")


def test_a_message_over_the_limit_is_refused_and_the_master_goes_on(monkeypatch, request):
    monkeypatch.setattr("lexci.core.limits.MESSAGE_BYTES", MIB)
    master = request.getfixturevalue("master")
    _session = join(master.channel)
    with grpc.insecure_channel(master.address, [("grpc.enable_http_proxy", 0)]) as unlimited:
        store = MinionServiceStub(unlimited).Store
        with pytest.raises(grpc.RpcError, match="larger than max"):
            store(upload(100))
        assert store(upload(3)).verdict == pb.VERDICT_STORED


def test_a_stream_that_is_idle_for_20_keepalive_periods_survives(master):
    pings = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    with grpc.insecure_channel(master.address, [*pings, ("grpc.enable_http_proxy", 0)]) as channel:
        requests, responses = join(channel)
        time.sleep(25 * 0.1)
        master.board.post([Assignment(JOB, policy(1))])
        requests.put(pb.JoinRequest(ready=pb.Ready()))
        assert next(responses).HasField("assignment")


def test_proxy_variables_are_ignored_unless_asked_for(master, lab):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), url)
        env |= dict.fromkeys(("no_proxy", "no_grpc_proxy"), "")
        minion = ("lexci-minion", "--master", master.address)
        direct = lab.start(*minion, env=env)
        direct.wait_for("joined the master")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()

        lab.start(*minion, "--proxy", env=env)
        proxy.settimeout(PATIENCE)
        with proxy.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            assert connection.recv(100).startswith(f"CONNECT {master.address}".encode())


def test_a_second_server_cannot_share_a_port_and_a_closed_one_frees_it():
    address = Address.parse(free_address())
    with contextlib.closing(Server(address, None)), pytest.raises(OSError, match="in use"):
        Server(address, None)
    Server(address, None).close()


def ask(master, requests, the_policy, slot):
    master.board.post([Assignment(Job(JobKey("training", 0, slot), seed=0), the_policy)])
    requests.put(pb.JoinRequest(ready=pb.Ready()))


@pytest.mark.parametrize("master", [6], indirect=True)
def test_a_slow_export_holds_up_nothing_else_and_is_made_once(master, monkeypatch):
    begun, done, calls, answer = threading.Event(), threading.Event(), [], export_worker.answer

    def slow(*arguments):
        calls.append(begun.set())
        done.wait(PATIENCE)
        return answer(*arguments)

    monkeypatch.setattr(export_worker, "answer", slow)
    requests, responses = join(master.channel, ExportRequest("blob"))
    ask(master, requests, the_policy := policy(2), 0)
    try:
        assert begun.wait(PATIENCE)
        stored = MinionServiceStub(master.channel).Store(upload(1), timeout=PATIENCE)
        assert stored.verdict == pb.VERDICT_STORED
        assert next(responses).HasField("heartbeat")
    finally:
        done.set()

    def next_export(responses):
        return next(r.assignment.exported for r in responses if r.HasField("assignment"))

    assert next_export(responses) == policy_blob(the_policy)
    ask(master, requests, the_policy, 1)
    assert next_export(responses) == b""
    requests, responses = join(master.channel, ExportRequest("blob", 2**30), name="second")
    ask(master, requests, the_policy, 2)
    assert next_export(responses) == policy_blob(the_policy)
    assert len(calls) == 1


def test_the_master_lets_go_of_a_policy_that_a_minion_had_to_wait_for(master, monkeypatch):
    done, answer = threading.Event(), export_worker.answer
    monkeypatch.setattr(
        export_worker, "answer", lambda *given: done.wait(PATIENCE) and answer(*given)
    )
    exported = MinionService._exported

    def noting(*given):
        result = exported(*given)
        done.set()
        return result

    monkeypatch.setattr(MinionService, "_exported", noting)
    requests, responses = join(master.channel, ExportRequest("blob"))
    policies = [policy(2).replace(version=version) for version in range(4)]
    first = weakref.ref(policies[0])
    for slot in range(len(policies)):
        ask(master, requests, policies.pop(0), slot)
        assert next(responses).assignment.exported
        master.board.withdraw([JobKey("training", 0, slot)])
    gc.collect()
    assert first() is None


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (ExportRequest("blob", 1000), "as blob, and the device has room for 1,000; narrow"),
        (ExportRequest("tflit"), "did you mean tflite?"),
        (ExportRequest("table"), "up to 4 inputs"),
        (ExportRequest("table", points=1), "2 or more points"),
    ],
)
def test_an_export_that_cannot_be_had_is_refused_at_the_hello(master, export, message):
    with pytest.raises(grpc.RpcError) as refusal:
        join(master.channel, export)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert message in refusal.value.details()
    assert not master.board.running_jobs()


@pytest.mark.parametrize("message", ["has room for 2,097,152", "differs from the policy"])
def test_a_later_export_that_is_too_large_or_wrong_is_never_sent(master, monkeypatch, message):
    def wrong(*_):
        raise LexciError(message)

    if "differs" in message:
        monkeypatch.setattr(export_worker, "answer", wrong)
    requests, responses = join(master.channel, ExportRequest("blob", 2 * MIB))
    ask(master, requests, policy(256), 0)
    with pytest.raises(grpc.RpcError) as refusal:
        next(responses)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert message in refusal.value.details()
