"""A connected ECU as a driver: it writes characteristics, and polls or receives measurements."""

import math
from typing import NamedTuple

from lexci.core.errors import DataError
from lexci.targets.signals.quantity import Settings
from lexci.targets.signals.xcp.admission import admit
from lexci.targets.signals.xcp.daq import Acquisition
from lexci.targets.signals.xcp.link import Link
from lexci.targets.signals.xcp.protocol import Command
from lexci.targets.signals.xcp.session import RefusalError, Session
from lexci.targets.signals.xcp.variable import Variable
from lexci.targets.signals.xcp.wiring import Wiring

_OPENING_SECONDS = 1.0  # for each reply until the ECU is set up
_ECU_ACCESS, _XCP_ACCESS = 1, 2  # a page is switched for each of the two


class _Stretch(NamedTuple):
    """Neighbours in memory, which one request reads."""

    purpose: str
    first: Variable
    size: int
    offsets: dict[Variable, int]


class Ecu:
    """Only a newly admitted ECU is ever written to: a link that was lost is not mended."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, section = wiring, wiring.section
        self._segments = sorted({variable.segment for variable in wiring.written})
        self._heartbeat = wiring.phases.heartbeat and wiring.phases.heartbeat.key
        self._was_safe: bool | None = None
        self._page = section.page  # until the ECU has been switched to it
        seconds = max(section.stale_seconds, _OPENING_SECONDS)
        self._link = Link(f"the ECU at {section.address}", wiring.open_transport, seconds)
        try:
            self._session = session = Session(self._link)
            admit(session, wiring)
            if section.page is None:
                self._check_pages()
            self._pieces = {v: v.pieces(session.longest_download) for v in wiring.written}
            if wiring.events:
                lists = wiring.interface.static_lists
                self.inbox = Acquisition(wiring.phases, session, wiring.events, lists)
            self._stretches = _stretches([] if wiring.events else wiring.read, session)
        except BaseException:
            self.close()
            raise
        self._link.seconds = section.stale_seconds

    def read(self) -> Settings:
        values: dict[Variable, float] = {}
        for purpose, first, size, offsets in self._stretches:
            if size == first.size:
                data = self._bytes(first, purpose)
            else:
                data = self._session.upload(purpose, first.address, first.extension, size)
            values |= {v: v.decode(data[at : at + v.size]) for v, at in offsets.items()}
        return values

    def probe(self, variable: Variable) -> float:
        return variable.decode(self._bytes(variable, f"read {variable}"))

    def write(self, values: Settings) -> None:
        """When the plant enters or leaves its safe state, the values are also read back."""
        is_safe, failure = self._wiring.phases.is_safe(values), None
        written: dict[Variable, bytes] = {}
        was_safe, self._was_safe = self._was_safe, None  # after a failure, nothing is known
        self._switch_pages(_XCP_ACCESS)
        for variable, value in values.items():
            if failure and variable is self._heartbeat:
                break  # so that the ECU's watchdog does what lexci could not
            try:
                written[variable] = self._write(variable, value)
            except DataError as error:
                failure = failure or error
                if not is_safe or self._link.death:
                    break
        if failure and written:
            raise DataError(f"{failure}; of this write, it confirmed only {_listed(written)}")
        if failure:
            raise failure
        self._switch_pages(_ECU_ACCESS)  # only now, since the page may have held anything
        self._page = None
        if is_safe != was_safe:
            self._verify(written)
        self._was_safe = is_safe

    def close(self) -> None:
        self._link.close()

    def _write(self, variable: Variable, value: float) -> bytes:
        session, purpose = self._session, f"write {variable}"
        data = variable.encode(value, self._bytes(variable, purpose) if variable.mask else b"")
        for piece in self._pieces[variable]:
            address = variable.address + piece.start // session.granularity
            session.download(purpose, address, variable.extension, data[piece])
        return data

    def _bytes(self, variable: Variable, purpose: str) -> bytes:
        session, data = self._session, bytearray(variable.size)
        for piece in variable.pieces(session.longest_upload):
            address = variable.address + piece.start // session.granularity
            data[piece] = session.upload(
                purpose, address, variable.extension, piece.stop - piece.start
            )
        return bytes(data)

    def _verify(self, written: dict[Variable, bytes]) -> None:
        """Some ECUs acknowledge a write to flash, and drop it."""
        for variable, data in written.items():
            if variable is not self._heartbeat:  # which a watchdog may clear
                found, wanted = self.probe(variable), variable.decode(data)
                if not math.isclose(found, wanted):
                    raise DataError(
                        f"{self._link.ecu} has {variable} at {found:g} after {wanted:g} was "
                        "written; check that it is in RAM, and that nothing else sets it"
                    )

    def _check_pages(self) -> None:
        for segment in self._segments:
            try:
                running, written = (
                    self._session.ask(
                        "name its page", Command.GET_CAL_PAGE, "BB", of, segment, least=3
                    )[2]
                    for of in (_ECU_ACCESS, _XCP_ACCESS)
                )
            except RefusalError:  # it has no pages
                continue
            if running != written:
                raise DataError(
                    f"{self._link.ecu} runs on calibration page {running}, so writing to page "
                    f"{written} would have no effect; name its RAM page in target.xcp.page"
                )

    def _switch_pages(self, access: int) -> None:
        for segment in self._segments if self._page is not None else ():
            purpose = f"switch to page {self._page}"
            self._session.ask(purpose, Command.SET_CAL_PAGE, "BBB", access, segment, self._page)


def _stretches(variables: list[Variable], session: Session) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for variable in sorted(variables, key=lambda variable: (variable.extension, variable.address)):
        variable.pieces(session.longest_upload)  # raises if it cannot be read in one go
        first, size, offsets = variable, variable.size, {variable: 0}
        if stretches and (last := stretches[-1]).first.extension == variable.extension:
            at = (variable.address - last.first.address) * session.granularity
            if at <= last.size and (joined := max(last.size, at + size)) <= session.longest_upload:
                first, size, offsets = last.first, joined, stretches.pop().offsets | {variable: at}
        stretches.append(_Stretch(f"read {_listed(offsets)}", first, size, offsets))
    return stretches


def _listed(variables: dict[Variable, int] | dict[Variable, bytes]) -> str:
    return ", ".join(map(str, variables))
