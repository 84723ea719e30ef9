"""A simulated ECU in a thread of the test, with the optional parts of XCP and a log."""

import struct
import threading
from contextlib import contextmanager

from lexci.config.loader import load_config
from lexci.targets.examples.xcp_port import XcpPort
from lexci.targets.examples.xcp_server import DaqList, ErrorReply, Region, XcpServer
from lexci.targets.opening import find_opener

EPK = b"BUILD_1.1"
EPK_AT, RAM_AT, CAL_AT = 0x100, 0x1000, 0x2000
UNTOUCHED = 0x5A  # every byte of calibration memory, at first
LOCKED, SEED = 0x25, bytes(range(1, 10))
PATIENT = 30  # seconds, so that a loaded machine does not pass for a silent ECU
LAYOUTS = ("UBYTE", "SBYTE", "UWORD", "SWORD", "ULONG", "A_INT64", "FLOAT32_IEEE", "FLOAT64_IEEE")
PLANT = """
/begin MEASUREMENT flow "" FLOAT32_IEEE NO_COMPU_METHOD 0 0 -5 150 ECU_ADDRESS 0x1000
/end MEASUREMENT
/begin CHARACTERISTIC valve "" VALUE 0x2004 ULONG 0 percent 0 100 /end CHARACTERISTIC
/begin CHARACTERISTIC enable "" VALUE 0x200C ULONG 0 NO_COMPU_METHOD 0 1 BIT_MASK 0x100
/end CHARACTERISTIC
/begin COMPU_METHOD percent "" LINEAR "" "%" COEFFS_LINEAR 0.01 0 /end COMPU_METHOD
"""
EVENTS = """
/begin EVENT "Fast task" "fast" 0 DAQ 255 5 6 0 /end EVENT
/begin EVENT "Slow task" "slow" 1 DAQ 255 1 8 0 /end EVENT
"""
ON_CAN = "CAN_ID_MASTER 0x700 CAN_ID_SLAVE 0x701"


def a2l(body, order="<", granularity=1, epk=EPK, parameters="", daq=EVENTS, on_can=ON_CAN):
    order = "MSB_LAST" if order == "<" else "MSB_FIRST"
    size = {1: "BYTE", 2: "WORD", 4: "DWORD"}[granularity]
    identity = f'EPK "{epk.decode()}" ADDR_EPK {EPK_AT}' if epk else ""
    layouts = (
        f"/begin RECORD_LAYOUT {name} FNC_VALUES 1 {name} ROW_DIR DIRECT /end RECORD_LAYOUT"
        for name in LAYOUTS
    )
    return f"""ASAP2_VERSION 1 71 /begin PROJECT p "" /begin MODULE m ""
{body}
/begin MOD_COMMON "" BYTE_ORDER {order} /end MOD_COMMON
/begin MOD_PAR "" {identity} {parameters} /end MOD_PAR
/begin IF_DATA XCP
  /begin PROTOCOL_LAYER 0x100 1000 1000 0 0 0 0 0 8 8 BYTE_ORDER_{order} ADDRESS_GRANULARITY_{size}
  /end PROTOCOL_LAYER
  /begin DAQ {daq} /end DAQ
  /begin XCP_ON_CAN 0x100 {on_can} /end XCP_ON_CAN
/end IF_DATA
{" ".join(layouts)}
/end MODULE /end PROJECT
"""


def reward(signals):
    return 0.0


def key_for(resource, seed):
    return bytes(byte ^ resource for byte in reversed(seed))


def plant(folder, text, address="udp://127.0.0.1:9", top=(), **keys):
    """It connects only when it is called, or its driver is opened."""
    (folder / "ecu.a2l").write_text(text)
    section = {
        "a2l": str(folder / "ecu.a2l"),
        "address": address,
        "observations": ["flow"],
        "actions": {"valve": [10, 90]},
        "safe": {"valve": 5, "enable": 0},
        "running": {"enable": 1},
        "reward": f"{__name__}:reward",
        "stale_seconds": PATIENT,
        **({"options": {"sleep_after_open": 0}} if "slcan" in address else {}),
    }
    config = {"target": {"xcp": section | keys}, "realtime": {"period": 0.01}, **dict(top)}
    return find_opener(load_config(config))


