"""What a target looks like."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lexci.core import limits
from lexci.core.arrays import PLAIN, Array, Observations, named
from lexci.core.errors import DataError

ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"
ACTION_MASK = "action_mask"
UNBOUNDED = 1e30  # and beyond; many environments write the largest float for "no bound"


@dataclass(frozen=True, eq=False)
class Signal:
    """One array of an observation, or the action. Bounds are float64 and have its shape."""

    name: str
    dtype: str
    low: Array
    high: Array
    labels: tuple[str, ...] = ()  # one for each element, or none
    units: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.low.shape != self.high.shape or not self.low.size:
            raise DataError(f"{self.name}: bounds of shapes {self.low.shape} and {self.high.shape}")
        if not np.all(self.low <= self.high):
            raise DataError(f"{self.name}: a lower bound is not at or below its upper bound")
        if {len(self.labels), len(self.units)} - {0, self.size}:
            raise DataError(f"{self.name}: needs {self.size} labels and units, or none")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @cached_property
    def size(self) -> int:
        return self.low.size

    def label(self, element: int) -> str:
        return self.labels[element] if self.labels else f"{self.name}[{element}]"


@dataclass(frozen=True)
class Track:
    """A signal that follows a reference. Places count the values of the flat observation."""

    signal: int
    reference: int | None  # None: it is no signal of the plant, and is given at each step
    tolerance: float  # the error that counts as there, in the signal's unit


@dataclass(frozen=True)
class Bound:
    signal: int  # its place in the flat observation
    low: float  # infinite where that side is open
    high: float


@dataclass(frozen=True)
class Loop:
    """What stands between the policy and the plant. Tuples have one entry for each action value."""

    history: int = 0  # earlier observations that the policy also sees
    delay: int = 0  # steps between choosing an action and applying it
    max_change: tuple[float, ...] = ()  # the rate limit, as the largest change in one step
    rest_action: tuple[float, ...] = ()  # what acts on the plant before an episode's first step
    max_correction: tuple[float, ...] = ()  # set when the policy corrects an existing controller
    action_history: int = 0  # earlier actions that the policy also sees
    tracks: tuple[Track, ...] = ()
    keep: tuple[Bound, ...] = ()  # while a signal is outside its bound, the integrals fade

    @property
    def format_version(self) -> int:
        """Of files and messages that hold it. A reader of version 1 would miss the last three."""
        return 2 if self.action_history or self.tracks or self.keep else 1


@dataclass(frozen=True, eq=False)
class Spec:
    """The signals of a target, in physical units.

    An action that is one whole number is discrete. The signal `action_mask` then has a value for
    each choice, which is 0 where that is forbidden.
    """

    observations: tuple[Signal, ...]
    action: Signal
    keyed: bool = False  # observations are dicts or tuples
    period: float | None = None  # seconds from one step to the next
    loop: Loop = field(default_factory=Loop)

    def __post_init__(self) -> None:
        names = [signal.name for signal in self.observations]
        if not 0 < len(names) <= limits.SIGNALS or len(set(names)) < len(names):
            raise DataError(f"an observation needs 1 to {limits.SIGNALS} distinct signals")
        if not self.keyed and names != [PLAIN]:
            raise DataError(f"an observation that is no dict has one signal, named {PLAIN}")
        low, high = self.action.low, self.action.high
        if not (np.all(np.abs([low, high]) < UNBOUNDED) and np.all(low < high)):
            raise DataError("every action needs finite bounds with low < high")
        for what, size, most in (
            ("observation", self.input_size, limits.OBSERVATION_VALUES),
            ("action", max(self.action.size, self.choices), limits.ACTION_VALUES),
        ):
            if size > most:
                raise DataError(f"the {what} has {size:,} values; the limit is {most:,}")
        if self.choices:
            self._check_discrete()
        elif np.dtype(self.action.dtype).kind != "f":
            raise DataError(f"actions must be floating point or Discrete, not {self.action.dtype}")
        if self.period is not None and not 0 < self.period < math.inf:
            raise DataError(f"the period is {self.period}; it must be above zero and finite")
        loop = self.loop
        for values in (loop.max_change, loop.rest_action, loop.max_correction):
            if len(values) not in (0, self.action.size) or not all(map(math.isfinite, values)):
                raise DataError(f"action settings need {self.action.size} finite values")
        if min((*loop.max_change, *loop.max_correction, 1.0)) <= 0:
            raise DataError("rate limits and corrections must be above zero")
        if (loop.delay or loop.max_change) and not loop.rest_action:
            raise DataError("a delay or a rate limit needs a rest action")
        if not all(0 <= b.signal < self.observation_size and b.low <= b.high for b in loop.keep):
            raise DataError("a kept signal is not in the observation, or its range is empty")
        for track in loop.tracks:
            places = {track.signal, track.reference or 0}
            if not all(0 <= place < self.observation_size for place in places):
                raise DataError("a tracked signal or its reference is not in the observation")
            if not 0 < track.tolerance < math.inf:
                raise DataError(f"a tolerance is {track.tolerance}; it must be above zero")

    def _check_discrete(self) -> None:
        action, loop = self.action, self.loop
        span = np.iinfo(action.dtype)
        low, high = max(span.min, -(2**31)), min(span.max, 2**31)
        for value in (float(action.low), float(action.high), *loop.rest_action):
            if not (low <= value <= high and value == int(value)):
                raise DataError(f"a discrete action of {action.dtype} cannot be {value:g}")
        if loop.max_change or loop.max_correction:
            raise DataError("a discrete action has no rate limit and no residual control")
        if (mask := self._mask) is None:
            return
        if (size := mask.stop - mask.start) != self.choices:
            raise DataError(f"{ACTION_MASK} has {size} values, for {self.choices} actions")
        if loop.delay:
            raise DataError(f"{ACTION_MASK} cannot tell what is allowed after an action's delay")

    @classmethod
    def from_spaces(cls, observation_space: Any, action_space: Any) -> "Spec":
        """The spec of two Gymnasium spaces. A tuple is a dict with the keys 0, 1, ...

        Nested keys are joined with a slash.
        """
        from gymnasium import spaces

        if not isinstance(action_space, spaces.Box | spaces.Discrete):
            raise DataError(f"the action space is {action_space}; it must be a Box or Discrete")
        keyed = isinstance(observation_space, spaces.Dict | spaces.Tuple)
        observations = tuple(_signals("" if keyed else PLAIN, observation_space))
        return cls(observations, next(_signals("action", action_space)), keyed)

    @property
    def has_goals(self) -> bool:
        return {ACHIEVED_GOAL, DESIRED_GOAL} <= {signal.name for signal in self.observations}

    @cached_property
    def choices(self) -> int:
        """The number of discrete actions; 0 where they are continuous."""
        action = self.action
        discrete = not action.shape and np.dtype(action.dtype).kind in "iu"
        return int(action.high - action.low) + 1 if discrete else 0

    @cached_property
    def first_choice(self) -> int:
        return int(self.action.low)

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each signal stands in the flat input."""
        stops = np.cumsum([signal.size for signal in self.observations]).tolist()
        pairs = zip(self.observations, stops, strict=True)
        return {signal.name: slice(stop - signal.size, stop) for signal, stop in pairs}

    @cached_property
    def _mask(self) -> slice | None:
        return self.places.get(ACTION_MASK) if self.choices else None

    def allowed(self, inputs: Array) -> Array | None:
        """Which choices the mask allows, in one flat input or in rows of them. None: no mask."""
        return None if self._mask is None else inputs[..., self._mask] > 0

    def choosable(self, flat_input: Array) -> Array | None:
        """As `allowed`, where an action is due."""
        if (allowed := self.allowed(flat_input)) is not None and not allowed.any():
            raise DataError(f"{ACTION_MASK} allows no action, but the episode has not ended")
        return allowed

    def unit_actions(self, actions: Array) -> Array:
        """The policy's flat actions as a network takes them: within -1 and 1, or one-hot."""
        if self.choices:
            unit = actions == self.first_choice + np.arange(self.choices)
        else:
            unit = np.clip((actions - self.policy_range[0]) / self.policy_range[1], -1, 1)
        return np.asarray(unit, np.float32)

    def for_target(self, action: Array) -> Any:
        """A copy of a flat action, in the form that Gymnasium's space would sample."""
        return action[0] if self.choices else action.reshape(self.action.shape).copy()

    @cached_property
    def observation_size(self) -> int:
        return sum(signal.size for signal in self.observations)

    @cached_property
    def context_size(self) -> int:
        """Values of the loop's own state that the policy sees after the observation."""
        goal = sum(signal.size for signal in self.observations if signal.name == DESIRED_GOAL)
        loop = self.loop
        actions = loop.delay + bool(loop.max_change) + loop.action_history
        observed = loop.history * (self.observation_size - goal)
        return observed + actions * self.action.size + (loop.history + 3) * len(loop.tracks)

    @property
    def input_size(self) -> int:
        return self.observation_size + self.context_size

    @cached_property
    def input_dtype(self) -> np.dtype[Any]:
        """The narrowest float that holds every input value."""
        return np.result_type(np.float32, *(signal.dtype for signal in self.observations))

    @cached_property
    def policy_range(self) -> tuple[Array, Array]:
        """Centre and half-width of what the policy chooses: the action, or the correction."""
        if self.loop.max_correction:
            return np.zeros(self.action.size), np.array(self.loop.max_correction)
        low, high = self.action.low.ravel(), self.action.high.ravel()
        return (high + low) / 2, (high - low) / 2

    @cached_property
    def resting(self) -> Array:
        """What a policy chooses to leave the plant alone: the rest action, or else the middle."""
        rests = self.loop.rest_action and not self.loop.max_correction
        return np.array(self.loop.rest_action) if rests else self.policy_range[0]

    @cached_property
    def _plain(self) -> tuple[np.dtype[Any], tuple[int, ...]] | None:
        """Of an observation that needs no conversion."""
        signal = self.observations[0]
        return None if self.keyed else (np.dtype(signal.dtype), signal.shape)

    def read(self, observation: Any) -> list[Array]:
        """The signals of one observation as the target gave it, checked for their shapes."""
        if (
            type(observation) is np.ndarray
            and (observation.dtype, observation.shape) == self._plain
        ):
            return [observation]
        return self.read_rows(observation)

    def read_rows(self, observation: Any, *rows: int) -> list[Array]:
        """As `read`, where each signal has these dimensions before its own."""
        values = []
        for signal in self.observations:
            value = _lookup(observation, signal.name) if self.keyed else observation
            try:
                array = _cast(value, signal.dtype)
            except (TypeError, ValueError, OverflowError):
                raise DataError(f"{signal.name} is not {signal.dtype}: {value!r:.80}") from None
            if array.shape != (shape := (*rows, *signal.shape)):
                if array.size != math.prod(rows) or signal.size != 1:
                    raise DataError(f"{signal.name} has shape {array.shape}, not {shape}")
                array = array.reshape(shape)
            values.append(array)
        return values

    def flatten(
        self,
        observations: Observations,
        context: Array | None = None,
        without: Collection[str] = (),
    ) -> Array:
        """Many observations as a matrix of shape (rows, input_size), less the signals `without`."""
        signals = named(observations)
        parts = [
            signals[s.name].reshape(-1, s.size)[:, : 0 if s.name in without else None]
            for s in self.observations
        ]
        if context is not None:
            parts.append(context)
        return np.concatenate(parts, axis=1, dtype=self.input_dtype)

    def difference(self, other: "Spec") -> str | None:
        """The first field in which `other` differs, in words.

        Labels and units may differ, unless a label has moved to another place.
        """
        for (name, ours), (_, theirs) in zip(self._fields(), other._fields(), strict=False):
            if not np.array_equal(ours, theirs):
                return f"{name} is {_brief(theirs)}, not {_brief(ours)}"
        for ours, theirs in zip(self._labels(), other._labels(), strict=True):
            known = set(ours) & set(theirs) - {""}
            for before, now in zip(ours, theirs, strict=True):
                if before != now and known & {before, now}:
                    return f"{now or 'another signal'} stands where {before or 'another'} did"
        return None

    def _labels(self) -> Iterator[list[str]]:
        for signals in (self.observations, [self.action]):
            yield [label for each in signals for label in each.labels or [""] * each.size]

    def _fields(self) -> Iterator[tuple[str, Any]]:
        yield "the observation", "a dict" if self.keyed else "an array"
        yield "the list of signals", [signal.name for signal in self.observations]
        for signal in (*self.observations, self.action):
            for name in ("shape", "dtype", "low", "high"):
                yield f"{signal.name}.{name}", getattr(signal, name)
        yield "period", self.period
        tracks = self.loop.tracks
        yield "task.track, by index,", [track.signal for track in tracks]
        for track in tracks:
            name = f"task.track.{track.signal}"
            shown = f"observation {track.reference}"
            yield f"{name}.reference", "made by lexci" if track.reference is None else shown
            yield f"{name}.tolerance", track.tolerance
        yield "task.keep", str({bound.signal: [bound.low, bound.high] for bound in self.loop.keep})
        yield from vars(self.loop).items()


