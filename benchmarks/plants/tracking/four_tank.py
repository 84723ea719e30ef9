"""pcgym's four tanks, of which the lower two are tracked.

Each pump sends a fifth of its flow to its own lower tank, and the rest through an upper tank to
the other one. That gives a zero in the right half-plane. The loads are an inflow or a leak at each
lower tank, up to 5% of its flow.
"""

import numpy as np

from benchmarks.plants.tracking.description import Action, Gains, Plant, Signal, Tracked, Tuning
from benchmarks.plants.tracking.pcgym_models import pcgym_model
from benchmarks.plants.tracking.simulation import Loop, runge_kutta
from lexci.core.arrays import Array

_DT = 10.0
_LOAD = 2.7e-4  # m³/s, into tanks of 1 m²
_VOLTS = 10.0
_NOISE = 0.0006


class _Tanks:
    def __init__(self) -> None:
        self._model = pcgym_model("four_tank")

    def start(self, levels: Array) -> tuple[Array, Array]:
        m = self._model
        speeds = np.sqrt(2 * m.g * levels)
        shares = np.array([[m.gamma_1, 1 - m.gamma_2], [1 - m.gamma_1, m.gamma_2]])
        flows = np.tensordot(np.linalg.inv(shares), [m.a1 * speeds[0], m.a2 * speeds[1]], 1)
        upper = np.array([shares[0, 1] * flows[1] / m.a3, shares[1, 0] * flows[0] / m.a4])
        state = np.concatenate([levels, upper**2 / (2 * m.g)])
        return state, np.array([flows[0] / m.k1, flows[1] / m.k2])

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        inflow, volts = _LOAD * load, np.maximum(action, 0.0)

        def rates(levels: Array) -> Array:
            result = np.array(self._model(np.maximum(levels, 0.0), volts))
            result[:2] += inflow
            return result

        return np.maximum(runge_kutta(rates, state, _DT), 0.0)


def _decouple(outputs: Array, levels: Array, bias: Array, shares: Array) -> tuple[Array, Array]:
    """Each level has the other tank's pump, and a share of its output goes to its own."""
    wanted = bias + outputs[::-1] + shares * outputs
    action = np.clip(wanted, 0.0, _VOLTS)
    return action, (wanted - action)[::-1]


FOUR_TANK = Plant(
    name="four_tank",
    dt=_DT,
    dead_steps=1,
    tracked=(
        Tracked("level_1", "m", _NOISE, "level_1_setpoint", (0.09, 0.17), tolerance=0.002),
        Tracked("level_2", "m", _NOISE, "level_2_setpoint", (0.11, 0.19), tolerance=0.002),
    ),
    extra=(Signal("level_3", "m", _NOISE), Signal("level_4", "m", _NOISE)),
    actions=(
        Action("pump_1", "V", 0.0, _VOLTS, rest=6.0),
        Action("pump_2", "V", 0.0, _VOLTS, rest=6.0),
    ),
    loads=2,
    limits={f"level_{tank}": (-0.1, 0.6) for tank in (1, 2, 3, 4)},  # they overflow at 0.6 m
    process=_Tanks,
    factory=Loop,
    decoupler=_decouple,
    pid=Tuning(
        (
            Gains(kp=64.96, ki=0.3341, kd=1221.0, weight=1.038),
            Gains(kp=201.5, ki=1.058, kd=4895.0, weight=1.018),
        ),
        decoupling=(0.01856, 0.1241),
    ),
)
