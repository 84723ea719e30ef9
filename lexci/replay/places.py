"""Where each row of a batch lies in its episode, which a memory of larger units must know."""

import hashlib
from dataclasses import replace

import numpy as np

from lexci.config.replay import Replay
from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.replay.memory import Columns, Layout

# Extra columns of a batch.
_PLACES = "places"
_ROW, _ROWS, _WHOLE, _EPISODE, _STEP = range(5)  # its columns; `rows` is the fragment's count
_REMEMBERED = "remembered"  # the action as a recurrent policy took it into its next step

_NAMELESS = 0  # an episode without an id, which no later fragment continues


def with_places(batch: Batch, episode: Episode, spec: Spec) -> Batch:
    """The batch is this episode's or fragment's, but may have lost rows or gained copies."""
    rows = np.arange(len(batch))
    steps = rows if batch.steps is None else batch.steps.astype(np.int64) - episode.first_step
    known = (steps >= 0) & (steps < len(episode))
    known &= batch.steps is not None or len(batch) == len(episode)
    digest = hashlib.blake2b(episode.id.encode(errors="replace"), digest_size=7).digest()
    places = np.empty((len(batch), 5), np.int64)
    places[:, _ROW], places[:, _ROWS] = rows, len(batch)
    places[:, _WHOLE] = episode.first_step == 0 and (episode.terminated or episode.truncated)
    places[:, _EPISODE] = int.from_bytes(digest) + 1 if episode.id else _NAMELESS
    places[:, _STEP] = np.where(known, steps + episode.first_step, -2)  # -2 follows no step
    remembered = spec.unit_actions(episode.own_actions[np.where(known, steps, 0)])
    return replace(batch, extras=batch.extras | {_PLACES: places, _REMEMBERED: remembered})


def misfit(batch: Batch, settings: Replay) -> str | None:
    """Why a memory of this unit cannot hold the batch."""
    unit = f"replay.unit is {settings.unit}"
    if (places := batch.extras.get(_PLACES)) is None:
        return f"{unit}, so a batch must come from the learner's make_batch"
    if settings.unit == "sequences" or not len(batch):
        return None
    if settings.unit == "episodes":
        rows = np.diff(np.flatnonzero(_begins(places)), append=len(places))
        if not (
            places[:, _WHOLE].all() and np.array_equal(np.repeat(rows, rows), places[:, _ROWS])
        ):
            return f"{unit}, and this one is incomplete; fragments and sequences take parts"
    if (longest := places[:, _ROWS].max()) > settings.capacity:
        return f"{unit}, and one of {longest:,} transitions is more than replay.capacity"
    return None


def place_layout(spec: Spec) -> Layout:
    return {
        "begins": ((), bool),
        "episodes": ((), np.int64),
        "steps": ((), np.int64),
        "remembered": ((spec.action.size,), np.float32),
    }


def place_columns(batch: Batch, settings: Replay) -> Columns:
    if problem := misfit(batch, settings):
        raise DataError(problem)
    places = batch.extras[_PLACES]
    begins, steps = _begins(places), places[:, _STEP]
    if settings.unit == "sequences":
        begins[1:] |= np.diff(steps) != 1
    return {
        "begins": begins,
        "episodes": places[:, _EPISODE],
        "steps": steps,
        "remembered": batch.extras[_REMEMBERED],
    }


def _begins(places: Array) -> Array:
    """Which rows do not follow on from the row before."""
    begins = np.ones(len(places), bool)
    begins[1:] = (np.diff(places[:, _ROW]) != 1) | (np.diff(places[:, _EPISODE]) != 0)
    return begins
