"""The valve of `lexci/Valve-v0` as a bench: it runs by the clock, behind a PLC's watchdog."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from lexci.targets.examples import valve

CYCLE = 0.02  # seconds
WATCHDOG_SECONDS = 1.0
_CYCLES_A_STEP = round(valve.Valve.dt / CYCLE)
_LONGEST_CATCH_UP = 10.0  # seconds; by then it has settled


class LiveValve:
    """It takes `valve` in %, `enable` and `heartbeat`, and gives `flow` in l/min and `cycles`.

    The valve closes unless `enable` is set and `heartbeat` has changed within the last second.
    Each call first catches up with the clock, so it needs no thread.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._random = clock, np.random.default_rng()
        self._inputs = {"valve": 0.0, "enable": 0.0, "heartbeat": 0.0}
        self._time = self._heard_at = clock()
        self._cycles = 0
        self._flow = self._stem = self._load = np.array(0.0)
        self._dead_time = valve.DeadTime(valve.DEAD_STEPS * _CYCLES_A_STEP, self._stem)
        self._measured = 0.0

    def write(self, values: Mapping[str, float]) -> None:
        self._catch_up()
        if values.get("heartbeat", self._inputs["heartbeat"]) != self._inputs["heartbeat"]:
            self._heard_at = self._time
        self._inputs |= values

    def read(self) -> dict[str, float]:
        self._catch_up()
        return {"flow": self._measured, "cycles": self._cycles % 2**15}

    def _catch_up(self) -> None:
        now = self._clock()
        self._time = max(self._time, now - _LONGEST_CATCH_UP)
        while self._time + CYCLE <= now:
            self._time += CYCLE
            self._cycle()

    def _cycle(self) -> None:
        if self._cycles % (valve.HOLD * _CYCLES_A_STEP) == 0:
            self._load = np.array(self._random.uniform(-1.0, 1.0))
        self._cycles += 1
        is_open = self._inputs["enable"] and self._time - self._heard_at < WATCHDOG_SECONDS
        opening = np.clip(self._inputs["valve"] if is_open else 0.0, 0.0, 100.0)
        delayed = self._dead_time.shift(opening)
        after_step, self._stem = valve.advance(self._flow, self._stem, delayed, self._load)
        self._flow = np.maximum(self._flow + (after_step - self._flow) / _CYCLES_A_STEP, 0.0)
        self._measured = float(self._flow + valve.NOISE * self._random.normal())
