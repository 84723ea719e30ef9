"""What `target.perturb` does to the actions and the measurements of one simulator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from lexci.config.perturb import MOST_DELAY_STEPS, Perturb
from lexci.config.schema import Config
from lexci.core.action_parts import as_dict, as_flat
from lexci.core.arrays import Array
from lexci.core.spaces import action_of
from lexci.core.spec import ACTION_MASK, DESIRED_GOAL, UNBOUNDED, Spec
from lexci.core.text import name_and_unit
from lexci.targets.examples.valve import DeadTime
from lexci.targets.parallel import joint_spec_of
from lexci.targets.results import extra, own_period
from lexci.task.naming import kept_bounds, name_at, single_place, tracks_of
from lexci.task.traces import noiseless_name

_KEY = "target.perturb"
# The plant and the references draw from the episode's seed too.
_OWN_STREAM = 0x4E4F49


class Actuator:
    """Extra gain and delay. Actions are flat."""

    def __init__(self, config: Config, section: Perturb, target: Any) -> None:
        with config.blaming("target"):
            action, self._parts = action_of(extra(target, "action_space"))
        self._config, self._size = config, action.size
        self._delay = _delay_steps(config, section, target)
        self._gain = self._per_action(f"{_KEY}.gain", section.gain)
        stated = section.operating_point or config.safety.rest_action
        key = f"{_KEY}.operating_point" if section.operating_point else "safety.rest_action"
        self._start = self._per_action(key, stated) if stated else None
        if np.dtype(action.dtype).kind != "f" or any(part.is_discrete for part in self._parts):
            self._check_discrete(section, target)
        self._bounds = low, high = action.low.ravel(), action.high.ravel()
        ends = np.array([low, high])
        middle = np.where((abs(ends) < UNBOUNDED).all(axis=0), ends, 0).mean(axis=0)
        self._centre = middle if self._start is None else self._start
        if section.operating_point and np.any((self._centre < low) | (self._centre > high)):
            raise config.error(f"{_KEY}.operating_point", "must lie within the action space")
        self.reset()

    def passed(self, action: Any) -> Any:
        """As a call, in the form of the action space."""
        if self._parts:
            return as_dict(self._parts, self(as_flat(self._parts, action)))
        return self(np.ravel(action)).reshape(np.shape(action))[()]

    def reset(self) -> None:
        self._dead_time: DeadTime | None = None

    def __call__(self, action: Array) -> Array:
        """What reaches the plant. Like a real actuator, it ends at the plant's own bounds."""
        scaled = np.clip(action + (self._gain - 1) * (action - self._centre), *self._bounds)
        if self._dead_time is None:
            self._dead_time = DeadTime(self._delay, scaled if self._start is None else self._start)
        return self._dead_time.shift(scaled).astype(action.dtype)

    def _per_action(self, key: str, values: list[float]) -> Array:
        if len(values) not in (1, self._size):
            problem = f"has {len(values)} values, for {self._size} actions; give one, or one each"
            raise self._config.error(key, problem)
        return np.resize(values, self._size)

    def _check_discrete(self, section: Perturb, target: Any) -> None:
        error = self._config.error
        for key in ("gain", "operating_point"):
            if getattr(section, key) != Perturb.default_of(key):
                raise error(f"{_KEY}.{key}", "is for continuous actions; remove it")
        delay = f"{_KEY}.delay_seconds" if section.delay_seconds else f"{_KEY}.delay_steps"
        if self._delay % 1:
            raise error(delay, f"is {self._delay:g} steps, and discrete actions need whole ones")
        observed = _own_names(_observed(self._config, target), target)
        if self._delay and ACTION_MASK in {name.partition("/")[0] for name in observed}:
            raise error(delay, f"would apply actions that {ACTION_MASK} forbids; remove it")


