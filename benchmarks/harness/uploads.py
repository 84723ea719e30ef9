"""A Pendulum episode as a minion uploads it, for clients that only speak the protocol."""

import secrets
import time
from collections.abc import Iterable
from functools import cache

import gymnasium
import numpy as np

from benchmarks.harness.lab import NEXT_TO_NONE, Lab, Master
from benchmarks.plants.pendulums import EPISODE_STEPS
from lexci.config.loader import load_config
from lexci.core.episode import Episode
from lexci.core.job import Job, JobKey, Upload
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import Pipeline
from lexci.targets.describing import describe_target
from lexci.wire import codec
from lexci.wire.transport import Endpoint, grpc, open_channel
from lexci.wire.v1 import data_pb2
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1.minion_pb2_grpc import MinionServiceStub

_TARGET = {"gymnasium": "Pendulum-v1"}


def idle_master(lab: Lab) -> Master:
    """It hands out jobs, stores episodes and fills its replay memory, but does not train."""
    config = lab.config(
        target=_TARGET,
        training={"schedule": "stream", "updates_per_step": NEXT_TO_NONE},
        validation=None,
        stop={"steps": None},
        fleet={"minions": 0},
    )
    return Master(lab, config)


@cache
def pendulum_spec() -> Spec:
    return describe_target(load_config({"target": _TARGET}), gymnasium.make("Pendulum-v1"))


def upload(minion: str, job: data_pb2.Job | None = None) -> data_pb2.Upload:
    """The same steps and batch each time, under a new id."""
    message = data_pb2.Upload()
    message.CopyFrom(_recording())
    message.episode.id, message.episode.minion = secrets.token_hex(10), minion
    if job is not None:
        message.job.CopyFrom(job)
        message.episode.policy_version = job.policy_version
    return message


class Client:
    """Sends Store requests that are serialised beforehand, one after another."""

    def __init__(self, address: str) -> None:
        self._channel = open_channel(Endpoint((address,)), address)
        self._store: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            "/lexci.v1.MinionService/Store"
        )

    def requests(self, count: int) -> list[bytes]:
        run_id = MinionServiceStub(self._channel).Describe(pb.DescribeRequest(), timeout=60).run_id
        messages = (pb.StoreRequest(run_id=run_id, upload=upload("client")) for _ in range(count))
        return [message.SerializeToString() for message in messages]

    def store(self, requests: Iterable[bytes]) -> None:
        for request in requests:
            require_stored(pb.StoreResponse.FromString(self._store(request, timeout=60)))

    def close(self) -> None:
        self._channel.close()


def require_stored(response: pb.StoreResponse) -> None:
    if response.verdict != pb.VERDICT_STORED or response.reason:
        raise RuntimeError(f"an episode was not stored for training: {response}")


@cache
def _recording() -> data_pb2.Upload:
    plant = gymnasium.make("Pendulum-v1")
    actions = np.random.default_rng(0).uniform(-2, 2, (EPISODE_STEPS, 1)).astype(np.float32)
    first, _ = plant.reset(seed=0)
    steps = [plant.step(action) for action in actions]
    episode = Episode(
        observations=np.array([first, *(step[0] for step in steps)]),
        actions=actions,
        rewards=np.array([step[1] for step in steps]),
        truncated=True,
        proposed_actions=actions,
        interventions=np.zeros(EPISODE_STEPS, np.uint8),
        log_likelihoods=np.full(EPISODE_STEPS, np.log(0.25), np.float32),
        timestamps=time.time() + 0.05 * np.arange(EPISODE_STEPS),
    )
    job = Job(JobKey("training", 0, 0), seed=0, gamma=0.98)
    return codec.encode_upload(Upload(episode, job, batch=Pipeline(pendulum_spec())(episode, job)))
