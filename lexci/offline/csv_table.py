"""A CSV file as people save it."""

import csv
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import encoding_of
from lexci.offline.cells import CellError, Spelling, is_value
from lexci.offline.table import Role, Rows, column_finder, folded, split_unit

CELLS = 2**14  # read at once; more is slower, for the caches and the garbage collector

_DELIMITERS = ",;\t| "
_TITLE_ROWS = 200  # above the header, at most
_TOTALS = {
    spell(word)
    for word in ("total", "sum", "mean", "average", "summe", "gesamt", "mittelwert")
    for spell in (str.lower, str.title, str.upper)
}


class CsvTable:
    """The header is the row, and the delimiter the one, that shows most of the expected names."""

    def __init__(self, path: Path, expected: Collection[str], decimal: str | None = None) -> None:
        csv.field_size_limit(limits.YAML_BYTES * 16)  # an export's note grows with its spec
        self.path = path
        with path.open("rb") as file:
            head = file.read(2**16)
        self._encoding = encoding_of(head, whole=len(head) < 2**16)
        if "\0" in head.decode(self._encoding, "replace").rstrip("\0"):
            raise DataError(f"{path} is no text; lexci reads CSV, MDF, Minari and RLlib's JSON")
        self._delimiter, self._header_row, self.names = self._find_header(expected)
        self._spelling = Spelling(decimal, None if self._delimiter == ";" else ".")
        self._index: dict[str, int] = {}
        self._units = [split_unit(name)[1] for name in self.names]

    def unit(self, name: str) -> str:
        return self._units[self._index[name]]

    def where(self, place: float, name: str) -> str:
        column = self.names[self._index[name]] if name in self._index else name
        return f"{self.path}, row {int(place)}" + (f", column {column}" if column else "")

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        header = f"{self.path}, row {self._header_row}"
        self._index = dict(zip(roles, map(column_finder(self.names, header), roles), strict=True))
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

    def _values(self, name: str, role: Role, cells: Sequence[str]) -> Array:
        if role == "label":
            return np.array(list(map(str.strip, cells)), object)
        if role == "time":
            return self._spelling.seconds(cells, self.unit(name))
        return self._spelling.exact(cells) if role == "exact" else self._spelling.numbers(cells)

    def _open(self) -> TextIO:
        return self.path.open(encoding=self._encoding, errors="backslashreplace", newline="")

    def _find_header(self, expected: Collection[str]) -> tuple[str, int, list[str]]:
        keys = set(map(folded, expected))
        with self._open() as file:
            lines = list(itertools.islice(file, _TITLE_ROWS))
        best: tuple[tuple[int, int], str, int, list[str]] = ((0, 0), ",", 1, [])
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                for number, row in enumerate(reader, start=1):
                    names = [cell.strip() for cell in row]
                    if names:  # NumPy writes the header as a comment
                        names[0] = names[0].lstrip("#\ufeff ")
                    texts = [name for name in names if name and not is_value(name)]
                    forms = {folded(form) for name in texts for form in (name, split_unit(name)[0])}
                    # Without a match, the widest row of words serves for the message.
                    score = len(keys & forms), len(texts) * (delimiter != " ")
                    if score[0] > best[0][0] or (not best[0][0] and score > best[0]):
                        best = score, delimiter, number, names
                    if score[0] == len(keys):
                        return best[1:]
        if not best[3]:
            raise DataError(f"{self.path} has no row with the names of its columns")
        return best[1:]

    def _data(self, numeric: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Rows as wide as the header, numbered as a spreadsheet does."""
        width, number = len(self.names), 0
        counted = False  # the first column has numbers or times, so a word there is no data
        least = None  # cells that a row needs: it may lack only empty ones or text at its end
        with self._open() as file:
            reader = csv.reader(file, delimiter=self._delimiter, skipinitialspace=True)
            try:
                for number, row in enumerate(reader, start=1):
                    if least is None or len(row) != width or row[0][:1] in ("", "#"):
                        text = "".join(row).strip(" \t\xa0\x1a\0")
                        is_comment = text.startswith("#") and not any(map(is_value, row[1:]))
                        if number <= self._header_row or not text or is_comment:
                            continue
                        if any(map(str.strip, row[width:])) or len(row) < (least or 0):
                            raise self._ragged(number, len(row))
                        row = row[:width] + [""] * (width - len(row))
                        if least is None:
                            if self._took_units(row, numeric):
                                continue
                            least = max(
                                (i + 1 for i in range(width) if is_value(row[i])), default=0
                            )
                            counted = row[0][:1].isdigit()
                    if not (counted and row[0] in _TOTALS):
                        yield number, row
            except csv.Error as error:
                raise DataError(f"{self.path}, row {number + 1}: {error}") from None

    def _ragged(self, number: int, cells: int) -> DataError:
        width = len(self.names)
        column = self.names[cells] if cells < width else str(width + 1)
        problem = f"the row has {cells} cells, and the header {width}"
        if cells > width and self._delimiter == ",":
            problem += "; decimal commas need semicolons or tabs between the cells"
        return DataError(f"{self.where(number, column)}: {problem}")

    def _took_units(self, row: list[str], numeric: list[int]) -> bool:
        cells = [row[index].strip() for index in numeric]
        if any(map(is_value, cells)) or any(":" in cell for cell in cells):
            return False
        try:
            self._spelling.numbers(cells)
        except CellError:
            units = [cell.strip().strip("[]()") for cell in row]
            self._units = [old or new for old, new in zip(self._units, units, strict=True)]
            return True
        return False
