"""Numbers and truth values as spreadsheets and loggers spell them."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from lexci.core.arrays import Array

_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "y", "t", "wahr", "ja", "vrai"), 1.0),
    **dict.fromkeys(("false", "no", "off", "n", "f", "falsch", "nein", "faux"), 0.0),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none"), math.nan),
}
_NUMBER = re.compile(r"[-+]?[.,]*\d[\d.,]*([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal mark, or one for thousands
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f\u2019])\d{3}(?:\1\d{3})*(?:([.,])\d*)?")


class CellError(ValueError):
    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(f"{cell.strip()!r:.60} {problem}")
        self.cell = cell


def is_value(cell: str) -> bool:
    """Rather than a unit or other text. A bare 1 is the unit of a ratio too."""
    text = cell.strip()
    return text.lower() in ("true", "false") or (text != "1" and bool(_NUMBER.fullmatch(text)))


class Spelling:
    """Reads the numbers of one file, which has one decimal mark."""

    def __init__(self, stated: str | None, likely: str | None) -> None:
        self._mark, self._stated, self._likely = stated, stated is not None, likely

    def learn(self, columns: Iterable[Sequence[str]]) -> None:
        """Take the decimal mark from the first cell that can be read in only one way."""
        if self._mark is not None:
            return
        marked = (cells for cells in columns if re.search("[.,]", "".join(cells)))
        for text in (cell.strip() for cells in marked for cell in cells):
            last = max(text.rfind("."), text.rfind(","))
            if last < 0 or _EITHER.fullmatch(text):
                continue
            if text.count(text[last]) == 1 and _NUMBER.fullmatch(text):
                self._mark = text[last]
                return

    def numbers(self, cells: Sequence[str]) -> Array:
        plain: Sequence[str] | None = cells
        if (self._mark or self._likely) != ".":
            text = "\0".join(cells)
            if "." in text:
                plain = None
            elif self._mark == ",":
                plain = text.replace(",", ".").split("\0")
        if plain is not None and len(plain) == len(cells):
            with suppress(ValueError):
                return np.fromiter(map(float, plain), np.float64, len(cells))
        known = {cell: self._number(cell) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))

    def exact(self, cells: Sequence[str]) -> Array:
        """Integers too large for a float64 come as Python's own."""
        values = self.numbers(cells)
        if len(large := np.flatnonzero(np.abs(values) >= 2**53)):
            values = values.astype(object)
            for row in large.tolist():
                with suppress(ValueError):
                    values[row] = int(cells[row])
        return values

    def _number(self, cell: str) -> float:
        text = cell.strip().lstrip("'").replace("\u2212", "-")
        if (word := _WORDS.get(text.lower())) is not None:
            return word
        mark = self._mark or self._likely
        if _EITHER.fullmatch(text) and text[-4] != mark and not self._stated:
            raise CellError(
                cell,
                "may have a decimal mark or one for thousands; "
                "state the file's in the map, as decimal: ',' or decimal: '.'",
            )
        grouped = _GROUPED.fullmatch(text)
        if grouped and grouped[1] != mark and grouped[2] != grouped[1]:
            text, mark = text.replace(grouped[1], ""), mark or grouped[2]
        if mark and (other := "," if mark == "." else ".") in text and _NUMBER.fullmatch(text):
            raise CellError(cell, f"has a '{other}', but the file's decimal mark is '{mark}'")
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise CellError(cell, "is no number") from None
