"""Reads one message of a DBC file from its statements. A signal's flaw stays with that signal."""

import math
import re
from typing import Any

import cantools

from lexci.core.errors import DataError
from lexci.targets.signals.can.layout import Message, Place
from lexci.targets.signals.can.statements import MessageStatement, SignalStatement, Statements

EXTENDED = 1 << 31  # a DBC adds this to an extended id
LARGEST_ID, _LARGEST_STANDARD_ID = 2**29 - 1, 2**11 - 1
_LONGEST_MESSAGE = 1785  # bytes, by J1939's transport protocol
# What VFrameFormat means where the file gives its values no names.
_FORMATS = {"3": "J1939PG", "14": "StandardCAN_FD", "15": "ExtendedCAN_FD"}


class MessageReader:
    def __init__(self, file: str, statements: Statements, statement: MessageStatement) -> None:
        self._file, self._all, self._statement = file, statements, statement

    def read(self, configured_id: int | None) -> Message:
        message = self._message(configured_id)
        places = {signal: self._place(message, signal) for signal in self._statement.signals}
        message.places += places.values()
        for signal, place in places.items():
            if problem := self._set_multiplexer(signal, places):
                place.codec, place.flaw = None, self._flaw(signal.line, f"{place.name} {problem}")
        for place in message.places:
            if broken := next((m for m, _ in place.conditions if m.codec is None), None):
                place.codec, place.flaw = None, broken.flaw
                place.multiplexer, place.pages = broken.multiplexer, broken.pages
        return message

    def _flaw(self, line: int, problem: str) -> str:
        return f"{self._file} is flawed in line {line}: {problem}"

    def _message(self, configured_id: int | None) -> Message:
        statement, name = self._statement, self._all.message_name(self._statement)
        head = re.match(r"\s*:\s*(\d{1,4})\b", statement.text)
        if not (head and statement.id.isdecimal() and int(head[1]) <= _LONGEST_MESSAGE):
            raise DataError(self._flaw(statement.line, "write BO_ ID NAME: LENGTH SENDER"))
        length, stated = int(head[1]), int(statement.id)
        number = stated & ~EXTENDED if configured_id is None else configured_id
        if number > LARGEST_ID:
            problem = f"the id of {name}, 0x{number:X}, has more than 29 bits"
            raise DataError(self._flaw(statement.line, problem))
        is_extended = bool(stated & EXTENDED) or number > _LARGEST_STANDARD_ID
        form = self._all.attribute("VFrameFormat", statement.id)
        form = _FORMATS.get(form, form)
        is_j1939 = form == "J1939PG" or (
            self._all.attribute("ProtocolType").upper() == "J1939"
            and not self._all.stated("VFrameFormat", statement.id)
        )
        unsendable = ""
        if statement.stray_lines:
            unsendable = self._stray_flaw()
        elif is_extended and not stated & EXTENDED and configured_id is None:
            advice = f"if it is an extended one, write {number | EXTENDED}"
            unsendable = self._flaw(statement.line, f"the id of {name} is too large; {advice}")
        elif length > (8 if form == "J1939PG" else 64):
            unsendable = f"{name} has {length} bytes; lexci sends only what fits into one frame"
        is_fd = form.endswith("CAN_FD") or length > 8
        switch = self._all.attribute("CANFD_BRS", statement.id).lower()
        return Message(
            name,
            file=self._file,
            id=number,
            is_extended=is_extended,
            length=length,
            cycle=self._cycle(name),
            is_fd=is_fd,
            bitrate_switch=is_fd and switch not in ("0", "no", "off", "false"),
            is_j1939=is_j1939 and is_extended,
            has_configured_id=configured_id is not None,
            unsendable=unsendable,
        )

    def _stray_flaw(self) -> str:
        return self._flaw(self._statement.stray_lines[0], "it begins with neither BO_ nor SG_")

    def _cycle(self, name: str) -> float:
        text = self._all.attribute("GenMsgCycleTime", self._statement.id) or "0"
        try:
            milliseconds = float(text)
        except ValueError:
            milliseconds = math.nan
        if not 0 <= milliseconds < math.inf:
            raise DataError(f"{self._file} is flawed: {name} has the GenMsgCycleTime {text:.40}")
        return milliseconds / 1000

    def _place(self, message: Message, signal: SignalStatement) -> Place:
        subject = self._statement.id, signal.name
        place = Place(
            message,
            self._all.signal_name(self._statement, signal),
            start=self._all.attribute("GenSigStartValue", *subject),
            has_own_start=bool(self._all.stated("GenSigStartValue", *subject)),
        )
        try:
            self._set_codec(place, signal)
        except DataError as error:
            place.flaw = str(error)
        return place

    def _set_codec(self, place: Place, signal: SignalStatement) -> None:
        """A flaw that is found after the codec is set does not bar sending the start value."""
        subject, length = (self._statement.id, signal.name), place.message.length
        if signal.line > min(self._statement.stray_lines, default=math.inf):
            raise DataError(self._stray_flaw())
        source = f"BO_ 0 M: {length} X\nSG_ S {signal.text} X\n"
        if re.match(r"\s*:\s*(\d{6}|\d+\s*\|\s*\d{6})", signal.text):  # too large to lay out
            raise DataError(self._flaw(signal.line, f"{place.name} does not fit into a message"))
        codec = self._parsed(source, signal.line)
        place.bits = _bits(codec.signals[0])
        if max(place.bits) >= 8 * length:
            problem = f"{place.name} does not fit into {length} bytes"
            raise DataError(self._flaw(signal.line, problem))
        if typed := self._all.additions["SIG_VALTYPE_"].get(subject):
            source += f"SIG_VALTYPE_ 0 S {typed.text};\n"
            codec = self._parsed(source, typed.line)
            if codec.signals[0].is_float and len(place.bits) not in (16, 32, 64):
                raise DataError(self._flaw(typed.line, f"no float has {len(place.bits)} bits"))
        elif len(place.bits) in (32, 64) and (line := self._stray_type(signal)):
            problem = f"it names no signal, but may mean that {place.name} is a float"
            raise DataError(self._flaw(line, problem))
        place.codec = codec
        if not place.signal.scale:
            raise DataError(self._flaw(signal.line, f"{place.name} has the factor 0"))
        if names := self._all.additions["VAL_"].get(subject):
            place.codec = self._parsed(f"{source}VAL_ 0 S {names.text};\n", names.line)

    def _parsed(self, source: str, line: int) -> Any:
        database = cantools.database.Database(strict=False)
        try:
            database.add_dbc_string(source)
        except Exception as error:  # the parser passes on whatever a bad number raises
            at = re.search(r'>>!<<\s*("?[^\s;"]{1,20})', str(error))
            problem = f"cannot be read from {at[1]} on" if at else "has an unusable number"
            raise DataError(f"{self._file} is no usable DBC file: line {line} {problem}") from None
        return database.messages[0]

    def _stray_type(self, signal: SignalStatement) -> int | None:
        """The line of a SIG_VALTYPE_ that misses this signal by its id or by its name."""
        for (number, name), typed in self._all.additions["SIG_VALTYPE_"].items():
            if number == self._statement.id or name == signal.name:
                named = (s for m in self._all.messages if m.id == number for s in m.signals)
                if not any(other.name == name for other in named):
                    return typed.line
        return None

    def _set_multiplexer(
        self, signal: SignalStatement, places: dict[SignalStatement, Place]
    ) -> str:
        """Returns what is wrong, if anything. Some files mark a multiplexer m instead of M."""
        if not (mark := re.fullmatch(r"(?:m(\d*))?M?", signal.mark)):
            return f"is marked {signal.mark}, not M or m with a number"
        if stated := self._all.additions["SG_MUL_VAL_"].get((self._statement.id, signal.name)):
            if not (match := re.fullmatch(r"\s*(\w+)((?:[\s,]+\d+\s*-\s*\d+)+)", stated.text)):
                return f"has pages in line {stated.line} that cannot be read"
            spans = re.findall(r"(\d+)\s*-\s*(\d+)", match[2])
            found = [other for other in places if other.name == match[1]]
        elif mark[1]:
            spans = [(mark[1], mark[1])]
            found = [s for s in places if s is not signal and re.fullmatch(r"m|.*M", s.mark)]
        else:
            return ""
        if len(found) != 1:
            advice = "name it in an SG_MUL_VAL_" if found else "mark it with M"
            return f"is on a page, but its multiplexer is not known; {advice}"
        place, multiplexer = places[signal], places[found[0]]
        if place is multiplexer or place in dict(multiplexer.conditions):
            return "is its own multiplexer"
        pages = [range(int(first), int(last) + 1) for first, last in spans]
        if not all(pages):
            return "has a range of pages that ends before it begins"
        place.multiplexer = multiplexer
        place.pages = tuple(sorted(pages, key=lambda span: span.start))
        return ""


def _bits(signal: Any) -> frozenset[int]:
    if signal.byte_order == "little_endian":
        return frozenset(range(signal.start, signal.start + signal.length))
    first = signal.start ^ 7  # as the bits go over the wire, each byte's highest first
    return frozenset(bit ^ 7 for bit in range(first, first + signal.length))
