"""What the control metrics read of a recorded episode."""

from dataclasses import dataclass, field

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.joint import agent_returns
from lexci.core.loop_state import input_places
from lexci.core.spec import Spec
from lexci.task.naming import name_at

OUTSIDE_DATA = "outside_data"  # in the aux of a plant model's episode


def is_simulated(episode: Episode) -> bool:
    """By a plant model."""
    return OUTSIDE_DATA in episode.aux


def noiseless_name(signal: str) -> str:
    """Under which an episode's aux has a signal without the noise of `target.perturb`."""
    return f"{signal}.noiseless"


@dataclass(frozen=True, eq=False)
class Trace:
    """An episode of T steps. It is small, whatever else the plant observes."""

    signals: Array  # (T + 1, tracks)
    references: Array  # (T, tracks), as seen before each step
    actions: Array  # (T, actions), as applied
    kept: Array  # (T + 1, signals of `keep`)
    outside_data: Array | None  # (T,)
    total_reward: float
    success: bool | None
    terminated: bool
    tripped: bool
    agent_returns: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def errors(self) -> Array:
        """As in the task's cost: the signal after a step, against the reference before it."""
        return np.asarray(self.references - self.signals[1:])


def trace_of(episode: Episode, spec: Spec) -> Trace:
    inputs, loop = spec.flatten(episode.observations, episode.context), spec.loop

    def columns(places: list[int]) -> Array:
        values = inputs[:, places].astype(np.float64)
        for column, place in enumerate(places):
            if (noiseless := episode.aux.get(noiseless_name(name_at(spec, place)))) is not None:
                values[1:, column] = noiseless
        return values

    outside = episode.aux.get(OUTSIDE_DATA)
    return Trace(
        signals=columns([track.signal for track in loop.tracks]),
        references=inputs[:-1, input_places(spec).references].astype(np.float64),
        actions=episode.actions.reshape(len(episode), -1).astype(np.float64),
        kept=columns([bound.signal for bound in loop.keep]),
        outside_data=None if outside is None else outside.reshape(len(episode), -1).max(1) > 0,
        total_reward=episode.total_reward,
        success=episode.success,
        terminated=episode.terminated,
        tripped=episode.cause == "trip",
        agent_returns=agent_returns(episode),
    )
