"""Adds to a batch what an on-policy learner must know of how its actions were drawn."""

from dataclasses import replace

import numpy as np

from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.data.postprocess.n_step import learned_actions, taken_over

# Extra columns. Actions are flat, unclipped and in the policy's own space.
PROPOSED = "proposed_actions"
DRAWS = "draws"  # NaN where the episode has none
LOG_LIKELIHOODS = "log_likelihoods"  # NaN where the policy's action had no part in the outcome


def with_behaviour(batch: Batch, episode: Episode, spec: Spec) -> Batch:
    """The batch may have lost rows or have other rewards, but each row is one of these steps."""
    if episode.log_likelihoods is None:
        raise DataError("PPO needs the log_likelihoods of the episode's actions, and it has none")
    rows = np.arange(len(batch)) if batch.steps is None else batch.steps - episode.first_step
    inside = rows.dtype.kind in "iu" and np.all((rows >= 0) & (rows < len(episode)))
    if not (inside and np.array_equal(batch.actions, learned_actions(episode, spec)[rows])):
        raise DataError("PPO needs the actions and steps as they were recorded")
    likelihoods, proposed = episode.log_likelihoods.astype(np.float64), episode.own_actions
    likelihoods[taken_over(episode, spec)] = np.nan
    draws = np.full(proposed.shape, np.nan) if episode.draws is None else episode.draws
    columns = {
        PROPOSED: proposed,
        DRAWS: draws.reshape(proposed.shape),
        LOG_LIKELIHOODS: likelihoods,
    }
    return replace(batch, extras=batch.extras | {n: values[rows] for n, values in columns.items()})
