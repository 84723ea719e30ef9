"""Dense networks, forwards and backwards, and their optimiser.

Activations are held as (features, batch), so that every loop runs along the batch, however thin a
layer is. A layer's weights are (inputs + 1, outputs): its input ends in a row of ones for the bias.
"""

import math
from typing import Any, NamedTuple

from lexci.core.arrays import Array
from lexci.learn.networks.parameters import ADAM_BETAS, ADAM_EPSILON, NORM_EPSILON
from lexci.learn.off_policy.fused.matrices import multiply, multiply_transposed, tanh
from lexci.learn.off_policy.fused.simd import (
    LANES,
    as_matrix,
    if_less,
    kernel,
    load,
    sqrt,
    store,
    total,
    vector,
)

# The rows of a network's parameters.
TRAINED, TARGET, GRADIENT, MEAN, SQUARE = range(5)
# The columns of a layer's entry. NORM is where the gains start, followed by the shifts, or -1.
INPUTS, OUTPUTS, WEIGHTS, STRIDE, NORM, TANH = range(6)


class Network(NamedTuple):
    """Several networks of one shape."""

    layers: Array  # (layers, 6)
    parameters: Array  # (members, 5, size)
    tape: Array  # (members, layers + 1, widest + 1, batch): each layer's input, then the output
    normed: Array  # (members, layers, widest + 1, batch): before the gain, then 1 / deviation
    transposed: Array  # (batch, widest): scratch


@kernel
def forward(network: Network, member: int, which: int, columns: int, scratch: Array) -> None:
    """From the tape's first entry to its last, with the TRAINED or the TARGET parameters."""
    parameters, tape = network.parameters[member, which], network.tape[member]
    for index in range(len(network.layers)):
        layer = network.layers[index]
        inputs, outputs = layer[INPUTS] + 1, layer[OUTPUTS]
        weights = as_matrix(parameters[layer[WEIGHTS] :], inputs, outputs, layer[STRIDE])
        out = tape[index + 1, :outputs, :columns]
        multiply(out, weights.T, tape[index, :inputs, :columns])
        if layer[NORM] >= 0:
            _normalise(out, network.normed[member, index], parameters[layer[NORM] :], scratch[0])
        if index + 1 < len(network.layers):
            _activate(out, layer[TANH])


@kernel
def backward(network: Network, member: int, columns: int, scratch: Array, learn: bool) -> int:
    """From the loss's gradient at the output, in `scratch[0]`.

    With `learn` it leaves the parameters' GRADIENT. Otherwise it leaves that of the input, in the
    matrix of `scratch` that the result names.
    """
    parameters, tape = network.parameters[member, TRAINED], network.tape[member]
    gradient = network.parameters[member, GRADIENT]
    side = 0
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        inputs, outputs = layer[INPUTS], layer[OUTPUTS]
        start, stride, norm = layer[WEIGHTS], layer[STRIDE], layer[NORM]
        slope = scratch[side, :outputs, :columns]
        if index + 1 < len(network.layers):
            _deactivate(slope, tape[index + 1], layer[TANH])
        if norm >= 0:
            normed = network.normed[member, index]
            _denormalise(slope, normed, parameters[norm:], gradient[norm:], learn)
        if learn:
            out = as_matrix(gradient[start:], inputs + 1, outputs, stride)
            multiply_transposed(out, tape[index, : inputs + 1, :columns], slope, network.transposed)
        if index or not learn:
            side = 1 - side
            weights = as_matrix(parameters[start:], inputs, outputs, stride)
            multiply(scratch[side, :inputs, :columns], weights, slope)
    return side


@kernel
def _step(values: Any) -> Any:
    """ReLU's slope. A choice between 0 and the value in place would compile to a masked store,
    which is ten times slower on AMD's processors without AVX-512."""
    return if_less(0.0, values, 1.0, 0.0)


@kernel
def _activate(values: Array, is_tanh: int) -> None:
    for row in range(values.shape[0]):
        for column in range(0, values.shape[1], LANES):
            x = load(values, row, column)
            store(values, row, column, tanh(x) if is_tanh else x * _step(x))


