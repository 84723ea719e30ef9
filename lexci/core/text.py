"""Words for messages, in which other people's text stays text."""

import difflib
import json
import re
import zlib
from collections.abc import Iterable
from typing import Any

from lexci.core import limits

_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]")


def printable(text: str, longest: int = limits.TEXT_CHARACTERS) -> str:
    """One line with no control characters, so that it cannot steer a terminal."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text[:longest])
    return line + "..." if len(text) > longest else line


def cell_text(text: str) -> str:
    """An apostrophe wherever a spreadsheet could begin a cell and see a formula."""
    return re.sub(r"""(^|;)(?=[\s"]*[-+=@])""", r"\1'", printable(text))


def file_name(text: str) -> str:
    """A single path component that differs for different texts, on any file system."""
    plain = re.sub(r"[^a-z0-9_-]", "_", text.lower())[: limits.NAME_CHARACTERS]
    if plain == text and plain and not _WINDOWS_DEVICES.fullmatch(plain):
        return plain
    return f"{plain}-{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the likely meaning of a mistyped word, or what is allowed."""
    known = list(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]}?"
    return f"choose from {', '.join(known[:30])}" if known else "there is nothing to choose from"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded(value: float, digits: int = 5, *, commas: bool = False) -> str:
    """To so many digits, except that a large number keeps all before its point."""
    is_large = 10**digits - 0.5 <= abs(value) < 1e12
    return format(value, "," * commas + (".0f" if is_large else f".{digits}g"))


def as_text(value: Any) -> str:
    """As it is written in a config."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def same_unit(one: str, other: str) -> bool:
    """A unit that is not stated fits any. Modelica's N.m is the same as N m and Nm."""
    plain = {"".join(c for c in unit if c not in " .*\N{MIDDLE DOT}") for unit in (one, other)}
    return len(plain - {""}) < 2


def name_and_unit(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.*\S)\s+\[(.*)\]", text.strip())
    return (match[1], match[2]) if match else (text.strip(), "")
