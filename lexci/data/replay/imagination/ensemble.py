"""Small networks of one shape that are fitted side by side, in NumPy."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from lexci.core.arrays import Array

_WIDTH, _DEPTH = 96, 2
_RATE, _LAST_RATE = 1e-2, 3e-4  # at the start and the end of each fit
_TINY = 1e-20  # keeps Adam's moments out of the denormal numbers, which are slow


class Ensemble:
    """Each member has SiLU layers, and a linear path beside them.

    An error counts squared up to `huber_delta`, and linearly beyond it. `decay` is AdamW's.
    """

    def __init__(
        self, members: int, inputs: int, outputs: int, huber_delta: float, decay: float = 0.0
    ) -> None:
        self.members, self._delta, self._decay = members, huber_delta, decay
        shapes = [*pairwise([inputs, *[_WIDTH] * _DEPTH, outputs]), (inputs, outputs)]
        self._shapes = [(members, rows + 1, columns) for rows, columns in shapes]  # with a bias
        size = sum(members * rows * columns for _, rows, columns in self._shapes)
        self.weights = np.zeros(size, np.float32)
        self._layers = self._split(self.weights)

    def draw_weights(self, rng: Generator) -> None:
        """It then predicts zero."""
        for layer in self._layers[:_DEPTH]:
            layer[:] = rng.normal(0, layer.shape[1] ** -0.5, layer.shape)

    def __call__(self, inputs: Array) -> Array:
        """(members, rows, outputs), for the same rows or for each member's own."""
        return self._forward(inputs)[0]

    def fit(self, inputs: Array, targets: Array, minibatches: Array) -> None:
        """One step of Adam for each of the (steps, members, batch) rows."""
        mean, square, gradient = np.zeros((3, len(self.weights)), np.float32)
        slopes, steps = self._split(gradient), len(minibatches)
        for step, rows in enumerate(minibatches):
            self._backward(inputs[rows], targets[rows], slopes)
            gradient += _TINY
            mean += 0.1 * (gradient - mean)
            square += max(0.01, 1 / (step + 1)) * (gradient * gradient + _TINY - square)
            rate = _RATE + (_LAST_RATE - _RATE) * step / steps
            self.weights -= rate * (mean / np.sqrt(square) + self._decay * self.weights)

    def _forward(self, inputs: Array) -> tuple[Array, list[Array], list[Array]]:
        """The outputs, each layer's input, and each hidden layer's sigmoid."""
        *hidden, head, linear = self._layers
        taken, gates = [inputs], []
        for layer in hidden:
            values = _affine(taken[-1], layer)
            gates.append(0.5 + 0.5 * np.tanh(0.5 * values))
            taken.append(values * gates[-1])
        return _affine(taken[-1], head) + _affine(inputs, linear), taken, gates

    def _backward(self, inputs: Array, targets: Array, slopes: list[Array]) -> None:
        outputs, taken, gates = self._forward(inputs)
        above = (outputs - targets).clip(-self._delta, self._delta)
        _affine_slope(inputs, above, slopes[-1])
        for index in range(_DEPTH, -1, -1):
            _affine_slope(taken[index], above, slopes[index])
            if index:
                above = above @ self._layers[index][:, :-1].mT
                above *= gates[index - 1] + taken[index] * (1 - gates[index - 1])

    def _split(self, flat: Array) -> list[Array]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])[:-1]
        parts = zip(np.split(flat, ends), self._shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]


def _affine(inputs: Array, layer: Array) -> Array:
    outputs: Array = inputs @ layer[:, :-1]
    outputs += layer[:, -1:]
    return outputs


def _affine_slope(inputs: Array, above: Array, out: Array) -> None:
    np.matmul(inputs.mT, above, out=out[:, :-1])
    above.sum(axis=1, out=out[:, -1])
