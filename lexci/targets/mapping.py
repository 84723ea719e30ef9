"""Maps one spec to another by the signals' names, and says what has changed between them."""

import math

import numpy as np

from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.core.spec_map import ABSENT, SpecMap
from lexci.targets.matching import (
    Element,
    elements_of,
    match,
    match_partly,
    observed_elements,
    unit_difference,
)
from lexci.task.naming import name_at

_PERIOD_TOLERANCE = 0.01
_NAMES_SHOWN = 5


def map_specs(old: Spec, new: Spec, *, partly: bool = False) -> SpecMap:
    """With `partly`, the old one may lack observed values. A DataError calls the old one "it"."""
    matcher = match_partly if partly else match
    values = observed_elements(old), observed_elements(new)
    observed, renamed = matcher("observation", *values)
    _check_units(observed, *values)
    values = elements_of(old.action), elements_of(new.action)
    acted, renamed_actions = match("action", *values)
    _check_units(acted, *values)
    if len(acted) < old.action.size:
        raise DataError(f"it has {old.action.size} action values, and the target {len(acted)}")
    return SpecMap(old, new, tuple(observed), tuple(acted), (*renamed, *renamed_actions))


def map_controller(old: Spec, new: Spec) -> SpecMap:
    """One by which a network can follow: its actions must reach the plant as they did."""
    theirs, ours = _actuation(old), _actuation(new)
    for what in ours:
        if theirs[what] != ours[what]:
            raise DataError(f"it has {what} {theirs[what]}, and the target {ours[what]}")
    found = map_specs(old, new, partly=True)
    if new.choices and (old.discrete != new.discrete or list(found.acted) != sorted(found.acted)):
        raise DataError("its actions have another order, which discrete ones cannot follow")
    (centre, half_range), (old_centre, old_half) = new.policy_range, found.old_range
    if np.any(np.abs(centre - old_centre) >= half_range + old_half):
        raise DataError(f"its actions go from {_range(old)}, and the target's from {_range(new)}")
    return found


def check_period(old: Spec, new: Spec) -> None:
    theirs, ours = old.period, new.period
    if theirs and ours and not math.isclose(theirs, ours, rel_tol=_PERIOD_TOLERANCE):
        raise DataError(f"its period is {theirs:g} s, and the target's {ours:g} s")


def check_same_plant(found: SpecMap) -> None:
    """Where a value has no name, only its bounds can tell that it is another plant's."""
    check_period(found.old, found.new)
    theirs = observed_elements(found.old)
    for place, value in zip(found.observed, observed_elements(found.new), strict=True):
        if place == ABSENT or (value.name and theirs[place].name):
            continue
        bounds = theirs[place].bounds
        if bounds != value.bounds and np.isfinite(bounds).any():
            spans = [f"{low:g} to {high:g}" for low, high in (bounds, value.bounds)]
            raise DataError(f"its {value.shown} is from {spans[0]}, and the target's {spans[1]}")


def changes_in(found: SpecMap) -> list[str]:
    """In words, all that a policy or its score can tell."""
    old, new, said = found.old, found.new, []
    if found.added:
        said.append(f"the observation has gained {names_at(new, found.added)}")
    if found.removed:
        said.append(f"the observation has lost {names_at(old, found.removed)}")
    for what, places in (("observed signals", found.observed), ("actions", found.acted)):
        if (kept := [place for place in places if place != ABSENT]) != sorted(kept):
            said.append(f"the {what} have another order")
    if not np.array_equal(found.old_range, new.policy_range):
        what = "corrections" if new.loop.max_correction else "actions"
        said.append(f"the {what} went from {_range(old)} and go from {_range(new)}")
    for before, now in found.tracks.items():
        theirs, ours = old.loop.tracks[before], new.loop.tracks[now]
        if theirs.tolerance != ours.tolerance:
            name = name_at(new, ours.signal)
            said.append(f"{name}'s tolerance was {theirs.tolerance:g} and is {ours.tolerance:g}")
    for spec, kept, words in (
        (new, list(found.tracks.values()), "now"),
        (old, list(found.tracks), "no longer"),
    ):
        if others := [t.signal for number, t in enumerate(spec.loop.tracks) if number not in kept]:
            said.append(f"the task {words} tracks {names_at(spec, others)}")
    if sorted(old.loop.max_change) != sorted(new.loop.max_change):
        said.append("the rate limit has changed")
    return said or list(filter(None, [old.difference(new)]))


def names_at(spec: Spec, places: list[int]) -> str:
    more = len(places) - _NAMES_SHOWN
    names = ", ".join(name_at(spec, place) for place in places[:_NAMES_SHOWN])
    return f"{names} and {more} more" if more > 0 else names


def _check_units(places: list[int], theirs: list[Element], ours: list[Element]) -> None:
    for place, value in zip(places, ours, strict=True):
        # A log with neither unit nor bounds may well hold normalised values.
        is_known = theirs[place].unit or np.isfinite(theirs[place].bounds).any()
        if place != ABSENT and is_known and (difference := unit_difference(theirs[place], value)):
            raise DataError(difference)


def _actuation(spec: Spec) -> dict[str, object]:
    return {
        "discrete actions:": _range(spec) if spec.choices else "none",
        "an action delay of": spec.loop.delay,
        "residual control:": "yes" if spec.loop.max_correction else "no",
    }


def _range(spec: Spec) -> str:
    return ", ".join(f"{c - h:g} to {c + h:g}" for c, h in zip(*spec.policy_range, strict=True))
