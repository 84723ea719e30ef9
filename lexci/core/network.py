"""How a policy's layers are put together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.layers import GRU, Conv, Dense
from lexci.core.spec import DESIRED_GOAL, Spec

Layer = Dense | GRU

_PIXELS_AT_A_TIME = 2**20


@dataclass(frozen=True, eq=False)
class Encoder:
    """Convolutions over one signal. One of two dimensions is an image with a single channel.

    With a history, the channels of the earlier frames follow those of the present one.
    """

    signal: str
    layers: tuple[Conv, ...]
    scale: float = 1 / 255  # each value is multiplied by this
    channels_first: bool = False

    def image_shape(self, spec: Spec) -> tuple[int, ...]:
        """As (channels, height, width), of all its frames together."""
        shape = next((s.shape for s in spec.observations if s.name == self.signal), ())
        if len(shape) not in (2, 3):
            raise DataError(f"the policy takes {self.signal} for an image, and the target has none")
        if len(shape) == 2 or not self.channels_first:
            shape = ((*shape, 1)[2], *shape[:2])
        return (shape[0] * len(frame_places(spec, self.signal)), *shape[1:])

    def rows(self, spec: Spec, inputs: Array) -> Array:
        """From rows of the whole flat input to features, in the order channel, row, column."""
        shape, places, features = self.image_shape(spec), frame_places(spec, self.signal), []
        count = max(1, _PIXELS_AT_A_TIME // math.prod(shape))
        for start in range(0, len(inputs), count):
            frames = [inputs[start : start + count, place] for place in places]
            images = stacked(frames, shape, self.channels_first)
            images = images.astype(np.float32, copy=False) * np.float32(self.scale)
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
class RecurrentState:
    """What a recurrent policy keeps during one episode."""

    hidden: list[Array]  # of each GRU
    action: Array  # the previous one, as the trunk takes it; empty if it does not


def frame_places(spec: Spec, signal: str) -> list[slice]:
    """Where the flat input has that signal: now, then in each earlier observation."""
    now, goal = spec.places[signal], spec.places.get(DESIRED_GOAL, slice(0, 0))
    left_out = goal.stop - goal.start  # of every earlier observation
    first = spec.observation_size - left_out * (goal.start < now.start)
    earlier = range(0 if signal == DESIRED_GOAL else spec.loop.history)
    shifts = [0, *(first + age * (spec.observation_size - left_out) for age in earlier)]
    return [slice(now.start + shift, now.stop + shift) for shift in shifts]


def stacked(frames: Sequence[Array], shape: tuple[int, ...], channels_first: bool) -> Array:
    """From the rows of each frame to (rows, height, width, channels). `shape` is `image_shape`."""
    channels, sides = shape[0] // len(frames), shape[1:]
    if channels_first:
        return np.hstack([f.reshape(-1, channels, *sides) for f in frames]).transpose(0, 2, 3, 1)
    return np.concatenate([f.reshape(-1, *sides, channels) for f in frames], axis=3)


def vector_places(spec: Spec, images: Sequence[str]) -> Array:
    """Where the flat input has all but those signals."""
    is_vector = np.ones(spec.input_size, bool)
    for name in images:
        for place in frame_places(spec, name):
            is_vector[place] = False
    return np.flatnonzero(is_vector)


def check_layers(width: int, trunk: Sequence[Layer], heads: Mapping[str, Dense], owner: str) -> int:
    """The trunk's number of outputs. Raises unless each layer takes what the one before gives."""
    for index, layer in enumerate(trunk):
        width = layer.checked(width, f"{owner}'s layer {index}")
    for name, head in heads.items():
        head.checked(width, f"{owner}'s {name} head")
    return width
