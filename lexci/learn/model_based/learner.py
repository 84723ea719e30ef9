"""Fits plant models to all recorded steps, and trains an actor through them.

As in PILCO (Deisenroth and Rasmussen, 2011), the actor follows the gradient of its simulated cost.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lexci.config.section import Conflict
from lexci.core.batch import Batch
from lexci.core.learner import Advice, Learner, Metrics, State
from lexci.core.loop_state import input_places
from lexci.core.objective import Objective
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import SpecMap
from lexci.data.postprocess.places import episodes_in
from lexci.data.replay.episodes import EpisodeMemory
from lexci.learn.arguments import SettingError
from lexci.learn.model_based.actor import Actor, actor_of, still_actor
from lexci.learn.model_based.closed_loop import ClosedLoop
from lexci.learn.model_based.experience import Experience, Record
from lexci.learn.model_based.new_sensors import learn_from_all
from lexci.learn.model_based.program import compile_kernels
from lexci.learn.model_based.quality import describe, model_error, shortcoming
from lexci.learn.model_based.rollouts import Rollouts
from lexci.learn.model_based.search import Search
from lexci.models.plant_model import MOST_SIGNALS

log = logging.getLogger(__name__)

_REFIT_STEPS, _REFIT_SHARE = 100, 0.1  # either is enough new data for a new model
_HORIZONS = (64, 256)  # half a typical episode, within these
_STEPS_PER_UPDATE = 4  # of a given batch, in each epoch
_RISK = 0.03  # the share of the rollouts that may trip; some start where nothing can help
_EXCITATION = 0.15  # of the deviation of the actions that the task needs
_NO_MODEL = Advice("there are too few steps for a model of the plant")


class ModelBasedLearner(Learner):
    updates_at_a_time = 100

    def __init__(
        self,
        spec: Spec,
        *,
        seed: int,
        memory: EpisodeMemory,
        objective: Objective,
        hidden: list[int],
    ) -> None:
        if spec.choices or spec.observation_size > MOST_SIGNALS:
            needs = f"continuous actions and at most {MOST_SIGNALS} observed values"
            raise SettingError(Conflict("name", f"is model_based, which needs {needs}; use sac"))
        self._spec, self._seed, self._memory, self._objective = spec, seed, memory, objective
        self._rng, self._updates, self._advice = np.random.default_rng(seed), 0, _NO_MODEL
        self._search: Search | None = None
        self._fitted_steps = self._new_steps = 0  # of the memory
        size, rest = spec.input_size, spec.unit_actions(spec.resting)
        self._actor = still_actor(np.zeros(size), np.ones(size), np.arange(0), hidden, rest)

    @property
    def updates(self) -> int:
        return self._updates

    def train_on_given_batch(self, batch: Batch, *, epochs: int) -> Metrics:
        """Through a model of that batch alone."""
        self._fit(episodes_in(batch))
        self._fitted_steps = 0
        return self._train(epochs * math.ceil(len(batch) / _STEPS_PER_UPDATE))

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        if self._new_steps >= min(_REFIT_STEPS, _REFIT_SHARE * self._fitted_steps):
            self._fit(self._memory.episodes())
            self._fitted_steps, self._new_steps = len(self._memory), 0
        return self._train(updates)

    def observe(self, batch: Batch) -> None:
        self._new_steps += len(batch)

    def forget(self) -> None:
        self._fitted_steps = 0

    def advice(self) -> Advice:
        return self._advice

    def policy(self, version: int = 0) -> Policy:
        return self._actor.policy(self._spec, version)

    def state(self) -> State:
        """The model follows from the memory, so it is fitted again."""
        actor, advice = self._actor, vars(self._advice)
        arrays = {f"layer{index}": layer for index, layer in enumerate(actor.layers)}
        arrays |= {"mean": actor.mean, "scale": actor.scale, "places": actor.places}
        values = {"updates": self._updates, "rng": self._rng.bit_generator.state, "advice": advice}
        return State({name: each.copy() for name, each in arrays.items()}, values)

    def restore(self, state: State, networks_only: bool = False) -> None:
        arrays = {name: each.copy() for name, each in state.arrays.items()}
        layers = [arrays[f"layer{index}"] for index in range(len(self._actor.layers))]
        self._actor = Actor(arrays["mean"], arrays["scale"], arrays["places"], layers)
        self._advice, self._fitted_steps = Advice(**state.values["advice"]), 0
        if not networks_only:
            self._updates, self._rng.bit_generator.state = (
                state.values["updates"],
                state.values["rng"],
            )

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        advised = earlier.values.get("advice", {}) if earlier else {}
        self._actor = actor_of(policy, self._actor.hidden)
        self._advice = Advice(excitation=advised.get("excitation"))
        return False

    def carried_state(self, earlier: State, found: SpecMap) -> State | None:
        excitation = earlier.values.get("advice", {}).get("excitation")
        return State({}, {"advice": {"excitation": excitation and excitation * found.noise_factor}})

    @staticmethod
    def check_start(policy: Policy, spec: Spec, settings: Any) -> None:
        actor_of(policy, settings.hidden)

    @staticmethod
    def prepare(settings: Any, spec: Spec | None = None) -> None:
        compile_kernels()

    def _fit(self, episodes: Sequence[Batch]) -> None:
        records = [Record.of(self._spec, episode) for episode in episodes]
        lengths = [len(episode) for episode in episodes]
        rng = np.random.default_rng([self._seed, sum(lengths)])
        known = learn_from_all(self._spec, self._objective, records, rng)
        if known is None:
            self._search = None
            return
        log.info("%s", describe(known))
        self._actor = self._scaled_for(known)
        actor, horizon = self._actor, np.clip(np.average(lengths, weights=lengths) / 2, *_HORIZONS)
        loop = ClosedLoop(known, actor.mean, actor.scale, actor.hidden)
        self._search = Search(Rollouts(loop, int(horizon)), actor, self._rng)

    def _scaled_for(self, known: Experience) -> Actor:
        """Only inputs that have neither a scale nor an effect yet, such as a new sensor."""
        actor, places = self._actor, input_places(self._spec)
        mean, scale = actor.mean.copy(), actor.scale.copy()
        lags, signals = np.nonzero(places.observations >= 0)
        observed, actions = places.observations[lags, signals], places.all_actions
        mean[observed], scale[observed] = (part[signals] for part in known.model.outputs)
        mean[actions], scale[actions] = self._spec.policy_range
        is_set = self.policy().used_inputs | (actor.mean != 0) | (actor.scale != 1)
        mean[is_set], scale[is_set] = actor.mean[is_set], actor.scale[is_set]
        return replace(actor, mean=mean, scale=scale)

    def _train(self, updates: int) -> Metrics:
        if (search := self._search) is None or not updates:
            self._updates += updates  # with nothing to learn from, none of them is owed later
            return {"updates": updates}
        cost = np.mean([search.update(self._rng) for _ in range(updates)])
        self._updates, self._actor = self._updates + updates, search.actor
        known, trips = search.rollouts.loop.known, search.rollouts.forecast(self._actor).trips
        objection = shortcoming(known)
        if not objection and trips > _RISK:
            objection = "the plant models expect it to leave safety.observation_limits"
        self._advice = Advice(objection, float(_EXCITATION * search.action_scale.min()))
        return {"updates": updates, "actor_loss": float(cost), "model_error": model_error(known)}
