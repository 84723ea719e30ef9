"""n-step transitions."""

import numpy as np

from lexci.core import arrays
from lexci.core.arrays import Array
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.episode import Episode, Intervention
from lexci.core.spec import Spec


def n_step_batch(episode: Episode, spec: Spec, gamma: float, n_step: int = 1) -> Batch:
    """One transition for each step. Windows shorten at the end of the episode or fragment."""
    starts = np.arange(len(episode))
    steps, inside = windows(starts, len(episode), n_step)
    ends = (steps == len(episode) - 1) & episode.terminated
    return transitions(episode, spec, gamma, steps, inside, episode.rewards[steps], ends)


def windows(starts: Array, length: int, n_step: int) -> tuple[Array, Array]:
    """The steps of the window at each start, and which are inside the episode. Both (rows, n)."""
    steps = starts[:, None] + np.arange(min(n_step, length))
    return np.minimum(steps, length - 1), steps < length


def transitions(
    episode: Episode,
    spec: Spec,
    gamma: float,
    steps: Array,
    inside: Array,
    rewards: Array,
    ends: Array,
) -> Batch:
    """Fold each window up to its first termination. All arrays have the shape of `steps`."""
    ends = ends & inside
    counted = inside & (np.cumsum(ends, axis=1) - ends == 0)
    rewards = rewards - episode.penalty * (steps == len(episode) - 1)
    spans = counted.sum(axis=1)
    starts = steps[:, 0]
    context = episode.context
    return Batch(
        observations=arrays.rows(episode.observations, starts),
        actions=learned_actions(episode, spec)[starts],
        rewards=(np.where(counted, rewards, 0) * gamma ** np.arange(steps.shape[1])).sum(axis=1),
        next_observations=arrays.rows(episode.observations, starts + spans),
        discounts=np.where(ends.any(axis=1), 0.0, gamma**spans),
        episode_ids=arrays.repeated(episode.id, starts.shape),
        steps=starts + episode.first_step,
        relabelled=np.zeros(len(starts), dtype=bool),
        extras={}
        if context is None
        else {CONTEXT: context[starts], NEXT_CONTEXT: context[starts + spans]},
    )


def learned_actions(episode: Episode, spec: Spec) -> Array:
    """Each step's action in the policy's own space.

    A shield, a rate limit and a delay are part of the plant, so the critic sees what was proposed,
    within bounds. Where a person took over, it sees what they did.
    """
    proposed = episode.actions if episode.proposed_actions is None else episode.proposed_actions
    base: Array | float = 0.0
    actions: Array = np.clip(proposed, spec.action.low, spec.action.high)
    if episode.base_actions is not None:
        base = episode.base_actions.astype(np.float64)
        bound = spec.policy_range[1].reshape(spec.action.shape)
        actions = np.clip(actions - base, -bound, bound)
    if (theirs := taken_over(episode, spec)).any():
        # Also beyond the largest correction: that, and no smaller one, had this outcome.
        actions[theirs] = (episode.actions - base)[theirs]
    return actions.astype(spec.action.dtype)


def taken_over(episode: Episode, spec: Spec) -> Array:
    """Whether each step is learned as a person's, and not as the policy's.

    Under a delay that would credit the wrong step, so there the person is part of the plant.
    """
    if episode.interventions is None or spec.loop.delay:
        return np.zeros(len(episode), bool)
    return (episode.interventions & int(Intervention.TAKEN_OVER)).astype(bool)
