"""Reads a run's log.csv and validation.csv."""

import csv
import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.decoding import open_text
from lexci.core.errors import DataError
from lexci.storage.delimited import likely_delimiters, lines_of, rows_of

Columns = dict[str, Array]


def read_table(path: Path, live: bool) -> Columns:
    """NaN for an empty cell. A row that is cut short, or still being written, is left out."""
    if not path.exists():
        return {}
    with open_text(path) as file:
        lines = (line for line in lines_of(file) if line.strip())
        if live:
            lines = (line for line in lines if _is_finished(line))
        if (first := next(lines, None)) is None:
            return {}
        separator = likely_delimiters([first], ",;\t")[0]  # a spreadsheet may have saved it
        try:
            return _columns(path, rows_of(chain([first], lines), separator), separator)
        except csv.Error as error:
            raise DataError(f"{path.name} is damaged: {error}") from None


def _is_finished(line: str) -> bool:
    """One past the limit counts too, so that it is refused."""
    return line.endswith(("\n", "\r")) or len(line) > limits.CSV_ROW_CHARACTERS


def _columns(path: Path, rows: Iterator[list[str]], separator: str) -> Columns:
    header, first = [name.strip() for name in next(rows)], list(islice(rows, 1))
    if first and not {"steps", "return_mean"} <= set(header):
        raise DataError(f"{path.name} does not begin with lexci's column names")
    width = len(header)
    point = "." if separator == "," else ","

    def number(cell: str) -> float:
        try:
            return float(cell.replace(point, ".")) if cell.strip() else math.nan
        except ValueError:
            raise DataError(f"{path.name} has {cell!r:.40}, which is no plain number") from None

    cells = (cell for row in chain(first, rows) if len(row) >= width for cell in row[:width])
    table = np.fromiter(map(number, cells), np.float64).reshape(-1, width)
    return dict(zip(header, table[np.isfinite(table[:, 0])].T, strict=True))
