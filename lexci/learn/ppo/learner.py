"""Proximal policy optimisation (Schulman et al., 2017), which trains on given batches only."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lexci.core.arrays import Array
from lexci.core.batch import CONTEXT, Batch
from lexci.core.checks import check_batch, check_episode
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.learner import Learner, Metrics, State
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import make_batch
from lexci.learn.arguments import (
    blaming_settings,
    check_given_batch_options,
    read_settings,
    require_count,
)
from lexci.learn.networks.actor_critic import ActorCritic
from lexci.learn.networks.adam import Adam
from lexci.learn.networks.runtime import running, seeded, to_array
from lexci.learn.networks.tower import Inputs
from lexci.learn.ppo.advantages import advantages, continuing
from lexci.learn.ppo.feed import Behaviour, Feed
from lexci.learn.scaling import Scaling, check_saved

_ADAM_EPSILON = 1e-5  # as is usual for PPO
_LARGEST_LOG_RATIO = 20.0
_KL_PENALTY_RANGE = (1e-6, 1e6)
_SEQUENCES = 4  # in each minibatch of a network with a memory
_FIGURES = ("actor_loss", "critic_loss", "entropy", "kl", "clipped_share")


class PPO(Learner):
    """`settings` are the keys of a config's `algorithm` section.

    `encoder`, `trunk` and `critic` are the functions themselves here.
    """

    def __init__(self, spec: Spec, *, seed: int = 0, **settings: Any) -> None:
        require_count("seed", seed)
        self._spec = spec
        self._settings, makers = read_settings("PPO", "ppo", spec, settings)
        self._rng = np.random.default_rng(seed)
        with blaming_settings(), running(self._settings.threads), seeded(self._seed()):
            self._model = ActorCritic(spec, self._settings, makers).to(self._settings.device)
        own, actor = self._settings, self._model.actor.network
        self._scaling = Scaling(spec, own.scale_observations, own.scale_rewards, actor.vector)
        self._feed = Feed(actor, own.device, self._scaling)
        self._sequence_length = max(1, own.batch_size // _SEQUENCES) if actor.memory else 1
        self._tensors = dict(self._model.state_dict())
        rates = own.actor_learning_rate, own.critic_learning_rate
        self._optimisers = [
            Adam(group, self._tensors, rate, _ADAM_EPSILON, own.max_gradient_norm)
            for group, rate in zip(self._model.groups(), rates, strict=False)
        ]
        for optimiser in self._optimisers:
            self._tensors |= optimiser.steps
        self._updates = 0
        self._knows_values = False
        self._kl_factor = 1.0  # on kl_penalty
        self._last_metrics: Metrics = {}

    def make_batch(self, episode: Episode) -> Batch:
        """An episode's transitions under this learner's gamma, with their likelihoods."""
        check_episode(episode, self._spec)
        return make_batch(episode, self._spec, self._settings.gamma, behaviour=True)

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = False, epochs: int = 1
    ) -> Metrics:
        """Train on episodes of the present policy, in shuffled minibatches."""
        check_given_batch_options(add_to_memory, epochs)
        check_batch(batch, self._spec)
        if add_to_memory:
            raise UsageError("PPO has no replay memory; it trains on given batches only")
        behaviour = self._feed.behaviour(batch)
        if not (epochs and len(batch)):
            return {"updates": 0}
        settings = self._settings
        with running(settings.threads), seeded(self._seed(), settings.device):
            self._follow_scale(batch)
            follows, figures = continuing(batch), []
            inputs, ends = self._feed.inputs(batch, follows)
            for _ in range(epochs):
                # Advantages and memories go stale with learning, so each epoch makes them afresh.
                self._model.recall(inputs, ends)
                values, estimates = self._estimate(batch, follows, inputs, ends)
                targets = self._feed.tensor(values + estimates)
                gains = self._feed.tensor(_standardised(estimates))
                order = torch.from_numpy(self._shuffled(len(batch))).to(settings.device)
                # Even parts, since Adam would take a full step on a last handful of rows.
                parts = order.tensor_split(math.ceil(len(batch) / settings.batch_size))
                self._model.train()
                figures += [
                    self._step(inputs, behaviour, part, gains[part], targets[part])
                    for part in parts
                ]
            each = torch.stack(figures).cpu().numpy()
        self._updates += len(each)
        self._adapt_kl_penalty(float(each[-len(parts) :, _FIGURES.index("kl")].mean()))
        self._last_metrics = {
            "updates": len(each),
            **dict(zip(_FIGURES, each.mean(axis=0).tolist(), strict=True)),
            "value_mean": self._scaling.value_offset
            + self._scaling.value_scale * float(values.mean()),
        }
        return dict(self._last_metrics)

    def values(self, batch: Batch) -> Array:
        """The critic's value of each row's observation, in the reward's units."""
        check_batch(batch, self._spec)
        if not len(batch):
            return np.zeros(0)
        with running(self._settings.threads):
            inputs, ends = self._feed.inputs(batch, continuing(batch))
            self._model.recall(inputs, ends)
            values = self._values(inputs)
        return self._scaling.value_offset + self._scaling.value_scale * values

    def policy(self, version: int = 0) -> Policy:
        """The actor and its critic as they are now. Later training does not change the result."""
        return self._model.policy(self._scaling, version)

    def _step(
        self, inputs: Inputs, steps: Behaviour, rows: Tensor, gains: Tensor, targets: Tensor
    ) -> Tensor:
        """One update. Returns the values of `_FIGURES`."""
        settings, acted = self._settings, steps.actor_weights[rows]
        allowed = None if steps.allowed is None else steps.allowed[rows]
        likelihoods, entropies, values = self._model(
            inputs.take(rows), steps.actions[rows], allowed
        )
        log_ratios = (likelihoods - steps.log_likelihoods[rows]).clamp(max=_LARGEST_LOG_RATIO)
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        actor_loss = -(acted * torch.minimum(ratios * gains, clipped * gains)).mean()
        critic_loss = (steps.weights[rows] * (values - targets).square()).mean()
        # An estimate of KL(minion's policy, this one) that is never negative.
        kl, entropy = (acted * (ratios - 1 - log_ratios)).mean(), entropies.mean()

        loss = actor_loss + settings.value_weight * critic_loss
        if settings.kl_penalty:
            loss = loss + self._kl_factor * settings.kl_penalty * kl
        if settings.entropy_bonus:
            loss = loss - settings.entropy_bonus * entropy
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step()
        clipped_share = ((ratios != clipped) * acted).mean()
        return torch.stack([actor_loss, critic_loss, entropy, kl, clipped_share]).detach()

    def _shuffled(self, count: int) -> Array:
        """All rows. Those of a sequence stay together, so that gradients pass along it."""
        length = self._sequence_length
        starts = length * self._rng.permutation(math.ceil(count / length))
        order: Array = (starts[:, None] + np.arange(length)).ravel()
        return order[order < count]

    def _estimate(
        self, batch: Batch, follows: Array, inputs: Inputs, ends: Inputs
    ) -> tuple[Array, Array]:
        """Each row's value and advantage, in scaled units."""
        values = self._values(inputs)
        following = np.roll(values, -1)
        following[~follows] = self._values(ends)
        rewards = self._scaling.rewards(batch.rewards, batch.discounts)
        errors = rewards + batch.discounts * following - values
        return values, advantages(errors, batch.discounts, follows, self._settings.gae_lambda)

    def _values(self, inputs: Inputs) -> Array:
        self._model.eval()
        with torch.no_grad():
            parts = [self._model.values(part) for part in inputs.parts()]
        return torch.cat(parts).cpu().numpy().astype(np.float64)

    def _adapt_kl_penalty(self, kl: float) -> None:
        if (target := self._settings.kl_target) is not None:
            change = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
            self._kl_factor = float(np.clip(self._kl_factor * change, *_KL_PENALTY_RANGE))

    def _follow_scale(self, batch: Batch) -> None:
        scaling = self._scaling
        before = scaling.value_offset, scaling.value_scale
        vector = self._feed.vector(batch.observations, batch.extras.get(CONTEXT))
        scaling.observe(vector, batch.rewards, batch.discounts)
        if self._knows_values:
            self._model.rescale_value(before, (scaling.value_offset, scaling.value_scale))
        self._knows_values = True

    def _seed(self) -> int:
        return int(self._rng.integers(2**62))

    # What follows is for the master; see lexci.core.learner.Learner.

    def start_from(self, policy: Policy, earlier: State | None = None) -> bool:
        """Take this actor and, if it fits, its critic. Returns whether so."""
        self._knows_values = self._model.load(policy)
        self._scaling.fix_inputs(policy)
        return self._knows_values

    @property
    def updates(self) -> int:
        return self._updates

    def divergence(self) -> str | None:
        finite = all(tensor.isfinite().all() for tensor in self._tensors.values())
        if not (finite and all(map(math.isfinite, self._last_metrics.values()))):
            return "its weights or losses are no longer finite"
        return None

    def state(self) -> State:
        arrays = {name: to_array(tensor) for name, tensor in self._tensors.items()}
        values = {
            "updates": self._updates,
            "knows_values": self._knows_values,
            "kl_factor": self._kl_factor,
            "rng": self._rng.bit_generator.state,
        }
        return State(arrays | self._scaling.state(), values)

    def restore(self, state: State, networks_only: bool = False) -> None:
        """The scaling comes back in any case, since the weights are made for it."""
        check_saved(state.arrays, self._tensors)
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                tensor.copy_(torch.tensor(state.arrays[name]))
        self._scaling.restore(state.arrays)
        self._knows_values = state.values["knows_values"]
        self._kl_factor = state.values["kl_factor"]
        self._last_metrics = {}
        if not networks_only:
            self._updates = state.values["updates"]
            self._rng.bit_generator.state = state.values["rng"]


def _standardised(values: Array) -> Array:
    result: Array = (values - values.mean()) / (values.std() + 1e-8)
    return result
