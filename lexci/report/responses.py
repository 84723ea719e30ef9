"""The episodes that a report draws, with the policy and the baseline on the same axes."""

from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.report.signals import drawn_points
from lexci.task.metrics import Metrics, action_names
from lexci.task.naming import name_at

_MOST = 8  # of each kind of signal


def describe_responses(
    policy: Metrics | None, baseline: Metrics | None, seed: int
) -> list[dict[str, Any]]:
    """Of the median, the worst and the best episode. `seed` is that of the first."""
    sides = {k: v for k, v in {"policy": policy, "baseline": baseline}.items() if v is not None}
    first = next(iter(sides.values()))
    if not first.spec.loop.tracks:
        return []
    traces = first.traces
    order = sorted(
        range(len(traces)), key=lambda n: (not traces[n].tripped, traces[n].total_reward)
    )
    ranks = {"median": order[(len(order) - 1) // 2]} if len(order) > 2 else {}
    ranks |= {"worst": order[0], "best": order[-1]} if len(order) > 1 else {"only": 0}
    return [{"rank": rank, "seed": seed + n, **_episode(sides, n)} for rank, n in ranks.items()]


def _episode(sides: dict[str, Metrics], number: int) -> dict[str, Any]:
    traces = {role: metrics.traces[number] for role, metrics in sides.items()}
    spec, longest = next(iter(sides.values())).spec, max(traces.values(), key=len)

    def lines(field: str, column: int) -> dict[str, dict[str, Array]]:
        return {role: _points(getattr(t, field)[:, column]) for role, t in traces.items()}

    keep = {b.signal: [end for end in (b.low, b.high) if np.isfinite(end)] for b in spec.loop.keep}
    tracked = [
        {
            "name": name_at(spec, track.signal),
            "role": "tracked",
            "tolerance": track.tolerance,
            "limits": keep.pop(track.signal, []),
            "reference": _points(longest.references[:, column]),
            **lines("signals", column),
        }
        for column, track in enumerate(spec.loop.tracks[:_MOST])
    ]
    kept = [
        {
            "name": name_at(spec, bound.signal),
            "role": "kept",
            "limits": keep[bound.signal],
            **lines("kept", column),
        }
        for column, bound in enumerate(spec.loop.keep[:_MOST])
        if bound.signal in keep
    ]
    actions = [
        {
            "name": name,
            "role": "action",
            "limits": [float(ends.flat[column]) for ends in (spec.action.low, spec.action.high)],
            **lines("actions", column),
        }
        for column, name in enumerate(action_names(spec)[:_MOST])
    ]
    return {
        "steps": {role: len(trace) for role, trace in traces.items()},
        "tripped": [role for role, trace in traces.items() if trace.tripped],
        "plots": [*tracked, *kept, *actions],
    }


def _points(column: Array) -> dict[str, Array]:
    points = drawn_points(column)
    return points | {"y": np.array([float(f"{value:.7g}") for value in points["y"].tolist()])}
