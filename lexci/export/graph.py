"""A policy as a graph of a few float32 operators, which ONNX and TFLite both have.

A graph keeps nothing between calls, so it may take a `state` and give the `next_state`. Where the
loop has a history, a delay, a rate limit or tracked signals, that begins with the loop's context
and a 1. A recurrent policy's memory follows. Zeros start an episode.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Generic, Literal, Protocol, TypeVar, cast

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.layers import GRU, Dense
from lexci.core.loop_state import FADING, INTEGRATED_ERROR, SATURATED, input_places
from lexci.core.network import Encoder, frame_places
from lexci.core.policy import LOGITS, MEAN, Policy
from lexci.core.spec import Spec
from lexci.export.blob import goal_span
from lexci.export.samples import Samples, action_inputs, flat_memory
from lexci.export.verification import Answers

Operator = Literal["add", "sub", "mul", "min", "max"]
Value = TypeVar("Value")  # a row of numbers in the graph


class Builder(Protocol[Value]):
    def input(self, name: str, size: int) -> Value: ...
    def output(self, name: str, size: int, value: Value) -> None: ...
    def constant(self, values: Array) -> Value: ...
    def apply(self, operator: Operator, left: Value, right: Value) -> Value: ...
    def join(self, parts: Sequence[Value]) -> Value: ...
    def part(self, value: Value, start: int, size: int) -> Value: ...
    def tanh(self, value: Value) -> Value: ...
    def network(self, value: Value, layers: Sequence[Dense]) -> Value: ...


class FullBuilder(Builder[Value], Protocol):
    """Of a format that also holds convolutional, discrete and tracking policies."""

    def encode(self, pixels: Value, encoder: Encoder, shape: tuple[int, ...], frames: int) -> Value:
        """The features of frames in a row. Stacked, their shape is (channels, height, width)."""

    def choose(self, logits: Value, mask: Value | None) -> tuple[Value, Value]:
        """The index of the best allowed entry, and the probabilities.

        The index is NaN if no entry is allowed, or if a logit is not finite.
        """

    def below(self, left: Value, right: Value) -> Value:
        """1 where left < right, and else 0."""


def build(policy: Policy, graph: Builder[Value]) -> None:
    spec, loop, size = policy.spec, policy.spec.loop, policy.spec.action.size
    kept, memory_size = _kept(spec), len(flat_memory(policy.new_memory()))

    values = observation = graph.input("observation", spec.observation_size)
    if kept + memory_size:
        state = graph.input("state", kept + memory_size)
    tracking = None
    if kept:
        spans = _remembered(spec) if loop.history else []
        newest = [_join(graph, [graph.part(observation, *span) for span in spans])] if spans else []
        remembered = loop.history * sum(width for _, width in spans)
        resting = (loop.delay + bool(loop.max_change)) * size
        rest = (
            [graph.constant(np.resize(np.array(loop.rest_action, "f4"), resting))]
            if resting
            else []
        )
        start = newest
        for _ in range(loop.history - 1):  # two at a time: TFLite Micro joins at most ten
            start = [_join(graph, start + newest)]
        started = graph.part(state, spec.context_size, 1)
        fresh = graph.apply("sub", graph.constant(np.ones(1, np.float32)), started)
        parts = [observation]
        if remembered + resting:
            context = graph.part(state, 0, remembered + resting)
            initial = graph.apply("mul", _join(graph, start + rest), fresh)
            parts.append(context := graph.apply("add", context, initial))
        if "tracking" in policy.traits:
            tracking = _Tracking(spec, cast(FullBuilder[Value], graph), observation)
            parts += tracking.inputs(state, remembered + resting, fresh)
        values = _join(graph, parts)

    heads, hidden = _network(
        policy, graph, values, lambda start, count: graph.part(state, kept + start, count)
    )
    previous: list[Value] = []
    if MEAN in heads:
        action, previous, offset = _continuous(policy, graph, heads[MEAN])
    if LOGITS in heads:
        by_place, one_hot, probabilities = _discrete(policy, graph, heads[LOGITS], observation)
        for rank, place in enumerate(spec.continuous.tolist()):
            by_place[place] = graph.part(action, rank, 1)
        action, previous = _join(graph, [by_place[n] for n in range(size)]), previous + one_hot

    following = []
    if kept:
        following = list(newest)
        if loop.history > 1:
            following.append(graph.part(context, 0, remembered - remembered // loop.history))
        if loop.delay > 1:
            following.append(graph.part(context, remembered + size, (loop.delay - 1) * size))
        if loop.delay:
            following.append(action)
            action = graph.part(context, remembered, size)
        due = action
        if loop.max_change:
            last = graph.part(context, remembered + resting - size, size)
            change = np.array(loop.max_change)
            action = graph.apply("max", action, apply_constants(graph, last, ("sub", change)))
            action = graph.apply("min", action, apply_constants(graph, last, ("add", change)))
            following.append(action)
        if tracking is not None:
            following += tracking.following(due, action, offset if loop.max_correction else action)
        following.append(graph.constant(np.ones(1, np.float32)))
    graph.output("action", size, action)
    if memory := previous + hidden:
        following.append(_join(graph, memory))
    if following:
        graph.output("next_state", kept + memory_size, _join(graph, following))
    if spec.choices:
        graph.output("probabilities", spec.choices, probabilities)


class _Tracking(Generic[Value]):
    """The end of the context: earlier actions, references, errors and integrals. See LoopState."""

    def __init__(self, spec: Spec, graph: FullBuilder[Value], observation: Value) -> None:
        self._spec, self._graph, self._observation = spec, graph, observation

    def inputs(self, state: Value, at: int, fresh: Value) -> list[Value]:
        """From the state's values that begin `at`. `fresh` is 1 in an episode's first step."""
        spec, loop, graph = self._spec, self._spec.loop, self._graph
        tracks, earlier = len(loop.tracks), loop.action_history * spec.action.size

        def history(start: int, size: int, first: Value) -> Value:
            initial = graph.apply("mul", first, fresh)
            return graph.apply("add", graph.part(state, start, size), initial)

        parts = []
        if earlier:
            before = np.resize(spec.resting, earlier)
            self._actions = history(at, earlier, graph.constant(before.astype("f4")))
            parts.append(self._actions)
        if not tracks:
            return parts
        self._references = self._reference_row()
        signals = _join(graph, [self._observed(track.signal) for track in loop.tracks])
        scale = np.array([1 / track.tolerance for track in loop.tracks])
        self._error = graph.apply("sub", self._references, signals)
        self._errors = self._error = apply_constants(graph, self._error, ("mul", scale))
        if loop.history:
            first = _join(graph, [self._error] * loop.history)
            older = history(at + earlier + 2 * tracks, loop.history * tracks, first)
            self._errors = graph.join([self._error, older])
        self._integrals = graph.part(state, spec.context_size - tracks, tracks)
        return [*parts, self._references, self._errors, self._integrals]

    def following(self, due: Value, applied: Value, own: Value) -> list[Value]:
        """The same part of the next state. `due` is the action before its rate limit."""
        loop, graph, parts = self._spec.loop, self._graph, []
        if loop.action_history:
            parts.append(own)
        if loop.action_history > 1:
            older = (loop.action_history - 1) * self._spec.action.size
            parts.append(graph.part(self._actions, 0, older))
        if not loop.tracks:
            return parts
        parts += [self._references, self._error]
        if loop.history:
            parts.append(graph.part(self._errors, 0, loop.history * len(loop.tracks)))

        bound = INTEGRATED_ERROR
        step = apply_constants(graph, self._error, ("max", -bound), ("min", bound))
        unwinds = graph.below(graph.apply("mul", step, self._integrals), self._number(0))
        may_move = graph.apply("max", unwinds, self._has_room(due, applied, own))
        integrals = self._integrals
        if loop.keep:
            kept = apply_constants(graph, self._is_outside_keep(), ("mul", -FADING), ("add", 1))
            integrals = graph.apply("mul", integrals, kept)
        return [*parts, graph.apply("add", integrals, graph.apply("mul", step, may_move))]

    def _reference_row(self) -> Value:
        graph, places = self._graph, [track.reference for track in self._spec.loop.tracks]
        if count := places.count(None):
            row = graph.input("reference", count)
            given = (graph.part(row, index, 1) for index in range(count))
        return _join(graph, [next(given) if at is None else self._observed(at) for at in places])

    def _has_room(self, due: Value, applied: Value, own: Value) -> Value:
        """1 while enough actions are neither at a bound nor held back by their rate limit."""
        spec, graph = self._spec, self._graph
        low, high = spec.action.low.ravel(), spec.action.high.ravel()
        limited = graph.apply("add", graph.below(due, applied), graph.below(applied, due))
        free = apply_constants(graph, limited, ("mul", -1), ("add", 1))
        ranges = ((high + low) / 2, (high - low) / 2), spec.policy_range
        for action, (centre, half_range) in zip((applied, own), ranges, strict=True):
            above = graph.below(self._number(centre - SATURATED * half_range), action)
            below = graph.below(action, self._number(centre + SATURATED * half_range))
            free = graph.apply("mul", free, graph.apply("mul", above, below))
        needed = min(spec.action.size, len(spec.loop.tracks))
        return graph.below(self._number(needed - 0.5), self._sum(free, spec.action.size))

    def _is_outside_keep(self) -> Value:
        graph, keep = self._graph, self._spec.loop.keep
        values = _join(graph, [self._observed(bound.signal) for bound in keep])
        under = graph.below(values, self._number([bound.low for bound in keep]))
        over = graph.below(self._number([bound.high for bound in keep]), values)
        count = self._sum(graph.apply("add", under, over), len(keep))
        return apply_constants(graph, count, ("min", 1))

    def _observed(self, place: int) -> Value:
        return self._graph.part(self._observation, place, 1)

    def _number(self, values: Array | list[float] | float) -> Value:
        return self._graph.constant(to_float32(np.array(values, np.float64, ndmin=1)))

    def _sum(self, values: Value, size: int) -> Value:
        ones = Dense(np.ones((1, size), np.float32), np.zeros(1, np.float32), "linear")
        return self._graph.network(values, [ones])


def apply_constants(
    graph: Builder[Value], value: Value, *steps: tuple[Operator, Array | float]
) -> Value:
    for operator, constant in steps:
        value = graph.apply(operator, value, graph.constant(np.array(constant, "f4", ndmin=1)))
    return value


def _join(graph: Builder[Value], parts: Sequence[Value]) -> Value:
    return graph.join(parts) if len(parts) > 1 else parts[0]


def _kept(spec: Spec) -> int:
    """The values of the state that are the loop's."""
    return spec.context_size and spec.context_size + 1


