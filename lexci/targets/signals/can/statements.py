"""Sorts the statements of a DBC file by the message and the signal that they are about.

cantools takes a file whole or not at all, and vehicles' files are seldom flawless. Sorted like
this, only the statements about the messages in use have to be right.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

STRING = r'"(?:\\"|[^"])*"'
_ONE_LINE_STRING = r'"(?:\\"|[^"\n])*"'
_KEYWORD = r"(?:VERSION|VAL_|(?:NS|BS|BU|BO|SG|CM|BA|VAL|SIG|EV|ENVVAR|SGTYPE|CAT)_(?:[A-Z_]*_)?)"
_PIECES = re.compile(
    # A comment may hold lines that look like statements. One with a stray quote hides none.
    rf'(?P<comment>\bCM_\b[^";\n]*\s*{STRING}(?=[ \t]*(?:;|$))|//.*)'
    rf"|{_ONE_LINE_STRING}|(?P<end>;|^(?=[ \t]*{_KEYWORD}\b))",
    re.MULTILINE,
)
_SIGNAL = re.compile(rf'SG_\s+(\w+)(?:\s+(\w+)(?=\s*:))?([^"]*(?:{STRING})?)(.*)', re.DOTALL)
_ATTRIBUTE = re.compile(
    r'(BA_|BA_DEF_DEF_)\s*"(\w+)"\s*(?:BO_\s+(\w+)|SG_\s+(\w+)\s+(\w+))?(.*)', re.DOTALL
)
_ENUM = re.compile(r'BA_DEF_\s*(?:\w+\s*)?"(\w+)"\s*ENUM(.*)', re.DOTALL)
_ADDITION = re.compile(r"(VAL_|SIG_VALTYPE_|SG_MUL_VAL_)\s+(\w+)\s+(\w+)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    line: int
    text: str  # what follows the keyword and the names


@dataclass(frozen=True)
class SignalStatement(Statement):
    name: str
    mark: str  # M for a multiplexer, m3 on its page 3


@dataclass(frozen=True, eq=False)
class MessageStatement(Statement):
    id: str
    name: str
    signals: list[SignalStatement] = field(default_factory=list)
    # Of text among the signals that may be a misspelt signal, or the start of another message.
    stray_lines: list[int] = field(default_factory=list)


class Statements:
    """A subject is `()` for the file, `(id,)` for a message and `(id, name)` for a signal."""

    def __init__(self, text: str) -> None:
        self.messages: list[MessageStatement] = []
        # By keyword and subject: value tables, floating-point types and pages.
        self.additions: dict[str, dict[tuple[str, str], Statement]] = defaultdict(dict)
        self._attributes: dict[tuple[str, ...], str] = {}
        self._defaults: dict[str, str] = {}
        self._enums: dict[str, list[str]] = {}
        for (line_before, before), (line, statement) in pairwise([(0, ""), *_split(text)]):
            if self.messages and _SIGNAL.match(statement) and not re.match(_KEYWORD, before):
                self._note_stray(line_before, before, before)
            self._add(line, statement)

    def stated(self, attribute: str, *subject: str) -> str:
        """The subject's own value, or nothing."""
        return self._label(attribute, self._attributes.get((attribute, *subject), ""))

    def attribute(self, attribute: str, *subject: str) -> str:
        """The subject's own value, or else the default, or nothing."""
        default = self._label(attribute, self._defaults.get(attribute, ""))
        return self.stated(attribute, *subject) or default

    def message_name(self, message: MessageStatement) -> str:
        return self.stated("SystemMessageLongSymbol", message.id) or message.name

    def signal_name(self, message: MessageStatement, signal: SignalStatement) -> str:
        return self.stated("SystemSignalLongSymbol", message.id, signal.name) or signal.name

    def _label(self, attribute: str, value: str) -> str:
        labels = self._enums.get(attribute, [])
        return (
            labels[int(value)] if value.isdecimal() and int(value) < len(labels) else _bare(value)
        )

    def _add(self, line: int, text: str) -> None:
        if match := re.match(r"BO_\s+(\w*)\s*(\w*)(.*)", text, re.DOTALL):
            self.messages.append(MessageStatement(line, match[3], match[1], match[2]))
            self._note_stray(line, match[3].partition(":")[2], text)
        elif self.messages and (match := _SIGNAL.match(text)):
            signal = SignalStatement(line, match[3], match[1], match[2] or "")
            self.messages[-1].signals.append(signal)
            self._note_stray(line, match[4], text)
        elif match := _ATTRIBUTE.match(text):
            keyword, attribute, *subject, value = match.groups()
            if keyword == "BA_":
                self._attributes[attribute, *filter(None, subject)] = value.strip()
            else:
                self._defaults[attribute] = value.strip()
        elif match := _ENUM.match(text):
            self._enums[match[1]] = [_bare(label) for label in re.findall(STRING, match[2])]
        elif match := _ADDITION.match(text):
            self.additions[match[1]][match[2], match[3]] = Statement(line, match[4])

    def _note_stray(self, line: int, rest: str, text: str) -> None:
        if re.search(r":\s*\d", rest):
            self.messages[-1].stray_lines.append(line + text[: text.rindex(":")].count("\n"))


def _bare(value: str) -> str:
    return value.removeprefix('"').removesuffix('"')


def _split(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with the number of its first line, and without comments or a semicolon."""
    text = re.sub(r"\r\n?", "\n", text) + "\n;"
    line, position, statement = 1, 0, ""
    for piece in _PIECES.finditer(text):
        statement += text[position : piece.start()]
        position = piece.end()
        if piece.lastgroup == "end":
            if words := statement.lstrip():
                yield line + statement.count("\n") - words.count("\n"), words.rstrip()
            line, statement = line + statement.count("\n"), ""
        else:
            statement += "\n" * piece[0].count("\n") if piece.lastgroup else piece[0]
