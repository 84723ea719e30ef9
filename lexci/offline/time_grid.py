"""Holds the rows of a log against the period of its steps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from lexci.core.arrays import Array
from lexci.offline.table import Rows, joined

NEAR = 0.2  # periods by which the usual interval may be off
_FAR = 0.5  # periods by which a single one may be off, and still be a step


class TimeGrid:
    """`require(rows, good, problem)` refuses the time of the first row that is not good."""

    def __init__(
        self, period: float, require: Callable[[Rows, Array, str], None], noticed: Counter[str]
    ) -> None:
        self._period, self._require, self._noticed = period, require, noticed
        self._intervals = np.empty(0)  # between the rows that were read last

    def on_grid(self, chunks: Iterable[Rows], cuts: Callable[[Rows], Array]) -> Iterator[Rows]:
        """Without the rows that lie between two steps, such as a solver's event points.

        `cuts` tells for each row but the last whether an episode ends after it.
        """
        rest: Rows | None = None  # the last row that stays, and one that waits for its successor
        for chunk in filter(None, chunks):
            rows = joined([rest, chunk]) if rest else chunk
            cut, known = cuts(rows), len(rest) - 1 if rest else 0
            self._check(rows[known:], cut[known:])
            between = self._between(rows.columns["time"], cut)
            if "next_observations" in rows.columns:  # the row before leads here, not to a step
                self._require(rows, ~between, f"lies between two steps of {self._period:g} s")
            self._noticed["rows left out, each between two steps in time"] += between.sum()
            rows = rows[~between] if between.any() else rows
            if settled := rows[known:-1]:
                yield settled
            rest = rows[-2:]
        if rest:
            yield rest[-1:]

    def jumps(self, rows: Rows, cut: Array) -> Array:
        """For each row but the last, whether the time to the next is no step."""
        c = rows.columns
        periods = np.diff(c["time"]) / self._period
        # A task may end at any moment, and that ending must not be lost.
        least = np.where((c["terminated"] | c["done"])[1:], 0, 1 - _FAR - 1e-3)
        jumps: Array = ((periods < least) | (np.diff(c["time"]) > (1 + _FAR) * self._period)) & ~cut
        self._noticed["episodes cut at a jump in time"] += jumps.sum()
        return jumps

    def _check(self, rows: Rows, cut: Array) -> None:
        time, period = rows.columns["time"], self._period
        self._require(rows, np.isfinite(time), "has no finite number")
        apart = np.diff(time)
        self._require(rows[1:], (apart != 0) | cut, "repeats the time of the row before")
        # With some of the rows before, since the last ones to be read may be few.
        usual = self._intervals = np.append(self._intervals[-16:], apart[~cut & (apart > 0)])
        if len(usual) >= 3 and abs((median := np.median(usual)) - period) > NEAR * period:
            problem = (
                f"rows are {median:.4g} s apart, but a row is a step, and period is {period:g}"
            )
            self._require(rows[1:], cut | (np.abs(apart - period) <= NEAR * period), problem)

    def _between(self, time: Array, cut: Array) -> Array:
        """The rows whose successor is closer to one period after the last row that stays."""
        period, between = self._period, np.zeros(len(time), bool)
        reach, onward = (1 + NEAR) * period, ~cut & (np.diff(time) > 0)
        crowded = onward[:-1] & onward[1:] & (time[2:] - time[:-2] <= reach)
        last = 0.0
        for row in (np.flatnonzero(crowded) + 1).tolist():
            last = last if between[row - 1] else time[row - 1]
            this, following = time[row] - last, time[row + 1] - last
            between[row] = following <= reach and abs(following - period) < abs(this - period)
        return between
