"""Collects the steps of one episode or fragment, or of several that are stepped together."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lexci.core import limits
from lexci.core.arrays import PLAIN, Array
from lexci.core.frames import frame_signals
from lexci.core.spec import Spec

# The arrays start at most this large, and double when they are full. That copy can cost a tick,
# so they start large: pages that are never written take no memory.
_FIRST_BYTES = 2**26
_FIRST_STEPS = 2**17
_BLANK_STEPS = 256  # of the info columns are set to NaN at a time
_LARGEST_INFO = 1024  # values in one entry of a step's info
_SINGLE_INFOS = 32

# The Episode's columns, in the order in which `Recorder.add` takes them: actions, then numbers.
_ACTIONS = ("actions", "proposed_actions", "base_actions", "draws")
_NUMBERS = {
    "rewards": np.float64,
    "interventions": np.uint8,
    "log_likelihoods": np.float32,
    "timestamps": np.float64,
    "lateness": np.float32,
}


class Recorder:
    """Writes into preallocated arrays, so that a step and a cut both take little time.

    For several episodes, all that it is given has a row for each.
    """

    def __init__(
        self, spec: Spec, steps: int, signals: list[Array], inputs: Array, without: Collection[str]
    ) -> None:
        """It begins with the first observation. `without` names the columns that nobody needs."""
        self._spec, self._rows = spec, inputs.shape[:-1]
        most = min(_FIRST_STEPS, _FIRST_BYTES // (8 * spec.input_size)) // math.prod(self._rows)
        self._length = min(steps, most + 1) + 1
        self.steps = 0
        layouts: dict[str, tuple[Any, ...]] = {
            **dict.fromkeys(_ACTIONS, (spec.action.dtype, spec.action.size)),
            **{name: (dtype,) for name, dtype in _NUMBERS.items()},
        }
        self._columns = [
            (place, name, self._new(*layout))
            for place, (name, layout) in enumerate(layouts.items())
            if name not in without
        ]
        self._signals = [self._new(signal.dtype, *signal.shape) for signal in spec.observations]
        self._context = self._new(_context_dtype(spec), spec.context_size)
        self._aux: dict[str, Array] = {}
        self._aux_dtypes: dict[str, np.dtype[Any]] = {}
        self._single: list[str] = []  # the first of those with one number a step
        self._ignored: set[Any] = set()
        for store, values in zip(self._signals, signals, strict=True):
            store[0] = values
        self._context[0] = inputs[..., spec.observation_size :]

    def add(self, columns: tuple[Any, ...], signals: list[Array], inputs: Array) -> None:
        """One step: what was done, then what was observed, and the policy's input from that."""
        step = self.steps
        if step + 1 == self._length:
            self._grow()
        if not step % _BLANK_STEPS:
            for store in self._aux.values():
                store[step : step + _BLANK_STEPS] = np.nan
        for place, _, store in self._columns:
            store[step] = columns[place]
        for store, values in zip(self._signals, signals, strict=True):
            store[step + 1] = values
        if self._spec.context_size:
            self._context[step + 1] = inputs[..., self._spec.observation_size :]
        self.steps += 1

    def add_info(self, info: Mapping[Any, Any], rows: int | Array | None = None) -> None:
        """Of the last step. Numbers are kept as float64, with NaN for the steps that lack them."""
        at = self.steps - 1 if rows is None else (self.steps - 1, rows)
        for name, value in info.items():
            if name in self._ignored or value is None:
                continue
            try:
                if name in self._aux or self._adopt(name, value, rows):
                    self._aux[name][at] = value
            except (TypeError, ValueError, OverflowError):
                continue

    def last_info(self, row: int | None = None) -> dict[str, float]:
        """The single numbers in the last step's info, with NaN for those that it lacks."""
        at = self.steps - 1 if row is None else (self.steps - 1, row)
        return {name: self._aux[name][at].item() for name in self._single}

    def fields(self, row: int | None, without: Collection[str]) -> dict[str, Any]:
        """An Episode's, for the steps so far. Later steps leave its arrays as they are."""
        spec, steps = self._spec, self.steps

        def first(count: int, store: Array) -> Array:
            return store[:count] if row is None else store[:count, row].copy()

        found: dict[str, Any] = {
            name: first(steps, store) for _, name, store in self._columns if name not in without
        }
        for name in found.keys() & _ACTIONS:
            found[name] = found[name].reshape(steps, *spec.action.shape)
        pairs = zip(spec.observations, self._signals, strict=True)
        signals = {signal.name: first(steps + 1, store) for signal, store in pairs}
        aux = {name: first(steps, store) for name, store in self._aux.items()}
        return found | {
            "observations": signals if spec.keyed else signals[PLAIN],
            "context": first(steps + 1, self._context) if spec.context_size else None,
            "aux": {
                name: _as_given(values, self._aux_dtypes[name])
                for name, values in aux.items()
                if row is None or not np.isnan(values).all()  # only other episodes had it
            },
        }

    def _new(self, dtype: Any, *shape: int) -> Array:
        return np.empty((self._length, *self._rows, *shape), dtype)

    def _adopt(self, name: Any, entry: Any, rows: int | Array | None) -> bool:
        """Whether a new entry of the info gets a column. Its first value decides for good."""
        values = entry if isinstance(rows, np.ndarray) else [entry]
        if (given := next((value for value in values if value is not None), None)) is None:
            return False
        self._ignored.add(name)
        first = np.asarray(given)
        numeric = first.dtype.kind in "biuf" and 0 < first.size <= _LARGEST_INFO
        if not (numeric and isinstance(name, str) and len(self._aux) < limits.SIGNALS):
            return False
        self._ignored.remove(name)
        self._aux_dtypes[name] = first.dtype
        if first.size == 1 and len(self._single) < _SINGLE_INFOS:
            self._single.append(name)
        self._aux[name] = self._new(np.float64, *first.shape)
        self._aux[name][: self.steps + _BLANK_STEPS] = np.nan
        return True

    def _grow(self) -> None:
        self._length *= 2
        self._columns = [(place, name, _doubled(store)) for place, name, store in self._columns]
        self._signals, self._context = list(map(_doubled, self._signals)), _doubled(self._context)
        self._aux = {name: _doubled(store) for name, store in self._aux.items()}
        for store in self._aux.values():
            store[self.steps : self.steps + _BLANK_STEPS] = np.nan


def _context_dtype(spec: Spec) -> Any:
    """A history of frames and nothing else stays in bytes."""
    frames = sum(signal.size for signal in frame_signals(spec))
    is_bytes = frames == spec.observation_size and spec.context_size == spec.loop.history * frames
    return np.uint8 if is_bytes else spec.input_dtype


def _as_given(values: Array, dtype: np.dtype[Any]) -> Array:
    """Flags and whole numbers get their type back, if every step has one."""
    if dtype.kind == "f":
        return values
    with np.errstate(invalid="ignore"):
        typed = values.astype(dtype)
    return typed if np.array_equal(typed, values) else values


def _doubled(values: Array) -> Array:
    larger = np.empty((2 * len(values), *values.shape[1:]), values.dtype)
    larger[: len(values)] = values
    return larger