def _network(
    policy: Policy, graph: Builder[Value], inputs: Value, memory: Callable[[int, int], Value]
) -> tuple[dict[str, Value], list[Value]]:
    """The heads' outputs, and each GRU's next state. `memory` gives a part of the present one."""
    spec, at = policy.spec, action_inputs(policy)
    images = [frame_places(spec, encoder.signal) for encoder in policy.encoders]
    vector = [inputs]
    if images:
        inner = sorted(edge for places in images for s in places for edge in (s.start, s.stop))
        edges = [0, *inner, spec.input_size]
        spans = zip(edges[::2], edges[1::2], strict=True)
        vector = [graph.part(inputs, start, stop - start) for start, stop in spans if stop > start]
    parts = (
        [apply_constants(graph, _join(graph, vector), *_standardising(policy))] if vector else []
    )
    for encoder, places in zip(policy.encoders, images, strict=True):
        pixels = _join(graph, [graph.part(inputs, s.start, s.stop - s.start) for s in places])
        pixels = apply_constants(graph, pixels, ("mul", encoder.scale))
        shape = encoder.image_shape(spec)
        parts.append(cast(FullBuilder[Value], graph).encode(pixels, encoder, shape, len(places)))
    values, hidden = _join(graph, [*parts, memory(0, at)] if at else parts), []

    names = [MEAN] * bool(spec.continuous.size) + [LOGITS] * bool(spec.choices)
    heads = [policy.heads[name] for name in names]
    # A single head goes with the trunk, since a format may quantise those as one.
    for _, group in groupby((*policy.trunk, *heads * (len(heads) == 1)), type):
        alike = list(group)
        if dense := [layer for layer in alike if isinstance(layer, Dense)]:
            values = graph.network(values, dense)
        for unit in (layer for layer in alike if isinstance(layer, GRU)):
            hidden.append(values := _gru(graph, unit, values, memory(at, unit.size)))
            at += unit.size
    outputs = [graph.network(values, [head]) for head in heads] if len(heads) > 1 else [values]
    return dict(zip(names, outputs, strict=True)), hidden


def _gru(graph: Builder[Value], unit: GRU, values: Value, hidden: Value) -> Value:
    """From plain operators, which more importers know than a format's own GRU."""
    size = unit.size
    drive = graph.network(values, [Dense(unit.weight, unit.bias, "linear")])
    own = graph.network(hidden, [Dense(unit.hidden_weight, unit.hidden_bias, "linear")])
    gates = graph.apply("add", graph.part(drive, 0, 2 * size), graph.part(own, 0, 2 * size))
    gates = graph.tanh(apply_constants(graph, gates, ("mul", 0.5)))
    gates = apply_constants(graph, gates, ("mul", 0.5), ("add", 0.5))
    own = graph.apply("mul", graph.part(gates, 0, size), graph.part(own, 2 * size, size))
    new = graph.tanh(graph.apply("add", graph.part(drive, 2 * size, size), own))
    held = graph.apply("mul", graph.part(gates, size, size), graph.apply("sub", hidden, new))
    return graph.apply("add", new, held)


def _continuous(
    policy: Policy, graph: Builder[Value], mean: Value
) -> tuple[Value, list[Value], Value]:
    """Those values; what a recurrent policy remembers of them; their offset from base or centre."""
    spec, (centre, half_range) = policy.spec, policy.spec.continuous_range
    if policy.heads[MEAN].activation != "tanh":
        mean = apply_constants(graph, mean, ("max", -1), ("min", 1))
    action = offset = apply_constants(graph, mean, ("mul", half_range))
    if spec.loop.max_correction:
        action = graph.apply("add", action, graph.input("base_action", spec.action.size))
    else:
        action = apply_constants(graph, action, ("add", centre))
    low, high = to_float32(spec.action.low.ravel(), 1), to_float32(spec.action.high.ravel(), -1)
    low, high = low[spec.continuous], high[spec.continuous]
    action = apply_constants(graph, action, ("max", low), ("min", high))
    return action, [mean] * policy.sees_action, offset


