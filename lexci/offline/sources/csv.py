"""CSV: any log with a map, and lexci's own export without one."""

import csv
from collections.abc import Iterator
from pathlib import Path

from lexci.config.recording_map import RecordingMap
from lexci.core.errors import UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import cell_text, printable
from lexci.offline import logs, steps
from lexci.offline.csv_table import CsvTable
from lexci.offline.notes import write_note
from lexci.offline.table import NOTE, Table, folded

MAP_KEYS: tuple[str, ...] = (*logs.MAP_KEYS, "decimal", "day_first", "encoding")


def claims(path: Path, head: bytes) -> bool:
    return not path.is_dir()


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    if mapping is not None:
        return logs.Log(CsvTable(path, logs.columns_of(mapping), mapping), mapping).read()
    return read_export(CsvTable(path, steps.ALWAYS, RecordingMap()))


def read_export(table: Table) -> Iterator[tuple[Spec, Upload]]:
    if NOTE not in map(folded, table.names):
        columns = printable(", ".join(table.names), 300)
        raise UsageError(f"{table.path} is no export of lexci, so it needs --map; it has {columns}")
    return steps.read_steps(table)


def write(recorded: steps.Dataset, path: Path) -> None:
    names, uploads = steps.survey(recorded)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*steps.TEXTS, *names, NOTE])
        for upload in uploads:
            episode, columns = upload.episode, steps.columns_of(recorded.spec, upload)
            empty = [""] * len(episode)
            texts = (episode.id, episode.minion, episode.kind)
            cells = [[cell_text(text)] * len(episode) for text in texts]
            cells += [columns[name].tolist() if name in columns else empty for name in names]
            cells.append([write_note(recorded.spec, upload), *empty[1:]])
            writer.writerows(zip(*cells, strict=True))
