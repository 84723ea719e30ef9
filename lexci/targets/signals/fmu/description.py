"""What an FMU says about itself. Nothing of it runs here."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import fmpy
import numpy as np

from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.signals.quantity import Quantity

FLOATS = ("Real", "Float32", "Float64")


@dataclass(frozen=True)
class Variable:
    """A scalar variable, or one element of an array."""

    declared: Any  # fmpy's ModelVariable
    type: str  # as in the name of the function that gets it
    element: int
    size: int  # of the whole array


class ModelDescription:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = _description(path)
        self.is_fmi2: bool = self.description.fmiVersion == "2.0"
        experiment = self.description.defaultExperiment
        self.start_time = _number(experiment, "startTime", 0.0)
        self.stop_time = _number(experiment, "stopTime", math.inf)
        self.step_size = max(_number(experiment, "stepSize", 0.0), 0.0)
        self.tolerance = _number(experiment, "tolerance", 0.0) or None
        enumeration = "Integer" if self.is_fmi2 else "Int64"
        self.variables: dict[str, Variable] = {}
        for declared in self.description.modelVariables:
            kind = enumeration if declared.type == "Enumeration" else declared.type
            if kind not in ("Binary", "Clock"):
                names = _element_names(declared)
                for element, name in enumerate(names):
                    self.variables[name] = Variable(declared, kind, element, len(names))

    def readable(self, name: str) -> Quantity:
        if (quantity := self._quantity(name)).is_text:
            raise DataError(f"{name} is text, not a number")
        return quantity

    def input(self, name: str) -> Quantity:
        quantity = self.readable(name)
        if not _is_input(self.variables[name].declared):
            inputs = [key for key, v in self.variables.items() if _is_input(v.declared)]
            raise DataError(f"{name} is no input or tunable parameter; {suggestion('', inputs)}")
        return quantity

    def start(self, name: str) -> Quantity:
        quantity, declared = self._quantity(name), self.variables[name].declared
        if declared.causality == "structuralParameter":
            raise DataError(f"{name} is a structural parameter; set it when you export the model")
        is_free = declared.variability != "constant" and declared.initial in ("exact", "approx")
        if not (is_free or declared.causality == "input"):
            raise DataError(f"{name} takes no start value, since the model determines it")
        return quantity

    def _quantity(self, name: str) -> Quantity:
        if name not in self.variables:
            advice = suggestion(name, self.variables)
            raise DataError(f"{self.path.name} has no variable {name}; {advice}")
        variable = self.variables[name]
        declared, base = variable.declared, variable.declared.declaredType
        low, high = _range_of(variable.type)
        return Quantity(
            name,
            unit=declared.unit or getattr(base, "unit", None) or "",
            low=max(low, _number(declared, "min", _number(base, "min", low))),
            high=min(high, _number(declared, "max", _number(base, "max", high))),
            resolution=0.0 if variable.type in FLOATS else 1.0,
            choices={item.name: int(item.value) for item in getattr(base, "items", ())},
            is_text=variable.type == "String",
        )


def _description(path: Path) -> Any:
    if not path.exists():
        raise DataError(f"{path} does not exist; paths start at the config")
    if path.is_dir() and not (path / "modelDescription.xml").exists():
        raise DataError(f"{path} is a folder without modelDescription.xml")
    try:
        # Many tools export FMUs that run well but break some rule of the schema.
        description = fmpy.read_model_description(path, validate=False)
    except BadZipFile as error:
        raise DataError(f"{path} is damaged or no FMU ({error}); copy or export it again") from None
    except Exception as error:  # fmpy raises nothing narrower
        raise DataError(f"{path} has no usable modelDescription.xml: {error}") from None
    if description.fmiVersion == "1.0":
        raise DataError(f"{path} follows FMI 1; export it for FMI 2 or 3")
    if description.coSimulation is None:
        kind = "model exchange" if description.modelExchange else "scheduled execution"
        raise DataError(f"{path} is for {kind} only; export it for co-simulation, with a solver")
    return description


def _element_names(declared: Any) -> list[str]:
    """Elements of an FMI 3 array count from 1, as they do in the names of FMI 2."""
    if not declared.shape:
        return [declared.name]
    indices = itertools.product(*(range(1, length + 1) for length in declared.shape))
    return [f"{declared.name}[{','.join(map(str, index))}]" for index in indices]


def _is_input(declared: Any) -> bool:
    is_tunable = (declared.causality, declared.variability) == ("parameter", "tunable")
    return is_tunable or declared.causality == "input"


def _range_of(kind: str) -> tuple[float, float]:
    if "Int" not in kind:
        return (0, 1) if kind == "Boolean" else (-math.inf, math.inf)
    whole = np.iinfo("int32" if kind == "Integer" else kind.lower())
    return whole.min, whole.max


def _number(holder: Any, attribute: str, default: float) -> float:
    text = getattr(holder, attribute, None)
    try:
        return default if text is None else float(text)
    except ValueError:
        raise DataError(f"modelDescription.xml has {attribute}={text!r}, not a number") from None
