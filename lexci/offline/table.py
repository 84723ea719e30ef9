"""A file of named columns, read a few rows at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import suggestion

# How a column is read. Numbers are float64, with NaN for an empty cell.
#   measured: a number that is sampled regularly    state: a number that holds until it changes
#   event: 1 where something happens                time: seconds
#   exact: a number that may be a large integer     label: anything that can be compared
Role = Literal["measured", "state", "event", "time", "exact", "label"]

NOTE = "lexci"  # the name of the column, attachment or attribute that holds an export's notes

_WITH_UNIT = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))")


@dataclass(frozen=True)
class Rows:
    places: Array  # what a message calls each row: its number, or its time
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: slice | Array) -> "Rows":
        return Rows(self.places[index], {n: values[index] for n, values in self.columns.items()})


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = {n: np.concatenate([part.columns[n] for part in parts]) for n in parts[0].columns}
    return Rows(np.concatenate([part.places for part in parts]), columns)


class Table(Protocol):
    path: Path
    names: list[str]

    def unit(self, name: str) -> str:
        """Known once the first rows have been read."""

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        """Those columns, under the names that they were asked by."""

    def where(self, place: float, name: str) -> str:
        """File, row and column, to begin a message."""


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def split_unit(name: str) -> tuple[str, str]:
    """Of `speed [rpm]` or `speed (rpm)`. What stands in `obs[0]` is an index."""
    match = _WITH_UNIT.fullmatch(name)
    if not match or re.search(r"\S\[\d+\]$", name):
        return name, ""
    return match[1], match[2] or match[3] or ""


def _stem(name: str) -> str:
    return split_unit(name)[0]


# How a name is sought, the strictest way first: what to make of it, and of each of a file's names.
# So T is `T [K]` even beside a `t`.
NAME_FORMS: tuple[tuple[Callable[[str], str], Callable[[str], str]], ...] = (
    (str, str),
    (str, _stem),
    (folded, folded),
    (folded, lambda name: folded(_stem(name))),
)


def find_column(name: str, names: Sequence[str], where: str, noun: str = "column") -> int:
    """The exact name or else the only one that differs by a unit, letter case or spacing."""
    for ours, theirs in NAME_FORMS:
        key = ours(name)
        if found := [i for i, other in enumerate(names) if theirs(other) == key]:
            break
    if not found:
        raise DataError(f"{where}: no {noun} {name}; {suggestion(name, filter(None, names))}")
    if len(found) > 1:
        first, second = (f"{i + 1} ({names[i]})" for i in found[:2])
        raise DataError(f"{where}: {name} could be {noun} {first} or {second}; rename one")
    return found[0]


def column_finder(names: Sequence[str], where: str) -> Callable[[str], int]:
    """`find_column` for many names, such as those of an image's pixels."""
    counts = Counter(names)
    exact = {name: index for index, name in enumerate(names) if counts[name] == 1}
    return lambda name: exact[name] if name in exact else find_column(name, names, where)


def require(table: Table, places: Array, names: Sequence[str], good: Array, problem: str) -> None:
    """Raise at the first cell that is not good. `good` has a row a place and a column a name."""
    if not good.all():
        row, column = np.argwhere(~good.reshape(len(good), -1))[0]
        raise DataError(f"{table.where(places[row], names[column])}: {problem}")
