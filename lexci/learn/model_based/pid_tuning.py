"""Tunes a PID for each tracked signal on a model of the plant, by evolution on the task's cost."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import LexciError
from lexci.core.objective import BOUND_COST, TRAVEL_COST, Objective
from lexci.core.pid import Pid, PidLoop
from lexci.core.spec import Bound, Spec
from lexci.data.postprocess.pipeline import make_batch
from lexci.learn.model_based.experience import Experience, Record
from lexci.learn.model_based.new_sensors import learn_from_all
from lexci.models.regression import HIDDEN, MEMBERS

_ROLLOUTS = 4  # by each member, for each candidate
_FINAL_ROLLOUTS = 16
_HORIZON = (60, 300)  # steps: an episode's length, within these
_FIRST_CANDIDATES, _CANDIDATES, _PARENTS, _GENERATIONS = 96, 24, 5, 16
_MUTATION = (0.6, 0.08)  # of a gain's logarithm, in the first generation and in the last
_GAIN_MARGIN, _DELAY_MARGIN = 0.25, 0.25
_EXTRA_DELAY = 0.3  # steps at most, so that a plant without dead time also gets a margin
_RUNAWAY = 30.0  # deviations


class _Candidates(NamedTuple):
    actions: Array  # (candidates, tracks): which one each loop drives
    gains: Array  # (candidates, tracks, 4)

    def take(self, rows: Array) -> "_Candidates":
        return _Candidates(self.actions[rows], self.gains[rows])


def tune_pid(
    spec: Spec, objective: Objective, episodes: Iterable[Episode], seed: int
) -> list[PidLoop]:
    """Raises LexciError, with the reason, where it finds none that is fit for the bench."""
    rng = np.random.default_rng(seed)
    batches = (make_batch(episode, spec, 0.99, places=True) for episode in episodes)
    records = [Record.of(spec, batch) for batch in batches if len(batch)]
    known = learn_from_all(spec, Objective(trips=objective.trips), records, rng)
    if known is None:
        raise LexciError("the run has too few steps for a model of the plant")
    trial = _Trial(known, objective, _ROLLOUTS, rng)
    candidates = _guesses(known, trial.steps, rng)
    for spread in np.geomspace(*_MUTATION, _GENERATIONS):
        parents = candidates.take(np.argsort(trial.run(candidates)[0])[:_PARENTS])
        chosen = np.r_[:_PARENTS, (_PARENTS * rng.random(_CANDIDATES - _PARENTS) ** 2).astype(int)]
        candidates = parents.take(chosen)
        children = candidates.gains[_PARENTS:]
        children *= np.exp(spread * rng.normal(size=children.shape) * (0.7, 0.7, 1.5, 0.4))
        candidates.gains[..., 3] = np.minimum(candidates.gains[..., 3], 1.0)
    # Under conditions that they were not chosen for.
    costs, trips = _Trial(known, objective, _FINAL_ROLLOUTS, rng).run(candidates)
    if trips[best := np.lexsort((costs, trips))[0]]:
        raise LexciError("the models expect every PID that was tried to trip or to run away")
    return [
        PidLoop(track, int(action), *(float(f"{gain:.4g}") for gain in gains))
        for track, (action, gains) in enumerate(zip(*candidates.take(best), strict=True))
    ]


def _guesses(known: Experience, horizon: int, rng: np.random.Generator) -> _Candidates:
    """Each aims at another speed, and takes its pairing, signs and sizes from the step responses at
    that time. So some suit an unstable plant, and others one that first moves the wrong way."""
    responses, period = _step_responses(known, horizon), known.spec.period or 1.0
    soonest = min(min(known.model.structure.delays) + 1, horizon // 2)
    actions, gains = [], []
    for time in np.geomspace(soonest, horizon // 2 + 1, _FIRST_CANDIDATES):
        response = responses[round(time)]
        strengths = np.log(np.abs(response) + 1e-30) + 0.5 * rng.normal(size=response.shape)
        tracks, paired = linear_sum_assignment(strengths, maximize=True)
        effect = response[tracks, paired]
        size, slowness, lead = np.exp(
            rng.uniform((-1.5, 0, -3), (0.7, 2.5, 0.5), (len(tracks), 3))
        ).T
        kp, seconds = size / np.where(effect, effect, np.inf), time * period
        actions.append(paired)
        gains.append([kp, kp / (slowness * seconds), kp * lead * seconds, np.full(len(kp), 0.8)])
    return _Candidates(np.array(actions), np.swapaxes(gains, 1, 2))


def _step_responses(known: Experience, steps: int) -> Array:
    """(time, track, action) in physical units, by the linearised model."""
    model, structure, size = known.model, known.model.structure, known.spec.action.size
    width = len(structure.output_lags)
    own, driven = model.linearised[:, :width], model.linearised[:, width:-1]
    inputs, lags = np.transpose(structure.input_lags)
    window, found = np.zeros((width, size)), np.zeros((steps + 1, len(known.tracked), size))
    for step in range(steps):
        stepped = (inputs[:, None] == np.arange(size)) & (lags[:, None] <= step)
        following = np.clip(window[: len(own)] + own @ window + driven @ stepped, -1e9, 1e9)
        window = np.vstack([following, window[: -len(own)]])
        found[step + 1] = following[known.tracked]
    signals = [track.signal for track in known.spec.loop.tracks]
    responses: Array = found * model.outputs.deviation[signals, None] / model.inputs.deviation
    return responses


class _Trial:
    """The same rollouts for any candidate: from the starts of recorded episodes, with recorded
    references, the model's residuals for noise and loads, and another gain and dead time each.

    Arrays are (member, candidate, rollout, value), after any time.
    """

    def __init__(
        self, known: Experience, objective: Objective, rollouts: int, rng: np.random.Generator
    ) -> None:
        self._known, self._objective = known, objective
        model, structure, spec = known.model, known.model.structure, known.spec
        layers = model.regression.hidden, model.regression.output
        self._weights = [each.astype(np.float32).swapaxes(1, 2) for each in layers]
        lengths = np.array([len(record.rewards) for record in known.records])
        self.steps = steps = int(np.clip(np.median(lengths), *_HORIZON))
        shape, size = (MEMBERS, 1, rollouts), spec.action.size
        self._gains = 1 + _GAIN_MARGIN * rng.uniform(-1, 1, (*shape, size))
        most = _DELAY_MARGIN * np.array(structure.delays) + _EXTRA_DELAY
        extra = spec.loop.delay + most * np.maximum(rng.uniform(-1, 1, (*shape, size)), 0)
        lags = np.arange(int(extra.max()) + 2).reshape(-1, 1, 1, 1, 1)
        self._lag_weights = np.maximum(1 - np.abs(lags - extra), 0)

        drawn = rng.choice(len(lengths), MEMBERS * rollouts, p=lengths / lengths.sum())
        # A long episode has more to offer than its start.
        starts = structure.reach + rng.integers(np.maximum(lengths[drawn] - steps, 1))
        starts = np.minimum(starts, lengths[drawn] - 1)
        series, before = model.standardised([r.series for r in known.records]), []
        for record, start in zip(drawn, starts, strict=True):
            times = np.maximum(start + np.arange(-structure.reach, 1), 0)
            before.append(
                (series[record].outputs[times][:, known.signals], series[record].inputs[times])
            )
        self._outputs, self._inputs = (
            np.stack(part, axis=1).reshape(structure.reach + 1, *shape, -1)
            for part in zip(*before, strict=True)
        )
        ahead = np.arange(steps).reshape(-1, 1, 1, 1)
        first = (np.cumsum(lengths) - lengths)[drawn] + starts
        self._references = known.references.take(first.reshape(shape) + ahead, axis=0, mode="wrap")
        anywhere = rng.integers(len(model.residuals), size=shape)
        self._residuals = model.residuals.take(anywhere + ahead, axis=0, mode="wrap")

    def run(self, candidates: _Candidates) -> tuple[Array, Array]:
        """For each: the mean cost of a step, and the share of rollouts that trip or run away."""
        known, spec, outputs, actions = self._known, self._known.spec, *self._simulate(candidates)
        mean, deviation = (part[known.signals] for part in known.model.outputs)
        signals, tolerances = mean + deviation * outputs, [t.tolerance for t in spec.loop.tracks]
        errors = np.abs(signals[..., known.tracked] - self._references) / tolerances
        travel = np.abs(np.diff(actions, axis=0)) / (spec.action.high - spec.action.low).ravel()
        costs = errors.mean(axis=(0, -1))
        costs += self._objective.smoothness * TRAVEL_COST * travel.mean(axis=(0, -1))

        def beyond(bound: Bound) -> Array:
            at = known.signals.index(bound.signal)
            excess = np.maximum(signals[..., at] - bound.high, bound.low - signals[..., at])
            share: Array = np.maximum(excess, 0) / deviation[at]
            return share

        price = BOUND_COST * known.tolerances_per_unit.max()
        for bound in spec.loop.keep:
            costs += price * beyond(bound).mean(axis=0)
        trips = (np.abs(outputs) >= _RUNAWAY).any(axis=(0, -1))
        for bound in self._objective.trips:
            trips |= beyond(bound).any(axis=0)
        return (costs + price * trips).mean(axis=(0, 2)), trips.mean(axis=(0, 2))

    def _simulate(self, candidates: _Candidates) -> tuple[Array, Array]:
        """The standardised signals after each step, and the PID's actions."""
        known, spec, model = self._known, self._known.spec, self._known.model
        reach, lags, size = model.structure.reach, len(self._lag_weights), spec.action.size
        shape = (MEMBERS, len(candidates.actions), self._outputs.shape[3])
        outputs = np.empty((reach + 1 + self.steps, *shape, len(known.signals)), np.float32)
        felt = np.empty((reach + 1 + self.steps, *shape, size), np.float32)
        outputs[: reach + 1], felt[: reach + 1] = self._outputs, self._inputs
        actions = np.empty((lags + self.steps, *shape, size))
        actions[:] = spec.resting
        driven = candidates.actions[None, :, None]
        pid = Pid(spec, driven, candidates.gains[None, :, None])
        mean, deviation = (part[known.signals][known.tracked] for part in model.outputs)
        for step in range(self.steps):
            now, newest = reach + step, lags + step
            measured = mean + deviation * outputs[now][..., known.tracked]
            np.put_along_axis(actions[newest], driven, pid(measured, self._references[step]), -1)
            delayed = (self._lag_weights * actions[newest : newest - lags : -1]).sum(axis=0)
            felt[now] = self._gains * model.inputs.standardised(delayed)
            past = [outputs[now - lag] for lag in range(model.structure.order)]
            past += [felt[now - lag, ..., at, None] for at, lag in model.structure.input_lags]
            change = self._predict(np.concatenate(past, axis=-1)) + self._residuals[step]
            outputs[now + 1] = np.clip(outputs[now] + change, -_RUNAWAY, _RUNAWAY)
        return outputs[reach + 1 :], actions[lags:]

    def _predict(self, past: Array) -> Array:
        """Each member on its own rows."""
        (hidden, output), rows = self._weights, past.reshape(MEMBERS, -1, past.shape[-1])
        features = np.tanh(rows @ hidden[:, :-1] + hidden[:, -1:])
        change: Array = features @ output[:, :HIDDEN] + rows @ output[:, HIDDEN:-1] + output[:, -1:]
        return change.reshape(*past.shape[:-1], -1)
