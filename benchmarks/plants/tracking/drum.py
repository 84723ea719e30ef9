"""The water level in a boiler's drum, which integrates and has an inverse response.

Cold feedwater collapses steam bubbles, so more of it first lowers the level. The transfer function
is 0.05 (1 - 15 s) / (s (1 + 10 s)) mm for each percent. The load is the steam that is drawn,
50% ± 4%, and more of it first swells the level in the same way.
"""

import numpy as np

from benchmarks.plants.tracking.description import Action, Gains, Plant, Tracked, Tuning
from benchmarks.plants.tracking.simulation import Loop
from lexci.core.arrays import Array

_DT = 5.0
_STEAM = 50.0  # %
_RISE = 0.05  # mm/s for each percent by which feedwater exceeds steam
_LAG, _ZERO = 10.0, 15.0  # s


class _Drum:
    """The state is the level, and the part of it that is shrink or swell."""

    def start(self, levels: Array) -> tuple[Array, Array]:
        return np.concatenate([levels, np.zeros(levels.shape)]), np.full(levels.shape, _STEAM)

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        level, swell = state
        rise = _RISE * (action[0] - _STEAM - 4.0 * load[0])
        change = (1 - np.exp(-_DT / _LAG)) * (-rise * (_LAG + _ZERO) - swell)
        return np.array([level + rise * _DT + change, swell + change])


DRUM = Plant(
    name="drum",
    dt=_DT,
    dead_steps=1,
    tracked=(Tracked("level", "mm", 0.75, "setpoint", (-50.0, 50.0), tolerance=2.5),),
    actions=(Action("feedwater", "%", 0.0, 100.0, rest=_STEAM),),
    limits={"level": (-250.0, 250.0)},
    process=_Drum,
    factory=Loop,
    pid=Tuning((Gains(kp=0.6967, ki=0.006594, kd=7.376, weight=0.5399),)),
)
