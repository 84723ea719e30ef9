"""What a learner eats."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lexci.core import arrays
from lexci.core.arrays import Array, Observations

# Extra columns that hold the loop's state beside the two observations.
CONTEXT = "context"
NEXT_CONTEXT = "next_context"
# An extra column, and an entry of an episode's aux, for steps from before a sensor was added. It
# marks the values of the flat observation that are no measurements.
UNMEASURED = "unmeasured_values"


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Transitions in physical units, one row each."""

    observations: Observations
    actions: Array  # in the policy's own space: the correction, under residual control
    rewards: Array  # discounted sum over the steps that the transition spans
    next_observations: Observations
    discounts: Array  # gamma**k for a span of k steps, 0 after a termination
    weights: Array | None = None  # of each row in the loss; None: all 1
    priorities: Array | None = None  # initial, for prioritised replay; NaN or None: the highest
    episode_ids: Array | None = None
    steps: Array | None = None  # of the row's first observation in its episode
    relabelled: Array | None = None
    extras: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if values is not None and type(values) is not np.ndarray:
                object.__setattr__(self, name, arrays.as_arrays(values))

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, index: Array | slice) -> "Batch":
        """The rows that a mask, a slice or an array of indices selects."""
        columns: dict[str, Any] = {
            name: arrays.rows(values, index)
            for name, values in vars(self).items()
            if values is not None
        }
        return Batch(**columns)


_FILL = {"weights": 1.0, "priorities": np.nan, "episode_ids": "", "steps": -1, "relabelled": False}


def join_batches(batches: Sequence[Batch]) -> Batch:
    """All rows in order. Extra columns are kept where every batch has them."""
    if len(batches) == 1:
        return batches[0]
    columns: dict[str, Any] = {}
    for name in vars(batches[0]).keys() - {"extras"}:
        parts = [getattr(batch, name) for batch in batches]
        if any(part is not None for part in parts):
            columns[name] = arrays.joined(
                [
                    np.full(len(batch), _FILL[name]) if part is None else part
                    for batch, part in zip(batches, parts, strict=True)
                ]
            )
    shared = [name for name in batches[0].extras if all(name in b.extras for b in batches)]
    extras = {name: np.concatenate([b.extras[name] for b in batches]) for name in shared}
    for width in {b.extras[UNMEASURED].shape[1] for b in batches if UNMEASURED in b.extras}:
        parts = [b.extras.get(UNMEASURED, np.zeros((len(b), width), bool)) for b in batches]
        extras[UNMEASURED] = np.concatenate(parts)
    return Batch(extras=extras, **columns)
