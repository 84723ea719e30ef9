"""ASAM MDF: any measurement with a map, and lexci's own export without one."""

import gc
import io
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.errors import DataError, UsageError, describe
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.offline import logs, steps
from lexci.offline.channel_table import RECORDS, read_channels
from lexci.offline.mdf_channels import MdfChannels
from lexci.offline.notes import write_note
from lexci.offline.source import library, reading
from lexci.offline.table import NOTE, Role, Rows

MAP_KEYS: tuple[str, ...] = tuple(key for key in logs.MAP_KEYS if key != "time")

_UNFINALISED = slice(60, 62)  # the flags that say what a logger has left undone
_CELLS = 2**24  # of an export, read at once
_NOTES = f"{NOTE}.txt"  # an attachment with a line for each episode: its first record, its note


def claims(path: Path, head: bytes) -> bool:
    return head.startswith((b"MDF     ", b"UnFinMF "))


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    asammdf = library("asammdf", "mdf")
    logging.getLogger("asammdf").disabled = True  # it prints tracebacks, and raises as well
    with reading(path, "MDF"), _finishable(path) as file, _open(asammdf, path, file) as mdf:
        if mapping is None:
            yield from steps.read_steps(_Export(path, mdf))
            return
        logs.columns_of(mapping)  # refuses a map without observations or actions
        if mapping.period is None:
            raise mapping.error("period", "is missing; MDF needs the seconds of a step")
        find, began = MdfChannels(path, mdf).open, mdf.header.start_time.timestamp()
        yield from read_channels(path, find, began, mapping, mapping.period)


@contextmanager
def _finishable(path: Path) -> Iterator[IO[bytes]]:
    """The file, or a copy if it is unfinalised: asammdf finalises it by writing to it."""
    with path.open("rb") as file:
        if not any(file.read(_UNFINALISED.stop)[_UNFINALISED]):
            yield file
            return
        file.seek(0)
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy


def _open(asammdf: Any, path: Path, file: IO[bytes]) -> Any:
    try:
        return asammdf.MDF(file)
    except Exception as error:
        problem = describe(error)
        # The half-built reader fails again when it is collected, which would print a traceback.
        hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    gc.collect()
    sys.unraisablehook = hook
    raise DataError(f"{path} cannot be read as MDF: {problem}")


class _Export:
    """One group with a record for each step."""

    def __init__(self, path: Path, mdf: Any) -> None:
        attached = [attachment.file_name for attachment in getattr(mdf, "attachments", ())]
        if _NOTES not in attached:
            raise UsageError(f"{path} is no export of lexci, so it needs --map")
        self.path, self._mdf = path, mdf
        self._notes = io.BytesIO(mdf.extract_attachment(attached.index(_NOTES))[0])
        self.names = [*(channel.name for channel in mdf.groups[0].channels), NOTE]

    def unit(self, name: str) -> str:
        return ""  # the notes have them

    def where(self, place: float, name: str) -> str:
        return f"{self.path}, record {int(place)}, channel {name}"

    def read(self, roles: Mapping[str, Role]) -> Iterator[Rows]:
        records = self._mdf.groups[0].channel_group.cycles_nr
        lines = (line.decode().partition(" ") for line in self._notes)
        line = next(lines, None)
        wanted = {name: (None, 0, at) for at, name in enumerate(self.names[:-1]) if name in roles}
        count = min(RECORDS, max(1, _CELLS // len(self.names)))
        for start in range(0, records, count):
            places = np.arange(start, min(start + count, records))
            # All at once: each call goes through the records, and an image has many channels.
            signals = self._mdf.select(
                list(wanted.values()), record_offset=start, record_count=count, copy_master=False
            )
            columns = {name: np.array(s.samples) for name, s in zip(wanted, signals, strict=True)}
            columns[NOTE] = np.full(len(places), "", object)
            while line and int(line[0]) <= places[-1]:
                columns[NOTE][int(line[0]) - start] = line[2]
                line = next(lines, None)
            yield Rows(places, columns)


def write(recorded: steps.Dataset, path: Path) -> None:
    """Time counts the steps' periods, with no pause between episodes."""
    asammdf, spec = library("asammdf", "mdf"), recorded.spec
    (dtypes, uploads), units = steps.survey(recorded), steps.units_of(spec)
    notes, records = io.StringIO(), 0
    with asammdf.MDF(version="4.10", temporary_folder=path.parent) as mdf:
        for upload in uploads:
            count, found = len(upload.episode), steps.columns_of(spec, upload)
            times = (records + np.arange(count)) * (spec.period or 1.0)
            columns = {
                name: found.get(name, np.full(count, np.nan if dtype.kind == "f" else 0)).astype(
                    np.float32 if dtype == np.float16 else dtype
                )
                for name, dtype in dtypes.items()
            }
            if records:
                mdf.extend(0, [(values, None) for values in (times, *columns.values())])
            else:
                signals = [
                    asammdf.Signal(values, times, name=name, unit=units.get(name, ""))
                    for name, values in columns.items()
                ]
                mdf.append(signals, acq_name="steps", common_timebase=True)
            notes.write(f"{records} {write_note(spec, upload)}\n")
            records += count
        mdf.attach(notes.getvalue().encode(), _NOTES, mime="text/plain")
        mdf.save(path.with_name("draft.mf4"), overwrite=True).rename(path)  # it sets the suffix
