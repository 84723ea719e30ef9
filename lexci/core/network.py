"""How a policy's layers are put together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.layers import GRU, Conv, Dense
from lexci.core.spec import Spec

Layer = Dense | GRU

_PIXELS_AT_A_TIME = 2**20


@dataclass(frozen=True, eq=False)
class Encoder:
    """Convolutions over one signal. One of two dimensions is an image with a single channel."""

    signal: str
    layers: tuple[Conv, ...]
    scale: float = 1 / 255  # each value is multiplied by this
    channels_first: bool = False

    def image_shape(self, spec: Spec) -> tuple[int, ...]:
        """As (channels, height, width)."""
        shape = next((s.shape for s in spec.observations if s.name == self.signal), ())
        if len(shape) not in (2, 3):
            raise DataError(f"the policy takes {self.signal} for an image, and the target has none")
        if len(shape) == 2:
            return (1, *shape)
        return shape if self.channels_first else (shape[2], *shape[:2])

    def rows(self, spec: Spec, inputs: Array) -> Array:
        """From rows of the whole flat input to features, in the order channel, row, column."""
        channels, height, width = self.image_shape(spec)
        pixels, features = inputs[:, spec.places[self.signal]], []
        count = max(1, _PIXELS_AT_A_TIME // pixels.shape[1])
        for start in range(0, len(inputs), count):
            images = pixels[start : start + count].astype(np.float32) * np.float32(self.scale)
            if self.channels_first:
                images = images.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
            else:
                images = images.reshape(-1, height, width, channels)
            for layer in self.layers:
                images = layer.rows(images)
            features.append(images.transpose(0, 3, 1, 2).reshape(len(images), -1))
        return np.concatenate(features)

    def checked(self, spec: Spec, owner: str) -> int:
        """The number of its features."""
        if not 0 < self.scale < 1e30:
            raise DataError(f"{owner} scales {self.signal} by {self.scale}")
        shape = self.image_shape(spec)
        for index, layer in enumerate(self.layers):
            shape = layer.checked(shape, f"{owner}'s convolution {index} of {self.signal}")
        return math.prod(shape)


@dataclass(frozen=True, eq=False)
class ValueNetwork:
    """For a policy whose value does not share its trunk. The last layer gives the value."""

    layers: tuple[Dense, ...]
    encoders: tuple[Encoder, ...] = ()


@dataclass(eq=False)
class Memory:
    """What a recurrent policy keeps during one episode."""

    hidden: list[Array]  # of each GRU
    action: Array  # the previous one, as the trunk takes it; empty if it does not

    def fits(self, other: "Memory") -> bool:
        """Whether the policy that began one can go on with the other."""
        return [len(v) for v in (*self.hidden, self.action)] == [
            len(v) for v in (*other.hidden, other.action)
        ]


def vector_places(spec: Spec, images: Sequence[str]) -> Array:
    """Where the flat input has all but those signals."""
    is_vector = np.ones(spec.input_size, bool)
    for name in images:
        is_vector[spec.places[name]] = False
    return np.flatnonzero(is_vector)


def check_layers(width: int, trunk: Sequence[Layer], heads: Mapping[str, Dense], owner: str) -> int:
    """The trunk's number of outputs. Raises unless each layer takes what the one before gives."""
    for index, layer in enumerate(trunk):
        width = layer.checked(width, f"{owner}'s layer {index}")
    for name, head in heads.items():
        head.checked(width, f"{owner}'s {name} head")
    return width
