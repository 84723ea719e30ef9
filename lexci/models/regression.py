"""An ensemble of regressions, each a linear map plus a small network for what that misses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.models.adam import Adam

MEMBERS = 5
HIDDEN = 16
BLOCK = 25  # consecutive rows stay together, since their errors are alike
_UPDATES, _BATCH, _RATE, _CHECKS = 1200, 128, 1e-2, 12
_HELD_OUT_ROWS = 2000  # of each member, at most
_OUTLIER = 2.0  # residual deviations, beyond which the loss grows linearly
_LINEAR_FLOOR = 1e-7  # the variance below which the linear map's inputs are not whitened


class Prior(NamedTuple):
    """What the networks expect of the data."""

    weight_price: float  # of their squared weights, against the sum of the rows' losses
    floor: float  # the variance below which their inputs are not whitened


# A plant's next step is nearly linear and noisy, and hangs on small differences of its inputs.
DYNAMICS = Prior(weight_price=2.0, floor=0.03)
# A reward is strongly curved, and computed from the inputs as they are.
REWARD = Prior(weight_price=0.1, floor=1.0)


@dataclass(frozen=True, eq=False)
class Regression:
    """y = output @ [tanh(hidden @ [x, 1]), x, 1], for each member."""

    hidden: Array  # (members, HIDDEN, inputs + 1)
    output: Array  # (members, outputs, HIDDEN + inputs + 1)

    def __call__(self, inputs: Array) -> Array:
        """Each member's result for rows of inputs: (members, rows, outputs)."""
        given = _with_ones(inputs)
        features = np.tanh(given @ self.hidden.swapaxes(1, 2))
        weights = self.output.swapaxes(1, 2)
        result: Array = features @ weights[:, :HIDDEN] + given @ weights[:, HIDDEN:]
        return result

    def held_out(self, inputs: Array, rows: Array) -> Array:
        """For those rows of its data, the result of the member that has not seen each."""
        result: Array = self(inputs)[unseen_by(rows), np.arange(len(rows))]
        return result

    def linearised(self, inputs: Array) -> Array:
        """Weights on [x, 1] with the mean slope and the mean value of all members on those rows."""
        gains = (1 - np.tanh(_with_ones(inputs) @ self.hidden.swapaxes(1, 2)) ** 2).mean(axis=1)
        through = self.output[:, :, :HIDDEN] * gains[:, None] @ self.hidden
        weights: Array = (through + self.output[:, :, HIDDEN:]).mean(axis=0)
        weights[:, -1] = self(inputs).mean(axis=(0, 1)) - weights[:, :-1] @ inputs.mean(axis=0)
        return weights


def unseen_by(rows: Array) -> Array:
    """The member that leaves each of these rows out."""
    members: Array = rows // BLOCK % MEMBERS
    return members


