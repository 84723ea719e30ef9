"""Which signal of the config is which variable of the ECU. It is checked before lexci connects."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.core.user_code import resolve
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity
from lexci.targets.signals.xcp.a2l.description import Description
from lexci.targets.signals.xcp.a2l.interface import Event
from lexci.targets.signals.xcp.ethernet import EthernetTransport
from lexci.targets.signals.xcp.protocol import Transport
from lexci.targets.signals.xcp.variable import Variable


class Wiring:
    def __init__(self, config: Config) -> None:
        assert config.target.xcp is not None
        self.section = section = config.target.xcp
        with config.blaming("target.xcp.a2l"):
            self.description = Description(
                Path(section.a2l), section.encoding, section.module, section.transport
            )
            self.interface, self.epk = self.description.interface, self.description.epk
            self.open_transport = self._transport(config)
            self._events = self.interface.events if section.daq is not False else []
        if self.epk and section.identifier is not None:
            raise config.error("target.xcp.identifier", "is for an A2L without an EPK; remove it")
        self.key_of = None
        if section.unlock:
            self.key_of = resolve(config, "target.xcp.unlock", section.unlock)
        self.phases = Phases(config, self._readable, self._writable)
        self.read: list[Variable] = list(self.phases.longest_age)
        self.written: list[Variable] = list(self.phases.safe)
        # Of each variable that is read, unless they are polled.
        self.events = {v: self._event(v) for v in self.read if section.daq is not False}
        for name in section.daq if isinstance(section.daq, dict) else ():
            if name not in (read := [variable.name for variable in self.read]):
                problem = f"is no signal that lexci reads; {suggestion(str(name), read)}"
                raise config.error(f"target.xcp.daq.{name}", problem)
        self._rehearse(config)

    def _transport(self, config: Config) -> Callable[[], Transport]:
        if self.section.transport != "can":
            return partial(EthernetTransport, self.section.address)
        from lexci.targets.signals.xcp import can_bus  # only this needs python-can

        return partial(
            can_bus.CanTransport, can_bus.can_settings(config, self.section, self.interface)
        )

    def _readable(self, name: str) -> Quantity:
        variable = self.description.variable(name)
        is_polled = self.section.daq is False
        return variable.quantity(name, 0.0 if is_polled else self._event(variable).cycle)

    def _writable(self, name: str) -> Quantity:
        variable = self.description.variable(name)
        if variable.unwritable:
            raise DataError(f"{name} {variable.unwritable}")
        return variable.quantity(name)

    def _event(self, variable: Variable) -> Event:
        daq, events = self.section.daq, self._events
        if not events:
            raise DataError("the A2L file has no EVENT for DAQ; poll, with target.xcp.daq: false")
        wanted = daq.get(variable.name, True) if isinstance(daq, dict) else daq
        possible = [e for number in variable.events for e in events if e.number == number] or events
        names = list(dict.fromkeys(event.names[0] for event in possible))
        if wanted is True:
            if variable.events or len(events) == 1:
                return possible[0]
            advice = f"name one under target.xcp.daq: {', '.join(names)}"
            raise DataError(f"the A2L file gives {variable} no event; {advice}")
        for event in possible:
            if wanted in (*event.names, event.number):
                return event
        advice = suggestion(str(wanted), names)
        raise DataError(f"{variable} has no event {wanted} for target.xcp.daq; {advice}")

    def _rehearse(self, config: Config) -> None:
        """Each value that the config states must have its bytes, and no two may share a bit."""
        phases = self.phases
        for key in ("safe", "resetting", "running"):
            for variable, value in getattr(phases, key).items():
                with config.blaming(f"target.xcp.{key}"):
                    variable.encode(value)
        for quantity, low, high in phases.selection.actions:
            with config.blaming(f"target.xcp.actions.{quantity.name}"):
                for end in (low, high) if low < high else ():
                    quantity.key.encode(quantity.nearest(end, low, high))
        bits = {v: v.spoken_for(self.interface.granularity) for v in self.written}
        for one, other in combinations(self.written, 2):
            if bits[one] & bits[other]:
                raise config.error("target.xcp.safe", f"names {one} and {other}, which overlap")
