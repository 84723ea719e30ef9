"""The numbers of XCP that lexci uses, and the seam for its transports."""

from enum import IntEnum
from typing import Protocol


class Transport(Protocol):
    """Carries whole packets. One thread may send while another receives."""

    def send(self, packet: bytes) -> None: ...

    def receive(self, seconds: float) -> bytes | None: ...

    def close(self) -> None: ...


class Packet(IntEnum):
    """The first byte of what an ECU sends. Lower ones begin a sample."""

    RESPONSE = 0xFF
    ERROR = 0xFE
    EVENT = 0xFD
    SERVICE = 0xFC


class Command(IntEnum):
    CONNECT = 0xFF
    DISCONNECT = 0xFE
    GET_STATUS = 0xFD
    SYNCH = 0xFC
    GET_ID = 0xFA
    GET_SEED = 0xF8
    UNLOCK = 0xF7
    SET_MTA = 0xF6
    UPLOAD = 0xF5
    SHORT_UPLOAD = 0xF4
    DOWNLOAD = 0xF0
    SHORT_DOWNLOAD = 0xED
    SET_CAL_PAGE = 0xEB
    GET_CAL_PAGE = 0xEA
    CLEAR_DAQ_LIST = 0xE3
    SET_DAQ_PTR = 0xE2
    WRITE_DAQ = 0xE1
    SET_DAQ_LIST_MODE = 0xE0
    START_STOP_DAQ_LIST = 0xDE
    START_STOP_SYNCH = 0xDD
    GET_DAQ_PROCESSOR_INFO = 0xDA
    GET_DAQ_RESOLUTION_INFO = 0xD9
    FREE_DAQ = 0xD6
    ALLOC_DAQ = 0xD5
    ALLOC_ODT = 0xD4
    ALLOC_ODT_ENTRY = 0xD3


class Error(IntEnum):
    ERR_CMD_SYNCH = 0x00
    ERR_CMD_BUSY = 0x10
    ERR_DAQ_ACTIVE = 0x11
    ERR_PGM_ACTIVE = 0x12
    ERR_CMD_UNKNOWN = 0x20
    ERR_CMD_SYNTAX = 0x21
    ERR_OUT_OF_RANGE = 0x22
    ERR_WRITE_PROTECTED = 0x23
    ERR_ACCESS_DENIED = 0x24
    ERR_ACCESS_LOCKED = 0x25
    ERR_PAGE_NOT_VALID = 0x26
    ERR_MODE_NOT_VALID = 0x27
    ERR_SEGMENT_NOT_VALID = 0x28
    ERR_SEQUENCE = 0x29
    ERR_DAQ_CONFIG = 0x2A
    ERR_MEMORY_OVERFLOW = 0x30
    ERR_GENERIC = 0x31
    ERR_VERIFY = 0x32
    ERR_RESOURCE_TEMPORARY_NOT_ACCESSIBLE = 0x33
    ERR_SUBCMD_UNKNOWN = 0x34


class Resource(IntEnum):
    """What an ECU may offer, and may lock."""

    CALIBRATION = 0x01
    DAQ = 0x04


EV_RESUME_MODE = 0x00
EV_SESSION_TERMINATED = 0x07
