"""The spec of an open target, as its config narrows and names it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.joint import own_signals
from lexci.core.signals import Signal
from lexci.core.spaces import action_of
from lexci.core.spec import UNBOUNDED, Loop, Spec
from lexci.core.text import name_and_unit
from lexci.targets.opening import is_on_device, target_key
from lexci.targets.parallel import joint_spec_of
from lexci.targets.results import extra, own_period
from lexci.targets.spaces import spaces_of
from lexci.task.naming import kept_bounds, tracks_of


def describe_target(config: Config, target: Any) -> Spec:
    needed = ["observation_space", "action_space"]
    needed += [] if is_on_device(target) or config.target.vectorized else ["reset", "step"]
    if missing := [name for name in needed if extra(target, name) is None]:
        raise config.error(
            target_key(config),
            f"gave a {type(target).__name__} without {', '.join(missing)}; "
            "return a gymnasium.Env or an on-device target (see lexci init)",
        )
    with config.blaming(target_key(config)):
        actions = _narrowed(config, extra(target, "action_space"))
        spec = Spec.from_spaces(extra(target, "observation_space"), actions)
        if joint := joint_spec_of(target):
            narrowed = replace(joint.action, low=spec.action.low, high=spec.action.high)
            spec = replace(joint, action=narrowed)
        period = config.realtime.period or own_period(target)
        spec = replace(with_names(config, spec, target), period=period)
        return replace(spec, loop=_loop(config, spec))


def describe_recorded(config: Config, spec: Spec) -> Spec:
    """What a target that has recorded this spec would be under the config."""
    action, period = spec.action, config.realtime.period or spec.period
    if config.safety.action_low or config.safety.action_high:
        narrow, _ = action_of(_narrowed(config, spaces_of(spec)[1]))
        action = replace(action, low=narrow.low, high=narrow.high)
    spec = with_names(config, replace(spec, action=action, period=period))
    return spec if (loop := _loop(config, spec)) == Loop() else replace(spec, loop=loop)


def _per_action(
    config: Config, key: str, values: list[float] | None, size: int, of_all: int = 0
) -> Array:
    """`size` counts the continuous values of `of_all`, where the key is for those alone."""
    if values and not size:
        raise config.error(key, "is for continuous actions; use an action mask or a hook")
    if values and len(values) not in (1, size):
        choice = f"1 or {size}" if size > 1 else "1"
        only = ", for the continuous values alone" * (of_all > size)
        raise config.error(key, f"has {len(values)} values; give {choice}{only}")
    return np.broadcast_to(values, size).copy() if values else np.empty(0)


def _narrowed(config: Config, action: Any) -> Any:
    """The action space within the config's bounds, which also make an unbounded one usable."""
    whole, parts = action_of(action)
    is_float = np.dtype(whole.dtype).kind == "f"
    size = whole.size * is_float - sum(part.size for part in parts if part.is_discrete)
    values = {
        side: iter(_per_action(config, f"safety.action_{side}", stated, size, whole.size))
        for side, stated in (("low", config.safety.action_low), ("high", config.safety.action_high))
    }

    def narrowed(space: Any) -> Any:
        if isinstance(space, Dict):
            return Dict([(key, narrowed(inner)) for key, inner in space.items()])
        is_continuous = isinstance(space, Box) and space.low.dtype.kind == "f"
        return _narrowed_box(config, space, values) if is_continuous else space

    return narrowed(action)


