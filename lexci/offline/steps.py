"""lexci's own table, with a row for each step, as its CSV and MDF exports hold it."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.offline.notes import Note, arrays_of, escaped, is_state, observation_key
from lexci.offline.table import NOTE, Role, Rows, Table, column_finder, folded, joined, require

TEXTS = ("episode", "minion", "kind")  # for people; an import takes them from the note
MOST_VALUES = 8000  # of an observation: with the next one's, they fit a spreadsheet's columns
ALWAYS = ("step", "reward", "terminated", "truncated", NOTE)
_OURS = (  # how the names of our numbers begin; users may add columns of their own
    *("observation", "next", "action", "proposed", "base", "intervention", "loglikelihood"),
    *("timestamp", "lateness", "context", "draw", "member", "aux.", *ALWAYS[:-1]),
)


@dataclass(frozen=True)
class Dataset:
    """What is to be exported. `uploads` starts again at each call."""

    spec: Spec
    uploads: Callable[[], Iterator[Upload]]


def _signal(spec: Spec, key: str) -> Signal | None:
    if key in ("action", "proposed_action", "base_action"):
        return spec.action
    return next((s for s in spec.observations if observation_key(spec, s.name) == key), None)


@lru_cache(maxsize=4096)
def _names(spec: Spec, key: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    if not shape:
        return (key,)
    size, signal = math.prod(shape), _signal(spec, key)
    labels = list(map(escaped, signal.labels)) if signal else []
    distinct = len(set(map(folded, labels))) == size
    return tuple(f"{key}[{label}]" for label in (labels if distinct else range(size)))


def units_of(spec: Spec) -> dict[str, str]:
    units = {"timestamp": "s", "lateness": "s"}
    keys = [observation_key(spec, signal.name) for signal in spec.observations]
    for key in (*keys, "action", "proposed_action", "base_action"):
        if signal := _signal(spec, key):
            for name, unit in zip(_names(spec, key, signal.shape), signal.units, strict=False):
                units[name] = units[f"next_{name}"] = unit
    return units


def columns_of(spec: Spec, upload: Upload) -> dict[str, Array]:
    episode = upload.episode
    steps = np.arange(len(episode))
    columns: dict[str, Array] = {"step": episode.first_step + steps}
    later = {}
    for key, values in arrays_of(spec, episode).items():
        matrix = values.reshape(len(values), values[0].size)
        for name, column in zip(_names(spec, key, values.shape[1:]), matrix.T, strict=True):
            columns[name] = column[: len(steps)]
            if is_state(key):
                later[f"next_{name}"] = column[1:]
    last = steps == steps[-1]
    columns |= later
    columns |= {"terminated": last & episode.terminated, "truncated": last & episode.truncated}
    return {n: v.astype(np.uint8) if v.dtype == bool else v for n, v in columns.items()}


def survey(recorded: Dataset) -> tuple[dict[str, np.dtype[Any]], Iterator[Upload]]:
    """The columns of all episodes, and those episodes. A live run may have more by then."""
    if (size := recorded.spec.input_size) > MOST_VALUES:
        largest = max(recorded.spec.observations, key=lambda signal: signal.size)
        raise UsageError(
            f"csv and mdf have a column for each of up to {MOST_VALUES:,} observed values, and "
            f"there are {size:,}, with {largest.name} of shape {largest.shape}; choose minari"
        )
    dtypes: dict[str, np.dtype[Any]] = {}
    count = 0
    for upload in recorded.uploads():
        count += 1
        for name, values in columns_of(recorded.spec, upload).items():
            dtypes[name] = np.promote_types(dtypes.get(name, values.dtype), values.dtype)
    return dtypes, itertools.islice(recorded.uploads(), count)


def read_steps(table: Table) -> Iterator[tuple[Spec, Upload]]:
    roles: dict[str, Role] = {n: "exact" for n in table.names if folded(n).startswith(_OURS)}
    find = column_finder(table.names, str(table.path))
    spelled = lru_cache(None)(lambda name: table.names[find(name)])
    notes = spelled(NOTE)
    roles[notes] = "label"
    parts: list[Rows] = []
    note: Note | None = None
    for chunk in table.read(roles):
        parts.append(chunk)
        if note and sum(map(len, parts)) < note.steps:
            continue
        rest = joined(parts)
        while rest:
            if note is None:
                where = table.where(rest.places[0], notes)
                if not rest.columns[notes][0]:
                    raise DataError(f"{where}: an episode should begin here, but its note is gone")
                note = Note.parse(rest.columns[notes][0], where)
            if len(rest) < note.steps:
                break
            yield note.spec, _upload(table, spelled, note, rest[: note.steps])
            rest, note = rest[note.steps :], None
        parts = [rest] if rest else []
    if note:
        rest = joined(parts)
        _require_order(table, spelled("step"), note, rest)
        raise DataError(
            f"{table.where(rest.places[-1], spelled('step'))}: the file ends after "
            f"{len(rest):,} of this episode's {note.steps:,} steps"
        )


def _require_order(table: Table, name: str, note: Note, rows: Rows) -> None:
    in_order = rows.columns[name] == note.first_step + np.arange(len(rows))
    problem = "is out of order; whole episodes may be removed from an export, but no single rows"
    require(table, rows.places, [name], in_order, problem)


def _upload(table: Table, spelled: Callable[[str], str], note: Note, rows: Rows) -> Upload:
    _require_order(table, spelled("step"), note, rows)

    def matrix(names: list[str], dtype: np.dtype[Any], finite: bool, rows: Rows = rows) -> Array:
        names = list(map(spelled, names))
        result = np.empty((len(rows), len(names)), dtype)
        for index, name in enumerate(names):
            values = rows.columns[name]
            check = partial(require, table, rows.places, [name])
            if dtype.kind != "f":
                low, high = (
                    (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                )
                with np.errstate(invalid="ignore"):
                    fits = (values >= low) & (values <= high) & (values == values // 1)
                check(fits, f"has no value of the type {dtype.name}")
            with np.errstate(over="ignore"):
                result[:, index] = values
            if finite:
                check(np.isfinite(result[:, index]), "has no finite number")
        return result

    def find(key: str) -> Array:
        dtype, shape = note.arrays[key]
        names = list(_names(note.spec, key, shape))
        finite = is_state(key) or key.endswith(("action", "reward"))
        values = matrix(names, dtype, finite and not key.startswith("aux."))
        if is_state(key):
            final = matrix([f"next_{name}" for name in names], dtype, True, rows[-1:])
            values = np.concatenate([values, final])
        return values.reshape(len(values), *shape)

    endings = matrix(["terminated", "truncated"], np.dtype(bool), False)
    names = [spelled("terminated"), spelled("truncated")]
    require(table, rows.places, names, ~endings[:-1], "is set before the episode's last row")
    return note.upload(find, *endings[-1])
