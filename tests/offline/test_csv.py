import re
import tracemalloc

import numpy as np
import pytest

from lexci import LexciError
from lexci.app.importing import import_episodes
from lexci.storage.episodes import episode_files, read_uploads

LOG = """\
time,run,temp,power,reward,tripped
0.0,1,1020.5,0.25,-1.5,False
0.1,1,1021.5,0.5,-2.5,False
0.2,1,1022.5,0.75,-3.5,False
0.3,2,30.125,1.0,-4.5,False
0.4,2,31.125,0.0,-5.5,True
"""
BASIC = {"observations": ["temp"], "actions": {"power": [0, 1]}, "reward": "reward"}
MAP = {**BASIC, "time": "time", "period": 0.1, "episode": "run", "terminated": "tripped"}
EXPECTED = [
    ([1020.5, 1021.5, 1022.5], [0.25, 0.5], [-1.5, -2.5], "truncated"),
    ([30.125, 31.125, 31.125], [1.0, 0.0], [-4.5, -5.5], "terminated"),
]
HEADER, BODY = LOG.split("\n", 1)
GERMAN = LOG.replace(",", ";").replace(".", ",")


def brief(episodes):
    endings = {(True, False): "terminated", (False, True): "truncated"}
    return [
        (
            *(values.ravel().tolist() for values in (e.observations, e.actions, e.rewards)),
            endings[e.terminated, e.truncated],
        )
        for e in episodes
    ]


