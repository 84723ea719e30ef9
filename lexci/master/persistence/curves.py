"""The observers that write a run's curves: log.csv, validation.csv and TensorBoard."""

import csv
import io
import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from lexci.core.status import CurvePoint
from lexci.master.observers import Outcome
from lexci.master.scheduling.progress import Progress
from lexci.storage.delimited import as_csv
from lexci.storage.files import write_atomically

_POINTS = 400  # kept in memory for the live view
_EVENTS = "events.out.tfevents.{:09d}.lexci"  # one for each process, numbered in order


class Table:
    """A CSV file of numbers whose first column counts its rows."""

    def __init__(self, run_folder: Path, kind: str, axis: str) -> None:
        self.title = f"the {kind} log"
        self._path = run_folder / ("log.csv" if kind == "training" else "validation.csv")
        self._kind, self._axis = kind, axis
        self.curve: list[CurvePoint] = []
        self._stride = 1
        self._count = 0
        self._columns: list[str] = []
        self._scoring = 1  # the curve shows only scores that can be compared

    def observe(self, outcome: Outcome) -> None:
        if outcome.kind != self._kind:
            return
        row = outcome.row
        if (scoring := int(row.get("scoring") or 1)) != self._scoring:
            self.curve, self._stride, self._count, self._scoring = [], 1, 0, scoring
        self._plot(row[self._axis], row["return_mean"])
        cells = {name: f"{v:.10g}" if isinstance(v, float) else v for name, v in row.items()}
        if _size(self._path) and cells.keys() <= set(self._columns):
            _append(self._path, as_csv([map(cells.get, self._columns)]))
            return
        # The first row, or one with columns that the run did not have before it was resumed.
        lines = self._text().splitlines() if _size(self._path) else []
        earlier = csv.DictReader(lines)
        columns = list(dict.fromkeys([*(earlier.fieldnames or []), *cells]))
        rows = (map(each.get, columns) for each in (*earlier, cells))
        write_atomically(self._path, as_csv([columns, *rows]))
        self._columns = columns

    def begin(self, progress: Progress) -> None:
        """Remove the rows that will come again, and anything torn."""
        keep = progress.cycles
        if self._kind == "validation":
            keep, self._scoring = progress.validation_rounds, progress.scoring
        if not self._path.exists():
            return
        text = self._text()
        header, *lines = text.splitlines(keepends=True) or [""]
        kept = [header]
        for line in lines:
            try:
                row = next(csv.DictReader([header, line]))
                if line.endswith("\n") and int(next(iter(row.values()))) <= keep:
                    score = float(cell) if (cell := row["return_mean"]) else None
                    if int(row.get("scoring") or 1) == self._scoring:
                        self._plot(int(row[self._axis]), score)
                    kept.append(line)
            except (ValueError, KeyError, TypeError, StopIteration, csv.Error):
                continue
        if len(kept) == 1 and lines and keep:
            # A spreadsheet has saved it in another dialect. It stays, beside a new file.
            os.replace(self._path, self._path.with_suffix(f".{time.time_ns()}.csv"))
        elif (whole := "".join(kept if kept[1:] else [])) != text:
            write_atomically(self._path, whole.encode())

    def _text(self) -> str:
        return self._path.read_text("utf-8-sig", "replace")

    def _plot(self, steps: float | None, value: float | None) -> None:
        if steps is None or value is None:
            return
        # The newest point always shows; the older ones are thinned out.
        older = self.curve if (self._count - 1) % self._stride == 0 else self.curve[:-1]
        if len(older) >= _POINTS:
            older, self._stride = older[::2], 2 * self._stride
        self._count += 1
        self.curve = [*older, CurvePoint(int(steps), value)]


class TensorBoard:
    """A mark is a file's number and a size that it has had."""

    title = "TensorBoard's log"

    def __init__(self, run_folder: Path, axis: str, at: int, mark: list[int] | None) -> None:
        """The place on the axis and the mark are those of the checkpoint that the run has."""
        self._folder = folder = run_folder / "tensorboard"
        self._axis, self._mark = axis, mark or [0, 0]
        numbers = (path.name.split(".")[3] for path in folder.glob("events.out.tfevents.*.lexci"))
        self._older = [int(number) for number in numbers if number.isdecimal()]
        self._number = max(self._older, default=0) + 1
        # START makes a TensorBoard that is running forget what it has read past this step.
        start = Event(step=at + 1, session_log=SessionLog(status=SessionLog.START))
        self._opening = [Event(file_version="brain.Event:2"), start]

    def mark(self) -> list[int]:
        return [self._number, _size(self._path(self._number))]

    def begin(self, progress: Progress) -> None:
        """Remove what was written after the mark, since it will be written again."""
        last, size = self._mark
        for number in self._older:
            if number > last:
                self._path(number).unlink(missing_ok=True)
            elif number == last and _size(self._path(number)) > size:
                os.truncate(self._path(number), size)
        self._append()

    def observe(self, outcome: Outcome) -> None:
        values = [
            Summary.Value(tag=f"{outcome.kind}/{name}", simple_value=value)
            for name, value in outcome.row.items()
            if value is not None and name not in ("steps", self._axis)
        ]
        self._append(Event(step=outcome.row[self._axis], summary=Summary(value=values)))

    def _append(self, *events: Event) -> None:
        buffer = io.BytesIO()
        for event in (*self._opening, *events):
            event.wall_time = time.time()
            RecordWriter(buffer).write(event.SerializeToString())
        if self._opening:
            self._folder.mkdir(exist_ok=True)
        _append(self._path(self._number), buffer.getvalue())
        self._opening = []

    def _path(self, number: int) -> Path:
        return self._folder / _EVENTS.format(number)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _append(path: Path, data: bytes) -> None:
    """All of it or nothing: half a row would spoil the next, and half an event all later ones."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise
