"""A policy as a graph of a few float32 operators, which ONNX and TFLite both have.

A graph keeps nothing between calls, so it may take a `state` and give the `next_state`. Where the
loop has a history, a delay or a rate limit, that begins with the loop's context and a 1. A
recurrent policy's memory follows. Zeros start an episode.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal, Protocol, TypeVar, cast

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.layers import GRU, Dense
from lexci.core.network import Encoder
from lexci.core.policy import LOGITS, MEAN, Policy
from lexci.core.spec import ACTION_MASK, Spec
from lexci.export.blob import goal_span
from lexci.export.judging import Answers
from lexci.export.samples import Samples, action_inputs, flat_memory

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
    """Of a format that also holds convolutional and discrete policies."""

    def encode(self, pixels: Value, encoder: Encoder, shape: tuple[int, ...]) -> Value:
        """The features of an image whose shape is (channels, height, width)."""

    def choose(self, logits: Value, mask: Value | None) -> tuple[Value, Value]:
        """The index of the best allowed entry, or NaN if there is none, and the probabilities."""


def build(policy: Policy, graph: Builder[Value]) -> None:
    spec, loop, size = policy.spec, policy.spec.loop, policy.spec.action.size
    kept, memory_size = _kept(spec), len(flat_memory(policy.new_memory()))

    values = observation = graph.input("observation", spec.observation_size)
    if kept + memory_size:
        state = graph.input("state", kept + memory_size)
    if kept:
        spans = _remembered(spec) if loop.history else []
        newest = [_join(graph, [graph.part(observation, *span) for span in spans])] if spans else []
        resting = spec.context_size - loop.history * sum(width for _, width in spans)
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
        context = graph.part(state, 0, spec.context_size)
        context = graph.apply("add", context, graph.apply("mul", _join(graph, start + rest), fresh))
        values = _join(graph, [observation, context])

    head, hidden = _network(
        policy, graph, values, lambda start, count: graph.part(state, kept + start, count)
    )
    if spec.choices:
        action, previous, probabilities = _discrete(policy, graph, head, observation)
    else:
        action, previous = _continuous(policy, graph, head)

    following = []
    if kept:
        remembered = spec.context_size - resting
        following = list(newest)
        if loop.history > 1:
            following.append(graph.part(context, 0, remembered - remembered // loop.history))
        if loop.delay > 1:
            following.append(graph.part(context, remembered + size, (loop.delay - 1) * size))
        if loop.delay:
            following.append(action)
            action = graph.part(context, remembered, size)
        if loop.max_change:
            last = graph.part(context, spec.context_size - size, size)
            change = np.array(loop.max_change)
            action = graph.apply("max", action, apply_constants(graph, last, ("sub", change)))
            action = graph.apply("min", action, apply_constants(graph, last, ("add", change)))
            following.append(action)
        following.append(graph.constant(np.ones(1, np.float32)))
    graph.output("action", size, action)
    if memory := previous + hidden:
        following.append(_join(graph, memory))
    if following:
        graph.output("next_state", kept + memory_size, _join(graph, following))
    if spec.choices:
        graph.output("probabilities", spec.choices, probabilities)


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
) -> tuple[Value, list[Value]]:
    """The head's output, and each GRU's next state. `memory` gives a part of the present one."""
    spec, at = policy.spec, action_inputs(policy)
    images = [spec.places[encoder.signal] for encoder in policy.encoders]
    vector = [inputs]
    if images:
        edges = [0, *sorted(edge for s in images for edge in (s.start, s.stop)), spec.input_size]
        spans = zip(edges[::2], edges[1::2], strict=True)
        vector = [graph.part(inputs, start, stop - start) for start, stop in spans if stop > start]
    parts = (
        [apply_constants(graph, _join(graph, vector), *_standardising(policy))] if vector else []
    )
    for encoder, place in zip(policy.encoders, images, strict=True):
        pixels = graph.part(inputs, place.start, place.stop - place.start)
        pixels, shape = (
            apply_constants(graph, pixels, ("mul", encoder.scale)),
            encoder.image_shape(spec),
        )
        parts.append(cast(FullBuilder[Value], graph).encode(pixels, encoder, shape))
    values, hidden = _join(graph, [*parts, memory(0, at)] if at else parts), []

    head = policy.heads[LOGITS if spec.choices else MEAN]
    for _, group in groupby((*policy.trunk, head), type):
        alike = list(group)
        if dense := [layer for layer in alike if isinstance(layer, Dense)]:
            values = graph.network(values, dense)
        for unit in (layer for layer in alike if isinstance(layer, GRU)):
            hidden.append(values := _gru(graph, unit, values, memory(at, unit.size)))
            at += unit.size
    return values, hidden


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


def _continuous(policy: Policy, graph: Builder[Value], mean: Value) -> tuple[Value, list[Value]]:
    """The action and, if the policy will see it, what it remembers of that."""
    spec, (centre, half_range) = policy.spec, policy.spec.policy_range
    if policy.heads[MEAN].activation != "tanh":
        mean = apply_constants(graph, mean, ("max", -1), ("min", 1))
    action = apply_constants(graph, mean, ("mul", half_range))
    if spec.loop.max_correction:
        action = graph.apply("add", action, graph.input("base_action", spec.action.size))
    else:
        action = apply_constants(graph, action, ("add", centre))
    low, high = to_float32(spec.action.low.ravel(), 1), to_float32(spec.action.high.ravel(), -1)
    return apply_constants(graph, action, ("max", low), ("min", high)), [mean] * policy.sees_action


def _discrete(
    policy: Policy, graph: Builder[Value], logits: Value, observation: Value
) -> tuple[Value, list[Value], Value]:
    """As `_continuous`, and the probabilities."""
    spec, place = policy.spec, policy.spec.places.get(ACTION_MASK)
    mask = None if place is None else graph.part(observation, place.start, spec.choices)
    index, probabilities = cast(FullBuilder[Value], graph).choose(logits, mask)
    previous = []
    if policy.sees_action:  # one-hot: 1 less the squared distance from each index, or else 0
        distance = apply_constants(graph, index, ("sub", np.arange(spec.choices)))
        squared = graph.apply("mul", distance, distance)
        previous.append(apply_constants(graph, squared, ("mul", -1), ("add", 1), ("max", 0)))
    return apply_constants(graph, index, ("add", spec.first_choice)), previous, probabilities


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
    size, kept, recurrent = spec.action.size, _kept(spec), bool(samples.memory.size)

    def step(row: int, state: Array) -> list[Array]:
        inputs = [samples.inputs[row, : spec.observation_size]]
        if len(state):
            inputs.append(np.zeros_like(state) if samples.first[row] else state)
        if samples.base_actions is not None:
            inputs.append(samples.base_actions[row])
        return [output[0].copy() for output in call([values[None] for values in inputs])]

    context = samples.inputs[:, spec.observation_size :]
    states = np.hstack(
        [context, np.ones((len(context), min(kept, 1)), "f4"), samples.memory_before]
    )
    outputs = list(map(np.array, zip(*map(step, range(len(states)), states), strict=True)))
    chosen, differences = outputs[0], np.zeros_like(samples.actions)
    if spec.loop.delay or not spec.choices:
        differences = np.abs(outputs[0] - samples.actions)
    if spec.loop.delay:  # what the network chose shows only in the state
        end = spec.context_size - bool(spec.loop.max_change) * size
        chosen = outputs[1][:, end - size : end]
        if not spec.choices:
            differences = np.maximum(differences, np.abs(chosen - samples.chosen))
    probabilities = outputs[-1] if spec.choices else None
    if not recurrent:
        return Answers(differences, chosen, probabilities)
    state, unaided = states[0], []
    for row in range(len(states)):
        action, state, *_ = step(row, state)
        unaided.append(action)
    return Answers(differences, chosen, probabilities, outputs[1][:, kept:], np.array(unaided))


def _remembered(spec: Spec) -> list[tuple[int, int]]:
    """Start and width of the observation's values on either side of the desired goal."""
    start, size = goal_span(spec)
    spans = (0, start), (start + size, spec.observation_size - start - size)
    return [span for span in spans if span[1]]
