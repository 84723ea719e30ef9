"""Calls an FMU's library through fmpy, and hides how FMI 2 and 3 differ."""

import contextlib
import ctypes
import math
import tempfile
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import fmpy
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException

from lexci.core.errors import DataError
from lexci.targets.signals.fmu.description import FLOATS, ModelDescription, Variable
from lexci.targets.signals.fmu.unpacking import unpack
from lexci.targets.signals.quantity import Values

# What the model has said lately. There is one for the process, as there is one logger in fmpy.
_log: deque[str] = deque(maxlen=3)


def _note(*arguments: Any) -> None:
    *_, status, _, message = arguments
    if status != fmi2.fmi2OK and message:
        _log.append(message.decode(errors="replace").strip())


@cache
def _fmi2_callbacks() -> Any:
    callbacks = fmi2.fmi2CallbackFunctions()
    callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(_note)
    callbacks.allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(fmpy.calloc)
    callbacks.freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(fmpy.free)
    with contextlib.suppress(OSError):  # without it, the numbers in a message stay as %g
        from fmpy.logging import addLoggerProxy

        addLoggerProxy(ctypes.byref(callbacks))
    return callbacks


class Simulation:
    """Each episode gets a new instance, since many models reset only a part of their state."""

    def __init__(self, model: ModelDescription, read: list[str], stop_time: float) -> None:
        """An infinite stop time is none."""
        self._model, self.stop_time = model, stop_time
        self._readers = _readers({name: model.variables[name] for name in read})
        self._arrays: dict[int, list[Any]] = {}
        self._status = fmi2.fmi2OK
        self._is_running = False
        with contextlib.ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="lexci-fmu-", ignore_cleanup_errors=True)
            self._fmu = _load(model, Path(stack.enter_context(folder)))
            stack.callback(self._unload)
            self.close = stack.pop_all().close  # does nothing the second time

    def start(self, values: Values) -> None:
        """A model that does not start without a stop time gets that of its default experiment."""
        try:
            self._start(values, self.stop_time)
        except DataError as error:
            default = self._model.stop_time
            if self.stop_time < math.inf or self._status == fmi2.fmi2Fatal:
                raise
            if not self._model.start_time < default < math.inf:
                advice = "if it needs a stop time, set target.max_episode_steps"
                raise DataError(f"{error}; {advice}") from None
            self._start(values, default)
            self.stop_time = default

    def _start(self, values: Values, stop_time: float) -> None:
        model, fmu = self._model, self._fmu
        experiment = model.tolerance, model.start_time, stop_time if stop_time < math.inf else None
        self._free()
        self._arrays.clear()
        inputs = {
            name: value
            for name, value in values.items()
            if model.variables[name].declared.causality == "input"
        }
        self._instantiate()
        self.write({name: value for name, value in values.items() if name not in inputs})
        with self._calling():
            if model.is_fmi2:
                fmu.setupExperiment(*experiment)
                fmu.enterInitializationMode()
            else:
                fmu.enterInitializationMode(*experiment)
            self.write(inputs)
            fmu.exitInitializationMode()
        self._is_running = True

    def write(self, values: Values) -> None:
        for name, value in values.items():
            variable = self._model.variables[name]
            reference = variable.declared.valueReference
            whole = [_typed(variable, value)]
            if variable.size > 1:  # an array is set as a whole
                if reference not in self._arrays:
                    self._arrays[reference] = _start_values(variable)
                self._arrays[reference][variable.element] = whole[0]
                whole = self._arrays[reference]
            with self._calling(f" for {name} = {value}"):
                getattr(self._fmu, f"set{variable.type}")([reference], whole)

    def read(self) -> Values:
        values: Values = {}
        with self._calling():
            for kind, references, count, places in self._readers:
                sizes = () if self._model.is_fmi2 else (count,)
                got = getattr(self._fmu, f"get{kind}")(references, *sizes)
                values |= {name: float(got[place]) for name, place in places.items()}
        return values

    def advance(self, time: float, step: float) -> bool:
        """Returns whether the model asks to end the simulation."""
        with self._calling(f" at t = {time:g} s"):
            if not self._model.is_fmi2:
                return bool(self._fmu.doStep(time, step)[1])
            try:
                self._fmu.doStep(time, step)
            except FMICallException as error:
                if error.status != fmi2.fmi2Discard or not self._has_ended():
                    raise
                return True
            return False

    def _unload(self) -> None:
        self._free()
        if self._status != fmi2.fmi2Fatal:
            self._fmu.freeLibrary()

    def _instantiate(self) -> None:
        _log.clear()
        self._status = fmi2.fmi2OK
        try:
            if self._model.is_fmi2:
                self._fmu.instantiate(callbacks=_fmi2_callbacks())
            else:
                self._fmu.instantiate(logMessage=_note)
        except Exception:  # fmpy raises nothing narrower
            raise self._failure("it could not be instantiated") from None

    def _has_ended(self) -> bool:
        try:
            return bool(self._fmu.getBooleanStatus(fmi2.fmi2Terminated))
        except FMICallException:
            return False

    def _free(self) -> None:
        """After an error FMI permits no terminate, and after a fatal one no call at all."""
        fmu = self._fmu
        if fmu.component and self._status != fmi2.fmi2Fatal:
            if self._is_running and self._status < fmi2.fmi2Error:
                with contextlib.suppress(FMICallException):
                    fmu.terminate()
            (fmu.fmi2FreeInstance if self._model.is_fmi2 else fmu.fmi3FreeInstance)(fmu.component)
        fmu.component, self._is_running = None, False

    @contextlib.contextmanager
    def _calling(self, context: str = "") -> Iterator[None]:
        _log.clear()
        try:
            yield
        except FMICallException as error:
            self._status = error.status
            raise self._failure(str(error).removesuffix(".") + context) from None

    def _failure(self, what: str) -> DataError:
        said = f": {' '.join(_log)}" if _log else ""
        return DataError(f"{self._model.path.name}: {what}{said}")


