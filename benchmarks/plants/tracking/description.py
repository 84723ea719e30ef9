"""What describes a plant of the tracking benchmark."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import gymnasium
import numpy as np

from lexci.core.arrays import Array

Env = gymnasium.Env[Array, Array]


class Process(Protocol):
    """A plant's equations, without dead time and noise.

    An array's first axis counts signals, and any further axes count copies of the plant. The state
    begins with the measured signals.
    """

    def start(self, levels: Array) -> tuple[Array, Array]:
        """The state and the action that hold the tracked signals at these levels, with no load."""

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        """The state one step later. Each load is from -1 to 1."""


@dataclass(frozen=True)
class Signal:
    name: str
    unit: str
    noise: float  # the sensor's standard deviation


@dataclass(frozen=True)
class Tracked(Signal):
    reference: str  # the observed signal that has its setpoint
    setpoints: tuple[float, float]
    tolerance: float


@dataclass(frozen=True)
class Action:
    name: str
    unit: str
    low: float
    high: float
    rest: float  # the operating point, around which `gain` scales


@dataclass(frozen=True)
class Gains:
    kp: float
    ki: float  # per second
    kd: float  # times seconds
    weight: float = 1.0  # of the setpoint in the proportional part


@dataclass(frozen=True)
class Tuning:
    loops: tuple[Gains, ...]  # one for each tracked signal
    decoupling: tuple[float, ...] = ()  # the decoupler's coefficients


# From the loops' outputs, the measured signals, the bias of the actions and the coefficients,
# to the actions and how much of each loop's output the actuators could not apply.
Decoupler = Callable[[Array, Array, Array, Array], tuple[Array, Array]]


@dataclass(frozen=True, kw_only=True)
class Plant:
    name: str
    dt: float  # seconds
    dead_steps: float
    tracked: tuple[Tracked, ...]
    extra: tuple[Signal, ...] = ()
    actions: tuple[Action, ...]
    loads: int = 1
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # outside is a trip
    process: Callable[[], Process]
    factory: Callable[["Plant", float, float], Env]  # from the gain and the delay
    pid: Tuning
    decoupler: Decoupler | None = None
    baseline: Tuning | None = None  # the mediocre PID that an unstable plant starts from

    def make(self, gain: float = 1.0, delay: float = 1.0) -> Env:
        """The plant, with its actions' effect and its dead time scaled by these factors.

        It does not end an episode at `limits`; that is for the guard, as on a bench.
        """
        return self.factory(self, gain, delay)

    @property
    def observations(self) -> dict[str, str]:
        """The unit of each observed signal, in the observation's order."""
        measured = {signal.name: signal.unit for signal in (*self.tracked, *self.extra)}
        return measured | {signal.reference: signal.unit for signal in self.tracked}

    @property
    def training_steps(self) -> int:
        return 1800 if len(self.actions) == 1 else 3600

    def clip(self, action: Array) -> Array:
        return np.array(
            [np.clip(value, a.low, a.high) for value, a in zip(action, self.actions, strict=True)]
        )

    def trips(self, observation: Array) -> Array:
        names, outside = list(self.observations), np.zeros(observation.shape[1:], bool)
        for name, (low, high) in self.limits.items():
            value = observation[names.index(name)]
            outside |= (value < low) | (value > high)
        return outside
