"""The state of a control loop during one episode: history, delayed actions and integrators."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.spec import DESIRED_GOAL, Spec

INTEGRATED_ERROR = 2.0  # tolerances; a larger error counts as this, so a step winds up little
FADING = 0.05  # the share that an integral loses in a step outside `keep`, so that `keep` wins
SATURATED = 0.99  # of half the range; a tanh never quite reaches its bound


class InputPlaces(NamedTuple):
    """Where each value stands in a policy's flat input, in this order. Histories begin newest."""

    observations: Array  # (1 + history, observation size); -1 for an earlier goal
    delayed: Array  # (delay, action size), the next due first
    applied: Array  # (1, action size) under a rate limit, else no row
    actions: Array  # (action history, action size)
    references: Array  # (tracks,)
    errors: Array  # (1 + history, tracks): reference minus signal, in tolerances
    integrals: Array  # (tracks,): sums over the episode's earlier errors

    @property
    def all_actions(self) -> Array:
        """The rows of `delayed`, `applied` and `actions`."""
        return np.vstack([self.delayed, self.applied, self.actions])


def input_places(spec: Spec) -> InputPlaces:
    loop, tracks, size = spec.loop, len(spec.loop.tracks), spec.action.size
    shown = np.vstack([np.ones(spec.observation_size, bool), *[_remembered(spec)] * loop.history])
    parts, start = [np.where(shown, shown.cumsum().reshape(shown.shape) - 1, -1)], int(shown.sum())
    rows = (loop.delay, bool(loop.max_change), loop.action_history)
    for shape in (*((n, size) for n in rows), (tracks,), (1 + loop.history, tracks), (tracks,)):
        parts.append(start + np.arange(math.prod(shape)).reshape(*map(int, shape)))
        start += parts[-1].size
    return InputPlaces(*parts)


def given_places(spec: Spec) -> Array:
    """Where the input has the references that are no signals of the plant."""
    given = [track.reference is None for track in spec.loop.tracks]
    places: Array = input_places(spec).references[np.array(given, bool)]
    return places


def _remembered(spec: Spec) -> Array:
    """An earlier goal says nothing about the plant, and relabelling would leave it stale."""
    return np.concatenate(
        [np.full(each.size, each.name != DESIRED_GOAL) for each in spec.observations]
    )


class LoopState:
    """Shared by the minion and a deployed policy, so that both show the network the same input.

    Observations and actions are flat here. `InputPlaces` has the input's order. Before the first
    step, the histories hold the first observation and error, and the rest action or else the
    middle of the policy's range.
    """

    def __init__(self, spec: Spec) -> None:
        loop = spec.loop
        self._spec, self._size, self._remembered = spec, spec.context_size, _remembered(spec)
        self._history: deque[Array] = deque(maxlen=loop.history)
        self._max_change = np.array(loop.max_change) if loop.max_change else None
        self._applied = np.array(loop.rest_action)
        self._delayed = deque([self._applied] * loop.delay)
        self._actions = deque([spec.resting] * loop.action_history, loop.action_history)
        self._was_limited = np.zeros((), bool)
        self._tracking = _Tracking(spec) if loop.tracks else None

    def input(self, observation: Array, references: Array | None = None) -> Array:
        """`references` has one for each track whose reference is no signal of the plant."""
        if not self._size:
            return observation
        if not self._history:
            self._history.extend([observation[self._remembered]] * (self._history.maxlen or 0))
        last = [] if self._max_change is None else [self._applied]
        parts = [observation, *self._history, *self._delayed, *last, *self._actions]
        if self._tracking is not None:
            parts += self._tracking.input(observation, references)
        return np.concatenate(parts)

    def restore(self, flat_input: Array) -> None:
        """Go on from the step that had this input, before its `input` is called."""
        places, values = input_places(self._spec), flat_input.astype(np.float64)
        self._history.extend(values[row[row >= 0]] for row in places.observations[1:])
        self._delayed = deque(values[places.delayed])
        self._actions.extend(values[places.actions])
        if len(places.applied):
            self._applied = values[places.applied[0]]
        if self._tracking is not None:
            self._tracking.restore(values[places.errors[1:]], values[places.integrals])

    def delay(self, action: Array) -> Array:
        """Queue an action and return the one that is due."""
        if not self._delayed:
            return action
        self._delayed.append(action)
        return self._delayed.popleft()

    def limit_rate(self, action: Array) -> Array:
        if self._max_change is None:
            return action
        low, high = self._applied - self._max_change, self._applied + self._max_change
        limited: Array = np.minimum(np.maximum(action, low), high)
        if self._tracking is not None:
            self._was_limited = limited != action
        return limited

    def advance(self, observation: Array, applied: Array, own: Array | None = None) -> None:
        """End the step that `input` began.

        `own` is what the policy remembers as its action, where that is not the applied one: its
        clipped correction under residual control, and either of them without a held excitation.
        """
        self._applied = applied
        if self._history:
            self._history.appendleft(observation[self._remembered])
        own = applied if own is None else own
        self._actions.appendleft(own)
        if self._tracking is not None:
            self._tracking.advance(observation, applied, own, self._was_limited)


class _Tracking:
    """Errors and their integrals. An integral cannot grow while the actuators can do no more."""

    def __init__(self, spec: Spec) -> None:
        tracks, low, high = spec.loop.tracks, spec.action.low.ravel(), spec.action.high.ravel()
        self._signals = np.array([track.signal for track in tracks])
        self._sources = np.array([track.reference or 0 for track in tracks])
        self._given = np.array([track.reference is None for track in tracks])
        self._tolerances = np.array([track.tolerance for track in tracks])
        self._ranges = ((high + low) / 2, (high - low) / 2), spec.policy_range
        self._keep = spec.loop.keep
        self._spare_actions = max(spec.action.size - len(tracks), 0)
        self._errors: deque[Array] = deque(maxlen=spec.loop.history)
        self._error = self._integrals = np.zeros(len(tracks))

    def input(self, observation: Array, given: Array | None) -> list[Array]:
        references = observation[self._sources].astype(np.float64)
        if given is not None:
            references[self._given] = given
        self._error = (references - observation[self._signals]) / self._tolerances
        if not self._errors:
            self._errors.extend([self._error] * (self._errors.maxlen or 0))
        return [references, self._error, *self._errors, self._integrals]

    def restore(self, earlier_errors: Array, integrals: Array) -> None:
        self._errors.extend(earlier_errors)
        self._integrals = integrals

    def advance(self, observation: Array, applied: Array, own: Array, was_limited: Array) -> None:
        saturated = was_limited
        for action, (centre, half_range) in zip((applied, own), self._ranges, strict=True):
            saturated = saturated | (np.abs(action - centre) >= SATURATED * half_range)
        step = np.minimum(np.maximum(self._error, -INTEGRATED_ERROR), INTEGRATED_ERROR)
        if saturated.sum() > self._spare_actions:
            step = np.where(step * self._integrals < 0, step, 0.0)
        is_kept = all(each.low <= observation[each.signal] <= each.high for each in self._keep)
        self._integrals = self._integrals * (1.0 if is_kept else 1 - FADING) + step
        self._errors.appendleft(self._error)
