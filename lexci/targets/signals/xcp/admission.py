"""What must hold of a newly connected ECU before lexci writes to it."""

from lexci.core.errors import DataError, describe
from lexci.targets.signals.xcp.protocol import Command, Resource
from lexci.targets.signals.xcp.session import Session
from lexci.targets.signals.xcp.wiring import Wiring

_ID_TEXT, _ID_FILE_NAME, _ID_EPK = 0, 1, 5  # kinds of GET_ID
_LONGEST_KEY = 255


def admit(session: Session, wiring: Wiring) -> None:
    """Raises unless it is the ECU of the A2L file, and offers what the config needs."""
    needed = [Resource.CALIBRATION, *([Resource.DAQ] if wiring.events else [])]
    for resource in needed:
        if not session.resources & resource:
            raise DataError(f"{session.ecu} does not offer {resource.name} over XCP")
        if _is_locked(session, resource):  # which may keep even its EPK from being read
            _unlock(session, wiring, resource)
    stated, file = wiring.interface, wiring.description.name
    if session.granularity != stated.granularity:
        raise DataError(
            f"{session.ecu} has {session.granularity} bytes at each address, "
            f"but {file} is for {stated.granularity}; correct its ADDRESS_GRANULARITY"
        )
    if session.is_big_endian and not wiring.description.has_byte_order:
        raise DataError(f"{session.ecu} is big-endian; give {file} the BYTE_ORDER MSB_FIRST")
    if wiring.epk:
        _check_epk(session, wiring)
    else:
        _check_name(session, wiring)


def _is_locked(session: Session, resource: Resource) -> bool:
    return bool(session.ask("give its status", Command.GET_STATUS, least=2)[1] & resource)


def _unlock(session: Session, wiring: Wiring, resource: Resource) -> None:
    if (key_of := wiring.key_of) is None:
        advice = "give a function for its seed and key in target.xcp.unlock"
        raise DataError(f"{session.ecu} has locked {resource.name}; {advice}")

    def checked_key(number: int, seed: bytes) -> bytes:
        try:
            key = key_of(number, seed)
        except Exception as error:
            raise DataError(f"target.xcp.unlock failed: {describe(error)}") from None
        if not (isinstance(key, bytes | bytearray) and 0 < len(key) <= _LONGEST_KEY):
            raise DataError(f"target.xcp.unlock must return 1 to {_LONGEST_KEY} bytes")
        return bytes(key)

    session.unlock(resource, checked_key)
    if _is_locked(session, resource):
        raise DataError(f"{session.ecu} keeps {resource.name} locked; check target.xcp.unlock")


def _check_epk(session: Session, wiring: Wiring) -> None:
    assert wiring.epk
    text, address, extension = wiring.epk
    found, file = session.identification(_ID_EPK), wiring.description.name
    if address is not None:
        stored = session.text_at("give its EPK", address, extension, len(text.encode()))
        # Memory does not say where the text ends, so only GET_ID can tell 1.10 from 1.1.
        found = found if found.startswith(stored) else stored
    elif not found:
        raise DataError(f"{session.ecu} does not report its EPK, and {file} has no ADDR_EPK")
    if found != text.encode():
        raise DataError(
            f'{session.ecu} has the EPK "{_shown(found)}", but {file} is for "{text}", so lexci '
            "writes nothing to it; use the A2L file of the software that it runs"
        )


def _check_name(session: Session, wiring: Wiring) -> None:
    wanted, file = wiring.section.identifier, wiring.description.name
    names = [
        _shown(name) for kind in (_ID_FILE_NAME, _ID_TEXT) if (name := session.identification(kind))
    ]
    if wanted in names:
        return
    if not names:
        problem = f"{file} has no EPK, and {session.ecu} reports no name"
        advice = "add EPK and ADDR_EPK to the file's MOD_PAR"
    elif wanted is None:
        problem = f"{file} has no EPK to check {session.ecu} against"
        advice = f'if the file is from its present build, set target.xcp.identifier: "{names[0]}"'
    else:
        problem, advice = f'{session.ecu} is "{names[0]}", not "{wanted}"', "check its software"
    raise DataError(f"{problem}, so lexci writes nothing to it; {advice}")


def _shown(text: bytes) -> str:
    return text.rstrip(b"\0").decode(errors="replace")
