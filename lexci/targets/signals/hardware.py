"""Makes a target of real hardware and its driver: it resets, steps and leaves it safe."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from lexci.core.errors import DataError, LexciError
from lexci.targets.signals.connection import Connection
from lexci.targets.signals.driver import Driver
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Settings, Values
from lexci.targets.signals.target import Action, SignalTarget

FIRST_VALUE_SECONDS = 2.0
_REOPEN_SECONDS = 10.0  # a USB adapter that has dropped out is back within a few
_REOPEN_PAUSE = 0.2


class HardwareTarget(SignalTarget):
    def __init__(self, phases: Phases, open_driver: Callable[[], Driver]) -> None:
        self._connection = Connection(phases, open_driver)
        phases = self._connection.phases
        super().__init__(phases.selection)
        self._phases, self._open_driver = phases, open_driver
        # Without a period, the plant sets the pace.
        self._awaited = phases.observed if phases.config.realtime.period is None else []
        cycles = [phases.quantities[key].cycle for key in phases.observed]
        self.dt = max(cycles) if all(cycles) else None
        # Short of the timeout, after which the supervisor would take a wait for a hang.
        self._patience = 0.8 * phases.config.safety.reset_timeout_seconds
        self._during_episode: Settings = {}
        self._sent: Settings = {}
        self._sent_at = 0.0
        self._has_begun = False
        self._lost = ""
        try:
            self._connection.inbox.wait_for_first(FIRST_VALUE_SECONDS)
        except BaseException:
            self.close()
            raise

    def start_plant(self, start: Values) -> Values:
        phases, inbox = self._phases, self._connection.inbox
        inbox.forgive_garbled()  # while nothing moved; a serial line often opens in mid-frame
        inbox.wait_for_heartbeat()
        self._read_for_reset()  # a plant that cannot be seen must not be moved
        held = phases.keyed(start)
        self._during_episode = held | phases.running
        self._send(held | phases.resetting)
        began = unready_at = self._sent_at
        while True:
            time.sleep(phases.send_cycle)
            silent = inbox.older([*phases.ready, *phases.observed], began)
            values, now = self._read_for_reset(), time.perf_counter()
            if lack := f"{silent[0]} has not come" if silent else phases.unready(values):
                unready_at = now
            elif now - unready_at >= phases.section.settle_seconds:
                return self._named(values)
            if now - began > self._patience:
                lack = lack or "it did not stay so for settle_seconds"
                raise DataError(f"the plant is not ready after {self._patience:g} s: {lack}")
            if self._sent:  # or else the connection repeats the safe state by itself
                self._send(self._sent)

    def begin_step(self, action: Action) -> None:
        self._send({**self._during_episode, **self._phases.keyed(self.named(action))})
        self._has_begun = True

    def step_plant(self, action: Action) -> tuple[Values, bool, bool]:
        if not self._has_begun:
            self.begin_step(action)
        self._has_begun = False
        return self._named(self._connection.inbox.read(self._awaited, self._sent_at)), False, False

    def safe_state(self) -> None:
        """If the connection is lost, this waits a little for it to come back."""
        if self._lost:
            raise DataError(self._lost)
        try:
            self._send({})
        except DataError as error:
            self._reopen(str(error))

    def close(self) -> None:
        time.sleep(2 * self._phases.send_cycle)  # a driver may drop what it has not sent yet
        self._connection.close()

    def _read_for_reset(self) -> Settings:
        """A failed sensor under `ready` would let the reset drive on until its time is over."""
        phases, values = self._phases, self._connection.inbox.read()
        for key in () if phases.section.has_warm_up else phases.ready:
            if problem := phases.quantities[key].why_invalid(values[key]):
                raise DataError(problem)
        return values

    def _reopen(self, why: str) -> None:
        seconds = min(_REOPEN_SECONDS, self._patience / 2)
        deadline, last = time.perf_counter() + seconds, why
        self._connection.close()
        while True:
            try:
                beats = self._connection.beats
                self._connection = Connection(self._phases, self._open_driver, beats)
            except LexciError as error:
                last = str(error)
            else:
                self._sent = {}
                self._connection.inbox.break_off(why)  # so that it counts as a fault in any case
                return
            if time.perf_counter() >= deadline:
                break
            time.sleep(_REOPEN_PAUSE)
        self._lost = f"{why}; it did not come back within {seconds:g} s"
        self._lost += f": {last}" * (last != why)
        raise DataError(self._lost)

    def _send(self, settings: Settings) -> None:
        self._connection.send(settings)
        self._sent, self._sent_at = settings, time.perf_counter()

    def _named(self, received: Settings) -> Values:
        values, named = {**self._phases.safe, **self._sent, **received}, {}
        for name, quantity in self.selection.read.items():
            named[name] = value = values[quantity.key]
            if problem := quantity.why_invalid(value):
                raise DataError(problem)
        return named


@dataclass(frozen=True)
class SignalPlant:
    """What `find` gives for such hardware. Calling it opens the target."""

    phases: Phases
    open_driver: Callable[[], Driver]

    def __call__(self) -> HardwareTarget:
        return HardwareTarget(self.phases, self.open_driver)
