"""The reward of a `task`. It reads only what is recorded, so a log gives the same rewards again."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.loop_state import input_places
from lexci.core.objective import TRAVEL_COST
from lexci.core.spec import Bound, Spec
from lexci.core.text import suggestion
from lexci.task.naming import name_at, objective_of, places_named
from lexci.task.signals import StepFunction, step_function

TARGET_REWARD = "target_reward"  # in an episode's aux

# A step outside `keep` costs so many tolerances, and as much again for each 1% of the range's size.
KEEP_COST = 10.0
_KEEP_SHARE = 0.01


def reference_name(signal: str) -> str:
    """Under which an episode's aux has the reference that held during each step."""
    return f"{signal}.reference"


def reference_names(spec: Spec) -> list[str]:
    return [reference_name(name_at(spec, track.signal)) for track in spec.loop.tracks]


class Step(NamedTuple):
    """What a recording holds of one step. Arrays are flat."""

    observation: Array  # after it
    action: Array  # as applied
    references: Array  # before it
    aux: Mapping[str, Any]


class Scorer(Protocol):
    def rescored(self, episode: Episode, before: Episode | None = None) -> Episode:
        """With other rewards. For a fragment, `before` is what this has made of the last one."""

    def places_read(self) -> list[int]:
        """The values of the flat observation that a user's function has asked for so far."""


class TargetReward:
    """Gives an episode that was recorded under a task the target's own rewards again."""

    def rescored(self, episode: Episode, before: Episode | None = None) -> Episode:
        own = episode.aux.get(TARGET_REWARD)
        return episode if own is None else replace(episode, rewards=own.reshape(len(episode)))

    def places_read(self) -> list[int]:
        return []


@dataclass(frozen=True, eq=False)
class Reward:
    spec: Spec
    smoothness: float
    function: StepFunction | None = None

    def __call__(self, step: Step, before: Step) -> float:
        reward = -self._cost(step, before)
        if self.function is None:
            return reward
        answer = self.function(_StepSignals(self, step), _StepSignals(self, before))
        try:
            return reward + float(np.asarray(answer).item())
        except (TypeError, ValueError):
            raise DataError(f"task.reward gave {answer!r:.80}, not one number") from None

    def before_first(self, observation: Array, first: Step) -> Step:
        """No step leads to an episode's first observation, so the first one stands in for it."""
        rest = self.spec.loop.rest_action
        return first._replace(
            observation=observation, action=np.array(rest) if rest else first.action
        )

    def aux(self, references: Array, target_reward: Any) -> dict[str, Any]:
        """What a task adds to the aux of one step, or of rows of steps."""
        named = zip(self._reference_names, references.T, strict=True)
        return {**dict(named), TARGET_REWARD: target_reward}

    def rescored(self, episode: Episode, before: Episode | None = None) -> Episode:
        """With this task's rewards. Without the steps `before`, it begins at its first step."""
        first, steps, aux = self._steps(episode)
        start = self.before_first(first, steps[0]) if before is None else self._steps(before)[1][-1]
        rewards = [self(step, earlier) for earlier, step in pairwise([start, *steps])]
        return replace(episode, rewards=np.array(rewards), aux=aux)

    def places_read(self) -> list[int]:
        every = np.arange(self.spec.observation_size)
        found = filter(None, self.places.values())
        return sorted(
            {int(at) for part, own in found if part == "observation" for at in every[own].flat}
        )

    def _steps(self, episode: Episode) -> tuple[Array, list[Step], dict[str, Array]]:
        """Its first observation, its steps, and its aux under this task."""
        inputs = self.spec.flatten(episode.observations, episode.context)
        observations = inputs[:, : self.spec.observation_size]
        references = inputs[:-1, self.reference_places].astype(np.float64)
        aux = episode.aux | self.aux(references, episode.aux.get(TARGET_REWARD, episode.rewards))
        steps = []
        for row, action in enumerate(episode.actions.reshape(len(episode), -1)):
            own = {name: values[row] for name, values in aux.items()} if self.function else {}
            steps.append(Step(observations[row + 1], action, references[row], own))
        return observations[0], steps, aux

    @cached_property
    def reference_places(self) -> Array:
        """In the policy's flat input."""
        return input_places(self.spec).references

    @cached_property
    def _reference_names(self) -> list[str]:
        return reference_names(self.spec)

    @cached_property
    def _action_ranges(self) -> list[float]:
        return (self.spec.action.high - self.spec.action.low).ravel().tolist()  # type: ignore[no-any-return]

    @cached_property
    def places(self) -> dict[str, tuple[str, int | slice] | None]:
        """A cache of `_find`."""
        return {}

    def _cost(self, step: Step, before: Step) -> float:
        """In plain floats, which are several times quicker than NumPy for so few values."""
        loop, observed, cost = self.spec.loop, step.observation.item, 0.0
        for track, reference in zip(loop.tracks, step.references.tolist(), strict=True):
            cost += abs(reference - observed(track.signal)) / track.tolerance / len(loop.tracks)
        if self.smoothness:
            actions = step.action.tolist(), before.action.tolist(), self._action_ranges
            travel = sum(abs(new - old) / size for new, old, size in zip(*actions, strict=True))
            cost += self.smoothness * TRAVEL_COST * travel / len(self._action_ranges)
        for bound in loop.keep:
            value = observed(bound.signal)
            if (distance := max(bound.low - value, value - bound.high)) > 0:
                cost += KEEP_COST * (1 + distance / (_KEEP_SHARE * _size(bound)))
        return cost


