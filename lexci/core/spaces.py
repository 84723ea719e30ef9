"""Reads Gymnasium's spaces as signals. It is slow to load, so each function imports it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lexci.core.action_parts import ActionPart
from lexci.core.arrays import PLAIN
from lexci.core.errors import DataError
from lexci.core.signals import Signal, joined_action


def observations_of(space: Any) -> tuple[tuple[Signal, ...], bool]:
    """A Gymnasium space as a spec's `observations` and `keyed`."""
    from gymnasium import spaces

    keyed = isinstance(space, spaces.Dict | spaces.Tuple)
    return tuple(_signals("" if keyed else PLAIN, space)), keyed


def action_of(space: Any) -> tuple[Signal, tuple[ActionPart, ...]]:
    """A Gymnasium space as a spec's `action` and `action_parts`."""
    from gymnasium import spaces

    _check_action_space("the action space", space)
    if not isinstance(space, spaces.Dict):
        return next(_signals("action", space)), ()
    each = list(_signals("", space))
    parts = tuple(ActionPart(signal.name, signal.dtype, signal.shape) for signal in each)
    labels = tuple(label for part in parts for label in part.labels)
    return joined_action(each, parts, labels), parts


def _check_action_space(name: str, space: Any) -> None:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict) and len(space):
        for key, inner in space.items():
            if not (isinstance(key, str) and key) or "/" in key:
                raise DataError(f"{name} has the key {key!r}; it must be text without a slash")
            _check_action_space(f"the action {key}", inner)
    elif isinstance(space, spaces.Box):
        if space.low.dtype.kind not in ("f" if space.shape else "fiu"):  # one integer is discrete
            raise DataError(f"actions must be floating point or Discrete, not {space.dtype}")
    elif not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        kinds = "a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict of those"
        raise DataError(f"{name} is {space}; it must be {kinds}")


def _signals(name: str, space: Any) -> Iterator[Signal]:
    from gymnasium import spaces

    bounds: tuple[Any, Any]
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _signals(f"{name}/{key}" if name else str(key), inner)
        return
    if isinstance(space, spaces.Box):
        bounds = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        bounds = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        bounds = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise DataError(f"{name} is {space}; use Box, Discrete, MultiBinary, Dict or Tuple")
    low, high = (np.array(bound, dtype=np.float64) for bound in bounds)
    yield Signal(name, np.dtype(space.dtype).name, low, high)
