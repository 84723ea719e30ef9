import io
import os
import re
import shlex
from pathlib import Path

import pytest
from rich.console import Console

from lexci.cli.chart import chart
from lexci.cli.view import one_line, render
from lexci.core.status import CurvePoint, MinionStatus, RunStatus


def shown(status, width=100, height=40, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(file=file, width=width, height=height, color_system=None)
    console.print(render(status, console))
    file.seek(0)
    return file.read()


def curve(*values):
    return [CurvePoint(100 * step, value) for step, value in enumerate(values, 1)]


def test_it_shows_progress_time_left_the_curve_and_a_row_for_each_minion():
    status = RunStatus(
        steps=1200,
        fraction_done=0.25,
        seconds_left=3725,
        validation_curve=curve(-900, -150),
        minions=[
            MinionStatus("rig", activity="running", steps=700, last_return=-321.5),
            MinionStatus("sim", reason="paused", errors=2, last_error="no such channel"),
        ],
    )
    text = shown(status)
    for words in ("1,200 steps", "25%", "1:02:05 left", "validation -150", "no such channel"):
        assert words in text
    assert re.search(r"rig +0 +700 +-321.5 +running", text)
    assert re.search(r"sim .* waiting: paused", text)
    assert "validation -150" in one_line(status)


def test_a_rising_curve_goes_from_bottom_left_to_top_right():
    rows = chart({"green": [CurvePoint(0, 0), CurvePoint(100, 5)]}, 31, 5, True).plain.splitlines()
    plot = [row.partition("|")[2] for row in rows[:-1]]
    starts = [row.index("*") for row in plot]
    assert starts == sorted(set(starts), reverse=True)
    assert plot[-1][0] == plot[0][-1] == "*"


def test_a_policy_that_is_scored_before_its_first_step_is_drawn():
    text = shown(RunStatus(validation_curve=[CurvePoint(0, -150)]), encoding="ascii")
    assert "-150 |*" in text and "0 steps" in text


def test_an_offline_runs_curve_is_over_updates():
    assert shown(RunStatus(updates=250, validation_curve=curve(1, 2))).endswith("200 updates\n")


@pytest.mark.parametrize("values", [(3.0,), (3.0, 3.0), (-1e300, 1e300)])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_any_curve_and_a_crowd_fit_a_small_terminal(values, encoding):
    minions = [MinionStatus(f"m{n}") for n in range(200)]
    minions[150].errors, minions[150].last_error = 1, "overheated"
    status = RunStatus(training_curve=curve(*values), minions=minions, fraction_done=0.5)
    lines = shown(status, 80, 24, encoding).splitlines()
    assert len(lines) <= 24
    assert any("overheated" in line for line in lines)
    assert "196 more" in lines[-1]


@pytest.mark.parametrize("width", [40, 60, 80, 100, 200])
def test_long_names_leave_the_state_and_every_figure_readable(width):
    name, reason = "test-cell-4-of-the-north-building-a1b2", "no room to spool"
    figures = {"steps": 1234567, "last_return": -321.5, "lateness_p99": 0.002, "missed_ticks": 77}
    minions = [
        MinionStatus(name, activity="faulted", reason=reason, source="dynamometer", **figures),
        MinionStatus("sim", activity="resetting"),
    ]
    text = " ".join(shown(RunStatus(minions=minions), width).split())
    for words in (name, f"faulted: {reason}", "resetting", "1,234,567", "-321.5", "2.00 ms", "77"):
        assert words in text


def test_a_minions_words_stay_text():
    name, error = "[bold]x[/red]", "[link=a]:smile: {0}"
    text = shown(RunStatus(minions=[MinionStatus(name, errors=1, last_error=error, reason=error)]))
    assert text.count(name) == text.count(error) == 2


def test_a_terminal_gets_the_live_view_and_a_pipe_gets_plain_lines(lab):
    pty = pytest.importorskip("pty")
    command = ("lexci-master", "pendulum", "--listen", "127.0.0.1:0", "--set", "stop.steps=400")
    command += ("--set", "validation.episodes=1")
    env = {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}

    ours, theirs = pty.openpty()
    master = lab.start(*command, env=env, terminal=theirs)
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # when it hangs up
        while chunk := terminal.read(4096):
            screen += chunk
    master.expect(0)
    assert b"\x1b[2K" in screen
    assert re.search("[\u2801-\u28ff]", screen.decode())
    assert b"of the budget" in screen

    plain = lab.run(*command, env=env)
    assert "\x1b" not in plain
    assert "steps 400" in plain
    assert re.search(r"results are in (\S+)\. Next:\n.*lexci eval \1", plain)
    for line in plain.partition("Next:\n")[2].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        lab.run(Path(program).name, *arguments)
    assert (lab.folder / "report.html").is_file()
    assert (lab.folder / "policy/lexci.c").is_file()
