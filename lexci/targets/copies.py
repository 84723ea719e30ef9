"""Copies of a simulator that are stepped together."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, describe
from lexci.core.job import Parameter
from lexci.core.spec import Spec
from lexci.targets.results import extra, first_observation, one_number, step_result


@dataclass(eq=False)
class Outcome:
    """Of a reset or a step, with a row for each episode. That of an ended one means nothing."""

    signals: list[Array]
    rewards: Array
    terminated: Array
    truncated: Array
    info: list[tuple[int | Array, Mapping[Any, Any]]] = field(default_factory=list)  # by rows
    faults: dict[int, str] = field(default_factory=dict)  # why these rows have no result

    @classmethod
    def blank(cls, spec: Spec, rows: int) -> "Outcome":
        signals = [np.zeros((rows, *signal.shape), signal.dtype) for signal in spec.observations]
        return cls(signals, np.zeros(rows), np.zeros(rows, bool), np.zeros(rows, bool))

    def info_by_row(self) -> list[dict[Any, Any]]:
        infos: list[dict[Any, Any]] = [{} for _ in self.rewards]
        for rows, info in self.info:
            if isinstance(rows, int):
                infos[rows].update(info)
                continue
            for name, values in info.items():
                for row, value in zip(rows.tolist(), values, strict=True):
                    infos[row][name] = value
        return infos


def flat_rows(signals: list[Array]) -> Array:
    """Flat observations, in a new array: many simulators write each into the same one."""
    return np.concatenate([values.reshape(len(values), -1) for values in signals], axis=1)


class Copies(Protocol):
    """Beyond this it has the spaces and the extras of one copy."""

    copies: int
    resets_singly: bool  # or else a reset ends the episodes of all
    plants: Sequence[Any]  # each copy, if it can be left alone while others are stepped

    def begin(
        self, spec: Spec, rows: int, seeds: dict[int, int], parameters: dict[str, Parameter]
    ) -> Outcome:
        """Reset the copies that have a seed, and show where the first `rows` copies stand."""

    def advance(self, actions: Array, running: Array) -> Outcome:
        """One step of the episodes that are running. Actions are flat rows."""

    def observation(self, row: int) -> Any:
        """The newest one, as the simulator gave it."""


class PlainCopies:
    """Instances of an ordinary simulator. One that has no running episode is left alone."""

    resets_singly = True

    def __init__(self, opener: Callable[[], Any], copies: int) -> None:
        self.copies = copies
        self.plants: list[Any] = []
        self._observations: list[Any] = [None] * copies
        try:
            for _ in range(copies):
                target = opener()
                if self.plants and target is self.plants[0]:
                    raise DataError("it gave one object twice; each of target.copies needs its own")
                self.plants.append(target)
        except BaseException:
            with contextlib.suppress(Exception):
                self.close()
            raise
        self._begin_steps = [extra(plant, "begin_step") for plant in self.plants]

    def __getattr__(self, name: str) -> Any:
        if (found := extra(self.plants[0], name)) is None:
            raise AttributeError(name)
        return found

    def begin(
        self, spec: Spec, rows: int, seeds: dict[int, int], parameters: dict[str, Parameter]
    ) -> Outcome:
        self._spec, outcome = spec, Outcome.blank(spec, rows)
        for row, observation in enumerate(self._observations[:rows]):
            try:
                if row in seeds:
                    observation = first_observation(self.plants[row], seeds[row], parameters)
                self._observe(outcome, row, observation)
            except Exception as error:
                outcome.faults[row] = describe(error)
        return outcome

    def advance(self, actions: Array, running: Array) -> Outcome:
        spec, rows = self._spec, np.flatnonzero(running)
        outcome = Outcome.blank(spec, len(running))
        for row in rows.tolist():
            try:
                action = spec.for_target(actions[row])
                if begin_step := self._begin_steps[row]:
                    begin_step(action)
                result = self.plants[row].step(action)
                observation, reward, terminated, truncated, info = step_result(result)
                self._observe(outcome, row, observation)
                outcome.rewards[row] = reward if isinstance(reward, float) else one_number(reward)
                outcome.terminated[row], outcome.truncated[row] = bool(terminated), bool(truncated)
                if info:
                    outcome.info.append((row, {**info}))
            except Exception as error:
                outcome.faults[row] = describe(error)
        return outcome

    def observation(self, row: int) -> Any:
        return self._observations[row]

    def safe_state(self) -> None:
        self._call_each("safe_state")

    def close(self) -> None:
        self._call_each("close")

    def _observe(self, outcome: Outcome, row: int, observation: Any) -> None:
        self._observations[row] = observation
        for rows, values in zip(outcome.signals, self._spec.read(observation), strict=True):
            rows[row] = values

    def _call_each(self, name: str) -> None:
        """All of them, even if one fails."""
        with contextlib.ExitStack() as stack:
            for method in filter(None, (extra(target, name) for target in self.plants)):
                stack.callback(method)
