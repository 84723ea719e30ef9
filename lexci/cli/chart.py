"""Draws curves with Braille dots, two by four to a character."""

from collections.abc import Mapping, Sequence

import numpy as np
from rich.text import Text

from lexci.core.status import CurvePoint
from lexci.core.text import rounded

_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_LABEL = 9


def chart(
    curves: Mapping[str, Sequence[CurvePoint]],
    width: int,
    height: int,
    ascii_only: bool,
    unit: str = "steps",
) -> Text:
    """`curves` is by style. A later curve covers an earlier one."""
    values = [point.value for curve in curves.values() for point in curve]
    last = max(point.steps for curve in curves.values() for point in curve)
    low, high = min(values), max(values)
    columns = max(width - _LABEL - 2, 10)
    cells: dict[tuple[int, int], tuple[int, str]] = {}
    for style, curve in curves.items():
        if not curve:
            continue
        xs = np.array([point.steps for point in curve]) / (last or 1) * (2 * columns - 1)
        ys = (high - np.array([p.value for p in curve])) / (high - low or 1) * (4 * height - 1)
        dense = np.linspace(xs[0], xs[-1], 16 * columns)
        for x, y in zip(dense.round(), np.interp(dense, xs, ys).round(), strict=True):
            (row, down), (column, across) = divmod(int(y), 4), divmod(int(x), 2)
            dots, owner = cells.get((row, column), (0, style))
            cells[row, column] = (dots if owner == style else 0) | _DOTS[down][across], style
    text = Text(no_wrap=True)
    for row in range(height):
        label = rounded(high) if row == 0 else rounded(low) if row == height - 1 else ""
        text.append(f"{label:>{_LABEL}} {'|' if ascii_only else '│'}", "dim")
        for column in range(columns):
            dots, style = cells.get((row, column), (0, ""))
            text.append(" " if not dots else "*" if ascii_only else chr(0x2800 + dots), style)
        text.append("\n")
    text.append(f"{'':>{_LABEL + 2}}0{f'{last:,} {unit}':>{columns - 1}}", "dim")
    return text
