"""What all sections of a config share: strictness, and the types of their values."""

import re
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
)

from lexci.core.address import Address


class Conflict(ValueError):
    """A key that cannot have its value, given the other keys. `key` is relative to the section."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    # The docstring below a key is its description; reference.py reads it.
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def refuse_changed(self, keys: str, because: str) -> None:
        """Refuse these keys, which would have no effect, unless they are at their defaults."""
        for key in keys.split():
            if getattr(self, key) != self.default_of(key):
                raise Conflict(key, f"has no effect {because}; remove it")

    @classmethod
    def default_of(cls, key: str) -> Any:
        return cls.model_fields[key].get_default(call_default_factory=True)

    @classmethod
    def section_under(cls, key: Any) -> "type[Section] | None":
        field = cls.model_fields.get(key)
        return _section_in(field.annotation) if field else None


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _absolute(path: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder", Path())
    try:
        return str((folder / Path(path).expanduser()).resolve())
    except RuntimeError as error:
        raise ValueError(f"is no usable path: {error}") from None


def _reference(text: str, info: ValidationInfo) -> str:
    place, _, name = text.rpartition(":")
    is_file = place.endswith(".py")
    parts = name.split(".") + ([] if is_file else place.split("."))
    if not all(part.isidentifier() for part in parts):
        raise ValueError("must be ./file.py:function or package.module:function")
    return f"{_absolute(place, info)}:{name}" if is_file else text


def ordered(pair: list[float | None]) -> list[float | None]:
    if pair[0] is not None and pair[1] is not None and pair[0] > pair[1]:
        raise ValueError("must be [low, high], the lower one first")
    return pair


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _one_or_list(item: dict[str, Any], least: int = 1) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item, "minItems": least}]})


def is_number(value: Any) -> bool:
    """A bool is none."""
    return type(value) in (int, float) and abs(value) < 1e300


def _fits_the_wire(value: Any) -> bool:
    return is_number(value) and (type(value) is float or abs(value) < 2**63)


def _parameter(value: Any) -> Any:
    if isinstance(value, list) and all(map(_fits_the_wire, value)):
        return [float(item) for item in value]
    if not (isinstance(value, bool | str) or _fits_the_wire(value)):
        raise ValueError("must be a number, a list of numbers, text, true or false")
    return value


def _storable(value: Any) -> Any:
    """A config from Python must also survive the run folder's config.yaml."""
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        return {key: _storable(item) for key, item in value.items()}
    if value is not None and type(value) not in (bool, int, float, str):
        raise ValueError("must be made of numbers, text, lists and mappings with text keys")
    return value


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("must be a text encoding, such as cp1251, shift_jis or gbk") from None
    return name


def _device(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,3}))?", name):
        raise ValueError("must be cpu, cuda or cuda:N")
    return name


Whole = BeforeValidator(_whole)  # so that 1e6 is a whole number too
Count = Annotated[int, Field(ge=1, le=10**15), Whole]
Natural = Annotated[int, Field(ge=0, le=10**15), Whole]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=10**6)]
FilePath = Annotated[str, AfterValidator(_absolute)]
Reference = Annotated[str, AfterValidator(_reference)]
Storable = Annotated[Any, AfterValidator(_storable)]
Device = Annotated[str, AfterValidator(_device)]
Encoding = Annotated[str, AfterValidator(_encoding)]
HostPort = Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))]
Range = Annotated[list[float | None], Field(min_length=2, max_length=2), AfterValidator(ordered)]
Parameters = dict[
    str,
    Annotated[
        Any,
        AfterValidator(_parameter),
        WithJsonSchema({"type": ["number", "string", "boolean", "array"]}),
    ],
]
FilePaths = Annotated[
    list[FilePath], BeforeValidator(_as_list), _one_or_list({"type": "string"}, least=0)
]
# One number for all action values, or one for each.
PerAction = Annotated[
    list[float], Field(min_length=1), BeforeValidator(_as_list), _one_or_list({"type": "number"})
]
PositivePerAction = Annotated[
    list[Positive],
    Field(min_length=1),
    BeforeValidator(_as_list),
    _one_or_list({"type": "number", "exclusiveMinimum": 0}),
]
