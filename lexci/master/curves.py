"""Writes a run's curves: log.csv, validation.csv and TensorBoard."""

import contextlib
import csv
import io
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from lexci.core.status import CurvePoint
from lexci.master.progress import Progress
from lexci.storage.files import write_atomically

log = logging.getLogger(__name__)

Row = Mapping[str, float | None]

_POINTS = 400  # kept in memory for the live view
_EVENTS = "events.out.tfevents.{:09d}.lexci"  # one for each process, numbered in order


class Table:
    """A CSV file of numbers whose first column counts its rows."""

    def __init__(self, path: Path, axis: str = "steps") -> None:
        self._path = path
        self._axis = axis
        self.curve: list[CurvePoint] = []
        self._stride = 1
        self._count = 0
        self._columns: list[str] = []

    def append(self, row: Row) -> None:
        self._plot(row[self._axis], row["return_mean"])
        cells = {name: f"{v:.10g}" if isinstance(v, float) else v for name, v in row.items()}
        if _size(self._path) and cells.keys() <= set(self._columns):
            _append(self._path, _as_csv(self._columns, [cells], header=False))
            return
        # The first row, or one with columns that the run did not have before it was resumed.
        lines = self._text().splitlines() if _size(self._path) else []
        earlier = csv.DictReader(lines)
        columns = list(dict.fromkeys([*(earlier.fieldnames or []), *cells]))
        write_atomically(self._path, _as_csv(columns, [*earlier, cells], header=True))
        self._columns = columns

    def cut(self, keep: int) -> None:
        """Remove the rows after the first `keep`, and anything torn."""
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


class Events:
    """TensorBoard's files. A mark is a file's number and a size that it has had."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._folder = folder
        numbers = (path.name.split(".")[3] for path in folder.glob("events.out.tfevents.*.lexci"))
        self._older = [int(number) for number in numbers if number.isdecimal()]
        self._number = max(self._older, default=0) + 1
        # START makes a TensorBoard that is running forget what it has read past this step.
        start = Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._opening = [Event(file_version="brain.Event:2"), start]

    def mark(self) -> list[int]:
        return [self._number, _size(self._path(self._number))]

    def cut(self, mark: list[int] | None) -> None:
        """Remove what was written after the mark, since it will be written again."""
        last, size = mark or (0, 0)
        for number in self._older:
            if number > last:
                self._path(number).unlink(missing_ok=True)
            elif number == last and _size(self._path(number)) > size:
                os.truncate(self._path(number), size)

    def append(self, *events: Event) -> None:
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


class Curves:
    """A disk that refuses these files costs their rows, never the run."""

    def __init__(
        self, folder: Path, progress: Progress, mark: list[int] | None, updates: int | None = None
    ) -> None:
        """The counters and the mark are those of the checkpoint that the run continues from.

        A run that takes no steps gives its `updates`, and the curves run along those.
        """
        self._axis = "steps" if updates is None else "updates"
        self.training = Table(folder / "log.csv", self._axis)
        self.validation = Table(folder / "validation.csv", self._axis)
        self._events = Events(folder / "tensorboard", updates or progress.steps)
        self._warned: set[str] = set()
        with self.trying("the training log"):
            self.training.cut(progress.cycles)
        with self.trying("the validation log"):
            self.validation.cut(progress.validation_rounds)
        with self.trying("TensorBoard's log"):
            self._events.cut(mark)
            self._events.append()

    def mark(self) -> list[int]:
        return self._events.mark()

    def add(self, table: Table, row: Row) -> None:
        group = "training" if table is self.training else "validation"
        values = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for name, value in row.items()
            if value is not None and name not in ("steps", self._axis)
        ]
        with self.trying(f"the {group} log"):
            table.append(row)
        with self.trying("TensorBoard's log"):
            self._events.append(Event(step=row[self._axis], summary=Summary(value=values)))

    @contextlib.contextmanager
    def trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if what not in self._warned:
                log.warning("cannot write %s: %s", what, error.strerror)
            self._warned.add(what)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _as_csv(columns: list[str], rows: Iterable[Mapping[str, object]], header: bool) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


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
