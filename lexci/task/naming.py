"""Finds the observed signals that a config names: those to guard, to track and to keep."""

import re
from collections.abc import Iterator

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.objective import Objective
from lexci.core.signals import Signal
from lexci.core.spec import Bound, Spec, Track
from lexci.core.text import suggestion


def observation_limits(config: Config, spec: Spec) -> tuple[Array, Array]:
    """The lowest and highest permitted value of each element of the flat observation."""
    return _ranges(config, "safety.observation_limits", config.safety.observation_limits, spec)


def kept_bounds(config: Config, spec: Spec) -> tuple[Bound, ...]:
    return _bounds(*_ranges(config, "task.keep", config.task.keep, spec))


def tracks_of(config: Config, spec: Spec) -> tuple[Track, ...]:
    """In the config's order."""
    tracks: list[Track] = []
    for name, tracked in config.task.track.items():
        key, source = f"task.track.{name}", None
        signal = single_place(config, key, str(name), spec)
        if any(track.signal == signal for track in tracks):
            raise config.error(key, "is tracked twice, under two names; remove one")
        if isinstance(shown := tracked.reference, str):
            source = single_place(config, f"{key}.reference", shown, spec, f"names {shown}, which ")
        if source == signal:
            raise config.error(f"{key}.reference", "is the tracked signal itself; name another")
        tracks.append(Track(signal, source, tracked.tolerance))
    return tuple(tracks)


def objective_of(config: Config, spec: Spec) -> Objective:
    is_tracking = bool(spec.loop.tracks)
    return Objective(
        smoothness=config.task.smoothness if is_tracking else 0.0,
        trips=_bounds(*observation_limits(config, spec)),
        has_own_reward=config.task.reward is not None or not is_tracking,
    )


def single_place(config: Config, key: str, name: str, spec: Spec, lead: str = "") -> int:
    """Where the one value of that name stands in the flat observation."""
    place = _place(config, key, name, spec, lead)
    if (size := place.stop - place.start) > 1:
        raise config.error(key, f"{lead}has {size} values; name one, such as {name}[0]")
    return int(place.start)


def name_at(spec: Spec, place: int) -> str:
    """What a user calls this value of the flat observation."""
    signal, element = _element_at(spec, place)
    if spec.keyed and signal.size == 1 and not signal.labels:
        return signal.name
    return signal.label(element)


def unit_at(spec: Spec, place: int) -> str:
    """Empty where none is stated."""
    signal, element = _element_at(spec, place)
    return signal.units[element] if signal.units else ""


def places_named(name: str, spec: Spec) -> Iterator[tuple[int, int]]:
    """Start and stop, in the flat observation, of all that a name could mean."""
    if re.fullmatch(r"[0-9]{1,9}", name) and int(name) < spec.observation_size:
        yield int(name), int(name) + 1
    for signal in spec.observations:
        start = spec.places[signal.name].start
        if name == signal.name:
            yield start, start + signal.size
        elements = [i for i, label in enumerate(signal.labels) if label == name]
        if match := re.fullmatch(rf"{re.escape(signal.name)}\[([0-9]{{1,9}})\]", name):
            elements.append(int(match[1]))
        yield from ((start + i, start + i + 1) for i in elements if i < signal.size)


def _element_at(spec: Spec, place: int) -> tuple[Signal, int]:
    signal = next(each for each in spec.observations if place < spec.places[each.name].stop)
    return signal, place - spec.places[signal.name].start


def _place(config: Config, key: str, name: str, spec: Spec, lead: str = "") -> slice:
    places = set(places_named(name, spec))
    if not places:
        known = [word for signal in spec.observations for word in (signal.name, *signal.labels)]
        advice = suggestion(name, [*known, f"an index below {spec.observation_size}"])
        raise config.error(key, f"{lead}is no observation; {advice}")
    if len(places) > 1:
        advice = "change target.observation_names"
        if name.isdecimal() and name in spec.places:
            advice = f"name one value, such as {name}[0], or use target.observation_names"
        raise config.error(key, f"{lead}names two things; {advice}")
    return slice(*places.pop())


def _ranges(
    config: Config, section: str, stated: dict[str | int, list[float | None]], spec: Spec
) -> tuple[Array, Array]:
    low, high = np.full(spec.observation_size, -np.inf), np.full(spec.observation_size, np.inf)
    for name, (lowest, highest) in stated.items():
        place = _place(config, key := f"{section}.{name}", str(name), spec)
        low[place] = np.maximum(low[place], -np.inf if lowest is None else lowest)
        high[place] = np.minimum(high[place], np.inf if highest is None else highest)
        if np.any(low > high):
            raise config.error(key, "and an earlier limit leave no value between them; widen one")
    return low, high


def _bounds(low: Array, high: Array) -> tuple[Bound, ...]:
    places = np.flatnonzero(np.isfinite(low) | np.isfinite(high)).tolist()
    return tuple(Bound(place, float(low[place]), float(high[place])) for place in places)
