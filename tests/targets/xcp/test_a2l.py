"""Reading A2L files. The expected numbers are worked out by hand."""

import math
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from lexci.core.errors import DataError, UsageError
from lexci.targets.signals.xcp.a2l.description import Description
from tests.processes import ROOT
from tests.targets.xcp.ecu import PLANT, a2l, plant

METHODS = r"""
/begin COMPU_METHOD linear "" LINEAR "" "\"C" COEFFS_LINEAR 0.5 -40 /end COMPU_METHOD
/begin COMPU_METHOD falling "" LINEAR "" "" COEFFS_LINEAR -2 100 /end COMPU_METHOD
/begin COMPU_METHOD rational "" RAT_FUNC "" "" COEFFS 0 4 8 0 0 5 /end COMPU_METHOD
/begin COMPU_METHOD inverse "" RAT_FUNC "" "" COEFFS 0 0 600 0 1 0 /end COMPU_METHOD
/begin COMPU_METHOD quadratic "" RAT_FUNC "" "" COEFFS 1 0 0 0 0 1 /end COMPU_METHOD
/begin COMPU_METHOD formula "" FORM "" ""
  /begin FORMULA "sqrt(X1) * 2 + 1" FORMULA_INV "pow((X1 - 1) / 2, 2)" /end FORMULA
/end COMPU_METHOD
/begin COMPU_METHOD one_way "" FORM "" "" /begin FORMULA "(x >> 4 & 3) + 0x10" /end FORMULA
/end COMPU_METHOD
/begin COMPU_METHOD no_inverse "" FORM "" ""
  /begin FORMULA "X1 * 2" FORMULA_INV "X1 / 4" /end FORMULA
/end COMPU_METHOD
/begin COMPU_METHOD call "" FORM "" "" /begin FORMULA "print(X1)" /end FORMULA /end COMPU_METHOD
/begin COMPU_METHOD caret "" FORM "" "" /begin FORMULA "X1 ^ 2" /end FORMULA /end COMPU_METHOD
/begin COMPU_METHOD curve "" TAB_INTP "" "" COMPU_TAB_REF points /end COMPU_METHOD
/begin COMPU_TAB points "" TAB_INTP 3 10 100 20 50 40 40 /end COMPU_TAB
/begin COMPU_METHOD stepped "" TAB_NOINTP "" "" COMPU_TAB_REF steps /end COMPU_METHOD
/begin COMPU_TAB steps "" TAB_NOINTP 2 1 3.5 7 2.25 DEFAULT_VALUE_NUMERIC 99 /end COMPU_TAB
/begin COMPU_METHOD gear "" TAB_VERB "" "" COMPU_TAB_REF gears /end COMPU_METHOD
/begin COMPU_VTAB gears "" TAB_VERB 2 0 "Park" 3 "Drive ""D"" /begin" /end COMPU_VTAB
/begin COMPU_METHOD sensor "" IDENTICAL "" "x" STATUS_STRING_REF states REF_UNIT bar
/end COMPU_METHOD
/begin COMPU_VTAB_RANGE states "" 1 250 255 "Open circuit" /end COMPU_VTAB_RANGE
/begin UNIT bar "" "bar" DERIVED /end UNIT
"""
STRUCTURES = """
/begin TYPEDEF_MEASUREMENT Speed "" UWORD linear 0 0 0 100 /end TYPEDEF_MEASUREMENT
/begin TYPEDEF_CHARACTERISTIC Gains "" VAL_BLK ULONG 0 linear 1 9 MATRIX_DIM 3
/end TYPEDEF_CHARACTERISTIC
/begin TYPEDEF_STRUCTURE Wheel "" 20
  /begin STRUCTURE_COMPONENT gain Gains 8 /end STRUCTURE_COMPONENT
  /begin STRUCTURE_COMPONENT speed Speed 2 MATRIX_DIM 2 /end STRUCTURE_COMPONENT
/end TYPEDEF_STRUCTURE
/begin INSTANCE car.wheels "" Wheel 1000 MATRIX_DIM 4 ECU_ADDRESS_EXTENSION 2 /end INSTANCE
/begin MEASUREMENT cells "" SWORD linear 0 0 0 0 ECU_ADDRESS 2000 MATRIX_DIM 2 3 1 /end MEASUREMENT
/begin MEASUREMENT old "" ULONG linear 0 0 0 0 ARRAY_SIZE 5 ECU_ADDRESS 3000 /end MEASUREMENT
/begin MEASUREMENT old[7].x "" UBYTE linear 0 0 0 0 ECU_ADDRESS 3500 /end MEASUREMENT
/begin CHARACTERISTIC map "" MAP 4000 UWORD 0 linear 0 9
  /begin AXIS_DESCR FIX_AXIS NO_INPUT_QUANTITY linear 2 0 1 FIX_AXIS_PAR_DIST 0 1 2 /end AXIS_DESCR
  /begin AXIS_DESCR FIX_AXIS NO_INPUT_QUANTITY linear 3 0 2 FIX_AXIS_PAR_DIST 0 1 3 /end AXIS_DESCR
/end CHARACTERISTIC
"""
STARTER = ROOT / "minion_stubs/xcp/ecu.a2l"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("a2l") / "ecu.a2l"

    def read(body, transport="udp", **traits):
        path.write_text(a2l(body + METHODS, **traits))
        return Description(path, None, None, transport)

    return read


