"""Tables as lines of text."""

from collections.abc import Iterator, Sequence


def aligned(table: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """So many columns stand flush left, and the others flush right. One cell alone is a heading."""
    rows = [row for row in table if len(row) > 1]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in table:
        cells = enumerate(zip(row, widths, strict=False))
        yield "  ".join(c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in cells).rstrip()
