"""A policy as a graph of a few float32 operators, which ONNX and TFLite both have.

A graph keeps nothing between calls. Where the loop has a history, a delay or a rate limit, it
takes a `state` and gives the `next_state`: the loop's context, then a 1. Zeros start an episode.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.layers import Dense
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Spec
from lexci.export.blob import goal_span
from lexci.export.samples import Samples

Operator = Literal["add", "sub", "mul", "min", "max"]
Value = TypeVar("Value")  # a row of numbers in the graph


class Builder(Protocol[Value]):
    def input(self, name: str, size: int) -> Value: ...
    def output(self, name: str, size: int, value: Value) -> None: ...
    def constant(self, values: Array) -> Value: ...
    def apply(self, operator: Operator, left: Value, right: Value) -> Value: ...
    def join(self, parts: Sequence[Value]) -> Value: ...
    def part(self, value: Value, start: int, size: int) -> Value: ...
    def network(self, value: Value, layers: Sequence[Dense]) -> Value: ...


def build(policy: Policy, graph: Builder[Value]) -> None:
    spec, loop, size = policy.spec, policy.spec.loop, policy.spec.action.size

    def apply(value: Value, *steps: tuple[Operator, Array]) -> Value:
        for operator, constant in steps:
            value = graph.apply(operator, value, graph.constant(constant.astype(np.float32)))
        return value

    def join(parts: Sequence[Value]) -> Value:
        return graph.join(parts) if len(parts) > 1 else parts[0]

    values = observation = graph.input("observation", spec.observation_size)
    if spec.context_size:
        state = graph.input("state", spec.context_size + 1)
        spans = _remembered(spec) if loop.history else []
        newest = [join([graph.part(observation, *span) for span in spans])] if spans else []
        resting = spec.context_size - loop.history * sum(width for _, width in spans)
        rest = (
            [graph.constant(np.resize(np.array(loop.rest_action, "f4"), resting))]
            if resting
            else []
        )
        start = newest
        for _ in range(loop.history - 1):  # two at a time: TFLite Micro joins at most ten
            start = [join(start + newest)]
        started = graph.part(state, spec.context_size, 1)
        fresh = graph.apply("sub", graph.constant(np.ones(1, np.float32)), started)
        context = graph.part(state, 0, spec.context_size)
        context = graph.apply("add", context, graph.apply("mul", join(start + rest), fresh))
        values = join([observation, context])

    values = graph.network(apply(values, *_standardising(policy)), layers(policy))
    centre, half_range = spec.policy_range
    action = apply(values, ("mul", half_range))
    if loop.max_correction:
        if policy.heads[MEAN].activation != "tanh":
            action = apply(action, ("max", -half_range), ("min", half_range))
        action = graph.apply("add", action, graph.input("base_action", size))
    else:
        action = apply(action, ("add", centre))
    low, high = to_float32(spec.action.low.ravel(), 1), to_float32(spec.action.high.ravel(), -1)
    action = apply(action, ("max", low), ("min", high))
    if not spec.context_size:
        graph.output("action", size, action)
        return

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
        last, change = (
            graph.part(context, spec.context_size - size, size),
            np.array(loop.max_change),
        )
        action = graph.apply("max", action, apply(last, ("sub", change)))
        action = graph.apply("min", action, apply(last, ("add", change)))
        following.append(action)
    graph.output("action", size, action)
    following.append(graph.constant(np.ones(1, np.float32)))
    graph.output("next_state", spec.context_size + 1, join(following))


def layers(policy: Policy) -> tuple[Dense, ...]:
    return (*policy.dense_trunk("this format"), policy.heads[MEAN])


def standardised(policy: Policy, inputs: Array) -> Array:
    """What the first layer sees."""
    values: Array = (inputs - policy.input_mean) / policy.input_scale
    return values.clip(-policy.input_clip, policy.input_clip)


def _standardising(policy: Policy) -> list[tuple[Operator, Array]]:
    """The mean goes in two parts, so that a small signal on a large offset keeps its digits."""
    coarse = policy.input_mean.astype(np.float32)
    steps: list[tuple[Operator, Array]] = [("sub", coarse), ("sub", policy.input_mean - coarse)]
    steps.append(("mul", 1 / policy.input_scale))
    if np.isfinite(policy.input_clip):
        clip = np.array([policy.input_clip])
        steps += [("max", -clip), ("min", clip)]
    return steps


def differences(call: Callable[[list[Array]], list[Array]], spec: Spec, samples: Samples) -> Array:
    """Run a graph on each sample. `call` takes its inputs and gives its outputs, in their order.

    Each step gets the state that the policy had, so that no error is counted twice.
    """
    size, delay, limited = spec.action.size, spec.loop.delay, bool(spec.loop.max_change)
    found = []
    for row, values in enumerate(samples.inputs):
        inputs = [values[: spec.observation_size]]
        if spec.context_size:
            state = np.append(values[spec.observation_size :], np.float32(1))
            inputs.append(np.zeros_like(state) if samples.first[row] else state)
        if samples.base_actions is not None:
            inputs.append(samples.base_actions[row])
        outputs = [output[0] for output in call([values[None] for values in inputs])]
        found.append(outputs[0] - samples.actions[row])
        if delay:  # what the network chose shows only in the state
            end = spec.context_size - limited * size
            queued = outputs[1][end - size : end] - samples.chosen[row]
            found[-1] = np.maximum(np.abs(found[-1]), np.abs(queued))
    return np.array(found)


def _remembered(spec: Spec) -> list[tuple[int, int]]:
    """Start and width of the observation's values on either side of the desired goal."""
    start, size = goal_span(spec)
    spans = (0, start), (start + size, spec.observation_size - start - size)
    return [span for span in spans if span[1]]
