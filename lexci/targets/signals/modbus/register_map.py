"""Which requests a config needs. All of it is checked before a connection opens."""

from itertools import combinations

from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.targets.signals.modbus.blocks import read_blocks, write_blocks
from lexci.targets.signals.modbus.points import TABLES, Point
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity
from lexci.targets.signals.selection import listed

_KEY = "target.modbus.signals"


class RegisterMap:
    def __init__(self, config: Config) -> None:
        assert config.target.modbus is not None
        section = self.section = config.target.modbus
        self.points: dict[str, Point] = {}
        for name in section.signals:
            with config.blaming(f"{_KEY}.{name}"):
                self.points[name] = Point(name, section)
        self.phases = Phases(config, self._readable, self._writable)
        for point in self.points.values():
            self.phases.note(point.quantity)
        sent = [self.points[name] for name in section.sent]
        for first, second in combinations(sent, 2):
            if first.overlaps(second):
                problem = f"overlaps {first}, and lexci writes both; check register and type"
                raise config.error(f"{_KEY}.{second.name}", problem)
        if section.writes == "single" and (wide := [point for point in sent if point.size > 1]):
            problem = f"is single, so {wide[0]} would be half written for a moment; remove it"
            raise config.error("target.modbus.writes", problem)
        received = (self.points[name] for name in self.phases.longest_age)
        self.reads = read_blocks(received, section.max_gap)
        self.writes = write_blocks(sent, section.writes == "single")
        # So that the plant's watchdog is fed only when all else has arrived.
        self.writes.sort(key=lambda block: any(p.name == section.heartbeat for p in block.points))

    def _readable(self, name: str) -> Quantity:
        return listed(name, self.points, _KEY).quantity

    def _writable(self, name: str) -> Quantity:
        quantity = self._readable(name)
        if (table := self.points[name].table) not in ("holding", "coil"):
            raise DataError(f"{name} is in the {TABLES[table]}s, which Modbus cannot write")
        return quantity
