"""Which signal of the config is which on the bus. All of it is checked before the bus opens."""

import logging
import multiprocessing
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import can

from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.core.user_code import resolve
from lexci.targets.signals.can.addressing import Addressing, placeholders
from lexci.targets.signals.can.database import Database
from lexci.targets.signals.can.frames import Packer
from lexci.targets.signals.can.inbox import FrameInbox
from lexci.targets.signals.can.layout import Place
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity, Settings

log = logging.getLogger(__name__)


class Wiring:
    def __init__(self, config: Config) -> None:
        assert config.target.can is not None
        self.config, self.section = config, config.target.can
        section = self.section
        if section.interface not in can.VALID_INTERFACES:
            advice = suggestion(section.interface, sorted(can.VALID_INTERFACES))
            raise config.error("target.can.interface", f"is unknown to python-can; {advice}")
        with config.blaming("target.can.dbc"):
            self._database = Database(Path(section.dbc), section.encoding, section.ids)
        for name in section.ids:
            if name not in (known := self._database.message_names.values()):
                problem = f"is no message of the DBC; {suggestion(name, known)}"
                raise config.error(f"target.can.ids.{name}", problem)
        self._addressing = Addressing(self._database.ids)
        self._senders: dict[Place, int] = {}
        self.phases = Phases(config, self._readable, self._writable)
        for key in ("resetting", "running", "actions", "start"):
            for name in getattr(section, key):
                with config.blaming(f"target.can.{key}.{name}"):
                    self._database.place(name).refuse_overlap()
        if section.heartbeat is not None:
            with config.blaming("target.can.heartbeat"):
                self._database.place(section.heartbeat).refuse_overlap()
        self.packer = self._packer()
        self._rehearse()
        if multiprocessing.parent_process() is None:  # a control process would say it again
            self._warn_of_placeholders()

    def _warn_of_placeholders(self) -> None:
        for message in filter(placeholders, self.packer.pages):
            log.warning(
                "%s is sent with the DBC's placeholder for a J1939 address, so the plant may "
                "ignore it and its safe state; give its real id under target.can.ids",
                message,
            )

    def new_inbox(self) -> FrameInbox:
        return FrameInbox(self.phases, self._addressing, self._senders)

    def _readable(self, name: str) -> Quantity:
        place = self._database.place(name)
        for sent in (self._database.place(other).message for other in self.section.sent):
            if sent.key == place.message.key:
                raise DataError(f"{name} is in {sent}, which lexci itself sends")
        place.refuse_overlap()
        return place.quantity(name)

    def _writable(self, name: str) -> Quantity:
        place = self._database.place(name)
        return replace(place.quantity(name), cycle=place.message.cycle)  # all pages go each time

    def _packer(self) -> Packer:
        section, config, safe = self.section, self.config, self.phases.safe
        with config.blaming("target.can.counters"):
            counters = [self._database.place(name) for name in section.counters]
            for place in counters:
                place.refuse_overlap()
                if place in safe or place.signal.is_float:
                    raise DataError(f"{place} must be a whole number with no safe value")
                if place.message not in {other.message for other in safe}:
                    raise DataError(f"{place} is in no message that lexci sends")
        checksum = section.checksum and resolve(config, "target.can.checksum", section.checksum)
        with config.blaming("target.can.safe"):
            return Packer(safe, counters, checksum or None)

    def _rehearse(self) -> None:
        """Decodes the frames of every phase, with each action and start value at its extremes."""
        phases = self.phases
        actions = {
            quantity.key: _extremes(quantity, low, high)
            for quantity, low, high in phases.selection.actions
            if low < high  # or else the safety bounds are refused with the spec
        }
        starts: dict[Place, list[float]] = {}
        validation = self.config.validation
        parameters = self.config.parameters, validation.parameters if validation else {}
        for stated in (self.section.start, *parameters):
            for name in stated.keys() & self.section.start.keys():
                value = (quantity := self._writable(name)).checked(stated[name])
                values = _extremes(quantity, *value) if isinstance(value, list) else [value]
                starts.setdefault(quantity.key, []).extend(values)
        varying = {*actions, *starts, *phases.resetting, *phases.running}
        varying |= {phases.heartbeat.key} if phases.heartbeat else set()
        with self.config.blaming("target.can.safe"):
            self.packer.check({}, varying)
            for settings in _variations(starts):
                self.packer.check({**settings, **phases.resetting}, varying)
            for settings in _variations(starts | actions):
                self.packer.check({**settings, **phases.running}, varying)


def _extremes(quantity: Quantity, low: float, high: float) -> list[float]:
    """The ends of a range, and for a multiplexer each page between them."""
    place: Place = quantity.key
    under = [other for other in place.message.places if other.multiplexer is place]
    pages = [place.to_value(span.start) for other in under for span in other.pages]
    values = [quantity.nearest(end, low, high) for end in (low, high)]
    return [*values, *(page for page in pages if low <= page <= high)]


def _variations(values: Mapping[Place, list[float]]) -> Iterator[Settings]:
    """Each signal at each of its values, while the others have their first."""
    firsts = {place: choices[0] for place, choices in values.items()}
    yield firsts
    for place, choices in values.items():
        yield from ({**firsts, place: value} for value in choices[1:])
