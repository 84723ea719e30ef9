"""Turns the bytes of a user's file into text."""

import io
import json
import logging
import re
from pathlib import Path
from typing import TextIO

_SAMPLE_BYTES = 2**16
_WHOLE_CHARACTERS = re.compile(rb"(?:(?:..)*[\0-\x7f]{2})?", re.DOTALL)

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of an empty file


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text in `encoding`, or else in UTF-8, UTF-16 or Windows-1252. A BOM goes before all."""
    start, encoding = _start_and_encoding(data, encoding)
    return data[start:].decode(encoding, "replace")


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """`decode` for a file of any size. Its beginning decides, and line endings stay as they are."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    may_be_cut = len(sample) == _SAMPLE_BYTES or b"\0" in sample  # as a logger leaves UTF-16
    if may_be_cut and (whole := _WHOLE_CHARACTERS.match(sample)):
        sample = whole[0]
    start, encoding = _start_and_encoding(sample, encoding)
    content = path.open("rb")
    content.seek(start)
    return io.TextIOWrapper(content, encoding, "backslashreplace", newline="")


def _start_and_encoding(data: bytes, encoding: str | None) -> tuple[int, str]:
    """The text starts after any BOM."""
    from bs4.dammit import UnicodeDammit  # slow to load, and most processes read no text

    # It takes the first that fits. Latin-1 fits all, so it never comes to guess from statistics.
    likely = encoding or json.detect_encoding(data)
    decoded = UnicodeDammit(data, user_encodings=[likely, "latin-1"])
    found = decoded.original_encoding or likely
    # Windows-1252 is Latin-1 with signs in place of control characters.
    start = len(data) - len(decoded.markup)
    return start, (encoding or "cp1252") if found == "latin-1" else found
