"""A job as LExCI 2's command, and a minion's reply as uploads."""

import json
import secrets
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.batch import Batch, join_batches
from lexci.core.distributions import Gaussian
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Assignment, Job, Upload
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Spec
from lexci.legacy.block import block_bytes
from lexci.legacy.units import physical_actions, physical_observations
from lexci.postprocess.n_step import n_step_batch

_NO_NUMBERS = (TypeError, ValueError, OverflowError)


def as_sent(policy: Policy, config: Config) -> Policy:
    """Off-policy, the minion adds noise of its own, and expects no more than the action."""
    return (
        policy if config.algorithm.on_policy else policy.replace(heads={MEAN: policy.heads[MEAN]})
    )


def command(assignment: Assignment, cycle: int, config: Config) -> dict[str, Any]:
    job = assignment.job
    payload = {
        "cmd": f"perform_{job.key.kind}_run",
        "cycle_no": cycle,
        "nn_bytes": list(block_bytes(as_sent(assignment.policy, config), config.legacy.nn_size)),
        "minion_params": config.legacy.minion_params | job.parameters,
    }
    if job.key.kind == "training":
        cycle_steps = config.training.steps_per_cycle
        payload["num_experiences"] = assignment.share or min(
            job.max_steps or cycle_steps, cycle_steps
        )
    return payload


def read_reply(
    text: bytes, identity: int, assignment: Assignment, minion: str, config: Config
) -> tuple[list[Upload], list[str]]:
    """An upload for each sound episode, and what is wrong with the others.

    `identity` is the command's. The last upload completes a training job. Validation episodes
    answer one slot each, from the job's on, since the minion decides how many it runs.
    """
    reply = _parsed(text, "a frame")
    if not (isinstance(reply, dict) and isinstance(reply.get("cycle_json"), str)):
        raise DataError("a reply needs cycle_json, which is a string")
    if reply.get("ref") != identity:
        raise DataError("a reply's ref is not the id of the command")
    if not isinstance(cycle := _parsed(reply["cycle_json"], "cycle_json"), list):
        raise DataError("cycle_json holds no list of episodes")
    uploads, problems, job = [], [], assignment.job
    for number, entry in enumerate(cycle, start=1):
        try:
            if steps := _experiences(entry):
                with np.errstate(all="ignore"):  # the intake sets aside what is not finite
                    uploads.append(_upload(steps, assignment, minion, config.algorithm.on_policy))
        except DataError as error:
            problems.append(f"in episode {number}, {error}")
    if job.key.kind == "validation":
        keys = (job.key._replace(slot=job.key.slot + n) for n in range(len(uploads)))
        jobs = (replace(job, key=key) for key in keys)
        return [replace(u, job=own) for u, own in zip(uploads, jobs, strict=True)], problems
    return [replace(u, completes_job=u is uploads[-1]) for u in uploads], problems