def measurement(datatype, options="", method="NO_COMPU_METHOD"):
    return f'/begin MEASUREMENT x "" {datatype} {method} 0 0 0 0 ECU_ADDRESS 8 {options} /end MEASUREMENT'  # noqa: E501


def characteristic(layout, options="", method="NO_COMPU_METHOD", limits="-1e9 1e9"):
    return f'/begin CHARACTERISTIC x "" VALUE 8 {layout} 0 {method} {limits} {options} /end CHARACTERISTIC'  # noqa: E501


def operation(mask, *steps):
    return f"BIT_MASK {mask} /begin BIT_OPERATION {' '.join(steps)} /end BIT_OPERATION"


@pytest.mark.parametrize(
    ("datatype", "options", "data", "value"),
    [
        ("UBYTE", "", "fe", 254),
        ("SBYTE", "BIT_MASK 0xFFFFFFFF", "fe", -2),
        ("SWORD", "", "18fc", -1000),
        ("SWORD", "BYTE_ORDER MSB_FIRST", "fc18", -1000),
        ("ULONG", "BYTE_ORDER MSB_FIRST_MSW_LAST", "56781234", 0x12345678),
        ("ULONG", "BYTE_ORDER MSB_LAST_MSW_FIRST", "34127856", 0x12345678),
        ("A_INT64", "", "00000000ffffffff", -(2**32)),
        ("FLOAT16_IEEE", "", "003e", 1.5),
        ("FLOAT32_IEEE", "BYTE_ORDER MSB_FIRST BIT_MASK 0xFFFFFFFF", "c0200000", -2.5),
        ("FLOAT64_IEEE", "", "000000000000f83f", 1.5),
        ("UWORD", "BIT_MASK 0x0F00", "34a2", 2),
        ("SWORD", "BIT_MASK 0xF000", "34a2", 10),
        ("UWORD", operation("0xF000", "RIGHT_SHIFT 12", "SIGN_EXTEND"), "34a2", -6),
        ("UBYTE", operation("0x0F", "LEFT_SHIFT 2"), "f3", 12),
    ],
)
def test_bytes_become_numbers(read, datatype, options, data, value):
    assert read(measurement(datatype, options)).variable("x").decode(bytes.fromhex(data)) == value


@pytest.mark.parametrize(
    ("method", "raw", "value"),
    [
        ("linear", 100, 10),
        ("falling", 30, 40),
        ("rational", 12, 13),  # (4 * 13 + 8) / 5
        ("inverse", 50, 12),
        ("formula", 49, 15),
        ("curve", 15, 75),
        ("curve", 30, 45),
        ("stepped", 7, 2.25),
        ("gear", 3, 3),
    ],
)
def test_conversions_go_both_ways(read, method, raw, value):
    variable = read(characteristic("UBYTE", method=method)).variable("x")
    assert variable.decode(bytes([raw])) == pytest.approx(value)
    assert variable.encode(value) == bytes([raw])


def test_units_names_of_values_and_defaults_come_from_the_conversion(read):
    def variable(method, options=""):
        return read(measurement("UBYTE", options, method)).variable("x")

    assert [variable("linear").unit, variable("sensor").unit] == ['"C', "bar"]
    assert variable("linear", 'PHYS_UNIT "K"').unit == "K"
    assert variable("gear").quantity("x").choices == {"Park": 0, 'Drive "D" /begin': 3}
    assert variable("stepped").decode(b"\2") == 99
    assert variable("one_way").decode(b"\x6f") == 18
    quantity = variable("falling").quantity("x")
    assert (quantity.low, quantity.high, quantity.resolution) == (-410, 100, 2)


