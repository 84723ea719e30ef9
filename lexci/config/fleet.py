"""The sections for many minions and many runs."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, model_validator

from lexci.config.section import (
    Conflict,
    FilePaths,
    NotNegative,
    Parameters,
    Section,
    Storable,
    Whole,
)
from lexci.core import limits
from lexci.core.address import Address

_KINDS = ("grid", "choice", "uniform", "log_uniform", "integers")
_PARAMETER, _KWARG = "parameters.", "target.kwargs."


def _values(given: Any) -> Any:
    if not (isinstance(given, dict) and len(given) == 1 and next(iter(given)) in _KINDS):
        raise ValueError(f"must be one of {', '.join(f'{{{kind}: [...]}}' for kind in _KINDS)}")
    ((kind, values),) = given.items()
    if not isinstance(values, list) or not values:
        raise ValueError(f"must have a list of values under {kind}")
    if kind in ("grid", "choice"):
        return given
    types, noun = ((int,), "whole numbers") if kind == "integers" else ((int, float), "numbers")
    numbers = all(type(value) in types and abs(value) < 1e18 for value in values)
    if not (numbers and len(values) == 2 and values[0] <= values[1]):
        raise ValueError(f"must have two {noun} under {kind}, the lower one first")
    if kind == "log_uniform" and values[0] <= 0:
        raise ValueError("must have numbers above 0 under log_uniform")
    return given


def _cluster(text: str) -> str:
    try:
        return text if text == "auto" else str(Address.parse(text))
    except ValueError:
        raise ValueError("must be auto or the HOST:PORT of Ray's head, such as head:6379") from None


# By dotted key, one kind of distribution with its values: {uniform: [0, 1]}.
Space = dict[str, Annotated[Storable, AfterValidator(_values)]]
Cluster = Annotated[str, AfterValidator(_cluster)]


def _check_resources(resources: dict[str, float]) -> None:
    for name, amount in resources.items():
        if name.upper() in ("CPU", "GPU") and not name.isupper():
            raise Conflict(f"resources.{name}", f"is {name.upper()} to Ray; write it so")
        if amount > 1 and amount != math.floor(amount):
            raise Conflict(f"resources.{name}", "must be a whole number, or less than 1")


class Fleet(Section):
    """Minions that the master starts itself. [Scaling](scaling.md) explains it."""

    backend: Literal["local", "ray"] = "local"
    """Processes on the master's machine, or on the nodes of a Ray cluster."""
    minions: Annotated[int, Field(ge=0, le=limits.MINIONS), Whole] = 1
    """How many. Outside minions may join in any case."""
    address: Cluster | None = None
    """Ray's head as HOST:PORT, or `auto` for the cluster that this machine is a node of. With null,
    lexci starts a Ray of its own on this machine."""
    resources: dict[str, NotNegative] = {}
    """What each minion reserves on the cluster, by Ray's names: `CPU` (1 unless stated), `GPU`,
    `memory` in bytes, and your own."""
    files: FilePaths = []
    """Files and folders to ship to each minion on Ray, beyond those that the config names."""
    randomize: Space = {}
    """Each minion draws its own values for these keys, which begin with `parameters.` or
    `target.kwargs.`: `{target.kwargs.g: {uniform: [8, 12]}}`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backend != "ray":
            self.refuse_changed("address resources files", "unless fleet.backend is ray")
        if self.address is None:
            self.refuse_changed("resources", "without fleet.address")
        _check_resources(self.resources)
        for key, given in self.randomize.items():
            if not key.startswith((_PARAMETER, _KWARG)) or not all(key.split(".")) or "=" in key:
                raise Conflict("randomize", f"has {key}; it takes parameters.X and target.kwargs.X")
            (values,) = given.values()
            try:
                for value in values if key.startswith(_PARAMETER) else ():
                    TypeAdapter(Parameters).validate_python({key: value})
            except ValidationError:
                raise Conflict("randomize", f"has a value for {key} that is no parameter") from None
        return self
