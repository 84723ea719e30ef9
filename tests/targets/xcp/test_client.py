"""lexci's XCP client against a simulated ECU. tests/targets/test_signal_faults.py has more."""

import math
import struct
import sys
import threading
from contextlib import closing
from itertools import combinations

import can
import numpy as np
import pytest

from lexci.core.errors import DataError, UsageError
from lexci.targets.examples.xcp_server import ErrorReply
from lexci.targets.signals import hardware, xcp
from tests.processes import wait_until
from tests.targets.xcp.ecu import (
    CAL_AT,
    EPK,
    EVENTS,
    PLANT,
    RAM_AT,
    UNTOUCHED,
    Ecu,
    a2l,
    key_for,
    plant,
    serving,
)

VALVE, ENABLE = 0x2004, 0x200C
SYNCH, SET_MTA, DOWNLOAD, SHORT_UPLOAD, SHORT_DOWNLOAD = 0xFC, 0xF6, 0xF0, 0xF4, 0xED
# By name: the type, its code, its first byte and a value. `far` has another address extension.
MEASURED = {
    "flow": ("FLOAT32_IEEE", "f", 0, 42.5),
    "count": ("SLONG", "i", 4, -70000),
    "precise": ("FLOAT64_IEEE", "d", 16, math.pi),
    "far": ("ULONG", "I", 0, 123456),
}


def measuring(ecu):
    """Puts those values into its memory, and returns its A2L file's body."""
    body = PLANT[PLANT.index("/begin CHARACTERISTIC") :]
    for name, (datatype, code, start, value) in MEASURED.items():
        struct.pack_into(ecu.order + code, ecu.other if name == "far" else ecu.ram, start, value)
        body += f"""/begin MEASUREMENT {name} "" {datatype} NO_COMPU_METHOD 0 0 0 0
        ECU_ADDRESS {RAM_AT + start // ecu.granularity} ECU_ADDRESS_EXTENSION {3 * (name == "far")}
        /end MEASUREMENT"""
    return body


def write(found, driver, **values):
    driver.write(found.phases.safe | found.phases.keyed(values))


@pytest.mark.parametrize("daq", [False, "fast"])
@pytest.mark.parametrize(
    ("transport", "traits"),
    [
        ("udp", {}),
        ("tcp", {"order": ">", "identification_field": 3, "fixed_timestamp": 4}),
        ("can", {"longest_packet": 8}),
        ("can", {"longest_packet": 8, "order": ">", "identification_field": 2}),
        ("udp", {"longest_packet": 8, "identification_field": 1, "fixed_timestamp": 4}),
        ("udp", {"longest_packet": 8, "granularity": 2, "identification_field": 1}),
        ("tcp", {"longest_packet": 8, "granularity": 4, "identification_field": 3}),
    ],
)
def test_an_episode_reads_each_value_and_writes_only_its_characteristics(
    tmp_path, transport, traits, daq
):
    ecu = Ecu(**traits)
    text = a2l(measuring(ecu), ecu.order, ecu.granularity)
    with serving(ecu, transport) as port:
        with plant(tmp_path, text, port.address, observations=list(MEASURED), daq=daq)() as target:
            target.reset()
            observation = target.step(np.array([33.333]))[0]
            assert (ecu.number(VALVE, "I"), ecu.number(ENABLE, "I")) == (3333, 0x5A5A5B5A)
            target.safe_state()
        assert not ecu.is_connected
    assert observation.tolist() == [value for *_, value in MEASURED.values()]
    expected = bytearray([UNTOUCHED] * 64)
    struct.pack_into(f"{ecu.order}I", expected, (VALVE - CAL_AT) * ecu.granularity, 500)
    assert ecu.cal == expected
    assert {(address, len(data)) for address, data in ecu.written} == {(VALVE, 4), (ENABLE, 4)}


