"""The newest value of each signal that hardware sends, and its age."""

import math
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from lexci.core.errors import DataError
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Settings

_GRACE_SECONDS = 0.01  # for a receiving thread, if this whole process has been held up


class Inbox:
    """Values are `put` in by another thread, or come from `poll` whenever they are asked for."""

    def __init__(
        self,
        phases: Phases,
        poll: Callable[[], Settings] = dict,
        hint: Callable[[Any], str] | None = None,
    ) -> None:
        self._longest_age, self._poll, self._hint = phases.longest_age, poll, hint
        self._address = phases.config.target.address
        self._heartbeat = phases.plant_heartbeat
        self._changed = threading.Condition()
        self._values: dict[Any, float] = {}
        self._times = dict.fromkeys(self._longest_age, -math.inf)
        self._garbled = self._broken = ""
        self.listener: Callable[[Settings], None] | None = None  # it gets all that is put in

    def put(self, values: Settings) -> None:
        with self._changed:
            if self.listener:
                self.listener(values)
            beat = self._heartbeat
            if beat in values and values[beat] == self._values.get(beat):  # only a change is news
                values = {key: value for key, value in values.items() if key != beat}
            self._values |= values
            self._times |= dict.fromkeys(values, time.perf_counter())
            self._changed.notify_all()

    def garble(self, how: str) -> None:
        with self._changed:
            self._garbled = self._garbled or f"a garbled frame came on {self._address}: {how}"
            self._changed.notify_all()

    def break_off(self, why: str) -> None:
        """No more values will come."""
        with self._changed:
            self._broken = why
            self._changed.notify_all()

    def forgive_garbled(self) -> None:
        self._garbled = ""

    def wait_for_first(self, seconds: float) -> None:
        """Until each signal has come once."""
        seconds = max([seconds, *self._longest_age.values()])
        self._wait(lambda: len(self._values) == len(self._times), seconds)
        if missing := [key for key in self._times if key not in self._values]:
            raise DataError(self._silence(missing[0], seconds))

    def wait_for_heartbeat(self) -> None:
        """Until the plant's heartbeat changes. Nobody has watched it during the rest."""
        if (beat := self._heartbeat) is not None:
            self._refresh()
            began, seconds = time.perf_counter(), self._longest_age[beat]
            self._wait(lambda: self._times[beat] > began, seconds)
            if self._times[beat] <= began:
                raise DataError(f"a signal is stale: {self._silence(beat, seconds)}")

    def read(self, awaited: Collection[Any] = (), since: float = 0.0) -> dict[Any, float]:
        """All values, once the awaited ones are newer than `since`. Raises if one is stale."""
        with self._changed:
            while True:
                self._refresh()
                if stale := self._stale():
                    self._wait(lambda: not self._stale(), _GRACE_SECONDS)
                if self._garbled:
                    raise DataError(self._garbled)
                if stale and (stale := self._stale()):
                    age = time.perf_counter() - self._times[stale[0]]
                    raise DataError(f"a signal is stale: {self._silence(stale[0], age)}")
                if not self.older(awaited, since):
                    return dict(self._values)
                self._changed.wait(_GRACE_SECONDS)

    def older(self, keys: Collection[Any], since: float) -> list[Any]:
        return [key for key in keys if self._times[key] <= since]

    def hint(self, key: Any) -> str:
        """Why that signal may be missing."""
        return self._hint(key) if self._hint else "check its sender and the cable"

    def _refresh(self) -> None:
        if self._broken:
            raise DataError(self._broken)
        if values := self._poll():
            self.put(values)

    def _wait(self, condition: Callable[[], bool], seconds: float) -> None:
        """Until the condition holds or the time is over. Raises if no more values will come."""
        deadline, is_over = time.perf_counter() + seconds, False
        with self._changed:
            while not (is_over or self._broken):
                self._refresh()
                holds = self._changed.wait_for(lambda: self._broken or condition(), _GRACE_SECONDS)
                is_over = bool(holds) or time.perf_counter() >= deadline
        if self._broken:
            raise DataError(self._broken)

    def _stale(self) -> list[Any]:
        now = time.perf_counter()
        return [key for key, most in self._longest_age.items() if now - self._times[key] > most]

    def _silence(self, key: Any, seconds: float) -> str:
        if key == self._heartbeat and key in self._values:
            return (
                f"{key}, the plant's heartbeat, has not changed on {self._address} for "
                f"{seconds:.2g} s; check that the plant's program runs"
            )
        hint = self._garbled or self.hint(key)
        return f"{key} has not come on {self._address} for {seconds:.2g} s; {hint}"
