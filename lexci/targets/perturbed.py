"""Simulators with `target.perturb` in their loop. Their spaces and extras stay as they are."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.job import Parameter
from lexci.core.spec import Spec
from lexci.targets.copies import Copies, Outcome
from lexci.targets.perturbation import Actuator, Sensor
from lexci.targets.results import extra, step_result


class _Perturbed:
    def __init__(self, config: Config, inner: Any) -> None:
        section = config.target.perturb
        assert section is not None
        self._inner = inner
        self._actuator = Actuator(config, section, inner)
        self._sensor = Sensor(config, section, inner)

    def __getattr__(self, name: str) -> Any:
        if (found := extra(self._inner, name)) is None:
            raise AttributeError(name)
        return found


class PerturbedPlant(_Perturbed):
    begin_step = None  # the simulator's own is called in `step`, with the action that reaches it

    def reset(self, *, seed: int | None = None, **options: Any) -> Any:
        self._actuator.reset()
        self._sensor.reset(seed)
        return self._inner.reset(seed=seed, **options)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[Any, Any]]:
        reaching = self._actuator.passed(action)
        if begin_step := extra(self._inner, "begin_step"):
            begin_step(reaching)
        observation, reward, terminated, truncated, info = step_result(self._inner.step(reaching))
        info = {**(info or {}), **self._sensor.measure(observation)}
        return self._sensor.shown(observation), reward, terminated, truncated, info


class PerturbedVector(_Perturbed):
    """Each copy meets the same noise as a plain simulator with its seed."""

    plants: Sequence[Any] = ()

    def __init__(self, config: Config, inner: Copies) -> None:
        super().__init__(config, inner)
        self._actuators = [copy.copy(self._actuator) for _ in range(inner.copies)]
        self._sensors = [copy.copy(self._sensor) for _ in range(inner.copies)]

    def begin(
        self, spec: Spec, rows: int, seeds: dict[int, int], parameters: dict[str, Parameter]
    ) -> Outcome:
        self._spec = spec
        for row, seed in seeds.items():
            self._actuators[row].reset()
            self._sensors[row].reset(seed)
        return self._shown(self._inner.begin(spec, rows, seeds, parameters), range(rows))

    def advance(self, actions: Array, running: Array) -> Outcome:
        reaching, rows = actions.copy(), np.flatnonzero(running).tolist()
        for row in rows:
            reaching[row] = self._actuators[row](actions[row])
        outcome: Outcome = self._inner.advance(reaching, running)
        for row in rows:
            if noiseless := self._sensors[row].measure(self._observed(outcome, row)):
                outcome.info.append((row, noiseless))
        return self._shown(outcome, rows)

    def observation(self, row: int) -> Any:
        return self._sensors[row].shown(self._inner.observation(row))

    def _observed(self, outcome: Outcome, row: int) -> Any:
        """From the outcome, since after an autoreset the simulator shows the next episode."""
        pairs = zip(self._spec.observations, outcome.signals, strict=True)
        signals = {signal.name: values[row] for signal, values in pairs}
        return signals if self._spec.keyed else outcome.signals[0][row]

    def _shown(self, outcome: Outcome, rows: Sequence[int]) -> Outcome:
        outcome.signals = [values.copy() for values in outcome.signals]
        for row in rows:
            noisy = self._spec.read(self._sensors[row].shown(self._observed(outcome, row)))
            for values, own in zip(outcome.signals, noisy, strict=True):
                values[row] = own
        return outcome
