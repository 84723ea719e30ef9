"""Identifies a plant from recorded episodes, and judges the model on steps that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.models.dynamics import Dynamics
from lexci.models.identified import IdentifiedPlant, Roles, reward_inputs
from lexci.models.plant_model import fit_plant_model
from lexci.models.refinement import refined
from lexci.models.regression import REWARD, Regression, fit_regression
from lexci.models.roles import feedback_share
from lexci.models.structure import Series

FEWEST_STEPS = 100
_HELD_OUT = 5  # one part in so many
_OPEN_LOOP = 0.2  # the largest `feedback_share` that counts as none
_WORSE = 1.25  # by this factor, the held-out steps must speak against the refinement
_SATURATED = 0.01  # the share of the steps that a signal must spend at its limit


class Run(NamedTuple):
    """Free runs over one held-out episode, from the first step with a whole past."""

    record: Series
    first: int  # the number of the first predicted observation
    measured: Array  # (steps, predicted signals)
    model: Array
    linear: Array


@dataclass(frozen=True, eq=False)
class Judgement:
    """Each figure is a root mean square for each predicted signal, in its unit."""

    runs: list[Run]
    one_step: Array

    @property
    def steps(self) -> int:
        return sum(len(run.measured) for run in self.runs)

    @property
    def model(self) -> Array:
        return _rms([run.model - run.measured for run in self.runs])

    @property
    def linear(self) -> Array:
        return _rms([run.linear - run.measured for run in self.runs])

    @property
    def deviation(self) -> Array:
        result: Array = np.vstack([run.measured for run in self.runs]).std(axis=0)
        return result


@dataclass(frozen=True, eq=False)
class Identification:
    plant: IdentifiedPlant
    judgement: Judgement
    evidence: Array  # for each action, that it has an effect; see `find_structure`
    saturation: Array  # (2, predicted signals), infinite where a signal does not saturate


def identify(
    spec: Spec,
    records: Sequence[Series],
    rewards: Sequence[Array],
    roles: Roles,
    episode_steps: int,
    test: Sequence[Series] = (),
) -> Identification:
    """The model is fitted to all records. Without a `test`, a twin that has not seen some of them
    is judged on those. Nothing is chosen by the `test`."""
    rng, series = np.random.default_rng(0), [roles.series(record) for record in records]
    saturation = _saturation(series)
    limits = _limits(spec, roles, series, saturation)
    rest, held_out = _split(records)
    seen = [roles.series(record) for record in rest]
    twin, _ = _fit(seen, limits, rng)
    dynamics, evidence = _fit(series, limits, rng)
    judgement = judge(twin, seen, roles, held_out)
    # Under feedback, later actions betray the loads, and a free run would learn the controller.
    replayed = [place for place in range(spec.observation_size) if place not in roles.predicted]
    if feedback_share(records, roles.predicted, replayed).max() < _OPEN_LOOP:
        second = judge(refined(twin, seen, rng), seen, roles, held_out)
        if np.mean(second.model / (judgement.model + 1e-30)) < _WORSE:
            dynamics, judgement = refined(dynamics, series, rng), second
    if test:
        judgement = judge(dynamics, series, roles, test)
    kept = [record for record in records if len(record.inputs) > dynamics.structure.reach]
    reward = _fit_reward(records, rewards, rng)
    plant = IdentifiedPlant(spec, episode_steps, roles, dynamics, kept, reward)
    return Identification(plant, judgement, evidence[: spec.action.size], saturation)


def judge(
    dynamics: Dynamics, seen: Sequence[Series], roles: Roles, records: Sequence[Series]
) -> Judgement:
    linear, first = dynamics.linear(seen), dynamics.structure.reach + 1
    records = [record for record in records if len(record.inputs) >= first]
    if not records:
        raise DataError(
            f"the model starts from {first} observations, and no held-out episode is longer"
        )
    series = [roles.series(record) for record in records]
    runs = [
        Run(record, first, y[first:], *(dynamics.free_run(Series(y, u), f) for f in (None, linear)))
        for record, (y, u) in zip(records, series, strict=True)
    ]
    return Judgement(runs, _rms([dynamics.residuals(series)]) * dynamics.outputs.deviation)


def _fit(
    series: Sequence[Series], limits: Array, rng: np.random.Generator
) -> tuple[Dynamics, Array]:
    model = fit_plant_model(series, range(limits.shape[1]), (), rng)
    assert model is not None
    standard = model.outputs.standardised(limits)
    dynamics = Dynamics(model.outputs, model.inputs, model.structure, model.regression, standard)
    return dynamics, model.evidence


def _split(records: Sequence[Series]) -> tuple[list[Series], list[Series]]:
    """Every fifth episode is held out or, where that is no fair share, the end of each."""
    held = list(records[_HELD_OUT - 1 :: _HELD_OUT])
    share = sum(len(each.inputs) for each in held) / sum(len(each.inputs) for each in records)
    if 0.5 < share * _HELD_OUT < 1.5:
        return [each for number, each in enumerate(records, 1) if number % _HELD_OUT], held
    cuts = [(each, math.ceil(0.75 * len(each.inputs))) for each in records]
    return (
        [each.part(0, cut) for each, cut in cuts],
        [each.part(cut, len(each.inputs)) for each, cut in cuts],
    )


def _saturation(series: Sequence[Series]) -> Array:
    """Where a signal stays at its very extreme while the inputs move: an end stop, an overflow, or
    the end of a sensor's range."""
    outputs = np.vstack([each.outputs[1:] for each in series])
    inputs = np.vstack([each.inputs for each in series])
    found = np.array([[-np.inf], [np.inf]]).repeat(outputs.shape[1], axis=1)
    for signal, values in enumerate(outputs.T):
        for side, extreme in enumerate((values.min(), values.max())):
            there = values == extreme
            near = np.count_nonzero(np.abs(values - extreme) < 0.02 * np.ptp(values))
            is_common = there.sum() >= max(_SATURATED * len(values), near / 2, 5)
            if is_common and np.any(inputs[there].std(axis=0) > 0.1 * inputs.std(axis=0)):
                found[side, signal] = extreme
    return found


def _limits(spec: Spec, roles: Roles, series: Sequence[Series], saturation: Array) -> Array:
    """A signal that neither saturates nor has bounds stays within three times its recorded span."""
    outputs, (low, high) = np.vstack([each.outputs for each in series]), saturation
    span, places = np.ptp(outputs, axis=0), list(roles.predicted)
    lowest, highest = outputs.min(axis=0), outputs.max(axis=0)
    bounds = np.hstack([[s.low.ravel(), s.high.ravel()] for s in spec.observations])[:, places]
    return np.array(
        [
            np.max([low, lowest - span, np.minimum(bounds[0], lowest)], axis=0),
            np.min([high, highest + span, np.maximum(bounds[1], highest)], axis=0),
        ]
    )


def _fit_reward(
    records: Sequence[Series], rewards: Sequence[Array], rng: np.random.Generator
) -> Regression | None:
    targets = np.concatenate(rewards)[:, None]
    known = np.isfinite(targets[:, 0])
    if not targets[known].any():
        return None
    rows = np.vstack([reward_inputs(y[:-1], u, y[1:]) for y, u in records])
    return fit_regression(rows[known], targets[known], REWARD, rng)


def _rms(parts: Sequence[Array]) -> Array:
    result: Array = np.sqrt((np.vstack(parts) ** 2).mean(axis=0))
    return result
