"""The convolutions that an off-policy actor shares with its critics, as named arrays.

A layer has `critics.imageINDEX_LAYER.weight` and `.bias`, so the critics' optimiser trains it.

Thousands of features that are all positive would swamp the other signals, and Adam would shift
the next layer by their sum at each step. So they are centred, and scaled down together.
The policy has that in the weights of its first layer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from torch import nn

from lexci.core.architecture import Architecture
from lexci.core.arrays import Array
from lexci.core.layers import Conv
from lexci.core.network import Encoder
from lexci.core.policy import Policy
from lexci.data.replay.packed import parts
from lexci.learn.networks.modules import Maker, chain
from lexci.learn.networks.parameters import CRITICS, Parameters, for_training, gru, policy_of
from lexci.learn.networks.runtime import seeded
from lexci.learn.networks.tower import check_outlines, image_module
from lexci.learn.scaling import Scaling

_Tensor = TypeVar("_Tensor")

TARGET = "target_"
IMAGE = f"{CRITICS}.image"  # in the name of each of their weights, targets and Adam's moments


class SharedEncoders:
    """Knows their layers. Each method takes the arrays, and `of` is "" or `TARGET`."""

    def __init__(self, actor: Architecture, make: Maker | None, rng: np.random.Generator) -> None:
        """Raises Conflict where `make` gives an unfit module."""
        self.network = actor
        self.sizes: list[int] = []  # each one's number of features
        self._first: list[Encoder] = []
        self._frozen: set[str] = set()
        self._seed = rng.integers(2**61, size=1)
        for index, image in enumerate(actor.images):
            with seeded(int(rng.integers(2**62))):
                module, size = image_module(image, make)
            stages = chain("encoder", module, nn.Conv2d)
            layers = tuple(stage.conv() for stage in stages)
            self._first.append(Encoder(image.signal, layers, channels_first=image.channels_first))
            self.sizes.append(size)
            for number, stage in enumerate(stages):
                for kind in ("weight", "bias"):
                    if not getattr(getattr(stage.module, kind), "requires_grad", False):
                        self._frozen.add(_name(index, number, kind))

    def initial_parameters(self) -> Parameters:
        trained: Parameters = {}
        held: Parameters = {"shift_seed": self._seed}
        for name, values in self._arrays(self._first):
            (held if name in self._frozen else trained)[self._place(name, "")] = values
        for index, size in enumerate(self.sizes):
            for of in ("", TARGET):
                first = np.zeros(size, np.float32), np.ones(1, np.float32)
                held |= dict(zip(_moment_names(index, of), first, strict=True))
        return for_training(trained) | held

    def layers(
        self, parameters: Mapping[str, _Tensor], index: int, of: str
    ) -> Iterator[tuple[Conv, _Tensor, _Tensor]]:
        """One encoder's, each with its weight and bias as they are now."""
        for number, layer in enumerate(self._first[index].layers):
            weight, bias = (self._place(_name(index, number, k), of) for k in ("weight", "bias"))
            yield layer, parameters[weight], parameters[bias]

    def moments(self, parameters: Mapping[str, _Tensor], index: int, of: str) -> list[_Tensor]:
        """Each feature's mean, and the square of what all are then divided by."""
        return [parameters[name] for name in _moment_names(index, of)]

    def published(self, parameters: Parameters, of: str) -> tuple[Encoder, ...]:
        """With copies of their weights. Their features are not standardised."""

        def layers(index: int) -> Iterator[Conv]:
            for layer, weight, bias in self.layers(parameters, index, of):
                yield replace(layer, weight=weight.copy(), bias=bias.copy())

        return tuple(replace(e, layers=tuple(layers(i))) for i, e in enumerate(self._first))

    def standardising(self, parameters: Parameters, of: str) -> tuple[Array, Array]:
        """The mean and the scale of each feature, of all encoders in a row."""
        each = [self.moments(parameters, index, of) for index in range(len(self.sizes))]
        scales = [np.full_like(mean, np.sqrt(square[0])) for mean, square in each]
        return np.concatenate([mean for mean, _ in each]), np.concatenate(scales)

    def policy(
        self, parameters: Parameters, scaling: Scaling, version: int, network: str
    ) -> Policy:
        """Of the actor, or of its target with the encoders' targets."""
        of, names = TARGET * network.startswith(TARGET), first_layer(parameters, network)
        weight, bias = (parameters[name].astype(np.float64) for name in names)
        mean, scale = self.standardising(parameters, of)
        own = weight[:, self.network.vector : self.network.vector + len(mean)]
        own /= scale
        folded = weight.astype(np.float32), (bias - own @ mean).astype(np.float32)
        arrays = parameters | dict(zip(names, folded, strict=True))
        encoders = self.published(parameters, of)
        return policy_of(self.network, arrays, scaling, version, network, encoders)

    def features(self, parameters: Parameters, inputs: Array) -> Array:
        """As the critics take them, for rows of whole flat inputs."""
        mean, scale = self.standardising(parameters, "")
        spec, encoders = self.network.spec, self.published(parameters, "")
        features = np.empty((len(inputs), len(mean)), np.float32)
        for rows in parts(len(inputs), spec.input_size):
            each = [encoder.rows(spec, inputs[rows]) for encoder in encoders]
            features[rows] = (np.hstack(each) - mean) / scale
        return features

    def load(self, parameters: Parameters, encoders: Sequence[Encoder]) -> None:
        """Into fresh parameters. Raises UsageError unless they are built like these."""
        check_outlines((self._first, ()), (encoders, ()))
        for name, values in self._arrays(encoders):
            for of in ("", TARGET):
                parameters[self._place(name, of)][:] = values

    def _arrays(self, encoders: Sequence[Encoder]) -> Iterator[tuple[str, Array]]:
        for index, encoder in enumerate(encoders):
            for number, layer in enumerate(encoder.layers):
                yield _name(index, number, "weight"), layer.weight
                yield _name(index, number, "bias"), layer.bias

    def _place(self, name: str, of: str) -> str:
        return f"held.{name}" if name in self._frozen else of + name


def first_layer(parameters: Mapping[str, Any], network: str) -> list[str]:
    """The names of the weight and the bias that take the features, if that network exists."""
    layer = f"{network}.gru" if gru(parameters, network) else f"{network}.0"
    return [name for name in (f"{layer}.weight", f"{layer}.bias") if name in parameters]


def _name(index: int, layer: int, kind: str) -> str:
    return f"{IMAGE}{index}_{layer}.{kind}"


def _moment_names(index: int, of: str) -> list[str]:
    return [f"held.{of}image{index}.{kind}" for kind in ("mean", "square")]
