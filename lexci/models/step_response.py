"""How an identified model answers a step of each action."""

from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.models.dynamics import Change
from lexci.models.identified import IdentifiedPlant
from lexci.models.regression import MEMBERS
from lexci.models.structure import Series

_STEPS = 300
_SETTLED = 0.03  # of a response's largest value


class StepResponse(NamedTuple):
    size: float  # of the step, in the action's unit
    model: Array  # (steps + 1, predicted signals): the change, in their units
    members: list[Array]  # likewise


def step_response(plant: IdentifiedPlant, action: int) -> StepResponse:
    """From the recorded means, by half a recorded deviation, less the course without the step.

    It ends a while after the response has settled.
    """
    dynamics, reach = plant.dynamics, plant.dynamics.structure.reach
    steps = min(_STEPS, max(plant.episode_steps, 4 * reach + 4))
    outputs = np.tile(dynamics.outputs.mean, (reach + steps + 1, 1))
    still = np.tile(dynamics.inputs.mean, (reach + steps, 1))
    size = float(f"{dynamics.inputs.deviation[action] / 2:.1g}")
    size = size if action in plant.spec.continuous else 1.0
    stepped = still.copy()
    stepped[reach:, action] += size

    def response(change: Change) -> Array:
        before, after = (dynamics.free_run(Series(outputs, u), change) for u in (still, stepped))
        return np.vstack([np.zeros(dynamics.width), after - before])

    def member(number: int) -> Change:
        return lambda pasts: dynamics.regression(pasts)[number]

    own = response(dynamics.change)
    moving = (np.abs(own - own[-1]) > _SETTLED * np.abs(own).max(axis=0)).any(axis=1)
    shown = slice(2 * np.flatnonzero(moving).max(initial=0) + 10)
    return StepResponse(size, own[shown], [response(member(n))[shown] for n in range(MEMBERS)])
