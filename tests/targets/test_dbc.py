"""DBC files as they come: which frames a config sends and reads. No bus is opened."""

import re
import sys
import threading

import can
import pytest

from lexci.config.loader import load_config
from lexci.core.errors import DataError, UsageError
from lexci.targets.signals.can.wiring import Wiring

DBC = """VERSION ""
NS_ :
    CM_
    BA_DEF_
    SG_MUL_VAL_
BS_:
BU_: Pc Oven
BO_ 16 Set: 4 Pc
 SG_ Power : 0|8@1+ (2,0) [0|400] "W" Oven
{sent}
BO_ 32 Get: 8 Oven
 SG_ Heat : 0|16@1+ (0.5,0) [0|900] "K" Pc
{read}
{rest}
"""
TASK = """
def reward(signals):
    return 0

def in_first_byte(name, data):
    data[0] = sum(data[1:]) + 1
    return data

def in_second_byte(name, data):
    data[1] = data[0] + 1
    return data
"""
FAN = ' SG_ Fan : 8|8@1+ (1,0) [0|0] "" Oven\n'
START = 'BA_DEF_ SG_ "GenSigStartValue" INT 0 255;\nBA_DEF_DEF_ "GenSigStartValue" {};\n'
J1939 = 'BA_DEF_ "ProtocolType" STRING;\nBA_ "ProtocolType" "J1939";\n'


def signal(name, start, length=8, rest='@1+ (1,0) [0|0] ""'):
    return f" SG_ {name} : {start}|{length}{rest} Pc\n"


@pytest.fixture
def wired(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "oven_task.py").write_text(TASK)

    def wired(sent="", read="", rest="", set_id=16, get_id=32, safe=None, **keys):
        text = DBC.format(sent=sent, read=read, rest=rest)
        text = text.replace("BO_ 16 ", f"BO_ {set_id} ").replace("BO_ 32 ", f"BO_ {get_id} ")
        (tmp_path / "oven.dbc").write_text(text)
        section = {
            "dbc": "oven.dbc",
            "interface": "virtual",
            "channel": "unopened",
            "observations": ["Heat"],
            "actions": {"Power": [0, 400]},
            "reward": "./oven_task.py:reward",
            "safe": {"Power": 10, **(safe or {})},
            "stale_seconds": 600,
            **keys,
        }
        return Wiring(load_config({"target": {"can": section}, "realtime": {"period": 0.1}}))

    return wired


def safe_frames(wiring):
    return [frame.data.hex() for frame in wiring.packer.frames({})]


def fed(wiring, *frames):
    inbox = wiring.new_inbox()
    for number, data in frames:
        inbox.take(can.Message(0, number, number > 0x7FF, data=bytes.fromhex(data)))
    return inbox


def heard(wiring, *frames):
    return {place.name: value for place, value in fed(wiring, *frames).read().items()}


def heat(value):
    return (2 * value).to_bytes(8, "little").hex()


@pytest.mark.parametrize(
    ("mark", "rest"), [("M", ""), ("m", ""), ("m", "SG_MUL_VAL_ 16 Top Page 3-5, 9-9;")]
)
def test_a_safe_value_is_sent_on_its_page_however_the_multiplexer_is_marked(wired, mark, rest):
    sent = signal(f"Page {mark}", 8) + signal("Top m3", 16) + signal("Floor m7", 16)
    wiring = wired(sent, rest=rest, safe={"Top": 0x4D, "Floor": 0x21})
    assert safe_frames(wiring) == ["05034d00", "05072100"]


def test_pages_within_pages_go_by_raw_values(wired):
    page = signal("Page M", 8, rest='@1+ (10,5) [0|0] ""')
    sent = page + signal("Zone m1M", 16) + signal("Top m2", 24)
    rest = "SG_MUL_VAL_ 16 Zone Page 1-1;\nSG_MUL_VAL_ 16 Top Zone 2-4000000000;"
    assert safe_frames(wired(sent, rest=rest, safe={"Top": 9})) == ["05010209"]


