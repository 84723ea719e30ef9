"""Stands between the policy and the plant."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Cause, Intervention
from lexci.core.errors import DataError
from lexci.core.job import Job
from lexci.core.loop_state import LoopState
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.data.postprocess.trips import trip_penalty

_CLIPPED, _RATE_LIMITED, _SHIELDED, _TAKEN_OVER = map(int, Intervention)
_FAR = 2.0**53  # beyond every choice
_FEW = 16  # up to so many values, Python is several times quicker than a NumPy call


@dataclass(frozen=True, eq=False)
class Takeover:
    """What a safety hook returns while a person is in control. The learner learns this action."""

    action: Any


@dataclass(frozen=True)
class Ending:
    """These fields of an Episode."""

    terminated: bool = False
    truncated: bool = True
    cause: Cause = ""
    detail: str = ""
    set_aside: str = ""

    @classmethod
    def fault(cls, problem: str) -> "Ending":
        return cls(cause="fault", detail=printable(problem))


class Guard:
    """Actions and observations are flat here."""

    def __init__(
        self,
        spec: Spec,
        observation_limits: tuple[Array, Array],
        trip_penalty: float | None = None,
        hook: Callable[[Any, Array], Any] | None = None,
    ) -> None:
        self._spec = spec
        self._low, self._high = spec.action.low.flatten(), spec.action.high.flatten()
        for value in spec.discrete:  # never clipped: the nearest choice is not nearly the same
            self._low[value.place], self._high[value.place] = -_FAR, _FAR
        self._bounds = self._low.tolist(), self._high.tolist()
        self._dtype = np.dtype(spec.action.dtype)
        self.observation_limits = observation_limits
        self._has_limits = bool(np.isfinite(observation_limits).any())
        low, high = observation_limits
        self._few_limits = (low.tolist(), high.tolist()) if low.size <= _FEW else None
        self._trip_penalty = trip_penalty
        self._hook = hook
        self._entries = [  # of each discrete value, by its choices
            (v.place, {v.first + n: v.entries.start + n for n in range(v.count)})
            for v in spec.discrete
        ]

    def apply(self, proposed: Array, observation: Any, state: LoopState) -> tuple[Array, int]:
        """The action to apply, and its Intervention flags. Nothing gets past the limits."""
        action, flags = proposed, 0
        # Read before the hook, which could write into the observation.
        allowed = None if self._spec.mask is None else self._allowed(observation)
        if not _within(proposed.tolist(), *self._bounds):
            if not all_finite(proposed):
                raise DataError(f"the policy's action is {proposed}")
            action, flags = np.minimum(np.maximum(proposed, self._low), self._high), _CLIPPED
        action = state.delay(action)
        if self._hook is not None:
            action, flag = self._ask_hook(self._hook, observation, action)
            flags |= flag
        for place, entries in self._entries:
            entry = entries.get(action[place])
            if entry is None or not (allowed is None or allowed[entry]):
                source = "the safety hook" if flags & (_SHIELDED | _TAKEN_OVER) else "the policy"
                which = f" for {self._spec.action.label(place)}" * (len(action) > 1)
                raise DataError(
                    f"{source} gave the action {action[place]:g}{which}, which is not allowed"
                )
        limited = state.limit_rate(action)
        if limited is not action and (limited != action).any():
            flags |= _RATE_LIMITED
        return limited.astype(self._dtype), flags

    def correct(
        self, base: Array, correction: Array, observation: Any, state: LoopState
    ) -> tuple[Array, int]:
        """As `apply`, for residual control. Noise cannot take the correction past its bound."""
        bound = self._spec.policy_range[1]
        bounded = np.minimum(np.maximum(correction, -bound), bound)
        applied, flags = self.apply(base + bounded, observation, state)
        return applied, flags if bounded.tobytes() == correction.tobytes() else flags | _CLIPPED

    def clip_rows(self, proposed: Array) -> tuple[Array, Array]:
        """As `apply` for rows of finite actions, where only the bounds stand before the plant."""
        clipped = np.minimum(np.maximum(proposed, self._low), self._high)
        return clipped.astype(self._dtype), (clipped != proposed).any(axis=1) * _CLIPPED

    def ending(
        self, observation: Array, reward: float, terminated: Any, truncated: Any
    ) -> Ending | None:
        """How a step with this result ends its episode, if it does."""
        if problem := self.non_finite(observation, reward):
            return Ending(cause="fault", detail=problem, set_aside=problem)
        if problem := self.trip(observation):
            return Ending(terminated=True, truncated=False, cause="trip", detail=problem)
        if terminated or truncated:
            return Ending(terminated=bool(terminated), truncated=not terminated)
        return None

    def bad_rows(self, observations: Array, rewards: Array) -> Array:
        """For each row, whether it trips or is not finite."""
        good = np.isfinite(observations)
        if self._has_limits:
            low, high = self.observation_limits
            good &= (low <= observations) & (observations <= high)
        bad: Array = ~(good.all(axis=1) & np.isfinite(rewards))
        return bad

    def trip(self, observation: Array) -> str | None:
        """Which limit the observation is outside of, in words."""
        if not self._has_limits:
            return None
        if self._few_limits and _within(observation.tolist(), *self._few_limits):
            return None
        low, high = self.observation_limits
        outside = (observation < low) | (observation > high)
        if not outside.any():
            return None
        at = int(outside.argmax())
        return f"{self._label(at)} is {observation[at]:g}, outside {low[at]:g} to {high[at]:g}"

    def non_finite(self, observation: Array, reward: float = 0.0) -> str | None:
        if not all_finite(observation):
            at = int(np.isfinite(observation).argmin())
            return f"{self._label(at)} is {observation[at]}"
        return None if math.isfinite(reward) else f"the reward is {reward}"

    def penalty(self, job: Job, rewards: Array) -> float:
        return trip_penalty(self._trip_penalty, job, rewards)

    def read_action(self, value: Any, source: str) -> Array:
        """An action that the user's code gave."""
        try:
            action = self._spec.flat_action(value)
        except DataError as error:
            raise DataError(f"{source} gave {error}") from None
        if not all_finite(action):
            raise DataError(f"{source} gave {action}")
        return action

    def _allowed(self, observation: Any) -> Array | None:
        return self._spec.allowed(np.concatenate(self._spec.read(observation), axis=None))

    def _ask_hook(
        self, hook: Callable[[Any, Array], Any], observation: Any, action: Array
    ) -> tuple[Array, int]:
        answer = hook(observation, self._spec.for_target(action))
        if answer is None:
            return action, 0
        taken_over = isinstance(answer, Takeover)
        wanted = self.read_action(answer.action if taken_over else answer, "the safety hook")
        if self._spec.action_parts:  # the hook has seen it in the parts' own dtypes
            is_same = wanted == self._spec.flat_action(self._spec.for_target(action))
            wanted = np.where(is_same, action, wanted)
        flag = _TAKEN_OVER if taken_over else _SHIELDED if (wanted != action).any() else 0
        clipped = np.clip(wanted, self._low, self._high)
        return clipped, flag | (_CLIPPED if (clipped != wanted).any() else 0)

    def _label(self, element: int) -> str:
        for signal in self._spec.observations:
            if element < signal.size:
                break
            element -= signal.size
        return signal.label(element)


def _within(values: list[float], low: list[float], high: list[float]) -> bool:
    """False for a NaN too."""
    return all(map(operator.le, low, values)) and all(map(operator.le, values, high))


def all_finite(values: Array) -> bool:
    if values.size <= _FEW:
        return all(map(math.isfinite, values.tolist()))
    return bool(np.isfinite(values).all())
