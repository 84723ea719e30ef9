"""The off-policy learner and its three modes. DDPG, TD3 and SAC are settings of it."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.checks import check_episode
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, UsageError
from lexci.core.layers import GRU, Dense
from lexci.core.learner import Metrics, State
from lexci.core.policy import LOG_SIGMA, MEAN, Policy
from lexci.core.spec import Spec
from lexci.learn.arguments import (
    blaming_settings,
    check_given_batch_options,
    read_replay,
    read_settings,
    require_count,
)
from lexci.learn.parameters import CRITICS, critic_names, evaluate, gru, initial_parameters, layers
from lexci.learn.scaling import Scaling, check_saved
from lexci.learn.update import ByPriority, Outcome, Rows, Update, make_update
from lexci.learn.warm_start import rescale_critics, take_actor, take_critics
from lexci.postprocess.n_step import n_step_batch
from lexci.replay.columns import columns_of, layout_of
from lexci.replay.memory import Columns, PrioritizedMemory, ReplayMemory
from lexci.replay.places import place_columns, place_layout, with_places
from lexci.replay.sampler import DEMONSTRATIONS, IMAGINED, STREAMS, Sampler, part_of
from lexci.replay.units import UnitMemory

# No return is larger than the largest reward kept up for ever. A critic that claims this many
# times more has run away.
_RUNAWAY = 100.0
_VALUES_AT_A_TIME = 2**23  # of observations, in the minibatches that are drawn together
_STREAMS = ("rows", "normal", *STREAMS)  # apart, so that it matters not how updates are grouped


class OffPolicyLearner:
    """An off-policy learner with its replay memory.

    `settings` are the keys of a config's `algorithm` section, and `replay` those of its `replay`
    section. Each training method returns the means of its updates' metrics.
    """

    name: ClassVar[str]

    def __init__(
        self,
        spec: Spec,
        *,
        seed: int = 0,
        replay: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        require_count("seed", seed)
        title = type(self).__name__
        self._spec = spec
        self._settings, makers = read_settings(title, self.name, spec, settings)
        self._replay = read_replay(f"{title} replay", self._settings, replay or {})
        first, *streams = np.random.default_rng(seed).spawn(1 + len(_STREAMS))
        self._rngs = dict(zip(_STREAMS, streams, strict=True))
        parameters = initial_parameters(spec, self._settings, first)
        self._update: Update
        # What a critic's layers take, given observations and actions.
        self._features: Callable[[str, Array], Array] = lambda critic, both: both
        if make := makers.get("critic"):
            from lexci.learn.own_critic import OwnCriticUpdate

            with blaming_settings():
                self._update = own = OwnCriticUpdate(self._settings, parameters, make, first)
            self._features = own.features
        else:
            self._update = make_update(self._settings, parameters)
        self.updates_at_a_time = self._update.updates_at_a_time
        self._scaling = Scaling(
            spec, self._settings.scale_observations, self._settings.scale_rewards
        )
        self._updates = 0
        self._largest_reward = 0.0
        self._last_metrics: Metrics = {}
        self._has_places = self._replay.unit != "timesteps"
        self._layout = {**layout_of(spec), **(place_layout(spec) if self._has_places else {})}
        self._sampler = Sampler(self._replay, self._layout, self._rngs)
        self._memory = self._sampler.memory

    def train(self, batch: Batch, updates: int | None = None) -> Metrics:
        """Normal mode: store the batch, then train on the memory, by default once a real step."""
        require_count("updates", updates or 0)
        self.add_to_replay_memory(batch)
        if updates is None:
            copies = 0 if batch.relabelled is None else np.count_nonzero(batch.relabelled)
            updates = len(batch) - int(copies)
        return self.train_on_replay_memory(updates)

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = True, epochs: int = 1
    ) -> Metrics:
        """Train on this batch alone, in shuffled minibatches; then store it, if asked."""
        check_given_batch_options(add_to_memory, epochs)
        columns = self._admit(batch)
        rows = self._items(columns) if self._settings.gru_size and len(batch) else columns
        outcomes, count = [], len(rows["rewards"])
        for _ in range(epochs if count else 0):
            # Even parts, since Adam would take a full step on a last handful of rows.
            parts = math.ceil(count / self._settings.batch_size)
            order = np.full((math.ceil(count / parts), parts), -1)
            order.flat[:count] = self._rngs["rows"].permutation(count)
            outcomes.append(self._train(Rows(rows, order.T.copy()), parts))
        if add_to_memory:
            self._memory.add(columns, batch.priorities)
        return self._metrics(outcomes)

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        """Train on the memory alone."""
        require_count("updates", updates)
        if updates and not len(self._sampler):
            raise LexciError("the replay memory is empty; add a batch first")
        outcomes = []
        while count := min(updates, self.updates_at_a_time):
            if self._replay.imagined_share:
                count = self._sampler.imagination.serve(count, self._memory, self._imagined_actions)
            outcomes += self._replay_some(count)
            updates -= count
        return self._metrics(outcomes)

    def add_to_replay_memory(self, batch: Batch) -> None:
        self._memory.add(self._admit(batch), batch.priorities)

    def add_demonstrations(self, batch: Batch) -> None:
        """Store it apart, for the `demonstration_share` of each minibatch."""
        if not self._replay.demonstration_share:
            raise UsageError("demonstrations need a demonstration_share in the replay settings")
        self._sampler.demonstrations.add(self._admit(batch), batch.priorities)

    def get_replay_memory_size(self) -> int:
        """The number of transitions that the memory holds now, demonstrations included."""
        return len(self._sampler)

    def make_batch(self, episode: Episode, n_step: int = 1) -> Batch:
        """An episode's transitions under this learner's gamma."""
        require_count("n_step", n_step, least=1)
        check_episode(episode, self._spec)
        if n_step > 1 and self._settings.gru_size:
            raise UsageError("n_step must be 1 with a GRU, which reads every step")
        if n_step > 1 and self._replay.imagined_share:
            raise UsageError("imagined steps need an n_step of 1; set replay's imagined_share to 0")
        batch = n_step_batch(episode, self._spec, self._settings.gamma, n_step)
        return with_places(batch, episode, self._spec) if self._has_places else batch

    def q_values(self, batch: Batch) -> Array:
        """The critics' mean value of each row's observation and action, in the reward's units."""
        columns, scaling = self._columns(batch), self._scaling
        inputs, actions = scaling.inputs(columns["inputs"]), scaling.actions(columns["actions"])
        parameters = self._update.parameters()
        if len(batch) and (tensors := gru(parameters, CRITICS)):
            before = np.where(columns["begins"][:, None], 0, np.roll(actions, 1, axis=0))
            parts = np.split(np.hstack([inputs, before]), np.flatnonzero(columns["begins"])[1:])
            inputs = np.hstack([inputs, np.vstack([GRU(*tensors).rows(part) for part in parts])])
        both = np.hstack([inputs, actions])
        activation = self._settings.activation
        each = [
            evaluate(parameters, critic, activation, self._features(critic, both))[:, 0]
            for critic in critic_names(self._settings)
        ]
        values: Array = np.array(each, np.float64).mean(axis=0)
        return scaling.value_offset + scaling.value_scale * values

    def policy(self, version: int = 0) -> Policy:
        """The actor as it is now. Later training does not change the result."""
        parameters = self._update.parameters()
        *hidden, last = layers(parameters, "actor")
        dense = (
            Dense(h["weight"].copy(), h["bias"].copy(), self._settings.activation) for h in hidden
        )
        memory = [tensor.copy() for tensor in gru(parameters, "actor")]
        weight, bias, size = last["weight"], last["bias"], self._spec.action.size
        heads = {MEAN: Dense(weight[:size].copy(), bias[:size].copy(), "tanh")}
        if self._settings.stochastic:
            heads[LOG_SIGMA] = Dense(weight[size:].copy(), bias[size:].copy(), "linear")
        return Policy(
            spec=self._spec,
            version=version,
            input_mean=self._scaling.input_mean,
            input_scale=self._scaling.input_scale,
            input_clip=self._scaling.input_clip,
            trunk=(GRU(*memory), *dense) if memory else tuple(dense),
            heads=heads,
            sees_action=bool(memory),
        )

    # What follows is for the master; see lexci.core.learner.Learner.

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        """Take this actor and, if they fit, the critics of its run's state. Returns whether so."""
        state, scaling = self.state(), self._scaling
        take_actor(state.arrays, policy)
        earlier = None if self._settings.critic else earlier  # a user's module starts afresh
        fits = earlier is not None and take_critics(state.arrays, earlier.arrays, self._settings)
        if earlier is not None and fits:
            scaling.restore(earlier.arrays)
            rescale_critics(state.arrays, self._settings, scaling, policy)
            self._largest_reward = earlier.values["largest_reward"]
        scaling.fix_inputs(policy)
        self._update.restore(state.arrays)
        return fits

    def share_rows(self, other: "OffPolicyLearner") -> None:
        """For the members of an ensemble, which store the same rows with other weights."""
        self._memory.share_rows(other._memory)
        self._sampler.demonstrations.share_rows(other._sampler.demonstrations)

    @property
    def updates(self) -> int:
        return self._updates

    def divergence(self) -> str | None:
        if not (self._update.is_finite() and all(map(math.isfinite, self._last_metrics.values()))):
            return "its weights or losses are no longer finite"
        bonus = self._last_metrics.get("temperature", 0.0) * self._spec.action.size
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

    def memory_state(self) -> State:
        return self._sampler.state()

    def refill_memory(self, batches: Iterable[Batch], rows: int, state: State | None) -> None:
        if state is None:
            self._scaling.forget()
            self._largest_reward = 0.0
        self._refill(self._memory, batches, rows, state)
        imagined = part_of(state, IMAGINED) if self._replay.imagined_share else None
        self._sampler.imagination.restore(imagined)

    def refill_demonstrations(self, batches: Iterable[Batch], state: State | None) -> None:
        own = part_of(state, DEMONSTRATIONS)
        self._refill(self._sampler.demonstrations, batches, own.values["added"] if own else 0, own)

    def _refill(
        self, memory: ReplayMemory, batches: Iterable[Batch], rows: int, state: State | None
    ) -> None:
        memory.clear(state, rows)
        for batch in batches:
            if state is None:
                memory.add(self._admit(batch), batch.priorities)
            else:
                memory.add(self._columns(batch))
        if state is not None:
            memory.restore(state)

    def _replay_some(self, count: int) -> list[tuple[int, Outcome]]:
        sampler, memory, replay = self._sampler, self._memory, self._replay
        fractions = self._rngs["rows"].random((count, self._settings.batch_size))
        annealed = np.minimum(1, (self._updates + np.arange(count)) / replay.beta_updates)
        betas = replay.beta + (1 - replay.beta) * annealed
        if sampler.is_plain and isinstance(memory, PrioritizedMemory):
            return [self._train(ByPriority(memory, fractions, betas), count)]
        if sampler.is_plain:
            return [self._train(Rows(memory.columns, memory.slots(fractions)), count)]
        # Each update changes the priorities that the next is drawn by.
        recurrent, outcomes = self._settings.gru_size is not None, []
        most = max(1, _VALUES_AT_A_TIME // (fractions.shape[1] * self._spec.input_size))
        group = 1 if replay.prioritized or recurrent else most
        for at in range(0, count, group):
            some, beta = fractions[at : at + group], betas[at]
            columns = sampler.draw_whole(some[0], beta) if recurrent else sampler.draw(some, beta)
            in_order = np.arange(some.size).reshape(some.shape)
            outcomes.append(self._train(Rows(columns, in_order), len(some)))
            sampler.reprioritise(self._update.td_errors())
        return outcomes

    def _imagined_actions(self, inputs: Array, noise: Array) -> Array:
        parameters, activation = self._update.parameters(), self._settings.activation
        outputs = evaluate(parameters, "actor", activation, self._scaling.inputs(inputs))
        centre, half_range = self._spec.policy_range
        actions: Array = centre + half_range * np.tanh(outputs[:, : len(centre)] + noise)
        return actions

    def _columns(self, batch: Batch) -> Columns:
        columns = columns_of(batch, self._spec, self._layout)
        return columns | place_columns(batch, self._replay) if self._has_places else columns

    def _items(self, columns: Columns) -> Columns:
        """Cut and padded as the memory would."""
        alone = {"capacity": len(columns["rewards"]), "prioritized": False}
        memory = UnitMemory(self._replay.model_copy(update=alone), self._layout)
        memory.add(columns)
        return memory.padded(np.arange(memory.items))[1]

    def _admit(self, batch: Batch) -> Columns:
        """The columns of a batch that is new to the learner, which the scaling learns from."""
        columns = self._columns(batch)
        if len(batch):
            self._scaling.observe(columns["inputs"], batch.rewards, batch.discounts)
            self._largest_reward = max(self._largest_reward, float(np.abs(batch.rewards).max()))
        return columns

    def _train(self, feed: Rows | ByPriority, count: int) -> tuple[int, Outcome]:
        settings = self._settings
        steps = feed.columns["rewards"][0].size if isinstance(feed, Rows) else 1  # of an item
        normal = np.zeros((count, 2, self._spec.action.size, settings.batch_size * steps), "f4")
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
        if self._settings.stochastic:
            self._last_metrics["temperature"] = self._update.temperature()
        if (error := self._sampler.imagination.error) is not None:
            return self._last_metrics | {"model_error": error}
        return dict(self._last_metrics)


class DDPG(OffPolicyLearner):
    """A deterministic actor and one critic."""

    name = "ddpg"


class TD3(OffPolicyLearner):
    """DDPG with two critics, noise on the target's action, and a delayed actor."""

    name = "td3"


class SAC(OffPolicyLearner):
    """A stochastic actor that also seeks entropy, and two critics."""

    name = "sac"


LEARNERS = {learner.name: learner for learner in (DDPG, TD3, SAC)}
