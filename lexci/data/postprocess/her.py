"""Hindsight experience replay (Andrychowicz et al., 2017)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array, named
from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Relabelling
from lexci.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, Spec
from lexci.data.postprocess.n_step import transitions, windows
from lexci.data.postprocess.places import ranges

# Achieved goals, desired goals and info columns, a row each, to the reward of each row and
# whether the task ends there. The second is None where the target cannot tell.
Judge = Callable[[Array, Array, dict[str, Array]], tuple[Array, Array | None]]


def relabelled_batch(
    episode: Episode,
    spec: Spec,
    gamma: float,
    n_step: int,
    relabelling: Relabelling,
    judge: Judge,
    rng: np.random.Generator,
) -> Batch:
    """`copies` transitions for each step, each with its whole window under one new goal."""
    signals = named(episode.observations)
    lengths: Array | int
    if relabelling.one_goal:
        starts, goals, lengths = _whole_copies(signals[ACHIEVED_GOAL], relabelling, rng)
    else:
        starts, lengths = np.tile(np.arange(len(episode)), relabelling.copies), len(episode)
        goals = draw_goals(signals[ACHIEVED_GOAL], starts, relabelling, rng)
    if (shape := goals.shape[1:]) != (wanted := signals[DESIRED_GOAL].shape[1:]):
        raise DataError(f"HER cannot use achieved goals of shape {shape} for goals of {wanted}")
    goals = goals.astype(signals[DESIRED_GOAL].dtype)
    steps, inside = windows(starts, len(episode), n_step)
    inside &= steps < np.reshape(lengths, (-1, 1))
    rewards, ends = np.zeros(steps.shape), np.zeros(steps.shape, dtype=bool)
    rewards[inside], ends[inside] = _outcomes(
        episode, steps[inside], goals[np.nonzero(inside)[0]], judge
    )
    batch = transitions(episode, spec, gamma, steps, inside, rewards, ends)
    return replace(
        batch,
        observations={**named(batch.observations), DESIRED_GOAL: goals},
        next_observations={**named(batch.next_observations), DESIRED_GOAL: goals},
        relabelled=np.ones(len(starts), dtype=bool),
    )


def draw_goals(
    achieved: Array, starts: Array, relabelling: Relabelling, rng: np.random.Generator
) -> Array:
    """A goal for each start. `achieved` has T + 1 rows; the first was reached by no action."""
    pool = achieved[1:]
    if relabelling.strategy == "final":
        index = np.full(len(starts), len(pool) - 1)
    elif relabelling.strategy == "future":
        index = rng.integers(starts, len(pool))
    else:
        earlier = relabelling.goal_pool
        if relabelling.strategy == "random" and earlier is not None and earlier.size:
            pool = np.atleast_1d(earlier)
        index = rng.integers(len(pool), size=len(starts))
    goals: Array = pool[index]
    return goals


def _whole_copies(
    achieved: Array, relabelling: Relabelling, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each row's step, its goal, and the length of its copy, which has one goal throughout."""
    lengths = np.full(relabelling.copies, len(achieved) - 1)
    if relabelling.strategy == "future":  # so the copy ends where its goal was achieved
        lengths = 1 + rng.integers(lengths)
        goals = achieved[lengths]
    else:
        goals = draw_goals(achieved, lengths, relabelling, rng)
    return ranges(0 * lengths, lengths), goals.repeat(lengths, axis=0), lengths.repeat(lengths)


def _outcomes(episode: Episode, steps: Array, goals: Array, judge: Judge) -> tuple[Array, Array]:
    """The reward of each step under its new goal, and whether the episode would have ended."""
    signals, last = named(episode.observations), len(episode) - 1

    def ask(at: Array, under: Array) -> tuple[Array, Array | None]:
        info = {name: values[at] for name, values in episode.aux.items()}
        return judge(signals[ACHIEVED_GOAL][at + 1], under, info)

    rewards, ends = ask(steps, goals)
    reached = np.zeros(len(steps), dtype=bool) if ends is None else ends
    if not episode.terminated:
        return rewards, reached
    if episode.cause != "trip":
        old_reward, old_end = ask(np.array([last]), signals[DESIRED_GOAL][[last]])
        if old_end is not None:
            if old_end[0]:
                return rewards, reached
        else:
            # The target has no compute_terminated. A goal counts as reached where its reward is
            # as good as that of the very goal that was achieved.
            best, _ = ask(np.arange(last + 1), signals[ACHIEVED_GOAL][1:])
            success = old_reward[0] >= best[last] if episode.success is None else episode.success
            if success:
                return rewards, rewards >= best[steps]
    # A trip or a failure has nothing to do with the goal, and stands under any.
    return rewards, reached | (steps == last)
