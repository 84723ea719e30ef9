"""A run's log.csv and validation.csv, at a length that a browser can draw."""

from pathlib import Path

import numpy as np

from lexci.core.arrays import Array
from lexci.storage.tables import Columns, read_table

POINTS = 500
_AXES = ("steps", "updates", "wall_seconds", "bench_hours")


def read_columns(path: Path, live: bool) -> Columns:
    columns = read_table(path, live)
    if "bench_hours" in columns:
        columns["bench_hours"] = _evened(columns["bench_hours"])
    return columns


def _evened(hours: Array) -> Array:
    """Minions report their time twice a second, and a simulator writes many rows in between."""
    if not len(changes := np.flatnonzero(np.diff(hours, prepend=0) > 0)):
        return hours
    evened: Array = np.interp(np.arange(len(hours)), [-1, *changes], [0, *hours[changes]])
    return evened


def by_scoring(rounds: Columns, newest: int) -> list[Columns]:
    """The rounds of each scoring that has any. The last is the newest, which may have none yet."""
    count = len(next(iter(rounds.values()), ()))
    numbers = np.nan_to_num(rounds.get("scoring", np.ones(count)), nan=1)
    return [
        {name: values[numbers == number] for name, values in rounds.items()}
        for number in sorted({*numbers.tolist(), newest})
    ]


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
