"""What happened on a target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any, Literal

import numpy as np

from lexci.core import arrays
from lexci.core.arrays import Array, Observations

Kind = Literal["training", "validation"]

# Why an episode ended other than by the task's own end or its time limit. A trip is a
# termination. The others are truncations: told to stop, the target failed, the loop ran late.
Cause = Literal["", "trip", "stop", "fault", "overrun"]

SUCCESS = "is_success"


class Intervention(IntFlag):
    """Why the applied action of a step is not the proposed one."""

    CLIPPED = 1
    RATE_LIMITED = 2
    SHIELDED = 4
    TAKEN_OVER = 8


# Optional arrays with a row for each step.
STEP_COLUMNS = (
    "proposed_actions",
    "base_actions",
    "draws",
    "interventions",
    "log_likelihoods",
    "timestamps",
    "lateness",
    "members",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Episode:
    """T steps in physical units. One that is neither terminated nor truncated is a fragment."""

    observations: Observations  # T + 1 rows
    actions: Array  # as applied
    rewards: Array
    terminated: bool = False
    truncated: bool = False
    id: str = ""
    minion: str = ""
    source: str = ""  # the minion's tag
    kind: Kind = "training"
    policy_version: int = 0
    first_step: int = 0  # of this fragment in its episode
    cause: Cause = ""
    detail: str = ""  # the cause in words
    penalty: float = 0.0  # a trip's; taken off the last reward for learning only
    missed_ticks: int = 0
    proposed_actions: Array | None = None  # before the guard and any delay; None: as applied
    base_actions: Array | None = None  # the existing controller's, under residual control
    draws: Array | None = None  # a tanh Gaussian's before the tanh, which rounding cannot undo
    interventions: Array | None = None  # Intervention flags
    log_likelihoods: Array | None = None  # of the proposed action, under the behaviour policy
    timestamps: Array | None = None  # Unix seconds at which each action was applied
    lateness: Array | None = None  # seconds after its deadline that each step began
    members: Array | None = None  # of an ensemble: which one acted; -1 where that is unknown
    context: Array | None = None  # T + 1 rows of the loop's state, see Spec.context_size
    aux: dict[str, Array] = field(default_factory=dict)  # the numbers in each step's info
    set_aside: str = ""  # why it is never trained on

    def __post_init__(self) -> None:
        for name in ("observations", "aux"):
            object.__setattr__(self, name, arrays.as_arrays(getattr(self, name)))
        for name in ("actions", "context", *STEP_COLUMNS):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(values))
        for name in ("terminated", "truncated"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        object.__setattr__(self, "rewards", np.asarray(self.rewards, dtype=np.float64))

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @property
    def own_actions(self) -> Array:
        """What the policy proposed, as flat rows: under residual control, the corrections."""
        proposed = self.actions if self.proposed_actions is None else self.proposed_actions
        if self.base_actions is not None:
            proposed = proposed - self.base_actions.astype(np.float64)
        return proposed.reshape(len(self), -1)

    @property
    def interrupted(self) -> bool:
        return self.cause not in ("", "trip")

    @property
    def success(self) -> bool | None:
        """The last step's `is_success`, or None where the target does not report it."""
        if SUCCESS not in self.aux:
            return None
        return bool(np.all(self.aux[SUCCESS][-1] > 0))

    def part(self, start: int, stop: int) -> "Episode":
        """The fragment of steps `start` up to `stop`. Only the last one keeps the ending."""
        steps, states = slice(start, stop), slice(start, stop + 1)
        changes: dict[str, Any] = {
            name: getattr(self, name)[steps]
            for name in ("actions", "rewards", *STEP_COLUMNS)
            if getattr(self, name) is not None
        }
        if stop < len(self):
            changes.update(terminated=False, truncated=False, cause="", detail="")
            changes.update(penalty=0.0, missed_ticks=0)
        return replace(
            self,
            observations=arrays.rows(self.observations, states),
            context=None if self.context is None else self.context[states],
            aux={name: values[steps] for name, values in self.aux.items()},
            first_step=self.first_step + start,
            **changes,
        )

    def parts(self, steps: int) -> Iterator["Episode"]:
        """In fragments of so many steps. The last one may be shorter."""
        for start in range(0, len(self), steps):
            yield self.part(start, min(start + steps, len(self)))


def join_fragments(parts: Sequence[Episode]) -> Episode:
    """Consecutive fragments as one, with the first one's policy version."""
    first, last = parts[0], parts[-1]
    if len(parts) == 1:
        return first

    def states(values: list[Any]) -> Any:
        return arrays.joined([values[0], *(arrays.rows(v, slice(1, None)) for v in values[1:])])

    changes: dict[str, Any] = {}
    for name in ("actions", "rewards", *STEP_COLUMNS):
        if any(getattr(part, name) is not None for part in parts):
            changes[name] = np.concatenate([_column(part, name) for part in parts])
    shapes = {name: values.shape[1:] for part in parts for name, values in part.aux.items()}
    aux = {
        name: np.concatenate([_aux_or_nan(part, name, shape) for part in parts])
        for name, shape in shapes.items()
    }
    return replace(
        last,
        observations=states([part.observations for part in parts]),
        context=None if first.context is None else states([part.context for part in parts]),
        aux=aux,
        first_step=first.first_step,
        policy_version=first.policy_version,
        missed_ticks=sum(part.missed_ticks for part in parts),
        **changes,
    )


def _column(part: Episode, name: str) -> Array:
    """A column, or what its absence stands for, so that the other fragments keep theirs."""
    values: Array | None = getattr(part, name)
    if values is not None:
        return values
    if name == "proposed_actions":
        return part.actions
    if name == "members":
        return np.full(len(part), -1, np.int8)
    if name == "draws":
        return np.full(part.actions.shape, np.nan, np.float32)
    return np.zeros(len(part), np.uint8) if name == "interventions" else np.full(len(part), np.nan)


def _aux_or_nan(part: Episode, name: str, shape: tuple[int, ...]) -> Array:
    values = part.aux.get(name)
    fits = values is not None and values.shape[1:] == shape
    return part.aux[name] if fits else np.full((len(part), *shape), np.nan)
