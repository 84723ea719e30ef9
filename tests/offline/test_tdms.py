"""TDMS files, written here byte by byte as NI's description of the format has them."""

import struct

import numpy as np
import pytest

from lexci import LexciError

MAP = {"observations": ["flow"], "actions": {"valve": [0, 2]}, "period": 0.5}
T, FLOW, VALVE = 0.5 * np.arange(6), np.arange(10.0, 16), np.arange(6.0) / 4
START, FROM_1904 = 1_800_000_000, 2_082_844_800
STAMP = np.dtype([("fraction", "<u8"), ("seconds", "<i8")])
TYPES = {np.dtype("i2"): 2, np.dtype("u4"): 7, np.dtype("f8"): 10, STAMP: 0x44}


def stamps(*times):
    return np.array([(int(t % 1 * 2**64), int(t) + FROM_1904) for t in times], STAMP)


def text(words):
    return struct.pack("<I", len(words.encode())) + words.encode()


def value(given):
    if isinstance(given, str):
        return struct.pack("<I", 0x20) + text(given)
    return struct.pack("<I", TYPES[np.asarray(given).dtype]) + np.asarray(given).tobytes()


def segment(channels, interleaved=False):
    """`channels` has the values and the properties for each group and name."""
    about = struct.pack("<I", len(channels))
    for (group, name), (values, properties) in channels.items():
        about += text(f"/'{group}'/'{name}'")
        about += struct.pack("<IIIQI", 20, TYPES[values.dtype], 1, len(values), len(properties))
        about += b"".join(text(key) + value(given) for key, given in properties.items())
    columns = [values for values, _ in channels.values()]
    data = np.stack(columns, 1).tobytes() if interleaved else b"".join(map(bytes, columns))
    flags = 0b1110 | 0x20 * interleaved
    return b"TDSm" + struct.pack("<IIQQ", flags, 4713, len(about + data), len(about)) + about + data


@pytest.fixture
def saved(tmp_path):
    def save(*segments):
        (tmp_path / "log.tdms").write_bytes(b"".join(segments))
        return tmp_path / "log.tdms"

    return save


def is_the_log(episodes, rows=6):
    (episode,) = episodes
    np.testing.assert_allclose(episode.observations[:, 0], FLOW[:rows])
    np.testing.assert_allclose(episode.actions[:, 0], VALVE[: rows - 1])
    return True


def test_waveforms_meet_by_their_start_times_and_are_scaled(imported, saved):
    def waveform(start, increment, **more):
        return {"wf_start_time": stamps(start), "wf_increment": increment, **more}

    scale = {
        "NI_Scaling_Status": "unscaled",
        "NI_Number_Of_Scales": np.uint32(1),
        "NI_Scale[0]_Scale_Type": "Linear",
        "NI_Scale[0]_Linear_Slope": 0.2,
        "NI_Scale[0]_Linear_Y_Intercept": 8.0,
    }
    flow = np.arange(36, dtype="i2"), waveform(START - 1, 0.1, unit_string="l/min", **scale)
    valve = VALVE, waveform(START - 0.25, 0.5, wf_start_offset=0.25)
    episodes = imported(saved(segment({("AI", "Dev1/flow"): flow, ("AO", "valve"): valve})), **MAP)
    assert is_the_log(episodes) and imported.units[0] == "l/min"
    assert episodes[0].timestamps.tolist() == (START + T[:-1]).tolist()


def test_each_group_has_its_own_channel_of_times(imported, saved):
    fast = 0.25 * np.arange(11)
    file = saved(
        segment({("a", "Time"): (stamps(*START + fast), {}), ("a", "Flow"): (10 + 2 * fast, {})}),
        segment({("b", "Time"): (stamps(*START + T), {}), ("b", "Valve [%]"): (VALVE, {})}),
    )
    episodes = imported(file, **MAP, time="Time")
    assert is_the_log(episodes) and imported.units[1] == "%"
    with pytest.raises(LexciError, match=r"a\.Flow has 11 samples, and b\.Valve \[%\] 6"):
        imported(file, **MAP)


def test_a_file_that_was_cut_off_gives_what_it_holds(imported, saved, caplog):
    first, second = (
        segment({("g", "flow"): (FLOW[rows], {}), ("g", "valve"): (VALVE[rows], {})}, True)
        for rows in (slice(2), slice(2, 6))
    )
    assert is_the_log(imported(saved(first, second), **MAP))
    assert "not written to its end" not in caplog.text
    assert is_the_log(imported(saved(first, second[:-20]), **MAP), rows=4)
    assert "not written to its end" in caplog.text


def test_what_cannot_be_read_is_named(imported, saved):
    whole = segment({("g", "flow"): (FLOW, {}), ("g", "valve"): (VALVE, {})})
    with pytest.raises(LexciError, match="needs --map"):
        imported(saved(whole))
    with pytest.raises(LexciError, match="only the index"):
        imported(saved(b"TDSh" + whole[4:]), **MAP)
    with pytest.raises(LexciError, match=r"log\.tdms cannot be read as TDMS"):
        imported(saved(whole, b"x" * 99), **MAP)


def test_letter_case_tells_two_channels_apart_even_beside_a_unit(imported, saved):
    channels = {"q": T, "Q [l/min]": FLOW, "valve": VALVE}
    file = saved(segment({("rig", name): (values, {}) for name, values in channels.items()}))
    assert is_the_log(imported(file, **{**MAP, "observations": ["Q"]}))
