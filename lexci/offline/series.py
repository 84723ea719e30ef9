"""A file that holds a tree of signals, some with times of their own, as MAT and TDMS files do."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import printable, suggestion
from lexci.offline.table import NAME_FORMS
from lexci.offline.times import seconds_in


class Sliceable(Protocol):
    """An array, or what reads a part of one from the file."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: slice, /) -> Array: ...


@dataclass(frozen=True)
class EvenTimes:
    first: float
    interval: float
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: slice, /) -> Array:
        return self.first + self.interval * np.arange(*index.indices(self.count))


@dataclass(frozen=True, eq=False)
class Series:
    parts: tuple[str, ...]  # of its name, from the top of the tree
    values: Sliceable
    unit: str = ""
    times: Sliceable | None = None  # in seconds

    @property
    def name(self) -> str:
        return printable(".".join(self.parts))


@dataclass(frozen=True)
class ClockTimes:
    """The seconds that a signal holds, counted from `began`."""

    clock: Series
    began: float

    def __len__(self) -> int:
        return len(self.clock.values)

    def __getitem__(self, index: slice, /) -> Array:
        return as_seconds(self.clock.values[index], self.clock.unit) - self.began


def as_seconds(values: Array, unit: str = "") -> Array:
    """Dates become Unix times."""
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    return values.astype(np.float64) * seconds_in(unit)


class SeriesTree:
    """Finds signals by name. `note` goes into the message about one that is missing."""

    def __init__(self, path: Path, series: Sequence[Series], note: str = "") -> None:
        self.path, self._series, self._note = path, series, note
        self._parts = [_split(".".join(each.parts)) for each in series]

    def matches(self, name: str) -> list[Series]:
        """Those with this full name, or else with a name that ends so, or else those below it."""
        wanted = _split(name)
        size = len(wanted)
        for ours, theirs in NAME_FORMS:  # a matrix's name also stands for its columns: x for x(2)
            key = list(map(ours, wanted))
            names = [list(map(theirs, parts)) for parts in self._parts]
            for whole in (True, False):
                fits = [(n if whole else n[-size:]) == key for n in names]
                if any(fits):
                    return [each for each, fit in zip(self._series, fits, strict=True) if fit]
        return [
            each
            for each, parts in zip(self._series, names, strict=True)
            if any(parts[at : at + size] == key for at in range(len(parts)))
        ]

    def find(self, name: str, near: Series | None = None) -> Series:
        """Of several, the one that stands closest to `near` in the tree."""
        found = self.matches(name)
        if not found:
            advice = printable(suggestion(name, self._short_names(self._series)), 600)
            raise DataError(f"{self.path}: no signal {name}{self._note}; {advice}")
        if near is not None:
            shared = [_shared_parts(near, each) for each in found]
            found = [each for each, n in zip(found, shared, strict=True) if n == max(shared)]
        if len(found) > 1:
            names = list(dict.fromkeys(self._short_names(found)))
            advice = f"in the map, write {' or '.join(names[:8])}"
            advice = advice if len(names) > 1 else "rename all but one"
            raise DataError(f"{self.path}: {name} could be {len(found)} signals; {advice}")
        return found[0]

    def _short_names(self, series: Sequence[Series]) -> list[str]:
        """For each, the shortest end of its name that no other has."""

        def ends(each: Series) -> list[str]:
            return [".".join(each.parts[at:]) for at in reversed(range(len(each.parts)))]

        counts = Counter(end for each in self._series for end in ends(each))
        return [
            printable(next((end for end in ends(each) if counts[end] == 1), each.name))
            for each in series
        ]


def _split(name: str) -> list[str]:
    """At dots and slashes, except within the brackets of a unit."""
    return re.split(r"[./](?![^\[(]*[\])])", name)


def _shared_parts(one: Series, other: Series) -> int:
    pairs = list(zip(one.parts[:-1], other.parts[:-1], strict=False))
    return next((at for at, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))