@pytest.mark.parametrize(
    ("block", "data", "why"),
    [
        (measurement("UBYTE", method="sensor"), "fb", "the ECU reports Open circuit"),
        (measurement("UBYTE", method="curve"), "05", "its raw value 5 has no physical one"),
        (measurement("UBYTE", method="inverse"), "00", "its raw value 0 has no physical one"),
        (measurement("UBYTE", "BIT_MASK 0x7F ERROR_MASK 0x80"), "81", "the ECU has set a bit"),
        (measurement("FLOAT32_IEEE"), "0000c07f", "its raw value nan"),
    ],
)
def test_a_value_that_the_ecu_marks_as_invalid_is_no_measurement(read, block, data, why):
    with pytest.raises(DataError, match=f"x is invalid: {why}"):
        read(block).variable("x").decode(bytes.fromhex(data))


@pytest.mark.parametrize("method", ["linear", "falling", "inverse", "formula", "curve"])
def test_an_action_gets_the_nearest_raw_value_within_its_bounds(read, method):
    variable = read(characteristic("UBYTE", method=method, limits="3.1 90.3")).variable("x")
    quantity, possible = variable.quantity("x"), []
    for raw in range(256):
        with suppress(DataError):
            possible.append(variable.decode(bytes([raw])))
    possible = sorted(value for value in possible if 3.1 <= value <= 90.3)
    low, high = possible[1] - 1e-3, possible[-2] + 1e-3
    for action in np.linspace(low, high, 300).tolist():
        sent = variable.decode(variable.encode(quantity.nearest(action, low, high)))
        assert low <= sent <= high
        assert abs(sent - action) <= min(abs(value - action) for value in possible[1:-1]) + 1e-9


def test_nothing_is_encoded_beyond_the_limits_or_the_type(read):
    variable = read(characteristic("UBYTE", method="linear", limits="-30.4 500")).variable("x")
    assert variable.encode(-30.4) == bytes([20])  # 19 is nearer, but means -30.5
    for value in (-30.5, 88, 501, math.nan):
        with pytest.raises(DataError, match=r"x (takes|has no raw value)"):
            variable.encode(value)


@pytest.mark.parametrize("layout", ["UBYTE", "FLOAT32_IEEE"])
def test_an_inverse_formula_that_is_wrong_is_not_followed(read, layout):
    variable = read(characteristic(layout, method="no_inverse")).variable("x")
    with pytest.raises(DataError, match="no raw value for 100"):
        variable.encode(100)


def test_a_masked_value_leaves_the_other_bits(read):
    variable = read(characteristic("UWORD", "BIT_MASK 0x0FF0 BYTE_ORDER MSB_FIRST")).variable("x")
    assert variable.encode(0x12, bytes.fromhex("abcd")).hex() == "a12d"
    assert variable.quantity("x").high == 255


@pytest.mark.parametrize(
    ("name", "address", "size", "is_writable"),
    [
        ("car.wheels[2].speed[1]", 1044, 2, False),
        ("car.wheels[3].gain[2]", 1076, 4, True),
        ("cells[5]", 2010, 2, False),
        ("old[4]", 3016, 4, False),
        ("old[7].x", 3500, 1, False),
        ("map[5]", 4010, 2, True),
    ],
)
def test_elements_and_members_have_their_own_addresses(read, name, address, size, is_writable):
    variable = read(STRUCTURES).variable(name)
    assert (variable.address, variable.size) == (address, size)
    assert (not variable.unwritable, variable.extension) == (is_writable, 2 * name.count("car"))


