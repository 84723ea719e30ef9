"""Clock times and dates as spreadsheets and loggers spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np

from lexci.core.arrays import Array
from lexci.offline.spelling import CellError, Spelling

_SECONDS = {
    unit.casefold(): seconds
    for seconds, units in (
        (1e-9, "ns nsec nanosecond nanoseconds"),
        (1e-6, "us µs usec µsec microsecond microseconds"),
        (1e-3, "ms msec millisecond milliseconds"),
        (60.0, "min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
        (604800.0, "week weeks"),
    )
    for unit in units.split()
}
_MOMENT = re.compile(
    r"(?:(?P<day>\w[\w ,./-]{3,20}?)(?:,? +|[T_]))?"
    r"(?P<hour>\d{1,9}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?"
)
# With a slash for any separator, under the value of `day_first` that they stand for.
_DATES = {
    True: ("%d/%m/%Y", "%d/%m/%y"),
    False: ("%m/%d/%Y", "%m/%d/%y"),
}
_PLAIN_DATES = ("%Y/%m/%d", "%d/%b/%Y", "%d/%B/%Y", "%d/%b/%y", "%b/%d/%Y", "%B/%d/%Y")
_ORDERS = {True: "the day before the month", False: "the month before the day"}


def seconds_in(unit: str) -> float:
    """Times with any other unit, or with none, are seconds."""
    return _SECONDS.get(unit.strip().casefold(), 1.0)


class Times:
    """Reads the times of one file, whose dates have one order of day and month."""

    def __init__(self, spelling: Spelling, day_first: bool | None) -> None:
        self._spelling, self._day_first = spelling, day_first

    def seconds(self, cells: Sequence[str], unit: str) -> Array:
        """The unit is that of plain numbers. A clock or a date needs none."""
        if ":" not in cells[0]:
            return self._spelling.numbers(cells) * seconds_in(unit)
        with suppress(ValueError):
            return np.array([datetime.fromisoformat(cell.strip()).timestamp() for cell in cells])
        self._learn(cells)
        return np.fromiter(map(self._moment, cells), np.float64, len(cells))

    def _learn(self, cells: Sequence[str]) -> None:
        """Take the order from the first date that can be read in only one way."""
        for cell in cells:
            if self._day_first is not None:
                return
            parts = _MOMENT.fullmatch(cell.strip())
            if parts and parts["day"] and len(readings := _readings(parts["day"])) == 1:
                (self._day_first,) = readings

    def _moment(self, cell: str) -> float:
        with suppress(ValueError):
            return datetime.fromisoformat(cell.strip()).timestamp()
        parts = _MOMENT.fullmatch(cell.strip())
        # Alone, 14:30 could be minutes and seconds.
        if parts and (parts["day"] or parts["second"]):
            hour, minute = int(parts["hour"]), int(parts["minute"])
            second = (parts["second"] or "00").replace(",", ".")
            if parts["half"]:
                hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
            if not parts["day"]:
                return hour * 3600 + minute * 60 + float(second)
            if day := self._date(cell, parts["day"]):
                zone = (parts["zone"] or "").replace("UTC", "Z")
                with suppress(ValueError):
                    iso = f"{day}T{hour:02}:{minute:02}:{second}{zone}"
                    return datetime.fromisoformat(iso).timestamp()
        raise CellError(cell, "is no time; write seconds, or like 2027-01-31 14:30:00.25")

    def _date(self, cell: str, text: str) -> date | None:
        readings = _readings(text)
        if self._day_first is None:
            if len(set(readings.values())) > 1:
                advice = "state it in the map, as day_first: true or day_first: false"
                raise CellError(cell, f"may have the day or the month first; {advice}")
            return readings.get(True)
        if readings and self._day_first not in readings:
            order = _ORDERS[self._day_first]
            raise CellError(cell, f"does not have {order}, as day_first or other rows say")
        return readings.get(self._day_first)


@lru_cache(maxsize=64)
def _readings(text: str) -> dict[bool, date]:
    """The date that the text means under each value of `day_first` that fits it."""
    text, readings = re.sub(r"[ ,./-]+", "/", text).rstrip("/"), {}
    for day_first, forms in _DATES.items():
        for form in (*forms, *_PLAIN_DATES):
            with suppress(ValueError):
                readings[day_first] = datetime.strptime(text, form).date()
    return readings
