"""Specs, episodes, batches and jobs, to and from protobuf.

Decoders raise DataError, and nothing else, for any message that they cannot use.
"""

import math
from dataclasses import asdict
from typing import Any

from lexci.core import limits
from lexci.core.arrays import PLAIN, Observations, named, repeated
from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Baseline, Exploration, Job, JobKey, Parameter, Relabelling, Upload
from lexci.core.pid import PidLoop
from lexci.core.spec import Bound, Loop, Signal, Spec, Track
from lexci.wire.records import from_message, to_message
from lexci.wire.tensors import decode_tensor, decode_tensors, encode_tensors, optional
from lexci.wire.v1 import data_pb2 as pb

_BATCH_OBSERVATIONS = ("observations", "next_observations")
_JOB_LIMITS = ("max_steps", "max_episode_steps", "fragment_steps")


def encode_spec(spec: Spec) -> pb.Spec:
    *observations, action = (to_message(pb.Signal, s) for s in (*spec.observations, spec.action))
    loop = pb.Loop(**asdict(spec.loop))
    return to_message(pb.Spec, spec, observations=observations, action=action, loop=loop)


def decode_spec(message: pb.Spec) -> Spec:
    def signal(s: pb.Signal) -> Signal:
        low, high = (decode_tensor(b, f"{s.name} bounds").astype(float) for b in (s.low, s.high))
        return from_message(Signal, s, low=low, high=high)

    observations, action = tuple(map(signal, message.observations)), signal(message.action)
    tracks = tuple(
        Track(t.signal, optional(t, "reference"), t.tolerance) for t in message.loop.tracks
    )
    keep = tuple(from_message(Bound, bound) for bound in message.loop.keep)
    loop = from_message(Loop, message.loop, tracks=tracks, keep=keep)
    return from_message(Spec, message, observations=observations, action=action, loop=loop)


def _decode_observations(messages: Any, spec: Spec) -> Observations:
    signals = decode_tensors(messages)
    return signals[PLAIN] if not spec.keyed and signals.keys() == {PLAIN} else signals


def encode_episode(episode: Episode) -> pb.Episode:
    signals, aux = encode_tensors(named(episode.observations)), encode_tensors(episode.aux)
    return to_message(pb.Episode, episode, observations=signals, aux=aux)


def decode_episode(message: pb.Episode, spec: Spec) -> Episode:
    signals, aux = _decode_observations(message.observations, spec), decode_tensors(message.aux)
    return from_message(Episode, message, observations=signals, aux=aux)


def encode_batch(batch: Batch) -> pb.Batch:
    maps = {name: encode_tensors(named(getattr(batch, name))) for name in _BATCH_OBSERVATIONS}
    return to_message(pb.Batch, batch, extras=encode_tensors(batch.extras), **maps)


def decode_batch(message: pb.Batch, spec: Spec, episode_id: str) -> Batch:
    maps = {n: _decode_observations(getattr(message, n), spec) for n in _BATCH_OBSERVATIONS}
    rewards, extras = decode_tensor(message.rewards, "rewards"), decode_tensors(message.extras)
    ids = repeated(episode_id, rewards.shape)
    return from_message(Batch, message, rewards=rewards, episode_ids=ids, extras=extras, **maps)


def encode_key(key: JobKey) -> pb.JobKey:
    return to_message(pb.JobKey, key)


def decode_key(message: pb.JobKey) -> JobKey:
    return from_message(JobKey, message)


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


def _encode_baseline(baseline: Baseline) -> pb.Baseline:
    return to_message(pb.Baseline, baseline, loops=map(vars, baseline.loops))


def _decode_baseline(message: pb.Baseline) -> Baseline:
    loops = tuple(from_message(PidLoop, each) for each in message.loops)
    baseline = from_message(Baseline, message, loops=loops)
    finite = all(math.isfinite(gain) for each in loops for gain in each.gains)
    if not finite or bool(loops) != (baseline.kind == "pid"):
        raise DataError("the job's baseline has no usable gains")
    return baseline


def encode_job(job: Job) -> pb.Job:
    return to_message(
        pb.Job,
        job,
        key=encode_key(job.key),
        exploration=to_message(pb.Exploration, job.exploration),
        parameters={name: _encode_parameter(value) for name, value in job.parameters.items()},
        relabelling=job.relabelling and to_message(pb.Relabelling, job.relabelling),
        baseline=job.baseline and _encode_baseline(job.baseline),
    )


def decode_job(message: pb.Job) -> Job:
    noise, her = message.exploration, optional(message, "relabelling")
    for name, valid in {
        "gamma": 0 <= message.gamma < 1,
        "n_step": 1 <= message.n_step <= limits.N_STEP,
        "sigma": 0 <= noise.sigma < math.inf,
        "first_sigma": 0 <= noise.first_sigma < math.inf,
        "weight_sigma": 0 <= noise.weight_sigma <= limits.WEIGHT_SIGMA,
        "theta": 0 <= noise.theta <= 1,
        "correlation": 0 <= noise.correlation < 1,
        "min_sigma": 0 <= noise.min_sigma < math.inf,
        "copies": her is None or 1 <= her.copies <= limits.HER_COPIES,
        "member": message.member < limits.MEMBERS,
        "worst_reward": math.isfinite(message.worst_reward),
        **{name: optional(message, name) != 0 for name in _JOB_LIMITS},
    }.items():
        if not valid:
            raise DataError(f"the job's {name} is out of range")
    return from_message(
        Job,
        message,
        key=decode_key(message.key),
        exploration=from_message(Exploration, noise),
        parameters={name: _decode_parameter(value) for name, value in message.parameters.items()},
        relabelling=None if her is None else from_message(Relabelling, her),
        baseline=_decode_baseline(message.baseline) if message.HasField("baseline") else None,
    )


def encode_upload(upload: Upload) -> pb.Upload:
    episode, job = encode_episode(upload.episode), encode_job(upload.job)
    batch = None if upload.batch is None else encode_batch(upload.batch)
    return to_message(pb.Upload, upload, episode=episode, job=job, batch=batch)


def decode_upload(message: pb.Upload, spec: Spec) -> Upload:
    episode, job = decode_episode(message.episode, spec), decode_job(message.job)
    batch = decode_batch(message.batch, spec, episode.id) if message.HasField("batch") else None
    return from_message(Upload, message, episode=episode, job=job, batch=batch)
