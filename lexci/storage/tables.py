"""Reads a run's log.csv and validation.csv."""

import csv
import math
from pathlib import Path

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import encoding_of

Columns = dict[str, Array]


def read_table(path: Path, live: bool) -> Columns:
    """NaN for an empty cell. A row that is cut short, or still being written, is left out."""
    data = path.read_bytes() if path.exists() else b""
    lines = data.decode(encoding_of(data), "replace").splitlines(keepends=True)
    if live and lines and not lines[-1].endswith("\n"):
        lines.pop()
    if not (lines := [line for line in lines if line.strip()]):
        return {}
    separator = max(",;\t", key=lines[0].count)  # a spreadsheet may have saved it
    try:
        header, *rows = csv.reader(lines, delimiter=separator)
    except csv.Error as error:
        raise DataError(f"{path.name} is damaged: {error}") from None
    if rows and not {"steps", "return_mean"} <= set(header := [name.strip() for name in header]):
        raise DataError(f"{path.name} does not begin with lexci's column names")
    width = len(header)
    point = "." if separator == "," else ","

    def number(cell: str) -> float:
        try:
            return float(cell.replace(point, ".")) if cell.strip() else math.nan
        except ValueError:
            raise DataError(f"{path.name} has {cell!r:.40}, which is no plain number") from None

    numbers = [[number(cell) for cell in row[:width]] for row in rows if len(row) >= width]
    table = np.array(numbers).reshape(-1, width)
    return dict(zip(header, table[np.isfinite(table[:, 0])].T, strict=True))
