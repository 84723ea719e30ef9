"""Reads a COMPU_METHOD as a conversion."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lexci.targets.signals.xcp.a2l.blocks import Block
from lexci.targets.signals.xcp.a2l.formula import FormulaError, parse_formula
from lexci.targets.signals.xcp.conversion import IDENTITY, Conversion, linear, quotient

# Finds the block of a name, among these kinds, to which the first block refers.
Finder = Callable[[Block, str, tuple[str, ...]], Block]

_INVERSE_SLACK = 1e-3  # its constants are often rounded
_VERBAL = ("COMPU_VTAB", "COMPU_VTAB_RANGE")


def read_method(method: Block, find: Finder) -> Conversion:
    def referred(keyword: str, *kinds: str) -> Block:
        return find(method, method.text(keyword), kinds)

    match kind := method.text(2):
        case "IDENTICAL":
            conversion = IDENTITY
        case "LINEAR":
            conversion = linear(*(method.number("COEFFS_LINEAR", index) for index in range(2)))
        case "RAT_FUNC":
            conversion = _rational(method)
        case "FORM":
            conversion = _formula(method)
        case "TAB_INTP" | "TAB_NOINTP":
            conversion = _table(referred("COMPU_TAB_REF", "COMPU_TAB"), kind == "TAB_INTP")
        case "TAB_VERB":
            rows = _texts(referred("COMPU_TAB_REF", *_VERBAL))
            conversion = replace(IDENTITY, choices={text: low for low, _, text in reversed(rows)})
        case _:
            raise method.flaw(f"has the unknown type {kind:.40}")
    if method.has("STATUS_STRING_REF"):
        conversion = replace(conversion, statuses=_texts(referred("STATUS_STRING_REF", *_VERBAL)))
    unit = referred("REF_UNIT", "UNIT").text(2) if method.has("REF_UNIT") else method.text(4)
    return replace(conversion, unit=unit)


def _rational(method: Block) -> Conversion:
    """Unlike all others, it gives the raw value: (a p² + b p + c) / (d p² + e p + f)."""
    a, b, c, d, e, f = (method.number("COEFFS", index) for index in range(6))
    if a or d or b * f == c * e:
        raise method.flaw("is quadratic or constant, so a raw value has no single physical one")
    if not e:
        return linear(f / b, -c / b)
    return Conversion(
        lambda raw: quotient(f * raw - c, b - e * raw),
        lambda value: quotient(b * value + c, e * value + f),
    )


def _formula(method: Block) -> Conversion:
    if (formula := method.first("FORMULA")) is None:
        raise method.flaw("has no FORMULA")
    try:
        forth = parse_formula(formula.text(0))
        if not formula.has("FORMULA_INV"):
            return Conversion(forth, None)
        back = parse_formula(formula.text("FORMULA_INV"))
    except FormulaError as error:
        raise method.flaw(f"has a formula that lexci cannot read: {error}") from None

    def to_raw(value: float) -> float:
        """People write the inverse by hand, so it counts only where it is one."""
        again, is_close = forth(raw := back(value)), partial(math.isclose, rel_tol=_INVERSE_SLACK)
        return raw if is_close(again, value) or is_close(back(again), raw) else math.nan

    return Conversion(forth, to_raw)


def _table(table: Block, is_interpolated: bool) -> Conversion:
    count = table.whole(3)
    pairs = sorted((table.number(4 + 2 * i), table.number(5 + 2 * i)) for i in range(count))
    if not pairs:
        raise table.flaw("is empty")
    has_default = table.has("DEFAULT_VALUE_NUMERIC")
    default = table.number("DEFAULT_VALUE_NUMERIC") if has_default else math.nan
    raws, values = np.array(pairs, float).T
    listed, steps, order = dict(pairs), np.diff(values), np.argsort(values)

    def to_physical(raw: float) -> float:
        if is_interpolated:
            return float(np.interp(raw, raws, values, default, default))
        return listed.get(raw, default)

    def to_raw(value: float) -> float:
        if is_interpolated or not values.min() <= value <= values.max():
            return float(np.interp(value, values[order], raws[order], math.nan, math.nan))
        return float(raws[np.abs(values - value).argmin()])

    has_way_back = not is_interpolated or (steps > 0).all() or (steps < 0).all()
    return Conversion(to_physical, to_raw if has_way_back else None)


def _texts(table: Block) -> tuple[tuple[float, float, str], ...]:
    """Each row's lowest and highest raw value, and its text."""
    if table.kind == "COMPU_VTAB":
        rows = range(4, 4 + 2 * table.whole(3), 2)
        return tuple((table.number(i), table.number(i), table.text(i + 1)) for i in rows)
    rows = range(3, 3 + 3 * table.whole(2), 3)
    return tuple((table.number(i), table.number(i + 1), table.text(i + 2)) for i in rows)
