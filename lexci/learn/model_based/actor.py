"""The actor: a linear controller with an integrator, plus a small network for what that lacks."""

from dataclasses import dataclass, replace

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import UsageError
from lexci.core.layers import Activation, Dense
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Spec

_NO_CLIP = 1e9


@dataclass(frozen=True, eq=False)
class Actor:
    """The first layer takes [inputs, 1], each later one [1, the layer before], and the last, which
    gives the action, [the layer before, inputs, 1]. Its inputs are standardised."""

    mean: Array
    scale: Array
    places: Array  # those of a policy's inputs that it takes
    layers: list[Array]

    @property
    def linear(self) -> Array:
        """A view of the last layer's weights on [inputs, 1]."""
        return self.layers[-1][:, -len(self.places) - 1 :]

    @property
    def hidden(self) -> list[int]:
        return [len(layer) for layer in self.layers[:-1]]

    def taking(self, places: Array) -> "Actor":
        """With those inputs instead. A new one has no effect yet."""
        chosen = np.eye(len(self.mean) + 1)[np.ix_([*self.places, -1], [*places, -1])]
        layers, width = list(self.layers), len(self.places) + 1
        for index in {0, len(layers) - 1}:
            layer = self.layers[index]
            layers[index] = np.hstack([layer[:, :-width], layer[:, -width:] @ chosen])
        return replace(self, places=places, layers=layers)

    def policy(self, spec: Spec, version: int) -> Policy:
        """A plain ReLU network, which any runtime can take.

        The linear part passes through each layer in two more units for each action, as its
        positive and its negative side.
        """
        whole = self.taking(np.arange(spec.input_size))
        size, trunk = spec.action.size, []
        carried = whole.linear  # from the inputs of the next layer, and 1
        for index, layer in enumerate(whole.layers[:-1]):
            if index:
                layer = np.hstack([layer[:, 1:], np.zeros((len(layer), 2 * size)), layer[:, :1]])
            trunk.append(_dense(np.vstack([layer, carried, -carried]), "relu"))
            carried = np.hstack(
                [np.zeros((size, len(layer))), np.eye(size), -np.eye(size), np.zeros((size, 1))]
            )
        head = carried.copy()
        width = whole.layers[-1].shape[1] - spec.input_size - 1
        head[:, :width] += whole.layers[-1][:, :width]
        return Policy(
            spec=spec,
            version=version,
            input_mean=self.mean,
            input_scale=self.scale,
            input_clip=_NO_CLIP,
            trunk=tuple(trunk),
            heads={MEAN: _dense(head, "linear")},
        )


def still_actor(
    mean: Array, scale: Array, places: Array, hidden: list[int], action: Array
) -> Actor:
    """It gives that action, as a fraction of half the range, whatever it sees."""
    widths = [len(places) + 1, *(width + 1 for width in hidden[:-1])]
    layers = [np.zeros(shape) for shape in zip(hidden, widths, strict=False)]
    layers.append(np.zeros((len(action), sum(hidden[-1:]) + len(places) + 1)))
    layers[-1][:, -1] = action
    return Actor(mean, scale, places, layers)


def actor_of(policy: Policy, hidden: list[int]) -> Actor:
    """The opposite of `Actor.policy`. Raises for a policy that no such actor has made."""
    policy.require_only(["tracking"], "model_based")
    size, head = policy.spec.action.size, policy.heads[MEAN]
    dense = [*(each for each in policy.trunk if isinstance(each, Dense)), head]
    weights = [np.hstack([each.weight, each.bias[:, None]]).astype(np.float64) for each in dense]
    fits = [len(each) - 2 * size for each in weights[:-1]] == hidden and head.activation == "linear"
    layers = weights[:1]
    if fits and hidden:
        # The head passes the linear part on as it is, or rescaled for other bounds of the actions.
        own, passing, negative, bias = np.split(
            weights[-1], hidden[-1] + size * np.arange(3), axis=1
        )
        linear = passing @ weights[0][-2 * size : -size]
        linear[:, -1:] += bias
        inner = (np.roll(each[: -2 * size], 1, axis=1)[:, : -2 * size] for each in weights[1:-1])
        layers = [weights[0][: -2 * size], *inner, np.hstack([own, linear])]
        fits = np.array_equal(passing, -negative)
    if not fits:
        raise UsageError(
            f"is no policy that model_based has trained with algorithm.hidden {hidden}"
        )
    return Actor(policy.input_mean, policy.input_scale, np.arange(policy.spec.input_size), layers)


def _dense(weights: Array, activation: Activation) -> Dense:
    single = weights.astype(np.float32)
    return Dense(single[:, :-1].copy(), single[:, -1].copy(), activation)
