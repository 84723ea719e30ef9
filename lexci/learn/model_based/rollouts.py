"""Rolls an actor out through the plant models, from recorded states and under varied conditions."""

from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.learn.model_based.actor import Actor
from lexci.learn.model_based.closed_loop import DELAY_SPREAD, ClosedLoop
from lexci.learn.model_based.program import ROLLOUTS, Tape
from lexci.models.regression import HIDDEN, MEMBERS

_GAIN_SPREAD = 0.1
_EXTRA_DELAY = 0.1  # steps at most, so that a plant without dead time also gets a margin
_LOAD = 0.15  # of the deviation of the recorded actions
_SWITCHED_ON = ROLLOUTS // 2  # so many begin as an episode does; the others in the middle of one
_DOOMED_STEPS = 10  # before a termination; no rollout starts there
STEEPEST = 100.0  # steps' worth of cost


class Forecast(NamedTuple):
    cost: float  # of a step
    trips: float  # the share of the rollouts that leave the guard's limits
    inputs: Array  # the actor's, with a row for each step of each rollout
    actions: Array  # likewise


class Rollouts:
    def __init__(self, loop: ClosedLoop, horizon: int) -> None:
        self.loop, self.tape = loop, Tape(loop.program, horizon)
        known, past, size = loop.known, self.tape.past, loop.applied.count
        model, spec = known.model, known.spec
        centre, half_range = spec.policy_range
        signals, actions, references, starts, at = [], [], [], [], past
        longest_past = past + max(model.structure.delays)
        for record in known.records:
            steps, padding = len(record.rewards), ((longest_past, 0), (0, 0))
            outputs = model.outputs.standardised(record.series.outputs)[:-1, known.signals]
            signals.append(np.pad(outputs, padding, "edge"))
            actions.append(
                np.pad((record.series.inputs[:, :size] - centre) / half_range, padding, "edge")
            )
            references.append(np.pad(known.standard_references(record.references), padding, "edge"))
            at = sum(map(len, signals)) - steps
            starts.append(
                at + np.arange(model.structure.reach, steps - _DOOMED_STEPS * record.terminated)
            )
        self._signals, self._actions, self._references = (
            np.vstack(p, dtype=np.float32) for p in (signals, actions, references)
        )
        self._starts = np.concatenate(starts) if sum(map(len, starts)) else np.array([at])
        self._courses = known.standard_references(known.references).astype(np.float32)
        margin = 0.03 * np.ptp(self._courses, axis=0)
        self._lowest, self._span = (
            self._courses.min(axis=0) - margin,
            np.ptp(self._courses, axis=0) + 2 * margin + 1e-9,
        )
        self.recorded_spread = np.maximum(self._actions.std(axis=0), 1e-3)
        self._residuals = model.residuals.astype(np.float32)
        # From an action to the model's input.
        self._factors = half_range / model.inputs.deviation[:size]
        self._shifts = (centre - model.inputs.mean[:size]) / model.inputs.deviation[:size]
        self._rest = spec.unit_actions(spec.resting)

    def gradients(self, actor: Actor, rng: np.random.Generator) -> tuple[float, list[Array]]:
        """The mean cost of a step, and its gradient for each layer."""
        self._run(actor, int(rng.integers(MEMBERS)), rng)
        loop, cost = self.loop, float(self.tape.during(self.loop.cost).mean())
        return cost, self.tape.gradients(loop.cost, loop.actor, STEEPEST * loop.cost_per_unit)

    def forecast(self, actor: Actor) -> Forecast:
        """By every member, and under the same conditions for any actor."""
        rng, tape, loop, found = np.random.default_rng(0), self.tape, self.loop, []
        for member in range(MEMBERS):
            self._run(actor, member, rng)
            rows = (
                tape.during(each).transpose(0, 2, 1).reshape(-1, each.count)
                for each in (loop.actor_inputs, loop.applied)
            )
            found.append(
                (
                    tape.during(loop.cost).mean(),
                    tape.during(loop.trips).any(axis=0).mean(),
                    *(each.copy() for each in rows),
                )
            )
        costs, trips, inputs, actions = zip(*found, strict=True)
        return Forecast(
            float(np.nan_to_num(np.mean(costs), nan=np.inf)),
            float(np.mean(trips)),
            np.vstack(inputs),
            np.vstack(actions),
        )

    def _run(self, actor: Actor, member: int, rng: np.random.Generator) -> None:
        tape, loop = self.tape, self.loop
        tape.values.fill(0.0)
        for layer, weights in zip(loop.actor, actor.layers, strict=True):
            tape.weights(layer)[:] = weights
        self._load_models(member, (member + int(rng.integers(1, MEMBERS))) % MEMBERS)
        starts = self._starts[rng.integers(len(self._starts), size=ROLLOUTS)]
        self._begin_at(starts)
        self._draw_references(starts, rng)
        self._vary_the_plant(rng)
        tape.during(loop.disturbed)[:] = self._stretches(self._residuals, rng)
        tape.run()

    def _load_models(self, member: int, other: int) -> None:
        tape, known, count = self.tape, self.loop.known, self.loop.signals.count
        regression, (hidden, output) = known.model.regression, map(tape.weights, self.loop.model)
        hidden[:HIDDEN], hidden[HIDDEN:] = regression.hidden[member], regression.hidden[other]
        own, others = regression.output[member], regression.output[other]
        output[:count, :HIDDEN] = output[count:, :HIDDEN] = own[:, :HIDDEN]
        output[count:, HIDDEN : 2 * HIDDEN] = -others[:, :HIDDEN]
        output[:count, 2 * HIDDEN :] = own[:, HIDDEN:]
        output[count:, 2 * HIDDEN :] = own[:, HIDDEN:] - others[:, HIDDEN:]
        if known.reward is not None:
            hidden, output = map(tape.weights, self.loop.reward)
            hidden[:], output[:] = known.reward.hidden[member], known.reward.output[member]

    def _begin_at(self, starts: Array) -> None:
        tape, loop, known, past = self.tape, self.loop, self.loop.known, self.tape.past
        times, fresh = starts + np.arange(-past, 1)[:, None], slice(_SWITCHED_ON)
        signals, actions, references = (
            each[times].transpose(0, 2, 1)
            for each in (self._signals, self._actions, self._references)
        )
        tape[loop.signals][: past + 1], tape[loop.applied][:past] = signals, actions[:-1]
        tape[loop.references][:past] = references[:-1]
        for index, delay in enumerate(known.model.structure.delays[: loop.felt.count]):
            tape[loop.felt][:past, index] = (
                self._actions[times[:-1] - delay, index] * self._factors[index]
                + self._shifts[index]
            )
        signals[:, :, fresh], actions[:, :, fresh] = signals[-1, :, fresh], self._rest[:, None]
        tape[loop.seen][:past], tape[loop.remembered][:past] = signals[:-1], actions[:-1]
        tape[loop.proposed][:past] = actions[-2]

    def _draw_references(self, starts: Array, rng: np.random.Generator) -> None:
        """A recorded stretch's changes from another level, mirrored into the recorded range."""
        tape, loop, known, past = self.tape, self.loop, self.loop.known, self.tape.past
        lowest, span = self._lowest[:, None], self._span[:, None]
        first, changes = self._references[starts].T, self._stretches(self._courses, rng)
        first[:, :_SWITCHED_ON] = lowest + span * rng.random((len(span), _SWITCHED_ON))
        moved = (first - lowest + changes - changes[0]) / span
        tape.during(loop.references)[:] = lowest + span * np.abs(moved - 2 * np.rint(moved / 2))
        references = tape[loop.references][: past + 1].copy()
        references[:, :, :_SWITCHED_ON] = references[-1, :, :_SWITCHED_ON]
        errors = references[:-1] - tape[loop.seen][:past, known.tracked]
        tape[loop.errors][:past] = errors * known.tolerances_per_unit[:, None]

    def _vary_the_plant(self, rng: np.random.Generator) -> None:
        """Another gain and dead time for each rollout, and a load that steps once."""
        tape, loop = self.tape, self.loop
        gains = 1 + _GAIN_SPREAD * rng.uniform(-1, 1, ROLLOUTS)
        stretch, extra = (
            1 + DELAY_SPREAD * rng.uniform(-1, 1, ROLLOUTS),
            _EXTRA_DELAY * rng.random(ROLLOUTS),
        )
        for index, operations in enumerate(loop.lags):
            delays = loop.known.model.structure.delays[index] * stretch + extra
            lags, numbers = np.array(list(operations))[:, None], list(operations.values())
            weights = gains * np.maximum(1 - np.abs(lags - delays), 0)
            tape.numbers[numbers, 0], tape.numbers[numbers, 1] = (
                weights * self._factors[index],
                weights * self._shifts[index],
            )
        before, after = _LOAD * rng.standard_normal((2, loop.felt.count, ROLLOUTS), np.float32)
        has_stepped = np.arange(tape.steps)[:, None, None] >= rng.integers(
            tape.steps, size=ROLLOUTS
        )
        tape.during(loop.felt)[:] = np.where(has_stepped, after, before)

    def _stretches(self, rows: Array, rng: np.random.Generator) -> Array:
        """(time, column, rollout): consecutive rows from anywhere, with either sign."""
        times = rng.integers(len(rows), size=ROLLOUTS) + np.arange(self.tape.steps)[:, None]
        signs = (1 - 2 * rng.integers(2, size=ROLLOUTS)).astype(np.float32)
        result: Array = rows.take(times, axis=0, mode="wrap").transpose(0, 2, 1) * signs
        return result
