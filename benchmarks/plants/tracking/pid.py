"""The yardstick: a PID for each tracked signal, and the plant's decoupler behind them."""

from dataclasses import astuple

import numpy as np

from benchmarks.plants.tracking.description import Plant, Tuning
from lexci.core.arrays import Array

_FILTER = 0.1  # the derivative's filter time over the derivative time, as is usual


class Pid:
    """It has setpoint weighting, a filtered derivative on the measurement, and anti-windup.

    It takes over without a bump, from the action that would hold the first measurement. Gains that
    are arrays run side by side, on observations with the same further axes.
    """

    _first: Array
    _last: Array
    _slope: Array
    _integral: Array
    _bias: Array

    def __init__(self, plant: Plant, tuning: Tuning | None = None) -> None:
        tuning = tuning or plant.pid
        self._plant, self._process = plant, plant.process()
        self._gains = np.array([astuple(gains) for gains in tuning.loops]).swapaxes(0, 1)
        self._decoupling = np.array(tuning.decoupling)
        self.reset()

    def reset(self) -> None:
        self._started = False

    def act(self, observation: Array) -> Array:
        plant, count = self._plant, len(self._plant.tracked)
        observation = np.array(observation, np.float64)
        measured, setpoints = observation[:count], observation[-count:]
        if not self._started:
            self._start(measured)
        kp, ki, kd, weight = self._gains
        smoothing = plant.dt / (plant.dt + _FILTER * kd / kp)
        self._slope += smoothing * ((measured - self._last) / plant.dt - self._slope)
        self._last = measured
        weighted = self._first + weight * (setpoints - self._first)
        outputs = kp * (weighted - measured) + self._integral - kd * self._slope
        if plant.decoupler is None:
            action = plant.clip(self._bias + outputs)
            excess = self._bias + outputs - action
        else:
            action, excess = plant.decoupler(outputs, measured, self._bias, self._decoupling)
        increase = ki * plant.dt * (setpoints - measured)
        self._integral += np.where(increase * excess > 0, 0.0, increase)
        return action

    def _start(self, measured: Array) -> None:
        self._first = self._last = measured
        self._slope, self._integral = np.zeros(measured.shape), np.zeros(measured.shape)
        _, self._bias = self._process.start(measured)
        self._started = True