def _cast(value: Any, dtype: str) -> Array:
    if dtype.startswith("float"):
        return np.asarray(value, dtype=dtype)
    # NumPy would turn a NaN or a value out of range into some valid integer, which no guard sees.
    given = np.asarray(value)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, copy=False)
    if array is not given and not np.all(np.abs(given.astype(np.float64) - array) < 1):
        raise ValueError
    return array


def _brief(value: Any) -> str:
    return np.array2string(value, threshold=12) if isinstance(value, np.ndarray) else str(value)


def _lookup(observation: Any, name: str) -> Any:
    if isinstance(observation, tuple | list):
        observation = {str(index): part for index, part in enumerate(observation)}
    if isinstance(observation, Mapping):
        if name in observation:
            return observation[name]
        outer, _, inner = name.partition("/")
        if inner and outer in observation:
            return _lookup(observation[outer], inner)
    if name.partition("/")[0].isdecimal():
        raise DataError(f"the observation must be a tuple or a dict with the part {name}")
    raise DataError(f"the observation must be a dict with the key {name}")


def _signals(name: str, space: Any) -> Iterator[Signal]:
    from gymnasium import spaces

    bounds: tuple[Any, Any]
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _signals(f"{name}/{key}" if name else str(key), inner)
        return
    if isinstance(space, spaces.Box):
        bounds = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        bounds = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        bounds = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise DataError(f"{name} is {space}; use Box, Discrete, MultiBinary, Dict or Tuple")
    low, high = (np.array(bound, dtype=np.float64) for bound in bounds)
    yield Signal(name, np.dtype(space.dtype).name, low, high)
