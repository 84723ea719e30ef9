"""Finds the signals among a MAT file's variables, in the layouts that loggers give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.offline.series import EvenTimes, Series, Sliceable, as_seconds
from lexci.offline.times import seconds_in

_Name = tuple[str, ...]
_Fields = Mapping[str, Any]

# Simulink's containers, with the property that holds their content.
_CONTAINERS = {
    "Simulink.SimulationOutput": "Data",
    "Simulink.SimulationData.Dataset": "Storage_",
    "Simulink.SimulationData.Storage.RamDatasetStorage": "Elements",
}


class Variables:
    """`unread` names what may hold signals in a form that is not known here."""

    def __init__(self, variables: _Fields) -> None:
        self.series: list[Series] = []
        self.unread: list[str] = []
        for name, value in variables.items():
            if not name.startswith("__"):
                self._add((name,), value)

    def _add(self, name: _Name, value: Any) -> None:
        if hasattr(value, "columns"):
            self._table(name, value)
        elif hasattr(value, "properties"):
            self._object(name, value.classname, _fields(value))
        elif not isinstance(value, np.ndarray):
            return
        elif not value.dtype.names and value.dtype.kind != "O":
            self._array(name, value)
        elif value.size == 1:
            if value.dtype.names:
                self._struct(name, _fields(value))
            else:
                self._element(name, name, value.item())
        elif (column := _column(value)) is not None:
            self._array(name, column)
        elif value.dtype.names and all(_column(value[f]) is not None for f in value.dtype.names):
            self._struct(name, {field: value[field] for field in value.dtype.names})  # of rows
        else:
            for index, element in enumerate(_elements(value)):
                self._element(name, _indexed(name, index), element)

    def _element(self, parent: _Name, name: _Name, value: Any) -> None:
        """What a Dataset holds goes by its own name, if it has one."""
        own = _text(_fields(value).get("Name")) if hasattr(value, "properties") else ""
        self._add((*parent, own) if own else name, value)

    def _object(self, name: _Name, kind: str, fields: _Fields) -> None:
        content = _CONTAINERS.get(kind, "Values" if kind.startswith("Simulink.") else "")
        if content in fields:
            self._add(name, fields[content])
        elif not (kind == "timeseries" and self._timeseries(name, fields)):
            self.unread.append(f"{'.'.join(name)} ({kind})")

    def _timeseries(self, name: _Name, fields: _Fields) -> bool:
        """Even times are stored as a start, an increment and a length."""
        about, data = _fields(fields.get("TimeInfo")), _numbers(fields, "Data_", "Data")
        scale = seconds_in(_text(about.get("Units")))
        listed = _numbers(fields, "Time_", "Time")
        listed = listed if listed.size else _numbers(about, "Time_")
        even = [_numbers(about, key) for key in ("Start_", "Increment_", "Length")]
        times: Sliceable = listed.ravel() * scale
        if not listed.size and all(number.size == 1 for number in even):
            start, increment, length = (float(number.item()) for number in even)
            times = EvenTimes(start * scale, increment * scale, int(length))
        if not (data.size and len(times)):
            return False
        unit = _fields(fields.get("DataInfo")).get("Units")
        self._array(name, data, _text(unit) or _text(_fields(unit).get("Name")), times)
        return True

    def _struct(self, name: _Name, fields: _Fields) -> None:
        if {"time", "signals"} <= fields.keys() and "values" in _fields(fields["signals"]):
            self._structure_with_time(name, fields)
        elif all("Data" in _fields(fields.get(axis)) for axis in "XY"):
            self._control_desk(name, fields)
        elif not ("TimeInfo" in fields and self._timeseries(name, fields)):  # by struct(ts)
            for field, value in fields.items():
                self._add((*name, field), value)

    def _structure_with_time(self, name: _Name, fields: _Fields) -> None:
        """In Simulink's format Structure, the time is empty."""
        times, signals = _numbers(fields, "time").ravel(), _elements(fields["signals"])
        for index, signal in enumerate(map(_fields, signals)):
            label = _text(signal.get("label")).strip("<>")  # an inherited name is in brackets
            label = label or _text(signal.get("blockName")).rpartition("/")[2]
            own = (*name, label) if label else _indexed(name, index) if len(signals) > 1 else name
            self._array(own, _numbers(signal, "values"), "", times if times.size else None)

    def _control_desk(self, name: _Name, fields: _Fields) -> None:
        """X has the times of each raster, and Y the signals."""
        rasters = [
            as_seconds(_numbers(x, "Data").ravel(), _text(x.get("Unit")))
            for x in map(_fields, _elements(fields["X"]))
        ]
        for y in map(_fields, _elements(fields["Y"])):
            path = "/".join(_text(y.get(key)) for key in ("Device", "Path", "Name"))
            own = (*name, *filter(None, path.replace('"', "").split("/")))
            index = _numbers(y, "XIndex")
            times = rasters[int(index.item()) - 1 if index.size else 0]
            self._array(own, _numbers(y, "Data"), _text(y.get("Unit")), times)

    def _table(self, name: _Name, table: Any) -> None:
        """A timetable has its times as the index."""
        index = np.asarray(table.index.values)
        times = as_seconds(index) if index.dtype.kind in "mM" else None
        units = table.attrs.get("VariableUnits") or table.attrs.get("varUnits") or ()
        if len(units) != len(table.columns):  # a variable with several columns has been split
            units = [""] * len(table.columns)
        for (column, values), unit in zip(table.items(), units, strict=True):
            self._array((*name, str(column)), np.asarray(values.values), str(unit), times)

    def _array(
        self, name: _Name, values: Array, unit: str = "", times: Sliceable | None = None
    ) -> None:
        """Time runs down a matrix's longer side, and along the last axis of a larger array."""
        if values.size < (2 if times is None else 1):
            return
        if values.ndim > 2:
            values = values.reshape(-1, values.shape[-1], order="F").T
        elif values.ndim < 2:
            values = values[:, None]
        elif len(values) != (max(values.shape) if times is None else len(times)):
            values = values.T
        if times is not None and len(values) != len(times):
            counts = f"{len(values):,} samples, but {len(times):,} times"
            self.unread.append(f"{'.'.join(name)} ({counts})")
            return
        for index, column in enumerate(values.T):
            own = _indexed(name, index) if values.shape[1] > 1 else name
            self.series.append(Series(own, column, unit, times))


