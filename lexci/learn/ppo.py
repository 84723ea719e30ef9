"""Proximal policy optimisation (Schulman et al., 2017), which trains on given batches only."""

import math
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from lexci.core.arrays import Array, rows
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.checks import check_batch, check_episode
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.learner import Metrics, State
from lexci.core.network import vector_places
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.learn.actor_critic import ActorCritic, Inputs
from lexci.learn.adam import Adam
from lexci.learn.advantages import advantages, continuing
from lexci.learn.arguments import (
    blaming_settings,
    check_given_batch_options,
    read_settings,
    require_count,
)
from lexci.learn.feed import Behaviour, Feed
from lexci.learn.modules import seeded, to_array
from lexci.learn.scaling import Scaling, check_saved
from lexci.learn.torch_update import running
from lexci.postprocess.n_step import n_step_batch
from lexci.postprocess.on_policy import with_behaviour

_LARGEST_LOG_RATIO = 20.0
_KL_PENALTY_RANGE = (1e-6, 1e6)
_ROWS_AT_A_TIME = 1024  # for values, so that few images are floats at once
_FIGURES = ("actor_loss", "critic_loss", "entropy", "kl", "clipped_share")


class PPO:
    """`settings` are the keys of a config's `algorithm` section.

    `encoder`, `trunk` and `critic` are the functions themselves here.
    """

    updates_at_a_time = 1

    def __init__(self, spec: Spec, *, seed: int = 0, **settings: Any) -> None:
        require_count("seed", seed)
        self._spec = spec
        self._settings, makers = read_settings("PPO", "ppo", spec, settings)
        self._rng = np.random.default_rng(seed)
        with blaming_settings(), running(self._settings.threads), seeded(self._seed()):
            self._model = ActorCritic(spec, self._settings, makers).to(self._settings.device)
        self._scaling = Scaling(
            spec,
            self._settings.scale_observations,
            self._settings.scale_rewards,
            len(vector_places(spec, [image.name for image in self._model.actor.images])),
        )
        self._feed = Feed(spec, self._settings, self._scaling)
        rates = self._settings.actor_learning_rate, self._settings.critic_learning_rate
        self._optimisers = [
            Adam(group, rate, self._settings.max_gradient_norm)
            for group, rate in zip(self._model.groups(), rates, strict=False)
        ]
        self._tensors = dict(self._model.state_dict())
        for optimiser in self._optimisers:
            self._tensors |= optimiser.state
        self._updates = 0
        self._knows_values = False
        self._kl_factor = 1.0  # on kl_penalty
        self._last_metrics: Metrics = {}

    def make_batch(self, episode: Episode) -> Batch:
        """An episode's transitions under this learner's gamma, with their likelihoods."""
        check_episode(episode, self._spec)
        batch = n_step_batch(episode, self._spec, self._settings.gamma)
        return with_behaviour(batch, episode, self._spec)

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = False, epochs: int = 1
    ) -> Metrics:
        """Train on episodes of the present policy, in shuffled minibatches."""
        check_given_batch_options(add_to_memory, epochs)
        check_batch(batch, self._spec)
        if add_to_memory:
            self._no_memory()
        behaviour = self._feed.behaviour(batch)
        if not (epochs and len(batch)):
            return {"updates": 0}
        settings = self._settings
        with running(settings.threads), seeded(self._seed(), settings.device):
            self._follow_scale(batch)
            inputs = self._feed.inputs(batch.observations, batch.extras.get(CONTEXT))
            figures = []
            for _ in range(epochs):
                # Advantages go stale as the critic learns, so each epoch estimates them afresh.
                values, estimates = self._estimate(batch, inputs)
                targets = self._feed.tensor(values + estimates)
                gains = self._feed.tensor(_standardised(estimates))
                order = torch.from_numpy(self._rng.permutation(len(batch))).to(settings.device)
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
        with running(self._settings.threads):
            values = self._values(self._feed.inputs(batch.observations, batch.extras.get(CONTEXT)))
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

    def _estimate(self, batch: Batch, inputs: Inputs) -> tuple[Array, Array]:
        """Each row's value and advantage, in scaled units."""
        values, follows = self._values(inputs), continuing(batch)
        following, context = np.roll(values, -1), batch.extras.get(NEXT_CONTEXT)
        last = rows(batch.next_observations, ~follows)
        following[~follows] = self._values(
            self._feed.inputs(last, None if context is None else context[~follows])
        )
        rewards = self._scaling.rewards(batch.rewards, batch.discounts)
        errors = rewards + batch.discounts * following - values
        return values, advantages(errors, batch.discounts, follows, self._settings.gae_lambda)

    def _values(self, inputs: Inputs) -> Array:
        starts = range(0, max(len(inputs.vector), 1), _ROWS_AT_A_TIME)
        self._model.eval()
        with torch.no_grad():
            parts = [self._model.values(inputs.take(slice(s, s + _ROWS_AT_A_TIME))) for s in starts]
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

    def get_replay_memory_size(self) -> int:
        return 0

    def memory_state(self) -> State:
        return State({}, {})

    def refill_memory(self, batches: Iterable[Batch], rows: int, state: State | None) -> None:
        """There is none."""

    def add_to_replay_memory(self, batch: Batch) -> None:
        self._no_memory()

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        self._no_memory()

    def _no_memory(self) -> NoReturn:
        raise UsageError("PPO has no replay memory; it trains on given batches only")


def _standardised(values: Array) -> Array:
    result: Array = (values - values.mean()) / (values.std() + 1e-8)
    return result
