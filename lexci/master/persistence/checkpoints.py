"""Checkpoint files: one record that holds a safetensors file."""

import json
import logging
from pathlib import Path

import numpy as np
import safetensors.numpy

from lexci.core.errors import DataError
from lexci.core.learner import State
from lexci.storage.records import CHECKPOINT, read_record, write_record

log = logging.getLogger(__name__)

Checkpoint = dict[str, State]

_VALUES = "values.json"


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.checkpoint") if path.stem.isdecimal())


def next_checkpoint(folder: Path) -> Path:
    number = max((int(path.stem) for path in _files(folder)), default=0) + 1
    return folder / f"{number:09d}.checkpoint"


def save_checkpoint(folder: Path, parts: Checkpoint, keep: int | None) -> None:
    """The oldest are deleted only after the new one is durable, and with None none is."""
    values = json.dumps({name: state.values for name, state in parts.items()})
    tensors = {_VALUES: np.frombuffer(values.encode(), np.uint8)}
    for name, state in parts.items():
        tensors.update({f"{name}/{key}": np.array(a, order="C") for key, a in state.arrays.items()})
    folder.mkdir(exist_ok=True)
    older = _files(folder)
    write_record(next_checkpoint(folder), CHECKPOINT, safetensors.numpy.save(tensors))
    for path in older[: max(0, len(older) + 1 - keep)] if keep else ():
        path.unlink()


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest intact one."""
    for path in reversed(_files(folder)):
        try:
            return _parse(read_record(path, CHECKPOINT))
        except DataError:
            log.warning("%s is damaged; using what is older, and the episode log", path)
    return None


def _parse(payload: bytes) -> Checkpoint:
    try:
        tensors = safetensors.numpy.load(payload)
        values = json.loads(tensors.pop(_VALUES).tobytes())
        parts = {name: State({}, part) for name, part in values.items()}
        for key, array in tensors.items():
            name, _, rest = key.partition("/")
            parts[name].arrays[rest] = array
    except (safetensors.SafetensorError, ValueError, KeyError, AttributeError) as error:
        raise DataError(str(error)) from None
    return parts
