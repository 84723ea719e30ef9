"""MATLAB's MAT files, as MATLAB, Simulink and ControlDesk save them."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from lexci.config.recording_map import RecordingMap
from lexci.core.errors import UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.offline import logs
from lexci.offline.mat_variables import Variables
from lexci.offline.series import SeriesTree
from lexci.offline.series_table import read_series
from lexci.offline.source import library, reading

MAP_KEYS: tuple[str, ...] = logs.MAP_KEYS

_SAVE_INSTEAD = (
    "load it in MATLAB and save the signals as arrays, as in "
    "t = ts.Time; flow = ts.Data; save('log.mat', 't', 'flow'), "
    "or have Simulink log in the format Structure With Time"
)


def claims(path: Path, head: bytes) -> bool:
    """Version 4 has no mark of its own, and Octave's default is text."""
    marked = head[124:128] in (b"\0\1IM", b"\0\2IM", b"\1\0MI", b"\2\0MI")
    return marked or (path.suffix.lower() == ".mat" and path.is_file())


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    matio = library("matio", "mat")
    if mapping is None:
        raise UsageError(f"{path} is a MAT file, so it needs --map")
    advice = f"; if it is whole, {_SAVE_INSTEAD}. In Octave, save with -v7"
    with reading(path, "a MAT file", advice), warnings.catch_warnings(action="ignore"):
        variables = Variables(matio.load_from_mat(str(path), add_table_attrs=True))
    note = ""
    if variables.unread:
        unread = printable(", ".join(variables.unread), 300)
        note = f", and lexci cannot read {unread}. If the signal is there, {_SAVE_INSTEAD}"
    return read_series(SeriesTree(path, variables.series, note), mapping)
