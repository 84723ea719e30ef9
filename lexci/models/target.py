"""A plant model as a simulator: `target.model`."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from lexci.config.plant_model import Model
from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.errors import LexciError
from lexci.models.coverage import Coverage
from lexci.models.identified import IdentifiedPlant, reward_inputs
from lexci.models.model_file import load_model
from lexci.targets.spaces import names_of, spaces_of
from lexci.task.traces import OUTSIDE_DATA

log = logging.getLogger(__name__)


def find(config: Config) -> Callable[[], "ModelTarget"]:
    section = config.target.model
    assert section is not None
    with config.blaming("target.model", LexciError):
        plant = load_model(Path(section.file))
    if plant.reward is None and not config.task.given:
        raise config.error("target.model", "is of recordings without a reward; add a task")
    stated, own = config.realtime.period, plant.spec.period
    if stated and own and not np.isclose(stated, own, rtol=0.01, atol=0):
        problem = f"is {stated:g} s, and the model's is {own:g} s; remove it"
        raise config.error("realtime.period", problem)
    if stated:
        advice = "remove it" if own else "give it to lexci identify instead, with --config"
        log.warning("realtime.period slows the plant model down to real time; %s", advice)
    steps = config.target.max_episode_steps or plant.episode_steps
    return partial(ModelTarget, plant, Coverage(plant), steps, section.noise)


class ModelTarget(gymnasium.Env[Any, Any]):
    """An episode goes on from a recorded moment, with that recording's scenario. Its noise and its
    loads are the model's recorded residuals, in their order, from another place."""

    def __init__(
        self, plant: IdentifiedPlant, coverage: Coverage, steps: int, noise: float
    ) -> None:
        spec, structure = plant.spec, plant.dynamics.structure
        self.observation_space, self.action_space = spaces_of(spec)
        self.observation_names = names_of(spec.observations)
        self.action_names = names_of([spec.action])
        self.dt, self._max_episode_steps = spec.period, steps
        self._plant, self._coverage, self._residuals = plant, coverage, noise * plant.residuals
        self._predicted, self._loads = list(plant.roles.predicted), list(plant.roles.disturbances)
        self._input_lags = np.transpose(structure.input_lags)
        lengths = np.array([len(record.inputs) for record in plant.records])
        self._chances = lengths / lengths.sum()
        self._reported: set[int] = set()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        plant, rng, reach = self._plant, self.np_random, self._plant.dynamics.structure.reach
        self._record = plant.records[rng.choice(len(self._chances), p=self._chances)]
        spare = max(len(self._record.inputs) - self._max_episode_steps - reach, 0)
        self._start, self._steps = reach + int(rng.integers(spare + 1)), 0
        self._noise_start = int(rng.integers(len(self._residuals)))
        before = plant.roles.series(self._record.part(self._start - reach, self._start))
        outputs, inputs = plant.dynamics.standardised(before)
        # The newest first. The inputs have room for the step to come.
        self._outputs = outputs[::-1][: plant.dynamics.structure.order].copy()
        self._inputs = np.vstack([inputs[::-1], np.zeros(inputs.shape[1])])
        self._signals = self._record.outputs[self._start].copy()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        plant, dynamics, before = self._plant, self._plant.dynamics, self._signals
        actions = plant.spec.flat_action(action)
        self._steps += 1
        self._signals = self._replayed()
        given = np.concatenate([actions, self._signals[self._loads]])
        self._inputs[1:], self._inputs[0] = self._inputs[:-1], dynamics.inputs.standardised(given)
        inputs, lags = self._input_lags
        past = np.concatenate([self._outputs.ravel(), self._inputs[lags, inputs]])[None]
        changes = dynamics.regression(past)[:, 0]
        noise = self._residuals[(self._noise_start + self._steps) % len(self._residuals)]
        following = dynamics.following(past, changes.mean(axis=0) + noise)[0]
        self._outputs[1:], self._outputs[0] = self._outputs[:-1], following
        self._signals[self._predicted] = outputs = dynamics.outputs.physical(following)
        excess = self._coverage.excess(outputs, actions, changes)
        if excess is not None and excess not in self._reported:
            self._reported.add(excess)
            why = self._coverage.in_words(excess, outputs, actions)
            log.warning("the plant model is driven outside its data: %s", why)
        reward = 0.0
        if plant.reward is not None:
            reward = float(plant.reward(reward_inputs(before, actions, self._signals)[None]).mean())
        info = {OUTSIDE_DATA: float(excess is not None)}
        return self._observation(), reward, False, self._steps >= self._max_episode_steps, info

    def _replayed(self) -> Array:
        """From its last step on, a recording runs backwards, so that no signal jumps."""
        last = max(len(self._record.inputs) - 1, 1)
        row = last - abs((self._start + self._steps) % (2 * last) - last)
        signals: Array = self._record.outputs[row].copy()
        return signals

    def _observation(self) -> Any:
        spec, flat = self._plant.spec, self._signals.copy()
        for signal in (each for each in spec.observations if np.dtype(each.dtype).kind != "f"):
            place = spec.places[signal.name]
            flat[place] = flat[place].round().clip(signal.low.ravel(), signal.high.ravel())
        return spec.unflatten(flat)


KIND = PlantKind(Model, find)
