"""Which frames belong to a message.

By J1939, an id holds a priority, a parameter group number (PGN) and the source's address. Some PGNs
leave a byte for the destination's address. A DBC has 0xFE where it does not know an address.
"""

from collections.abc import Collection

from lexci.targets.signals.can.layout import Message

_PLACEHOLDER, _EVERYONE = 0xFE, 0xFF
_FIRST_PDU2_FORMAT = 240
_WITHOUT_PRIORITY = 2**26 - 1
_SOURCE, _DESTINATION = 0xFF, 0xFF00


def group(number: int) -> int:
    """The PGN of an id."""
    return (number & _WITHOUT_PRIORITY & ~_addresses(number)) >> 8


def placeholders(message: Message) -> int:
    """The bits of its id that the DBC leaves open."""
    if not message.is_j1939 or message.has_configured_id:
        return 0
    source, destination = message.id & _SOURCE, (message.id & _addresses(message.id)) >> 8
    is_open = {
        _SOURCE: source in (_PLACEHOLDER, _EVERYONE),
        _DESTINATION: destination == _PLACEHOLDER,
    }
    return sum(bits for bits in is_open if is_open[bits])


def is_same_route(message: Message, one: int, other: int) -> bool:
    """Whether two of its frames agree in the addresses that the DBC leaves open."""
    return not (one ^ other) & placeholders(message)


class Addressing:
    def __init__(self, listed: Collection[int]) -> None:
        """With the ids of all messages of the DBC, which include those that lexci sends."""
        self._listed = set(listed)
        self._routes = {number & _WITHOUT_PRIORITY for number in listed}

    def belongs(self, number: int, is_extended: bool, message: Message) -> bool:
        if (number, is_extended) == message.key:
            return True
        if not (message.is_j1939 and is_extended) or number in self._listed:
            return False
        differing = (number ^ message.id) & _WITHOUT_PRIORITY
        if differing and number & _WITHOUT_PRIORITY in self._routes:
            return False  # the DBC has a message of its own for these addresses
        if (number & _addresses(number)) >> 8 == _EVERYONE:
            differing &= ~_DESTINATION
        return not differing & ~placeholders(message)


def _addresses(number: int) -> int:
    has_destination = number >> 16 & 0xFF < _FIRST_PDU2_FORMAT
    return _SOURCE | _DESTINATION if has_destination else _SOURCE
