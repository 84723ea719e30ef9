"""Workbooks, written by XlsxWriter, which shares no code with lexci's reader."""

import csv
import sys
from datetime import datetime, time, timedelta

import numpy as np
import pytest
import xlsxwriter

from lexci import LexciError
from lexci.app.exporting import export_episodes
from lexci.config.task import Profile
from lexci.offline.cycles import read_cycle

MAP = {"observations": ["flow"], "actions": {"valve": [0, 2]}}
FLOW = [1.25, -1.234e-7, 1234.567, 0.1 + 0.7]
LOG = [["flow", "valve"], *([flow, 1] for flow in FLOW)]
FORMATS = {datetime: "dd.mm.yyyy hh:mm:ss.0", time: "hh:mm:ss.0", timedelta: "[h]:mm:ss.0"}


@pytest.fixture
def saved(tmp_path):
    def save(corner=(0, 0), **sheets):
        """A tuple is a formula with its value."""
        with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                if name == "hidden":
                    sheet.hide()
                for row, cells in enumerate(rows, corner[0]):
                    for column, cell in enumerate(cells, corner[1]):
                        if isinstance(cell, tuple):
                            sheet.write_formula(row, column, cell[0], None, cell[1])
                        else:
                            form = book.add_format({"num_format": FORMATS.get(type(cell), "0.0")})
                            sheet.write(row, column, cell, form)
        return tmp_path / "log.xlsx"

    return save


def flows(episodes):
    return [pytest.approx(episode.observations[:, 0].tolist(), rel=1e-15) for episode in episodes]


def test_the_log_is_found_among_sheets_titles_units_and_totals(imported, saved):
    rows = [["Bench 3, Monday"], [], ["n", "Flow", "Valve [%]", "hot"], ["", "l/min"]]
    rows += [[n, flow, ("=2/2", 1), n == 3] for n, flow in enumerate(FLOW)] + [[], ["Total", 9, 4]]
    file = saved((2, 1), notes=[["flow", "was low"]], empty=[], log=rows, hidden=LOG)
    episodes = imported(file, **MAP, terminated="hot")
    assert flows(episodes) == [FLOW] and episodes[0].terminated
    assert imported.units == ("l/min", "%")


def test_the_map_chooses_among_sheets_that_all_fit(imported, saved):
    file = saved(one=LOG, two=LOG[:3], three=LOG[:4])
    with pytest.raises(LexciError, match=r"the sheets one, two, three all .* under sheets"):
        imported(file, **MAP)
    assert flows(imported(file, **MAP, sheets=["Three", "two"])) == [FLOW[:3], FLOW[:2]]
    with pytest.raises(LexciError, match="no sheet tree; did you mean three"):
        imported(file, **MAP, sheets=["tree"])


@pytest.mark.parametrize("keys", [{}, {"decimal": ","}])
def test_numbers_as_text_mix_with_real_ones(imported, saved, keys):
    file = saved(log=[LOG[0], [1.234, 1], ["2,5", 1], [0.125, "1"]])
    assert flows(imported(file, **MAP, **keys)) == [[1.234, 2.5, 0.125]]


@pytest.mark.parametrize(
    "spell",
    [
        lambda after: datetime(2027, 1, 31, 23, 59, 59) + after,  # through midnight
        lambda after: (datetime(2027, 1, 31, 14, 59, 59) + after).time(),
        lambda after: timedelta(hours=23, minutes=59, seconds=59) + after,
    ],
)
def test_times_may_be_dates_clocks_or_durations(imported, saved, spell):
    times = ["t", *(spell(timedelta(seconds=seconds)) for seconds in (0, 0.5, 1, 1.5, 9, 9.5))]
    rows = [[t, *row] for t, row in zip(times, LOG + LOG[1:3], strict=True)]
    assert flows(imported(saved(log=rows), **MAP, time="t", period=0.5)) == [FLOW, FLOW[:2]]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [(("=1/0", "#DIV/0!"), "'#DIV/0!' is no number"), ("1.250", "'1.250' may have a decimal mark")],
)
def test_an_error_names_the_cell(imported, saved, cell, problem):
    with pytest.raises(LexciError, match=f"log.xlsx, sheet log, row 8, column flow: {problem}"):
        imported(saved((2, 1), log=[*LOG, [cell, 1]]), **MAP)


def test_formulas_that_were_never_calculated_are_pointed_out(imported, saved, caplog):
    rows = [[*LOG[0], "hot"], *([*row, ("=A2>1", "")] for row in LOG[1:])]
    imported(saved(log=rows), **MAP, terminated="hot")
    assert "the column hot is empty. If it has formulas" in caplog.text
    assert "column flow" not in caplog.text


def test_an_export_comes_back_from_a_workbook(imported, saved, tmp_path):
    imported(saved(log=LOG), **MAP, reward="flow")
    out = tmp_path / "steps.csv"
    export_episodes(imported.out, "csv", out)
    assert flows(imported(saved(steps=list(csv.reader(out.read_text().splitlines()))))) == [FLOW]


@pytest.mark.parametrize(
    ("unit", "end"),
    [("ms", 2000), ("MSEC", 2000), ("\N{GREEK SMALL LETTER MU}s", 2e6), ("Min", 1 / 30)],
)
def test_a_drive_cycle_may_be_a_workbook(saved, unit, end):
    file = saved(cycle=[[f"t [{unit}]", "speed"], [0, 0], [end, 5.5]])
    profile = Profile(file=str(file), column="speed", time="t")
    np.testing.assert_allclose(read_cycle(profile, 1.0), [0, 2.75, 5.5])


def test_a_damaged_file_and_a_missing_library_are_named(imported, saved, monkeypatch):
    file = saved(log=LOG)
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(LexciError, match=r"log\.xlsx cannot be read as a workbook"):
        imported(file, **MAP)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(LexciError, match=r"pip install '.\[xlsx\]'"):
        imported(file, **MAP)
