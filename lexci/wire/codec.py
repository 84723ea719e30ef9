"""Specs, episodes, batches and jobs, to and from protobuf.

Decoders raise DataError, and nothing else, for any message that they cannot use.
"""

import math
from dataclasses import asdict, replace
from typing import Any

from lexci.core import limits
from lexci.core.action_parts import ActionPart
from lexci.core.arrays import PLAIN, Observations, named, repeated
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.frames import frame_signals
from lexci.core.job import (
    AgentResult,
    Baseline,
    Exploration,
    Job,
    JobKey,
    Parameter,
    Relabelling,
    Upload,
)
from lexci.core.joint import JointSpec, column_of
from lexci.core.pid import PidLoop
from lexci.core.signals import Signal
from lexci.core.spec import Bound, Loop, Spec, Track
from lexci.wire.frames import Arrays, split_context, split_rows, taken_rows, whole_context
from lexci.wire.records import from_message, to_message
from lexci.wire.tensors import decode_tensor, decode_tensors, encode_tensors, optional
from lexci.wire.v1 import data_pb2 as pb

_BATCH_MAPS = {  # and the field that can stand in for entries of each
    "observations": "observation_rows",
    "next_observations": "next_observation_rows",
    "extras": "extra_rows",
}
_Sources = dict[str, Arrays]  # for each of those maps, the episode's arrays that it may refer to
_JOB_LIMITS = ("max_steps", "max_episode_steps", "fragment_steps")


def encode_spec(spec: Spec) -> pb.Spec:
    *observations, action = (to_message(pb.Signal, s) for s in (*spec.observations, spec.action))
    loop = pb.Loop(**asdict(spec.loop))
    parts = [to_message(pb.ActionPart, part) for part in spec.action_parts]
    signals = {"observations": observations, "action": action, "action_parts": parts}
    own = spec.agents if isinstance(spec, JointSpec) else {}
    agents = [pb.Agent(name=name, spec=encode_spec(each)) for name, each in own.items()]
    return to_message(pb.Spec, spec, loop=loop, agents=agents, **signals)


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
    parts = tuple(from_message(ActionPart, part) for part in message.action_parts)
    signals = {"observations": observations, "action": action, "action_parts": parts}
    if not message.agents:
        return from_message(Spec, message, loop=loop, **signals)
    if any(agent.spec.agents for agent in message.agents):
        raise DataError("an agent cannot have agents")
    agents = {agent.name: decode_spec(agent.spec) for agent in message.agents}
    return from_message(JointSpec, message, agents=agents, loop=loop, **signals)


def _observations(signals: Arrays, spec: Spec) -> Observations:
    return signals[PLAIN] if not spec.keyed and signals.keys() == {PLAIN} else signals


def encode_episode(episode: Episode, spec: Spec | None = None) -> pb.Episode:
    """With the spec, it holds each frame only once."""
    context, earlier = split_context(episode, spec) if spec else (None, {})
    maps = {"observations": named(episode.observations), "aux": episode.aux}
    given = {name: encode_tensors(arrays) for name, arrays in maps.items()}
    episode = replace(episode, context=context) if earlier else episode
    return to_message(pb.Episode, episode, earlier_frames=encode_tensors(earlier), **given)


def decode_episode(message: pb.Episode, spec: Spec) -> Episode:
    signals = _observations(decode_tensors(message.observations), spec)
    episode = from_message(Episode, message, observations=signals, aux=decode_tensors(message.aux))
    if not message.earlier_frames:
        return episode
    context = whole_context(episode, spec, decode_tensors(message.earlier_frames))
    return replace(episode, context=context)


def _frame_sources(episode: Episode, spec: Spec) -> _Sources | None:
    if not (names := {signal.name for signal in frame_signals(spec)}):
        return None
    signals, context = named(episode.observations), episode.context
    frames = {name: signals[name] for name in names & signals.keys()}
    extras = {} if context is None else dict.fromkeys((CONTEXT, NEXT_CONTEXT), context)
    return dict(zip(_BATCH_MAPS, (frames, frames, extras), strict=True))


def _encode_batch(batch: Batch, sources: _Sources | None) -> pb.Batch:
    maps: dict[str, Any] = {}
    for name, field in _BATCH_MAPS.items():
        whole, rows = split_rows(named(getattr(batch, name)), sources[name] if sources else {})
        maps |= {name: encode_tensors(whole), field: encode_tensors(rows)}
    return to_message(pb.Batch, batch, **maps)


def _decode_batch(
    message: pb.Batch, spec: Spec, episode_id: str, sources: _Sources | None
) -> Batch:
    maps: dict[str, Any] = {}
    for name, field in _BATCH_MAPS.items():
        arrays = decode_tensors(getattr(message, name))
        if rows := getattr(message, field):
            arrays |= taken_rows(decode_tensors(rows), sources[name] if sources else {})
        maps[name] = arrays if name == "extras" else _observations(arrays, spec)
    rewards = decode_tensor(message.rewards, "rewards")
    ids = repeated(episode_id, rewards.shape)
    return from_message(Batch, message, rewards=rewards, episode_ids=ids, **maps)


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
        agents={name: encode_job(own) for name, own in job.agents.items()},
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
        agents={name: decode_job(own) for name, own in sorted(message.agents.items())},
    )


def encode_upload(upload: Upload, spec: Spec | None = None) -> pb.Upload:
    """With the spec, it holds each frame only once."""
    episode, job = encode_episode(upload.episode, spec), encode_job(upload.job)
    sources = _frame_sources(upload.episode, spec) if spec else None
    batch = None if upload.batch is None else _encode_batch(upload.batch, sources)
    agents = {
        name: _encode_result(own, _agent_frames(upload.episode, spec, name))
        for name, own in upload.agents.items()
    }
    return to_message(pb.Upload, upload, episode=episode, job=job, batch=batch, agents=agents)


def decode_upload(message: pb.Upload, spec: Spec) -> Upload:
    episode, job = decode_episode(message.episode, spec), decode_job(message.job)
    batch = None
    if message.HasField("batch"):
        batch = _decode_batch(message.batch, spec, episode.id, _frame_sources(episode, spec))
    agents = {n: _decode_result(own, spec, n, episode) for n, own in message.agents.items()}
    return from_message(Upload, message, episode=episode, job=job, batch=batch, agents=agents)


def _agent_frames(episode: Episode, spec: Spec | None, agent: str) -> _Sources | None:
    if not (isinstance(spec, JointSpec) and (part := spec.parts.get(agent))):
        return None
    if not frame_signals(part.spec):
        return None
    joint, context = named(episode.observations), None
    own = {name: joint[theirs] for name, theirs in part.signals.items() if theirs in joint}
    if episode.context is not None and episode.context.shape[1:] == (spec.context_size,):
        context = spec.context_of(agent, episode.context)
    return _frame_sources(replace(episode, observations=own, context=context), part.spec)


def _encode_result(result: AgentResult, sources: _Sources | None) -> pb.AgentResult:
    batch = None if result.batch is None else _encode_batch(result.batch, sources)
    return to_message(pb.AgentResult, result, batch=batch)


def _decode_result(message: pb.AgentResult, spec: Spec, agent: str, whole: Episode) -> AgentResult:
    batch = None
    if message.HasField("batch") and isinstance(spec, JointSpec) and agent in spec.parts:
        own, sources = spec.parts[agent].spec, _agent_frames(whole, spec, agent)
        batch = _decode_batch(message.batch, own, column_of(whole.id, agent), sources)
    return from_message(AgentResult, message, batch=batch)
