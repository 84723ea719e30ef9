"""What an A2L file's IF_DATA says about the ECU's XCP server."""

from dataclasses import dataclass

from lexci.targets.signals.xcp.a2l.blocks import Block

_TRANSPORTS = {
    "udp": ("XCP_ON_UDP_IP",),
    "tcp": ("XCP_ON_TCP_IP",),
    "can": ("XCP_ON_CAN", "XCP_ON_CAN_FD"),
}
_GRANULARITIES = {"WORD": 2, "DWORD": 4}
_FIRST_PICOSECOND_UNIT = 10


@dataclass(frozen=True)
class Event:
    """A moment in the ECU's program at which it can sample variables."""

    number: int
    names: tuple[str, str]  # the long and the short one
    cycle: float  # in seconds; 0: it has none


@dataclass(frozen=True)
class StaticList:
    """A DAQ list whose size is built into the ECU."""

    number: int
    odts: int
    entries: int  # in each of these
    event: int | None  # if that is fixed too


def xcp_data(block: Block) -> list[Block]:
    """Its IF_DATA for XCP. XCPplus is the newer form, and goes first."""
    found = [data for data in block.all("IF_DATA") if data.name.upper() in ("XCPPLUS", "XCP")]
    return sorted(found, key=lambda data: data.name.upper(), reverse=True)


def sampling_events(variable: Block) -> tuple[int, ...]:
    """The events on which the ECU can sample it, the default ones first."""
    lists = [stated for data in xcp_data(variable) for stated in data.all("DAQ_EVENT")]
    for kind in ("DEFAULT_EVENT_LIST", "AVAILABLE_EVENT_LIST"):
        lists += [inner for stated in lists for inner in stated.all(kind)]
    return tuple(stated.whole(at) for stated in lists for at in stated.after_each("EVENT"))


class Interface:
    """For one transport, whose own PROTOCOL_LAYER and DAQ overrule the common ones."""

    def __init__(self, module: Block, transport: str) -> None:
        self._common = xcp_data(module)
        kinds = _TRANSPORTS[transport]
        self._own = [block for data in self._common for block in data.blocks if block.kind in kinds]
        protocol = self._stated("PROTOCOL_LAYER")
        words = protocol.words if protocol else []
        self.is_big_endian = "BYTE_ORDER_MSB_FIRST" in words
        # The bytes at one address.
        self.granularity = max(
            size if f"ADDRESS_GRANULARITY_{name}" in words else 1
            for name, size in _GRANULARITIES.items()
        )

    @property
    def events(self) -> list[Event]:
        events = []
        for event in self._in_daq("EVENT"):
            if event.text(3) != "STIM":
                unit = event.whole(6)  # a power of ten, from 1 ns; the later ones from 1 ps
                exponent = unit - 9 if unit < _FIRST_PICOSECOND_UNIT else unit % 10 - 12
                names = event.text(0), event.text(1)
                events.append(Event(event.whole(2), names, event.whole(5) * 10.0**exponent))
        return events

    @property
    def static_lists(self) -> list[StaticList]:
        return [
            StaticList(
                stated.whole(0),
                stated.whole("MAX_ODT"),
                stated.whole("MAX_ODT_ENTRIES"),
                stated.whole("EVENT_FIXED") if stated.has("EVENT_FIXED") else None,
            )
            for stated in self._in_daq("DAQ_LIST")
            if stated.has("MAX_ODT") and not (stated.has("PREDEFINED") or stated.has("STIM"))
        ]

    def can_number(self, keyword: str) -> int | None:
        """Such as CAN_ID_MASTER or BAUDRATE, also from the block CAN_FD."""
        return next((block.whole(keyword) for block in self._on_can if block.has(keyword)), None)

    def can_has(self, keyword: str) -> bool:
        return any(block.has(keyword) for block in self._on_can)

    @property
    def can_ids_of_daq(self) -> set[int]:
        """Those on which the ECU sends samples, besides the id of its answers."""
        return {
            block.whole(at)
            for own in self._own[:1]
            for block in own.all("DAQ_LIST_CAN_ID") + own.all("EVENT_CAN_ID_LIST")
            for at in block.after_each("FIXED")
        }

    @property
    def _on_can(self) -> list[Block]:
        return [block for own in self._own[:1] for block in (own, *own.all("CAN_FD"))]

    def _stated(self, kind: str) -> Block | None:
        above = (*self._own[:1], *self._common)
        return next((block for outer in above for block in outer.all(kind)), None)

    def _in_daq(self, kind: str) -> list[Block]:
        above = (*self._own[:1], *self._common)
        lists = (daq.all(kind) for outer in above for daq in outer.all("DAQ"))
        return next(filter(None, lists), [])
