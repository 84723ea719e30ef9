"""The description of a network: what it is made of, without its weights.

A learner's parameters and torch modules, its `Policy` and the size of an export all follow from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lexci.core.arrays import Array
from lexci.core.layers import Activation
from lexci.core.network import vector_places
from lexci.core.spec import Spec


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int

    @property
    def padding(self) -> int:
        """So much that an image's last row and column are seen, whatever its size."""
        return min(self.stride // 2, self.kernel - 1)


class Image(NamedTuple):
    """A signal with an encoder."""

    signal: str
    shape: tuple[int, ...]  # channels, those of a history included, then height and width
    channels_first: bool
    convolutions: tuple[Convolution, ...] | None  # None: a torch module of the user's


class Head(NamedTuple):
    size: int
    activation: Activation = "linear"


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Encoders, then a memory, then the trunk's dense layers, then heads side by side.

    `features` counts what the first stage gives: the vector, and every encoder's outputs.
    """

    spec: Spec
    images: tuple[Image, ...] = ()
    memory: int = 0  # the size of a GRU, which takes the features and the previous action
    extra_inputs: int = 0  # of the trunk, such as the action that a critic judges
    hidden: tuple[int, ...]
    activation: Activation
    layer_norm: bool = False
    own_trunk: bool = False  # a torch module of the user's takes the place of `hidden`
    heads: Mapping[str, Head]

    @property
    def vector_places(self) -> Array:
        """Where the input has the values that no encoder takes."""
        return vector_places(self.spec, [image.signal for image in self.images])

    @property
    def vector(self) -> int:
        return len(self.vector_places)

    @property
    def outputs(self) -> int:
        return sum(head.size for head in self.heads.values())

    @property
    def fits_value_network(self) -> bool:
        """Whether a policy can carry this critic along."""
        return self.outputs == 1 and not (self.memory or self.extra_inputs)

    def memory_shapes(self, features: int) -> list[tuple[int, ...]]:
        """Of the GRU's tensors, in the order of its fields."""
        inputs, sums = features + self.spec.unit_size, 3 * self.memory
        return [(sums, inputs), (sums,), (sums, self.memory), (sums,)]

    def widths(self, features: int) -> list[int]:
        """Of the trunk's input, then of each hidden layer."""
        return [(self.memory or features) + self.extra_inputs, *self.hidden]
