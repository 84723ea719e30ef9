"""Workbooks: any log with a map, and lexci's own CSV export, saved as one, without."""

from collections.abc import Iterator
from pathlib import Path

from lexci.config.recording_map import RecordingMap
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.offline import logs, steps
from lexci.offline.sheet_table import is_workbook, sheet_tables
from lexci.offline.sources.csv import read_export

MAP_KEYS: tuple[str, ...] = (*logs.MAP_KEYS, "decimal", "day_first", "sheets")


def claims(path: Path, head: bytes) -> bool:
    return is_workbook(head)


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    if mapping is None:
        for table in sheet_tables(path, steps.ALWAYS, RecordingMap(), "keep only one of them"):
            yield from read_export(table)
        return
    advice = "list those to import in the map, under sheets"
    for table in sheet_tables(path, logs.columns_of(mapping), mapping, advice):
        yield from logs.Log(table, mapping).read()
