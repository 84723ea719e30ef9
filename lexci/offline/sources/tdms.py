"""NI's TDMS, as LabVIEW, DAQmx and VeriStand write it."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.errors import UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.offline import logs
from lexci.offline.series import EvenTimes, Series, SeriesTree, as_seconds
from lexci.offline.series_table import read_series
from lexci.offline.source import library, reading
from lexci.offline.table import split_unit

log = logging.getLogger(__name__)

MAP_KEYS: tuple[str, ...] = logs.MAP_KEYS


def claims(path: Path, head: bytes) -> bool:
    return head.startswith((b"TDSm", b"TDSh"))


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    nptdms = library("nptdms", "tdms")
    library("nptdms.log", "tdms").log_manager.set_level(logging.ERROR)  # it prints by itself
    if mapping is None:
        raise UsageError(f"{path} is a TDMS file, so it needs --map")
    # By its name, the library would trust an index file beside it, which may be out of date.
    with reading(path, "TDMS"), path.open("rb") as stream:
        if stream.read(4) == b"TDSh":
            raise UsageError(f"{path} is only the index of a TDMS file; name the .tdms file")
        stream.seek(0)
        file = nptdms.TdmsFile.open(stream)
        if file.file_status.incomplete_final_segment:
            log.warning("%s was not written to its end; lexci reads what it holds", path)
        channels = [channel for group in file.groups() for channel in group.channels()]
        began = min(filter(None, map(_start, channels)), default=0.0)
        series = [_series(channel, began) for channel in channels if len(channel)]
        yield from read_series(SeriesTree(path, series), mapping, began)


def _series(channel: Any, began: float) -> Series:
    about, times = channel.properties, None
    if about.get("wf_increment"):  # a waveform
        first = (_start(channel) or began) - began + about.get("wf_start_offset", 0.0)
        times = EvenTimes(first, about["wf_increment"], len(channel))
    unit = about.get("unit_string") or about.get("NI_UnitDescription")
    unit = str(unit or split_unit(channel.name)[1])
    return Series((channel.group_name, channel.name), channel, unit, times)


def _start(channel: Any) -> float:
    """The Unix time, or 0. A waveform with relative times begins in 1904, LabVIEW's zero."""
    start = channel.properties.get("wf_start_time")
    if not isinstance(start, np.datetime64):
        return 0.0
    return max(0.0, float(as_seconds(np.array(start))))
