"""The Modbus target against libmodbus. The registers are worked out by hand here."""

import re
import socket
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.plants.protocols.modbus import GatewayServer, RtuServer, TcpServer
from lexci.app import live_signals
from lexci.config.loader import load_config
from lexci.config.modbus import Modbus
from lexci.core.errors import DataError, UsageError
from lexci.targets.opening import find_opener, find_target
from lexci.targets.signals.modbus import line
from lexci.targets.signals.modbus.blocks import read_blocks, write_blocks
from lexci.targets.signals.modbus.points import Point
from tests.processes import free_address, wait_until
from tests.programs import skip_without

SECTION = {
    "address": "127.0.0.1:502",
    "observations": ["level"],
    "actions": {"pump": [0, 100]},
    "safe": {"pump": 0},
    "reward": "benchmarks.plants.protocols.server:reward",
    "stale_seconds": 30,
}
SIGNALS = {
    "level": {"table": "input", "register": 5, "type": "int16", "scale": 0.1, "unit": "mm"},
    "pump": {"table": "holding", "register": 4, "scale": 0.01, "unit": "%"},
}
# 123456.0 is 47 F1 20 00 as a float32, and 1.1 is 3F F1 99 99 99 99 99 9A as a float64.
STORED = [
    ({"type": "uint16"}, 65535, [0xFFFF]),
    ({"type": "int16"}, -2, [0xFFFE]),
    ({"type": "int16", "byte_order": "little"}, -2, [0xFEFF]),
    ({"type": "uint16", "scale": 0.5, "offset": -40}, 10, [100]),
    ({"type": "int16", "scale": -0.25}, 2, [0xFFF8]),
    ({"type": "uint32"}, 0x81020304, [0x8102, 0x0304]),
    ({"type": "int32", "word_order": "little"}, -65538, [0xFFFE, 0xFFFE]),
    ({"type": "int32", "word_order": "little"}, 0x01020304, [0x0304, 0x0102]),
    ({"type": "int64"}, -3, [0xFFFF, 0xFFFF, 0xFFFF, 0xFFFD]),
    ({"type": "uint64", "word_order": "little"}, 0x0001_0002_0003_0004, [4, 3, 2, 1]),
    ({"type": "float32"}, 123456, [0x47F1, 0x2000]),
    ({"type": "float32", "word_order": "little"}, 123456, [0x2000, 0x47F1]),
    ({"type": "float32", "byte_order": "little"}, 123456, [0xF147, 0x0020]),
    ({"type": "float32", "byte_order": "little", "word_order": "little"}, 123456, [0x20, 0xF147]),
    ({"type": "float32", "scale": 2, "offset": 1}, 246913, [0x47F1, 0x2000]),
    ({"type": "float64"}, 1.1, [0x3FF1, 0x9999, 0x9999, 0x999A]),
]


def config(signals=(), top=(), **keys):
    section = SECTION | {"signals": SIGNALS | dict(signals)} | keys
    return load_config({"target": {"modbus": section}, "realtime": {"period": 0.01}, **dict(top)})


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    skip_without(TcpServer.missing())
    kinds = {"tcp": TcpServer, "rtu": RtuServer, "gateway": GatewayServer}
    return {name: kind(tmp_path_factory.mktemp(name)) for name, kind in kinds.items()}


@pytest.fixture
def server(servers, request):
    (server := servers[getattr(request, "param", "tcp")]).start()
    yield server
    server.kill()


@pytest.fixture
def driver(server):
    """Alone, so that no thread repeats the safe state between a test's requests."""
    with ExitStack() as stack:

        def driver(signals=(), **keys):
            opened = find_opener(config(signals, address=server.section()["address"], **keys))
            stack.callback((client := opened.open_driver()).close)
            return client

        yield driver


@pytest.mark.posix
@pytest.mark.parametrize("server", ["tcp", "rtu", "gateway"], indirect=True)
def test_each_type_and_order_is_read_and_written_as_stored_and_neighbours_go_together(
    server, driver
):
    signals, values, words = {}, {}, []
    for number, (keys, value, stored) in enumerate(STORED):
        signals[f"in{number}"] = {"table": "input", "register": 6 + len(words), **keys}
        signals[f"out{number}"] = {"table": "holding", "register": 5 + len(words), **keys}
        values[number] = value
        words += stored
    read, written = ({f"{way}{n}": value for n, value in values.items()} for way in ("in", "out"))
    client = driver(signals, recorded=list(read), safe=dict.fromkeys(["pump", *written], 0))
    server.memory.input[5 : 6 + len(words)] = [0xFFF6, *words]
    assert client.read() == {"level": -1, **read}
    client.write({"pump": 12.34, **written})
    assert server.memory.holding[3 : 6 + len(words)] == [0, 1234, *words, 0]
    assert server.requests() == [(1, 4, 5, 1 + len(words)), (1, 16, 4, 1 + len(words))]


