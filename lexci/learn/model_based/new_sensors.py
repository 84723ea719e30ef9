"""Fits a model where the older records lack a sensor that the newer ones have."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from lexci.core.arrays import Array
from lexci.core.objective import Objective
from lexci.core.spec import Spec
from lexci.learn.model_based.experience import Experience, Record, learn_from, needed_signals
from lexci.targets.mapping import names_at

log = logging.getLogger(__name__)

_FREE_STEPS = 16  # over which models are compared
# A model of the newer records alone has seen less of the plant than its error on those can tell.
_HANDICAP = 1.1


@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def learn_from_all(
    spec: Spec, objective: Objective, records: Sequence[Record], rng: np.random.Generator
) -> Experience | None:
    """Of three models, the one that predicts the newer records best: of those alone; of all,
    without the new signals; and of all, with estimates of them in the older records.

    It takes one thread, since more would spin on the cores that minions need."""
    whole = [each for each in records if not each.unmeasured]
    older = [each for each in records if each.unmeasured]
    alone = learn_from(spec, objective, whole, rng) if whole else None
    if not older:
        return alone
    lacking = frozenset[int]().union(*(each.unmeasured for each in older))
    needed = needed_signals(spec, objective)
    plain = (
        learn_from(spec, objective, _without([*older, *whole], lacking), rng, lacking)
        if lacking.isdisjoint(needed)
        else None
    )
    names, steps = names_at(spec, sorted(lacking)), sum(len(each.rewards) for each in older)
    found = [(plain, 1.0, f"leaves out {names}, which {steps:,} older steps lack")]
    if alone is not None and not lacking.isdisjoint(alone.signals):
        others = lacking.difference(alone.signals)
        records = _without([*_with_estimates(older, alone, plain, rng), *whole], others)
        both = learn_from(spec, objective, records, rng, others)
        found.append((both, 1.0, f"has estimates of {names} for {steps:,} older steps"))
        found.append((alone, _HANDICAP, f"leaves out {steps:,} older steps, which lack {names}"))
    fitted = [(known, handicap, how) for known, handicap, how in found if known is not None]
    if not fitted:
        return None
    best, _, how = fitted[0]
    if len(fitted) > 1:
        shared = set.intersection(*(set(known.signals) for known, _, _ in fitted))
        judged = sorted(shared.intersection(needed) or shared)
        best, _, how = min(
            fitted, key=lambda f: np.log(f[1] * _errors_on_last(f[0], judged, len(whole))).mean()
        )
    log.info("the plant model %s", how)
    return best


def _without(records: Sequence[Record], signals: Collection[int]) -> list[Record]:
    """Those are 0 then, so that they get no scale."""
    is_kept = ~np.isin(np.arange(records[0].series.outputs.shape[1]), list(signals))
    return [_with_outputs(each, each.series.outputs * is_kept) for each in records]


def _with_outputs(record: Record, outputs: Array) -> Record:
    return replace(record, series=record.series._replace(outputs=outputs))


def _with_estimates(
    older: Sequence[Record], alone: Experience, plain: Experience | None, rng: np.random.Generator
) -> list[Record]:
    """The many older steps tell best how far back a model must look."""
    from lexci.learn.model_based.imputation import imputed  # only now: SciPy is slow to load

    model, structure = alone.model, alone.model.structure
    if plain is not None:
        order = max(structure.order, plain.model.structure.order)
        longer = replace(plain.model.structure, signals=structure.signals, order=order)
        rows = sum(max(len(each.rewards) - longer.reach, 0) for each in alone.records)
        has_enough = rows > 2 * (len(longer.output_lags) + len(longer.input_lags))
        structure = longer if has_enough else structure
    missing = [sorted(each.unmeasured.intersection(structure.signals)) for each in older]
    before, after = (
        model.standardised([r.series for r in part]) for part in (older, alone.records)
    )
    drawn, (mean, deviation) = imputed(before, missing, after, structure, rng), model.outputs
    return [
        _with_outputs(r, d.outputs * deviation + mean) for r, d in zip(older, drawn, strict=True)
    ]


def _errors_on_last(known: Experience, signals: list[int], records: int) -> Array:
    """Of free runs through the last so many records, by members that have not seen those steps.

    One step ahead, the sensors' noise would hide what either model knows.
    """
    model, structure = known.model, known.model.structure
    pasts, changes = structure.rows(model.standardised([each.series for each in known.records]))
    lengths = [max(len(each.rewards) - structure.reach, 0) for each in known.records]
    ends = np.repeat(np.cumsum(lengths), lengths)
    rows, width = np.arange(sum(lengths[:-records]), len(pasts)), len(known.signals)
    window, misses = pasts[rows, : width * structure.order], []
    for _ in range(_FREE_STEPS):
        given = np.hstack([window, pasts[rows, window.shape[1] :]])
        following = np.clip(window[:, :width] + model.regression.held_out(given, rows), -1e3, 1e3)
        misses.append(np.abs(pasts[rows, :width] + changes[rows] - following))
        if not (goes_on := rows + 1 < ends[rows]).any():
            break
        rows, window = rows[goes_on] + 1, np.hstack([following, window[:, :-width]])[goes_on]
    errors: Array = np.vstack(misses).mean(axis=0)[[known.signals.index(s) for s in signals]]
    errors *= model.outputs.deviation[signals]
    return np.maximum(errors, 1e-30)
