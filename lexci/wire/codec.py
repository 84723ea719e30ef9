"""Specs, episodes, batches and jobs, to and from protobuf.

Decoders raise DataError, and nothing else, for any message that they cannot use.
"""

import math
from typing import Any

from lexci.core import limits
from lexci.core.arrays import PLAIN, Observations, named, repeated
from lexci.core.batch import Batch
from lexci.core.episode import STEP_COLUMNS, Episode
from lexci.core.errors import DataError
from lexci.core.job import Exploration, Job, JobKey, Parameter, Relabelling, Upload
from lexci.core.spec import Loop, Signal, Spec
from lexci.wire.tensors import (
    DTYPES,
    Names,
    decode_present,
    decode_tensor,
    decode_tensors,
    encode_tensors,
    optional,
)
from lexci.wire.v1 import data_pb2 as pb

_KINDS = Names(pb.Kind)
_CAUSES = Names(pb.Cause, unspecified="")
_NOISES = Names(pb.Noise, unspecified="none")
_STRATEGIES = Names(pb.Strategy)

_EPISODE_SCALARS = (
    *("id", "minion", "source", "policy_version", "first_step", "terminated", "truncated"),
    *("detail", "penalty", "missed_ticks", "set_aside"),
)
_EPISODE_OPTIONAL = (*STEP_COLUMNS, "context")
_BATCH_REQUIRED = ("actions", "rewards", "discounts")
_BATCH_OPTIONAL = ("weights", "priorities", "steps", "relabelled")
_JOB_SCALARS = ("seed", "policy_version", "gamma", "n_step", "worst_reward")
_JOB_LIMITS = ("max_steps", "max_episode_steps", "fragment_steps")


