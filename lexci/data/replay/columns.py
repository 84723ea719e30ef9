"""A batch as the flat columns that replay memory holds, in physical units."""

from typing import Any

import numpy as np

from lexci.config.replay import Replay
from lexci.core import arrays
from lexci.core.arrays import Array, Observations
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.checks import check_batch
from lexci.core.errors import DataError, LexciError
from lexci.core.frames import FRAME_OVERHEAD, frame_signals
from lexci.core.network import frame_places, vector_places
from lexci.core.spec import Spec
from lexci.data.postprocess import places as place
from lexci.data.replay.memory import Columns, Layout, ReplayMemory, allocating
from lexci.data.replay.packed import Packed


class FlatInputs:
    """Rows that are flattened only as they are read, since pixels as floats take much room."""

    def __init__(self, spec: Spec, observations: Observations, context: Array | None) -> None:
        self._spec, self._observations, self._context = spec, observations, context

    def __len__(self) -> int:
        return len(next(iter(arrays.named(self._observations).values())))

    def __getitem__(self, rows: Array | slice) -> Array:
        context = None if self._context is None else self._context[rows]
        return self._spec.flatten(arrays.rows(self._observations, rows), context)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def layout_of(spec: Spec) -> Layout:
    dtypes = spec.input_dtype, np.dtype(spec.action.dtype)
    inputs, actions = (np.float64 if dtype.itemsize > 4 else np.float32 for dtype in dtypes)
    is_byte = _byte_places(spec)
    stored = Packed(inputs, is_byte, _frames(spec)) if is_byte.any() else inputs
    return {
        "inputs": ((spec.input_size,), stored),
        "actions": ((spec.action.size,), actions),
        "rewards": ((), np.float32),
        "next_inputs": ((spec.input_size,), stored),
        "discounts": ((), np.float32),
        "weights": ((), np.float32),
    }


def columns_of(batch: Batch, spec: Spec, layout: Layout) -> Columns:
    check_batch(batch, spec)
    columns = {
        "actions": batch.actions.reshape(-1, spec.action.size),
        "rewards": batch.rewards,
        "discounts": batch.discounts,
        "weights": np.ones(len(batch)) if batch.weights is None else batch.weights,
    }
    inputs: dict[str, Any] = {
        "inputs": FlatInputs(spec, batch.observations, batch.extras.get(CONTEXT)),
        "next_inputs": FlatInputs(spec, batch.next_observations, batch.extras.get(NEXT_CONTEXT)),
    }
    if not (isinstance(kind := layout["inputs"][1], Packed) and kind.frames):
        columns, inputs = columns | {name: rows[:] for name, rows in inputs.items()}, {}
    dtypes = {n: t.dtype if isinstance(t, Packed) else t for n, (_, t) in layout.items()}
    # The fused update is compiled for arrays of just this kind.
    return inputs | {n: np.require(v, dtypes[n], ["C", "A", "W"]) for n, v in columns.items()}


def place_layout(spec: Spec) -> Layout:
    """What a memory of larger units holds besides."""
    return {
        "begins": ((), bool),
        "episodes": ((), np.int64),
        "steps": ((), np.int64),
        "spans": ((), np.int32),  # how many steps after the observation the next one comes
        "remembered": ((spec.unit_size,), np.float32),
    }


def place_columns(batch: Batch, settings: Replay, recurrent: bool = False) -> Columns:
    if problem := misfit(batch, settings):
        raise DataError(problem)
    places, (begins, episodes) = batch.extras[place.PLACES], place.pieces_of(batch)
    stops = np.append(np.flatnonzero(begins)[1:], len(batch))[np.cumsum(begins) - 1]
    consecutive = recurrent or settings.unit == "sequences"
    return {
        "begins": begins if consecutive else place.upload_begins(places),
        "episodes": episodes,
        "steps": places[:, place.STEP],
        "spans": np.minimum(places[:, place.N_STEP], stops - np.arange(len(batch))),
        "remembered": batch.extras[place.REMEMBERED],
    }


def misfit(batch: Batch, settings: Replay) -> str | None:
    """Why a memory of this unit cannot hold the batch."""
    unit = f"replay.unit is {settings.unit}"
    if (places := batch.extras.get(place.PLACES)) is None:
        return f"{unit}, so a batch must come from the learner's make_batch"
    if settings.unit == "sequences" or not len(batch):
        return None
    if settings.unit == "episodes":
        rows = np.diff(np.flatnonzero(place.upload_begins(places)), append=len(places))
        has_all = np.array_equal(np.repeat(rows, rows), places[:, place.ROWS])
        if not (has_all and places[:, place.WHOLE].all()):
            return f"{unit}, and this one is incomplete; fragments and sequences take parts"
    if (longest := places[:, place.ROWS].max()) > settings.capacity:
        return f"{unit}, and one of {longest:,} transitions is more than replay.capacity"
    return None


def _byte_places(spec: Spec) -> Array:
    """Which values of the flat input are uint8, now or in its history."""
    is_byte = np.ones(spec.input_size, bool)
    is_byte[vector_places(spec, [s.name for s in spec.observations if s.dtype == "uint8"])] = False
    return is_byte


def _frames(spec: Spec) -> list[slice]:
    """Their places in the flat input.

    Each large channel of a channels-first image is one, since a target may stack its frames so.
    """
    frames = []
    for signal in frame_signals(spec):
        channel = signal.size // signal.shape[0]
        size = channel if channel >= 16 * FRAME_OVERHEAD else signal.size
        for whole in frame_places(spec, signal.name):
            frames += [slice(at, at + size) for at in range(whole.start, whole.stop, size)]
    return frames


def lack_of_room(spec: Spec, capacity: int, steps: int | None) -> str | None:
    """Why this machine cannot hold that capacity, in a run of so many steps.

    Frames take room only as they come. The other columns are reserved at once.
    """
    layout = layout_of(spec)
    frames = min(capacity, steps or capacity) * sum(signal.size for signal in frame_signals(spec))
    try:
        with allocating(capacity):
            ReplayMemory(capacity, layout), np.empty(frames, np.uint8)  # these touch no page
    except LexciError:
        size = frames + 2 * capacity * ReplayMemory(1, layout).columns["inputs"].nbytes
        return f"of {capacity:,} takes {size / 1e9:,.0f} GB with these observations; lower it"
    return None
