"""Collects the steps of episodes that have begun together."""

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np

from lexci.core.arrays import PLAIN, Array
from lexci.core.episode import Episode
from lexci.core.spec import Spec
from lexci.minion.control.recorder import as_given, doubled, is_kept
from lexci.targets.copies import Outcome

_FIRST_STEPS = 64


class VectorRecorder:
    """Its arrays have the shape (steps, episodes, ...), and double when they are full."""

    def __init__(self, spec: Spec, first: Outcome, context: Array) -> None:
        self._spec, self._episodes = spec, len(context)
        self._length = _FIRST_STEPS
        self.steps = 0
        action = (spec.action.size,), spec.action.dtype
        self._columns = {
            name: self._new(*layout)
            for name, layout in {
                **dict.fromkeys(("actions", "proposed_actions", "base_actions", "draws"), action),
                **dict.fromkeys(("rewards", "timestamps"), ((), np.float64)),
                "interventions": ((), np.uint8),
                "log_likelihoods": ((), np.float32),
            }.items()
        }
        self._signals = [self._new(signal.shape, signal.dtype) for signal in spec.observations]
        self._context = self._new((spec.context_size,), spec.input_dtype)
        self._aux: dict[str, Array] = {}
        self._aux_dtypes: dict[str, np.dtype[Any]] = {}
        self._ignored: set[Any] = set()
        self._observe(first, context)

    def add(self, outcome: Outcome, context: Array, columns: dict[str, Any]) -> None:
        """One step: what came of it, and the Episode's other columns."""
        if self.steps + 1 == self._length:
            self._grow()
        self._columns["rewards"][self.steps] = outcome.rewards
        for name, values in columns.items():
            self._columns[name][self.steps] = values
        for name, rows, values in outcome.info:
            if name not in self._ignored:
                self._add_info(name, rows, values)
        self.steps += 1
        self._observe(outcome, context)

    def rewards(self, row: int) -> Array:
        return self._columns["rewards"][: self.steps, row]

    def episode(self, row: int, without: Collection[str], **fields: Any) -> Episode:
        """A copy of a row's steps so far, less the optional columns named."""
        spec, steps = self._spec, self.steps
        pairs = zip(spec.observations, self._signals, strict=True)
        signals = {signal.name: values[: steps + 1, row].copy() for signal, values in pairs}
        for name, values in self._columns.items():
            if name not in without:
                shape = spec.action.shape if values.ndim > 2 else ()
                fields[name] = values[:steps, row].copy().reshape(steps, *shape)
        aux = {name: values[:steps, row].copy() for name, values in self._aux.items()}
        return Episode(
            observations=signals if spec.keyed else signals[PLAIN],
            context=self._context[: steps + 1, row].copy() if spec.context_size else None,
            aux={
                n: as_given(v, self._aux_dtypes[n]) for n, v in aux.items() if not np.isnan(v).all()
            },
            **fields,
        )

    def _new(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.empty((self._length, self._episodes, *shape), dtype)

    def _observe(self, outcome: Outcome, context: Array) -> None:
        for store, values in zip(self._signals, outcome.signals, strict=True):
            store[self.steps] = values
        self._context[self.steps] = context

    def _add_info(self, name: Any, rows: Array, values: Any) -> None:
        """Numbers are kept as float64, with NaN for the steps that lack them."""
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if name not in self._aux:
                if (given := next((v for v in values if v is not None), None)) is None:
                    return
                self._ignored.add(name)
                if not is_kept(name, first := np.asarray(given), len(self._aux)):
                    return
                self._ignored.remove(name)
                self._aux_dtypes[name] = first.dtype
                self._aux[name] = np.full((self._length, self._episodes, *first.shape), np.nan)
            self._aux[name][self.steps, rows] = values

    def _grow(self) -> None:
        self._length *= 2
        self._signals = [doubled(values) for values in self._signals]
        self._columns = {name: doubled(values) for name, values in self._columns.items()}
        self._context = doubled(self._context)
        self._aux = {name: doubled(values) for name, values in self._aux.items()}
        for values in self._aux.values():
            values[self.steps :] = np.nan