class Ecu(XcpServer):
    def __init__(self, **traits):
        self.flash, self.ram = bytearray(EPK.ljust(64, b"\0")), bytearray(64)
        self.cal, self.other = bytearray([UNTOUCHED] * 64), bytearray(64)
        regions = [
            Region(EPK_AT, self.flash),
            Region(RAM_AT, self.ram),
            Region(RAM_AT, self.other, extension=3),
            Region(CAL_AT, self.cal, is_writable=True),
        ]
        super().__init__(regions, **traits)
        self.received, self.written = [], []
        self.locks, self._key = 0, b""
        # Stands between the port and the ECU: it gets a packet, and what would answer it.
        self.line = lambda packet, answer: answer(packet)

    def answer(self, packet):
        self.received.append(packet)
        return self.line(packet, super().answer)

    def write(self, extension, address, data):
        if self.locks & 1:
            raise ErrorReply(LOCKED)
        super().write(extension, address, data)
        self.written.append((address, data))

    def number(self, address, code):
        start = (address - CAL_AT) * self.granularity
        return struct.unpack_from(self.order + code, self.cal, start)[0]

    def identify(self, texts):
        """GET_ID, with these texts by their kinds. They are fetched by UPLOAD."""

        def get_id(kind):
            text = texts.get(kind, b"")
            self.flash[32:] = text.ljust(32, b"\0")
            self.place = 0, EPK_AT + 32
            return struct.pack(f"{self.order}3xI", len(text))

        self.commands[0xFA] = "B", get_id

    def lock(self, resources):
        """The seed and the key each take two packets on CAN."""
        self.locks, most = resources, self.longest_packet - 2

        def get_seed(mode, resource):
            self._resource = self._resource if mode else resource
            rest = SEED[mode * most :]
            return bytes([len(rest)]) + rest[:most]

        def unlock(left, part):
            self._key += part[:left]
            if left <= most:
                key, self._key = self._key, b""
                if key != key_for(self._resource, SEED):
                    raise ErrorReply(LOCKED)
                self.locks &= ~self._resource
            return bytes([self.locks])

        self.commands[0xFD] = "", lambda: bytes([0, self.locks, 0, 0, 0])
        self.commands |= {0xF8: ("BB", get_seed), 0xF7: ("B*", unlock)}

    def have_pages(self, running, calibrated):
        self.pages = {1: running, 2: calibrated}

        def set_page(mode, segment, page):
            self.pages |= {access: page for access in self.pages if mode & access}

        self.commands[0xEA] = "BB", lambda access, segment: bytes([0, 0, self.pages[access]])
        self.commands[0xEB] = "BBB", set_page

    def have_static_lists(self, *shapes):
        """Each shape is a list's number of ODTs, and of entries in each."""

        def clear(number):
            odts, entries = shapes[number]
            self.lists[number] = DaqList([[(0, 0, 0)] * entries for _ in range(odts)])

        self.lists[:] = shapes
        for number in range(len(shapes)):
            clear(number)
        for allocation in (0xD6, 0xD5, 0xD4, 0xD3):
            del self.commands[allocation]
        self.commands[0xE3] = "xH", clear
        self.commands[0xDA] = "", lambda: struct.pack(f"{self.order}BHHBB", 0, len(shapes), 2, 0, 0)


@contextmanager
def serving(ecu, transport="udp"):
    """Gives its port. Event 0 comes every 5 ms."""
    port, ending = XcpPort(ecu, transport), threading.Event()
    thread = threading.Thread(target=port.serve, args=(0.005, lambda: not ending.is_set()))
    thread.start()
    try:
        yield port
    finally:
        ending.set()
        thread.join()
        port.close()