def table(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


SAVED = {
    "clean": LOG,
    "semicolons": LOG.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace(";102", ";1.02"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', LOG),
    "tabs": LOG.replace(",", "\t"),
    "spaces": LOG.replace(",", " , "),
    "bom": "\ufeff" + LOG,
    "utf-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "windows-1252": ("Prüfstand 3\n" + LOG.replace("temp", "temp [°C]")).encode("cp1252"),
    "zeros at the end": LOG + "\0" * 512,
    "utf-16 that is cut": (LOG.replace("\n", ",\n")).encode("utf-16")[:-1],
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "title": "sep=,\nOven 3; temp, in K\nrun,17\n\n" + LOG,
    "units": f"{HEADER}\ns,-,°C,1,,\n{BODY}",
    "blank rows": LOG.replace("\n", "\n\n,,,,,\n"),
    "totals": LOG + "Total,7,3125.75,2.5,-17.5,1\n",
    "upper case": LOG.upper(),
    "ones": LOG.replace("True", "1").replace("False", "0"),
    "comments": f"# {HEADER}\n{BODY}# stopped by hand\n",
    "trailing delimiter": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "milliseconds": re.sub(r"(?m)^0\.(\d)", r"\g<1>00", LOG).replace("time", "time (ms)"),
    "clock": re.sub(r"(?m)^0\.", "14:30:00.", LOG).replace("time", "time [h]"),
    "dates": re.sub(r"(?m)^0\.", "2027-01-31 14:30:00.", LOG),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(imported, form):
    assert brief(imported(SAVED[form], **MAP)) == EXPECTED


def test_the_map_names_any_other_encoding(imported):
    content = LOG.replace("temp", "темп [град]").encode("cp1251")
    keys = MAP | {"observations": ["темп"]}
    assert brief(imported(content, **keys, encoding="cp1251")) == EXPECTED
    spec, _ = next(read_uploads(episode_files(imported.out)[0]))
    assert (spec.observations[0].labels, spec.observations[0].units) == (("темп",), ("град",))
    with pytest.raises(LexciError, match=r"no column темп; .*such as encoding: cp1251"):
        imported(content, **keys)
    for name in ("cyrillic-ish", "hex"):
        with pytest.raises(LexciError, match=r"map.yaml:\d+: encoding must be a text encoding"):
            imported(content, **keys, encoding=name)


def test_the_dataset_has_the_spec_that_map_and_header_give(imported):
    imported(SAVED["windows-1252"], **MAP)
    spec, _ = next(read_uploads(episode_files(imported.out)[0]))
    assert (spec.observations[0].labels, spec.observations[0].units) == (("temp",), ("°C",))
    assert (spec.action.low.tolist(), spec.action.high.tolist(), spec.period) == ([0], [1], 0.1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LOG.replace("1021.5", "hot"), "row 3, column temp: 'hot' is no number"),
        ("Title\n\n" + LOG.replace("1021.5", ""), "row 5, column temp: has no finite number"),
        (LOG.replace("-2.5", "inf"), "row 3, column reward: has no finite"),
        (LOG.replace(",0.5,", ",50,"), "row 3, column power: 50 is outside .*, 0 to 1"),
        (LOG.replace("True", "2"), "row 6, column tripped: must be true or false"),
        (LOG.replace("0.1,1,", "0.1,,"), "row 3, column run: is empty"),
        (LOG.replace("0.1,1,", "0.0,1,"), "row 3, column time: repeats"),
        (re.sub(r"(?m)^0\.", "0.0", LOG), "row 3, column time: rows are 0.01 s apart"),
        (LOG.replace("1021.5", "1021,5"), "row 3, column 7: the row has 7 cells"),
        (LOG.replace("1021.5,", ""), "row 3, column tripped: the row has 5 cells"),
        (LOG[:-12], "row 6, column reward: the row has 4 cells"),
        (GERMAN.replace("30,125", "30.125"), "row 5, column temp: '30.125' may have a decimal"),
        (GERMAN.replace("30,125", "30.5"), "row 5, column temp: '30.5' has a '.'"),
        (LOG.replace("temp", "tmep"), "row 1: no column temp; did you mean tmep?"),
        (LOG.replace("run", "temp,run", 1), "row 1: temp could be column 2 .temp. or 4"),
        (HEADER, "holds no step"),
        ("", "has no row with the names"),
        (b"\x89HDF\0\0\10", "is no text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_log_is_refused_with_its_place(imported, content, message):
    with pytest.raises(LexciError, match=rf"log\.csv,? {message}"):
        imported(content, **MAP)


def test_an_ambiguous_mark_needs_the_map_to_decide(imported):
    log = "temp;power;reward\n1,250;0;1\n2,500;1;2\n"
    with pytest.raises(LexciError, match=r"row 2, column temp.*decimal: ','"):
        imported(log, **BASIC)
    assert brief(imported(log, **BASIC, decimal=","))[0][0] == [1.25, 2.5]
    assert brief(imported(log, **BASIC, decimal="."))[0][0] == [1250, 2500]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peroid": 1}, r"map.yaml:\d+: unknown key peroid; did you mean period?"),
        ({"actions": {"power": [1, 1]}}, "map.yaml:4: actions.power must be the action's bounds"),
        ({"period": None}, "time needs period"),
        ({"normalized_actions": True}, "normalized_actions has no effect"),
        ({"reward": None, "reward_function": "no.py:f"}, "no.py, which does not exist"),
    ],
)
def test_a_wrong_map_is_refused_with_its_line(imported, changes, message):
    with pytest.raises(LexciError, match=message):
        imported(LOG, **MAP | changes)


def test_an_outcome_may_stand_in_the_next_row(imported):
    assert brief(imported(LOG, **MAP, outcome_row="next")) == [
        ([1020.5, 1021.5, 1022.5], [0.25, 0.5], [-2.5, -3.5], "truncated"),
        ([30.125, 31.125], [1.0], [-5.5], "terminated"),
    ]


def test_next_observations_keep_every_step_and_done_at_the_limit_is_a_truncation(imported):
    log = table(
        temp=[1, 2, 5, 7, 9], then=[2, 3, 6, 8, 0], done=[0, 1, 1, 0, 0],
        power=[0] * 5, reward=range(5),
    )  # fmt: skip
    keys = {"next_observations": ["then"], "done": "done", "max_episode_steps": 2}
    assert [(e[0], *e[2:]) for e in brief(imported(log, **BASIC, **keys))] == [
        ([1, 2, 3], [0, 1], "truncated"),
        ([5, 6], [2], "terminated"),
        ([7, 8], [3], "truncated"),
        ([9, 0], [4], "truncated"),
    ]


def test_no_step_spans_a_pause_or_a_time_when_the_controller_was_off(imported, caplog):
    time, on = [0, 1, 2, 3, 4, 5, 6, 20, 21], [0, 1, 1, 0, 0, 1, 1, 1, 1]
    log = table(t=time, temp=time, on=on, power=[0] * 9, reward=[0] * 9)
    episodes = imported(log, **BASIC, time="t", period=1, active="on")
    assert [e[0] for e in brief(episodes)] == [[1, 2, 3], [5, 6], [20, 21]]
    assert "jump in time: 1" in caplog.text


def test_a_reward_function_sees_a_steps_action_and_outcome(imported, tmp_path):
    (tmp_path / "r.py").write_text(
        "def gain(s, before): return s['temp'] - before['temp'] + s['power'] + s['time']\n"
        "def bad(s): return 1 / (s['temp'] - 1022.5)\n"
    )
    keys = {**MAP, "reward": None, "recorded": ["time"]}
    first, second = imported(LOG, **keys, reward_function="r.py:gain")
    assert [*first.rewards, *second.rewards] == pytest.approx([1.35, 1.7, 2.4])
    assert second.terminated and first.aux["time"].tolist() == [0.1, 0.2]
    with pytest.raises(LexciError, match=r"row 4: reward_function failed: ZeroDivision.*r\.py:2"):
        imported(LOG, **keys, reward_function="r.py:bad")


def test_what_evaluation_needs_is_carried(imported):
    log = table(
        temp=range(5), power=[0.5, 1, 0.2, 0.3, 0], asked=[0.5, 1.5, 0.9, 0.8, 0],
        hand=[0, 0, 0, 1, 0], logp=[-1, -2, -3, -4, ""], reward=[0, 0, 0, 0, ""],
    )  # fmt: skip
    keys = {"proposed_actions": ["asked"], "taken_over": "hand", "log_likelihood": "logp"}
    (episode,) = imported(log, **BASIC, **keys)
    assert episode.proposed_actions.ravel().tolist() == [0.5, 1.5, 0.9, 0.8]
    assert episode.interventions.tolist() == [0, 1, 4, 8]
    assert episode.log_likelihoods.tolist() == [-1, -2, -3, -4]


@pytest.mark.parametrize("units", [("K", "degC"), ("mW", "MW")])
def test_files_in_different_units_do_not_mix(imported, tmp_path, units):
    for name, unit in zip("ab", units, strict=True):
        (tmp_path / name).write_text(LOG.replace("temp", f"temp [{unit}]"))
    with pytest.raises(LexciError, match=f"temp is in {units[1]}, not {units[0]}"):
        imported(tmp_path / "a", tmp_path / "b", **MAP)


def long_log(rows):
    return table(temp=range(rows), power=[0] * rows, reward=range(rows))


@pytest.mark.parametrize("limit", [None, 999])
def test_a_long_log_loses_no_step_between_the_pieces_that_it_is_read_in(imported, limit):
    episodes = imported(long_log(50_000), **BASIC, max_episode_steps=limit)
    assert len(episodes) == (51 if limit else 1)
    assert np.concatenate([e.rewards for e in episodes]).tolist() == list(range(49_999))
    for episode in episodes:
        assert episode.truncated and np.all(episode.observations[1:, 0] == episode.rewards + 1)


def test_memory_does_not_grow_with_the_file(imported, tmp_path, monkeypatch):
    monkeypatch.setattr("lexci.offline.cell_table.CELLS", 1500)
    imported(long_log(10), **BASIC)
    peaks = []
    for rows in (12_000, 48_000):
        (tmp_path / "log.csv").write_text(long_log(rows))
        tracemalloc.start()
        import_episodes([tmp_path / "log.csv"], tmp_path / f"{rows}", tmp_path / "map.yaml")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_pauses_in_the_last_few_rows_are_not_taken_for_another_period(imported, monkeypatch):
    monkeypatch.setattr("lexci.offline.cell_table.CELLS", 1)  # so 16 rows are read at once
    time = [*range(16), 20, 21, 30]
    log = table(t=time, temp=time, power=[0] * 19, reward=[0] * 19)
    assert [len(episode) for episode in imported(log, **BASIC, time="t", period=1)] == [15, 1]


@pytest.mark.parametrize(
    ("column", "name", "note", "unit"),
    [
        ("observation[flow]", "observation[flow]", "x", ""),
        ("observation.tank[flow]", "observation.tank", "lexci", ""),
        ("observation[flow] [l/s]", "observation[flow]", "lexci", "l/s"),
        ("observation[K]", "observation", "x", "K"),
        ("speed[rpm]", "speed[rpm]", "lexci", "rpm"),
    ],
)
def test_the_label_in_an_exports_column_is_no_unit(imported, column, name, note, unit):
    log = table(**{column: [1, 2], "power": [0, 0], "reward": [0, 0], note: ["", ""]})
    imported(log, **BASIC | {"observations": [name]})
    spec, _ = next(read_uploads(episode_files(imported.out)[0]))
    assert "".join(spec.observations[0].units) == unit


@pytest.mark.parametrize("before", ["", LOG], ids=["header", "data"])
@pytest.mark.parametrize(
    ("piece", "count", "message"),
    [
        ("0", 2**24 + 1, "16,777,216 characters"),
        ('"' + "0" * 2**20 + '\n",', 17, "16,777,216 characters"),
        ('0,"\n"', 10_001, "10,000 lines"),
        ("0,", 100_000, "100,000 cells"),
    ],
    ids=["line", "long lines", "many lines", "cells"],
)
def test_a_row_past_the_limits_is_refused(imported, before, piece, count, message):
    if not before and "\n" in piece:
        before = HEADER + "\n"
    row = before.count("\n") + 1
    with pytest.raises(LexciError, match=f"log.csv, row {row}: a row has more than {message}"):
        imported(before + piece * count, **MAP)


def noted(notes, first):
    columns = {"temp": [20, 21, 22, 23], "power": [0] * 4, "reward": [0] * 4}
    return table(**({"note": notes} | columns if first else columns | {"note": notes}))


@pytest.mark.parametrize("first", [False, True])
def test_a_stray_quote_does_not_swallow_rows(imported, first):
    with pytest.raises(LexciError, match="row 3: a quote makes one row of 2 rows"):
        imported(noted(["", '"hot', 'pipe of 3"', ""], first), **BASIC)
    with pytest.raises(LexciError, match="row 3: a quote makes one row of 3 rows"):
        imported(noted(["", '"hot', "", ""], first), **BASIC)


@pytest.mark.parametrize("first", [False, True])
def test_a_cell_may_have_several_lines(imported, first):
    [episode] = imported(
        noted(["", '"valves\nin, out, drain, vent\nopen"', "", ""], first), **BASIC
    )
    assert episode.observations.ravel().tolist() == [20, 21, 22, 23]


@pytest.mark.parametrize("time", ["t", "t [s]"])
def test_letter_case_tells_two_columns_apart_even_beside_a_unit(imported, time):
    log = table(**{time: [0, 1], "T [K]": [300, 310], "u": [0, 1]})
    [episode] = imported(log, observations=["T"], actions={"u": [0, 1]}, time="t", period=1)
    assert episode.observations.tolist() == [[300], [310]]
