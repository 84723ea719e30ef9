"""A flow behind a sticky valve: `lexci/Valve-v0`."""

import gymnasium
import numpy as np

from benchmarks.plants.tracking.description import Action, Env, Gains, Plant, Tracked, Tuning
from lexci.core.arrays import Array
from lexci.targets.examples import valve
from lexci.targets.stock import register_stock

_ID = "lexci/Valve-v0"


class _Valve:
    """The state is the flow and the stem's position."""

    def start(self, levels: Array) -> tuple[Array, Array]:
        opening = valve.opening_for(levels)
        return np.concatenate([levels, opening]), opening

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        return np.array(valve.advance(state[0], state[1], action[0], load[0]))


def _make(plant: Plant, gain: float, delay: float) -> Env:
    register_stock(_ID)
    return gymnasium.make(_ID, gain=gain, delay=delay)


VALVE = Plant(
    name="valve",
    dt=valve.Valve.dt,
    dead_steps=valve.DEAD_STEPS,
    tracked=(Tracked("flow", "l/min", valve.NOISE, "setpoint", valve.SETPOINTS, tolerance=1.0),),
    actions=(Action("opening", "%", 0.0, 100.0, rest=valve.OPERATING_POINT),),
    process=_Valve,
    factory=_make,
    pid=Tuning((Gains(kp=2.642, ki=2.125, kd=0.4741, weight=1.029),)),
)
