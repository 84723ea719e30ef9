"""The inputs that an export is calibrated and checked on, with the policy's own answers."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array, rows
from lexci.core.episode import Episode
from lexci.core.loop_state import LoopState, given_places
from lexci.core.network import RecurrentState, vector_places
from lexci.core.policy import Policy
from lexci.core.spec import UNBOUNDED, Spec

_STRETCH_STEPS = 8
_LONG_STRETCH_STEPS = 128  # enough for a memory to fill, and for an integral to grow
_ROWS = 2048  # in one set of samples
_MOST_VALUES = 2**22  # in one set of samples, which matters for wide observations


@dataclass(frozen=True, eq=False)
class Samples:
    """Short stretches of consecutive steps, a row for each step, flat and in physical units.

    The policy was reset at the start of each stretch. Every input is a float32, as in an export.
    """

    recorded: bool  # False: drawn from the policy's input statistics, for want of episodes
    inputs: Array  # the observation, then the loop's context
    first: Array  # whether the step starts a stretch
    base_actions: Array | None  # under residual control
    own: Array  # what the network gives: the action, or the correction
    chosen: Array  # with any base action, within the bounds, before any delay or rate limit
    actions: Array  # after them: what Policy.act returns
    # How far rounding the observation to float32 moved each continuous value as a fraction of its
    # range, then each probability.
    rounding: Array
    probabilities: Array  # of each discrete choice; no columns for a continuous action
    memory: Array  # after the step, as `flat_memory` gives it
    references: Array  # those that a tracking policy is given
    following: Array  # the loop's context after the step, if observation and references stayed

    @property
    def steps(self) -> Array:
        """Each row's number in its stretch."""
        rows = np.arange(len(self.first))
        return rows - np.maximum.accumulate(np.where(self.first, rows, 0))

    @property
    def memory_before(self) -> Array:
        return np.where(self.first[:, None], np.float32(0), np.roll(self.memory, 1, axis=0))


def flat_memory(memory: RecurrentState | None) -> Array:
    """As an export keeps it: the previous action, if the policy sees it, then each GRU's state."""
    return np.concatenate([memory.action, *memory.hidden]) if memory else np.zeros(0, np.float32)


def action_inputs(policy: Policy) -> int:
    """How many values of the memory are the previous action."""
    memory = policy.new_memory()
    return len(memory.action) if memory else 0


class _Stretch(NamedTuple):
    observations: Array
    base_actions: Array | None
    references: Array