@pytest.mark.parametrize(
    ("keys", "frame"),
    [
        ({"sent": FAN, "rest": START.format(7)}, "05070000"),
        (
            {"sent": FAN, "rest": START.format(7) + 'BA_ "GenSigStartValue" SG_ 16 Fan 0;'},
            "05000000",
        ),
        ({"sent": FAN.replace("1+", "1-"), "rest": START.format(254)}, "05fe0000"),
        (
            {"sent": FAN.replace("(1,", "(0,"), "rest": START.format(7) + "VAL_ 16 Fan x;"},
            "05070000",
        ),
        ({"sent": FAN + signal("Lamp", 8, 1), "safe": {"Fan": 3, "Lamp": 1}}, "05030000"),
        ({"sent": signal("Beyond", 40)}, "05000000"),
        (
            {"sent": FAN, "safe": {"Fan": 0}, "checksum": "./oven_task.py:in_second_byte"},
            "05060000",
        ),
    ],
)
def test_the_rest_of_a_frame(wired, keys, frame):
    assert safe_frames(wired(**keys)) == [frame]


@pytest.mark.parametrize(
    ("rest", "is_fd", "switch"),
    [
        ('BA_DEF_DEF_ "VFrameFormat" "Classic";', False, False),
        ('BA_DEF_DEF_ "VFrameFormat" "StandardCAN_FD";', True, True),
        ('BA_ "VFrameFormat" BO_ 16 1; BA_DEF_DEF_ "CANFD_BRS" "0";', True, False),
        (
            'BA_ "VFrameFormat" BO_ 16 14;\nBA_DEF_DEF_ "CANFD_BRS" "0";\n'
            'BA_ "CANFD_BRS" BO_ 16 1;',
            True,
            True,
        ),
    ],
)
def test_the_frame_format_and_the_cycle_follow_defaults(wired, rest, is_fd, switch):
    definitions = """BA_DEF_ BO_ "VFrameFormat" ENUM "Classic","StandardCAN_FD";
        BA_DEF_ BO_ "CANFD_BRS" ENUM "0","1";
        BA_DEF_DEF_ "GenMsgCycleTime" 20;
        """
    wiring = wired(rest=definitions + rest)
    [frame] = wiring.packer.frames({})
    assert (frame.is_fd, frame.bitrate_switch, wiring.phases.send_cycle) == (is_fd, switch, 0.02)


@pytest.mark.parametrize(
    "flaw",
    [
        {"read": signal("Flags", 16) + signal("Alarm", 16, 1)},
        {"read": signal("Long", 60, 16) + signal("Huge", 16, 10**10) + signal("Empty", 16, 0)},
        {"read": signal("2nd", 16) + ' SG_ Broken : 24|8 (1,0) "" Pc'},
        {"read": signal("Orphan m1", 16) + signal("Twice", 24) + signal("Twice", 32)},
        {"read": "// SG_ Old" + signal("", 0)[5:]},
        {"rest": "BO_ 1075054137 Wide: 8 Oven\n" + signal("A", 0)},
        {"rest": "BO_ 48 Bad name: x\n" + signal("A", 0)},
        {"rest": "B0_ 48 Misspelt: 8 Oven\n" + signal("A", 0)},
        {"rest": 'VAL_ 32 Gone 0 "No";\nSIG_VALTYPE_ 48 Gone : 1;\nBA_ "Undefined" BO_ 32 1;'},
        {"rest": 'CM_ 32 "no kind";\nCM_ BO_ 32 "no end"\nCM_ BO_ 32 "a 5" pipe";\nCM_ "open'},
        {"rest": 'CM_ "It was;\nBO_ 33 Old: 8 Oven\n SG_ Heat : 8|8@1+ (1,0) [0|0] \\"\\" Pc\n";'},
        {"rest": "\x1a"},
    ],
)
def test_a_flaw_that_touches_no_signal_in_use_changes_nothing(wired, flaw):
    rest = flaw.get("rest", "") + '\nVAL_ 16 Power 3 "Low";\nBA_ "GenMsgCycleTime" BO_ 16 20;'
    wiring = wired(read=flaw.get("read", ""), rest=rest, safe={"Power": "Low"})
    assert (safe_frames(wiring), wiring.phases.send_cycle) == (["03000000"], 0.02)
    assert heard(wiring, (32, "5902ffffffffffff")) == {"Heat": 300.5}


