"""Recorded episodes as the signals that a plant model and its rollouts need."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import CONTEXT, UNMEASURED, Batch
from lexci.core.loop_state import input_places
from lexci.core.objective import TRAVEL_COST, Objective
from lexci.core.spec import Spec
from lexci.data.postprocess.places import APPLIED
from lexci.models.plant_model import PlantModel, fit_plant_model
from lexci.models.regression import REWARD, Regression, fit_regression
from lexci.models.structure import Series


@dataclass(frozen=True, eq=False)
class Record:
    """One episode. Under residual control the existing controller counts as part of the plant, so
    the inputs are the corrections and the references. Otherwise they are the applied actions."""

    series: Series
    references: Array  # (steps, tracks)
    rewards: Array
    terminated: bool
    unmeasured: frozenset[int] = frozenset()  # signals whose sensors came later

    @classmethod
    def of(cls, spec: Spec, episode: Batch) -> "Record":
        steps, size = len(episode), spec.observation_size
        last = episode.take(slice(-1, None))
        outputs = np.vstack(
            [spec.flatten(episode.observations), spec.flatten(last.next_observations)]
        )
        context = episode.extras.get(CONTEXT, np.zeros((steps, 0)))
        references = context[:, input_places(spec).references - size]
        if spec.loop.max_correction:
            inputs = np.hstack([episode.actions.reshape(steps, -1), references])
        else:
            inputs = episode.extras.get(APPLIED, episode.actions).reshape(steps, -1)
        series = Series(outputs.astype(np.float64), inputs.astype(np.float64))
        marks = episode.extras.get(UNMEASURED, np.zeros((1, 0)))
        unmeasured = frozenset(np.flatnonzero(marks.any(axis=0)).tolist())
        ended = not last.discounts[0]
        return cls(series, references.astype(np.float64), episode.rewards, ended, unmeasured)


@dataclass(frozen=True, eq=False)
class Experience:
    """What is known of a plant at one time: its records, and what was fitted to them."""

    spec: Spec
    objective: Objective
    records: Sequence[Record]
    model: PlantModel
    # From [next signals, signals, references, actions, actions before] to the part of the reward
    # that is not the task's cost. Its inputs are standardised as the model's.
    reward: Regression | None

    @cached_property
    def signals(self) -> list[int]:
        return list(self.model.structure.signals)

    @cached_property
    def tracked(self) -> list[int]:
        """The place of each tracked signal among the model's."""
        return [self.signals.index(track.signal) for track in self.spec.loop.tracks]

    @cached_property
    def tolerances_per_unit(self) -> Array:
        """For each track, of its standardised signal."""
        deviation = self.model.outputs.deviation
        return np.array([deviation[each.signal] / each.tolerance for each in self.spec.loop.tracks])

    @cached_property
    def recorded_ranges(self) -> Array:
        """The lowest and the highest value of each of the model's signals, standardised."""
        outputs = np.vstack([each.series.outputs for each in self.records])
        ends = self.model.outputs.standardised(np.array([outputs.min(axis=0), outputs.max(axis=0)]))
        result: Array = ends.T[self.signals]
        return result

    @cached_property
    def references(self) -> Array:
        """Of one record after another."""
        return np.vstack([each.references for each in self.records])

    def standard_references(self, references: Array) -> Array:
        places = [track.signal for track in self.spec.loop.tracks]
        mean, deviation = self.model.outputs
        result: Array = (references - mean[places]) / deviation[places]
        return result


def needed_signals(spec: Spec, objective: Objective) -> list[int]:
    """Those that every model must predict."""
    tracked = [track.signal for track in spec.loop.tracks]
    return tracked + [bound.signal for bound in (*spec.loop.keep, *objective.trips)]


def learn_from(
    spec: Spec,
    objective: Objective,
    records: Sequence[Record],
    rng: np.random.Generator,
    lacking: Collection[int] = (),
) -> Experience | None:
    """None if they are too few. It leaves out the signals that are `lacking`."""
    wanted = needed_signals(spec, objective)
    unfit = {*lacking, *(track.reference for track in spec.loop.tracks)}
    others = [place for place in range(spec.observation_size) if place not in unfit]
    if objective.has_own_reward:  # it may read any signal
        wanted += others
    wanted = list(dict.fromkeys(wanted))
    others = [place for place in others if place not in wanted]
    model = fit_plant_model([each.series for each in records], wanted, others, rng)
    if model is None:
        return None
    found = Experience(spec, objective, records, model, None)
    reward = _fit_reward(found, rng) if objective.has_own_reward else None
    return Experience(spec, objective, records, model, reward)


def _fit_reward(known: Experience, rng: np.random.Generator) -> Regression:
    spec, model, rows, rewards = known.spec, known.model, [], []
    size, span = spec.action.size, (spec.action.high - spec.action.low).ravel()
    for record in known.records:
        ((outputs, inputs),) = model.standardised([record.series])
        outputs, actions = outputs[:, known.signals], inputs[:, :size]
        references, before = (
            known.standard_references(record.references),
            np.vstack([actions[:1], actions[:-1]]),
        )
        errors = np.abs(outputs[1:, known.tracked] - references) * known.tolerances_per_unit
        travel = np.abs(actions - before) * model.inputs.deviation[:size] / span
        cost = errors.sum(axis=1) / max(errors.shape[1], 1)
        cost += known.objective.smoothness * TRAVEL_COST * travel.mean(axis=1)
        kept = slice(-1 if record.terminated else None)  # the last reward has a trip's penalty
        rows.append(np.hstack([outputs[1:], outputs[:-1], references, actions, before])[kept])
        rewards.append((record.rewards + cost)[kept])
    return fit_regression(np.vstack(rows), np.concatenate(rewards)[:, None], REWARD, rng)
