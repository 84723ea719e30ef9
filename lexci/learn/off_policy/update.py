"""What the two implementations of the off-policy update share."""

from typing import NamedTuple, Protocol

from lexci.core.arrays import Array
from lexci.data.replay.buffer import ByPriority, Rows
from lexci.learn.networks.parameters import Parameters
from lexci.learn.scaling import Scaling


class Outcome(NamedTuple):
    """Of an update, or summed over some. In scaled units."""

    critic_loss: float
    q_mean: float
    td_error: float
    actor_loss: float
    actor_steps: float


class Update(Protocol):
    """Holds the networks, their targets and their optimisers."""

    updates_at_a_time: int  # take some tens of milliseconds

    def train(self, feed: Rows | ByPriority, noise: Array, scaling: Scaling) -> Outcome:
        """`noise` is (updates, 2, continuous values, batch): for next actions, then the actor's."""

    def td_errors(self) -> Array:
        """The absolute one of each row in the last update, if that had a whole minibatch."""

    def value(self, critic: str, inputs: Array) -> Array:
        """For each row of what its trunk takes, followed by any choices as one-hot."""

    def parameters(self) -> Parameters:
        """Views where possible, so copy what is to be kept."""

    def restore(self, parameters: Parameters) -> None: ...

    def temperature(self) -> float: ...

    def is_finite(self) -> bool: ...
