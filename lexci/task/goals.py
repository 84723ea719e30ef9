"""A task that is stated by goals, as HER needs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError

GoalFunction = Callable[[Array, Array, dict[str, Any]], Any]


@dataclass(frozen=True)
class GoalTask:
    """Calls them a row at a time, as a target's own `step` does: they need not be vectorised."""

    compute_reward: GoalFunction
    compute_terminated: GoalFunction | None = None

    def __call__(
        self, achieved: Array, goals: Array, info: dict[str, Array]
    ) -> tuple[Array, Array | None]:
        """The reward of each row, and whether the task ends there; None if it cannot tell."""
        infos = [{name: values[row] for name, values in info.items()} for row in range(len(goals))]

        def column(function: GoalFunction, dtype: type) -> Array:
            answers = [np.asarray(answer) for answer in map(function, achieved, goals, infos)]
            for answer in answers:
                if answer.size != 1 or answer.dtype.kind not in "biuf":
                    name = getattr(function, "__name__", function)
                    raise DataError(f"{name} returned {answer.tolist()!r:.80}, not one value")
            return np.array([answer.item() for answer in answers], dtype)

        rewards, ends = column(self.compute_reward, float), self.compute_terminated
        try:
            return rewards, None if ends is None else column(ends, bool)
        except NotImplementedError:  # a GoalEnv that left the abstract method as it was
            return rewards, None
