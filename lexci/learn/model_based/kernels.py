"""Runs a step's operations forwards over a horizon, and backwards for their gradients.

The tape has a block of rows for each time, and a column for each rollout. An operation adds a
function of its source rows to its target rows, so a value that stands there beforehand, such as a
disturbance, is part of the result.
"""

from typing import Any

import numba

from lexci.core.arrays import Array
from lexci.learn.off_policy.fused.matrices import multiply, tanh
from lexci.learn.off_policy.fused.simd import (
    LANES,
    OPTIONS,
    as_matrix,
    flush_denormals,
    if_less,
    kernel,
    load,
    restore_denormals,
    sqrt,
    store,
    vector,
)

# With x the source, and a and b the operation's two numbers for each rollout:
AFFINE = 0  # a x + b
CLIP = 1  # x within a and b
SIZE = 2  # a sqrt(x² + b²), a smooth absolute value
TANH = 3
OUTSIDE = 4  # 1 unless a < x < b, with no gradient
INTEGRATE = 5  # x, unless the row OTHER is above a and x leads the target away from 0
PRODUCT = 6  # the OTHER by COUNT matrix at WEIGHTS, times the rows x; it overwrites the target
# The columns of an operation's entry. Rows count from the first of the present time.
KIND, TARGET, SOURCE, COUNT, OTHER, WEIGHTS = range(6)


@numba.njit(nogil=True, **OPTIONS)  # type: ignore[untyped-decorator]
def forward(
    operations: Array,
    numbers: Array,
    weights: Array,
    tape: Array,
    first: int,
    stop: int,
    block: int,
) -> None:
    before = flush_denormals()
    for now in range(first * block, stop * block, block):
        for index in range(len(operations)):
            entry = operations[index]
            kind, target, source = entry[KIND], now + entry[TARGET], now + entry[SOURCE]
            if kind == PRODUCT:
                matrix = as_matrix(
                    weights[entry[WEIGHTS] :], entry[OTHER], entry[COUNT], entry[COUNT]
                )
                multiply(
                    tape[target : target + entry[OTHER]],
                    matrix,
                    tape[source : source + entry[COUNT]],
                )
                continue
            for lane in range(0, tape.shape[1], LANES):
                a, b = load(numbers, 2 * index, lane), load(numbers, 2 * index + 1, lane)
                for row in range(entry[COUNT]):
                    x, sum_ = load(tape, source + row, lane), load(tape, target + row, lane)
                    if kind == AFFINE:
                        x = a * x + b
                    elif kind == CLIP:
                        x = if_less(x, b, if_less(a, x, x, a), b)
                    elif kind == SIZE:
                        x = a * sqrt(x * x + b * b)
                    elif kind == TANH:
                        x = tanh(x)
                    elif kind == OUTSIDE:
                        x = 1.0 - _between(x, a, b)
                    else:
                        x = x * _integrates(x, sum_, load(tape, now + entry[OTHER], lane), a)
                    store(tape, target + row, lane, sum_ + x)
    restore_denormals(before)


@numba.njit(nogil=True, **OPTIONS)  # type: ignore[untyped-decorator]
def backward(
    operations: Array,
    numbers: Array,
    weights: Array,
    tape: Array,
    first: int,
    stop: int,
    block: int,
    slopes: Array,
    scratch: Array,
    steepest: float,
) -> None:
    """Adds to `slopes`, which has the loss's own. None beyond `steepest` passes a CLIP, so that
    an unstable rollout cannot drown the others."""
    before, most = flush_denormals(), vector(steepest)
    for now in range((stop - 1) * block, (first - 1) * block, -block):
        for index in range(len(operations) - 1, -1, -1):
            entry = operations[index]
            kind, target, source = entry[KIND], now + entry[TARGET], now + entry[SOURCE]
            if kind == OUTSIDE:
                continue
            if kind == PRODUCT:
                matrix = as_matrix(
                    weights[entry[WEIGHTS] :], entry[OTHER], entry[COUNT], entry[COUNT]
                )
                multiply(scratch[: entry[COUNT]], matrix.T, slopes[target : target + entry[OTHER]])
            for lane in range(0, tape.shape[1], LANES):
                a, b = load(numbers, 2 * index, lane), load(numbers, 2 * index + 1, lane)
                for row in range(entry[COUNT]):
                    if kind == PRODUCT:
                        slope = load(scratch, row, lane)
                    else:
                        x, slope = load(tape, source + row, lane), load(slopes, target + row, lane)
                        if kind == AFFINE:
                            slope = slope * a
                        elif kind == CLIP:
                            slope = if_less(
                                slope, most, if_less(0.0 - most, slope, slope, 0.0 - most), most
                            )
                            slope = slope * _between(x, a, b)
                        elif kind == SIZE:
                            slope = slope * a * x / sqrt(x * x + b * b)
                        elif kind == TANH:  # nothing else adds to its target
                            y = load(tape, target + row, lane)
                            slope = slope * (1.0 - y * y)
                        else:  # the target's earlier value is that of the time before
                            earlier = load(tape, target + row - block, lane)
                            slope = slope * _integrates(
                                x, earlier, load(tape, now + entry[OTHER], lane), a
                            )
                    store(slopes, source + row, lane, load(slopes, source + row, lane) + slope)
    restore_denormals(before)


@kernel
def _between(x: Any, low: Any, high: Any) -> Any:
    return if_less(low, x, if_less(x, high, 1.0, 0.0), 0.0)


@kernel
def _integrates(step: Any, integral: Any, saturated: Any, spare: Any) -> Any:
    return if_less(spare, saturated, if_less(step * integral, 0.0, 1.0, 0.0), 1.0)