def reward_of(config: Config, spec: Spec) -> Reward | None:
    """None where the target's own reward counts."""
    if not (task := config.task).given:
        return None
    function = None if task.reward is None else step_function(config, "task.reward", task.reward)
    return Reward(spec, objective_of(config, spec).smoothness, function)


def _size(bound: Bound) -> float:
    """The range's width or else, where one side is open, the other side's magnitude."""
    ends = [abs(end) for end in (bound.low, bound.high) if math.isfinite(end)]
    width = bound.high - bound.low
    return width if 0 < width < math.inf else max(ends) or 1.0


class _StepSignals(Mapping[str, Any]):
    """A step by name, for the user's function. It looks up only what that asks for."""

    def __init__(self, reward: Reward, step: Step) -> None:
        self._spec, self._places, self._step = reward.spec, reward.places, step

    def __getitem__(self, name: str | int) -> Any:
        if (values := self._lookup(str(name))) is None:
            raise DataError(
                f"task.reward asks for the signal {name}, which is no observation, action or "
                f"number in the step's info; {suggestion(str(name), self)}"
            )
        return values.item() if values.size == 1 else values

    def __contains__(self, name: object) -> bool:
        return self._lookup(str(name)) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        signals = (*self._spec.observations, self._spec.action)
        names = [name for signal in signals for name in signal.labels or [signal.name]]
        return iter(dict.fromkeys([*names, *(name for name in self._step.aux if name in self)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _lookup(self, name: str) -> Array | None:
        if name not in self._places:
            self._places[name] = _find(name, self._spec)
        if (found := self._places[name]) is not None:
            return np.array(getattr(self._step, found[0])[found[1]], np.float64)
        values = np.asarray(self._step.aux.get(name))
        return values.astype(np.float64) if values.dtype.kind in "biuf" else None


def _find(name: str, spec: Spec) -> tuple[str, int | slice] | None:
    """The field of a `Step` that has it, and its place there."""
    if len(places := set(places_named(name, spec))) > 1:
        raise DataError(f"task.reward asks for {name}, which names two things")
    if places:
        return "observation", slice(*places.pop())
    action = spec.action
    for element in range(action.size):
        if name in (action.label(element), f"{action.name}[{element}]"):
            return "action", element
    return ("action", slice(None)) if name == action.name else None
