"""Reads what an open target gives: its extras, and the results of `reset` and `step`."""

from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from lexci.core.errors import DataError


def extra(target: Any, name: str) -> Any:
    """An attribute of the target or of anything that it wraps; None if there is none."""
    try:
        if isinstance(target, gymnasium.Wrapper):
            return target.get_wrapper_attr(name)
        return getattr(target, name)
    except AttributeError:
        return None


def own_period(target: Any) -> float | None:
    """Its `dt`, unless that is something other than a time step."""
    dt = extra(target, "dt")
    return float(dt) if isinstance(dt, Real) and 0 < float(dt) < np.inf else None


def first_observation(target: Any, seed: Any, options: dict[str, Any]) -> Any:
    """Reset it. Its `reset` need not take options, if there are none."""
    result = target.reset(seed=seed, **({"options": dict(options)} if options else {}))
    if not isinstance(result, tuple) or len(result) != 2:
        raise DataError("reset must return (observation, info)")
    return result[0]


def step_result(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    if not isinstance(result, tuple) or len(result) != 5:
        raise DataError("step must return (observation, reward, terminated, truncated, info)")
    return result


def one_number(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise DataError(f"step gave the reward {reward!r:.80}, not one number") from None
