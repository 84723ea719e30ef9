"""A dataclass or a named tuple, to and from the message whose fields have the same names.

Numbers, text, enums, arrays and tuples of numbers or text need no code of their own. The caller
converts the other fields, and gives them by name.
"""

import inspect
from collections.abc import Callable, MutableSequence
from functools import cache
from typing import Any, TypeVar

from lexci.wire.tensors import decode_tensor, encode_tensor, names_of
from lexci.wire.v1 import data_pb2 as pb

_Made = TypeVar("_Made")


def to_message(kind: type[_Made], record: object, /, **given: Any) -> _Made:
    for field in kind.DESCRIPTOR.fields:  # type: ignore[attr-defined]
        if field.name not in given and (value := getattr(record, field.name)) is not None:
            if field.enum_type:
                value = names_of(field.enum_type).number(value)
            elif field.message_type is pb.Tensor.DESCRIPTOR:
                value = encode_tensor(value)
            given[field.name] = value
    return kind(**given)


def from_message(kind: Callable[..., _Made], message: Any, /, **given: Any) -> _Made:
    """A field that is not set becomes None, if that is its default in `kind`."""
    for name, enum, is_optional in _fields(kind, message.DESCRIPTOR):
        if name in given or (is_optional and not message.HasField(name)):
            continue
        value = getattr(message, name)
        if enum:
            value = names_of(enum).word(value)
        elif isinstance(value, pb.Tensor):
            value = decode_tensor(value, name)
        given[name] = tuple(value) if isinstance(value, MutableSequence) else value
    return kind(**given)


@cache
def _fields(kind: Callable[..., Any], descriptor: Any) -> list[tuple[str, Any, bool]]:
    own = inspect.signature(kind).parameters
    shared = (field for field in descriptor.fields if field.name in own)
    return [(field.name, field.enum_type, own[field.name].default is None) for field in shared]
