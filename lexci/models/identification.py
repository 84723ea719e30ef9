"""Identifies a plant from recorded episodes, and judges the model on steps that it has not seen."""

from collections.abc import Iterator, Sequence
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
_FOLDS, _LARGEST_FOLD = 4, 0.45  # the latter as a share of the steps
_OPEN_LOOP = 0.2  # the largest `feedback_share` that counts as none
_SATURATED = 0.01  # the share of the steps that a signal must spend at its limit


class Run(NamedTuple):
    """Free runs over one held-out episode, from the first step with a whole past."""

    record: Series
    first: int  # the number of the first predicted observation
    measured: Array  # (steps, predicted signals)
    model: Array
    linear: Array
    residuals: Array  # the model's errors one step ahead


@dataclass(frozen=True, eq=False)
class Judgement:
    """Each figure is a root mean square for each predicted signal, in its unit."""

    runs: list[Run]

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
    def one_step(self) -> Array:
        return _rms([run.residuals for run in self.runs])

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
    """The model is fitted to all records. Without a `test`, the judgement is a cross-validation:
    each step is predicted by a model that has not seen it. Nothing is chosen by the `test`."""
    rng, series = np.random.default_rng(0), [roles.series(record) for record in records]
    saturation = _saturation(series)
    limits = _limits(spec, roles, series, saturation)
    dynamics, evidence = _fit(series, limits, rng)
    folds = [([roles.series(each) for each in rest], held) for rest, held in _folds(records)]
    twins = [(_fit(seen, limits, rng)[0], seen, held) for seen, held in folds]
    judgement = _judge(roles, twins)
    # Under feedback, later actions betray the loads, and a free run would learn the controller.
    replayed = [place for place in range(spec.observation_size) if place not in roles.predicted]
    if feedback_share(records, roles.predicted, replayed).max() < _OPEN_LOOP:
        second = _judge(
            roles, [(refined(twin, seen, rng), seen, held) for twin, seen, held in twins]
        )
        if np.mean(second.model / (judgement.model + 1e-30)) < 1:  # it may have fitted the loads
            dynamics, judgement = refined(dynamics, series, rng), second
    if test:
        judgement = _judge(roles, [(dynamics, series, test)])
    kept = [record for record in records if len(record.inputs) > dynamics.structure.reach]
    reward = _fit_reward(records, rewards, rng)
    plant = IdentifiedPlant(spec, episode_steps, roles, dynamics, kept, reward)
    return Identification(plant, judgement, evidence[: spec.action.size], saturation)


def _judge(
    roles: Roles, cases: Sequence[tuple[Dynamics, Sequence[Series], Sequence[Series]]]
) -> Judgement:
    """Each case is a model, the series that it has seen, and the records to run it on."""
    runs = []
    for dynamics, seen, records in cases:
        linear, first = dynamics.linear(seen), dynamics.structure.reach + 1
        for record in (each for each in records if len(each.inputs) >= first):
            series = roles.series(record)
            free = (dynamics.free_run(series, change) for change in (None, linear))
            residuals = dynamics.residuals([series]) * dynamics.outputs.deviation
            runs.append(Run(record, first, series.outputs[first:], *free, residuals))
    if not runs:
        raise DataError(f"the model starts from {first} steps, and no held-out episode is as long")
    return Judgement(runs)


def _fit(
    series: Sequence[Series], limits: Array, rng: np.random.Generator
) -> tuple[Dynamics, Array]:
    model = fit_plant_model(series, range(limits.shape[1]), (), rng)
    assert model is not None
    standard = model.outputs.standardised(limits)
    dynamics = Dynamics(model.outputs, model.inputs, model.structure, model.regression, standard)
    return dynamics, model.evidence


def _folds(records: Sequence[Series]) -> Iterator[tuple[list[Series], list[Series]]]:
    """What to fit, and what to hold out: whole episodes or, of a few long ones, a quarter each."""
    lengths = np.array([len(each.inputs) for each in records])
    largest = max(lengths[fold::_FOLDS].sum() for fold in range(_FOLDS)) / lengths.sum()
    for fold in range(_FOLDS):
        if len(records) >= _FOLDS and largest < _LARGEST_FOLD:
            rest = [each for number, each in enumerate(records) if number % _FOLDS != fold]
            yield rest, list(records[fold::_FOLDS])
            continue
        rest, held = [], []
        for record, length in zip(records, lengths, strict=True):
            start, stop = length * fold // _FOLDS, length * (fold + 1) // _FOLDS
            rest += [record.part(0, start), record.part(stop, length)]
            held.append(record.part(start, stop))
        yield [each for each in rest if len(each.inputs)], held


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
