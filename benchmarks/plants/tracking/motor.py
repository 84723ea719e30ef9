"""The current loop of gym-electric-motor's `Cont-CC-PMSM-v0`, at 1,910 rpm.

At that speed the cross terms reach 86 V of the converter's 150 V. The load is an error of up to
10 V on each axis, as the converter's switches and a warm magnet cause. Episodes start at 0 A.
"""

import numpy as np

from benchmarks.plants.tracking.description import Action, Env, Gains, Plant, Tracked, Tuning
from benchmarks.plants.tracking.simulation import Loop, runge_kutta
from lexci.core.arrays import Array

_DT = 1e-4
_SPEED = 200.0  # rad/s
_LOAD = 10.0  # V
# The package's default motor and supply.
_OMEGA = 3 * _SPEED  # electrical
_L_D, _L_Q, _RESISTANCE, _FLUX = 0.37e-3, 1.2e-3, 18e-3, 66e-3
_VOLTS, _AMPERES = 150.0, 400.0
_BACK_EMF = _OMEGA * _FLUX


class _Package:
    """The package's own environment, which keeps the state. It runs one copy only."""

    def __init__(self) -> None:
        import gym_electric_motor
        from gym_electric_motor.physical_system_wrappers import DqToAbcActionProcessor

        self._env = gym_electric_motor.make(
            "Cont-CC-PMSM-v0",
            tau=_DT,
            load={"omega_fixed": _SPEED},
            physical_system_wrappers=(DqToAbcActionProcessor.make("PMSM"),),
            state_filter=["i_sd", "i_sq"],
            constraints=(),
            visualization=(),
            disable_env_checker=True,
        )

    def start(self, levels: Array) -> tuple[Array, Array]:
        (currents, _), _ = self._env.reset(seed=0)
        return _AMPERES * currents, np.array([0.0, _BACK_EMF])

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        (currents, _), *_ = self._env.step((action + _LOAD * load) / _VOLTS)
        return np.asarray(_AMPERES * currents)


class _Equations:
    """The same motor for many copies, to tune on. The state is i_d, i_q and the rotor's angle."""

    def start(self, levels: Array) -> tuple[Array, Array]:
        zero = np.zeros(levels.shape[1:])
        return np.array([zero, zero, zero]), np.array([zero, zero + _BACK_EMF])

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        wanted_d, wanted_q = action + _LOAD * load
        u_d = u_q = np.zeros(state.shape[1:])
        # The package aims half a step ahead, and clips each phase. All copies turn together.
        for angle in state[2].flat[0] - 2 * np.pi / 3 * np.arange(3):
            ahead = angle + _OMEGA * _DT / 2
            phase = np.clip(wanted_d * np.cos(ahead) - wanted_q * np.sin(ahead), -_VOLTS, _VOLTS)
            u_d, u_q = u_d + 2 / 3 * np.cos(angle) * phase, u_q - 2 / 3 * np.sin(angle) * phase

        def rates(currents: Array) -> Array:
            i_d, i_q = currents
            d = u_d - _RESISTANCE * i_d + _OMEGA * _L_Q * i_q
            q = u_q - _RESISTANCE * i_q - _OMEGA * _L_D * i_d - _BACK_EMF
            return np.array([d / _L_D, q / _L_Q])

        return np.concatenate([runge_kutta(rates, state[:2], _DT), state[2:] + _OMEGA * _DT])


def _decouple(outputs: Array, currents: Array, bias: Array, factors: Array) -> tuple[Array, Array]:
    """Feeds the cross terms forward, each times a factor. The bias is the back-EMF."""
    cross = _OMEGA * np.array([-_L_Q * currents[1], _L_D * currents[0]])
    wanted = bias + outputs + factors * cross
    action = np.clip(wanted, -_VOLTS, _VOLTS)
    return action, wanted - action


def _make(plant: Plant, gain: float, delay: float) -> Env:
    return Loop(plant, gain, delay, _Package())


MOTOR = Plant(
    name="motor",
    dt=_DT,
    dead_steps=1,
    tracked=(
        Tracked("i_d", "A", 1.2, "i_d_setpoint", (-160.0, 0.0), tolerance=4.0),
        Tracked("i_q", "A", 1.5, "i_q_setpoint", (-120.0, 120.0), tolerance=5.0),
    ),
    actions=(
        Action("u_d", "V", -_VOLTS, _VOLTS, rest=0.0),
        Action("u_q", "V", -_VOLTS, _VOLTS, rest=_BACK_EMF),
    ),
    loads=2,
    limits={"i_d": (-_AMPERES, _AMPERES), "i_q": (-_AMPERES, _AMPERES)},
    process=_Equations,
    factory=_make,
    decoupler=_decouple,
    pid=Tuning(
        (
            Gains(kp=2.021, ki=2285.0, kd=6.053e-05, weight=0.8212),
            Gains(kp=4.573, ki=2515.0, kd=2.829e-05, weight=0.9808),
        ),
        decoupling=(0.9413, 0.9357),
    ),
)