def fit_regression(
    inputs: Array, targets: Array, prior: Prior, rng: np.random.Generator
) -> Regression:
    """Each member leaves out some blocks of rows, and weighs the others at random.

    The networks are kept as they were when they did best on the rows left out. So on a linear
    plant, or with few rows, they add nothing.
    """
    rows = np.arange(len(inputs))
    left_out = unseen_by(rows) == np.arange(MEMBERS)[:, None]
    chances = rng.gamma(4.0, size=(MEMBERS, rows[-1] // BLOCK + 1))[:, rows // BLOCK]
    chances = chances * ~left_out + 1e-9
    chances /= chances.sum(axis=1, keepdims=True)
    to_linear, to_network = (whitening(inputs, floor) for floor in (_LINEAR_FLOOR, prior.floor))
    plain, soft = _with_ones(inputs) @ to_linear.T, _with_ones(inputs) @ to_network.T
    weighted = plain.T * chances[:, None]
    ridge = np.eye(plain.shape[1]) * 0.1 / len(rows)
    linear = np.linalg.solve(weighted @ plain + ridge, weighted @ targets)
    errors = targets - plain @ linear
    deviation = np.maximum(1.25 * np.abs(errors).mean(axis=(0, 1)), 1e-6)
    plain, soft, errors = (each.astype(np.float32) for each in (plain, soft, errors / deviation))
    hidden, output, more = _fit_networks(
        plain, soft, errors, chances, left_out, prior.weight_price, rng
    )
    direct = (linear + more * deviation).swapaxes(1, 2) @ to_linear
    return Regression(
        hidden.swapaxes(1, 2) @ to_network,
        np.concatenate([(output * deviation).swapaxes(1, 2), direct], axis=2),
    )


def _fit_networks(
    plain: Array,
    soft: Array,
    errors: Array,
    chances: Array,
    left_out: Array,
    weight_price: float,
    rng: np.random.Generator,
) -> list[Array]:
    """By Adam: the hidden and the output weights, and a change to the linear ones."""
    count, width, outputs = len(plain), plain.shape[1], errors.shape[2]
    flat, gradient = np.zeros(
        (2, MEMBERS, (width + outputs) * HIDDEN + width * outputs), np.float32
    )

    def parts(values: Array) -> list[Array]:
        pieces = np.split(values, [width * HIDDEN, (width + outputs) * HIDDEN], axis=1)
        return [
            piece.reshape(MEMBERS, rows, -1)
            for piece, rows in zip(pieces, (width, HIDDEN, width), strict=True)
        ]

    (hidden, output, linear), gradients = parts(flat), parts(gradient)
    hidden[:] = (
        rng.normal(size=hidden.shape) * 0.7 / np.sqrt((soft**2).mean(axis=0).sum() - 1 + 1e-9)
    )
    hidden[:, -1] = rng.normal(size=(MEMBERS, HIDDEN)) * 0.7
    errors, firsts = errors.reshape(-1, outputs), count * np.arange(MEMBERS)[:, None]
    drawn = np.stack([rng.choice(count, (_UPDATES, _BATCH), p=each) for each in chances], axis=1)
    unseen = np.stack(
        [
            np.resize(
                rng.permutation(np.flatnonzero(each) if each.any() else count),
                min(count // MEMBERS + BLOCK, _HELD_OUT_ROWS),
            )
            for each in left_out
        ]
    )

    def misses(rows: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        """And what each of the three parts was given. `take` is several times faster than []."""
        inner, direct = soft.take(rows, axis=0), plain.take(rows, axis=0)
        features = np.tanh(inner @ hidden)
        miss = features @ output + direct @ linear - errors.take(firsts + rows, axis=0)
        return miss, (inner, features, direct)

    adam = Adam(flat, epsilon=1e-8)
    best, least, decayed = flat.copy(), np.inf, (width + outputs) * HIDDEN
    for step in range(_UPDATES + 1):
        if step % (_UPDATES // _CHECKS) == 0:
            loss = np.sqrt(misses(unseen)[0] ** 2 + _OUTLIER**2).mean()
            if loss < least:
                best, least = flat.copy(), loss
        if step == _UPDATES:
            break
        miss, given = misses(drawn[step])
        slope = miss / np.sqrt(1 + (miss / _OUTLIER) ** 2) / _BATCH
        # Over an axis of one, matmul falls back on a slow loop.
        back = (np.matmul if outputs > 1 else np.multiply)(slope, output.swapaxes(1, 2))
        back *= 1 - given[1] ** 2
        for out, before, after in zip(gradients, given, (back, slope, slope), strict=True):
            np.matmul(before.swapaxes(1, 2), after, out=out)
        gradient[:, :decayed] += weight_price / count * flat[:, :decayed]
        flat -= adam.step(gradient, _RATE * (1 - step / _UPDATES))
    return parts(best.astype(np.float64))


def whitening(inputs: Array, floor: float) -> Array:
    """From [x, 1] to uncorrelated values, and 1."""
    centre, scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-6)
    standard = (inputs - centre) / scale
    variances, directions = np.linalg.eigh(standard.T @ standard / len(inputs))
    turn = directions.T / scale / np.sqrt(np.abs(variances) + floor)[:, None]
    return np.block([[turn, -(turn @ centre)[:, None]], [np.zeros(len(turn)), 1.0]])


def _with_ones(inputs: Array) -> Array:
    return np.concatenate([inputs, np.ones((*inputs.shape[:-1], 1))], axis=-1)