def _discrete(
    policy: Policy, graph: Builder[Value], logits: Value, observation: Value
) -> tuple[dict[int, Value], list[Value], Value]:
    """Those values by their place; what a recurrent policy remembers of them; the probabilities."""
    spec, chosen, previous, probabilities = policy.spec, {}, [], []
    for value in spec.discrete:
        start, count = value.entries.start, value.count
        mask = graph.part(observation, spec.mask.start + start, count) if spec.mask else None
        index, odds = cast(FullBuilder[Value], graph).choose(graph.part(logits, start, count), mask)
        if policy.sees_action:  # one-hot: 1 less the squared distance from each index, or else 0
            distance = apply_constants(graph, index, ("sub", np.arange(count)))
            squared = graph.apply("mul", distance, distance)
            previous.append(apply_constants(graph, squared, ("mul", -1), ("add", 1), ("max", 0)))
        chosen[value.place] = apply_constants(graph, index, ("add", value.first))
        probabilities.append(odds)
    return chosen, previous, _join(graph, probabilities)


def _standardising(policy: Policy) -> list[tuple[Operator, Array]]:
    """The mean goes in two parts, so that a small signal on a large offset keeps its digits."""
    coarse = policy.input_mean.astype(np.float32)
    steps: list[tuple[Operator, Array]] = [("sub", coarse), ("sub", policy.input_mean - coarse)]
    steps.append(("mul", 1 / policy.input_scale))
    if np.isfinite(policy.input_clip):
        clip = np.array([policy.input_clip])
        steps += [("max", -clip), ("min", clip)]
    return steps


def answers(call: Callable[[list[Array]], list[Array]], spec: Spec, samples: Samples) -> Answers:
    """Run a graph on each sample. `call` takes its inputs and gives its outputs, in their order.

    Each step gets the state that the policy had, so that no error is counted twice.
    """
    kept, recurrent = _kept(spec), bool(samples.memory.size)

    def step(row: int, state: Array) -> list[Array]:
        inputs = [samples.inputs[row, : spec.observation_size]]
        if len(state):
            inputs.append(np.zeros_like(state) if samples.first[row] else state)
        if samples.references.size:
            inputs.append(samples.references[row])
        if samples.base_actions is not None:
            inputs.append(samples.base_actions[row])
        return [output[0].copy() for output in call([values[None] for values in inputs])]

    context = samples.inputs[:, spec.observation_size :]
    states = np.hstack(
        [context, np.ones((len(context), min(kept, 1)), "f4"), samples.memory_before]
    )
    outputs = list(map(np.array, zip(*map(step, range(len(states)), states), strict=True)))
    chosen, differences = outputs[0], np.abs(outputs[0] - samples.actions)
    if spec.loop.delay:  # what the network chose shows only in the state
        chosen = outputs[1][:, input_places(spec).delayed[-1] - spec.observation_size]
        own = spec.continuous
        differences[:, own] = np.maximum(differences, np.abs(chosen - samples.chosen))[:, own]
    else:  # `chosen` stands for the discrete values
        differences[:, spec.entries[0]] = 0
    probabilities = outputs[-1] if spec.choices else None
    if not (recurrent or spec.loop.tracks or spec.loop.action_history):
        return Answers(differences, chosen, probabilities)
    state, unaided = states[0], []
    for row in range(len(states)):
        action, state, *_ = step(row, state)
        unaided.append(action)
    memory, context = outputs[1][:, kept:], outputs[1][:, : spec.context_size]
    return Answers(differences, chosen, probabilities, memory, np.array(unaided), context)


def _remembered(spec: Spec) -> list[tuple[int, int]]:
    """Start and width of the observation's values on either side of the desired goal."""
    start, size = goal_span(spec)
    spans = (0, start), (start + size, spec.observation_size - start - size)
    return [span for span in spans if span[1]]
