"""The lines and rows of a CSV file, within the limits on their size."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TextIO

from lexci.core import limits

_SAMPLE_CHARACTERS = 2**14


def as_csv(rows: Iterable[Iterable[object]], delimiter: str = ",", end: str = "\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue().encode()


def lines_of(file: TextIO) -> Iterator[str]:
    """A line past the limit comes in pieces, and `rows_of` refuses the first of them."""
    return iter(partial(file.readline, limits.CSV_ROW_CHARACTERS + 1), "")


def likely_delimiters(lines: Iterable[str], candidates: str) -> list[str]:
    """The candidates, beginning with the one that makes the most regular table of the lines."""
    # Slow to load, and most processes read no table.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    sample = "".join(lines)[:_SAMPLE_CHARACTERS].replace("\0", "")  # its parser stops at these
    dialects = {candidate: SimpleDialect(candidate, '"', "") for candidate in candidates}
    scores = ConsistencyDetector().compute_consistency_scores(sample, list(dialects.values()))
    return sorted(candidates, key=lambda candidate: -(scores[dialects[candidate]].Q or 0))


def rows_of(
    lines: Iterable[str], delimiter: str, is_data: Callable[[list[str]], bool] = lambda _: False
) -> Iterator[list[str]]:
    """Raises `csv.Error` at a row past the limits, and where quotes join lines that are data."""
    held: list[str] = []  # this row's lines
    characters = 0

    def counted() -> Iterator[str]:
        nonlocal characters
        for line in lines:
            if (characters := characters + len(line)) > limits.CSV_ROW_CHARACTERS:
                problem = f"a row has more than {limits.CSV_ROW_CHARACTERS:,} characters"
                raise csv.Error(f"{problem}; are line breaks missing?")
            held.append(line)
            if len(held) > limits.CSV_ROW_LINES:
                problem = f"a row has more than {limits.CSV_ROW_LINES:,} lines"
                raise csv.Error(f"{problem}; is a closing quote missing?")
            yield line

    csv.field_size_limit(limits.CSV_ROW_CHARACTERS)
    for row in csv.reader(counted(), delimiter=delimiter, skipinitialspace=True):
        if len(row) > limits.CSV_COLUMNS:
            raise csv.Error(f"a row has more than {limits.CSV_COLUMNS:,} cells")
        if len(held) > 1:
            alone = csv.reader(
                held, delimiter=delimiter, skipinitialspace=True, quoting=csv.QUOTE_NONE
            )
            if (count := sum(is_data([cell.strip('"') for cell in each]) for each in alone)) > 1:
                raise csv.Error(f"a quote makes one row of {count:,} rows; close it or remove it")
        characters = 0
        held.clear()
        yield row
