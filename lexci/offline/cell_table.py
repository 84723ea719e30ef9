"""Rows of cells as people lay them out: titles, a header, units, data and totals."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.offline.spelling import CellError, Spelling, is_value
from lexci.offline.table import NOTE, Role, Rows, column_finder, folded, split_unit
from lexci.offline.times import Times

CELLS = 2**14  # read at once; more is slower, for the caches and the garbage collector
TITLE_ROWS = 200  # above the header, at most

Row = tuple[int, list[str]]  # its number in a spreadsheet, and its cells

# How an export names a value: what stands in the brackets is a label, not a unit.
_LABELLED = re.compile(
    r"(next_)?(observation(\.\S+)?|context)\[.*\]|((proposed_|base_)?action|draw)\[.*\]",
    re.IGNORECASE,
)
_TOTALS = {
    spell(word)
    for word in ("total", "sum", "mean", "average", "summe", "gesamt", "mittelwert")
    for spell in (str.lower, str.title, str.upper)
}


class Header(NamedTuple):
    found: int  # of the expected names
    words: int
    number: int
    names: list[str]

    def beats(self, other: "Header") -> bool:
        """Without a match, the widest row of words serves for the message."""
        return self.found > other.found or (not other.found and self[:2] > other[:2])


NO_HEADER = Header(0, 0, 1, [])


def best_header(rows: Iterable[Row], keys: Collection[str]) -> Header:
    """The row that shows most of these folded names."""
    best = NO_HEADER
    for number, row in rows:
        names = [cell[: limits.TEXT_CHARACTERS].strip() for cell in row]
        if names:  # NumPy writes the header as a comment
            names[0] = names[0].lstrip("#\ufeff ")
        texts = [name for name in set(names) if name and not is_value(name)]
        forms = {folded(form) for name in texts for form in (name, split_unit(name)[0])}
        header = Header(len(forms.intersection(keys)), len(texts), number, names)
        best = header if header.beats(best) else best
        if header.found == len(keys):
            break
    return best


class CellTable(ABC):
    """`title` is what a message calls it."""

    _comment = re.compile("#")  # how one begins
    _why_too_wide = ""

    def __init__(
        self, path: Path, title: str, header: Header, spelling: Spelling, day_first: bool | None
    ) -> None:
        if not header.names:
            raise DataError(f"{title} has no row with the names of its columns")
        self.path, self._title = path, title
        self._header_row, self.names = header.number, header.names
        self._spelling, self._times = spelling, Times(spelling, day_first)
        self._index: dict[str, int] = {}
        self._units_below = [""] * len(self.names)
        self._is_export = NOTE in map(folded, self.names)

    def unit(self, name: str) -> str:
        column = self.names[index := self._index[name]]
        stem, unit = split_unit(column)
        if _LABELLED.fullmatch(column) and "[" not in stem and (self._is_export or "[" in name):
            unit = ""
        return unit or self._units_below[index]

    def where(self, place: float, name: str) -> str:
        column = self.names[self._index[name]] if name in self._index else name
        return f"{self._title}, row {int(place)}" + (f", column {column}" if column else "")

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        self._index = self._columns(roles)
        numeric = [self._index[name] for name, role in roles.items() if role != "label"]
        rows = self._data(numeric)
        while chunk := list(itertools.islice(rows, max(16, CELLS // len(self.names)))):
            places, cells = zip(*chunk, strict=True)
            columns = list(zip(*cells, strict=True))
            self._spelling.learn(columns[index] for index in numeric)
            values = {}
            for name, role in roles.items():
                column = columns[self._index[name]]
                try:
                    values[name] = self._values(name, role, column)
                except CellError as error:
                    place = places[column.index(error.cell)]
                    raise DataError(f"{self.where(place, name)}: {error}") from None
            yield Rows(np.array(places), values)

    @abstractmethod
    def _all_rows(self, numeric: Sequence[int]) -> Iterator[Row]:
        """From the first. `numeric` are the columns that make a row data."""

    def _columns(self, names: Iterable[str]) -> dict[str, int]:
        find = column_finder(self.names, f"{self._title}, row {self._header_row}")
        return {name: find(name) for name in names}

    def _values(self, name: str, role: Role, cells: Sequence[str]) -> Array:
        if role == "label":
            return np.array(list(map(str.strip, cells)), object)
        if role == "time":
            return self._times.seconds(cells, self.unit(name))
        return self._spelling.exact(cells) if role == "exact" else self._spelling.numbers(cells)

    def _data(self, numeric: list[int]) -> Iterator[Row]:
        """Rows as wide as the header, with their numbers."""
        width = len(self.names)
        counted = False  # the first column has numbers or times, so a word there is no data
        least = None
        for number, row in self._all_rows(numeric):
            if least is None or len(row) != width or row[0][:1] in ("", "#"):
                text = "".join(row).strip(" \t\xa0\x1a\0")
                is_comment = self._comment.match(text) and not any(map(is_value, row[1:]))
                if number <= self._header_row or not text or is_comment:
                    continue
                if any(map(str.strip, row[width:])) or len(row) < (least or 0):
                    row = self._ragged(number, row)
                row = row[:width] + [""] * (width - len(row))
                if least is None:
                    if self._took_units(row, numeric):
                        continue
                    least = self._least(row)
                    counted = row[0][:1].isdigit()
            if not (counted and row[0] in _TOTALS):
                yield number, row

    def _least(self, first: list[str]) -> int:
        """The cells that a row needs: it may lack only empty ones or text at its end."""
        return max((i + 1 for i, cell in enumerate(first) if is_value(cell)), default=0)

    def _ragged(self, number: int, row: list[str]) -> list[str]:
        """The cells that count of a row that does not fit the header. Here it is refused."""
        cells, width = len(row), len(self.names)
        column = self.names[cells] if cells < width else str(width + 1)
        problem = f"the row has {cells} cells, and the header {width}"
        problem += self._why_too_wide if cells > width else ""
        raise DataError(f"{self.where(number, column)}: {problem}")

    def _took_units(self, row: list[str], numeric: list[int]) -> bool:
        cells = [row[index].strip() for index in numeric]
        if any(map(is_value, cells)) or any(":" in cell for cell in cells):
            return False
        try:
            self._spelling.numbers(cells)
        except CellError:
            units = [cell.strip().strip("[]()") for cell in row]
            self._units_below = [a or b for a, b in zip(self._units_below, units, strict=True)]
            return True
        return False
