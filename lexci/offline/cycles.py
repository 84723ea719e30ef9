"""Reads a drive cycle: a reference from a column of a CSV file or a workbook."""

from pathlib import Path

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.config.task import Profile
from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.text import same_unit
from lexci.offline.csv_table import CsvTable
from lexci.offline.sheet_table import is_workbook, sheet_tables
from lexci.offline.table import Role, Table, joined, require

_ROUNDING = 1e-6  # of a step


def read_cycle(profile: Profile, period: float | None, unit: str = "") -> Array:
    """Its value at each step. A profile with a column of times needs the period."""
    assert profile.file is not None and profile.column is not None
    path, column, time = Path(profile.file), profile.column, profile.time
    if column == time:
        raise DataError(f"{column} cannot be both its column and its time")
    roles: dict[str, Role] = {column: "measured"}
    if time:
        roles[time] = "time"
    try:
        table = _table(path, roles, RecordingMap.model_construct(encoding=profile.encoding))
        parts = list(table.read(roles))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    if not parts:
        raise DataError(f"{path} has no rows below its header")
    if not same_unit(table.unit(column), unit):
        raise DataError(f"{path} has {column} in {table.unit(column)}, and the signal is in {unit}")
    rows = joined(parts)
    for name, values in rows.columns.items():
        require(table, rows.places, [name], np.isfinite(values), "the cell needs a finite value")
    if not time:
        return rows.columns[column]
    assert period is not None
    seconds = rows.columns[time] - rows.columns[time][0]
    require(table, rows.places[1:], [time], np.diff(seconds)[:, None] >= 0, "the time goes back")
    if (steps := seconds[-1] / period + _ROUNDING) > limits.EPISODE_STEPS:
        raise DataError(f"{path} lasts {steps:,.0f} steps; the limit is {limits.EPISODE_STEPS:,}")
    # Two rows with the same time make a jump, and the step at that time has the later value.
    times = np.arange(int(steps) + 1) * period
    nearest = np.minimum(np.searchsorted(seconds, times - _ROUNDING * period), len(seconds) - 1)
    times = np.where(seconds[nearest] - times < _ROUNDING * period, seconds[nearest], times)
    return np.asarray(np.interp(times, seconds, rows.columns[column]))


def _table(path: Path, names: dict[str, Role], mapping: RecordingMap) -> Table:
    with path.open("rb") as file:
        if is_workbook(file.read(8)):
            return next(sheet_tables(path, names, mapping, "keep only one of them in the file"))
    return CsvTable(path, names, mapping)
