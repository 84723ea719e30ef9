"""What a learner that plans through a model knows of the task, beyond the spec's loop."""

from dataclasses import dataclass

from lexci.core.spec import Bound

# An action that moves across its whole range in one step costs as much as so many tolerances.
TRAVEL_COST = 12.0
# In a model, a distance beyond a bound costs so many times as much as an error of that size.
BOUND_COST = 10.0


@dataclass(frozen=True)
class Objective:
    """A step's cost is its mean error in tolerances, plus `smoothness * TRAVEL_COST` times its
    mean change of the actions as a share of their ranges, plus a price for leaving `keep`."""

    smoothness: float = 1.0
    trips: tuple[Bound, ...] = ()  # the guard's limits
    has_own_reward: bool = False  # the reward has a part that only recorded steps can tell
