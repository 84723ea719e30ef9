"""A DBC file: its signals by name. A message is read when one of its signals is asked for."""

from collections.abc import Mapping
from pathlib import Path

from lexci.core.decoding import decode
from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.signals.can.layout import Message, Place
from lexci.targets.signals.can.messages import EXTENDED, MessageReader
from lexci.targets.signals.can.statements import MessageStatement, Statements

_UNASSIGNED = "VECTOR__INDEPENDENT_SIG_MSG"  # holds the signals that are in no message


class Database:
    def __init__(self, path: Path, encoding: str | None, ids: Mapping[str, int]) -> None:
        """`ids` replaces the file's ids of some messages, by their names."""
        self._name, self._ids = path.name, ids
        try:
            text = decode(path.read_bytes(), encoding)
        except OSError as error:
            raise DataError(f"{path}: {error.strerror}; paths start at the config") from None
        statements = self._statements = Statements(text)
        self._read: dict[MessageStatement, Message] = {}
        self._signals: dict[str, list[tuple[MessageStatement, int]]] = {}
        self.message_names = {
            m: statements.message_name(m) for m in statements.messages if m.name != _UNASSIGNED
        }
        for message, message_name in self.message_names.items():
            for index, signal in enumerate(message.signals):
                name = statements.signal_name(message, signal)
                for key in (name, f"{message_name}.{name}"):
                    self._signals.setdefault(key, []).append((message, index))
        if not self._signals:
            raise DataError(f"{path} is no usable DBC file: it has no BO_ line with an SG_ line")

    @property
    def ids(self) -> set[int]:
        """Of all messages."""
        return {
            self._ids.get(name, int(message.id) & ~EXTENDED)
            for message, name in self.message_names.items()
            if message.id.isdecimal()
        }

    def place(self, name: str) -> Place:
        if name not in self._signals:
            advice = suggestion(
                name, (key for key in self._signals if ("." in key) == ("." in name))
            )
            raise DataError(f"{self._name} has no signal {name}; {advice}")
        (statement, index), *others = found = self._signals[name]
        if others:
            options = list(dict.fromkeys(f"{self.message_names[m]}.{name}" for m, _ in found))
            if len(options) > 1:
                raise DataError(f"{name} is in several messages; write {' or '.join(options[:5])}")
            lines = " and ".join(str(message.signals[i].line) for message, i in found[:2])
            raise DataError(f"{self._name} is flawed: lines {lines} both define {name}")
        if statement not in self._read:
            reader = MessageReader(self._name, self._statements, statement)
            self._read[statement] = reader.read(self._ids.get(self.message_names[statement]))
        place = self._read[statement].places[index]
        if place.flaw:
            raise DataError(place.flaw)
        return place
