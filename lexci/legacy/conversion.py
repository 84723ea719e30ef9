"""A config in the making: its values, where each came from, and what became of the other keys."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from lexci.config import yaml_reader
from lexci.config.source import Source
from lexci.core.text import printable

Key = tuple[str, ...]

COMMAND = "\t$ "  # what follows it in a note gets one line, so that it can be copied

_WIDTH = 100


class Entry(NamedTuple):
    value: Any
    origins: list[Key]  # LExCI 2's keys, each with its section
    note: str  # empty where the meaning is the same


class Conversion:
    """Keys of LExCI 2 are given without their section, as `tau` or `model.fcnet_hiddens`."""

    def __init__(self, theirs: dict[Any, Any], agent: str, source: Source) -> None:
        self._theirs, self._agent, self._source = theirs, agent, source
        self._entries: dict[str, Entry] = {}
        self._dropped: dict[Key, str] = {}

    def put(self, key: str, value: Any, origins: str = "", note: str = "") -> None:
        stated = [path for name in origins.split() if (path := self._find(name))]
        self._entries[key] = Entry(value, stated, note)
        for path in stated:
            self._dropped.pop(path, None)

    def drop(self, names: str, reason: str) -> None:
        for name in names.split():
            if (path := self._find(name)) and path not in self._used():
                self._dropped[path] = reason

    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, entry in self._entries.items():
            section, _, name = key.rpartition(".")
            (data.setdefault(section, {}) if section else data)[name] = entry.value
        return data

    def source(self) -> Source:
        """For an error about one of our keys, the line of theirs that it came from."""
        places = {
            tuple(key.split(".")): self._source.locate(entry.origins[0])
            for key, entry in self._entries.items()
            if entry.origins
        }
        return Source(self._source.name, places)

    def losses(self) -> list[str]:
        """Each key that has not been put anywhere, grouped by the reason."""
        reasons: dict[str, list[Key]] = {}
        for path, reason in (self._dropped | dict(self._rest(self._theirs, ()))).items():
            reasons.setdefault(reason, []).append(path)
        return [f"{_listed(paths)}: {reason}" for reason, paths in reasons.items()]

    def report(self) -> str:
        changes, additions = [], []
        for key, (_, origins, note) in self._entries.items():
            if note and origins:
                changes.append(f"{_listed(origins)} -> {key}: {note}")
            elif note:
                additions.append(f"{key}: {note}")
        lists = {"Changed in meaning:": changes, "Added:": additions, "Dropped:": self.losses()}
        return "\n\n".join(
            "\n".join([title, *(line for item in items for line in _wrapped(item, "  ", "    "))])
            for title, items in lists.items()
        )

    def text(self, heading: str) -> str:
        lines = _comment(heading)
        for name, value in self.data().items():
            lines.append("")
            if name in self._entries:
                lines += self._lines(name, "")
                continue
            lines.append(f"{name}:")
            for key in value:
                lines += self._lines(f"{name}.{key}", "  ")
        lines += ["", "# Dropped:"]
        for loss in self.losses():
            lines += _comment(f"- {loss}", hang="  ")
        return "\n".join(lines) + "\n"

    def _lines(self, key: str, indent: str) -> list[str]:
        (value, origins, note), name = self._entries[key], key.rpartition(".")[2]
        if isinstance(value, list) and all(type(item) is int for item in value):
            text = f"{name}: {value}"
        else:
            text = yaml_reader.dump({name: value})
        origin = f"From {_listed(origins)}. " if origins else ""
        above = _comment(origin + note, indent) if note else []
        return above + [indent + line for line in text.splitlines()]

    def _find(self, name: str) -> Key | None:
        for section in ("master_config", self._agent):
            *outer, last = path = (section, *name.split("."))
            found = self._theirs
            for part in outer:
                found = found[part] if isinstance(found.get(part), dict) else {}
            if last in found:
                return path
        return None

    def _used(self) -> set[Key]:
        return {key for entry in self._entries.values() for key in entry.origins}

    def _rest(self, section: dict[Any, Any], path: Key) -> Iterator[tuple[Key, str]]:
        taken = {*self._dropped, *self._used()}
        for name, value in section.items():
            key = (*path, str(name))
            if key in taken:
                continue
            if isinstance(value, dict) and any(other[: len(key)] == key for other in taken):
                yield from self._rest(value, key)
            elif key[0] == self._agent:
                yield key, "No equivalent."
            else:
                yield key, "Unknown to lexci convert."


def _wrapped(text: str, indent: str = "", hang: str = "") -> list[str]:
    """Whatever `text` holds, no line of it can end a comment or steer a terminal."""
    text, _, command = text.partition(COMMAND)
    lines = textwrap.wrap(
        printable(text, len(text)),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hang,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [*lines, f"{indent}{hang}  {printable(command, len(command))}"] if command else lines


def _comment(text: str, indent: str = "", hang: str = "") -> list[str]:
    return [line for part in text.splitlines() for line in _wrapped(part, f"{indent}# ", hang)]


def _listed(keys: list[Key]) -> str:
    return ", ".join(".".join(key[1:] or key) for key in keys)
