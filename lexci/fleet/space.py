"""Draws points from a space, as `fleet.randomize` and `sweep.space` describe one."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lexci.core.text import as_text, cell_text

Space = Mapping[str, Mapping[str, list[Any]]]

_STREAM = 0x5BACE  # apart from the jobs' seeds


def grid_size(space: Space) -> int:
    return math.prod(len(given["grid"]) for given in space.values() if "grid" in given)


def point(space: Space, seed: int, number: int) -> dict[str, Any]:
    """Numbers from 0 walk through the grid again and again, the last key fastest.

    A random value depends on the seed, the number and its key alone.
    """
    values, stride = {}, grid_size(space)
    for key, given in space.items():
        ((kind, options),) = given.items()
        if kind == "grid":
            stride //= len(options)
            values[key] = options[number // stride % len(options)]
        else:
            rng = np.random.default_rng([_STREAM, seed, number, zlib.crc32(key.encode())])
            values[key] = _draw(kind, options, rng)
    return values


def as_cell(value: Any) -> str:
    """For a CSV file."""
    return as_text(value) if isinstance(value, int | float) else cell_text(as_text(value))


def _draw(kind: str, options: list[Any], rng: np.random.Generator) -> Any:
    if kind == "choice":
        return options[rng.integers(len(options))]
    low, high = options
    if kind == "integers":
        return int(rng.integers(low, high, endpoint=True))
    if kind == "uniform":
        value = rng.uniform(low, high)
    else:
        value = math.exp(rng.uniform(math.log(low), math.log(high)))
    # As many digits as are worth reading: a ten-thousandth of the range, or of a small value.
    scale = min(high - low, value if kind == "log_uniform" else math.inf) or 1
    return float(min(high, max(low, round(value, 4 - math.floor(math.log10(scale))))))
