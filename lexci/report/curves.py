"""A run's log.csv and validation.csv, at a length that a browser can draw."""

import csv
import math
from pathlib import Path

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import encoding_of

Columns = dict[str, Array]

POINTS = 500
_AXES = ("steps", "updates", "wall_seconds", "bench_hours")


def read_columns(path: Path, live: bool) -> Columns:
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
    columns = dict(zip(header, table[np.isfinite(table[:, 0])].T, strict=True))
    if "bench_hours" in columns:
        columns["bench_hours"] = _evened(columns["bench_hours"])
    return columns


def _evened(hours: Array) -> Array:
    """Minions report their time twice a second, and a simulator writes many rows in between."""
    if not len(changes := np.flatnonzero(np.diff(hours, prepend=0) > 0)):
        return hours
    evened: Array = np.interp(np.arange(len(hours)), [-1, *changes], [0, *hours[changes]])
    return evened


def thinned(columns: Columns) -> Columns:
    """Neighbouring rows become one. It has their mean, but the extremes of their extremes."""
    columns = {name: values for name, values in columns.items() if np.isfinite(values).any()}
    if (count := len(next(iter(columns.values()), ()))) <= POINTS:
        return columns
    starts = np.linspace(0, count, POINTS, endpoint=False).astype(int)

    def merged(name: str, values: Array) -> Array:
        if name in _AXES:
            last: Array = values[np.append(starts[1:], count) - 1]
            return last
        if name.endswith(("_min", "_max")):
            extreme = np.fmin if name.endswith("_min") else np.fmax
            return np.asarray(extreme.reduceat(values, starts))
        known = np.isfinite(values)
        sums, counts = (np.add.reduceat(v, starts) for v in (np.where(known, values, 0), known * 1))
        return np.asarray(np.where(counts, sums / np.maximum(counts, 1), np.nan))

    return {name: merged(name, values) for name, values in columns.items()}
