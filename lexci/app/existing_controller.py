"""What the controller under a residual policy would have done in the steps of a plain log."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array, Observations, rows
from lexci.core.errors import DataError, UsageError, describe
from lexci.core.loop_state import given_places
from lexci.core.spec import Spec
from lexci.core.user_code import resolve
from lexci.minion.control.baseline import given_references
from lexci.storage.run_files import is_run

log = logging.getLogger(__name__)

_KEY = "target.residual.controller"


def base_actions_for(
    config: Config, spec: Spec, path: Path
) -> Callable[[Observations, Array, Array], Array]:
    """See `Allowances`. The master's own config names the controller, and only here it is run."""
    find = cache(partial(_controller, config, path))

    def base_actions(observations: Observations, references: Array, logged: Array) -> Array:
        if (controller := find()) is None:
            return logged
        act, inputs, found = given_references(controller, spec), np.zeros(spec.input_size), []
        made = given_places(spec)
        try:
            if hasattr(controller, "reset"):
                controller.reset()
            for step in range(len(logged)):
                inputs[made] = references[step]
                action = act(inputs, _as_given(rows(observations, np.array(step))))
                found.append(np.array(action, np.float64).reshape(spec.action.size))
        except Exception as error:
            raise DataError(f"{_KEY} fails on it: {describe(error)}") from None
        if not np.isfinite(found).all():
            raise DataError(f"{_KEY} gives an action for it that is not finite")
        return np.array(found)

    return base_actions


def _controller(config: Config, path: Path) -> Callable[..., Any] | None:
    """None where the logged actions have to stand for it."""
    try:
        if config.target.residual is None:
            raise UsageError(f"the master's config has no {_KEY}")
        found = resolve(config, _KEY, config.target.residual.controller)
    except UsageError as error:
        if is_run(path):  # a policy has chosen those
            raise DataError(f"the master must work out the controller's actions: {error}") from None
        log.warning("%s: its actions are taken to be the existing controller's: %s", path, error)
        return None
    log.info("%s: running %s on its steps, to tell the corrections", path, _KEY)
    return found() if isinstance(found, type) else found


def _as_given(observation: Observations) -> Any:
    """With the dicts and tuples that a target nests its signals in."""
    if not isinstance(observation, dict):
        return np.array(observation)
    groups: dict[str, dict[str, Array]] = {}
    for name, values in observation.items():
        outer, _, inner = name.partition("/")
        groups.setdefault(outer, {})[inner] = values
    nested = {name: _as_given(group.get("", group)) for name, group in groups.items()}
    is_tuple = list(nested) == list(map(str, range(len(nested))))
    return tuple(nested.values()) if is_tuple else nested
