"""Turns a batch into the tensors that an actor-critic model takes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array, Observations, named
from lexci.core.batch import Batch
from lexci.core.distributions import draws_behind, log_slope
from lexci.core.errors import DataError
from lexci.core.spec import ACTION_MASK, Spec
from lexci.learn import fit
from lexci.learn.actor_critic import Inputs
from lexci.learn.scaling import Scaling
from lexci.postprocess.on_policy import DRAWS, LOG_LIKELIHOODS, PROPOSED


class Behaviour(NamedTuple):
    """What the minion did on each row."""

    actions: Tensor  # a Gaussian's draws, or a choice's index
    allowed: Tensor | None
    log_likelihoods: Tensor  # the minion's, of `actions` in these units
    weights: Tensor
    actor_weights: Tensor  # 0 where the policy did not act


class Feed:
    """Images stay uint8. All other signals form one vector, which `scaling` standardises."""

    def __init__(self, spec: Spec, settings: Algorithm, scaling: Scaling) -> None:
        self._spec, self._scaling = spec, scaling
        self._images = fit.images(spec, settings)
        self._squashed, self._device = settings.gaussian == "tanh", settings.device

    def behaviour(self, batch: Batch) -> Behaviour:
        """Raises DataError for a batch that does not say how its actions were drawn."""
        spec, extras, shape = self._spec, batch.extras, (len(batch), self._spec.action.size)
        for name, wanted in ((PROPOSED, shape), (DRAWS, shape), (LOG_LIKELIHOODS, shape[:1])):
            if name not in extras or extras[name].shape != wanted:
                raise DataError(
                    f"PPO needs a batch with {name}; make_batch makes one of an Episode"
                )
        proposed, likelihoods, allowed = extras[PROPOSED], extras[LOG_LIKELIHOODS], None
        acted = np.isfinite(likelihoods) & np.isfinite(proposed).all(axis=1)
        if spec.choices:
            chosen = spec.unit_actions(proposed) > 0
            if (mask := named(batch.observations).get(ACTION_MASK)) is not None:
                allowed = mask.reshape(chosen.shape) > 0
                chosen &= allowed
            acted &= chosen.any(axis=1)
            actions = self.tensor(chosen.argmax(axis=1, keepdims=True), np.int64)
        else:
            squashed, (centre, half_range) = self._squashed, spec.policy_range
            draws = draws_behind(proposed, squashed, centre, half_range)
            draws = np.where(squashed & np.isfinite(extras[DRAWS]), extras[DRAWS], draws)
            draws[~acted] = 0
            likelihoods = likelihoods + log_slope(draws, squashed, half_range).sum(axis=1)
            actions = self.tensor(draws)
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        return Behaviour(
            actions,
            None if allowed is None else self.tensor(allowed, np.bool_),
            self.tensor(np.where(acted, likelihoods, 0)),
            self.tensor(weights),
            self.tensor(weights * acted),
        )

    def vector(self, observations: Observations, context: Array | None) -> Array:
        return self._spec.flatten(observations, context, [image.name for image in self._images])

    def inputs(self, observations: Observations, context: Array | None) -> Inputs:
        images = []
        for name, (channels, height, width), channels_first in self._images:
            pixels = self.tensor(named(observations)[name], np.uint8)
            if not channels_first:
                pixels = pixels.reshape(len(pixels), height, width, channels).permute(0, 3, 1, 2)
            images.append(pixels)
        return Inputs(self.tensor(self._scaling.inputs(self.vector(observations, context))), images)

    def tensor(self, array: Array, dtype: type = np.float32) -> Tensor:
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self._device)
