"""Where each row of a batch lies in its episode, for whatever reads rows in order."""

import hashlib
from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array, named
from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.spec import DESIRED_GOAL, Spec

# Extra columns of a batch.
PLACES = "places"
ROW, ROWS, WHOLE, EPISODE, STEP, N_STEP = range(6)  # its columns; `rows` is the fragment's count
REMEMBERED = "remembered"  # the action as a recurrent policy took it into its next step
APPLIED = "applied_actions"  # what reached the plant, after the guard and any delay

_NAMELESS = 0  # an episode without an id, which no later fragment continues


def with_places(batch: Batch, episode: Episode, spec: Spec, n_step: int = 1) -> Batch:
    """The batch is this episode's or fragment's, but may have lost rows or gained copies."""
    rows = np.arange(len(batch))
    steps = rows if batch.steps is None else batch.steps.astype(np.int64) - episode.first_step
    known = (steps >= 0) & (steps < len(episode))
    known &= batch.steps is not None or len(batch) == len(episode)
    digest = hashlib.blake2b(episode.id.encode(errors="replace"), digest_size=7).digest()
    places = np.empty((len(batch), 6), np.int64)
    places[:, ROW], places[:, ROWS], places[:, N_STEP] = rows, len(batch), n_step
    places[:, WHOLE] = episode.first_step == 0 and (episode.terminated or episode.truncated)
    places[:, EPISODE] = int.from_bytes(digest) + 1 if episode.id else _NAMELESS
    places[:, STEP] = np.where(known, steps + episode.first_step, -2)  # -2 follows no step
    steps = np.where(known, steps, 0)
    remembered, applied = spec.unit_actions(episode.own_actions[steps]), episode.actions[steps]
    extras = {PLACES: places, REMEMBERED: remembered, APPLIED: applied}
    return replace(batch, extras=batch.extras | extras)


def upload_begins(places: Array) -> Array:
    """Which rows did not arrive right after the row before."""
    begins = np.ones(len(places), bool)
    begins[1:] = (np.diff(places[:, ROW]) != 1) | (np.diff(places[:, EPISODE]) != 0)
    return begins


def pieces_of(batch: Batch) -> tuple[Array, Array]:
    """Which rows begin a piece of consecutive steps, and each row's episode.

    A relabelled copy is an episode of its own, as far as it keeps one goal.
    """
    places = batch.extras[PLACES]
    begins, episodes = upload_begins(places), places[:, EPISODE]
    begins[1:] |= np.diff(places[:, STEP]) != 1
    goals = named(batch.observations).get(DESIRED_GOAL)
    if goals is None or batch.relabelled is None or not batch.relabelled.any():
        return begins, episodes
    other_goal = (goals[1:] != goals[:-1]).any(axis=tuple(range(1, goals.ndim)))
    begins[1:] |= np.logical_and(other_goal, batch.relabelled[1:])
    return begins, np.where(batch.relabelled, _NAMELESS, episodes)


def in_order(begins: Array, episodes: Array, steps: Array) -> tuple[Array, Array]:
    """An order of the rows in which each piece follows the one that it continues, and where in
    that order each run starts. A run is as much of an episode as is there without a gap.

    Ids are random, so they must not decide the order. The arrival of each run's first piece does.
    """
    pieces = np.flatnonzero(begins)
    order = np.lexsort((steps[pieces], episodes[pieces]))
    pieces, sizes = pieces[order], np.diff(pieces, append=len(begins))[order]
    episodes, steps = episodes[pieces], steps[pieces]
    opens = np.ones(len(order), bool)
    opens[1:] = (np.diff(episodes) != 0) | (np.diff(steps) != sizes[:-1])
    opens |= episodes == _NAMELESS
    by_arrival = np.argsort(order[opens][np.cumsum(opens) - 1], kind="stable")
    pieces, sizes, opens = pieces[by_arrival], sizes[by_arrival], opens[by_arrival]
    return ranges(pieces, sizes), (np.cumsum(sizes) - sizes)[opens]


def episodes_in(batch: Batch) -> list[Batch]:
    """A batch for each episode, with its steps in order. Fragments are joined, and gaps split."""
    rows, starts = in_order(*pieces_of(batch), batch.extras[PLACES][:, STEP])
    return [batch.take(run) for run in np.split(rows, starts)[1:]]


def ranges(starts: Array, sizes: Array) -> Array:
    """One range after another."""
    joined: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return joined
