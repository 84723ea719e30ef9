"""A sweep's folder: its plan, its points and their runs."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lexci.config import yaml_reader
from lexci.config.loader import Draft, dump_config, load_stored_config
from lexci.config.source import Source
from lexci.core.errors import UsageError
from lexci.core.text import as_text, printable
from lexci.fleet.sweep.plan import Plan, Point
from lexci.fleet.sweep.scores import Criterion, Curve, Record
from lexci.storage.files import write_atomically
from lexci.storage.run_files import CONFIG_FILE, read_summary
from lexci.storage.tables import read_table

FORMAT_VERSION = 1
SWEEP_FILE = "sweep.json"

_GOALS = ("validation_return", "validation_success_rate")


@dataclass(frozen=True)
class PointFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / CONFIG_FILE

    def run(self, seed: int) -> Path:
        return self.path / f"seed-{seed}"

    def record(self, criterion: Criterion) -> Record:
        stopped = self._note("stopped") if criterion.checks else ""
        curves = tuple(self.curve(seed, criterion.axis) for seed in criterion.seeds)
        return Record(curves, int(stopped) if stopped.isdecimal() else None, self.failure())

    def curve(self, seed: int, axis: str) -> Curve:
        # The summary first, since the table is whole by the time that it says so.
        summary = self.summary(seed)
        finished = summary.get("status") == "finished"
        table = read_table(self.run(seed) / "validation.csv", live=not finished)
        steps, returns, trips = (table.get(name, ()) for name in (axis, "return_mean", "trips"))
        return Curve(
            tuple(map(int, steps)),
            tuple(map(float, returns)),
            tuple(map(int, trips)),
            finished,
            finished and summary.get("stop_reason") in _GOALS,
        )

    def summary(self, seed: int) -> dict[str, Any]:
        return read_summary(self.run(seed))

    def failure(self) -> str:
        return printable(self._note("failed"))

    def mark_failed(self, why: str) -> None:
        # Not through a draft file, for which two seeds that fail together would compete.
        (self.path / "failed.txt").write_text(why + "\n", "utf-8")

    def mark_stopped(self, steps: int) -> None:
        write_atomically(self.path / "stopped.txt", f"{steps}\n".encode())

    def _note(self, name: str) -> str:
        with contextlib.suppress(FileNotFoundError):
            return (self.path / f"{name}.txt").read_text("utf-8-sig", "replace").strip()
        return ""


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.path / SWEEP_FILE)  # noqa: PTH113 (calm about an overlong name)

    def point(self, number: int) -> PointFolder:
        return PointFolder(self.path / f"point-{number:03d}")

    def records(self, plan: Plan) -> dict[int, Record]:
        return {p.number: self.point(p.number).record(plan.criterion) for p in plan.points}

    def read_draft(self) -> Draft:
        path = self.path / SWEEP_FILE
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise UsageError(f"{self.path} has sweep format {fields['format']}; upgrade lexci")
            data, _ = yaml_reader.parse(fields["config"], lambda _: str(path))
            return Draft(dict(data), Source(str(path)), Path(fields["folder"]))
        except (ValueError, KeyError, TypeError, AttributeError):
            advice = "resume with the sweep's config and --run-dir"
            raise UsageError(f"{path} is damaged; {advice}") from None

    def with_own_defaults(self, draft: Draft) -> Draft:
        """A sweep keeps the defaults that it began with."""
        first = self.point(1).config
        return draft.under(load_stored_config(first).defaults_version) if first.exists() else draft

    def require_fit(self, plan: Plan) -> None:
        """A plan may add points to those that are here, but must neither change nor drop one."""
        if self.point(len(plan.points) + 1).config.exists():
            raise plan.config.error("sweep", f"has fewer points than {self.path}; set it back")
        for point in plan.points:
            if (path := self.point(point.number).config).exists():
                _require_same(
                    point, load_stored_config(path).model_dump(), point.config.model_dump()
                )

    def write(self, plan: Plan) -> None:
        fields = {
            "format": FORMAT_VERSION,
            "folder": str(plan.draft.folder.resolve()),
            "config": yaml_reader.dump(plan.draft.data),  # JSON has no numbers as keys
        }
        write_atomically(self.path / SWEEP_FILE, json.dumps(fields).encode() + b"\n")
        for point in plan.points:
            folder = self.point(point.number)
            folder.path.mkdir(exist_ok=True)
            (folder.path / "failed.txt").unlink(missing_ok=True)  # its cause may be put right
            if not folder.config.exists():
                write_atomically(folder.config, dump_config(point.config).encode())


def _require_same(point: Point, old: Any, new: Any, key: str = "") -> None:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            _require_same(point, old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new and repr(old) != repr(new):  # NaN differs from itself
        problem = f"is {as_text(new)} at point {point.number}, which has had {as_text(old)}"
        raise point.config.error(key, f"{problem}; set it back, or start a new sweep")
