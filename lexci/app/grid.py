"""The points of `lexci eval --vary`, and the margins that they or a search show."""

import itertools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from lexci.config.loader import Override
from lexci.config.perturb import Perturb
from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.errors import UsageError
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.task.margins import Margin, margin_among, search_margin

Point = dict[str, Any]  # values by dotted key

_PERTURB = "target.perturb."
_SECTIONS = ("target", "task", "parameters", "safety", "realtime", "baseline", "validation")
_GAIN_FACTORS = (1.25, 1.5, 2, 3, 4, 6, 10)


def grid_of(flags: Sequence[str]) -> list[Point]:
    """From each KEY=A,B,C to their product. The values are YAML."""
    axes: dict[str, list[Any]] = {}
    for text in flags:
        origin, (key, _, values) = f"--vary {printable(text, 200)}", text.partition("=")
        if not (values.strip() and all(key.strip().split("."))):
            raise UsageError(f"{origin}: write KEY=A,B,C, such as {_PERTURB}gain=0.8,1,1.2")
        try:
            key, axis, _ = Override.parse(f"{key}=[{values}]")
        except UsageError:
            raise UsageError(f"{origin}: the values are no list with commas between them") from None
        if key in axes:
            raise UsageError(f"{origin}: this key is varied twice; give all its values at once")
        if key.partition(".")[0] not in _SECTIONS:
            under = ", ".join(_SECTIONS)
            raise UsageError(f"{origin}: only the keys under {under} bear on an evaluation")
        axes[key] = axis
    if (size := math.prod(map(len, axes.values()))) > limits.SWEEP_POINTS:
        raise UsageError(f"--vary makes {size:,} points; the limit is {limits.SWEEP_POINTS:,}")
    points = itertools.product(*axes.values())
    return [dict(zip(axes, values, strict=True)) for values in points if values]


def overrides_of(point: Point) -> list[Override]:
    return [Override(key, value, f"--vary {label({key: value})}") for key, value in point.items()]


def label(point: Point) -> str:
    return printable(" ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in point.items()))


def noise_of(point: Point) -> Point:
    keys = f"{_PERTURB}noise", "target.model.noise"
    return {key: value for key, value in point.items() if key.startswith(keys)}


def margins_in(config: Config, tried: Sequence[tuple[Point, bool]]) -> dict[str, Margin]:
    """From the points that differ from the config in the gain alone, or in the delay alone."""
    margins = {}
    for name, key, sign in (
        ("gain", "gain", 1),
        ("lower_gain", "gain", -1),
        ("delay_seconds", "delay_seconds", 1),
        ("delay_steps", "delay_steps", 1),
    ):
        key, start = _PERTURB + key, _value(config, _PERTURB + key)
        along = [
            (point[key], is_held)
            for point, is_held in tried
            if all(isinstance(each, int | float) for each in (start, point.get(key)))
            and sign * (point[key] - start) > 0
            and all(value == _value(config, k) for k, value in point.items() if k != key)
        ]
        if along:
            margins[name] = margin_among(start, along)
    return margins


def check_searchable(config: Config) -> None:
    if not config.task.track:
        raise config.error("task.track", "is missing, and --margins judges a loop by its error")
    if isinstance(_value(config, f"{_PERTURB}gain"), list):
        raise config.error(f"{_PERTURB}gain", "must be one number for --margins to start from")


def search_margins(
    config: Config, spec: Spec, steps: int, holds: Callable[[Point], bool]
) -> dict[str, Margin]:
    """Up to ten times the gain, down to a tenth, and up to a quarter of `steps` of extra delay."""

    def along(key: str, start: float, ladder: Sequence[float], unit: float = 0) -> Margin:
        values = (float(f"{value:.9g}") for value in ladder)
        return search_margin(start, values, lambda value: holds({_PERTURB + key: value}), unit)

    margins, gain = {}, _value(config, f"{_PERTURB}gain")
    period, is_discrete = spec.period, bool(spec.choices)
    if not is_discrete:
        margins["gain"] = along("gain", gain, [gain * each for each in _GAIN_FACTORS])
        margins["lower_gain"] = along("gain", gain, [round(gain / f, 3) for f in _GAIN_FACTORS])
    in_steps = period is None or _value(config, f"{_PERTURB}delay_steps")
    key, step = ("delay_steps", 1.0) if in_steps else ("delay_seconds", period or 1.0)
    delay, most = _value(config, _PERTURB + key), max(steps // 4, 1)
    extra = sorted({min(round(1.4**power), most) for power in range(40)})
    margins[key] = along(key, delay, [delay + n * step for n in extra], step * is_discrete)
    return margins


def _value(config: Config, key: str) -> Any:
    """As `--vary` would state it. None where the config leaves it to the target."""
    value: Any = config.model_dump()
    value["target"]["perturb"] = (config.target.perturb or Perturb()).model_dump()
    for name in key.split("."):
        if not isinstance(value, dict):
            break  # one noise for all signals
        value = {str(each): inner for each, inner in value.items()}.get(name)
    if value is None and key.startswith(f"{_PERTURB}noise."):
        return 0.0
    return value[0] if isinstance(value, list) and len(value) == 1 else value
