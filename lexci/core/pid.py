"""A PID controller for each tracked signal, in physical units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.spec import Spec

_FILTER = 0.1  # the derivative's filter time over the derivative time


@dataclass(frozen=True)
class PidLoop:
    track: int  # its place in the loop's tracks
    action: int  # its place in the flat action
    kp: float
    ki: float = 0.0  # per second
    kd: float = 0.0  # times seconds
    setpoint_weight: float = 1.0  # of a reference's move, in the proportional part

    @property
    def gains(self) -> tuple[float, float, float, float]:
        return self.kp, self.ki, self.kd, self.setpoint_weight


class Pid:
    """The parallel form, with a filtered derivative on the measurement, for one episode.

    An integral stops growing while its action is at a bound or at the rate limit. Each array has a
    value for each loop in its last axis; earlier axes hold controllers that run side by side.
    """

    def __init__(self, spec: Spec, actions: Array, gains: Array) -> None:
        """`gains` has the four of `PidLoop.gains` in its last axis."""
        if spec.period is None:
            raise DataError("a PID needs the period; set realtime.period, or a dt on the target")
        self._period = spec.period
        self._kp, self._ki, self._kd, self._weight = np.moveaxis(gains, -1, 0)
        derivative_time = np.abs(self._kd / np.where(self._kp, self._kp, np.inf))
        self._smoothing = spec.period / (spec.period + _FILTER * derivative_time)
        self._low, self._high = spec.action.low.ravel()[actions], spec.action.high.ravel()[actions]
        self._max_change = np.array(spec.loop.max_change or [np.inf] * spec.action.size)[actions]
        self._integral = self._output = spec.resting[actions]
        self._slope: Array | None = None

    def __call__(self, measured: Array, references: Array) -> Array:
        if self._slope is None:
            self._first, self._last, self._slope = measured, measured, np.zeros(())
        change = (measured - self._last) / self._period
        self._slope = slope = self._slope + self._smoothing * (change - self._slope)
        self._last = measured
        weighted = self._first + self._weight * (references - self._first)
        wanted = self._kp * (weighted - measured) + self._integral - self._kd * slope
        low = np.maximum(self._low, self._output - self._max_change)
        high = np.minimum(self._high, self._output + self._max_change)
        output: Array = np.minimum(np.maximum(wanted, low), high)
        increase = self._ki * self._period * (references - measured)
        self._integral = self._integral + np.where(increase * (wanted - output) > 0, 0.0, increase)
        self._output = output
        return output


class PidController:
    """Drives a target's actions. Those that no loop has stay at rest."""

    def __init__(self, spec: Spec, loops: Sequence[PidLoop]) -> None:
        tracks = spec.loop.tracks
        if not all(each.track < len(tracks) and each.action < spec.action.size for each in loops):
            raise DataError("a PID names a tracked signal or an action that this target lacks")
        self._tracks, self._actions = np.array([(each.track, each.action) for each in loops]).T
        self._signals, self._resting = [tracks[at].signal for at in self._tracks], spec.resting
        self._pid = Pid(spec, self._actions, np.array([each.gains for each in loops]))

    def __call__(self, observation: Array, references: Array) -> Array:
        """From the flat observation and every track's reference, to the flat action."""
        action, measured = self._resting.copy(), observation[self._signals].astype(np.float64)
        action[self._actions] = self._pid(measured, references[self._tracks])
        return action
