"""The syntax of an A2L file: nested blocks of words, with comments and includes.

Files of 100 MB are common. So the first pass finds only the blocks, and a block's words are split
when they are asked for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lexci.core.decoding import decode
from lexci.core.errors import DataError

_STRING = r'"(?:[^"\\]++|\\.|"")*+"'
_COMMENT = r"/\*.*?\*/|//[^\r\n]*+"
_WORD = r'(?:[^\s"/]++|/(?![*/]))++'
_GAP = rf"(?:\s++|{_COMMENT})*+"
_WORDS = re.compile(rf"{_COMMENT}|({_STRING}|{_WORD})", re.DOTALL)
_FIRST_WORD = re.compile(rf"{_GAP}({_WORD})", re.DOTALL)
_UP_TO_DIRECTIVE = re.compile(
    rf'((?:[^"/]++|{_STRING}|{_COMMENT}|/(?!\*|(?i:begin|end|include)\b))*+)'
    rf'(?:/(?i:(begin|end)\b{_GAP}(\w*)|include{_GAP}("[^"]*"|\S*)))?',
    re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(["'\\])|"(")""")


@dataclass(frozen=True)
class _Source:
    name: str
    text: str

    def place(self, position: int) -> str:
        before = self.text[:position]
        return f"{self.name}:{1 + max(before.count(chr(10)), before.count(chr(13)))}"


class Block:
    """What stands between `/begin KIND` and `/end KIND`."""

    __slots__ = ("_position", "_source", "_text", "_words", "blocks", "kind")

    def __init__(self, kind: str, source: _Source, position: int) -> None:
        self.kind, self._source, self._position = kind, source, position
        self.blocks: list[Block] = []
        self._text = ""
        self._words: list[str] | None = None

    @property
    def place(self) -> str:
        """Its file and line."""
        return self._source.place(self._position)

    @property
    def name(self) -> str:
        first = _FIRST_WORD.match(self._text)
        return first[1] if first else ""

    @property
    def words(self) -> list[str]:
        """Those outside its inner blocks. A string keeps its quotes, so it is never a keyword."""
        if self._words is None:
            self._words = [word for word in _WORDS.findall(self._text) if word]
        return self._words

    def add(self, text: str) -> None:
        if text and not text.isspace():
            self._text += f"{text}\n"

    def all(self, kind: str) -> list["Block"]:
        return [block for block in self.blocks if block.kind == kind]

    def first(self, kind: str) -> "Block | None":
        return next(iter(self.all(kind)), None)

    def has(self, keyword: str) -> bool:
        return keyword in self.words or self.first(keyword) is not None

    def text(self, at: int | str, skip: int = 0) -> str:
        """The word at that position, or after that keyword. A string loses its quotes."""
        if isinstance(at, str) and not self.has(at):
            raise self.flaw(f"has no {at}")
        index = skip + (at if isinstance(at, int) else self.words.index(at) + 1)
        if index >= len(self.words):
            raise self.flaw("ends too early")
        word = self.words[index]
        return _ESCAPE.sub(lambda m: m[1] or m[2], word[1:-1]) if word[0] == '"' else word

    def number(self, at: int | str, skip: int = 0) -> float:
        word = self.text(at, skip)
        if (number := parse_number(word)) is None:
            raise self.flaw(f"has {word:.40} in place of a number")
        return number

    def whole(self, at: int | str, skip: int = 0) -> int:
        if (number := self.number(at, skip)) % 1:
            raise self.flaw(f"has {number:g} in place of a whole number")
        return int(number)

    def after_each(self, keyword: str) -> Iterator[int]:
        """The position after each of its occurrences."""
        return (index + 1 for index, word in enumerate(self.words) if word == keyword)

    def flaw(self, problem: str) -> DataError:
        return DataError(f"{self.place}: {f'{self.kind} {self.name}'.strip()} {problem}")


def parse_number(word: str) -> float | None:
    """Whole numbers stay exact."""
    if re.fullmatch(r"[-+]?0[xX][0-9a-fA-F]{1,16}", word):
        return int(word, 16)
    if re.fullmatch(r"[-+]?[0-9]{1,20}", word):
        return int(word)
    return float(word) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word) else None


def read_blocks(path: Path, encoding: str | None) -> Block:
    """A block without a kind, which holds the whole file."""
    nesting = [Block("", _Source(path.name, ""), 0)]
    try:
        _read(path, encoding, nesting, ())
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}; paths start at the config") from None
    if len(nesting) > 1:
        raise nesting[-1].flaw("has no /end; is the file cut off?")
    return nesting[0]


def _read(path: Path, encoding: str | None, nesting: list[Block], above: tuple[Path, ...]) -> None:
    source = _Source(path.name, decode(path.read_bytes(), encoding))
    for match in _UP_TO_DIRECTIVE.finditer(source.text):
        text, directive, kind, included = match.groups()
        inner, position = nesting[-1], match.end(1)
        inner.add(text)
        if included is not None:
            other = path.parent / re.sub(r"\\+", "/", included.strip('"'))
            if inner.kind == "A2ML" or other.suffix.lower() == ".aml":
                continue  # it holds only the grammar of IF_DATA, and is often not passed on
            if other.resolve() in above:
                raise DataError(f"{source.place(position)}: {other.name} includes itself")
            if not other.is_file():
                raise DataError(f"{source.place(position)}: it includes {other}, which is missing")
            _read(other, encoding, nesting, (*above, other.resolve()))
        elif directive is None:
            if position < len(source.text):
                raise DataError(f"{source.place(position)}: a string or a comment has no end")
        elif directive.lower() == "begin":
            nesting.append(Block(kind, source, position))
            inner.blocks.append(nesting[-1])
        elif len(nesting) > 1 and kind == inner.kind:
            nesting.pop()
        else:
            opened = f"{inner.kind} from {inner.place}" if len(nesting) > 1 else "no block"
            raise DataError(f"{source.place(position)}: /end {kind} comes while {opened} is open")
