"""Draws a minibatch and scales it, as lexci.data.replay and lexci.learn.scaling do."""

from typing import NamedTuple

from lexci.core.arrays import Array
from lexci.data.replay.memory import LEAST_PRIORITY
from lexci.learn.off_policy.fused.simd import kernel

# The rows of `Minibatch.scalars`.
REWARD, DISCOUNT, WEIGHT, TARGET_VALUE, LOG_DENSITY, TD_ERROR = range(6)


class Column(NamedTuple):
    """One of its two arrays is empty, so that one compiled function serves both dtypes."""

    single: Array
    double: Array
    places: Array  # of the values to take from each row
    offset: Array
    scale: Array
    clip: float


class Transitions(NamedTuple):
    inputs: Column
    actions: Column
    next_inputs: Column
    chosen: Column  # 0 for each choice that was made
    allowed: Column
    next_allowed: Column
    rewards: Array
    discounts: Array
    weights: Array
    value_offset: float
    value_scale: float


class Tree(NamedTuple):
    """A SumTree's levels in one array. Without priorities, `starts` is empty."""

    nodes: Array
    starts: Array  # of each level, then the end
    alpha: float
    newest: int  # the slot that was filled last


class Minibatch(NamedTuple):
    """Each is (features, batch)."""

    inputs: Array
    actions: Array
    next_inputs: Array
    chosen: Array  # one-hot
    allowed: Array  # no rows without a mask
    next_allowed: Array
    scalars: Array


@kernel
def _gather(out: Array, column: Column, slots: Array) -> None:
    for at in range(len(slots)):
        for row in range(len(column.offset)):
            if len(column.double):
                value = column.double[slots[at], column.places[row]]
            else:
                value = column.single[slots[at], column.places[row]]
            value = (value - column.offset[row]) / column.scale[row]
            out[row, at] = min(max(value, -column.clip), column.clip)


@kernel
def gather(batch: Minibatch, data: Transitions, slots: Array) -> None:
    _gather(batch.inputs, data.inputs, slots)
    _gather(batch.actions, data.actions, slots)
    _gather(batch.next_inputs, data.next_inputs, slots)
    _gather(batch.chosen, data.chosen, slots)
    _gather(batch.allowed, data.allowed, slots)
    _gather(batch.next_allowed, data.next_allowed, slots)
    for at in range(len(slots)):
        for entry in range(len(batch.chosen)):
            batch.chosen[entry, at] = batch.chosen[entry, at] == 0
        reward, discount = data.rewards[slots[at]], data.discounts[slots[at]]
        batch.scalars[REWARD, at] = (reward - (1 - discount) * data.value_offset) / data.value_scale
        batch.scalars[DISCOUNT, at] = discount
        batch.scalars[WEIGHT, at] = data.weights[slots[at]]


@kernel
def find(slots: Array, tree: Tree, fractions: Array) -> None:
    """One slot from each of as many equal shares of the total weight."""
    nodes, starts = tree.nodes, tree.starts
    top, whole = nodes[starts[-2] : starts[-1]], 0.0
    for weight in top:
        whole += weight
    node, before = 0, 0.0
    for at in range(len(slots)):
        rest = (at + fractions[at]) / len(slots) * whole
        while node < len(top) - 1 and before + top[node] <= rest:
            before += top[node]
            node += 1
        slot, rest = node, rest - before
        for level in range(len(starts) - 3, -1, -1):
            left = nodes[starts[level] + 2 * slot]
            slot = 2 * slot + (rest >= left)
            rest -= left * (rest >= left)
        slots[at] = slot if nodes[slot] else tree.newest


@kernel
def weigh(batch: Minibatch, tree: Tree, slots: Array, beta: float) -> None:
    least = tree.nodes[slots[0]]
    for slot in slots:
        least = min(least, tree.nodes[slot])
    for at in range(len(slots)):
        batch.scalars[WEIGHT, at] *= (least / tree.nodes[slots[at]]) ** beta


@kernel
def reprioritise(tree: Tree, slots: Array, batch: Minibatch) -> None:
    nodes, starts = tree.nodes, tree.starts
    for at in range(len(slots)):
        slot, error = slots[at], batch.scalars[TD_ERROR, at]
        if error - error == 0:  # finite
            nodes[slot] = max(error, LEAST_PRIORITY) ** tree.alpha
            for level in range(len(starts) - 2):
                slot >>= 1
                left = starts[level] + 2 * slot
                nodes[starts[level + 1] + slot] = nodes[left] + nodes[left + 1]