@kernel
def _deactivate(slope: Array, activated: Array, is_tanh: int) -> None:
    for row in range(slope.shape[0]):
        for column in range(0, slope.shape[1], LANES):
            y, above = load(activated, row, column), load(slope, row, column)
            store(slope, row, column, above * (1.0 - y * y if is_tanh else _step(y)))


@kernel
def _normalise(values: Array, normed: Array, norm: Array, spare: Array) -> None:
    rows, columns = values.shape
    share = 1 / rows
    for column in range(0, columns, 2 * LANES):  # two at a time, since each sum waits for itself
        other = min(column + LANES, columns - LANES)
        mean = mean_2 = variance = variance_2 = vector(0.0)
        for row in range(rows):
            mean, mean_2 = mean + load(values, row, column), mean_2 + load(values, row, other)
        mean, mean_2 = mean * share, mean_2 * share
        for row in range(rows):
            off, off_2 = load(values, row, column) - mean, load(values, row, other) - mean_2
            variance, variance_2 = variance + off * off, variance_2 + off_2 * off_2
        store(spare, 0, column, mean)
        store(spare, 0, other, mean_2)
        store(normed, rows, column, 1.0 / sqrt(variance * share + NORM_EPSILON))
        store(normed, rows, other, 1.0 / sqrt(variance_2 * share + NORM_EPSILON))
    for row in range(rows):
        gain, shift = norm[row], norm[rows + row]
        for column in range(0, columns, LANES):
            x = (load(values, row, column) - load(spare, 0, column)) * load(normed, rows, column)
            store(normed, row, column, x)
            store(values, row, column, x * gain + shift)


@kernel
def _denormalise(slope: Array, normed: Array, norm: Array, gradient: Array, learn: bool) -> None:
    rows, columns = slope.shape
    share = 1 / rows
    for row in range(rows if learn else 0):
        of_gain, of_shift = vector(0.0), vector(0.0)
        for column in range(0, columns, LANES):
            above = load(slope, row, column)
            of_gain, of_shift = of_gain + above * load(normed, row, column), of_shift + above
        gradient[row], gradient[rows + row] = total(of_gain), total(of_shift)
    for column in range(0, columns, LANES):
        mean, along = vector(0.0), vector(0.0)
        for row in range(rows):
            scaled = load(slope, row, column) * norm[row]
            mean, along = mean + scaled, along + scaled * load(normed, row, column)
        mean, along, inverse = mean * share, along * share, load(normed, rows, column)
        for row in range(rows):
            scaled = load(slope, row, column) * norm[row]
            store(slope, row, column, (scaled - mean - along * load(normed, row, column)) * inverse)


@kernel
def descend(network: Network, member: int, steps: int, rate: float, settings: Any) -> None:
    """Clip the gradient, add the L2 term, take Adam's step number `steps`, and move the target."""
    parameters, l2, tau = network.parameters[member], settings.l2, settings.tau
    squares = vector(0.0)
    for at in range(0, parameters.shape[1], LANES):
        squares = squares + load(parameters, GRADIENT, at) * load(parameters, GRADIENT, at)
    clip = min(1.0, settings.max_gradient_norm / (math.sqrt(total(squares)) + 1e-6))
    for index in range(len(network.layers) if l2 else 0):
        layer = network.layers[index]
        for at in range(layer[WEIGHTS], layer[WEIGHTS] + layer[INPUTS] * layer[STRIDE]):
            parameters[GRADIENT, at] += l2 / clip * parameters[TRAINED, at]
    first, second = ADAM_BETAS
    stride, unbias = rate / (1 - first**steps), 1 / math.sqrt(1 - second**steps)
    for at in range(0, parameters.shape[1], LANES):
        gradient = load(parameters, GRADIENT, at) * clip
        mean = load(parameters, MEAN, at) * first + gradient * (1 - first)
        square = load(parameters, SQUARE, at) * second + gradient * gradient * (1 - second)
        step = mean * stride / (sqrt(square) * unbias + ADAM_EPSILON)
        trained, target = load(parameters, TRAINED, at) - step, load(parameters, TARGET, at)
        store(parameters, MEAN, at, mean)
        store(parameters, SQUARE, at, square)
        store(parameters, TRAINED, at, trained)
        store(parameters, TARGET, at, target + (trained - target) * tau)
