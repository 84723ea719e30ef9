"""Improves an actor by the gradient of its cost through the plant models."""

from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array
from lexci.learn.model_based.actor import Actor, still_actor
from lexci.learn.model_based.lqi import linear_controllers
from lexci.learn.model_based.rollouts import Forecast, Rollouts
from lexci.models.adam import Adam

_RATE, _WARM_UP, _SLOWING = 1.5e-2, 20, 300  # the last two in updates
_AVERAGED = 0.03  # the share of the newest weights in the result
_FLOOR = 1e-2  # the variance below which a mix of inputs is not whitened
_DECAY = 0.02  # of the network's last weights, in each update and for each unit of the rate
_LEAST_INTEGRAL = 0.5  # of the linear-quadratic controller's gain


class Search:
    """Adam works on whitened inputs, since a history's values are nearly the same.

    The network does not see the integrals, and their gains keep the direction of the
    linear-quadratic controller's. So the loop cannot come to rest with an error.
    """

    def __init__(self, rollouts: Rollouts, earlier: Actor, rng: np.random.Generator) -> None:
        self.rollouts, loop = rollouts, rollouts.loop
        self._integrals = slice(len(loop.places) - loop.integrals.count, len(loop.places))
        start = self._best_linear(earlier)
        self._integral_gains = start.linear[:, self._integrals].copy()
        self._actor = earlier.taking(loop.places)
        self._keep_integrating()
        forecast, fresh = rollouts.forecast(self._actor), rollouts.forecast(start)
        is_new = fresh.cost <= forecast.cost or not earlier.layers[0].any()
        if fresh.cost <= forecast.cost:
            self._actor, forecast = start, fresh
        self.action_scale = np.maximum(forecast.actions.std(axis=0), rollouts.recorded_spread / 2)
        self._whitening = self._whitened(forecast)
        if is_new:
            self._randomise(rng)
        self.actor = replace(self._actor, layers=[each.copy() for each in self._actor.layers])
        size = sum(each.size for each in self._actor.layers)
        self._adam = Adam(np.zeros(size), epsilon=1e-12)
        self._updates, self._usual_norm = 0, np.inf

    def update(self, rng: np.random.Generator) -> float:
        """Returns the cost of a step."""
        cost, gradients = self.rollouts.gradients(self._actor, rng)
        gradient = np.concatenate(
            [self._turned(i, g, transposed=True).ravel() for i, g in enumerate(gradients)]
        )
        if not np.isfinite(norm := float(np.linalg.norm(gradient))):
            return cost
        self._updates += 1
        gradient *= min(1.0, 2 * self._usual_norm / (norm + 1e-30))
        norm = min(norm, 2 * self._usual_norm)
        self._usual_norm = norm if self._updates == 1 else 0.9 * self._usual_norm + 0.1 * norm
        rate = _RATE * min(self._updates / _WARM_UP, 1) / (1 + self._updates / _SLOWING)
        step, layers = self._adam.step(gradient, rate), self._actor.layers
        for index, part in enumerate(
            np.split(step, np.cumsum([each.size for each in layers])[:-1])
        ):
            layers[index] -= self._turned(index, part.reshape(layers[index].shape))
        layers[-1][:, : -len(self._whitening)] *= 1 - _DECAY * rate
        self._keep_integrating()
        for average, layer in zip(self.actor.layers, layers, strict=True):
            average += _AVERAGED * (layer - average)
        return cost

    def _best_linear(self, like: Actor) -> Actor:
        loop, hidden = self.rollouts.loop, like.hidden
        found = []
        for weights in linear_controllers(loop) if loop.errors.count else [0.0]:
            found.append(
                still_actor(
                    like.mean, like.scale, loop.places, hidden, np.zeros(loop.applied.count)
                )
            )
            found[-1].linear[:] = np.nan_to_num(weights)
        return min(found, key=lambda actor: self.rollouts.forecast(actor).cost)

    def _keep_integrating(self) -> None:
        own, wanted = self._actor.linear[:, self._integrals], self._integral_gains
        shares = (own * wanted).sum(axis=0) / ((wanted**2).sum(axis=0) + 1e-30)
        own[:] = wanted * np.maximum(shares, _LEAST_INTEGRAL)

    def _whitened(self, forecast: Forecast) -> Array:
        """From [inputs, 1] to uncorrelated values, the integrals, and 1."""
        inputs, plain = forecast.inputs[:, :-1].astype(np.float64), self._integrals.start
        centre, scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), self.action_scale.min())
        standard = ((inputs - centre) / scale)[:, :plain]
        variances, directions = np.linalg.eigh(standard.T @ standard / len(standard))
        turn = np.diag(1 / scale)
        turn[:plain, :plain] = (
            directions.T / scale[:plain] / np.sqrt(np.abs(variances) + _FLOOR)[:, None]
        )
        centre[plain:] = 0.0
        return np.block([[turn, -(turn @ centre)[:, None]], [np.zeros(len(turn)), 1.0]])

    def _turned(self, index: int, values: Array, transposed: bool = False) -> Array:
        """A whitened step as one of that layer's weights, or a gradient the other way round."""
        is_last, width = index == len(self._actor.layers) - 1, len(self._whitening)
        result = values.astype(np.float64)
        if is_last or not index:
            result[:, -width:] = result[:, -width:] @ (
                self._whitening.T if transposed else self._whitening
            )
        if is_last:
            result *= self.action_scale[:, None]
        elif not index:
            result[:, self._integrals] = 0.0
        return result

    def _randomise(self, rng: np.random.Generator) -> None:
        """The hidden layers, which have no effect yet. Some units begin as bends of the error."""
        layers, loop = self._actor.layers, self.rollouts.loop
        for index, layer in enumerate(layers[:-1]):
            drawn = rng.normal(size=layer.shape) * np.sqrt((2 if index else 1) / layer.shape[1])
            layer[:] = self._turned(index, drawn)
        errors = [
            index
            for index, (row, *_) in enumerate(loop.inputs)
            if row in (loop.errors[i] for i in range(loop.errors.count))
        ]
        bends = [
            (column, sign, size) for size in (1.0, 4.0) for column in errors for sign in (1, -1)
        ]
        for unit, (column, sign, size) in zip(
            layers[0] if len(layers) > 1 else (), bends, strict=False
        ):
            unit[:] = 0.0
            unit[column], unit[-1] = 0.1 * sign / loop.inputs[column][1], -0.1 * size
