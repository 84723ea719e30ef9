"""A master that does only what a test tells it, and a mock bench to go with it."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from lexci.wire import codec, session_codec
from lexci.wire.policy_codec import encode_policy
from lexci.wire.transport import grpc
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1 import minion_pb2_grpc
from tests.minion.fakes import make_job, make_policy
from tests.processes import free_address, wait_until

MOCK = Path(__file__).with_name("mock_bench.py")


class ScriptedMaster(minion_pb2_grpc.MinionServiceServicer):
    """Hands out the jobs that it is given, one for each Ready, and keeps all that it hears."""

    def __init__(self):
        self.address = free_address()
        self.run_id, self.simulator_id, self.timeout = "one", "Pendulum-v1", 600.0
        self.verdict = pb.VERDICT_STORED  # None: the call fails
        self.heartbeats = True
        self.hellos, self.reports, self.released, self.uploads, self.attempts = [], [], [], [], []
        self._jobs, self._given = queue.SimpleQueue(), 0
        self._finish = self._server = None

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(8))
        minion_pb2_grpc.add_MinionServiceServicer_to_server(self, self._server)
        self._server.add_insecure_port(self.address)
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def give(self, count=1, **fields):
        for _ in range(count):
            self._jobs.put(make_job(self._given, **fields))
            self._given += 1

    def finish(self, resumable=False):
        self._finish = pb.Finish(reason="the run is over", resumable=resumable)

    def episodes(self, count):
        wait_until(lambda: len(self.uploads) >= count, f"{count} uploads")
        return [upload.episode for upload in self.uploads]

    @property
    def all_handed_out(self):
        return self._jobs.empty()

    @property
    def errors(self):
        return "\n".join(error for report in list(self.reports) for error in report.errors)

    def Describe(self, request, context):
        return pb.DescribeResponse(run_id=self.run_id, simulator_id=self.simulator_id)

    def Store(self, request, context):
        upload, verdict = codec.decode_upload(request.upload, self.hellos[-1].spec), self.verdict
        self.attempts.append(upload)
        if verdict is None:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the master's disk is full")
        if verdict == pb.VERDICT_STORED:
            self.uploads.append(upload)
        return pb.StoreResponse(verdict=verdict, reason="as scripted")

    def Join(self, requests, context):
        self.hellos.append(hello := session_codec.decode_hello(next(requests).hello))
        policy, ready, gone = encode_policy(make_policy(hello.spec)), [], threading.Event()
        threading.Thread(target=self._listen, args=(requests, ready, gone), daemon=True).start()
        yield pb.JoinResponse(welcome=pb.Welcome(run_id=self.run_id, timeout_seconds=self.timeout))
        while not gone.wait(0.02):
            if finish := self._finish:
                self._finish = None
                yield pb.JoinResponse(finish=finish)
            elif ready and not self._jobs.empty():
                ready.pop()
                job = codec.encode_job(self._jobs.get())
                yield pb.JoinResponse(assignment=pb.Assignment(job=job, policy=policy))
            elif self.heartbeats:
                yield pb.JoinResponse(heartbeat=pb.Heartbeat())

    def _listen(self, requests, ready, gone):
        try:
            for request in requests:
                if request.HasField("ready"):
                    ready.append(True)
                elif request.HasField("release"):
                    self.released.append(codec.decode_key(request.release.key).slot)
                else:
                    self.reports.append(session_codec.decode_report(request.report))
        except grpc.RpcError:
            pass
        finally:
            gone.set()


class Site:
    """The mock bench in a lab, and minions for it."""

    def __init__(self, lab, master):
        self.lab, self._master = lab, master
        self.spool = lab.folder / "spool"

    def build(self, plan=(), factory="Bench", steps=5, simulator=None, **sections):
        (self.lab.folder / "plan.json").write_text(json.dumps(dict(plan)))
        patient = {"step_timeout_seconds": 200, "reset_timeout_seconds": 200, "retry_seconds": 0}
        target = {"factory": f"{MOCK}:{factory}", "max_episode_steps": steps}
        self.config = self.lab.config(
            target={**target, "simulator": simulator},
            safety=patient | sections.pop("safety", {}),
            **{"exploration": {"warmup_steps": 10}, "validation": None, **sections},
        )

    def minion(self, arm=True, spool=None, **options):
        arguments = ["--master", self._master.address, "--spool", spool or self.spool]
        return self.lab.start("lexci-minion", self.config, *arguments, *["--arm"] * arm, **options)

    def details(self, call):
        return [detail for name, detail in self._lines() if name == call]

    @property
    def events(self):
        """Calls as they began, and `safe` for each safe state that was reached."""
        return [name for name, _ in self._lines()]

    @property
    def story(self):
        """The events in one line, without the beginnings of safe states, and with no repeats."""
        events = [event for event in self.events if event != "safe_state"]
        return " ".join(e for e, before in zip(events, ["", *events], strict=False) if e != before)

    @property
    def control_pid(self):
        return int(self.details("open")[-1])

    def processes(self):
        """The minion, its control process and its standby. On Windows, `minion()` is a launcher."""
        control = psutil.Process(self.control_pid)
        spawned = [p for p in control.parent().children() if "spawn_main" in " ".join(p.cmdline())]
        (standby,) = set(spawned) - {control}
        return control.parent(), control, standby

    @property
    def spooled(self):
        return list(self.spool.glob("run-*/*.episodes"))

    def wait_for(self, event, count=1):
        wait_until(lambda: self.events.count(event) >= count, f"{count} of {event}")

    def open_gate(self):
        (self.lab.folder / "gate-open").touch()

    def _lines(self):
        path = self.lab.folder / "events.txt"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [line.split(" ") for line in lines]


@pytest.fixture
def master():
    master = ScriptedMaster()
    master.start()
    yield master
    master.stop()


@pytest.fixture
def site(lab, master):
    site = Site(lab, master)
    yield site
    site.open_gate()  # for a control process that has outlived its minion