def test_neighbours_are_polled_together_and_optional_commands_are_not_needed(tmp_path):
    ecu = Ecu()
    del ecu.commands[SHORT_UPLOAD], ecu.commands[SHORT_DOWNLOAD]
    with serving(ecu) as port:
        found = plant(tmp_path, a2l(measuring(ecu)), port.address, observations=["count", "flow"])
        with closing(found.open_driver()) as driver:
            write(found, driver, valve=20)
            ecu.received.clear()
            assert list(driver.read().values()) == [42.5, -70000]
            assert [packet.hex() for packet in ecu.received] == ["f600000000100000", "f508"]
    assert ecu.number(VALVE, "I") == 2000


@pytest.mark.parametrize("order", "<>")
def test_a_float64_on_can_is_never_seen_half_written(tmp_path, order):
    ecu, seen = Ecu(longest_packet=8, order=order), []
    body = PLANT.replace("ULONG 0 percent", "FLOAT64_IEEE 0 NO_COMPU_METHOD")
    ecu.line = lambda packet, answer: (answer(packet), seen.append(ecu.number(VALVE, "d")))[0]
    with serving(ecu) as port:
        found = plant(tmp_path, a2l(body, order), port.address)
        with closing(found.open_driver()) as driver:
            write(found, driver, valve=64.1)
            seen.clear()
            write(found, driver, valve=100 / 3)
        assert {round(value, 8) for value in seen} == {64.1, 33.33333333}
        assert ecu.number(VALVE, "d") == 100 / 3
        found = plant(tmp_path, a2l(PLANT.replace("0x2004 ULONG", "0x2004 A_INT64")), port.address)
        with pytest.raises(DataError, match=r"valve has 8 bytes.* could be torn"):
            found.open_driver()


