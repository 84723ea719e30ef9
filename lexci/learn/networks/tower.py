"""The torch module that a description gives, up to its heads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lexci.core.architecture import Architecture, Convolution, Image
from lexci.core.errors import UsageError
from lexci.core.layers import GRU, Conv, Dense
from lexci.core.network import Encoder, Layer
from lexci.learn.networks.modules import Maker, chain, load_layer, made
from lexci.learn.networks.recurrence import Past, SequenceGRU

_Network = tuple[Sequence[Encoder], Sequence[Layer]]

_ROWS_AT_A_TIME = 1024


class Inputs(NamedTuple):
    vector: Tensor  # standardised
    images: list[Tensor]  # uint8, (rows, channels, height, width)
    past: Past | None = None  # for a network with a memory

    def take(self, rows: Tensor | slice) -> "Inputs":
        images = [image[rows] for image in self.images]
        return Inputs(self.vector[rows], images, self.past.take(rows) if self.past else None)

    def parts(self) -> Iterator["Inputs"]:
        """So that few images are floats at once."""
        for start in range(0, len(self.vector), _ROWS_AT_A_TIME):
            yield self.take(slice(start, start + _ROWS_AT_A_TIME))


class Tower(nn.Module):
    """From inputs to the features that heads take."""

    def __init__(self, network: Architecture, key: str, makers: Mapping[str, Maker]) -> None:
        """`key` is `trunk` or `critic`."""
        super().__init__()
        self.network, self.key, features = network, key, network.vector
        self.encoders = nn.ModuleList()
        for image in network.images:
            encoder, outputs = image_module(image, makers.get("encoder"))
            self.encoders.append(encoder)
            features += outputs
        self.memory = SequenceGRU(network.memory_shapes(features)) if network.memory else None
        widths = network.widths(features)
        make = makers.get(key, lambda _: _dense(widths, network.activation))
        self.body, self.width = made(key, make, (widths[0],))

    def forward(self, inputs: Inputs) -> Tensor:
        values = self._encoded(inputs)
        features: Tensor = self.body(self.memory(values, inputs.past) if self.memory else values)
        return features

    @torch.no_grad()
    def recall(self, inputs: Inputs, ends: Inputs) -> None:
        """Reads whole episodes, and notes in each row's past the memory's state before it.

        Any selection of the rows can then be run. `ends` has what follows each episode's last row.
        """
        if self.memory and inputs.past and ends.past:
            after = self.memory(torch.cat(list(map(self._encoded, inputs.parts()))), inputs.past)
            begins = inputs.past.begins()
            inputs.past.states[self.memory] = after.roll(1, 0) * ~begins[:, None]
            ends.past.states[self.memory] = after[begins.roll(-1)]

    def _encoded(self, inputs: Inputs) -> Tensor:
        pairs = zip(self.encoders, inputs.images, strict=True)
        return torch.cat([inputs.vector, *(f(image / 255).flatten(1) for f, image in pairs)], dim=1)


class Layers:
    """A tower as the layers that a minion runs. Raises Conflict for a module that is not such."""

    def __init__(self, tower: Tower) -> None:
        self._images, self._memory = tower.network.images, [tower.memory] if tower.memory else []
        self._convolutions = [chain("encoder", encoder, nn.Conv2d) for encoder in tower.encoders]
        self._body = chain(tower.key, tower.body, nn.Linear)

    def encoders(self) -> tuple[Encoder, ...]:
        return tuple(
            Encoder(signal, tuple(stage.conv() for stage in stages), channels_first=first)
            for (signal, _, first, _), stages in zip(self._images, self._convolutions, strict=True)
        )

    def hidden(self) -> list[Dense]:
        return [stage.dense() for stage in self._body]

    def trunk(self) -> tuple[Layer, ...]:
        return (*(unit.layer() for unit in self._memory), *self.hidden())

    def load(self, encoders: Sequence[Encoder], trunk: Sequence[Layer]) -> None:
        """Raises UsageError, and changes nothing, unless they are built like these."""
        check_outlines((self.encoders(), self.trunk()), (encoders, trunk))
        convolutions = (stage.module for stages in self._convolutions for stage in stages)
        modules = (*convolutions, *self._memory, *(stage.module for stage in self._body))
        given = (*(layer for encoder in encoders for layer in encoder.layers), *trunk)
        for module, layer in zip(modules, given, strict=True):
            load_layer(module, layer)


def image_module(image: Image, make: Maker | None) -> tuple[nn.Module, int]:
    """Its encoder, and the number of features. Raises Conflict where `make` gives an unfit one."""
    return made("encoder", make or partial(_convolutions, image.convolutions), image.shape)


def check_outlines(own: _Network, given: _Network) -> None:
    """Raises UsageError unless the two are built alike."""
    ours = _outlines(*own)
    for (what, keys), theirs in _outlines(*given).items():
        if theirs != ours[what, keys]:
            found = f"has the {what} {theirs}, and this run {ours[what, keys]}".replace("'", "")
            raise UsageError(f"{found}; set algorithm.{keys} to fit")


def _outlines(
    encoders: Sequence[Encoder], trunk: Sequence[Layer]
) -> dict[tuple[str, str], list[object]]:
    """By what each is of, and the keys that set it. Networks that agree can swap their weights."""
    return {
        ("images", "convolutions"): [encoder.signal for encoder in encoders],
        ("convolutions", "convolutions"): [list(map(_outline, e.layers)) for e in encoders],
        ("GRU sizes", "gru_size"): [layer.size for layer in trunk if isinstance(layer, GRU)],
        ("hidden layers", "hidden and activation"): list(map(_outline, trunk)),
    }


def _outline(layer: Layer | Conv) -> str:
    """Such as `64x3 tanh`."""
    kind = "GRU" if isinstance(layer, GRU) else layer.activation
    more = f" stride {layer.stride} padding {layer.padding}" if isinstance(layer, Conv) else ""
    return f"{'x'.join(map(str, layer.weight.shape))} {kind}{more}"


def _stack(layers: Sequence[nn.Linear | nn.Conv2d], activation: type[nn.Module]) -> nn.Module:
    for layer in layers:
        assert layer.bias is not None
        nn.init.orthogonal_(layer.weight, math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*(module for layer in layers for module in (layer, activation())))


def _dense(widths: list[int], activation: str) -> nn.Module:
    layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    return _stack(layers, nn.Tanh if activation == "tanh" else nn.ReLU)


def _convolutions(layers: Sequence[Convolution] | None, channels: int, *sides: int) -> nn.Module:
    modules = []
    for layer in layers or ():
        modules.append(nn.Conv2d(channels, *layer, padding=layer.padding))
        channels = layer.channels
    return _stack(modules, nn.ReLU)
