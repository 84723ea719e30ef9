"""What a target looks like."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lexci.core import limits
from lexci.core.action_parts import ActionPart, DiscreteValue, as_dict, as_flat
from lexci.core.arrays import PLAIN, Array, Observations, named
from lexci.core.errors import DataError
from lexci.core.signals import Signal
from lexci.core.spaces import action_of, observations_of

ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"
ACTION_MASK = "action_mask"
UNBOUNDED = 1e30  # and beyond; many environments write the largest float for "no bound"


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


@dataclass(frozen=True, eq=False)
class Spec:
    """The signals of a target, in physical units.

    An action's values are discrete if its dtype is an integer's. A dict of actions is one array of
    floats here, and its `action_parts` say which of those are discrete. The signal `action_mask`
    has an entry for each choice of each discrete value in turn, which is 0 where that is forbidden.
    """

    observations: tuple[Signal, ...]
    action: Signal
    keyed: bool = False  # observations are dicts or tuples
    period: float | None = None  # seconds from one step to the next
    loop: Loop = field(default_factory=Loop)
    action_parts: tuple[ActionPart, ...] = ()

    def __post_init__(self) -> None:
        names = [signal.name for signal in self.observations]
        if not 0 < len(names) <= limits.SIGNALS or len(set(names)) < len(names):
            raise DataError(f"an observation needs 1 to {limits.SIGNALS} distinct signals")
        if not self.keyed and names != [PLAIN]:
            raise DataError(f"an observation that is no dict has one signal, named {PLAIN}")
        low, high = self.action.low, self.action.high
        if not (np.all(np.abs([low, high]) < UNBOUNDED) and np.all(low < high)):
            raise DataError("every action needs finite bounds with low < high")
        if self.action_parts:
            self._check_parts()
        for what, size, most in (
            ("observation", self.input_size, limits.OBSERVATION_VALUES),
            ("action", max(self.action.size, self.unit_size), limits.ACTION_VALUES),
        ):
            if size > most:
                raise DataError(f"the {what} has {size:,} values; the limit is {most:,}")
        if not self.choices and np.dtype(self.action.dtype).kind != "f":
            raise DataError(f"actions must be floating point or Discrete, not {self.action.dtype}")
        if self.period is not None and not 0 < self.period < math.inf:
            raise DataError(f"the period is {self.period}; it must be above zero and finite")
        loop = self.loop
        for values in (loop.max_change, loop.rest_action, loop.max_correction):
            if len(values) not in (0, self.action.size) or not all(map(math.isfinite, values)):
                raise DataError(f"action settings need {self.action.size} finite values")
        if self.choices:
            self._check_discrete()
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

    def _check_parts(self) -> None:
        action, parts = self.action, self.action_parts
        size = sum(part.size for part in parts if np.dtype(part.dtype).kind in "fiu")
        if action.shape != (size,) or np.dtype(action.dtype).kind != "f":
            raise DataError("an action with parts must be one row of floats, as long as those")
        names = {part.name for part in parts}
        outer = {name[:at] for name in names for at, letter in enumerate(name) if letter == "/"}
        if len(names - outer) < len(parts):
            raise DataError("the parts of an action need distinct names")

    def _check_discrete(self) -> None:
        action, loop = self.action, self.loop
        for value in self.discrete:
            dtype = self._owners[value.place].dtype
            span, most = np.iinfo(dtype), 2**24 if self.action_parts else 2**31
            ends = action.low.flat[value.place], action.high.flat[value.place]
            for number in (*ends, *loop.rest_action[value.place : value.place + 1]):
                if not max(span.min, -most) <= number <= min(span.max, most) or number % 1:
                    raise DataError(f"a discrete action of {dtype} cannot be {number:g}")
            is_limited = loop.max_change and loop.max_change[value.place] < value.count - 1
            if is_limited or loop.max_correction or (loop.max_change and not self.continuous.size):
                raise DataError("a discrete action has no rate limit and no residual control")
        if (mask := self.mask) is None:
            return
        if (size := mask.stop - mask.start) != self.choices:
            raise DataError(f"{ACTION_MASK} has {size} values, for {self.choices} actions")
        if loop.delay:
            raise DataError(f"{ACTION_MASK} cannot tell what is allowed after an action's delay")
        if self.action_parts and ACTION_MASK not in self.places:
            given = (s.name for s in self._masks for _ in range(s.size))
            owners = (self._owners[v.place].name for v in self.discrete for _ in range(v.count))
            for name, owner in zip(given, owners, strict=False):
                if not f"{name}/".startswith(f"{ACTION_MASK}/{owner}/"):
                    raise DataError(f"{name} stands where the mask of {owner} must")

    @classmethod
    def from_spaces(cls, observation_space: Any, action_space: Any) -> "Spec":
        """The spec of two Gymnasium spaces. A tuple is a dict with the keys 0, 1, ...

        Nested keys are joined with a slash.
        """
        action, parts = action_of(action_space)
        observations, keyed = observations_of(observation_space)
        return cls(observations, action, keyed, action_parts=parts)

    @property
    def format_version(self) -> int:
        """Of files and messages that hold it. A reader of version 1 would miss any of these."""
        loop = self.loop
        return 2 if loop.action_history or loop.tracks or loop.keep or self.action_parts else 1

    @property
    def has_goals(self) -> bool:
        return {ACHIEVED_GOAL, DESIRED_GOAL} <= {signal.name for signal in self.observations}

    @cached_property
    def _owners(self) -> list[ActionPart]:
        """The part that each value of the flat action belongs to."""
        whole = ActionPart(self.action.name, self.action.dtype, self.action.shape)
        return [part for part in self.action_parts or [whole] for _ in range(part.size)]

    @cached_property
    def discrete(self) -> tuple[DiscreteValue, ...]:
        values, stop = [], 0
        for place in (at for at, part in enumerate(self._owners) if part.is_discrete):
            first, last = int(self.action.low.flat[place]), int(self.action.high.flat[place])
            values.append(DiscreteValue(place, first, slice(stop, stop := stop + last - first + 1)))
        return tuple(values)

    @cached_property
    def continuous(self) -> Array:
        """Where the flat action has its continuous values."""
        return np.flatnonzero([not part.is_discrete for part in self._owners])

    @cached_property
    def choices(self) -> int:
        """The number of choices of all discrete values together; 0 where there are none."""
        return sum(value.count for value in self.discrete)

    @cached_property
    def first_choice(self) -> int:
        """Of an action that is one discrete value."""
        (value,) = self.discrete
        return value.first

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """For each choice, the place of its value in the flat action, and its number."""
        pairs = [(v.place, v.first + n) for v in self.discrete for n in range(v.count)]
        places, numbers = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        return places, numbers

    @property
    def unit_size(self) -> int:
        """Of `unit_actions`."""
        return len(self.continuous) + self.choices

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each signal stands in the flat input."""
        stops = np.cumsum([signal.size for signal in self.observations]).tolist()
        pairs = zip(self.observations, stops, strict=True)
        return {signal.name: slice(stop - signal.size, stop) for signal, stop in pairs}

    @cached_property
    def _masks(self) -> list[Signal]:
        """Several discrete values may have a dict or a tuple of masks."""
        inner = (f"{ACTION_MASK}/",) if self.action.shape else ()
        return [s for s in self.observations if s.name == ACTION_MASK or s.name.startswith(inner)]

    @cached_property
    def mask(self) -> slice | None:
        """Where the flat input has it."""
        if not (self.choices and self._masks):
            return None
        return slice(self.places[self._masks[0].name].start, self.places[self._masks[-1].name].stop)

    def allowed(self, inputs: Array) -> Array | None:
        """Which choices the mask allows, in one flat input or in rows of them. None: no mask."""
        return None if self.mask is None else inputs[..., self.mask] > 0

    def has_choice(self, allowed: Array) -> Array:
        """Whether each discrete value has a choice left, in one mask or in rows of them."""
        starts = [value.entries.start for value in self.discrete]
        return np.asarray(np.logical_or.reduceat(allowed, starts, axis=-1).all(axis=-1))

    def choosable(self, flat_input: Array) -> Array | None:
        """As `allowed`, where an action is due."""
        if (allowed := self.allowed(flat_input)) is not None and not self.has_choice(allowed):
            raise DataError(f"{ACTION_MASK} allows no action, but the episode has not ended")
        return allowed

    def unit_actions(self, actions: Array) -> Array:
        """The policy's flat actions as a network takes them.

        The continuous values come first, within -1 and 1, and then each discrete one as one-hot.
        """
        unit = np.clip((actions - self.policy_range[0]) / self.policy_range[1], -1, 1)
        if self.choices:
            unit = np.concatenate([unit[..., self.continuous], self.chosen(actions)], axis=-1)
        return np.asarray(unit, np.float32)

    def chosen(self, actions: Array) -> Array:
        """For each choice, whether these flat actions make it."""
        places, numbers = self.entries
        return np.asarray(actions[..., places] == numbers)

    def are_choices(self, actions: Array) -> Array:
        """For each row of actions, whether every discrete value is one of its choices."""
        made = self.chosen(actions.reshape(-1, self.action.size)).sum(axis=1)
        return np.asarray(made == len(self.discrete))

    def joined(self, continuous: Array | None, discrete: Sequence[Any]) -> Array:
        """Flat actions from their continuous values, if they have any, and each discrete one."""
        dtype = np.float64 if self.continuous.size else np.int64
        actions = np.empty((*np.shape(discrete[0]), self.action.size), dtype)
        if self.continuous.size:
            actions[..., self.continuous] = continuous
        for value, chosen in zip(self.discrete, discrete, strict=True):
            actions[..., value.place] = chosen
        return actions

    def for_target(self, actions: Array) -> Any:
        """A copy of a flat action, or of rows of them, as Gymnasium's space would sample it."""
        if self.action_parts:
            return as_dict(self.action_parts, actions)
        shaped = actions.reshape((*actions.shape[:-1], *self.action.shape))
        return shaped.astype(self.action.dtype)[()] if self.choices else shaped.copy()

    def flat_action(self, given: Any, *rows: int) -> Array:
        """The opposite of `for_target`, in float64. It also takes an action that is flat."""
        parts, size = self.action_parts, self.action.size
        try:
            if parts and isinstance(given, Mapping):
                return as_flat(parts, given, *rows)
            return np.array(given, np.float64).reshape(*rows, size)
        except (LookupError, TypeError, ValueError):
            shapes = ", ".join(f"{part.size} for {part.name}" for part in parts)
            wanted = f"a dict of numbers: {shapes}" if parts else f"{size} numbers"
            raise DataError(f"{given!r:.80}, not {wanted}") from None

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
    def continuous_range(self) -> tuple[Array, Array]:
        """The `policy_range` of the continuous values."""
        return self.policy_range[0][self.continuous], self.policy_range[1][self.continuous]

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

    def unflatten(self, flat: Array) -> Observations:
        """The signals of one flat observation or input, or of rows of them."""
        rows = flat.shape[:-1]
        signals = {
            s.name: flat[..., self.places[s.name]].astype(s.dtype).reshape((*rows, *s.shape))
            for s in self.observations
        }
        return signals if self.keyed else signals[PLAIN]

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
        parts = (f"{part.name} {part.dtype} {part.shape}" for part in self.action_parts)
        yield "the action", f"a dict of {', '.join(parts)}" if self.action_parts else "an array"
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
