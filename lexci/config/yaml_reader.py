"""YAML as people write it: 1e-3 is a number, 010 is ten, and a repeated key is an error."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from lexci.core import limits
from lexci.core.errors import UsageError
from lexci.core.text import printable

Key = tuple[str, ...]

_TAG = "tag:yaml.org,2002:"
_INT = re.compile(r"[-+]?(?:[0-9][0-9_]{0,99}|0x[0-9a-fA-F]{1,99})$")
_FLOAT = re.compile(
    r"(?:[-+]?(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$"
)
_MANY_VALUES = f"more than {limits.YAML_NODES:,} values with aliases expanded; cut it"
TRUE_WORDS = ("true", "yes", "on")
FALSE_WORDS = ("false", "no", "off")


class _Loader(yaml.SafeLoader):
    """Composes nodes only. Its resolvers leave out YAML 1.1's octals, clock times and dates."""

    yaml_implicit_resolvers = {}
    depth = nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > limits.YAML_DEPTH:
            problem = f"nested more than {limits.YAML_DEPTH} deep; flatten it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        self.nodes += 1
        if self.nodes > limits.YAML_NODES:  # in a text that libyaml could not count
            raise yaml.MarkedYAMLError(problem=_MANY_VALUES, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes all text that either this reader or a YAML 1.1 one would take for something else."""

    def choose_scalar_style(self) -> Any:
        # Only double quotes bring every tab and line break back as it was.
        assert isinstance(self.event, yaml.ScalarEvent)
        return super().choose_scalar_style() if self.event.value.isprintable() else '"'

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind, _pattern in {
    "null": re.compile(r"(?:~|null|Null|NULL|)$"),
    "bool": re.compile(f"(?:{'|'.join(TRUE_WORDS + FALSE_WORDS)})$", re.IGNORECASE),
    "int": _INT,
    "float": _FLOAT,
    "merge": re.compile("<<$"),
}.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _kind, _pattern, None)

_SCALARS: dict[str, Callable[[str], Any]] = {
    "str": str,
    "null": lambda _: None,
    "bool": lambda text: (TRUE_WORDS + FALSE_WORDS).index(text.lower()) < len(TRUE_WORDS),
    "int": lambda text: int(text.replace("_", ""), 16 if "x" in text else 10),
    "float": lambda text: float(re.sub(r"_|\.(?=[iInN])", "", text)),
}


def dump(data: Any) -> str:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return text.replace("\xa0", r"\_")  # escaped, so that `parse` leaves it alone


def parse(text: str, place: Callable[[int], str]) -> tuple[Any, dict[Key, str]]:
    """The data, and where each key stands. `place` turns a line number into words."""
    # Text copied from a web page has no-break spaces. Tabs that trail a line or lead to a value
    # or a comment mean nothing, but PyYAML stops at them.
    lines = re.split(r"\r\n?|\n", text.replace("\xa0", " "))
    text = "\n".join(line.rstrip(" \t") for line in lines)
    text = re.sub(r"\t(?=#)|(?<=[:,])\t", " ", text).rstrip("\x1a")
    try:
        _refuse_many_values(text, place)
        loader = _Loader(text)
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        raise UsageError(f"{place(line)}: {_syntax_advice(error)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{place(line)}: a control character; save it as plain text") from None
    except (ValueError, OverflowError):
        raise UsageError(f"{place(1)}: an escape that is no character; use single quotes") from None
    builder = _Builder(place)
    return None if root is None else builder.build(root, ()), builder.places


def _refuse_many_values(text: str, place: Callable[[int], str]) -> None:
    """Counts with libyaml, since `_Loader` takes seconds for that. All else is left to it."""
    sizes: dict[str | None, int] = {}  # of what each anchor stands for
    opened: list[tuple[str | None, int]] = []  # the anchor and the count at each open collection
    count = 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = opened.pop()
                sizes[anchor] = count - before
            if isinstance(event, yaml.NodeEvent):
                count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if len(opened) > limits.YAML_DEPTH:
                return
            if count > limits.YAML_NODES:
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise UsageError(printable(f"{place(line)}: {_MANY_VALUES}"))
    except (yaml.YAMLError, ValueError, OverflowError):
        # `_Loader` words it better and accepts a little more, but a long text would keep it busy.
        if sum(map(text.count, ",:-?[{")) > limits.YAML_NODES // 4:
            raise


def _syntax_advice(error: yaml.MarkedYAMLError) -> str:
    problem = " ".join(filter(None, (error.context, error.problem)))
    if r"'\t'" in problem:
        return "a tab; indent with spaces"
    if "'`'" in problem:
        return "a backtick; remove any ``` lines that came with the text"
    if "escape" in problem:
        return f"{problem}; put text with backslashes in single quotes"
    if "undefined alias" in problem:
        return f"{problem}; put its &anchor further up, or quote text that starts with *"
    if "single document" in problem:
        return "a second document; remove this ---"
    if "flow" in problem and "got '['" in problem:
        return 'a [ inside a list or a mapping; put a name with a unit in quotes: "level [m]"'
    if "deep" in problem or problem == _MANY_VALUES:
        return problem
    start = error.context_mark
    since = f" from line {start.line + 1} on" if start and start.line else ""
    return f"{problem}; check the indentation, colons, quotes and brackets{since}"


class _Builder:
    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._nodes = self._characters = 0
        self.places: dict[Key, str] = {}

    def build(self, node: yaml.Node, path: Key, depth: int = 0) -> Any:
        self._count(node, depth)
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self._mapping(node, path, depth + 1)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self.build(n, (*path, str(i)), depth + 1) for i, n in enumerate(node.value)]
        if not isinstance(node, yaml.ScalarNode) or kind not in _SCALARS:
            raise self._error(node, f"the tag {node.tag} is not supported; write a plain value")
        try:
            node.value.encode()
            return _SCALARS[kind](node.value)
        except ValueError:
            raise self._error(node, f"{node.value!a:.60} is no valid {kind}") from None

    def _mapping(self, node: yaml.MappingNode, path: Key, depth: int) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for merge in (value for key, value in node.value if key.tag == _TAG + "merge"):
            for part in reversed(merge.value) if isinstance(merge, yaml.SequenceNode) else [merge]:
                if not isinstance(part, yaml.MappingNode):
                    raise self._error(part, "<< merges sections only")
                result.update(self.build(part, path, depth))
        lines: dict[Any, int] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be a plain word")
            kind = key_node.tag if key_node.tag == _TAG + "int" else _TAG + "str"
            key = self.build(yaml.ScalarNode(kind, key_node.value, key_node.start_mark), path)
            inner = (*path, str(key))
            if key in lines:
                again = f"repeated key {'.'.join(inner)}, first on line {lines[key]}; keep one"
                raise self._error(key_node, again)
            lines[key] = key_node.start_mark.line + 1
            if key_node.tag != _TAG + "merge":
                self.places[inner] = self._place(lines[key])
                result[key] = self.build(value, inner, depth)
        return result

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._nodes += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        for count, most, what in (
            (self._nodes, limits.YAML_NODES, "values"),
            (self._characters, limits.YAML_BYTES, "characters"),
            (depth, limits.YAML_DEPTH, "levels"),
        ):
            if count > most:
                raise self._error(node, f"more than {most:,} {what} with aliases expanded; cut it")

    def _error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(printable(f"{self._place(node.start_mark.line + 1)}: {message}"))