class Pool:
    """A bounded, uniform sample of the steps of any number of episodes."""

    def __init__(self, spec: Spec, *, recurrent: bool = False) -> None:
        self._spec = spec
        most = max(_STRETCH_STEPS, min(_ROWS, _MOST_VALUES // spec.input_size))
        long = recurrent or spec.loop.tracks or spec.loop.action_history
        self._steps = min(most, _LONG_STRETCH_STEPS if long else _STRETCH_STEPS)
        self._given = given_places(spec) - spec.observation_size  # in the context
        self._wanted = most // self._steps
        self._kept: list[_Stretch] = []
        self._seen = 0
        self._random = np.random.default_rng(0)

    @classmethod
    def for_policy(cls, policy: Policy) -> "Pool":
        return cls(policy.spec, recurrent="recurrent" in policy.traits)

    def add(self, episode: Episode) -> None:
        if episode.set_aside:
            return
        size = 2 * self._wanted
        starts = np.arange(0, len(episode), self._steps)
        counts = self._seen + np.arange(len(starts))
        places = np.where(counts < size, counts, self._random.integers(counts + 1))
        self._seen += len(starts)
        for start, place in zip(starts[places < size], places[places < size], strict=True):
            steps = slice(start, min(start + self._steps, len(episode)))
            observations = self._spec.flatten(rows(episode.observations, steps))
            allowed = self._spec.allowed(observations)
            if allowed is not None and not self._spec.has_choice(allowed).all():
                continue  # only a foreign log has such a step
            base = episode.base_actions if self._spec.loop.max_correction else None
            if base is not None:
                base = base[steps].reshape(len(observations), -1).astype(np.float32)
            context = np.zeros((len(episode), 0)) if episode.context is None else episode.context
            references = context[steps, self._given]
            self._kept[place : place + 1] = [_Stretch(observations, base, references)]

    def samples(self, policy: Policy, *, held_out: bool = False) -> Samples:
        """One of two sets that share no step, unless the pool is all but empty."""
        stretches = self._kept[held_out::2] or self._kept[:]
        if stretches:
            return _answer(policy, stretches, recorded=True)
        random = np.random.default_rng(int(held_out))
        drawn = [_draw(policy, self._steps, random) for _ in range(self._wanted)]
        return _answer(policy, drawn, recorded=False)


def observation_bounds(spec: Spec) -> tuple[Array, Array]:
    """Flat. A bound that only stands for "none", such as the largest float32, is infinite."""
    low = np.concatenate([signal.low.ravel() for signal in spec.observations])
    high = np.concatenate([signal.high.ravel() for signal in spec.observations])
    return np.where(low > -UNBOUNDED, low, -np.inf), np.where(high < UNBOUNDED, high, np.inf)


def _draw(policy: Policy, steps: int, random: np.random.Generator) -> _Stretch:
    spec, size = policy.spec, policy.spec.observation_size
    mean, scale = np.zeros(spec.input_size), np.ones(spec.input_size)
    vector = vector_places(spec, [encoder.signal for encoder in policy.encoders])
    mean[vector], scale[vector] = policy.input_mean, policy.input_scale
    mean, scale = mean[:size], scale[:size]
    low, high = observation_bounds(spec)
    values = np.clip(random.normal(mean, scale, (steps, size)), low, high)
    # A policy that has seen no data, or does not scale, knows nothing better than the bounds.
    blind = (mean == 0) & (scale == 1) & np.isfinite(high - low)
    values[:, blind] = random.uniform(low[blind], high[blind], (steps, blind.sum()))
    if spec.mask is not None:
        lots = (random.random((steps, value.count)) for value in spec.discrete)
        values[:, spec.mask] = np.hstack([x >= x.max(axis=1, keepdims=True) / 3 for x in lots])
    references = _draw_errors(spec, values, random) if spec.loop.tracks else np.zeros((steps, 0))
    base = None
    if spec.loop.max_correction:
        bounds = spec.action.low.ravel(), spec.action.high.ravel()
        base = random.uniform(*bounds, (steps, spec.action.size)).astype(np.float32)
    return _Stretch(values, base, references)


def _draw_errors(spec: Spec, values: Array, random: np.random.Generator) -> Array:
    """Makes the observations move slowly, near their references, and returns the given ones.

    Unrelated values would be many tolerances apart, and the actions would never leave their bounds.
    """
    if not spec.choices:  # a mask stays as drawn
        values[:] = 0.95 * values[0] + 0.05 * values
    given = [np.zeros((len(values), 0))]
    for track in spec.loop.tracks:
        reference = values[:, track.signal] + track.tolerance * random.normal(0, 2, len(values))
        if track.reference is None:
            given.append(reference)
        else:
            values[:, track.reference] = reference
    return np.column_stack(given)


def _answer(policy: Policy, stretches: list[_Stretch], recorded: bool) -> Samples:
    spec = policy.spec
    centre, half_range = spec.policy_range
    low, high = spec.action.low.ravel(), spec.action.high.ravel()
    none, tracking = np.zeros(0), "tracking" in policy.traits

    def choose(
        values: Array, base: Array | float, memory: RecurrentState | None
    ) -> tuple[Array, Array, Array]:
        if spec.choices:
            features = policy.features_of_step(values, memory)
            own = policy.likeliest(features, values)
            probabilities = policy.probabilities(features, values)
        else:
            own = centre + half_range * np.minimum(np.maximum(policy.mean(values, memory), -1), 1)
            probabilities = none
        if memory:
            policy.remember(memory, own)
        return own, np.minimum(np.maximum(own + base, low), high), probabilities

    steps = []
    for stretch in stretches:
        state, memory = LoopState(spec), policy.new_memory()
        for step, observation in enumerate(stretch.observations):
            base = 0.0 if stretch.base_actions is None else stretch.base_actions[step]
            reference = stretch.references[step]
            exact = seen = state.input(observation, reference)
            if tracking:  # an export works out its errors from the rounded values
                observation, reference = observation.astype("f4"), reference.astype("f4")
                state = state if step else LoopState(spec)
                seen = state.input(observation, reference)
            rounded, unrounded = seen.astype(np.float32), None
            if exact.dtype != np.float32:
                unrounded = choose(exact, base, copy.deepcopy(memory))
            own, chosen, odds = answer = choose(rounded, base, memory)
            _, other, other_odds = unrounded or answer
            moved = np.append(((chosen - other) / (high - low))[spec.continuous], odds - other_odds)
            action = state.limit_rate(state.delay(chosen))
            state.advance(observation, action, own if spec.loop.max_correction else None)
            following = state.input(observation, reference)[spec.observation_size :]
            kept = flat_memory(memory), reference, following
            steps.append((rounded, step == 0, base, own, chosen, action, moved, odds, *kept))
    inputs, first, bases, *answers = map(np.array, zip(*steps, strict=True))
    base_actions = bases if spec.loop.max_correction else None
    return Samples(recorded, inputs, first, base_actions, *answers)
