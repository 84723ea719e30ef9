"""The layers of a policy, in NumPy and float32. Each has torch's weights and equations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import DataError

Activation = Literal["linear", "relu", "tanh"]

# On arrays this small, converting a Python number or mixing dtypes costs more than the arithmetic.
_ZERO = np.zeros((), np.float32)
_HALF = np.full((), 0.5, np.float32)


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(weight @ x + bias). The weight has shape (outputs, inputs)."""

    weight: Array
    bias: Array
    activation: Activation

    def __call__(self, values: Array) -> Array:
        """One input."""
        result: Array = self.weight.dot(values)
        result += self.bias
        return _activate(result, self.activation)

    def linear(self, values: Array) -> Array:
        """Before the activation, for one input or for rows of them."""
        return _affine(self.weight, self.bias, values)

    def rows(self, values: Array) -> Array:
        return _activate(self.linear(values), self.activation)

    def checked(self, inputs: int, name: str) -> int:
        """The number of outputs. Raises unless the layer is sound and takes so many inputs."""
        if self.bias.ndim != 1 or self.weight.shape != (self.bias.size, inputs):
            raise DataError(f"{name} does not take {inputs} inputs")
        _check_values((self.weight, self.bias), name)
        return self.bias.size


@dataclass(frozen=True, eq=False)
class GRU:
    """A gated recurrent unit, whose output is its new state h. Rows are stacked as r, z, n:

    r = sigmoid(Wr x + br + Ur h + cr), z likewise, n = tanh(Wn x + bn + r (Un h + cn)),
    h' = (1 - z) n + z h.
    """

    weight: Array  # W: (3 size, inputs)
    bias: Array  # b
    hidden_weight: Array  # U: (3 size, size)
    hidden_bias: Array  # c

    @property
    def size(self) -> int:
        return self.bias.size // 3

    def __call__(self, values: Array, hidden: Array) -> Array:
        """One step of an episode, or of several, each with its row of both."""
        return self._step(_affine(self.weight, self.bias, values), hidden)

    def rows(self, values: Array) -> Array:
        """The rows are the steps of one episode, from its first."""
        hidden = np.zeros(self.size, np.float32)
        result = np.empty((len(values), self.size), np.float32)
        for step, drive in enumerate(values @ self.weight.T + self.bias):
            result[step] = hidden = self._step(drive, hidden)
        return result

    def checked(self, inputs: int, name: str) -> int:
        size, tensors = self.size, (self.weight, self.bias, self.hidden_weight, self.hidden_bias)
        shapes = [(3 * size, inputs), (3 * size,), (3 * size, size), (3 * size,)]
        if not size or [tensor.shape for tensor in tensors] != shapes:
            raise DataError(f"{name} is no GRU that takes {inputs} inputs")
        _check_values(tensors, name)
        return size

    def _step(self, drive: Array, hidden: Array) -> Array:
        own, size = _affine(self.hidden_weight, self.hidden_bias, hidden).T, self.size
        drive, hidden = drive.T, hidden.T
        # This form of the sigmoid cannot overflow.
        gates = _HALF + _HALF * np.tanh(_HALF * (drive[: 2 * size] + own[: 2 * size]))
        new = np.tanh(drive[2 * size :] + gates[:size] * own[2 * size :])
        result: Array = new + gates[size:] * (hidden - new)
        return result.T


@dataclass(frozen=True, eq=False)
class Conv:
    """A convolution of images that are padded with zeros on every side."""

    weight: Array  # (output channels, input channels, height, width)
    bias: Array
    activation: Activation
    stride: int = 1
    padding: int = 0

    def rows(self, images: Array) -> Array:
        """From (rows, height, width, channels) to the same."""
        if pad := self.padding:
            images = np.pad(images, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
        windows = sliding_window_view(images, self.weight.shape[2:], axis=(1, 2))  # type: ignore[call-overload,unused-ignore]
        windows = windows[:, :: self.stride, :: self.stride]
        weight = self.weight.reshape(self.bias.size, -1)
        result = windows.reshape(-1, weight.shape[1]) @ weight.T + self.bias
        return _activate(result, self.activation).reshape(*windows.shape[:3], -1)

    def checked(self, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
        """From the (channels, height, width) of its input to that of its output."""
        weight = self.weight
        fits = weight.ndim == 4 and weight.size and weight.shape[:2] == (self.bias.size, shape[0])
        if not fits or self.bias.ndim != 1:
            raise DataError(f"{name} does not take {shape[0]} channels")
        if self.stride < 1 or not 0 <= self.padding < min(weight.shape[2:]):
            raise DataError(f"{name} needs a stride of 1 or more, and less padding than its kernel")
        height, width = (
            (side + 2 * self.padding - kernel) // self.stride + 1
            for side, kernel in zip(shape[1:], weight.shape[2:], strict=True)
        )
        if min(height, width) < 1:
            raise DataError(f"{name} has a larger kernel than its input of {shape[1]}x{shape[2]}")
        if height * width * max(weight[0].size, self.bias.size) > limits.LAYER_VALUES:
            raise DataError(f"{name} works on more than {limits.LAYER_VALUES:,} values")
        _check_values((weight, self.bias), name)
        return self.bias.size, height, width


def _affine(weight: Array, bias: Array, values: Array) -> Array:
    result: Array = (weight.dot(values) if values.ndim == 1 else values @ weight.T) + bias
    return result


def _activate(values: Array, activation: Activation) -> Array:
    if activation == "relu":
        values = np.maximum(values, _ZERO)
    elif activation == "tanh":
        values = np.tanh(values)
    return values


def _check_values(tensors: Iterable[Array], name: str) -> None:
    for tensor in tensors:
        if tensor.dtype != np.float32:
            raise DataError(f"{name} is not float32")
        if not np.isfinite(tensor).all():
            raise DataError(f"{name} holds a value that is not finite")