def test_calibration_memory_is_offset_and_mapped_as_its_segment_says(read):
    segment = """ECU_CALIBRATION_OFFSET 0x100
    /begin MEMORY_SEGMENT cal "" DATA FLASH INTERN 0x100 0x100 -1 -1 -1 -1 -1
      /begin IF_DATA XCP /begin SEGMENT 4 2 7 0 0
        /begin ADDRESS_MAPPING 0x104 0x9000 0x10 /end ADDRESS_MAPPING
      /end SEGMENT /end IF_DATA
    /end MEMORY_SEGMENT"""
    variable = read(characteristic("UBYTE"), parameters=segment).variable("x")
    assert (variable.address, variable.extension, variable.segment) == (0x9004, 7, 4)
    assert read(measurement("UBYTE"), parameters=segment).variable("x").address == 8


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        (STRUCTURES, "cels[1]", "no measurement or characteristic cels[1]; did you mean cells?"),
        (STRUCTURES, "map[6]", "map has the elements map[0] to [5]"),
        (STRUCTURES, "cells", "cells has the elements cells[0] to [5]"),
        (STRUCTURES, "car.wheels[0].sped", "did you mean car.wheels[0].speed?"),
        (STRUCTURES, "old[1].y", "old[1] is a single number"),
        (measurement("UBYTE", method="lost"), "x", "ecu.a2l:2: MEASUREMENT x needs the COMPU_"),
        (measurement("UBYTE", method="quadratic"), "x", "is quadratic"),
        (measurement("UBYTE", method="call"), "x", "cannot read: print(X1)"),
        (measurement("UBYTE", method="caret"), "x", "cannot read: X1 ^ 2"),
        (measurement("UBYTE", "BYTE_ORDER BIG_ENDIAN"), "x", "tools read in opposite ways"),
        (measurement("UBYTE", "ADDRESS_TYPE PLONG"), "x", "is a pointer"),
        (measurement("UBYTE", "BIT_MASK 0,5"), "x", "has 0,5 in place of a number"),
        (measurement("UBYTE", "BIT_MASK 0x100"), "x", "BIT_MASK outside its type"),
        (measurement("UBYTE") + "\n" + measurement("SBYTE"), "x", "and ecu.a2l:3 both define x"),
        ('/begin MEASUREMENT x "" UBYTE /end MEASUREMENT', "x", "has no ECU_ADDRESS"),
        (
            characteristic("axes") + "/begin RECORD_LAYOUT axes NO_AXIS_PTS_X 1 UBYTE "
            "FNC_VALUES 2 UBYTE ROW_DIR DIRECT /end RECORD_LAYOUT",
            "x",
            "is stored with NO_AXIS_PTS_X",
        ),
        ('/include "parts.a2l"', "x", "parts.a2l, which is missing"),
        ("/include ecu.a2l", "x", "ecu.a2l includes itself"),
        ("/begin GROUP g", "x", "/end MODULE comes while GROUP from ecu.a2l:2 is open"),
        ("/* no end", "x", "ecu.a2l:2: a string or a comment has no end"),
    ],
)
def test_a_flaw_is_named(read, body, name, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(body).variable(name)


def facts(path, encoding=None):
    description = Description(path, encoding, None, "can")
    variables = map(description.variable, ("flow", "valve", "enable"))
    return (
        description.epk,
        [(v.address, v.code, v.mask, v.unit, v.limits, v.conversion.slope) for v in variables],
        description.interface.events,
        description.interface.can_number("CAN_ID_SLAVE"),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_as_tools_write_it_reads_like_a_clean_one(tmp_path, encoding, newline):
    """With includes in other folders, a grammar that was not passed on, and comments anywhere."""
    text = STARTER.read_text()
    methods = "\n".join(re.findall(r"/begin COMPU_METHOD.*", text))
    text = re.sub(r"/begin COMPU_METHOD.*", "", text).replace(
        "/begin MOD_COMMON",
        r"""/include "XCP_104.aml" /include "parts\methods.a2l" // /end MODULE "
        /begin A2ML block "IF_DATA" taggedunion { "XCP" struct { char[101]; }; }; /end A2ML
        /* /begin CHARACTERISTIC valve "" VALUE 0 Byte 0 Percent 0 1 /end CHARACTERISTIC */
        /begin MEASUREMENT unused "C:\\logs\\" broken /end MEASUREMENT
        /begin MOD_COMMON""",
    )
    text = text.replace('valve "Its opening"', '/* Name */ valve/**/"Öffnung // /* ° \\" BIT_MASK"')
    text = text.replace("VALUE 0x20001000", "VALUE // Type\n 536875008").replace(
        "0 100", "0. 1E+02"
    )
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/methods.a2l").write_text("/include last.a2l")
    (tmp_path / "parts/last.a2l").write_text(f"{methods}\n{methods} // no new line", "utf-16")
    (tmp_path / "ecu.a2l").write_text(text, encoding, newline=newline)
    assert facts(tmp_path / "ecu.a2l") == facts(STARTER)


@pytest.mark.posix
def test_a2ltool_accepts_the_starter_and_what_it_writes_reads_the_same(read, tmp_path):
    def rewritten(path, *flags):
        command = [Path(sys.executable).with_name("a2ltool"), path, "--sort", *flags]
        done = subprocess.run(
            [*command, "-o", tmp_path / "out.a2l"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
        return tmp_path / "out.a2l", done.stdout

    path, said = rewritten(STARTER, "--strict", "--check")
    assert "No problems found" in said and facts(path) == facts(STARTER)
    (tmp_path / "in.a2l").write_text(a2l(STRUCTURES + METHODS))
    description = Description(rewritten(tmp_path / "in.a2l")[0], None, None, "udp")
    assert description.variable("car.wheels[3].gain[2]").address == 1076


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    text = STARTER.read_text().rstrip()
    for end in range(0, len(text), 41):
        (tmp_path / "ecu.a2l").write_text(text[:end])
        with pytest.raises(DataError, match=r"ecu\.a2l"):
            facts(tmp_path / "ecu.a2l")


def event_list(stated):
    data = f"/begin IF_DATA XCP /begin DAQ_EVENT {stated} /end DAQ_EVENT /end IF_DATA"
    return PLANT.replace("/end MEASUREMENT", f"{data} /end MEASUREMENT")


FIXED = event_list("FIXED_EVENT_LIST EVENT 1")
VARIABLE = event_list(
    "VARIABLE /begin AVAILABLE_EVENT_LIST EVENT 0 EVENT 1 /end AVAILABLE_EVENT_LIST "
    "/begin DEFAULT_EVENT_LIST EVENT 1 /end DEFAULT_EVENT_LIST"
)


@pytest.mark.parametrize(
    ("body", "daq", "cycle"),
    [
        (PLANT, False, 0),
        (PLANT, "Slow task", 0.1),
        (PLANT, 0, 0.005),
        (FIXED, True, 0.1),
        (VARIABLE, True, 0.1),
        (VARIABLE, {"flow": "fast"}, 0.005),
    ],
)
def test_a_signal_comes_at_its_event(tmp_path, body, daq, cycle):
    phases = plant(tmp_path, a2l(body), daq=daq).phases
    assert phases.selection.read["flow"].cycle == pytest.approx(cycle)


def with_valve(options):
    return PLANT.replace("percent 0 100", f"percent 0 100 {options}")


@pytest.mark.parametrize(
    ("body", "keys", "message"),
    [
        (PLANT, {"safe": {"flow": 0}}, "flow is a measurement, and lexci writes only"),
        (PLANT, {"actions": {"valve": [0, 101]}}, "valve takes 0 to 100, not 101"),
        (with_valve("READ_ONLY"), {}, "valve is marked READ_ONLY"),
        (with_valve("CALIBRATION_ACCESS OFFLINE_CALIBRATION"), {}, "marked OFFLINE_CALIBRATION"),
        (with_valve("BIT_MASK 0xFFF7"), {}, "valve has a BIT_MASK with gaps"),
        (PLANT.replace("0 percent", "0 one_way"), {}, "valve has a conversion with no way back"),
        (PLANT.replace("0x2004", "0x0"), {}, "valve has the address 0"),
        (PLANT.replace("0x2004", "0x200A"), {}, "names valve and enable, which overlap"),
        (PLANT, {"daq": True}, "gives flow no event; name one under target.xcp.daq: Fast task, "),
        (FIXED, {"daq": "fast"}, "flow has no event fast"),
        (FIXED, {"daq": {"flw": "slow"}}, "did you mean flow?"),
        (PLANT, {"identifier": "x"}, "is for an A2L without an EPK"),
        (PLANT, {"module": "n"}, "ecu.a2l has no module n"),
        (PLANT, {"address": "127.0.0.1:5555"}, "must be udp://HOST:PORT, tcp://HOST:PORT or can"),
        (PLANT, {"address": "can://soketcan/can0"}, "did you mean socketcan?"),
        (PLANT, {"command_id": 3}, "has no effect on Ethernet"),
    ],
)
def test_a_config_that_does_not_fit_the_file_is_refused(tmp_path, body, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        plant(tmp_path, a2l(body + METHODS), **keys)
