"""The sheets of a workbook, read like CSV files."""

import itertools
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from lexci.config.recording_map import RecordingMap
from lexci.core.errors import DataError
from lexci.core.text import printable
from lexci.offline.cell_table import NO_HEADER, TITLE_ROWS, CellTable, Header, Row, best_header
from lexci.offline.source import library, reading
from lexci.offline.spelling import Spelling
from lexci.offline.table import find_column, folded

log = logging.getLogger(__name__)


def is_workbook(head: bytes) -> bool:
    """A zip archive, or the container of xls and of workbooks with a password."""
    return head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def sheet_tables(
    path: Path, expected: Collection[str], mapping: RecordingMap, if_several: str
) -> Iterator["SheetTable"]:
    """The map's sheets, or else the visible one whose header shows most of the expected names."""
    calamine, keys = library("python_calamine", "xlsx"), set(map(folded, expected))
    with (
        reading(path, "a workbook"),
        path.open("rb") as file,  # by its name, the library would go by the suffix
        calamine.CalamineWorkbook.from_filelike(file) as book,
    ):
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]

        def opened(name: str) -> tuple[Any, Header]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            return sheet, best_header(itertools.islice(_rows(sheet), TITLE_ROWS), keys)

        if mapping.sheets:
            chosen = [names[find_column(n, names, str(path), "sheet")] for n in mapping.sheets]
            yield from (SheetTable(path, *opened(n), mapping) for n in dict.fromkeys(chosen))
            return
        best, whole = (None, NO_HEADER), []
        for name in (s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible):
            sheet, header = opened(name)
            best = (sheet, header) if header.beats(best[1]) else best
            whole += [name] * (header.found == len(keys))
        if len(whole) > 1:
            which = printable(", ".join(whole), 300)
            raise DataError(f"{path}: the sheets {which} all have these columns; {if_several}")
        yield SheetTable(path, *best, mapping)


class SheetTable(CellTable):
    _comment = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # and not a formula's error, like #DIV/0!

    def __init__(self, path: Path, sheet: Any, header: Header, mapping: RecordingMap) -> None:
        title = str(path) if sheet is None else f"{path}, sheet {printable(sheet.name)}"
        super().__init__(path, title, header, Spelling(mapping.decimal, None), mapping.day_first)
        self._sheet = sheet

    def _all_rows(self, numeric: Sequence[int]) -> Iterator[Row]:
        return _rows(self._sheet)

    def _columns(self, names: Iterable[str]) -> dict[str, int]:
        columns = super()._columns(names)
        empty = set(columns.values())
        for _, row in itertools.islice(_rows(self._sheet), self._header_row + 1, None):
            if not (empty := {index for index in empty if not row[index]}):
                return columns
        if self._sheet.end[0] > self._header_row:
            for index in sorted(empty):
                log.warning(
                    "%s: the column %s is empty. If it has formulas that were never calculated, "
                    "open the file in a spreadsheet program and save it",
                    self._title,
                    printable(self.names[index]),
                )
        return columns


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is not None:  # an empty sheet has none
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True), start=1):
            yield number, list(map(_text, row))


def _text(cell: Any) -> str:
    """A number gets no decimal mark, so that it fits with any that text in other cells has."""
    if isinstance(cell, float):
        whole, _, rest = repr(cell).partition(".")
        if rest in ("", "0"):
            return whole
        digits, _, exponent = rest.partition("e")
        return f"{whole}{digits}e{int(exponent or 0) - len(digits)}"
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, date) and not isinstance(cell, datetime):  # how midnight comes
        cell = datetime.combine(cell, time())
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value
