"""A CSV file as people save it."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.decoding import open_text
from lexci.core.errors import DataError
from lexci.offline.spelling import CellError, Spelling, is_value
from lexci.offline.table import NOTE, Role, Rows, column_finder, folded, split_unit
from lexci.offline.times import Times
from lexci.storage.delimited import likely_delimiters, lines_of, rows_of

CELLS = 2**14  # read at once; more is slower, for the caches and the garbage collector

_TITLE_ROWS = 200  # above the header, at most
_TITLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 12  # that the delimiter is told from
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


class CsvTable:
    """The header is the row that shows most of the expected names."""

    def __init__(self, path: Path, expected: Collection[str], mapping: RecordingMap) -> None:
        self.path = path
        self._encoding = mapping.encoding
        self._delimiter, self._header_row, self.names = self._header(expected)
        self._spelling = Spelling(mapping.decimal, None if self._delimiter == ";" else ".")
        self._times = Times(self._spelling, mapping.day_first)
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
        return f"{self.path}, row {int(place)}" + (f", column {column}" if column else "")

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        header = f"{self.path}, row {self._header_row}"
        try:
            find = column_finder(self.names, header)
            self._index = {name: find(name) for name in roles}
        except DataError as error:
            if all(map(str.isascii, self.names)):
                raise
            advice = "if the names look garbled, state the file's encoding in the map"
            raise DataError(f"{error}; {advice}, such as encoding: cp1251") from None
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
            return self._times.seconds(cells, self.unit(name))
        return self._spelling.exact(cells) if role == "exact" else self._spelling.numbers(cells)

    def _beginning(self) -> list[str]:
        """The lines among which the header stands."""
        lines, characters = [], 0
        with open_text(self.path, self._encoding) as file:
            for line in itertools.islice(lines_of(file), _TITLE_ROWS):
                lines.append(line)
                if (characters := characters + len(line)) > _TITLE_CHARACTERS:
                    break
        if "\0" in "".join(lines)[: 2**16].rstrip("\0"):
            problem = "is no text; lexci reads CSV, MDF, Minari and RLlib's JSON"
            raise DataError(f"{self.path} {problem}")
        return lines

    def _header(self, expected: Collection[str]) -> tuple[str, int, list[str]]:
        """The delimiter, the header's row, and its names."""
        keys, lines = set(map(folded, expected)), self._beginning()
        best: tuple[tuple[int, int], str, int, list[str]] = ((0, 0), ",", 1, [])
        # Titles and comments can look more like a table than the table does, so the names decide.
        # Spaces come last, since they part the words of any title.
        for delimiter in (*likely_delimiters(lines[-_SAMPLE_ROWS:], ",;\t|"), " "):
            for number, row in self._rows(lines, delimiter):
                names = [cell[: limits.TEXT_CHARACTERS].strip() for cell in row]
                if names:  # NumPy writes the header as a comment
                    names[0] = names[0].lstrip("#\ufeff ")
                texts = [name for name in set(names) if name and not is_value(name)]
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

    def _rows(
        self, lines: Iterable[str], delimiter: str, numeric: Sequence[int] = ()
    ) -> Iterator[tuple[int, list[str]]]:
        """Numbered as a spreadsheet does. `numeric` are the columns that make a line data."""

        def is_data(cells: list[str]) -> bool:
            return len(cells) > max(numeric, default=0) and any(is_value(cells[i]) for i in numeric)

        number = 0
        try:
            for number, row in enumerate(rows_of(lines, delimiter, is_data), start=1):
                yield number, row
        except csv.Error as error:
            raise DataError(f"{self.path}, row {number + 1}: {error}") from None

    def _data(self, numeric: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Rows as wide as the header, with their numbers."""
        width = len(self.names)
        counted = False  # the first column has numbers or times, so a word there is no data
        least = None
        with open_text(self.path, self._encoding) as file:
            for number, row in self._rows(lines_of(file), self._delimiter, numeric):
                if least is None or len(row) != width or row[0][:1] in ("", "#"):
                    text = "".join(row).strip(" \t\xa0\x1a\0")
                    is_comment = text.startswith("#") and not any(map(is_value, row[1:]))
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
        if cells > width and self._delimiter == ",":
            problem += "; decimal commas need semicolons or tabs between the cells"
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
