"""Draws the pictures in the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness.training import Curve
from lexci.core.arrays import Array

_OURS = "#1f6fb2"
_THEIRS = ("0.45", "0.7")


def _picture(width: float, panels: int = 1) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(width, 3.0), dpi=120, layout="constrained")
    panel_axes = list(picture.subplots(1, panels, squeeze=False)[0])
    for axes in panel_axes:
        axes.spines[["top", "right"]].set_visible(False)
    return picture, panel_axes


def _save(picture: Any, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    picture.savefig(path)


def draw_curves(curves: Sequence[Curve], goal: float, path: Path) -> None:
    picture, (axes,) = _picture(6.4)
    for points in curves:
        steps, returns = zip(*points, strict=True)
        axes.plot(steps, returns, color=_OURS, alpha=0.55, linewidth=1.3)
        axes.plot(steps[-1], returns[-1], "o", color=_OURS, markersize=4)
    axes.axhline(goal, color="0.35", linestyle="--", linewidth=0.9)
    axes.annotate("goal", (0, goal), (5, 4), textcoords="offset points", color="0.35")
    axes.set_title(f"Pendulum-v1, {len(curves)} seeds", loc="left", fontsize="medium")
    axes.set(xlabel="training steps", ylabel="validation return", xlim=(0, None), ylim=(None, 0))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y", color="0.92")
    _save(picture, path)


def draw_rates(
    rates: Mapping[str, Mapping[str, Mapping[str, Sequence[float]]]], path: Path
) -> None:
    """By size, algorithm and system, for each turn."""
    picture, panels = _picture(9.0, len(rates))
    for axes, (title, groups) in zip(panels, rates.items(), strict=True):
        _bars(axes, groups)
        axes.set_title(f"Updates a second, {title}", loc="left", fontsize="medium")
    _save(picture, path)


def draw_responses(
    traces: Mapping[str, tuple[Array, Array]], setpoints: Array, period: float, path: Path
) -> None:
    """The valve's flow and opening, by controller."""
    picture, (flow, opening) = _picture(9.0, 2)
    times = period * np.arange(len(setpoints))
    flow.step(times, setpoints, color="0.2", linestyle="--", linewidth=0.9, label="setpoint")
    for (name, values), colour in reversed([*zip(traces.items(), (_OURS, "0.6"), strict=True)]):
        for axes, each in zip((flow, opening), values, strict=True):
            axes.plot(times, each, color=colour, linewidth=1.3, label=name)
    flow.set(xlabel="seconds", ylabel="flow in l/min")
    opening.set(xlabel="seconds", ylabel="valve in %")
    flow.legend(frameon=False)
    _save(picture, path)


def _bars(axes: Any, groups: Mapping[str, Mapping[str, Sequence[float]]]) -> None:
    """A bar for the median of each, and a dot for each value."""
    for place, systems in enumerate(groups.values()):
        width = 0.84 / len(systems)
        for index, (name, values) in enumerate(systems.items()):
            at, colour = place + (index + 0.5) * width - 0.42, (_OURS, *_THEIRS)[index]
            axes.bar(at, median(values), 0.92 * width, color=colour, label=name * (not place))
            axes.plot([at] * len(values), values, ".", color="0.1", markersize=3)
    axes.set_xticks(range(len(groups)), list(groups))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(frameon=False)
