"""What the two implementations of the off-policy update share, and the choice between them."""

import functools
import logging
from importlib import import_module
from typing import NamedTuple, Protocol

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.errors import describe
from lexci.learn.parameters import Parameters
from lexci.learn.scaling import Scaling
from lexci.replay.memory import Columns, PrioritizedMemory

log = logging.getLogger(__name__)


class Rows(NamedTuple):
    """Minibatches that are known in advance."""

    columns: Columns
    indices: Array  # (updates, batch); a shorter minibatch ends in -1


class ByPriority(NamedTuple):
    """Minibatches that follow the priorities, which each update changes."""

    memory: PrioritizedMemory
    fractions: Array  # (updates, batch), uniform
    betas: Array  # (updates,)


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
        """`noise` is (updates, 2, actions, batch): for the next actions, then the actor's own."""

    def td_errors(self) -> Array:
        """The absolute one of each row in the last update, if that had a whole minibatch."""

    def parameters(self) -> Parameters:
        """Views where possible, so copy what is to be kept."""

    def restore(self, parameters: Parameters) -> None: ...

    def temperature(self) -> float: ...

    def is_finite(self) -> bool: ...


def check_device(name: str) -> None:
    if name != "cpu":
        from lexci.learn.torch_update import require_gpu

        require_gpu(name)


def reason_against_fused(settings: Algorithm) -> str | None:
    if settings.gru_size:
        return "algorithm.gru_size is set"
    if settings.critic:
        return "algorithm.critic is a torch module"
    if not settings.fused:
        return "algorithm.fused is false"
    if settings.device != "cpu":
        return f"algorithm.device is {settings.device}"
    if settings.threads > 1:
        return f"algorithm.threads is {settings.threads}"
    return _trouble_with_fused()


@functools.cache
def _trouble_with_fused() -> str | None:
    """The first call loads it, or compiles it."""
    try:
        import numba

        if numba.config.DISABLE_JIT:
            return "NUMBA_DISABLE_JIT is set"
        from lexci.learn.fused.compiling import prepare

        prepare()
    except Exception as error:
        return f"Numba does not work here: {describe(error):.200}"
    return None


def prepare_update(settings: Algorithm) -> None:
    """Do its importing or compiling now, and say which one will run."""
    if reason := reason_against_fused(settings):
        log.info("%s learns with the torch update, since %s", settings.name.upper(), reason)
        import_module("lexci.learn.torch_update")
    else:
        log.info("%s learns with the fused update, the default on a CPU", settings.name.upper())


def make_update(settings: Algorithm, parameters: Parameters) -> Update:
    if settings.gru_size:
        from lexci.learn.recurrent_update import RecurrentUpdate

        return RecurrentUpdate(settings, parameters)
    if reason_against_fused(settings):
        from lexci.learn.torch_update import TorchUpdate

        return TorchUpdate(settings, parameters)
    from lexci.learn.fused.fused_update import FusedUpdate

    return FusedUpdate(settings, parameters)
