"""pcgym's exothermic stirred tank reactor: warmer coolant leaves less of the reactant.

The gain changes by a factor of 2.6 over the setpoints, and the reaction runs away if the coolant
stays above about 303 K. The loads are the feed's temperature, ±1.5 K, and its concentration, ±1%.
"""

import numpy as np

from benchmarks.plants.tracking.description import Action, Gains, Plant, Signal, Tracked, Tuning
from benchmarks.plants.tracking.pcgym_models import pcgym_model
from benchmarks.plants.tracking.simulation import Loop, runge_kutta
from lexci.core.arrays import Array

_DT = 9.0
_HOTTEST = 360.0  # K. Far beyond the trip, this keeps a runaway finite.


class _Reactor:
    def __init__(self) -> None:
        self._model = pcgym_model("cstr")
        self._feed_temperature, self._feed = self._model.Ti, self._model.Caf

    def start(self, levels: Array) -> tuple[Array, Array]:
        model, concentration = self._model, levels[0]
        reaction = model.q / model.V * (self._feed - concentration)
        temperature = model.EA_over_R / np.log(model.k0 * concentration / reaction)
        heat = model.q * model.rho * model.C * (self._feed_temperature - temperature)
        heat -= model.deltaHr * reaction * model.V
        return np.array([concentration, temperature]), np.array([temperature - heat / model.UA])

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        feed = self._feed_temperature + 1.5 * load[0], self._feed + 0.01 * load[1]
        inputs = np.array([action[0], *feed])

        def rates(state: Array) -> Array:
            return np.array(self._model(np.minimum(state, _HOTTEST), inputs))

        return np.minimum(runge_kutta(rates, state, _DT / 60), _HOTTEST)  # its time is in minutes


CSTR = Plant(
    name="cstr",
    dt=_DT,
    dead_steps=2,
    tracked=(Tracked("concentration", "mol/l", 0.00045, "setpoint", (0.86, 0.92), 0.0015),),
    extra=(Signal("temperature", "K", 0.1),),
    actions=(Action("coolant", "K", 290.0, 304.0, rest=299.0),),
    loads=2,
    limits={"temperature": (300.0, 345.0)},
    process=_Reactor,
    factory=Loop,
    pid=Tuning((Gains(kp=-206.7, ki=-2.158, kd=-4868.0, weight=0.8504),)),
)
