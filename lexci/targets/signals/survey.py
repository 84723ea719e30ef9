"""Looks at each signal of a live plant, and writes nothing to it."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from lexci.core.errors import DataError
from lexci.targets.signals.driver import close_quietly, fault, inbox_of, open_checked, read_values
from lexci.targets.signals.hardware import FIRST_VALUE_SECONDS, SignalPlant
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity, Settings

_WATCH_SECONDS = 0.5  # for a plant that sends unasked


@dataclass
class Sighting:
    """What was seen of one signal."""

    quantity: Quantity
    is_sent: bool  # by lexci, in a run
    value: float | None = None
    round_trips: list[float] = field(default_factory=list)  # seconds, of each request for it
    arrivals: list[float] = field(default_factory=list)  # when it came unasked
    problem: str = ""


@dataclass(frozen=True)
class Survey:
    sightings: list[Sighting]
    read_seconds: list[float]  # each for all that a step reads; none if the plant sends unasked
    problem: str  # which is that of no one signal


def survey(plant: SignalPlant, reads: int) -> Survey:
    driver, phases = open_checked(plant.phases, plant.open_driver)
    try:
        return _Surveyor(driver, phases).run(reads)
    finally:
        close_quietly(driver)


class _Surveyor:
    def __init__(self, driver: Any, phases: Phases) -> None:
        self._driver, self._phases = driver, phases
        self._seen = {key: Sighting(q, key in phases.safe) for key, q in phases.quantities.items()}
        self._inbox = inbox_of(driver, phases, self._poll)
        self._is_polled = not hasattr(driver, "inbox")
        self._read_seconds: list[float] = []
        self._arrivals: dict[Any, list[float]] = defaultdict(list)

    def run(self, reads: int) -> Survey:
        self._inbox.listener = self._note
        problem = ""
        try:
            self._watch(reads)
        except DataError as error:
            problem = str(error)
        self._inbox.listener = None
        for key, sighting in self._seen.items():
            if hasattr(self._driver, "probe"):
                self._probe(key, sighting, reads)
            elif self._is_polled and sighting.value is not None:
                sighting.round_trips = self._read_seconds
            if not self._is_polled:
                sighting.arrivals = self._arrivals[key]
            if sighting.value is not None and not sighting.is_sent:
                sighting.problem = sighting.problem or sighting.quantity.why_invalid(sighting.value)
        return Survey(list(self._seen.values()), self._read_seconds, problem)

    def _watch(self, reads: int) -> None:
        """Raises what would keep an episode from beginning."""
        self._inbox.wait_for_first(FIRST_VALUE_SECONDS)
        self._inbox.forgive_garbled()
        self._inbox.wait_for_heartbeat()
        if not self._is_polled:
            time.sleep(_WATCH_SECONDS)
        self._read_seconds.clear()
        for _ in range(reads):
            self._inbox.read()

    def _poll(self) -> Settings:
        began = time.perf_counter()
        values = read_values(self._driver, self._phases)
        self._read_seconds.append(time.perf_counter() - began)
        return values

    def _note(self, values: Settings) -> None:
        for key, value in values.items():
            if key in self._seen:
                self._seen[key].value = value
                self._arrivals[key].append(time.perf_counter())

    def _probe(self, key: Any, sighting: Sighting, reads: int) -> None:
        try:
            for _ in range(reads):
                began = time.perf_counter()
                sighting.value = float(self._driver.probe(key))
                sighting.round_trips.append(time.perf_counter() - began)
        except Exception as error:
            sighting.problem = str(fault(self._phases, "cannot be read", error))