def _narrowed_box(config: Config, action: Box, values: dict[str, Iterator[float]]) -> Box:
    """It takes its own share of the `values` that are stated for each side."""
    bounds = {"low": action.low, "high": action.high}
    for side, inward in (("low", np.inf), ("high", -np.inf)):
        key, stated = f"action_{side}", np.array([*islice(values[side], action.low.size)])
        if not stated.size:
            continue
        stated = stated.reshape(action.shape)
        with np.errstate(over="ignore"):
            rounded = stated.astype(action.low.dtype)
        if np.any((rounded < action.low) | (rounded > action.high)):
            pairs = zip(action.low.ravel(), action.high.ravel(), strict=True)
            span = ", ".join(f"{low:g} to {high:g}" for low, high in pairs)
            raise config.error(f"safety.{key}", f"must lie within the action space, {span}")
        # Rounding to the action's dtype must not carry a bound outwards.
        outside = rounded < stated if side == "low" else rounded > stated
        bounds[side] = np.where(outside, np.nextafter(rounded, inward), rounded)
        if np.any(bounds["low"] >= bounds["high"]):
            raise config.error(f"safety.{key}", "leaves no room between the bounds; widen them")
    if not np.all(np.abs(np.array(list(bounds.values()), float)) < UNBOUNDED):
        raise DataError("its actions are unbounded; set safety.action_low and safety.action_high")
    return Box(bounds["low"], bounds["high"], dtype=action.low.dtype.type)


def _loop(config: Config, spec: Spec) -> Loop:
    safety, realtime, residual = config.safety, config.realtime, config.target.residual
    action, period = spec.action, spec.period
    if residual is not None and spec.choices:
        problem = "is for continuous actions; use an action mask or a hook"
        raise config.error("target.residual", problem)
    sizes = len(spec.continuous), action.size
    rate = _per_action(config, "safety.action_rate", safety.action_rate, *sizes)
    if rate.size and period is None:
        raise config.error("safety.action_rate", "needs realtime.period, or a dt on the target")
    rest = _per_action(config, "safety.rest_action", safety.rest_action, action.size)
    if rest.size:
        inside = np.clip(rest, action.low.ravel(), action.high.ravel())
        if not np.allclose(rest, inside, rtol=1e-6, atol=0):
            raise config.error("safety.rest_action", "must lie within the action's bounds")
        starts_there = config.task.given or config.exploration.warmup == "held"
        if not (rate.size or realtime.action_delay or realtime.action_history or starts_there):
            raise config.error(
                "safety.rest_action", "has no effect without a rate limit or a delay; remove it"
            )
        rest = inside
    stated = None if residual is None else residual.max_correction
    correction = _per_action(config, "target.residual.max_correction", stated, action.size)
    change = rate * (period or 0)
    if rate.size and spec.choices:  # a discrete value may go from one end to the other
        change = spec.joined(change, [value.count for value in spec.discrete])
    return Loop(
        history=realtime.observation_history,
        delay=realtime.action_delay,
        max_change=tuple(change.tolist()),
        rest_action=tuple(rest.tolist()),
        max_correction=tuple(correction.tolist()),
        action_history=realtime.action_history,
        tracks=tracks_of(config, spec),
        keep=kept_bounds(config, spec),
    )


def with_names(config: Config, spec: Spec, target: Any = None) -> Spec:
    """Those of the config, in their order."""
    named = named_signals(config, "observation_names", own_signals(spec), target)
    return replace(
        spec,
        observations=(*named, *spec.observations[len(named) :]),
        action=named_signals(config, "action_names", (spec.action,), target)[0],
    )


def named_signals(
    config: Config, key: str, signals: tuple[Signal, ...], target: Any = None
) -> tuple[Signal, ...]:
    """By that key of the config's `target`."""
    texts, size = getattr(config.target, key), sum(signal.size for signal in signals)
    if texts is None and target is not None and config.target.plant:
        texts = extra(target, key)  # a registered kind may know them
    if texts is None:
        return signals
    pairs = [name_and_unit(text) for text in texts]
    if len({name for name, _ in pairs}) != size or len(pairs) != size:
        raise config.error(f"target.{key}", f"needs {size} different names, one for each value")
    result = []
    for signal in signals:
        labels, units = zip(*pairs[: signal.size], strict=True)
        result.append(replace(signal, labels=labels, units=units))
        pairs = pairs[signal.size :]
    return tuple(result)
