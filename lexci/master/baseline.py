"""What a config's baseline is on one target: something for a job to name, and a policy to send."""

from collections.abc import Sequence
from typing import Any

from lexci.config.schema import Config
from lexci.core.errors import LexciError
from lexci.core.job import Baseline
from lexci.core.pid import PidLoop
from lexci.core.policy import Policy, resting_policy
from lexci.core.spec import Spec
from lexci.core.text import suggestion
from lexci.master.team.members import frozen_policies, specs_by_policy, team_of
from lexci.offline.policies import limited_policy
from lexci.storage.policies import load_policy
from lexci.task.naming import name_at, single_place


def baseline_of(config: Config, spec: Spec) -> Baseline | None:
    """The one that can act from the run's first step."""
    stated = config.baseline
    if stated.pid and spec.choices:
        raise config.error("baseline.pid", "needs continuous actions")
    if stated.pid and spec.period is None:
        raise config.error("baseline.pid", "needs realtime.period, or a dt on the target")
    if stated.pid == "auto" and len(spec.loop.tracks) > spec.action.size:
        raise config.error("baseline.pid", "needs an action for each tracked signal; remove it")
    if isinstance(stated.pid, dict):
        return Baseline("pid", _loops(config, spec))
    if stated.controller:
        return Baseline("controller")
    corrects = spec.loop.max_correction and config.exploration.warmup == "held"
    return Baseline("policy") if stated.policy or corrects else None


def baseline_to_score(config: Config, spec: Spec) -> Baseline:
    """Of a config that has a `baseline_kind`, and gains in place of `pid: auto`."""
    return baseline_of(config, spec) or Baseline("policy")


def baseline_kind(config: Config) -> str | None:
    """The key of `baseline` that is given, or `residual` for the existing controller."""
    return next(iter(config.baseline.given), "residual" if config.target.residual else None)


def standby_policy(config: Config, spec: Spec) -> Policy:
    """For a job in which no learned policy acts: `baseline.policy`, or else one that rests."""
    if config.baseline.policy is None and config.policies:  # a frozen policy goes on acting
        resting = {name: resting_policy(own) for name, own in specs_by_policy(config, spec).items()}
        return team_of(config, spec, resting | frozen_policies(config, spec))
    if config.baseline.policy is None:
        return resting_policy(spec)
    with config.blaming("baseline.policy", LexciError):
        return limited_policy(load_policy(config.baseline.policy), spec)


def as_config(loops: Sequence[PidLoop], spec: Spec) -> dict[str, dict[str, Any]]:
    """In the form of `baseline.pid`."""
    tracks, keys = spec.loop.tracks, ("kp", "ki", "kd", "setpoint_weight")
    return {
        name_at(spec, tracks[each.track].signal): {
            "action": spec.action.labels[each.action] if spec.action.labels else each.action,
            **dict(zip(keys, each.gains, strict=True)),
        }
        for each in loops
    }


def _loops(config: Config, spec: Spec) -> tuple[PidLoop, ...]:
    assert isinstance(config.baseline.pid, dict)
    tracked = [track.signal for track in spec.loop.tracks]
    actions = {str(at): at for at in range(spec.action.size)}
    actions |= {name: at for at, name in enumerate(spec.action.labels)}
    loops: list[PidLoop] = []
    for name, gains in config.baseline.pid.items():
        key = f"baseline.pid.{name}"
        if (signal := single_place(config, key, str(name), spec)) not in tracked:
            raise config.error(key, "is not in task.track; add it there, or remove it here")
        if gains.action is None and spec.action.size > 1:
            raise config.error(key, "needs an action, since the target has several")
        if (action := str(gains.action or 0)) not in actions:
            raise config.error(f"{key}.action", f"is no action; {suggestion(action, actions)}")
        if any(each.action == actions[action] for each in loops):
            raise config.error(f"{key}.action", "is driven by another PID too; choose another")
        numbers = gains.kp, gains.ki, gains.kd, gains.setpoint_weight
        loops.append(PidLoop(tracked.index(signal), actions[action], *numbers))
    return tuple(loops)
