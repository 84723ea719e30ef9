"""What a policy makes of a recorded episode."""

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical, Gaussian
from lexci.core.episode import Episode
from lexci.core.policy import Policy


def distribution_along(policy: Policy, episode: Episode) -> Gaussian | Categorical:
    """With a row for each step. A recurrent policy needs the episode from its first step."""
    inputs = policy.spec.flatten(episode.observations, episode.context)[:-1]
    return policy.distribution(inputs, episode.own_actions)


def log_likelihoods(policy: Policy, episode: Episode) -> Array:
    """Of each proposed action: what the minion would have recorded, had this policy drawn it."""
    distribution = distribution_along(policy, episode)
    if isinstance(distribution, Gaussian) and distribution.squashed:
        return distribution.log_likelihood(episode.own_actions, known_draws(episode))
    return distribution.log_likelihood(episode.own_actions)


def known_draws(episode: Episode) -> Array | None:
    """Its draws as flat rows, unless some step has none."""
    if episode.draws is None or not np.isfinite(episode.draws).all():
        return None
    return episode.draws.reshape(len(episode), -1).astype(np.float64)
