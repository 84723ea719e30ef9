"""The sections for many minions and many runs."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from lexci.config.section import (
    Conflict,
    Count,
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
_YARDSTICK = "all points need the same, or their scores cannot be compared"
_NOT_SWEPT = {
    "seed": "sweep.seeds says how many each point gets",
    "stop": _YARDSTICK,
    "validation": _YARDSTICK,
    "link": "it has no bearing on a score",
    "sweep": "sweeps do not nest",
}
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


def _dotted(space: Any) -> Any:
    """Keys may also be nested, as the config's own are, and as --set makes them."""
    if not isinstance(space, dict):
        return space
    flat: dict[Any, Any] = {}
    for key, given in space.items():
        if isinstance(given, dict) and given and all(isinstance(v, dict) for v in given.values()):
            flat |= {f"{key}.{rest}": values for rest, values in _dotted(given).items()}
        else:
            flat[key] = given
    return flat


def _cluster(text: str) -> str:
    try:
        return text if text == "auto" else str(Address.parse(text))
    except ValueError:
        raise ValueError("must be auto or the HOST:PORT of Ray's head, such as head:6379") from None


# By dotted key, one kind of distribution with its values: {uniform: [0, 1]}.
Space = Annotated[dict[str, Annotated[Storable, AfterValidator(_values)]], BeforeValidator(_dotted)]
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


class EarlyStopping(Section):
    """Points that lag behind the others are given up. A point then runs its seeds in turn."""

    after_steps: Count | None = None
    """A point is first judged after so many steps, added up over its seeds, and again each time
    that they double. Under `offline`, updates. With null, half of one run's."""
    keep_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """A point goes on if it is within this best share of those that have come as far."""


class Sweep(Section):
    """What [`lexci sweep`](sweeps.md) tries."""

    space: Space
    """The values to try, by dotted key: `{algorithm.gamma: {grid: [0.95, 0.98]}}`."""
    samples: Annotated[int, Field(ge=1, le=limits.SWEEP_POINTS), Whole] | None = None
    """How often the random keys are drawn, for each combination of the grids. With null, 10."""
    seeds: Annotated[int, Field(ge=1, le=1000), Whole] = 3
    """Runs for each point, with the config's `seed` and those after it."""
    score: Literal["mean_return", "final_return", "best_return", "steps_to_goal"] = "mean_return"
    """[What ranks the points](sweeps.md#scores), as a mean over their seeds."""
    early_stopping: EarlyStopping | None = None
    """Null: every point runs to its end. `early_stopping: {}` turns it on."""
    parallel: Annotated[int, Field(ge=1, le=limits.SWEEP_POINTS), Whole] | None = None
    """The most runs at a time. With null, as many as fit, at one CPU for each minion."""
    address: Cluster | None = None
    """Ray's head as HOST:PORT, or `auto`, as for `fleet.address`. With null, this machine."""
    resources: dict[str, NotNegative] = {}
    """What each run reserves on the cluster. Unless stated, `CPU` is `fleet.minions`."""

    @property
    def is_random(self) -> bool:
        return any("grid" not in given for given in self.space.values())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.space:
            raise Conflict("space", "is empty; add a key, such as algorithm.gamma: {grid: [0.9]}")
        for key in self.space:
            if not all(key.split(".")):
                raise Conflict("space", f"has {key!r}, which is no key of a config")
            inner = next((other for other in self.space if other.startswith(f"{key}.")), None)
            if inner and None in next(iter(self.space[key].values())):
                raise Conflict("space", f"has {inner}, which would turn a null {key} on again")
            if key.startswith("x-"):
                raise Conflict("space", f"cannot have {key}: name the key that uses the anchor")
            if reason := _NOT_SWEPT.get(key.partition(".")[0]):
                raise Conflict("space", f"cannot have {key}: {reason}")
        if not self.is_random:
            self.refuse_changed("samples", "on grids alone")
        if self.address is None:
            self.refuse_changed("resources", "without sweep.address")
        _check_resources(self.resources)
        return self