def test_a_signal_goes_by_its_long_name_and_may_begin_with_a_digit(wired):
    read = signal("2nd", 23, 12, '@0- (1,0) [0.0|0.0] ""') + signal("Short", 32)
    rest = 'BA_ "SystemSignalLongSymbol" SG_ 32 Short "Longer";'
    wiring = wired(read=read, rest=rest, observations=["2nd", "Get.Longer"])
    assert heard(wiring, (32, "0000ffe007000000")) == {"2nd": -2, "Longer": 7}
    assert not wiring.phases.selection.read["2nd"].is_outside_range(-2)


PAGED = signal("Page M", 8) + signal("Top m3", 16)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sent": signal("Top m3", 16), "safe": {"Top": 1}}, "line 10: Top is on a page, but"),
        (
            {"sent": PAGED.replace("m3", "m300"), "safe": {"Top": 1}},
            "no room for the raw value 300",
        ),
        ({"sent": PAGED + signal("Zone M", 24), "safe": {"Top": 1}}, "name it in an SG_MUL_VAL_"),
        (
            {"sent": PAGED, "rest": "SG_MUL_VAL_ 16 Page Top 1-1;", "safe": {"Top": 1}},
            "its own mul",
        ),
        (
            {"sent": PAGED, "safe": {"Page": 0}, "actions": {"Page": [0, 9]}},
            "Top in Set (0x10) is sent too, and has no start value",
        ),
        (
            {"sent": FAN + signal("Lamp", 8, 1), "safe": {"Fan": 2, "Lamp": 1}},
            "Fan in Set (0x10) would be sent as 3, not 2",
        ),
        ({"sent": signal("Lamp", 7, 1), "safe": {"Lamp": 0}}, "Power in Set (0x10) shares bits"),
        ({"checksum": "./oven_task.py:in_first_byte"}, "as 2, not 10, since the checksum function"),
        (
            {
                "sent": FAN,
                "rest": 'VAL_ 16 Fan 256 "Max";',
                "safe": {"Fan": 0},
                "start": {"Fan": "Max"},
            },
            "no room for the raw value 256",
        ),
        (
            {"sent": FAN.replace("[0|0]", "[5|9]"), "rest": START.format(0)},
            "default start value, 0,",
        ),
        ({"sent": FAN.replace("@1+", "")}, "Fan in Set (0x10) is sent too, but oven.dbc is no"),
        ({"sent": FAN.replace("SG_", "SG")}, "line 10: it begins with neither BO_ nor SG_"),
        ({"sent": signal("Half", 28)}, "Half does not fit into 4 bytes"),
        ({"rest": "VAL_ 16 Power 3 Off;"}, "line 14 cannot be read from Off on"),
        ({"set_id": 4096}, "if it is an extended one, write 2147487744"),
        ({"get_id": 2**30}, "has more than 29 bits"),
        ({"get_id": 16}, "which lexci itself sends"),
        ({"rest": "BO_ 16 Again: 4 Pc\n" + FAN, "safe": {"Fan": 0}}, "have the same id"),
        ({"rest": 'CM_ "";\nB0_ 48 Next: 8 X\n' + FAN, "recorded": ["Fan"]}, "in line 15"),
        ({"read": signal("Heat", 16)}, "lines 12 and 13 both define Heat"),
        ({"rest": "B0_ 48 Next: 8 Oven\n" + signal("A", 16), "recorded": ["A"]}, "in line 14"),
        (
            {
                "read": signal("Flow", 32, 32),
                "rest": "SIG_VALTYPE_ 33 Flow : 1;",
                "recorded": ["Flow"],
            },
            "may mean that Flow is a float",
        ),
        (
            {
                "rest": "BO_ 48 Aim: 4 Pc\n" + signal("Goal", 0, 32) + "SIG_VALTYPE_ 48 Goal : 1;",
                "safe": {"Goal": 0.1},
                "actions": {"Goal": [0, 1e39]},
            },
            "Goal in Aim (0x30) would be sent as inf",
        ),
    ],
)
def test_what_would_not_be_sent_or_read_as_meant_is_refused(wired, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        wired(**keys)


def test_other_pages_carry_the_common_signals_and_disturb_no_page(wired):
    read = signal("Page m", 16) + signal("Top m1", 24)
    frames = (32, "0200010700000000"), (32, "0400090800000000")
    assert heard(wired(read=read, recorded=["Top"]), *frames) == {"Heat": 2, "Top": 7}
    assert heard(wired(read=read, observations=["Top"]), *frames, (32, "000009")) == {"Top": 7}


def test_a_large_id_without_its_flag_is_received_as_extended(wired):
    assert heard(wired(get_id=0x10630000), (0x10630000, heat(4))) == {"Heat": 4}


def j1939(wired, number, rest="", **keys):
    return wired(get_id=2**31 + number, rest=rest + J1939, **keys)


@pytest.mark.parametrize(
    ("listed", "taken", "ignored"),
    [
        (0x18FEEEFE, [0x18FEEE00, 0x0CFEEE00], [0x18FEEF00, 0x19FEEE00]),
        (0x18FEEE05, [0x18FEEE05, 0x0CFEEE05], [0x18FEEE00, 0x18FEEEFE]),
        (0x18EFFEFE, [0x18EF2100, 0x14EF2100], [0x18EE2100]),
        (0x18EF2105, [0x14EF2105, 0x18EFFF05], [0x18EF2205, 0x18EF2106]),
    ],
)
def test_j1939_goes_by_the_pgn_and_the_addresses_that_the_dbc_knows(wired, listed, taken, ignored):
    wiring = j1939(wired, listed)
    for number in taken:
        others = [(other, heat(9)) for other in ignored]
        assert heard(wiring, *others, (number, heat(4)), *others) == {"Heat": 4}


def test_two_senders_of_a_signal_are_never_mixed(wired):
    one, other = (0x18FEEE00, heat(4)), (0x18FEEE01, heat(9))
    message = r"both 0x18FEEE00 and 0x18FEEE01; .* target.can.ids: \{Get: 0x18FEEE00\}"
    wiring = j1939(wired, 0x18FEEEFE)
    with pytest.raises(DataError, match=message):
        heard(wiring, one, other)
    with pytest.raises(DataError, match=message):  # after the adapter was opened again
        heard(wiring, other)
    assert heard(j1939(wired, 0x18FEEEFE, ids={"Get": other[0]}), other, one) == {"Heat": 9}
    own = f"BO_ {2**31 + 0x0CFEEE01} Second: 8 Oven\n"
    assert heard(j1939(wired, 0x18FEEEFE, own), other, one, other) == {"Heat": 4}
    unavailable = (other[0], "ff" * 8)
    assert heard(j1939(wired, 0x18FEEEFE), unavailable, one, unavailable) == {"Heat": 4}


def test_a_second_sender_is_waited_for_before_anything_moves(wired):
    wiring = j1939(wired, 0x18FEEEFE, 'BA_DEF_DEF_ "GenMsgCycleTime" 60000;\n')
    inbox = fed(wiring, (0x18FEEE00, heat(4)))
    threading.Timer(0.05, inbox.take, [can.Message(0, 0x18FEEE01, data=bytes(8))]).start()
    with pytest.raises(DataError, match="comes as both"):
        inbox.wait_for_first(60)


def test_without_j1939_a_similar_id_is_only_named(wired):
    inbox = fed(wired(get_id=2**31 + 0x18FEEEFE, stale_seconds=0.01), (0x18FEEE00, heat(4)))
    with pytest.raises(DataError, match=r"Heat .* has not come .* 0x18FEEE00 came"):
        inbox.wait_for_first(0.01)


def test_a_j1939_frame_has_the_configured_addresses_and_ones_in_unused_bits(wired, caplog):
    keys = {"set_id": 2**31 + 0x0C00FEFE, "rest": J1939}
    [frame] = wired(**keys, ids={"Set": 0x0C000003}).packer.frames({})
    assert (frame.arbitration_id, frame.data.hex(), caplog.text) == (0x0C000003, "05ffffff", "")
    wired(**keys)
    assert "Set (0xC00FEFE) is sent with the DBC's placeholder" in caplog.text


def test_a_control_process_does_not_repeat_the_warning(wired, caplog, monkeypatch):
    monkeypatch.setattr("multiprocessing.parent_process", object)
    wired(set_id=2**31 + 0x0C00FEFE, rest=J1939)
    assert not caplog.text
