"""The time column of a CSV: how it is spelled, and which rows it makes steps."""

from datetime import datetime

import numpy as np
import pytest

from lexci import LexciError

MAP = {"observations": ["y"], "actions": {"u": [0, 1]}, "reward": "u", "time": "t", "period": 1}


def log(times, **columns):
    """The observation is the row's number."""
    columns = {"t": times, "y": range(len(times)), "u": [0] * len(times), **columns}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(";".join(map(str, row)) + "\n" for row in rows)


def rows_of(episodes):
    return [episode.observations[:, 0].tolist() for episode in episodes]


@pytest.mark.parametrize(
    "form",
    [
        "31.01.2027 14:30:0{},25",
        "31.1.27 14:30:0{}.25",
        "31/01/2027, 14:30:0{}.250",
        "1/31/2027 2:30:0{}.25 PM",
        "31-Jan-2027 14:30:0{}.25",
        "January 31, 2027 2:30:0{}.25 pm",
        "2027/01/31 14:30:0{}.25",
        "2027-01-31T14:30:0{}.25",
    ],
)
def test_a_date_reads_however_it_is_spelled(imported, form):
    (episode,) = imported(log([form.format(second) for second in range(3)]), **MAP)
    start = datetime(2027, 1, 31, 14, 30, 0, 250_000).timestamp()
    assert episode.timestamps.tolist() == [start, start + 1]


def test_the_map_or_another_row_decides_between_day_and_month(imported):
    def began(*times, **keys):
        return datetime.fromtimestamp(imported(log(times), **MAP, **keys)[0].timestamps[0])

    unclear = "01.02.2027 14:30:00", "01.02.2027 14:30:01"
    with pytest.raises(LexciError, match=r"row 2, column t: .*day_first: true or day_first: false"):
        began(*unclear)
    assert began(*unclear, day_first=True) == datetime(2027, 2, 1, 14, 30)
    assert began(*unclear, day_first=False) == datetime(2027, 1, 2, 14, 30)
    midnight = "1/12/2027 11:59:59 PM", "1/13/2027 12:00:00 AM"
    assert began(*midnight) == datetime(2027, 1, 12, 23, 59, 59)
    assert began("02.02.2027 14:30:00", "02.02.2027 14:30:01") == datetime(2027, 2, 2, 14, 30)
    with pytest.raises(LexciError, match=r"row 3, column t: .* does not have the day before"):
        began(*midnight, day_first=True)
    for wrong in ("31.02.2027 14:30:00", "31.01.2027 25:30:00", "14:30"):
        with pytest.raises(LexciError, match=r"row 2, column t: .* is no time"):
            began(wrong, wrong)


@pytest.mark.parametrize("cells", [1, 2**14])  # 1 reads 16 rows at once
def test_rows_between_two_steps_are_left_out(imported, monkeypatch, caplog, cells):
    monkeypatch.setattr("lexci.offline.cell_table.CELLS", cells)
    for at in range(11, 18):
        times = sorted([*range(30), 5 + 2e-9, 8 - 2e-9, at + 0.3, at + 0.6, at + 0.9])
        on_grid = [row for row, time in enumerate(times) if time % 1 == 0]
        assert rows_of(imported(log(times), **MAP)) == [on_grid]
    assert "between two steps in time: 5" in caplog.text


def test_a_logger_that_is_early_and_late_loses_no_row(imported):
    times = np.arange(500) + np.random.default_rng(0).uniform(-0.24, 0.24, 500)
    assert rows_of(imported(log(times), **MAP)) == [list(range(500))]


def test_a_short_interval_is_no_step_unless_the_task_ends_there(imported):
    assert rows_of(imported(log([0, 1, 2, 2.3, 3.3, 4.3, 4.4]), **MAP)) == [[0, 1, 2], [3, 4, 5]]
    content = log([0, 1, 2, 2.3, 3, 4], end=[0, 0, 0, 1, 0, 0])
    episodes = imported(content, **MAP, terminated="end", outcome_row="next")
    assert rows_of(episodes) == [[0, 1, 2, 3], [4, 5]] and episodes[0].terminated


def test_a_transition_to_a_row_between_steps_is_refused(imported):
    content = log([0, 1, 2, 2.3, 3, 4], then=range(1, 7))
    with pytest.raises(LexciError, match="row 5, column t: lies between two steps of 1 s"):
        imported(content, **MAP, next_observations=["then"])
