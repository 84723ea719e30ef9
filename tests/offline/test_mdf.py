"""MDF files as loggers and gateways write them."""

import struct

import numpy as np
import pytest
from asammdf import MDF, Signal
from asammdf.blocks.v2_v3_blocks import ChannelConversion

from lexci import LexciError

MAP = {"observations": ["y"], "actions": {"u": [0, 1]}, "reward": "u", "period": 1}
SCALE = {"a": 0.5, "b": -40.0}


def saved(folder, values, version="4.10", **options):
    """The channel y has these raw values, one a second."""
    times = np.arange(float(len(values)))
    y = Signal(np.array(values, np.uint16), times, name="y", **options)
    with MDF(version=version) as mdf:
        mdf.append([Signal(0 * times, times, name="u"), Signal(times, times, name="x"), y])
        return mdf.save(folder / "log.mf4", overwrite=True)


def observed(episodes):
    return [episode.observations[:, 0].tolist() for episode in episodes]


def named(text, code=65535, **more):
    return {"val_0": code, "text_0": text, **more}


def ranged(lower, upper, inside, outside):
    return {"lower_0": lower, "upper_0": upper, "text_0": inside, "default_addr": outside}


@pytest.mark.parametrize("repeats", [1, 60])  # asammdf converts many values in another way
@pytest.mark.parametrize(
    ("conversion", "unit", "expected"),
    [
        (named("not available", default_addr=SCALE), "", [20, 21, 21, 23]),
        (named("Kurzschluss", default_addr=SCALE), "", [20, 21, 21, 23]),
        (ranged(0, 64255, SCALE, b"?"), "", [20, 21, 21, 23]),
        (ranged(65280, 65535, "x", SCALE), "", [20, 21, 21, 23]),
        (named("SignalNotAvailable"), "", [120, 122, 122, 126]),
        (named("Error", default_addr={"a": 1.0, "b": 0.0}), "rpm", [120, 122, 122, 126]),
        (named("full"), "", [120, 122, 65535, 126]),
    ],
)  # fmt: skip
def test_a_code_is_no_measurement(imported, tmp_path, caplog, conversion, unit, expected, repeats):
    raw = [120, 122, 65535, 126, *range(200, 196 + 4 * repeats)]
    (values,) = observed(
        imported(saved(tmp_path, raw, conversion=dict(conversion), unit=unit), **MAP)
    )
    assert values[:4] == expected and len(values) == len(raw)
    assert ("samples of y that are no measurements" in caplog.text) == (65535 not in expected)


def test_named_states_stay_numbers_and_an_absent_flag_ends_nothing(imported, tmp_path):
    states = named("fine", 0, val_1=1, text_1="Error", val_2=3, text_2="SNA")
    file = saved(tmp_path, [0, 0, 3, 0, 1], conversion=states)
    (episode,) = imported(file, **MAP | {"observations": ["x"]}, terminated="y", outcome_row="next")
    assert len(episode) == 4 and episode.terminated
    standstill = named("standstill", 0, default_addr={"a": 0.5, "b": 0.0})
    file = saved(tmp_path, [4, 0, 2], conversion=standstill, unit="m/s")
    assert observed(imported(file, **MAP)) == [[2, 0, 1]]


@pytest.mark.parametrize("keys", [{"observations": ["x", "y"]}, {"reward": "y"}])
@pytest.mark.parametrize("how", ["code", "bit"])
def test_no_value_is_held_through_a_long_absence(imported, tmp_path, monkeypatch, keys, how):
    monkeypatch.setattr("lexci.offline.channel_table.RECORDS", 4)
    raw = np.array([1] * 4 + [65535] * 6 + [1] * 3)
    options = {"conversion": named("n/a")} if how == "code" else {"invalidation_bits": raw > 1}
    episodes = imported(saved(tmp_path, raw, **options), **MAP | {"observations": ["x"]} | keys)
    assert observed(episodes) == [list(range(7)), [10, 11, 12]]


def test_mdf_3_has_its_scale_in_the_text_for_unnamed_values(imported, tmp_path):
    table = ranged(65535, 65535, b"SNA", b'{X} "0.5*{X}-40"')
    defaults = {"default_lower": 0, "default_upper": 0}
    conversion = ChannelConversion(conversion_type=12, ref_param_nr=2, **table, **defaults)
    file = saved(tmp_path, [120, 122, 65535, 126], "3.30", conversion=conversion)
    assert observed(imported(file, **MAP)) == [[20, 21, 21, 23]]


def test_a_channel_without_any_measurement_is_refused(imported, tmp_path):
    with pytest.raises(LexciError, match=r'channel y: has no valid sample \("SNA": 3\)'):
        imported(saved(tmp_path, [65535] * 3, conversion=named("SNA")), **MAP)
    with MDF(file := saved(tmp_path, [1, 2, 3])) as mdf:
        flags = mdf.groups[0].channels[-1].address + 100
    content = bytearray(file.read_bytes())
    content[flags] |= 1  # all values are invalid
    file.write_bytes(content)
    with pytest.raises(LexciError, match=r"channel y: has no valid sample \(marked as invalid: 3"):
        imported(file, **MAP)


def test_an_unfinalised_file_opens_and_stays_as_it_is(imported, tmp_path):
    content = bytearray((file := saved(tmp_path, range(6), "4.11")).read_bytes())
    content[:8] = b"UnFinMF "
    struct.pack_into("<H", content, 60, 0b101)  # the counter and the length, which are:
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 0)
    struct.pack_into("<Q", content, content.index(b"##DT") + 8, 24)
    file.write_bytes(content)
    file.chmod(0o444)
    assert observed(imported(file, **MAP)) == [list(range(6))]
    assert file.read_bytes() == content


def test_a_map_names_the_group_of_a_channel(imported, tmp_path):
    times = np.arange(3.0)
    with MDF(version="4.10") as mdf:
        mdf.append([Signal(0 * times, times, name="u")])
        for offset, group in ((10, "Drive"), (20, "Body"), (30, None)):
            mdf.append([Signal(times + offset, times, name="y")], acq_name=group)
        file = mdf.save(tmp_path / "log.mf4")
    with pytest.raises(LexciError, match=r"3 channels are named y; .* Drive\.y or Body\.y or 3\.y"):
        imported(file, **MAP)
    (episode,) = imported(file, **MAP | {"observations": ["body.y", "Drive.y", "3.y"]})
    assert episode.observations[0].tolist() == [20, 10, 30]
    with pytest.raises(LexciError, match=r"no channel Drvie\.y; did you mean Drive\.y"):
        imported(file, **MAP | {"observations": ["Drvie.y"]})