@pytest.mark.posix
@pytest.mark.parametrize("server", ["tcp", "rtu"], indirect=True)
def test_all_four_tables_and_single_bits_are_read(server, driver):
    signals = {
        "setting": {"table": "holding", "register": 9},
        "alarm": {"table": "holding", "register": 9, "bit": 15},
        "quiet": {"table": "holding", "register": 9, "bit": 1},
        **{f"coil{n}": {"table": "coil", "register": 3 + n} for n in range(9)},
        "door": {"table": "discrete", "register": 2399},
    }
    client = driver(signals, recorded=list(signals))
    server.memory.holding[9], server.memory.discrete[2399] = 0x8005, 1
    server.memory.coil[3:12] = coils = [1, 0, 0, 1, 1, 0, 1, 0, 1]
    assert [client.read()[name] for name in signals] == [0x8005, 1, 0, *coils, 1]
    assert server.requests()[:4] == [(1, 3, 9, 1), (1, 4, 5, 1), (1, 1, 3, 9), (1, 2, 2399, 1)]


@pytest.mark.posix
@pytest.mark.parametrize(
    ("keys", "lacks_mask_write", "functions"),
    [
        ({}, False, [6, 22, 15] * 2),
        ({}, True, [6, 22, 3, 6, 15, 6, 3, 6, 15]),
        ({"writes": "single"}, False, [6, 3, 6, 5, 5] * 2),
        ({"writes": "multiple"}, False, [16, 3, 16, 15] * 2),
    ],
)
def test_bits_are_written_without_their_neighbours_by_the_functions_that_the_device_has(
    server, driver, keys, lacks_mask_write, functions
):
    signals = {
        "start": {"table": "holding", "register": 5, "bit": 0},
        "quit": {"table": "holding", "register": 5, "bit": 9},
        "lamp": {"table": "coil", "register": 7},
        "horn": {"table": "coil", "register": 8},
    }
    client = driver(signals, safe=dict.fromkeys(["pump", *signals], 0), **keys)
    server.memory.lacks_mask_write, server.memory.holding[5] = lacks_mask_write, 0x1210
    server.memory.coil[6:10] = [1, 0, 1, 1]
    client.write({"pump": 1, "start": 1, "quit": 0, "lamp": 1, "horn": 0})
    assert (server.memory.holding[5], server.memory.coil[6:10]) == (0x1011, [1, 1, 0, 1])
    server.memory.holding[5] |= 0x0400  # the plant's own bit
    client.write({"pump": 1, "start": 0, "quit": 1, "lamp": 0, "horn": 1})
    assert (server.memory.holding[5], server.memory.coil[6:10]) == (0x1610, [1, 0, 1, 1])
    assert [function for _, function, *_ in server.requests()] == functions


@pytest.mark.posix
def test_only_reads_span_a_gap_and_the_heartbeat_goes_last(server, driver):
    signals = {
        "far": {"table": "input", "register": 9},
        "farther": {"table": "input", "register": 14},
        "beat": {"table": "holding", "register": 2},
        "fan": {"table": "holding", "register": 6},
    }
    keys = {"recorded": ["far", "farther"], "safe": {"pump": 0, "fan": 0}, "heartbeat": "beat"}
    client = driver(signals, max_gap=3, **keys)
    client.read()
    client.write({"pump": 1, "fan": 2, "beat": 3})
    addresses = [request[2:] for request in server.requests()]
    assert addresses == [(5, 5), (14, 1), (4, 1), (6, 1), (2, 1)]


@pytest.mark.posix
def test_a_pause_lies_between_an_answer_and_the_next_request(driver, monkeypatch):
    client, pauses = driver(pause_seconds=10), []
    monkeypatch.setattr(line, "time", SimpleNamespace(perf_counter=lambda: 1, sleep=pauses.append))
    client.read()
    client.write({"pump": 1})
    assert pauses == [10]


@pytest.mark.posix
def test_a_silent_device_stops_an_action_but_not_the_safe_state_of_the_others(server, driver):
    signals = {
        "brake": {"table": "holding", "register": 8},
        "fan": {"table": "holding", "register": 20, "device_id": 7},
    }
    safe = {"pump": 0, "brake": 1, "fan": 100}
    client = driver(signals, safe=safe, stale_seconds=0.4)
    server.memory.silent_device = 1
    for values in (safe | {"pump": 50}, safe):
        with pytest.raises(DataError, match=r"device 1 at .* no valid answer within 0\.4 s.* pump"):
            client.write(values)
    wait_until(lambda: server.memory.holding[20] == 100)
    assert server.requests() == [(1, 6, 4, 1), (1, 6, 4, 1), (7, 6, 20, 1)]


