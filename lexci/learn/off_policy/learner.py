"""The off-policy learner. DDPG, TD3 and SAC are settings of it."""

import math
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import UNMEASURED, Batch
from lexci.core.distributions import categoricals
from lexci.core.layers import GRU
from lexci.core.learner import Learner, Metrics, State
from lexci.core.policy import LOG_SIGMA_RANGE, Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import SpecMap
from lexci.data.replay.buffer import STREAMS, ByPriority, ReplayBuffer, Rows
from lexci.data.replay.columns import columns_of, layout_of
from lexci.learn.arguments import blaming_settings, read_settings
from lexci.learn.networks.architectures import describe_actor
from lexci.learn.networks.parameters import CRITICS, critic_names, evaluate, gru, policy_of
from lexci.learn.off_policy.backends import make_encoders, make_update, prepare_update
from lexci.learn.off_policy.update import Outcome
from lexci.learn.off_policy.warm_start import (
    carried_critics,
    check_start,
    rescale_critics,
    take_actor,
    take_critics,
)
from lexci.learn.scaling import Scaling, ScalingBesideImages, check_saved

# No return is larger than the largest reward kept up for ever. A critic that claims this many
# times more has run away.
_RUNAWAY = 100.0
_IMAGINED_SIGMA = 0.3  # before the tanh: the least noise on an imagined action
_IMAGINED_DOUBT = 0.7  # the noise on the probability of an imagined choice
_STREAMS = ("rows", "normal", *STREAMS)  # apart, so that it matters not how updates are grouped


