"""Which networks the fused update can train. No Numba."""

import numpy as np

from lexci.core.architecture import Architecture
from lexci.core.arrays import PLAIN
from lexci.core.signals import Signal
from lexci.core.spec import Spec

_UNIT = Signal(PLAIN, "float32", np.zeros(1), np.ones(1))
SMALLEST_SPEC = Spec((_UNIT,), _UNIT)  # to compile with, before the target is known


def unsupported(actor: Architecture, critic: Architecture) -> str | None:
    """It takes dense layers only."""
    if actor.memory or critic.memory:
        return "algorithm.gru_size is set"
    if critic.own_trunk:
        return "algorithm.critic is a torch module"
    return "the networks have convolutions" if actor.images or critic.images else None
