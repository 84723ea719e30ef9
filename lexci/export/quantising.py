"""A policy's layers in 8-bit integers, as TFLite defines them (Jacob et al., 2018)."""

from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.layers import Activation, Dense
from lexci.core.policy import MEAN, Policy
from lexci.export.samples import Samples

_INPUT_MARGIN = 1.1  # beyond the largest input that calibration saw
_BLUR = 0.3  # of each input's deviation
_CLIPPED = 1.01  # a mean without a tanh is cut off at 1, so its grid need not go further
_FLAT = 3.2  # from here on, tanh is within half an int8 step of 1


class Grid(NamedTuple):
    """The integer q stands for scale * (q - zero)."""

    scale: float
    zero: int


TANH_GRID = Grid(1 / 128, 0)  # fixed by the format


class Int8Layer(NamedTuple):
    weight: Array
    weight_scales: Array  # one for each output
    bias: Array  # int32, in units of the weight's scale times the input's
    activation: Activation
    grid: Grid  # of the output: after a relu, but before a tanh


class Int8Network(NamedTuple):
    input_gain: Array  # applied to the standardised input, in float
    input_grid: Grid
    layers: list[Int8Layer]


def quantise(policy: Policy, samples: Samples) -> Int8Network:
    """All values of a tensor share one grid, so each is first stretched to fill it.

    The next layer's weights undo that, which is exact for inputs and for relu units.
    """
    layers = [layer for layer in (*policy.trunk, policy.heads[MEAN]) if isinstance(layer, Dense)]
    values = (samples.inputs - policy.input_mean) / policy.input_scale
    values = values.clip(-policy.input_clip, policy.input_clip)
    gain = input_gain = _gain(values)
    grid = input_grid = _grid(_INPUT_MARGIN * values * gain)
    values = _widened(values)
    quantised = []
    for layer in layers:
        weight, bias = layer.weight / gain, layer.bias.astype(np.float64)
        values = values @ layer.weight.T + bias
        gain = np.ones(len(bias))
        if layer.activation == "tanh":
            output, values = _grid(np.clip(values, -_FLAT, _FLAT)), np.tanh(values)
        else:
            values = np.maximum(values, 0) if layer.activation == "relu" else values
            if layer is layers[-1]:
                values = np.clip(values, -_CLIPPED, _CLIPPED)
            else:
                gain = _gain(values)
            output = _grid(values * gain)
        weight, bias = weight * gain[:, None], bias * gain
        # The second term keeps the bias within 32 bits, and the third the scale above zero.
        scales = np.maximum(np.abs(weight).max(axis=1) / 127, np.abs(bias) / grid.scale / 2**24)
        scales = np.maximum(scales, 1e-9)
        weight = np.round(weight / scales[:, None]).astype(np.int8)
        bias = np.round(bias / (scales * grid.scale)).astype(np.int32)
        quantised.append(Int8Layer(weight, scales, bias, layer.activation, output))
        grid = TANH_GRID if layer.activation == "tanh" else output
    return Int8Network(input_gain.astype(np.float32), input_grid, quantised)


def _widened(values: Array) -> Array:
    """With what lies just beside the samples, and with their values in new combinations.

    A unit that saturates in a rare state costs far more than a coarser grid does.
    """
    random = np.random.default_rng(0)
    blurred = random.normal(values, _BLUR * values.std(axis=0))
    return np.vstack([values, blurred, random.permuted(values, axis=0)])


def _gain(values: Array) -> Array:
    """A column that hardly moved in calibration is left room to move later."""
    reach = np.abs(values).max(axis=0)
    gain: Array = 1 / np.maximum(reach, max(reach.max() / 8, 1e-3))
    return gain


def _grid(values: Array) -> Grid:
    low, high = min(values.min(), 0.0), max(values.max(), 1e-3)
    scale = float(high - low) / 255
    return Grid(scale, round(-128 - low / scale))
