"""An evaluation's result in words and tables, for the terminal and the report alike."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lexci.core.text import as_text, counted

Result = dict[str, Any]  # as `lexci eval --json` prints it

NONE = "-"
FLATTERED = "The run chose its best policy by these episodes, which flatters it."
_BASELINES = {"pid": "baseline PID", "residual": "existing controller"}
_MARGINS = {
    "gain": "Gain margin",
    "lower_gain": "Lowest gain",
    "delay_seconds": "Delay margin",
    "delay_steps": "Delay margin",
}


class Row(NamedTuple):
    subject: str  # a signal or an action
    metric: str
    unit: str
    values: list[str]  # for each controller
    difference: str = ""
    interval: str = ""
    standing: str = ""  # the policy's, where the interval leaves out 0


def baseline_name(kind: str | None) -> str:
    return _BASELINES.get(kind or "", "baseline")


def sides(result: Result, point: Result | None = None) -> dict[str, Result]:
    """The scores of each controller, in the whole result or at a point of its grid."""
    scores = result if point is None else point
    found = {"policy": scores} if result["scored"] == "policy" else {}
    return found | ({"baseline": scores.get("baseline", {})} if "baseline" in result else {})


def figure(value: float | None, sign: str = "", digits: int = 3) -> str:
    """Never with an exponent, unless it is tiny or huge."""
    if value is None:
        return NONE
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:{sign}.{digits}g}" if value else "0"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:{sign},.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def verdict(result: Result) -> list[str]:
    """A headline and the sentences behind it. Empty where nothing was compared."""
    if "verdict" not in result:
        return []
    other, count = result["baseline"], result["episodes"]
    name = baseline_name(other["kind"])
    headline = {
        "better": f"The policy beats the {name}.",
        "worse": f"The policy is worse than the {name}.",
    }.get(result["verdict"], f"These episodes do not show that the policy beats the {name}.")
    ours, theirs = (_failures(each) for each in (result, other))
    ended = "tripped or ended early" if result["ended_early"] + other["ended_early"] else "tripped"
    failed = f"It {ended} in {ours} of {counted(count, 'episode')}, the {name} in {theirs}."
    lines = [headline, failed if ours or theirs else _gain(result)]
    rows = (row for row in metric_rows(result) if row.subject and row.standing == "worse")
    if worse := [f"{row.metric} ({row.subject})" for row in rows]:
        lines.append(f"It is worse in: {', '.join(worse)}.")
    return lines


def caveats(result: Result) -> Iterator[str]:
    """Where the baseline bears a change of the plant that the policy does not."""
    if "verdict" not in result:
        return
    name = baseline_name(result["baseline"]["kind"])
    ours, theirs = (each.get("margins") or {} for each in sides(result).values())
    narrower = [
        _MARGINS[key].lower()
        for key, own in ours.items()
        if key != "lower_gain" and key in theirs and own["fails"] is not None
        if own["fails"] <= theirs[key]["holds"]
    ]
    if narrower:
        yield f"It has less {' and '.join(narrower)} than the {name}."
    grid = result.get("grid", [])
    if lost := sum(p["holds"] is False and bool(p["baseline"]["holds"]) for p in grid):
        where = f"Over {' and '.join(grid_keys(result).values())}"
        yield f"{where}, it fails at {lost} of {len(grid)} points where the {name} holds."


def metric_rows(result: Result) -> list[Row]:
    scored, units = list(sides(result).values()), result["units"]
    time, per_time, ticks = "steps", "steps", 1
    if period := result["period"]:
        time, per_time, ticks = ("seconds", "ms", 1000) if period < 0.01 else ("seconds", "s", 1)

    def row(subject: str, metric: str, unit: str, *key: str, scale: float = 1) -> Row:
        digits = 3 if subject else 4
        values = [_at(each, key) for each in scored]
        cells = [figure(value and value * scale, digits=digits) for value in values]
        if (found := _at(result.get("difference"), key)) is None:
            return Row(subject, metric, unit, cells)
        mean, low, high = (
            figure(found[k] and found[k] * scale, "+") for k in ("mean", "low", "high")
        )
        if found["low"] is None:
            return Row(subject, metric, unit, cells, mean)
        is_clear = found["low"] * found["high"] > 0 and (subject or not any(map(_failures, scored)))
        standing = "better" if (found["mean"] < 0) == bool(subject) else "worse"
        return Row(
            subject, metric, unit, cells, mean, f"{low} to {high}", standing * bool(is_clear)
        )

    def timed(name: str, metric: str, count: str) -> Row:
        """Where a response never gets there, the mean is only a lower bound."""
        found = row(
            name, f"{metric} time", per_time, "tracking", name, f"{metric}_{time}", scale=ticks
        )
        missed = [each["tracking"][name][count] for each in scored]
        cells = [
            cell if not misses else "never" if cell == NONE else f"> {cell}"
            for cell, misses in zip(found.values, missed, strict=True)
        ]
        return found._replace(values=cells)

    rows = [row("", "return", "", "return_mean")]
    if any(map(_failures, scored)):
        cells = [f"{_failures(each)} of {each['episodes']}" for each in scored]
        rows.append(Row("", "trips and early ends", "", cells))
    for name in result["tracking"]:
        unit, own = units.get(name, ""), [each["tracking"][name] for each in scored]
        rows += [
            row(name, "mean error", unit, "tracking", name, "mean_error"),
            row(name, "IAE", f"{unit} {per_time}".strip(), "tracking", name, "iae", scale=ticks),
            row(name, "offset", unit, "tracking", name, "offset"),
            row(name, "overshoot", "%", "tracking", name, "overshoot"),
            timed(name, "rise", "unrisen"),
            timed(name, "settling", "unsettled"),
        ]
        if any(each["reference_steps"] for each in own):
            counts = ((each["unsettled"], each["reference_steps"]) for each in own)
            rows.append(Row(name, "steps settled", "", [f"{n - bad} of {n}" for bad, n in counts]))
    for name in result["outside_keep"]:
        rows.append(row(name, "time outside keep", "%", "outside_keep", name, "share", scale=100))
    for name in result["travel"]:
        unit = units.get(name, "") if name in result["at_bounds"] else "switches"
        rows.append(row(name, "travel", f"{unit} per step".strip(), "travel", name))
        rows.append(row(name, "time at bounds", "%", "at_bounds", name, "share", scale=100))
    return [each for each in rows if set(each.values) != {NONE}]


def margin_rows(result: Result) -> list[list[str]]:
    """A name, and a cell for each controller."""
    found = [each.get("margins", {}) for each in sides(result).values()]
    if found == [None] * len(found):
        return [["Margins", *(_margin("", None) for _ in found)]]
    names = [name for name in _MARGINS if any(name in (margins or ()) for margins in found)]
    return [[_MARGINS[name], *(_margin(name, margins) for margins in found)] for name in names]


def grid_error(result: Result, scores: Result) -> float | None:
    """The mean error: of one signal in its unit, and of several in tolerances."""
    errors = {name: each["mean_error"] for name, each in scores.get("tracking", {}).items()}
    if len(errors) < 2:
        return next(iter(errors.values()), None)
    return float(sum(errors[name] / result["tolerances"][name] for name in errors) / len(errors))


def grid_error_title(result: Result) -> str:
    names = list(result["tracking"])
    unit = "tolerances" if len(names) > 1 else result["units"].get(names[0])
    return f"mean error [{unit}]" if unit else "mean error"


def grid_columns(result: Result) -> list[tuple[str, str, list[str]]]:
    """Each has a title, a controller or none, and a cell for each point."""
    grid, keys = result.get("grid", []), grid_keys(result)
    columns = [
        (name, "", [as_text(point["values"][key]) for point in grid]) for key, name in keys.items()
    ]
    cells: dict[str, Callable[[Result], str]] = {
        "return": lambda scores: figure(scores.get("return_mean"), digits=4),
        "loop": loop_state,
        "outside data [%]": lambda s: figure(s.get("outside_data") and 100 * s["outside_data"]),
    }
    if result["tracking"]:
        cells = {grid_error_title(result): lambda s: figure(grid_error(result, s)), **cells}
    for title, cell in cells.items():
        found = [
            (title, role, [cell(sides(result, point)[role]) for point in grid])
            for role in sides(result)
        ]
        columns += found if any(set(each[2]) - {NONE} for each in found) else []
    if "verdict" in result:
        columns.append(("policy is", "", [point.get("verdict", NONE) for point in grid]))
    return columns if grid else []


def grid_keys(result: Result) -> dict[str, str]:
    """Each varied key, with its name in a table."""
    keys = list(result["grid"][0]["values"]) if result.get("grid") else []
    return {key: key.removeprefix("target.") for key in keys}


def loop_state(scores: Result) -> str:
    if scores.get("problem"):
        return "fault" if scores.get("holds") is not None else "not run"
    if scores.get("trips"):
        return "trips"
    return {True: "holds", False: "fails", None: NONE}[scores.get("holds")]


def remarks(result: Result) -> Iterator[str]:
    if problem := result.get("baseline_problem"):
        yield f"The baseline was not scored: {problem}."
    if result.get("same_references") is False:
        yield "The plant chose other references for the baseline, which blurs the comparison."
    for role, scores in sides(result).items():
        if (share := scores.get("outside_data")) is not None:
            where = "were outside the plant model's data"
            doubt = ", where the model only guesses" * bool(share)
            yield f"{figure(100 * share)}% of the {role}'s steps {where}{doubt}."
    if result["tracking"] and any(map(_failures, sides(result).values())):
        yield "The steps lost to an early end count with the largest error, but not in the return."
    if result["tracking"] and not any(t["reference_steps"] for t in result["tracking"].values()):
        yield "The references have no steps, so there is no overshoot, rise or settling time."
    elif any(t["unsettled"] for each in sides(result).values() for t in each["tracking"].values()):
        yield "A step that does not settle counts as long as its episode's longest hold."


def grid_problems(result: Result) -> Iterator[str]:
    for point in result.get("grid", []):
        place = ", ".join(f"{key} = {as_text(value)}" for key, value in point["values"].items())
        for role, scores in sides(result, point).items():
            if scores.get("problem"):
                yield f"The {role} at {place}: {scores['problem']}."


def _gain(result: Result) -> str:
    gain, theirs = result["difference"]["return_mean"], result["baseline"]["return_mean"]
    # A percentage needs a cost, and one that the interval cannot take below 0.
    is_cost = result["tracking"] and max(0, gain["mean"], gain["high"] or 0) < -theirs
    scale, unit, noun = (100 / theirs, "%", "cost") if is_cost else (1, "", "return")

    def way(value: float) -> str:
        return f"{figure(abs(value))}{unit} {'higher' if value > 0 else 'lower'}"

    said = f"Its {noun} is {way(gain['mean'] * scale) if gain['mean'] else 'the same'}"
    if gain["low"] is None:
        return f"{said}, but one episode gives no interval."
    low, high = sorted(gain[end] * scale for end in ("low", "high"))
    near, far = sorted((low, high), key=abs)
    ends = (figure(abs(near)) + unit, way(far)) if low * high > 0 else (way(low), way(high))
    interval = f" (95% interval: {' to '.join(ends)})" if low < high else ""
    return f"{said} over {counted(result['episodes'], 'episode')}{interval}."


def _margin(name: str, margins: dict[str, Any] | None) -> str:
    if margins is None:
        return "none: the loop fails as it is"
    if name not in margins:
        return NONE
    holds, fails = margins[name]["holds"], margins[name]["fails"]
    unit = {"delay_seconds": " s", "delay_steps": " steps"}.get(name, "")
    decibels = "" if unit or holds == 1 else f" ({20 * math.log10(holds):+.1f} dB)"
    words = f"{holds:g}{unit}{decibels}"
    if fails is None:
        return f"{words} or {'less' if name == 'lower_gain' else 'more'}"
    return f"{words}; fails at {fails:g}{unit}"


def _failures(scores: Result) -> int:
    return int(scores["trips"] + scores["ended_early"])


def _at(scores: Any, key: tuple[str, ...]) -> Any:
    for name in key:
        scores = None if scores is None else scores.get(name)
    return scores
