"""Which value of a recording or a policy is which of a target's, and whether their units agree."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from lexci.core.errors import DataError
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.core.spec_map import ABSENT
from lexci.core.text import same_unit

NORMALISED = "normalised"  # the unit of a signal that was scaled to ±1 by unknown bounds


class Element(NamedTuple):
    """One element of a signal."""

    signal: str
    name: str  # empty where it has none
    unit: str
    shown: str
    bounds: tuple[float, float]


def match(what: str, theirs: list[Element], ours: list[Element]) -> tuple[list[int], list[str]]:
    """Each of our values' place among theirs, and in words which were taken under another name."""
    plain = _plain_names(theirs, ours)
    # A name can stand in two signals: a position is often observed and also an achieved goal.
    by_name = {plain(value.name): place for place, value in enumerate(theirs) if value.name}
    alike = [value[:2] for value in theirs] == [value[:2] for value in ours]
    if not alike and all(plain(value.name) in by_name for value in ours):
        return [by_name[plain(value.name)] for value in ours], []
    places, renamed = _by_order(what, theirs, ours), []
    for place, value in zip(places, ours, strict=True):
        if not value.name or plain(value.name) == plain(theirs[place].name):
            continue
        if plain(value.name) in by_name:
            raise DataError(_lacking(what, theirs, ours))
        if theirs[place].name and value.name != value.signal:
            renamed.append(f"{theirs[place].name} is taken for {value.name}")
    return places, renamed


def match_partly(
    what: str, theirs: list[Element], ours: list[Element]
) -> tuple[list[int], list[str]]:
    """As `match`, where they may lack some of our values, which are then ABSENT.

    A value without a name counts by its key and index, as long as that key has kept its size.
    """
    plain = _plain_names(theirs, ours)
    try:
        places, renamed = match(what, theirs, ours)
    except DataError as error:
        problem = str(error)
    else:
        pairs = [(theirs[place], value) for place, value in zip(places, ours, strict=True)]
        if not any(_is_another(*pair, plain) for pair in pairs):
            return places, renamed
        problem = _lacking(what, theirs, ours)
    by_name = {plain(value.name): place for place, value in enumerate(theirs) if value.name}
    by_key = {key: place for place, key in enumerate(_keys(theirs))}
    places = []
    for value, key in zip(ours, _keys(ours), strict=True):
        place = by_key.get(key, ABSENT)
        if place != ABSENT and value.name and theirs[place].name:
            place = ABSENT
        places.append(by_name.get(plain(value.name), place))
    if max(places) == ABSENT:
        is_named = all(value.name for value in (*theirs, *ours))
        advice = "; only signals that target.observation_names has named in both can be matched"
        raise DataError(problem + advice * (not is_named))
    return places, []


def unit_difference(theirs: Element, ours: Element) -> str | None:
    """In words. Only a signal from -1 to 1 is the same whether it is normalised or not."""
    units = theirs.unit, ours.unit
    if units.count(NORMALISED) != 1:
        if same_unit(*units):
            return None
        return f"its {theirs.shown} is in {theirs.unit}, and the target's in {ours.unit}"
    if (ours if theirs.unit == NORMALISED else theirs).bounds == (-1, 1):
        return None
    kinds = [unit if unit == NORMALISED else "physical" for unit in units]
    return (
        f"its {theirs.shown} is {kinds[0]}, and the target's is {kinds[1]}; "
        "record or import the normalised one with its bounds"
    )


def elements_of(signal: Signal, keyed: bool = False) -> list[Element]:
    """A key of a dict names its value if it has only one."""
    key = signal.name if keyed else ""
    names = signal.labels or [key if signal.size == 1 else ""] * signal.size
    units = signal.units or [""] * signal.size
    bounds = list(zip(signal.low.ravel().tolist(), signal.high.ravel().tolist(), strict=True))
    return [
        Element(key, names[i], units[i], signal.label(i), bounds[i]) for i in range(signal.size)
    ]


def observed_elements(spec: Spec) -> list[Element]:
    return [value for signal in spec.observations for value in elements_of(signal, spec.keyed)]


def _by_order(what: str, theirs: list[Element], ours: list[Element]) -> list[int]:
    """Key by key. No order holds between the keys of a dict, so an array never stands for one."""
    places = []
    for key, values in groupby(ours, key=lambda value: value.signal):
        found = [place for place, value in enumerate(theirs) if value.signal == key]
        if len(found) != (size := len(list(values))):
            if all(value.name for value in (*theirs, *ours)):
                raise DataError(_lacking(what, theirs, ours))
            if found:
                raise DataError(f"its {key or what} has {len(found)} values, not {size}")
            raise DataError(
                f"its observation has no key {key}; name the goals in the map, "
                "or the columns in target.observation_names"
                if key
                else "its observation is a dict, and the target's an array; "
                "name the recorded values in target.observation_names"
            )
        places += found
    return places


def _is_another(theirs: Element, ours: Element, plain: Callable[[str], str]) -> bool:
    """Another name alone may be a new name for the same sensor."""
    names = {plain(theirs.name), plain(ours.name)} - {""}
    return len(names) == 2 and not same_unit(theirs.unit, ours.unit)


def _keys(values: list[Element]) -> list[tuple[str, int, int]]:
    """Each one's signal, the size of that, and its index there."""
    sizes = Counter(value.signal for value in values)
    return [(key, size, index) for key, size in sizes.items() for index in range(size)]


def _lacking(what: str, theirs: list[Element], ours: list[Element]) -> str:
    plain = _plain_names(theirs, ours)
    known = {plain(value.name) for value in theirs if value.name}
    missing = [value.shown for value in ours if plain(value.name) not in known]
    return (
        f"it has no {what} named {', '.join(missing[:5])}, "
        f"only {', '.join(value.shown for value in theirs[:20])}"
    )


def _plain_names(theirs: list[Element], ours: list[Element]) -> Callable[[str], str]:
    """Letter case does not count, unless one side has two names like p and P."""

    def folded(name: str) -> str:
        return name.casefold().replace(" ", "_")

    sides = (Counter(map(folded, {value.name for value in side})) for side in (theirs, ours))
    shared = {name for counts in sides for name, count in counts.items() if count > 1}
    return lambda name: name if folded(name) in shared else folded(name)
