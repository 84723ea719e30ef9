"""Sets a policy against its baseline, episode by episode on the same seeds."""

import math
from functools import cache
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.task.metrics import Metrics, action_names, nested
from lexci.task.naming import name_at, unit_at

CONFIDENCE = 0.95


def result_of(
    policy: Metrics | None, baseline: Metrics | None, seed: int, kind: str | None
) -> dict[str, Any]:
    """What `lexci eval --json` prints. `seed` is the first episode's, and `kind` the baseline's."""
    result, first = side_by_side(policy, baseline), policy or baseline
    assert first is not None
    if baseline:
        result = result if policy else baseline.scores() | result
        result["baseline"]["kind"] = kind
    spec, loop = first.spec, first.spec.loop
    places = [track.signal for track in loop.tracks] + [bound.signal for bound in loop.keep]
    units = {name_at(spec, place): unit_at(spec, place) for place in places}
    return result | {
        "scored": "policy" if policy else "baseline",
        "seed": seed,
        "period": spec.period,
        "units": units | dict(zip(action_names(spec), spec.action.units, strict=False)),
        "tolerances": {name_at(spec, track.signal): track.tolerance for track in loop.tracks},
    }


def side_by_side(policy: Metrics | None, baseline: Metrics | None) -> dict[str, Any]:
    """The policy's scores, with the baseline's under their key."""
    scores = policy.scores() if policy else {}
    if baseline:
        scores["baseline"] = baseline.scores()
    return scores | (compare(policy, baseline) if policy and baseline else {})


def compare(policy: Metrics, baseline: Metrics) -> dict[str, Any]:
    """The `difference` of each metric, as the policy's minus the baseline's, and the `verdict`."""
    differences = {
        key: paired_difference(policy.tallies[key], baseline.tallies[key])
        if value is not None and baseline.values.get(key) is not None
        else None
        for key, value in policy.values.items()
        if not isinstance(value, int)
    }
    verdict = _verdict(differences["return_mean",], policy.failures, baseline.failures)
    pairs = zip(policy.traces, baseline.traces, strict=True)
    tolerances = [track.tolerance for track in policy.spec.loop.tracks]
    is_alike = all(
        np.all(
            np.abs(ours.references[: len(theirs)] - theirs.references[: len(ours)]) <= tolerances
        )
        for ours, theirs in pairs
    )
    return {"difference": nested(differences), "verdict": verdict, "same_references": is_alike}


def paired_difference(ours: Array, theirs: Array) -> dict[str, float | None]:
    """Of two ratios of sums, with Student's interval. Each row is an episode's sum and weight.

    Episodes are independent, and the steps within one are not. Where all weights are equal, this
    is the paired t interval. Otherwise each ratio is linearised.
    """
    used = (ours[:, 1] > 0) | (theirs[:, 1] > 0)
    (our, our_errors), (their, their_errors) = (_ratio(rows[used]) for rows in (ours, theirs))
    mean, count = our - their, int(used.sum())
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    reach = _student(count - 1) * float(np.std(our_errors - their_errors, ddof=1)) / count**0.5
    return {"mean": mean, "low": mean - reach, "high": mean + reach}


def _ratio(rows: Array) -> tuple[float, Array]:
    sums, weights = rows.T
    ratio = float(sums.sum() / weights.sum())
    return ratio, (sums - ratio * weights) / weights.mean()


def _verdict(gain: Any, our_failures: int, their_failures: int) -> str:
    """An episode that ends early collects less cost, so its return says nothing."""
    if our_failures > their_failures:
        return "worse"
    if their_failures:
        return "undecided" if our_failures else "better"
    if gain["low"] is None or gain["low"] <= 0 <= gain["high"]:
        return "undecided"
    return "better" if gain["mean"] > 0 else "worse"


@cache
def _student(freedom: int) -> float:
    """The two-sided quantile, without SciPy, which a bench's light install lacks.

    For t = sqrt(freedom) tan(angle), the density of the angle is a power of its cosine.
    """
    angles = np.linspace(0, min(math.pi / 2, 40 / freedom**0.5), 20_001)
    density = np.cos(angles) ** (freedom - 1)
    below = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * below[-1], below, angles))
