"""Arrays, enums and optional fields, to and from their protobuf form."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.wire.v1 import data_pb2 as pb

_UNSPECIFIED = {"Cause": "", "Noise": "none"}  # the word for 0, in the enums that have one


class Names:
    """Maps a protobuf enum to the lower-case words that the rest of lexci uses."""

    def __init__(self, descriptor: Any) -> None:
        self._what, (unspecified, *others) = descriptor.name, descriptor.values
        prefix = unspecified.name.removesuffix("UNSPECIFIED")
        self._words = {value.number: value.name.removeprefix(prefix).lower() for value in others}
        if self._what in _UNSPECIFIED:
            self._words[0] = _UNSPECIFIED[self._what]
        self._numbers = {word: number for number, word in self._words.items()}

    def number(self, word: str) -> Any:
        if word not in self._numbers:
            raise DataError(f"{word} is no {self._what} that the protocol knows")
        return self._numbers[word]

    def word(self, number: int) -> Any:
        if number not in self._words:
            raise DataError(f"{self._what} {number} is missing or unknown to this version of lexci")
        return self._words[number]


names_of = cache(Names)
DTYPES = names_of(pb.DataType.DESCRIPTOR)


# Looking these up each time would be much of what a small array costs.
@cache
def _number(dtype: np.dtype[Any]) -> Any:
    return DTYPES.number(dtype.name)


@cache
def _dtype(number: int) -> np.dtype[Any]:
    name: str = DTYPES.word(number)
    return np.dtype(name).newbyteorder("<")


def encode_tensor(array: Array) -> pb.Tensor:
    number = _number(array.dtype)
    data = array.astype(_dtype(number), copy=False).tobytes()
    return pb.Tensor(dtype=number, shape=array.shape, data=data)


def decode_tensor(message: pb.Tensor, name: str) -> Array:
    """A read-only array. `name` is for the error message."""
    try:
        dtype = _dtype(message.dtype)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    shape, data = tuple(message.shape[:]), message.data
    if len(shape) > limits.ARRAY_DIMENSIONS:
        raise DataError(f"{name} has {len(shape)} dimensions; {limits.ARRAY_DIMENSIONS} at most")
    size = math.prod(shape)
    extent = size or math.prod(max(side, 1) for side in shape)  # an empty array can be vast too
    if size * dtype.itemsize != len(data) or extent > limits.MESSAGE_BYTES:
        raise DataError(f"{name} has {len(data)} bytes, which is not {dtype.name} of shape {shape}")
    if dtype.kind == "b" and data.translate(None, b"\0\1"):
        raise DataError(f"{name} is bool, but holds bytes other than 0 and 1")
    return np.ndarray(shape, dtype, data)


def encode_tensors(arrays: Mapping[str, Array]) -> dict[str, pb.Tensor]:
    return {name: encode_tensor(array) for name, array in arrays.items()}


def decode_tensors(messages: Mapping[str, pb.Tensor]) -> dict[str, Array]:
    if len(messages) > limits.SIGNALS:
        raise DataError(f"{len(messages)} signals; the limit is {limits.SIGNALS}")
    return {name: decode_tensor(messages[name], name) for name in sorted(messages)}


def optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
