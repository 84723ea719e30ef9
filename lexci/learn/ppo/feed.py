"""Turns a batch into the tensors that an actor-critic model takes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lexci.core.architecture import Architecture
from lexci.core.arrays import Array, Observations, named
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.distributions import draws_behind, log_slope
from lexci.core.errors import DataError
from lexci.core.network import frame_places, stacked
from lexci.core.policy import MEAN
from lexci.data.postprocess.on_policy import DRAWS, LOG_LIKELIHOODS, PROPOSED
from lexci.learn.networks.recurrence import Past
from lexci.learn.networks.tower import Inputs
from lexci.learn.scaling import Scaling


class Behaviour(NamedTuple):
    """What the minion did on each row."""

    actions: Tensor  # a Gaussian's draws, then choices as one-hot
    allowed: Tensor | None
    log_likelihoods: Tensor  # the minion's, of `actions` in these units
    weights: Tensor
    actor_weights: Tensor  # 0 where the policy did not act


class Feed:
    """Images stay uint8. All other signals form one vector, which `scaling` standardises."""

    def __init__(self, actor: Architecture, device: str, scaling: Scaling) -> None:
        self._spec, self._actor, self._device, self._scaling = actor.spec, actor, device, scaling
        places = actor.vector_places - actor.spec.observation_size
        self._of_context = places[places >= 0]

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
        actions = spec.chosen(proposed)
        if (mask := spec.mask) is not None:
            others = [
                n for n, place in spec.places.items() if not mask.start <= place.start < mask.stop
            ]
            allowed = spec.flatten(batch.observations, without=others) > 0
            actions &= allowed
        acted &= actions.sum(axis=1) == len(spec.discrete)
        if spec.continuous.size:
            squashed = self._actor.heads[MEAN].activation == "tanh"
            centre, half_range = spec.continuous_range
            draws = draws_behind(proposed[:, spec.continuous], squashed, centre, half_range)
            recorded = extras[DRAWS][:, spec.continuous]
            draws = np.where(squashed & np.isfinite(recorded), recorded, draws)
            draws[~acted] = 0
            likelihoods = likelihoods + log_slope(draws, squashed, half_range).sum(axis=1)
            actions = np.hstack([draws, actions])
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        return Behaviour(
            self.tensor(actions),
            None if allowed is None else self.tensor(allowed, np.bool_),
            self.tensor(np.where(acted, likelihoods, 0)),
            self.tensor(weights),
            self.tensor(weights * acted),
        )

    def vector(self, observations: Observations, context: Array | None) -> Array:
        context = None if context is None else context.take(self._of_context, axis=1)
        return self._spec.flatten(observations, context, [i.signal for i in self._actor.images])

    def inputs(self, batch: Batch, follows: Array) -> tuple[Inputs, Inputs]:
        """Of each row, and of the observation after each row that no next step `follows`."""
        last = batch.take(~follows)
        inputs = self._inputs(batch.observations, batch.extras.get(CONTEXT))
        ends = self._inputs(last.next_observations, last.extras.get(NEXT_CONTEXT))
        if not self._actor.memory:
            return inputs, ends
        # A policy remembers what it proposed, whatever became of that.
        proposed = batch.extras.get(PROPOSED, batch.actions).reshape(len(batch), -1)
        actions, goes_on = np.nan_to_num(self._spec.unit_actions(proposed)), np.roll(follows, 1)
        places = self.tensor(np.arange(len(batch)) + np.cumsum(~goes_on), np.int64)
        before = Past(places, self.tensor(np.roll(actions, 1, axis=0) * goes_on[:, None]), {})
        after = Past(places, self.tensor(actions), {}).take(self.tensor(~follows, np.bool_))
        return inputs._replace(past=before), ends._replace(past=after)

    def _inputs(self, observations: Observations, context: Array | None) -> Inputs:
        images, size = [], self._spec.observation_size
        for signal, shape, channels_first, _ in self._actor.images:
            frames = [named(observations)[signal]]
            if context is not None:
                earlier = frame_places(self._spec, signal)[1:]
                frames += [context[:, place.start - size : place.stop - size] for place in earlier]
            pixels = stacked([np.asarray(f, np.uint8) for f in frames], shape, channels_first)
            images.append(torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2))
        return Inputs(self.tensor(self._scaling.inputs(self.vector(observations, context))), images)

    def tensor(self, array: Array, dtype: type = np.float32) -> Tensor:
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self._device)