def _indexed(name: _Name, index: int) -> _Name:
    return (*name[:-1], f"{name[-1]}({index + 1})")


def _elements(value: Any) -> list[Any]:
    """Of a struct array or a cell array, in MATLAB's order."""
    flat = np.asarray(value).ravel(order="F")
    return [flat[at : at + 1] for at in range(len(flat))] if flat.dtype.names else list(flat)


def _fields(value: Any) -> _Fields:
    """Of an object, or of a struct array's first element. Anything else has none."""
    if isinstance(properties := getattr(value, "properties", None), Mapping):
        return _fields(properties["any"]) if "any" in properties else properties  # by saveobj
    if not isinstance(value, np.ndarray) or not value.size:
        return {}
    if value.dtype.names:
        return {field: value[field].flat[0] for field in value.dtype.names}
    return _fields(value.flat[0]) if value.dtype.kind == "O" else {}


def _column(cells: Array) -> Array | None:
    """What cells hold, if each has one number or one text."""
    if cells.dtype.names or not cells.size:
        return None
    items = _elements(cells)
    if all(isinstance(item, np.ndarray) and item.size == 1 for item in items):
        kinds = {item.dtype.kind for item in items}
        if kinds <= set("biuf") or kinds == {"U"}:
            return np.array([item.item() for item in items])
    return None


def _numbers(fields: _Fields, *keys: str) -> Array:
    """The first of these fields that has any."""
    for value in map(fields.get, keys):
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size:
            return value
    return np.empty(0)


def _text(value: Any) -> str:
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "UT" and value.size == 1
    return " ".join(str(value.item()).split()) if is_text else ""  # block names have line breaks
