"""Commands that the user can copy into this system's shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def with_comment(command: str, comment: str) -> list[str]:
    """The lines. cmd.exe would take a comment after the command for arguments."""
    return [f"{comment}:", command] if sys.platform == "win32" else [f"{command}  # {comment}"]


def _quote_for_windows(word: str) -> str:
    """For cmd.exe, and then for the C runtime, which splits the line into arguments."""
    if re.fullmatch(r"[\w+=:./\\~-]+", word):
        return word
    # Backslashes count only before a quote. A quote beside each % keeps cmd.exe from seeing %NAME%.
    word = re.sub(r'(\\*)("|%|\Z)', r"\1\1\2", word)
    return '"' + word.replace('"', '""').replace("%", '"%"') + '"'