@pytest.mark.posix
def test_a_read_only_check_names_each_bad_signal_and_shows_the_others(server):
    signals = {
        "typo": {"table": "holding", "register": 40001},
        "broken": {"table": "input", "register": 20, "type": "float32"},
        "hot": {"table": "input", "register": 22, "range": [0, 200]},
        "state": {"table": "input", "register": 23, "values": {"Idle": 0, "Busy": 3}},
    }
    server.memory.input[20:24] = [0x7FC0, 0, 999, 3]
    server.memory.input[5], server.memory.holding[4] = 1234, 5000
    found = live_signals.read_live(config(signals, address=server.section()["address"]), 2)
    assert {row[0]: row[1:4] for row in live_signals.rows(found)[1:]} == {
        "pump": ["%", "writes", "50"],
        "level": ["mm", "reads", "123.4"],
        "typo": ["", "reads", "-"],
        "broken": ["", "reads", "nan"],
        "hot": ["", "reads", "999"],
        "state": ["", "reads", "Busy (3)"],
    }
    refused, *invalid = live_signals.problems(found)
    assert re.search(r"read typo \(holding register 40001\).*illegal data address", refused)
    assert invalid == [
        "broken is nan, which is no measurement",
        "hot is 999, outside its range, 0 to 200",
    ]
    assert {function for _, function, *_ in server.requests()} == {3, 4}


@pytest.mark.posix
def test_a_stopped_plc_that_still_answers_is_a_fault_and_is_not_reset(server):
    signals = {
        "scan": {"table": "input", "register": 6},
        "enable": {"table": "coil", "register": 0},
    }
    keys = {"safe": {"pump": 0, "enable": 0}, "resetting": {"enable": 1}, "stale_seconds": 0.7}
    keys |= {"plant_heartbeat": "scan", "reward": "builtins:len"}
    stopped = threading.Event()

    def scan():
        while not stopped.wait(0.005):
            server.memory.input[6] += 1

    (plc := threading.Thread(target=scan, daemon=True)).start()
    message = r"scan, the plant's heartbeat, has not changed on 127\.0\.0\.1"
    with find_target(config(signals, address=server.section()["address"], **keys))() as target:
        target.reset()
        target.step(np.array([1.0]))
        stopped.set()
        plc.join()
        with pytest.raises(DataError, match=message):
            wait_until(lambda: not target.step(np.array([1.0])))
        target.safe_state()
        with pytest.raises(DataError, match=message):
            target.reset()
        assert server.memory.coil[0] == 0


@pytest.mark.parametrize(
    "pdu", ["04 04 0001 0002", "03 02 0001", "04 00"], ids=["longer", "other function", "empty"]
)
def test_an_answer_that_does_not_fit_its_request_gives_no_value(pdu):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = find_opener(config(address=f"127.0.0.1:{listener.getsockname()[1]}")).open_driver()
        with listener.accept()[0] as peer:
            answer = bytes.fromhex(pdu)
            peer.sendall(bytes([0, 1, 0, 0, 0, 1 + len(answer), 1]) + answer)
            with pytest.raises(DataError, match=r"answer that does not fit, to read level \(input"):
                client.read()


def test_a_late_answer_to_an_action_does_not_pass_for_that_to_the_safe_state():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"socket://127.0.0.1:{listener.getsockname()[1]}"
        client = find_opener(config(address=address, stale_seconds=0.1)).open_driver()
        with listener.accept()[0] as peer:
            with pytest.raises(DataError, match="no valid answer"):
                client.write({"pump": 50})
            action = peer.recv(8)  # which function 6 echoes
            late = threading.Thread(target=lambda: (peer.recv(8), peer.sendall(action)))
            late.start()
            with pytest.raises(DataError, match="no valid answer"):
                client.write({"pump": 0})
            late.join()


@pytest.mark.parametrize(("scale", "raws"), [(1, [1, 7]), (-1, [0xFFFF, 0xFFF9])])
def test_rounding_a_value_never_takes_it_out_of_its_range(scale, raws):
    pump = SIGNALS["pump"] | {"type": "int16", "scale": scale, "range": [0.4, 7.6]}
    point = Point("pump", Modbus.model_validate(SECTION | {"signals": {"pump": pump}}))
    assert [point.encode(value)[0] for value in (0.4, 7.6)] == raws


