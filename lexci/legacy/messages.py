"""A job as LExCI 2's command, and a minion's reply as uploads."""

import json
import secrets
from dataclasses import replace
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
from lexci.data.postprocess.n_step import n_step_batch
from lexci.legacy.block import block_bytes
from lexci.legacy.steps import Steps
from lexci.legacy.units import physical_actions, physical_observations

# In the `aux` of an episode with gaps, whose observations and ending do not tell these.
NEW_OBS, DONE = "lexci2.new_obs", "lexci2.done"

_TRUTH = {"True": True, "False": False}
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
            if experiences := _experiences(entry):
                steps = _steps(experiences, assignment.policy.spec)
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


def _steps(experiences: list[dict[str, Any]], spec: Spec) -> Steps:
    return Steps(
        obs=_column(experiences, "obs", spec.observation_size),
        action=_column(experiences, "action", spec.action.size),
        new_obs=_column(experiences, "new_obs", spec.observation_size),
        reward=_column(experiences, "reward", 1)[:, 0],
        done=_column(experiences, "done", 1)[:, 0] > 0,
        aux=_aux(experiences),
    )


def _upload(steps: Steps, assignment: Assignment, minion: str, on_policy: bool) -> Upload:
    job, policy, raw = assignment.job, assignment.policy, steps.action
    spec = policy.spec
    observations, actions = _physical(steps.observations(), spec), _actions(raw, spec)
    likelihoods = None
    if on_policy and job.key.kind == "training":
        among = policy.distribution(observations[:-1])
        likelihoods = (
            among.log_likelihood(actions, raw)
            if isinstance(among, Gaussian)
            else among.log_likelihood(raw)
        )
    has_gaps = len(steps.stretches()) > 1
    of_gaps = {NEW_OBS: _physical(steps.new_obs, spec), DONE: steps.done} if has_gaps else {}
    episode = Episode(
        observations=observations,
        actions=actions,
        rewards=steps.reward,
        terminated=steps.done[-1],
        truncated=not steps.done[-1],
        id=secrets.token_hex(8),
        minion=minion,
        kind=job.key.kind,
        policy_version=policy.version,
        draws=None if spec.choices else raw,
        log_likelihoods=likelihoods,
        aux=steps.aux | of_gaps,
        set_aside="" if np.isfinite(raw).all() else "an action is not finite",
    )
    batch = None
    if has_gaps and job.key.kind == "training":
        batch = _batch_with_gaps(episode, steps, job, spec)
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


def _physical(observations: Array, spec: Spec) -> Array:
    return physical_observations(spec, observations).astype(spec.observations[0].dtype)


def _actions(raw: Array, spec: Spec) -> Array:
    if not spec.choices:
        return physical_actions(spec, raw).astype(spec.action.dtype)
    choices = raw[:, 0].astype(spec.action.dtype)
    return choices if np.array_equal(choices, raw[:, 0]) else raw[:, 0]


def _aux(steps: list[dict[str, Any]]) -> dict[str, Array]:
    """The time, and the auxiliary data that are numbers. A step that lacks one has NaN."""
    rows = list(map(_auxiliary_data, steps))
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


def _auxiliary_data(step: dict[str, Any]) -> dict[str, Any]:
    given = aux if isinstance(aux := step.get("aux_data"), dict) else {}
    data = {name: _unquoted(value) for name, value in given.items() if name not in (NEW_OBS, DONE)}
    return data if step.get("t") is None else data | {"t": step["t"]}


def _unquoted(value: Any) -> Any:
    """A minion sends as text what JSON has no type for, such as NumPy's float32 and bool."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return _TRUTH.get(value, value)


def _batch_with_gaps(episode: Episode, steps: Steps, job: Job, spec: Spec) -> Batch:
    """Each unbroken stretch ends in its own last observation, and no window spans a gap."""
    batches = []
    for rows in steps.stretches():
        part = replace(
            episode.part(rows.start, rows.stop),
            observations=_physical(steps.observations(rows), spec),
            terminated=steps.done[rows][-1],
        )
        batches.append(n_step_batch(part, spec, job.gamma, job.n_step))
    return join_batches(batches)