def _parsed(text: bytes | str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{what} holds no JSON: {error}") from None


def _experiences(entry: Any) -> list[dict[str, Any]]:
    steps = entry.get("exps") if isinstance(entry, dict) else None
    if not (isinstance(steps, list) and all(isinstance(step, dict) for step in steps)):
        raise DataError("exps is no list of objects")
    if len(steps) > limits.EPISODE_STEPS:
        raise DataError(f"there are {len(steps):,} steps; the limit is {limits.EPISODE_STEPS:,}")
    return steps


def _upload(
    steps: list[dict[str, Any]], assignment: Assignment, minion: str, on_policy: bool
) -> Upload:
    job, policy = assignment.job, assignment.policy
    spec = policy.spec
    before, after = (
        physical_observations(spec, _column(steps, key, spec.observation_size)).astype(
            spec.observations[0].dtype
        )
        for key in ("obs", "new_obs")
    )
    raw, done = _column(steps, "action", spec.action.size), _column(steps, "done", 1)[:, 0] > 0
    actions = _actions(raw, spec)
    likelihoods = None
    if on_policy and job.key.kind == "training":
        among = policy.distribution(before)
        likelihoods = (
            among.log_likelihood(actions, raw)
            if isinstance(among, Gaussian)
            else among.log_likelihood(raw)
        )
    # Each experience stands for itself there, so a minion may have left some out.
    gaps = np.flatnonzero((after[:-1] != before[1:]).any(axis=1) | done[:-1]) + 1
    episode = Episode(
        observations=np.vstack([before, after[-1:]]),
        actions=actions,
        rewards=_column(steps, "reward", 1)[:, 0],
        terminated=done[-1],
        truncated=not done[-1],
        id=secrets.token_hex(8),
        minion=minion,
        kind=job.key.kind,
        policy_version=policy.version,
        draws=None if spec.choices else raw,
        log_likelihoods=likelihoods,
        aux=_aux(steps) | ({"next_observation": after, "done": done} if gaps.size else {}),
        set_aside="" if np.isfinite(raw).all() else "an action is not finite",
    )
    batch = None
    if gaps.size and job.key.kind == "training":
        batch = _batch_with_gaps(episode, [0, *gaps, len(steps)], after, done, job, spec)
    # It is unseeded and cannot be stopped, so it counts as hardware whatever it drives.
    return Upload(episode, job, hardware=True, batch=batch)


def _column(steps: list[dict[str, Any]], key: str, size: int) -> Array:
    try:
        values = np.array([step[key] for step in steps], np.float64).reshape(len(steps), -1)
    except KeyError:
        raise DataError(f"an experience has no {key}") from None
    except _NO_NUMBERS:
        raise DataError(f"{key} is not as many numbers in every experience") from None
    if values.shape[1] != size:
        raise DataError(f"{key} has {values.shape[1]} values, and this run takes {size}")
    return values


def _actions(raw: Array, spec: Spec) -> Array:
    if not spec.choices:
        return physical_actions(spec, raw).astype(spec.action.dtype)
    choices = raw[:, 0].astype(spec.action.dtype)
    return choices if np.array_equal(choices, raw[:, 0]) else raw[:, 0]


def _aux(steps: list[dict[str, Any]]) -> dict[str, Array]:
    """The time, and the auxiliary data that are numbers. A step that lacks one has NaN."""
    rows = [
        {"t": step.get("t")} | (aux if isinstance(aux := step.get("aux_data"), dict) else {})
        for step in steps
    ]
    firsts: dict[str, Any] = {}
    for row in rows:
        for name, value in row.items():
            if value is not None and name.isprintable() and len(firsts) < limits.SIGNALS - 2:
                firsts.setdefault(name, value)
    columns, room = {}, limits.MESSAGE_BYTES // 8
    for name, first in firsts.items():
        try:
            example = np.array(first)
            numeric = example.dtype.kind in "biuf" and example.ndim < limits.ARRAY_DIMENSIONS
            if numeric and example.size * len(rows) <= room:
                missing = np.full(example.shape, np.nan)
                values = np.array([missing if r.get(name) is None else r[name] for r in rows])
                if values.dtype.kind in "biuf":
                    columns[name] = values
                    room -= values.size
        except _NO_NUMBERS:
            continue
    return columns


def _batch_with_gaps(
    episode: Episode, edges: list[int], after: Array, done: Array, job: Job, spec: Spec
) -> Batch:
    """Each unbroken stretch ends in its own last observation, and no window spans a gap."""
    batches = []
    for start, stop in pairwise(edges):
        part = episode.part(start, stop)
        assert isinstance(part.observations, np.ndarray)
        observations = np.vstack([part.observations[:-1], after[stop - 1]])
        part = replace(part, observations=observations, terminated=done[stop - 1])
        batches.append(n_step_batch(part, spec, job.gamma, job.n_step))
    return join_batches(batches)