@pytest.mark.parametrize("max_gap", range(4))
def test_requests_hold_each_value_whole_within_the_protocols_limits(max_gap):
    random = np.random.default_rng(max_gap)
    kinds = dict(enumerate(random.choice(["uint16", "float32"], 150, p=[0.01, 0.99]).tolist()))
    signals = {
        f"s{n}": {"table": "holding", "register": 2 * n, "type": t} for n, t in kinds.items()
    }
    signals |= {f"s{n}": {"table": "holding", "register": n} for n in range(400, 700)}
    section = Modbus.model_validate(SECTION | {"signals": signals})
    points = [Point(name, section) for name in signals]
    reads, writes = read_blocks(points, max_gap), write_blocks(points, False)
    for blocks, limit in ((reads, 125), (writes, 123)):
        assert sorted(p.name for block in blocks for p in block.points) == sorted(signals)
        assert max(block.count for block in blocks) == limit
    assert all(block.count == sum(point.size for point in block.points) for block in writes)


@pytest.mark.parametrize(
    ("given_as", "address"),
    [
        ("plc.example", "plc.example:502"),
        ("[::1]", "[::1]:502"),
        ("192.0.2.7:5020", "192.0.2.7:5020"),
        ("COM12", "COM12"),
        ("/dev/serial/by-path/pci-0:1", "/dev/serial/by-path/pci-0:1"),
    ],
)
def test_an_address_is_a_host_or_a_port(given_as, address):
    assert config(address=given_as).target.address == address


def changed(name, **keys):
    return {"signals": {name: SIGNALS.get(name, {}) | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"address": "tcp://plc"}, "address must be HOST:PORT, a serial port"),
        ({"baudrate": 9600}, "baudrate has no effect unless address is a serial port"),
        ({"address": "COM3", "device_id": 0}, "device_id is 0, which on RTU would write to every"),
        ({"observations": ["levl"]}, "levl is not under target.modbus.signals; did you mean level"),
        ({"safe": {"pump": 0, "level": 0}}, "level is in the input registers, which Modbus cannot"),
        ({"actions": {"pump": [0, 700]}}, "pump takes 0 to 655.35, not 700"),
        ({"safe": {"pump": -1}}, "pump takes 0 to 655.35, not -1"),
        ({"heartbeat": "pump"}, "lexci counts pump up by itself; remove it from"),
        ({"plant_heartbeat": "pump"}, "pump is a signal that lexci itself sends"),
        (changed("spare", table="coil"), "signals.spare.register is missing"),
        (changed("level", scal=2), "unknown key target.modbus.signals.level.scal; did you mean"),
        (changed("level", scale=0), "level.scale must not be 0"),
        (changed("level", bit=2), "level.scale has no effect on a bit"),
        (changed("level", type="bool"), "say which bit of the register it is"),
        (changed("level", type="int32", register=65535), "would reach beyond the last register"),
        (changed("pump", range=[10, 100]), "pump takes 10 to 100, not 0"),
        (changed("pump", range=[700, 800]), "outside what it can hold, 0 to 655.35"),
        (changed("pump", type="float32") | {"writes": "single"}, "would be half written"),
        (
            changed("fan", table="holding", register=3, type="int32") | {"heartbeat": "fan"},
            "signals.fan overlaps pump (holding register 4), and lexci writes both",
        ),
        (
            changed("beat", table="coil", register=3) | {"heartbeat": "beat", "recorded": ["beat"]},
            "beat is the heartbeat, which has no other use",
        ),
    ],
)
def test_a_mistake_is_named_before_a_connection_opens(keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        find_target(config(**keys))


@pytest.mark.posix
def test_a_line_that_does_not_open_says_why(tmp_path):
    for address, cause in ((free_address(), "refused"), (f"{tmp_path}/tty", "No such file")):
        with pytest.raises(DataError, match=f"{address} does not open: .*{cause}"):
            find_target(config(address=address))()


@pytest.mark.posix
def test_a_bit_that_its_range_holds_at_0_is_written_without_its_neighbours(server, driver):
    signals = {"start": {"table": "holding", "register": 5, "bit": 4, "range": [0, 0]}}
    client = driver(signals, safe={"pump": 0, "start": 0})
    server.memory.holding[5] = 0x1211
    client.write({"pump": 0, "start": 0})
    assert server.memory.holding[5] == 0x1201


@pytest.mark.posix
def test_a_choice_in_a_scaled_register_stays_a_whole_number(server):
    keys = {"discrete": ["pump"], "observations": ["level", "pump"], "reward": None}
    task = {"task": {"track": {"level": {"reference": 0, "tolerance": 1}}}}
    with find_target(config(top=task, address=server.section()["address"], **keys))() as target:
        target.reset()
        assert target.step(np.int64(7))[0][1] == 7
        assert server.memory.holding[4] == 700