def _fields(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def encode_spec(spec: Spec) -> pb.Spec:
    def signal(s: Signal) -> pb.Signal:
        bounds = encode_tensors({"low": s.low, "high": s.high})
        dtype = DTYPES.number(s.dtype)
        return pb.Signal(name=s.name, dtype=dtype, labels=s.labels, units=s.units, **bounds)

    return pb.Spec(
        observations=map(signal, spec.observations),
        action=signal(spec.action),
        keyed=spec.keyed,
        period=spec.period,
        loop=pb.Loop(**vars(spec.loop)),
    )


def decode_spec(message: pb.Spec) -> Spec:
    def signal(s: pb.Signal) -> Signal:
        low, high = (decode_tensor(b, f"{s.name} bounds").astype(float) for b in (s.low, s.high))
        return Signal(s.name, DTYPES.word(s.dtype), low, high, tuple(s.labels), tuple(s.units))

    loop = message.loop
    lists = (loop.max_change, loop.rest_action, loop.max_correction)
    return Spec(
        observations=tuple(map(signal, message.observations)),
        action=signal(message.action),
        keyed=message.keyed,
        period=optional(message, "period"),
        loop=Loop(loop.history, loop.delay, *map(tuple, lists)),
    )


def _decode_observations(messages: Any, spec: Spec) -> Observations:
    signals = decode_tensors(messages)
    return signals[PLAIN] if not spec.keyed and signals.keys() == {PLAIN} else signals


def encode_episode(episode: Episode) -> pb.Episode:
    return pb.Episode(
        kind=_KINDS.number(episode.kind),
        cause=_CAUSES.number(episode.cause),
        observations=encode_tensors(named(episode.observations)),
        aux=encode_tensors(episode.aux),
        **_fields(episode, _EPISODE_SCALARS),
        **encode_tensors(_fields(episode, ("actions", "rewards", *_EPISODE_OPTIONAL))),
    )


def decode_episode(message: pb.Episode, spec: Spec) -> Episode:
    return Episode(
        kind=_KINDS.word(message.kind),
        cause=_CAUSES.word(message.cause),
        observations=_decode_observations(message.observations, spec),
        actions=decode_tensor(message.actions, "actions"),
        rewards=decode_tensor(message.rewards, "rewards"),
        aux=decode_tensors(message.aux),
        **_fields(message, _EPISODE_SCALARS),
        **decode_present(message, _EPISODE_OPTIONAL),
    )


def encode_batch(batch: Batch) -> pb.Batch:
    return pb.Batch(
        observations=encode_tensors(named(batch.observations)),
        next_observations=encode_tensors(named(batch.next_observations)),
        extras=encode_tensors(batch.extras),
        **encode_tensors(_fields(batch, (*_BATCH_REQUIRED, *_BATCH_OPTIONAL))),
    )


def decode_batch(message: pb.Batch, spec: Spec, episode_id: str) -> Batch:
    columns: dict[str, Any] = {n: decode_tensor(getattr(message, n), n) for n in _BATCH_REQUIRED}
    return Batch(
        observations=_decode_observations(message.observations, spec),
        next_observations=_decode_observations(message.next_observations, spec),
        episode_ids=repeated(episode_id, columns["rewards"].shape),
        extras=decode_tensors(message.extras),
        **columns,
        **decode_present(message, _BATCH_OPTIONAL),
    )


def encode_key(key: JobKey) -> pb.JobKey:
    return pb.JobKey(kind=_KINDS.number(key.kind), cycle=key.cycle, slot=key.slot)


def decode_key(message: pb.JobKey) -> JobKey:
    return JobKey(_KINDS.word(message.kind), message.cycle, message.slot)


def _encode_parameter(value: Parameter) -> pb.Parameter:
    if isinstance(value, list):
        return pb.Parameter(numbers=pb.Parameter.Numbers(values=value))
    field: dict[str, Any] = {
        {bool: "flag", int: "integer", float: "number", str: "text"}[type(value)]: value
    }
    return pb.Parameter(**field)


def _decode_parameter(message: pb.Parameter) -> Parameter:
    field = message.WhichOneof("value")
    if field is None:
        raise DataError("a parameter has no value")
    return list(message.numbers.values) if field == "numbers" else getattr(message, field)


def encode_job(job: Job) -> pb.Job:
    noise, her = job.exploration, job.relabelling
    return pb.Job(
        key=encode_key(job.key),
        exploration=pb.Exploration(**{**vars(noise), "kind": _NOISES.number(noise.kind)}),
        parameters={name: _encode_parameter(value) for name, value in job.parameters.items()},
        relabelling=None
        if her is None
        else pb.Relabelling(
            strategy=_STRATEGIES.number(her.strategy),
            copies=her.copies,
            **encode_tensors({"goal_pool": her.goal_pool}),
        ),
        **_fields(job, (*_JOB_SCALARS, *_JOB_LIMITS, "member")),
    )


def decode_job(message: pb.Job) -> Job:
    noise, her = message.exploration, message.relabelling
    step_limits = {name: optional(message, name) for name in _JOB_LIMITS}
    for name, valid in {
        "gamma": 0 <= message.gamma < 1,
        "n_step": 1 <= message.n_step <= limits.N_STEP,
        "sigma": 0 <= noise.sigma < math.inf,
        "weight_sigma": 0 <= noise.weight_sigma <= limits.WEIGHT_SIGMA,
        "theta": 0 <= noise.theta <= 1,
        "copies": not message.HasField("relabelling") or 1 <= her.copies <= limits.HER_COPIES,
        "member": message.member < limits.MEMBERS,
        "worst_reward": math.isfinite(message.worst_reward),
        **{name: steps != 0 for name, steps in step_limits.items()},
    }.items():
        if not valid:
            raise DataError(f"the job's {name} is out of range")
    return Job(
        key=decode_key(message.key),
        exploration=Exploration(
            _NOISES.word(noise.kind),
            noise.sigma,
            noise.theta,
            noise.random_steps,
            noise.weight_sigma,
        ),
        parameters={name: _decode_parameter(value) for name, value in message.parameters.items()},
        relabelling=Relabelling(
            _STRATEGIES.word(her.strategy), her.copies, **decode_present(her, ("goal_pool",))
        )
        if message.HasField("relabelling")
        else None,
        **_fields(message, _JOB_SCALARS),
        **step_limits,
        member=optional(message, "member"),
    )


def encode_upload(upload: Upload) -> pb.Upload:
    return pb.Upload(
        episode=encode_episode(upload.episode),
        job=encode_job(upload.job),
        completes_job=upload.completes_job,
        hardware=upload.hardware,
        noise_distance=upload.noise_distance,
        batch=None if upload.batch is None else encode_batch(upload.batch),
    )


def decode_upload(message: pb.Upload, spec: Spec) -> Upload:
    episode = decode_episode(message.episode, spec)
    return Upload(
        episode=episode,
        job=decode_job(message.job),
        completes_job=message.completes_job,
        hardware=message.hardware,
        noise_distance=optional(message, "noise_distance"),
        batch=decode_batch(message.batch, spec, episode.id) if message.HasField("batch") else None,
    )
