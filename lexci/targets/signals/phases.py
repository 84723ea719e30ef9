"""What hardware is sent at rest, in a reset and in an episode, and what it must send."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lexci.config.schema import Config
from lexci.config.signals import SignalHardware
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.signals.heartbeat import Heartbeat
from lexci.targets.signals.quantity import Lookup, Quantity, Settings
from lexci.targets.signals.selection import Selection

STALE_CYCLES = 3
_LONGEST_CYCLE = 0.1  # seconds


class Phases:
    """Making one checks the config against the plant's signals, and opens nothing."""

    def __init__(self, config: Config, readable: Lookup, writable: Lookup) -> None:
        section, self._prefix = config.target.plant, f"target.{config.target.kind}"
        assert isinstance(section, SignalHardware)
        self.config, self.section = config, section
        self._readable, self._writable = readable, writable
        self.keys: dict[str, Any] = {}  # by the names that the config uses
        self.quantities: dict[Any, Quantity] = {}  # by key, as all below is
        self.safe = self._settings("safe", writable)
        self.heartbeat: Heartbeat | None = None
        if section.heartbeat is not None:
            with config.blaming(f"{self._prefix}.heartbeat"):
                self.heartbeat = self._heartbeat(section.heartbeat)
            self.safe[self.heartbeat.key] = self.heartbeat.value(0)
        self.resetting = self._settings("resetting", self._sent)
        self.running = self._settings("running", self._sent)
        self.ready = self._settings("ready", self._shown)
        self.selection = Selection(config, self._shown, self._sent, self._start)
        self._refuse_overridden()
        read = [*(quantity.key for quantity in self.selection.read.values()), *self.ready]
        self.plant_heartbeat: Any = None  # its key
        if section.plant_heartbeat is not None:
            with config.blaming(f"{self._prefix}.plant_heartbeat"):
                self.plant_heartbeat = self.note(readable(section.plant_heartbeat)).key
                if self.plant_heartbeat in self.safe:
                    raise DataError(
                        f"{section.plant_heartbeat} is a signal that lexci itself sends"
                    )
            read.append(self.plant_heartbeat)
        # Seconds after which each signal that the plant sends is stale.
        self.longest_age = {
            key: max(section.stale_seconds, STALE_CYCLES * self.quantities[key].cycle)
            for key in read
            if key not in self.safe
        }
        observed = [self.keys[name] for name in section.observations if name in self.keys]
        self.observed = [key for key in observed if key in self.longest_age]
        self._check_pace()
        # Seconds from one sending to the next, outside an episode.
        cycles = [self.quantities[key].cycle for key in self.safe]
        self.send_cycle = min(filter(None, [*cycles, config.realtime.period, _LONGEST_CYCLE]))

    def keyed(self, values: Mapping[str, float]) -> dict[Any, float]:
        return {self.keys[name]: value for name, value in values.items()}

    def is_safe(self, values: Settings) -> bool:
        """Whether these are the safe state, whatever the heartbeat has come to."""
        beat = self.heartbeat and self.heartbeat.key
        return all(values[key] == value for key, value in self.safe.items() if key != beat)

    def unready(self, values: Settings) -> str:
        """What keeps a reset from being over, if anything does."""
        for key, wanted in self.ready.items():
            value = values[key]
            if isinstance(wanted, list):
                is_ready = wanted[0] <= value <= wanted[1]
            else:
                is_ready = self.quantities[key].is_at(value, wanted)
            if not is_ready:
                return f"{key} is {value:g}, not {wanted}"
        return ""

    def note(self, quantity: Quantity) -> Quantity:
        """So that `lexci check --read-only` shows it, even if the config has no use for it."""
        self.keys[quantity.name], self.quantities[quantity.key] = quantity.key, quantity
        return quantity

    def _heartbeat(self, name: str) -> Heartbeat:
        if (quantity := self.note(self._writable(name))).key in self.safe:
            raise DataError(f"lexci counts {name} up by itself; remove it from {self._prefix}.safe")
        return Heartbeat(quantity)

    def _sent(self, name: str) -> Quantity:
        if (quantity := self._writable(name)).key not in self.safe:
            raise DataError(f"{name} has no value under {self._prefix}.safe; add it there")
        return self._other_than_heartbeat(quantity)

    def _other_than_heartbeat(self, quantity: Quantity) -> Quantity:
        if self.heartbeat and quantity.key == self.heartbeat.key:
            raise DataError(f"{quantity.name} is the heartbeat, which has no other use")
        return self.note(quantity)

    def _shown(self, name: str) -> Quantity:
        """A signal that lexci sends is not read back: it has the value that was sent."""
        with suppress(DataError):
            return self._sent(name)
        return self._other_than_heartbeat(self._readable(name))

    def _start(self, name: str) -> Quantity:
        """A master's parameter can reach only what the bench's config leaves open to it."""
        if name not in self.section.start:
            advice = suggestion(name, [*self.section.start, *self.section.setpoints])
            raise DataError(f"{name} is not under {self._prefix}.start or setpoints; {advice}")
        return self._sent(name)

    def _settings(self, phase: str, lookup: Lookup) -> dict[Any, Any]:
        settings = {}
        for name, value in getattr(self.section, phase).items():
            with self.config.blaming(f"{self._prefix}.{phase}.{name}"):
                quantity = self.note(lookup(name))
                checked = quantity.checked(value)
                if quantity.key in settings:
                    raise DataError(f"{quantity.key} has a value already")
                if phase == "ready" and quantity.key in self.safe:
                    raise DataError(f"{name} is a signal that lexci itself sends")
                settings[quantity.key] = checked
        return settings

    def _refuse_overridden(self) -> None:
        acted, error = [self.keys[name] for name in self.section.actions], self.config.error
        if len(set(acted)) < len(acted):
            raise error(f"{self._prefix}.actions", "names one signal twice")
        if both := [key for key in self.running if key in acted]:
            raise error(f"{self._prefix}.running", f"names the action {both[0]}; remove it")

    def _check_pace(self) -> None:
        """A silent plant must show as a stale signal, before it could pass for a hung step."""
        config = self.config
        if not self.observed:
            raise config.error(
                f"{self._prefix}.observations", "needs a signal that the plant sends"
            )
        wait = max(self.longest_age[key] for key in self.observed)
        if config.realtime.period is None and wait >= config.safety.step_timeout_seconds:
            raise config.error(
                "safety.step_timeout_seconds",
                f"must be above the {wait:g} s for which a step may wait for its observations; "
                "raise it, or set realtime.period",
            )
