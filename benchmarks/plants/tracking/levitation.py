"""A steel ball that hangs below an electromagnet, which is unstable in open loop.

The pull goes with the square of current over gap, so the unstable pole is at 40 to 50 rad/s. The
amplifier lags by 1 ms. The load changes the ball's weight by up to 10%.
"""

import numpy as np

from benchmarks.plants.tracking.description import Action, Gains, Plant, Tracked, Tuning
from benchmarks.plants.tracking.simulation import Loop, runge_kutta
from lexci.core.arrays import Array

_DT = 0.003
_GRAVITY = 9810.0  # mm/s²
_GAP_PER_AMPERE = 10.0  # mm, at which the pull carries the ball
_LAG = 0.001
_STOPS = (2.0, 20.0)  # mm: the magnet's cover and the table


class _Ball:
    """The state is the gap, its rate and the coil's current."""

    def start(self, levels: Array) -> tuple[Array, Array]:
        current = levels / _GAP_PER_AMPERE
        return np.concatenate([levels, np.zeros(levels.shape), current]), current

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        weight, wanted = 1 + 0.1 * load[0], np.maximum(action[0], 0.0)

        def rates(state: Array) -> Array:
            gap, speed, current = state
            pull = (_GAP_PER_AMPERE * current / np.maximum(gap, _STOPS[0])) ** 2
            return np.array([speed, _GRAVITY * (weight - pull), (wanted - current) / _LAG])

        gap, speed, current = runge_kutta(rates, runge_kutta(rates, state, _DT / 2), _DT / 2)
        stopped = np.clip(gap, *_STOPS)
        return np.array([stopped, np.where(stopped == gap, speed, 0.0), current])


LEVITATION = Plant(
    name="levitation",
    dt=_DT,
    dead_steps=1,
    tracked=(Tracked("gap", "mm", 0.03, "setpoint", (8.0, 12.0), tolerance=0.1),),
    actions=(Action("current", "A", 0.0, 2.0, rest=1.0),),
    limits={"gap": (4.0, 16.0)},
    process=_Ball,
    factory=Loop,
    pid=Tuning((Gains(kp=-0.3316, ki=-4.209, kd=-0.005266, weight=0.4086),)),
    baseline=Tuning((Gains(kp=-0.22, ki=-1.0, kd=-0.004, weight=0.5),)),
)