def _load(model: ModelDescription, folder: Path) -> Any:
    unpack(model, folder)
    description = model.description
    try:
        with contextlib.chdir(Path.cwd()):  # fmpy stays in the library's folder if loading fails
            return (fmi2.FMU2Slave if model.is_fmi2 else fmi3.FMU3Slave)(
                guid=description.guid,
                modelIdentifier=description.coSimulation.modelIdentifier,
                unzipDirectory=str(folder),
            )
    except Exception as error:  # fmpy raises nothing narrower
        reason = str(error.__context__ or error).replace(f"{folder}/", "")
        raise DataError(f"the binary of {model.path} cannot be loaded: {reason}") from None


def _readers(variables: dict[str, Variable]) -> list[tuple[str, list[int], int, dict[str, int]]]:
    """One call for each type: its references, how many values they have, and where each name is."""
    readers = []
    for kind in dict.fromkeys(variable.type for variable in variables.values()):
        firsts: dict[int, int] = {}
        places, count = {}, 0
        for name, variable in variables.items():
            if variable.type == kind:
                if (reference := variable.declared.valueReference) not in firsts:
                    firsts[reference] = count
                    count += variable.size
                places[name] = firsts[reference] + variable.element
        readers.append((kind, list(firsts), count, places))
    return readers


def _typed(variable: Variable, value: Any) -> Any:
    if variable.type == "String":
        return value
    return float(value) if variable.type in FLOATS else round(value)


def _start_values(variable: Variable) -> list[Any]:
    if variable.type == "String":
        raise DataError(f"{variable.declared.name} is an array of text, which cannot be set")
    words = (variable.declared.start or "0").replace("true", "1").replace("false", "0").split()
    values = [_typed(variable, float(word)) for word in words]
    return values * variable.size if len(values) == 1 else values
