"""One step of the actor in its loop around a plant model, with the task's cost, as a program.

It does what `LoopState` and the guard's bounds do, so that the actor learns in the loop that it
will run in. Signals are standardised as the model's, and actions are fractions of half the range.
"""

import math
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.loop_state import FADING, INTEGRATED_ERROR, SATURATED, input_places
from lexci.core.objective import BOUND_COST, TRAVEL_COST
from lexci.core.spec import Bound
from lexci.learn.model_based.experience import Experience
from lexci.learn.model_based.kernels import AFFINE, CLIP, INTEGRATE, OUTSIDE, SIZE
from lexci.learn.model_based.program import Product, Program, Rows
from lexci.models.regression import HIDDEN

DELAY_SPREAD = 0.15  # rollouts vary the dead time by so much
_SOFT_ERROR, _SOFT_TRAVEL = 0.3, 0.003  # below these, the costs are round and not pointed
_DOUBT_COST = 3.0
_EXCESS = 2.0  # an action beyond so many half ranges has a price, lest it stick at its bound


class Reading(NamedTuple):
    """An input of the actor: its physical value is the row's times `factor`, plus `shift`."""

    place: int
    row: Rows
    factor: float = 1.0
    shift: float = 0.0


class ClosedLoop:
    def __init__(self, known: Experience, mean: Array, scale: Array, hidden: list[int]) -> None:
        """`mean` and `scale` standardise the actor's inputs."""
        self.known, self.program = known, (program := Program())
        loop, size = known.spec.loop, known.spec.action.size
        self.delay = 0 if loop.max_correction else loop.delay
        # The actor's past differs from the plant's where it has only just been switched on.
        self.signals, self.seen = (program.rows(len(known.signals)) for _ in range(2))
        self.references, self.errors, self.integrals = (
            program.rows(len(loop.tracks)) for _ in range(3)
        )
        self.proposed, self.applied, self.remembered, self.felt = (
            program.rows(size) for _ in range(4)
        )
        self.cost, self.trips = program.rows(1), program.rows(1)
        self.cost_per_unit = max(known.tolerances_per_unit, default=self._reward_scale())

        program.add(self.seen, self.signals)
        for index, (place, factor) in enumerate(
            zip(known.tracked, known.tolerances_per_unit, strict=True)
        ):
            program.add(self.errors[index], self.references[index], factor)
            program.add(self.errors[index], self.signals[place], -factor)
        readings = self._readings()
        self.places = np.array([reading.place for reading in readings])
        self.inputs = [
            (row, factor / scale[place], (shift - mean[place]) / scale[place])
            for place, row, factor, shift in readings
        ]
        self.actor_inputs, output, self.actor = program.network(
            self.inputs, hidden, size, smooth=False
        )
        self._actuate(output)
        self._integrate()
        self._predict()
        self._judge()
        self.reward = [] if known.reward is None else self._reward()

    def _reward_scale(self) -> float:
        return float(np.concatenate([each.rewards for each in self.known.records]).std()) + 1e-12

    def _readings(self) -> list[Reading]:
        known, places = self.known, input_places(self.known.spec)
        (mean, deviation), (centre, half_range) = known.model.outputs, known.spec.policy_range
        found = [
            Reading(place, self.seen[index].ago(lag), deviation[signal], mean[signal])
            for index, signal in enumerate(known.signals)
            for lag, place in enumerate(places.observations[:, signal])
            if place >= 0
        ]
        actions = [(self.remembered.ago(1 + lag), row) for lag, row in enumerate(places.actions)]
        if not known.spec.loop.max_correction:
            actions += [
                (self.proposed.ago(self.delay - lag), row) for lag, row in enumerate(places.delayed)
            ]
            actions += [
                (self.remembered.ago(1), row) for row in places.applied if not len(places.actions)
            ]
        for rows, row in actions:
            found += [
                Reading(place, rows[i], half_range[i], centre[i]) for i, place in enumerate(row)
            ]
        for lag, row in enumerate(places.errors):
            found += [Reading(place, self.errors[i].ago(lag)) for i, place in enumerate(row)]
        return found + [
            Reading(place, self.integrals[i]) for i, place in enumerate(places.integrals)
        ]

    def _actuate(self, output: Rows) -> None:
        """Bounds, delay and rate limit. It counts the actions that can do no more."""
        program, spec = self.program, self.known.spec
        program.apply(CLIP, self.proposed, output, -1, 1)
        self._add_cost(
            program.new(CLIP, program.new(SIZE, output, 1, 1e-6), _EXCESS, math.inf),
            0.01 * self.cost_per_unit,
            _EXCESS,
        )
        due, limited = self.proposed.ago(self.delay), program.rows(output.count)
        if spec.loop.max_change and not spec.loop.max_correction:
            wanted = program.difference(due, self.remembered.ago(1))
            program.add(self.applied, self.remembered.ago(1))
            for index, most in enumerate(spec.loop.max_change / spec.policy_range[1]):
                program.apply(CLIP, self.applied[index], wanted[index], -most, most)
                program.apply(OUTSIDE, limited[index], wanted[index], -most, most)
        else:
            program.add(self.applied, due)
        program.add(self.remembered, self.applied)
        program.apply(OUTSIDE, limited, self.applied, -SATURATED, SATURATED)
        each, self._saturated = program.new(CLIP, limited, 0, 1), program.rows(1)
        for index in range(each.count):
            program.add(self._saturated, each[index])

    def _integrate(self) -> None:
        program, loop, integrals = self.program, self.known.spec.loop, self.integrals
        program.add(integrals.next, integrals, 1 - FADING * bool(loop.keep))
        if loop.keep:
            outside = program.rows(1)
            for bound in loop.keep:
                row, low, high = self._standard(bound)
                program.apply(OUTSIDE, outside, row, low, high)
            program.apply(
                INTEGRATE,
                integrals.next,
                program.new(AFFINE, integrals, FADING),
                0.5,
                other=outside,
            )
        step, spare = (
            program.new(CLIP, self.errors, -INTEGRATED_ERROR, INTEGRATED_ERROR),
            max(self.applied.count - integrals.count, 0),
        )
        program.apply(INTEGRATE, integrals.next, step, spare + 0.5, other=self._saturated)

    def _predict(self) -> None:
        """By one member of the model. A second one only tells how far they disagree."""
        program, known, size = self.program, self.known, self.applied.count
        model, count = known.model, self.signals.count
        self.lags = [self._lags(index) for index in range(size)]
        past = [
            (self.signals[known.signals.index(signal)].ago(lag), 1.0, 0.0)
            for signal, lag in model.structure.output_lags
        ]
        past += [self._model_input(index, lag) for index, lag in model.structure.input_lags]
        _, output, self.model = program.network(past, [2 * HIDDEN], 2 * count, smooth=True)
        self.disturbed = program.new(AFFINE, self.signals)
        program.add(self.disturbed, Rows(output.start, count))
        doubts = program.new(SIZE, Rows(output.start + count, count), 1, 1e-6)
        for index, (low, high) in enumerate(self._plausible()):
            program.apply(CLIP, self.signals[index].next, self.disturbed[index], low, high)
            rare = model.disagreement[index]
            self._add_cost(
                program.new(CLIP, doubts[index], rare, math.inf),
                _DOUBT_COST * self.cost_per_unit / count,
                rare,
            )

    def _lags(self, action: int) -> dict[int, int]:
        """By lag, the operation through which a rollout sets its own gain and dead time."""
        delay = self.known.model.structure.delays[action]
        first, last = (math.floor(delay * (1 + sign * DELAY_SPREAD)) for sign in (-1, 1))
        felt, applied = self.felt[action], self.applied[action]
        return {
            lag: self.program.add(felt, applied.ago(lag), 0.0) for lag in range(first, last + 3)
        }

    def _model_input(self, index: int, lag: int) -> tuple[Rows, float, float]:
        """An action or, under residual control, a reference: its row, factor and shift."""
        model, track = self.known.model, index - self.applied.count
        if track < 0:
            return self.felt[index].ago(lag - model.structure.delays[index]), 1.0, 0.0
        mean, deviation = (
            part[self.known.spec.loop.tracks[track].signal] for part in model.outputs
        )
        own_mean, own_deviation = (part[index] for part in model.inputs)
        return (
            self.references[track].ago(lag),
            deviation / own_deviation,
            (mean - own_mean) / own_deviation,
        )

    def _plausible(self) -> Array:
        """For each signal, the range beyond which a rollout has run away."""
        known = self.known
        values = [list(pair) for pair in known.recorded_ranges]
        references = known.standard_references(known.references)
        for place, column in zip(known.tracked, references.T, strict=True):
            values[place] += [column.min(), column.max()]
        for bound in known.objective.trips:
            values[known.signals.index(bound.signal)] += filter(
                math.isfinite, self._standard(bound)[1:]
            )
        return np.array([(min(v) - np.ptp(v) - 1, max(v) + np.ptp(v) + 1) for v in values])

    def _judge(self) -> None:
        program, known, spec = self.program, self.known, self.known.spec
        for index, (place, factor) in enumerate(
            zip(known.tracked, known.tolerances_per_unit, strict=True)
        ):
            error = program.difference(self.signals[place].next, self.references[index])
            program.apply(SIZE, self.cost, error, factor / self.errors.count, _SOFT_ERROR / factor)
        moves = program.difference(self.applied, self.remembered.ago(1))
        shares = spec.policy_range[1] / (spec.action.high - spec.action.low).ravel() / moves.count
        for index, share in enumerate(shares):
            program.apply(
                SIZE,
                self.cost,
                moves[index],
                known.objective.smoothness * TRAVEL_COST * share,
                _SOFT_TRAVEL,
            )
        noise = known.model.residuals.std(axis=0)
        for bounds, is_trip in ((spec.loop.keep, False), (known.objective.trips, True)):
            for bound in bounds:
                row, low, high = self._standard(bound)
                if is_trip:
                    program.apply(OUTSIDE, self.trips, row.next, low, high)
                margin, share = 2 * noise[known.signals.index(bound.signal)], 1 - 0.1 * is_trip
                self._add_wall(row.next, share * low + margin, share * high - margin, BOUND_COST)

    def _reward(self) -> list[Product]:
        """The learned part of it. Beyond the recorded signals that is a guess, so those cost."""
        program, known, size = self.program, self.known, self.applied.count
        mean, deviation = (part[:size] for part in known.model.inputs)
        centre, half_range = known.spec.policy_range
        signals = self.signals.next, self.signals, self.references
        given = [(rows[i], 1.0, 0.0) for rows in signals for i in range(rows.count)]
        for rows in (self.applied, self.remembered.ago(1)):
            given += zip(
                map(rows.__getitem__, range(size)),
                half_range / deviation,
                (centre - mean) / deviation,
                strict=True,
            )
        _, reward, layers = program.network(given, [HIDDEN], 1, smooth=True)
        self._add_cost(reward, -1.0)
        for index, (low, high) in enumerate(known.recorded_ranges):
            self._add_wall(self.signals[index].next, low, high, _DOUBT_COST)
        return layers

    def _add_wall(self, row: Rows, low: float, high: float, weight: float) -> None:
        """A cost that grows with the distance beyond either."""
        for sign, edge in ((1, high), (-1, -low)):
            if math.isfinite(edge):
                beyond = self.program.new(CLIP, self.program.new(AFFINE, row, sign), edge, math.inf)
                self._add_cost(beyond, weight * self.cost_per_unit, edge)

    def _add_cost(self, rows: Rows, weight: float, above: float = 0.0) -> None:
        for index in range(rows.count):
            self.program.add(self.cost, rows[index], weight, -weight * above)

    def _standard(self, bound: Bound) -> tuple[Rows, float, float]:
        mean, deviation = (part[bound.signal] for part in self.known.model.outputs)
        row = self.signals[self.known.signals.index(bound.signal)]
        return row, (bound.low - mean) / deviation, (bound.high - mean) / deviation