class Sensor:
    """Extra noise, which begins with an episode's first step."""

    def __init__(self, config: Config, section: Perturb, target: Any) -> None:
        self._spec = spec = _observed(config, target)
        sigmas = _sigmas(config, section.noise, spec, target) if section.noise else {}
        self._places, self._sigmas = np.array(list(sigmas), int), np.array(list(sigmas.values()))
        judged = [track.signal for track in tracks_of(config, spec)]
        judged += [bound.signal for bound in kept_bounds(config, spec)]
        self._names = {at: noiseless_name(name_at(spec, at)) for at in judged if sigmas.get(at)}
        self.reset(None)

    def reset(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(None if seed is None else [seed, _OWN_STREAM])
        self._noise: Array | None = None

    def measure(self, observation: Any) -> dict[str, float]:
        """Draw a step's noise. The result is for its info: what the metrics need without it."""
        if not self._sigmas.any():
            return {}
        self._noise = np.zeros(self._spec.observation_size)
        self._noise[self._places] = self._sigmas * self._rng.standard_normal(len(self._places))
        flat = np.concatenate(self._spec.read(observation), axis=None)
        return {name: float(flat[place]) for place, name in self._names.items()}

    def shown(self, observation: Any) -> Any:
        """With the present step's noise, in the form that the target has given it."""
        if self._noise is None:
            return observation
        spec = self._spec
        for signal, values in zip(spec.observations, spec.read(observation), strict=True):
            if (noise := self._noise[spec.places[signal.name]]).any():
                noisy = (values + noise.reshape(signal.shape)).astype(signal.dtype)
                observation = _with(observation, signal.name, noisy) if spec.keyed else noisy
        return observation


def _delay_steps(config: Config, section: Perturb, target: Any) -> float:
    if not section.delay_seconds:
        return section.delay_steps
    period, key = config.realtime.period or own_period(target), f"{_KEY}.delay_seconds"
    if period is None:
        raise config.error(key, "needs realtime.period, or a dt on the target; or give delay_steps")
    if (steps := round(section.delay_seconds / period, 6)) > MOST_DELAY_STEPS:
        raise config.error(key, f"is more than {MOST_DELAY_STEPS:,} steps; lower it")
    return steps


def _observed(config: Config, target: Any) -> Spec:
    """Its observations with their names. The rest of this spec means nothing."""
    spec = Spec.from_spaces(extra(target, "observation_space"), Box(0.0, 1.0))
    own = extra(target, "observation_names") if config.target.plant else None
    if (texts := config.target.observation_names or own) is None:
        return spec
    joint = joint_spec_of(target)
    added = joint.observations[-1].labels if joint else ()
    if len(texts) != (size := spec.observation_size - len(added)):
        raise config.error("target.observation_names", f"needs {size} names, one for each value")
    labels = (*(name_and_unit(text)[0] for text in texts), *added)
    named = (replace(each, labels=labels[spec.places[each.name]]) for each in spec.observations)
    return replace(spec, observations=tuple(named))


def _own_names(spec: Spec, target: Any) -> list[str]:
    """Of each signal. With several agents, without that of its agent."""
    return [name.partition("/")[2] if joint_spec_of(target) else name for name in spec.places]


def _sigmas(
    config: Config, noise: float | dict[str | int, float], spec: Spec, target: Any
) -> dict[int, float]:
    """By their place in the flat observation."""
    tracks = tracks_of(config, spec)
    references = {track.reference for track in tracks}
    measured = [
        place
        for signal, own in zip(spec.observations, _own_names(spec, target), strict=True)
        if np.dtype(signal.dtype).kind == "f"
        if own != DESIRED_GOAL and own.partition("/")[0] != ACTION_MASK
        for place in range(spec.places[signal.name].start, spec.places[signal.name].stop)
    ]
    if isinstance(noise, dict):
        keys = {name: f"{_KEY}.noise.{name}" for name in noise}
        places = {single_place(config, key, str(name), spec): name for name, key in keys.items()}
        for place, name in places.items():
            if place in references:
                raise config.error(keys[name], "is a reference, which no sensor measures")
            if place not in measured:
                raise config.error(keys[name], "is no measured floating-point value; remove it")
        return {place: noise[name] for place, name in places.items()}
    tracked = {track.signal for track in tracks}
    if not (chosen := [place for place in measured if place in tracked or not tracks]):
        raise config.error(f"{_KEY}.noise", "finds no floating-point signal to go onto; remove it")
    return dict.fromkeys(chosen, noise)


def _with(observation: Any, name: str, values: Array) -> Any:
    """A copy of a dict or a tuple, with other values for the signal of that name."""
    keys = observation if isinstance(observation, Mapping) else range(len(observation))
    parts = {key: observation[key] for key in keys}
    by_name, (outer, _, inner) = {str(key): key for key in parts}, name.partition("/")
    if name in by_name:
        parts[by_name[name]] = values
    else:
        parts[by_name[outer]] = _with(parts[by_name[outer]], inner, values)
    return parts if isinstance(observation, Mapping) else tuple(parts.values())
