"""Collects the steps of one episode or fragment."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexci.core import limits
from lexci.core.arrays import PLAIN, Array
from lexci.core.episode import Cause, Episode
from lexci.core.spec import Spec
from lexci.core.text import printable

# The arrays start at most this large, and double when they are full. That copy can cost a tick,
# so they start large: pages that are never written take no memory.
_FIRST_BYTES = 2**26
_FIRST_STEPS = 2**17
_BLANK_STEPS = 256  # of the info columns are set to NaN at a time
_LARGEST_INFO = 1024  # values in one entry of a step's info

# What `Recorder.add` takes as its scalars, by the Episode's column. They are written in one go.
_SCALARS = np.dtype(
    [
        ("rewards", np.float64),
        ("interventions", np.uint8),
        ("log_likelihoods", np.float32),
        ("timestamps", np.float64),
        ("lateness", np.float32),
    ],
    align=True,
)


@dataclass(frozen=True)
class Ending:
    """These fields of an Episode."""

    terminated: bool = False
    truncated: bool = True
    cause: Cause = ""
    detail: str = ""
    set_aside: str = ""

    @classmethod
    def fault(cls, problem: str) -> "Ending":
        return cls(cause="fault", detail=printable(problem))


class Recorder:
    """Writes into preallocated arrays, so that a step and a cut both take little time."""

    def __init__(
        self, spec: Spec, steps: int, first: list[Array], context: Array, without: Collection[str]
    ) -> None:
        """`without` names the columns that its episode is not to have."""
        self._spec = spec
        self._rows = rows = min(steps, _FIRST_STEPS, _FIRST_BYTES // (8 * spec.input_size) + 1) + 1
        self.steps = 0
        self._signals = [np.empty((rows, *s.shape), s.dtype) for s in spec.observations]
        action = np.empty((rows, spec.action.size), spec.action.dtype)
        self._actions = {
            n: np.empty_like(action) for n in ("actions", "proposed_actions", "base_actions")
        }
        if "draws" not in without:
            self._actions["draws"] = np.empty_like(action)
        self._scalars = np.empty(rows, _SCALARS)
        self._context = np.empty((rows, spec.context_size), spec.input_dtype)
        self._without = without
        self._aux: dict[str, Array] = {}
        self._aux_dtypes: dict[str, np.dtype[Any]] = {}
        self._ignored: set[Any] = set()
        self._observe(0, first, context)

    def add(
        self,
        applied: Array,
        proposed: Array,
        base: Array | None,
        scalars: tuple[float, int, float, float, float],
        observation: list[Array],
        context: Array | None,
        info: Any,
        draw: Array | None = None,
    ) -> None:
        """One step: what was done, and what was observed after it."""
        step = self.steps
        if step + 1 == self._rows:
            self._grow()
        if not step % _BLANK_STEPS:
            for values in self._aux.values():
                values[step : step + _BLANK_STEPS] = np.nan
        self._actions["actions"][step] = applied
        self._actions["proposed_actions"][step] = proposed
        if base is not None:
            self._actions["base_actions"][step] = base
        if "draws" in self._actions:
            self._actions["draws"][step] = np.nan if draw is None else draw
        self._scalars[step] = scalars
        self._observe(step + 1, observation, context)
        if info:
            self._add_info(step, info)
        self.steps += 1

    @property
    def rewards(self) -> Array:
        return self._scalars["rewards"][: self.steps]

    def episode(self, **fields: Any) -> Episode:
        """The steps so far. Its arrays are views, which later steps leave as they are."""
        spec, steps = self._spec, self.steps
        signals = {
            s.name: v[: steps + 1] for s, v in zip(spec.observations, self._signals, strict=True)
        }
        columns: dict[str, Any] = {
            **{n: v[:steps].reshape(steps, *spec.action.shape) for n, v in self._actions.items()},
            **{name: self._scalars[name][:steps] for name in _SCALARS.names or ()},
            **dict.fromkeys(self._without),
            "context": self._context[: steps + 1] if spec.context_size else None,
        }
        return Episode(
            observations=signals if spec.keyed else signals[PLAIN],
            aux={n: as_given(v[:steps], self._aux_dtypes[n]) for n, v in self._aux.items()},
            **columns,
            **fields,
        )

    def _observe(self, row: int, observation: list[Array], context: Array | None) -> None:
        for store, values in zip(self._signals, observation, strict=True):
            store[row] = values
        if context is not None:
            self._context[row] = context

    def _add_info(self, step: int, info: Mapping[Any, Any]) -> None:
        """Numbers are kept as float64, with NaN for the steps that lack them."""
        for name, value in info.items():
            if name in self._ignored or value is None:
                continue
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if name not in self._aux:
                    self._ignored.add(name)
                    first = np.asarray(value)
                    if not is_kept(name, first, len(self._aux)):
                        continue
                    self._ignored.remove(name)
                    self._aux_dtypes[name] = first.dtype
                    self._aux[name] = np.empty((self._rows, *first.shape))
                    self._aux[name][: step + _BLANK_STEPS] = np.nan
                self._aux[name][step] = value

    def _grow(self) -> None:
        self._rows *= 2
        self._signals = [doubled(values) for values in self._signals]
        self._actions = {name: doubled(values) for name, values in self._actions.items()}
        self._scalars, self._context = doubled(self._scalars), doubled(self._context)
        self._aux = {name: doubled(values) for name, values in self._aux.items()}
        for values in self._aux.values():
            values[self.steps : self.steps + _BLANK_STEPS] = np.nan


def is_kept(name: Any, first: Array, columns: int) -> bool:
    """Whether an entry of the info gets a column, beside so many others."""
    numeric = first.dtype.kind in "biuf" and 0 < first.size <= _LARGEST_INFO
    return numeric and isinstance(name, str) and columns < limits.SIGNALS


def as_given(values: Array, dtype: np.dtype[Any]) -> Array:
    """Flags and whole numbers get their type back, if every step has one."""
    if dtype.kind == "f":
        return values
    with np.errstate(invalid="ignore"):
        typed = values.astype(dtype)
    return typed if np.array_equal(typed, values) else values


def doubled(values: Array) -> Array:
    larger = np.empty((2 * len(values), *values.shape[1:]), values.dtype)
    larger[: len(values)] = values
    return larger