@pytest.mark.parametrize(
    ("stored", "reported", "text", "keys", "message"),
    [
        (b"BUILD_1.2", {}, a2l(PLANT), {}, 'EPK "BUILD_1.2", but ecu.a2l is for "BUILD_1.1"'),
        (b"BUILD_1.10", {5: b"BUILD_1.10"}, a2l(PLANT), {}, 'EPK "BUILD_1.10"'),
        (b"", {5: EPK}, a2l(PLANT), {}, 'has the EPK ""'),
        (EPK, {5: b"OLD"}, a2l(PLANT).replace("ADDR_EPK 256", ""), {}, 'has the EPK "OLD"'),
        (EPK, {}, a2l(PLANT).replace("ADDR_EPK 256", ""), {}, "does not report its EPK"),
        (EPK, {}, a2l(PLANT).replace("ADDR_EPK 256", "ADDR_EPK 4"), {}, "refuses to give its EPK"),
        (EPK, {}, a2l(PLANT, epk=None), {}, "add EPK and ADDR_EPK"),
        (EPK, {1: b"model"}, a2l(PLANT, epk=None), {}, 'set target.xcp.identifier: "model"'),
        (EPK, {1: b"model"}, a2l(PLANT, epk=None), {"identifier": "rig"}, '"model", not "rig"'),
        (EPK, {}, a2l(PLANT, granularity=2), {}, "correct its ADDRESS_GRANULARITY"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_nothing_is_written_to_another_ecu(tmp_path, stored, reported, text, keys, message):
    ecu = Ecu()
    ecu.flash[:16] = stored.ljust(16, b"\0")
    ecu.identify(reported)
    ecu.have_pages(0, 0)
    with serving(ecu) as port, pytest.raises(DataError, match=message):
        plant(tmp_path, text, port.address, page=1, **keys)()
    assert (ecu.written, ecu.pages, ecu.is_connected) == ([], {1: 0, 2: 0}, False)


@pytest.mark.parametrize(
    ("text", "keys"),
    [(a2l(PLANT).replace("ADDR_EPK 256", ""), {}), (a2l(PLANT, epk=None), {"identifier": "model"})],
    ids=["epk", "name"],
)
def test_an_ecu_may_identify_itself_by_get_id(tmp_path, text, keys):
    ecu = Ecu(longest_packet=8)
    ecu.identify({1: b"model", 5: EPK})
    with serving(ecu) as port, plant(tmp_path, text, port.address, **keys)():
        wait_until(lambda: ecu.number(VALVE, "I") == 500)


@pytest.mark.parametrize(("transport", "daq"), [("udp", "fast"), ("can", False)])
def test_an_ecu_that_restarts_with_other_software_is_not_written_to(
    tmp_path, monkeypatch, transport, daq
):
    monkeypatch.setattr(hardware, "_REOPEN_SECONDS", 0.1)
    ecu = Ecu(longest_packet=8)
    with serving(ecu, transport) as port:
        with plant(tmp_path, a2l(PLANT), port.address, daq=daq)() as target:
            target.reset()
            target.step(np.array([50.0]))
            target._connection._driver._link.seconds = 0.05  # only now, when no reply is due
            ecu.disconnect()
            ecu.flash[8:9], ecu.written = b"2", []
            with pytest.raises(DataError, match=r"asked to write valve; it is frozen, has restart"):
                target.step(np.array([50.0]))
            with pytest.raises(DataError, match="did not come back"):
                target.safe_state()
        assert ecu.received.count(b"\xff\0") > 1
        assert ecu.written == []


@pytest.mark.parametrize(
    ("command", "fate"),
    [(SET_MTA, "lost"), (DOWNLOAD, "reply lost"), (SET_MTA, "late"), (DOWNLOAD, "busy")],
)
def test_a_lost_packet_never_lets_a_write_land_elsewhere(tmp_path, command, fate):
    ecu, held, gone = Ecu(longest_packet=8), [], []

    def line(packet, answer):
        if packet[0] == command and not held:
            held.append(answer(packet) if fate in ("reply lost", "late") else None)
            return b"\xfe\x10" if fate == "busy" else gone.append(packet)
        if packet[0] == SYNCH and fate == "late":
            port.send(held[0])
        return answer(packet)

    def receive(seconds):
        """Does not sit out the wait for what is gone."""
        while seconds and not gone:
            if packet := patiently(0.01):
                return packet
        return gone.clear() if seconds else patiently(0)

    with serving(ecu) as port:
        found = plant(tmp_path, a2l(PLANT), port.address)
        with closing(found.open_driver()) as driver:
            transport = driver._link._transport
            ecu.line, patiently, transport.receive = line, transport.receive, receive
            write(found, driver, valve=20, enable=1)
    assert held and {address for address, _ in ecu.written} == {VALVE, ENABLE}
    assert (ecu.number(VALVE, "I"), ecu.number(ENABLE, "I")) == (2000, 0x5A5A5B5A)


def test_a_silent_ecu_is_given_the_stale_time_and_then_nothing_more(tmp_path):
    ecu, waits = Ecu(longest_packet=8), []
    with serving(ecu) as port:
        found = plant(tmp_path, a2l(PLANT), port.address, stale_seconds=0.06)
        with closing(found.open_driver()) as driver:
            transport = driver._link._transport
            transport.receive = waits.append  # which gives None, as after a wait in vain
            for _ in range(2):
                with pytest.raises(DataError, match=r"did not answer within 0\.06 s"):
                    write(found, driver)
        wait_until(lambda: not ecu.is_connected)
    assert waits and sum(waits) <= 0.06 and ecu.written == []


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        (b"\xff", "a command that lexci did not send"),
        (b"\xfd\x07", "has ended the session"),
        (b"\xfd\x00", "has restarted"),
    ],
)
def test_another_tool_or_the_end_of_the_session_stops_all_writes(tmp_path, packet, message):
    ecu = Ecu(longest_packet=8)
    with serving(ecu) as port:
        found = plant(tmp_path, a2l(PLANT), port.address)
        with closing(found.open_driver()) as driver:
            port.send(b"\xfc\x01hello", b"\xfd\x05", packet)
            wait_until(lambda: driver._link._transport._selector.select(0))
            with pytest.raises(DataError, match=message):
                write(found, driver)
    assert ecu.written == []


def test_a_partial_write_says_what_arrived_and_a_dropped_one_is_noticed(tmp_path):
    ecu = Ecu()
    stores = ecu.write

    def refusing(extension, address, data):
        if address == ENABLE:
            raise ErrorReply(0x23)
        stores(extension, address, data)

    with serving(ecu) as port:
        found = plant(tmp_path, a2l(PLANT), port.address)
        with closing(found.open_driver()) as driver:
            write(found, driver)
            ecu.write = refusing
            with pytest.raises(
                DataError, match=r"enable: ERR_WRITE_PROTECTED.*confirmed only valve"
            ):
                write(found, driver, valve=20)
            ecu.write = lambda *_: None
            with pytest.raises(DataError, match="has valve at 20 after 30 was written"):
                write(found, driver, valve=30)
            with pytest.raises(DataError, match="has valve at 20 after 5 was written"):
                write(found, driver)  # the safe state, which the last good write was too


def test_the_ecu_runs_on_its_ram_page_only_once_that_has_the_safe_state(tmp_path):
    ecu, valves = Ecu(), {}
    ecu.have_pages(running=0, calibrated=2)

    def line(packet, answer):
        reply = answer(packet)
        valves.setdefault(tuple(ecu.pages.values()), ecu.number(VALVE, "I"))
        return reply

    ecu.line = line
    with serving(ecu) as port:
        with pytest.raises(DataError, match="runs on calibration page 0, so writing to page 2"):
            plant(tmp_path, a2l(PLANT), port.address)()
        found = plant(tmp_path, a2l(PLANT), port.address, page=1)
        with closing(found.open_driver()) as driver:
            assert list(valves) == [(0, 2)]
            write(found, driver)
    assert valves == {(0, 2): 0x5A5A5A5A, (0, 1): 0x5A5A5A5A, (1, 1): 500}


def wrong_key(resource, seed):
    return seed


def test_a_locked_ecu_is_unlocked_with_the_users_function(tmp_path):
    ecu = Ecu(longest_packet=8)
    ecu.lock(0x05)
    with serving(ecu) as port:
        with pytest.raises(DataError, match="has locked CALIBRATION; give a function"):
            plant(tmp_path, a2l(PLANT), port.address)()
        with pytest.raises(DataError, match="refuses to unlock CALIBRATION"):
            plant(tmp_path, a2l(PLANT), port.address, unlock=f"{__name__}:wrong_key")()
        unlock = f"{key_for.__module__}:key_for"
        with plant(tmp_path, a2l(PLANT), port.address, unlock=unlock, daq="fast")():
            wait_until(lambda: ecu.number(VALVE, "I") == 500)
    assert ecu.locks == 0


def test_static_lists_are_chosen_by_their_event_and_size(tmp_path):
    ecu, shapes = Ecu(longest_packet=8), [(9, 7), (2, 7), (6, 1)]
    ecu.have_static_lists(*shapes)
    lists = "".join(
        f"/begin DAQ_LIST {number} MAX_ODT {odts} MAX_ODT_ENTRIES {entries} "
        f"{'' if number else 'EVENT_FIXED 1'} /end DAQ_LIST "
        for number, (odts, entries) in enumerate(shapes)
    )
    keys = {"observations": list(MEASURED), "daq": "fast"}
    with serving(ecu) as port:
        with plant(tmp_path, a2l(measuring(ecu), daq=EVENTS + lists), port.address, **keys)() as it:
            assert it.reset()[0].tolist() == [value for *_, value in MEASURED.values()]
            assert [daq.is_running for daq in ecu.lists] == [False, False, True]
        with pytest.raises(DataError, match="has static DAQ lists, and the A2L file has none"):
            plant(tmp_path, a2l(measuring(ecu)), port.address, **keys)()


def test_lost_packets_tear_no_number(tmp_path):
    """On CAN, with a timestamp that leaves 3 bytes in the first packet. Any stretch may be lost."""
    ecu, seen = Ecu(longest_packet=8, fixed_timestamp=4), []
    text, samples = a2l(measuring(ecu)), [(65535, 1.99999), (65536, 2.00001)]
    with serving(ecu) as port:
        found = plant(tmp_path, text, port.address, observations=["count", "precise"], daq="slow")
        with closing(found.open_driver()) as driver:
            packets = []
            for count, precise in samples:
                struct.pack_into("<4xi8xd", ecu.ram, 0, count, precise)
                packets += ecu.samples(1)
    driver.inbox.put = lambda values: seen.append({str(v): x for v, x in values.items()})
    for first, last in combinations(range(len(packets) + 1), 2):
        for packet in packets[:first] + packets[last:]:
            driver.inbox.take(packet)
    assert {values["count"] for values in seen} == {65535, 65536}
    assert {round(values["precise"], 5) for values in seen} == {1.99999, 2.00001}


def test_daq_that_ceases_is_cut_short_or_is_invalid_is_a_fault(tmp_path):
    ecu = Ecu()
    with serving(ecu, "tcp") as port:
        found = plant(tmp_path, a2l(PLANT), port.address, daq="slow")  # which only this test sends
        for packet, message in [
            (b"\0\0\0", "a DAQ packet has 3 bytes, not 5"),
            (struct.pack("<Bf", 0, math.nan), "flow is invalid"),
            (b"\x09other", r"flow has not come on tcp.* its event Slow task has ceased"),
        ]:
            with closing(found.open_driver()) as driver:
                port.send(struct.pack("<Bf", 0, 42.5), packet, struct.pack("<Bf", 0, 43.5))
                wait_until(lambda: 43.5 in driver.inbox._values.values())
                if packet[0]:
                    found.phases.longest_age[found.phases.keys["flow"]] = 0.01
                with pytest.raises(DataError, match=message):
                    wait_until(lambda: not driver.inbox.read())
                write(found, driver)  # the safe state still gets through


def test_can_frames_follow_the_a2l_file(tmp_path):
    """Extended ids, CAN FD with full frames, and samples on an id of their own, among others."""
    ecu, frames, ending = Ecu(longest_packet=64), [], threading.Event()
    on_can = """CAN_ID_MASTER 0x80000123 CAN_ID_SLAVE 0x1ABCDE MAX_DLC_REQUIRED
    /begin CAN_FD MAX_DLC 64 CAN_FD_DATA_TRANSFER_BAUDRATE 2000000 /end CAN_FD
    /begin DAQ_LIST_CAN_ID 0 FIXED 0x310 /end DAQ_LIST_CAN_ID"""
    text = a2l(measuring(ecu), on_can=on_can)

    def serve():
        while not ending.is_set():
            packets = [(0x310, False, sample) for sample in ecu.samples(0)]
            if frame := bus.recv(0.005):
                frames.append(frame)
                packets += [(0x310, True, b"\xfe\x31"), (0x1ABCDE, True, ecu.answer(frame.data))]
            for number, is_extended, data in packets:
                bus.send(can.Message(arbitration_id=number, is_extended_id=is_extended, data=data))

    with can.Bus(str(tmp_path), "virtual") as bus:
        (thread := threading.Thread(target=serve)).start()
        try:
            with plant(tmp_path, text, f"can://virtual/{tmp_path}", daq="fast")() as target:
                assert target.reset()[0].tolist() == [42.5]
        finally:
            ending.set()
            thread.join()
    forms = {(f.arbitration_id, f.is_extended_id, f.is_fd, f.bitrate_switch, f.dlc) for f in frames}
    assert forms == {(0x123, True, True, True, 64)} and ecu.number(VALVE, "I") == 500


def test_only_can_needs_the_extra_and_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "can", None)
    monkeypatch.delitem(sys.modules, f"{xcp.__name__}.can_bus", raising=False)
    monkeypatch.delattr(xcp, "can_bus", raising=False)
    plant(tmp_path, a2l(PLANT))
    with pytest.raises(UsageError, match=r"target\.xcp needs the module can; run .*\[xcp\]"):
        plant(tmp_path, a2l(PLANT), "can://virtual/unused")
