"""Identifies a plant from recorded episodes, and judges the model on steps that it has not seen."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.models.dynamics import Dynamics
from lexci.models.identified import IdentifiedPlant, Roles, reward_inputs
from lexci.models.judgement import Judgement, folds_of, judge
from lexci.models.plant_model import fit_plant_model
from lexci.models.refinement import refined
from lexci.models.regression import DYNAMICS, REWARD, Regression, fit_regression
from lexci.models.roles import feedback_share
from lexci.models.structure import Series

log = logging.getLogger(__name__)

FEWEST_STEPS = 100
_OPEN_LOOP = 0.2  # the largest `feedback_share` that counts as none
_SHORT_ORDERS, _CLEARLY = (2, 1), 0.8  # one is taken if it leaves this share of the error
_SATURATED = 0.01  # the share of the steps that a signal must spend at its limit
_COARSE = 0.002  # of a signal's span, for one count of its sensor

_Refit = Callable[[Dynamics, Sequence[Series]], Dynamics]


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
    has_feedback: bool = False,
) -> Identification:
    """The model is fitted to all records. Without a `test`, the judgement is a cross-validation:
    each step is predicted by a model that has not seen it. Nothing is chosen by the `test`.

    Unless the records are known to have feedback, it tells that from the data.
    """
    rng, series = np.random.default_rng(0), [roles.series(record) for record in records]
    saturation = _saturation(series)
    limits = _limits(spec, roles, series, saturation)
    dynamics, evidence = _fit(series, limits, rng)
    folds = [([roles.series(each) for each in rest], held) for rest, held in folds_of(records)]
    twins = [_fit(seen, limits, rng)[0] for seen, _ in folds]

    def tried(refit: _Refit) -> tuple[list[Dynamics], Judgement]:
        changed = [refit(twin, seen) for twin, (seen, _) in zip(twins, folds, strict=True)]
        return changed, judge(roles, [(m, *fold) for m, fold in zip(changed, folds, strict=True)])

    _, judgement = tried(lambda twin, _: twin)
    for order in (each for each in _SHORT_ORDERS if each < dynamics.structure.order):
        shorten = partial(_shortened, order=order, rng=np.random.default_rng(order))
        changed, found = tried(shorten)
        if _ratio(found.ahead, judgement.ahead) < _CLEARLY:
            dynamics, twins, judgement = shorten(dynamics, series), changed, found
    # Under feedback, later actions betray the loads, and a free run would learn the controller.
    replayed = [place for place in range(spec.observation_size) if place not in roles.predicted]
    if not has_feedback and feedback_share(records, roles.predicted, replayed).max() < _OPEN_LOOP:
        log.info("the actions were set without feedback, so it also fits free runs, which is slow")
        _, found = tried(partial(refined, rng=rng))
        if _ratio(found.model, judgement.model) < 1:  # otherwise it has fitted the loads
            dynamics, judgement = refined(dynamics, series, rng), found
    if test:
        judgement = judge(roles, [(dynamics, series, test)])
    kept = [record for record in records if len(record.inputs) > dynamics.structure.reach]
    reward = _fit_reward(records, rewards, rng)
    plant = IdentifiedPlant(spec, episode_steps, roles, dynamics, kept, reward)
    return Identification(plant, judgement, evidence[: spec.action.size], saturation)


def _fit(
    series: Sequence[Series], limits: Array, rng: np.random.Generator
) -> tuple[Dynamics, Array]:
    model = fit_plant_model(series, range(limits.shape[1]), (), rng)
    assert model is not None
    standard = model.outputs.standardised(limits)
    dynamics = Dynamics(model.outputs, model.inputs, model.structure, model.regression, standard)
    return dynamics, model.evidence


def _shortened(
    dynamics: Dynamics, series: Sequence[Series], order: int, rng: np.random.Generator
) -> Dynamics:
    """The structure is chosen for a linear model. On a strongly curved plant, that looks far back
    to make up for the curvature, and its free runs then magnify each error."""
    spans = tuple(min(span, order + 1) for span in dynamics.structure.spans)
    short = replace(dynamics, structure=replace(dynamics.structure, order=order, spans=spans))
    pasts, measured = short.rows(series)
    changes = measured - pasts[:, : short.width]
    return replace(short, regression=fit_regression(pasts, changes, DYNAMICS, rng))


def _ratio(errors: Array, others: Array) -> float:
    return float(np.mean((errors + 1e-30) / (others + 1e-30)))


def _saturation(series: Sequence[Series]) -> Array:
    """Where a signal stays at its very extreme while the inputs move: an end stop, an overflow, or
    the end of a sensor's range."""
    outputs = np.vstack([each.outputs[1:] for each in series])
    inputs = np.vstack([each.inputs for each in series])
    found = np.array([[-np.inf], [np.inf]]).repeat(outputs.shape[1], axis=1)
    for signal, values in enumerate(outputs.T):
        # A coarse sensor also stays at its extreme in the highest hold, while loads come and go.
        is_coarse = np.diff(np.unique(values)).min(initial=np.inf) > _COARSE * np.ptp(values)
        moving = (0.5 if is_coarse else 0.1) * inputs.std(axis=0)
        for side, extreme in enumerate((values.min(), values.max())):
            there = values == extreme
            near = np.count_nonzero(np.abs(values - extreme) < 0.02 * np.ptp(values))
            is_common = there.sum() >= max(_SATURATED * len(values), near / 2, 5)
            if is_common and np.any(inputs[_first_halves(there)].std(axis=0) > moving):
                found[side, signal] = extreme
    return found


def _first_halves(is_staying: Array) -> list[int]:
    """The steps in that half of each stay. The last inputs of one are those that end it."""
    stays = np.flatnonzero(np.diff(is_staying, prepend=False, append=False)).reshape(-1, 2)
    return [step for start, stop in stays for step in range(start, (start + stop + 1) // 2)]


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
