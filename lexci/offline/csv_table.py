"""A CSV file as people save it."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from lexci.config.recording_map import RecordingMap
from lexci.core.decoding import open_text
from lexci.core.errors import DataError
from lexci.offline.cell_table import NO_HEADER, TITLE_ROWS, CellTable, Header, Row, best_header
from lexci.offline.spelling import Spelling, is_value
from lexci.offline.table import folded
from lexci.storage.delimited import likely_delimiters, lines_of, rows_of

_TITLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 12  # that the delimiter is told from


class CsvTable(CellTable):
    """The header is the row that shows most of the expected names."""

    def __init__(self, path: Path, expected: Collection[str], mapping: RecordingMap) -> None:
        self.path = path
        self._encoding = mapping.encoding
        self._delimiter, header = self._header(expected)
        spelling = Spelling(mapping.decimal, None if self._delimiter == ";" else ".")
        super().__init__(path, str(path), header, spelling, mapping.day_first)
        if self._delimiter == ",":
            self._why_too_wide = "; decimal commas need semicolons or tabs between the cells"

    def _columns(self, names: Iterable[str]) -> dict[str, int]:
        try:
            return super()._columns(names)
        except DataError as error:
            if all(map(str.isascii, self.names)):
                raise
            advice = "if the names look garbled, state the file's encoding in the map"
            raise DataError(f"{error}; {advice}, such as encoding: cp1251") from None

    def _all_rows(self, numeric: Sequence[int]) -> Iterator[Row]:
        with open_text(self.path, self._encoding) as file:
            yield from self._rows(lines_of(file), self._delimiter, numeric)

    def _beginning(self) -> list[str]:
        """The lines among which the header stands."""
        lines, characters = [], 0
        with open_text(self.path, self._encoding) as file:
            for line in itertools.islice(lines_of(file), TITLE_ROWS):
                lines.append(line)
                if (characters := characters + len(line)) > _TITLE_CHARACTERS:
                    break
        if "\0" in "".join(lines)[: 2**16].rstrip("\0"):
            problem = "is no text; lexci reads CSV, xlsx, MDF, MAT, TDMS, Minari and RLlib's JSON"
            raise DataError(f"{self.path} {problem}")
        return lines

    def _header(self, expected: Collection[str]) -> tuple[str, Header]:
        """With the delimiter under which it shows."""
        keys, lines = set(map(folded, expected)), self._beginning()
        best = ",", NO_HEADER
        # Titles and comments can look more like a table than the table does, so the names decide.
        # Spaces come last, since they part the words of any title.
        for delimiter in (*likely_delimiters(lines[-_SAMPLE_ROWS:], ",;\t|"), " "):
            header = best_header(self._rows(lines, delimiter), keys)
            if (header._replace(words=0) if delimiter == " " else header).beats(best[1]):
                best = delimiter, header
            if header.found == len(keys):
                break
        return best

    def _rows(
        self, lines: Iterable[str], delimiter: str, numeric: Sequence[int] = ()
    ) -> Iterator[Row]:
        """Numbered as a spreadsheet does. `numeric` are the columns that make a line data."""

        def is_data(cells: list[str]) -> bool:
            return len(cells) > max(numeric, default=0) and any(is_value(cells[i]) for i in numeric)

        number = 0
        try:
            for number, row in enumerate(rows_of(lines, delimiter, is_data), start=1):
                yield number, row
        except csv.Error as error:
            raise DataError(f"{self.path}, row {number + 1}: {error}") from None