class OffPolicyLearner(Learner):
    """`settings` are the keys of a config's `algorithm` section."""

    prepare, check_start = staticmethod(prepare_update), staticmethod(check_start)

    def __init__(
        self, spec: Spec, *, seed: int, memory: ReplayBuffer, name: str, **settings: Any
    ) -> None:
        self._spec, self._memory, self._layout = spec, memory, layout_of(spec)
        self._settings, makers = read_settings(name.upper(), name, spec, settings)
        first, *streams = np.random.default_rng(seed).spawn(1 + len(_STREAMS))
        self._rngs = dict(zip(_STREAMS, streams, strict=True))
        self._actor = describe_actor(spec, self._settings)
        with blaming_settings():
            self._encoders = encoders = make_encoders(self._actor, first, makers.get("encoder"))
            self._update = make_update(spec, self._settings, first, makers.get("critic"), encoders)
        self.updates_at_a_time = self._update.updates_at_a_time
        scaled = spec, self._settings.scale_observations, self._settings.scale_rewards
        self._scaling = (
            ScalingBesideImages(*scaled, self._actor.vector_places)
            if encoders
            else Scaling(*scaled)
        )
        self._updates = 0
        self._largest_reward = 0.0
        self._last_metrics: Metrics = {}

    def train_on_given_batch(self, batch: Batch, *, epochs: int) -> Metrics:
        """In shuffled minibatches."""
        rows = self._memory.items(self._memory.columns(batch))
        self.observe(batch)
        outcomes, count = [], len(rows["rewards"])
        for _ in range(epochs if count else 0):
            # Even parts, since Adam would take a full step on a last handful of rows.
            parts = math.ceil(count / self._settings.batch_size)
            order = np.full((math.ceil(count / parts), parts), -1)
            order.flat[:count] = self._rngs["rows"].permutation(count)
            outcomes.append(self._train(Rows(rows, order.T.copy())))
        return self._metrics(outcomes)

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        memory, rngs, outcomes = self._memory, self._rngs, []
        # Neither a distance between pixels nor a small model of them says anything of the plant.
        bonus = 0.0 if self._encoders else self._settings.novelty_bonus
        novelty = memory.novelty(bonus * self._scaling.reward_deviation)
        while count := min(updates, self.updates_at_a_time):
            count = count if self._encoders else memory.imagine(count, self._imagined_actions, rngs)
            fractions = rngs["rows"].random((count, self._settings.batch_size))
            for feed in memory.minibatches(fractions, self._updates, rngs, novelty):
                outcomes.append(self._train(feed))
                memory.reprioritise(self._update.td_errors())
            updates -= count
        return self._metrics(outcomes)

    def observe(self, batch: Batch) -> None:
        if len(batch):
            inputs = columns_of(batch, self._spec, self._layout)["inputs"]
            if UNMEASURED in batch.extras:  # what stands in for a sensor says nothing of its spread
                inputs = inputs[~batch.extras[UNMEASURED].any(axis=1)]
            self._scaling.observe(inputs, batch.rewards, batch.discounts)
            self._largest_reward = max(self._largest_reward, float(np.abs(batch.rewards).max()))

    def forget(self) -> None:
        self._scaling.forget()
        self._largest_reward = 0.0

    def q_values(self, batch: Batch) -> Array:
        columns, scaling = self._memory.columns(batch), self._scaling
        inputs, actions = scaling.inputs(columns["inputs"]), scaling.actions(columns["actions"])
        parameters = self._update.parameters()
        if self._encoders:
            inputs = np.hstack([inputs, self._encoders.features(parameters, columns["inputs"])])
        if len(batch) and (tensors := gru(parameters, CRITICS)):
            before = np.where(columns["begins"][:, None], 0, np.roll(actions, 1, axis=0))
            parts = np.split(np.hstack([inputs, before]), np.flatnonzero(columns["begins"])[1:])
            inputs = np.hstack([inputs, np.vstack([GRU(*tensors).rows(part) for part in parts])])
        both = np.hstack([inputs, actions])
        each = [self._update.value(critic, both) for critic in critic_names(self._settings)]
        values: Array = np.array(each, np.float64).mean(axis=0)
        return scaling.value_offset + scaling.value_scale * values

    def policy(self, version: int = 0) -> Policy:
        network = "target_actor" if self._settings.average_actor else "actor"
        if self._encoders:
            return self._encoders.policy(self._update.parameters(), self._scaling, version, network)
        return policy_of(self._actor, self._update.parameters(), self._scaling, version, network)

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        state, scaling = self.state(), self._scaling
        if self._encoders:
            self._encoders.load(state.arrays, policy.encoders)
        take_actor(state.arrays, policy)
        # A user's module starts afresh. So do critics that have learned with later encoders.
        earlier = None if self._settings.critic or self._encoders else earlier
        fits = earlier is not None and take_critics(state.arrays, earlier.arrays, self._settings)
        if earlier is not None and fits:
            scaling.restore(earlier.arrays)
            rescale_critics(state.arrays, self._settings, scaling, policy)
            self._largest_reward = earlier.values["largest_reward"]
        scaling.fix_inputs(policy)
        self._update.restore(state.arrays)
        return fits

    def carried_state(self, earlier: State, found: SpecMap) -> State | None:
        # Without that layer they are another learner's, or a user's module.
        if self._encoders or "critic0.0.weight" not in earlier.arrays:
            return None
        return State(carried_critics(earlier.arrays, self._settings, found), earlier.values)

    @property
    def updates(self) -> int:
        return self._updates

    def divergence(self) -> str | None:
        if not (self._update.is_finite() and all(map(math.isfinite, self._last_metrics.values()))):
            return "its weights or losses are no longer finite"
        bonus = self._last_metrics.get("temperature", 0.0) * len(self._spec.continuous)
        bonus += self._settings.choice_temperature * self._spec.choices
        bonus += self._settings.novelty_bonus
        largest = self._largest_reward + bonus * self._scaling.value_scale
        possible = largest / (1 - self._settings.gamma) + self._scaling.value_scale
        if abs(q_mean := self._last_metrics.get("q_mean", 0.0)) > _RUNAWAY * possible:
            return f"its Q values average {q_mean:.3g}, far beyond any possible return"
        return None

    def state(self) -> State:
        values = {
            "updates": self._updates,
            "largest_reward": self._largest_reward,
            "rngs": {name: rng.bit_generator.state for name, rng in self._rngs.items()},
        }
        networks = {name: array.copy() for name, array in self._update.parameters().items()}
        return State(networks | self._scaling.state(), values)

    def restore(self, state: State, networks_only: bool = False) -> None:
        check_saved(state.arrays, self._update.parameters())
        self._update.restore(state.arrays)
        self._last_metrics = {}
        if not networks_only:
            self._scaling.restore(state.arrays)
            self._updates = state.values["updates"]
            self._largest_reward = state.values["largest_reward"]
            for name in self._rngs.keys() & state.values["rngs"].keys():
                self._rngs[name].bit_generator.state = state.values["rngs"][name]

    def _imagined_actions(self, inputs: Array, noise: Array) -> Array:
        parameters, activation = self._update.parameters(), self._settings.activation
        outputs = evaluate(parameters, "actor", activation, self._scaling.inputs(inputs))
        spec, (centre, half_range) = self._spec, self._spec.continuous_range
        size = len(centre)
        means, log_sigmas, logits = np.hsplit(outputs, [size, outputs.shape[1] - spec.choices])
        sigmas = np.exp(log_sigmas.clip(*LOG_SIGMA_RANGE)) if self._settings.stochastic else 0.0
        drawn = means + np.maximum(sigmas, _IMAGINED_SIGMA) * noise[:, :size]
        actions: Array = centre + half_range * np.tanh(drawn)
        if not spec.choices:
            return actions
        chances = np.hstack([c.probabilities for c in categoricals(spec.discrete, logits, None)])
        chances += _IMAGINED_DOUBT * noise[:, size:]
        chosen = [v.first + chances[:, v.entries].argmax(axis=1) for v in spec.discrete]
        return spec.joined(actions, chosen)

    def _train(self, feed: Rows | ByPriority) -> tuple[int, Outcome]:
        settings = self._settings
        count = len(feed.indices if isinstance(feed, Rows) else feed.fractions)
        steps = feed.columns["rewards"][0].size if isinstance(feed, Rows) else 1  # of an item
        normal = np.zeros((count, 2, len(self._spec.continuous), settings.batch_size * steps), "f4")
        if settings.stochastic or settings.target_noise:
            self._rngs["normal"].standard_normal(dtype=np.float32, out=normal)
        self._updates += count
        return count, self._update.train(feed, normal, self._scaling)

    def _metrics(self, outcomes: list[tuple[int, Outcome]]) -> Metrics:
        if not outcomes:
            return {"updates": 0}
        counts, sums = zip(*outcomes, strict=True)
        updates, total = sum(counts), Outcome(*np.sum(sums, axis=0).tolist())
        scaling = self._scaling
        self._last_metrics = {
            "updates": updates,
            "critic_loss": total.critic_loss / updates,
            "q_mean": scaling.value_offset + scaling.value_scale * total.q_mean / updates,
            "td_error": scaling.value_scale * total.td_error / updates,
        }
        if total.actor_steps:
            self._last_metrics["actor_loss"] = total.actor_loss / total.actor_steps
        if self._settings.stochastic and self._spec.continuous.size:
            self._last_metrics["temperature"] = self._update.temperature()
        if (error := self._memory.imagination.error) is not None:
            return self._last_metrics | {"model_error": error}
        return dict(self._last_metrics)
