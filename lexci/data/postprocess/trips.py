"""Values a trip as going on from where it happened, less a margin.

Where rewards are costs, a trip that terminates needs a penalty above all costs to come, or it
pays. That is far more than the errors that a tracking critic must resolve, and swamps them. The
critic already estimates the costs to come, so it can stand in for all of the penalty but a margin.
"""

from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.episode import Episode
from lexci.core.job import Job
from lexci.core.spec import Spec
from lexci.data.postprocess.n_step import n_step_batch


def trip_penalty(stated: float | None, job: Job, rewards: Array) -> float:
    """By default more than the worst reward so far adds up to, if it came for ever."""
    if stated is not None:
        return stated
    worst = min(job.worst_reward, float(rewards.min()), 0.0)
    margin = max(-worst, float(np.abs(rewards).max())) or 1.0
    return -worst / (1 - job.gamma) + margin


def bootstrap_trip(batch: Batch, episode: Episode, spec: Spec, gamma: float, n_step: int) -> Batch:
    """The batch of a tripped episode with the automatic penalty, without its termination.

    The margin is one step's share of that penalty, which is about the run's worst cost. Rows
    whose rewards the user's postprocessing has changed stay as they are: their unit is unknown.
    """
    if batch.steps is None:
        return batch
    margin = max((1 - gamma) * episode.penalty, float(np.abs(episode.rewards).max()))
    ending = n_step_batch(episode, spec, gamma, n_step)
    going_on = n_step_batch(replace(episode, terminated=False, penalty=margin), spec, gamma, n_step)
    rows = np.clip(batch.steps - episode.first_step, 0, len(episode) - 1)
    tripped = (batch.discounts == 0) & np.isclose(batch.rewards, ending.rewards[rows], atol=0)
    return replace(
        batch,
        rewards=np.where(tripped, going_on.rewards[rows], batch.rewards),
        discounts=np.where(tripped, going_on.discounts[rows], batch.discounts),
    )
