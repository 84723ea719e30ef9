"""Groups neighbouring signals, so that each group takes one request."""

from collections.abc import Iterable, Sequence

from lexci.config.modbus import BIT_TABLES
from lexci.targets.signals.modbus.points import TABLES, Point
from lexci.targets.signals.quantity import Settings

# The most registers and the most bits in one request, by the protocol's specification.
_READ_LIMITS, _WRITE_LIMITS = (125, 2000), (123, 1968)
_NAMED = 4  # signals that a message lists


class Block:
    """Signals of one device and table, by rising address."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points, first = points, points[0]
        self.device_id, self.table, self.start = first.device_id, first.table, first.start
        self.count = max(point.end for point in points) - self.start
        self._slices = [(p, slice(p.start - self.start, p.end - self.start)) for p in points]
        # Of a write to single bits of a register: which those are. 0: it writes whole words.
        self.mask = sum(point.mask for point in points)

    def __str__(self) -> str:
        if len(self.points) == 1:
            return str(self.points[0])
        names = [point.name for point in self.points[:_NAMED]]
        names += [f"{len(self.points) - _NAMED} more"] * (len(self.points) > _NAMED)
        span = f"s {self.start} to {self.start + self.count - 1}" if self.count > 1 else ""
        return f"{', '.join(names)} ({TABLES[self.table]}{span or f' {self.start}'})"

    def decode(self, words: Sequence[int]) -> dict[str, float]:
        return {point.name: point.decode(words[place]) for point, place in self._slices}

    def encode(self, values: Settings) -> list[int]:
        words = [word for point in self.points for word in point.encode(values[point.name])]
        return [sum(words)] if self.mask else words


def read_blocks(points: Iterable[Point], max_gap: int) -> list[Block]:
    """No value is split between two requests, since it might change between them."""
    groups: list[list[Point]] = []
    for point in _in_order(points):
        if groups and _fits(groups[-1], point, max_gap, _READ_LIMITS):
            groups[-1].append(point)
        else:
            groups.append([point])
    return [Block(group) for group in groups]


def write_blocks(points: Iterable[Point], one_at_a_time: bool) -> list[Block]:
    """They cover nothing but these signals. Bits of a register go only with each other."""
    groups: list[list[Point]] = []
    for point in _in_order(points):
        if not groups or (groups[-1][0].bit is None) != (point.bit is None):
            joins = False
        elif one_at_a_time or point.bit is not None:
            joins = _fits(groups[-1], point, 0, (1, 1))
        else:
            joins = _fits(groups[-1], point, 0, _WRITE_LIMITS)
        if joins:
            groups[-1].append(point)
        else:
            groups.append([point])
    return [Block(group) for group in groups]


def _in_order(points: Iterable[Point]) -> list[Point]:
    return sorted(points, key=lambda p: (p.device_id, list(TABLES).index(p.table), p.start))


def _fits(group: list[Point], point: Point, max_gap: int, limits: tuple[int, int]) -> bool:
    first, end = group[0], max(member.end for member in group)
    return (
        (first.device_id, first.table) == (point.device_id, point.table)
        and point.start - end <= max_gap
        and max(end, point.end) - first.start <= limits[point.table in BIT_TABLES]
    )
