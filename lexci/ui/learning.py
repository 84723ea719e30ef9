"""The page's learning curves, and the control metrics of each round."""

import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lexci.core.errors import DataError
from lexci.report.curves import by_scoring, read_columns, thinned
from lexci.report.scorecard import metric_rows
from lexci.storage.run_files import read_summary
from lexci.storage.tables import Columns
from lexci.task.comparison import result_of
from lexci.task.metrics import Metrics
from lexci.task.traces import trace_of
from lexci.ui.episode_list import EpisodeList, stamp_of

_DRAWN = ("steps", "updates", "return_mean", "return_min", "return_max", "success_rate", "trips")
_LISTED = ("round", "policy_version", "episodes", "scoring", *_DRAWN)
_ROWS = 8
_MOST_ERRORS = 24  # rounds on the curve of a mean error: each takes a reading of its episodes
_READING_SHARE = 0.02  # of a core, that a long table may take while it grows


class _Table(NamedTuple):
    columns: Columns
    stamp: tuple[int, int] | None
    kept_until: float


class Learning:
    """For one thread. It reads a table only when that has changed, and scores a round once."""

    def __init__(self, folder: Path, episodes: EpisodeList) -> None:
        self._folder, self._episodes = folder, episodes
        self._tables: dict[str, _Table] = {}
        self._scored: dict[tuple[int, int], dict[str, Any]] = {}  # by version and episodes

    def curves(self) -> dict[str, Any]:
        *earlier, rounds = self._scorings()
        return {
            "training": _drawn(self._table("log")),
            "validation": _drawn(rounds),
            "earlier": [_drawn(each) for each in earlier],
        }

    def rounds(self, page: int) -> dict[str, Any]:
        """The newest come first."""
        table, comparable = self._table("validation"), self._scorings()[-1]
        count = len(table.get("policy_version", ()))
        page = min(page, max(0, count - 1) // _ROWS)
        rows = range(count)[::-1][page * _ROWS :][:_ROWS]
        baseline = self._episodes.baseline_version
        return {
            "count": count,
            "page": page,
            "first": page * _ROWS,
            "scoring": self._scoring(),
            "rows": [self._round(table, row) for row in rows],
            "baseline": None if baseline is None else self._scores(baseline) or None,
            "errors": [self._round(comparable, row) for row in self._spread(comparable)],
        }

    def _spread(self, rounds: Columns) -> list[int]:
        """Rows that mostly stay the same while more are added."""
        spec, count = self._episodes.newest_spec, len(rounds.get("policy_version", ()))
        if not (count and spec and spec.loop.tracks):
            return []
        stride = 2 ** max(0, math.ceil(math.log2(count / _MOST_ERRORS)))
        return sorted({*range(0, count, stride), count - 1})

    def _round(self, table: Columns, row: int) -> dict[str, Any]:
        logged = {name: table[name][row] for name in _LISTED if name in table}
        return self._scores(int(np.nan_to_num(logged["policy_version"]))) | logged

    def _scores(self, version: int) -> dict[str, Any]:
        if not (entries := self._episodes.round(version)):
            return {}
        if (key := (version, len(entries))) not in self._scored:
            try:
                spec = self._episodes.spec_of(entries[0])
                traces = [trace_of(self._episodes.load(entry), spec) for entry in entries]
            except DataError:
                return {}
            result = result_of(Metrics(traces, spec, entries[0].limit), None, 0, None)
            rows = [row for row in metric_rows(result) if row.subject]
            self._scored[key] = {
                "policy_version": version,
                **{name: result[name] for name in ("episodes", "return_mean", "trips")},
                "success_rate": result["success_rate"],
                "metrics": [(row.subject, row.metric, row.unit, row.values[0]) for row in rows],
                "mean_errors": [
                    (name, result["units"][name], scores["mean_error"])
                    for name, scores in result["tracking"].items()
                ],
            }
        return self._scored[key]

    def _scoring(self) -> int:
        """A live run's summary is as old as its last checkpoint."""
        logged = np.nanmax([1, *self._table("validation").get("scoring", [])[-1:]])
        return max(int(logged), read_summary(self._folder).get("scoring", 1))

    def _scorings(self) -> list[Columns]:
        return by_scoring(self._table("validation"), self._scoring())

    def _table(self, name: str) -> Columns:
        file = self._folder / f"{name}.csv"
        stamp, known = stamp_of(file) if file.exists() else None, self._tables.get(name)
        if known is None or (known.stamp != stamp and time.monotonic() > known.kept_until):
            began = time.thread_time()
            is_whole = read_summary(self._folder).get("status") in ("finished", "stopped")
            columns = read_columns(file, live=not is_whole)
            kept_until = time.monotonic() + (time.thread_time() - began) / _READING_SHARE
            known = self._tables[name] = _Table(columns, stamp, kept_until)
        return known.columns


def _drawn(table: Columns) -> Columns:
    of_policies = (name for name in table if name.endswith(".return_mean"))
    return thinned({name: table[name] for name in (*_DRAWN, *of_policies) if name in table})
