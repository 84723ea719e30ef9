"""The report's verdict, response and robustness, on the screen and on paper."""

import base64
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import yaml

import lexci
from tests.fixtures.linear_plant import sections
from tests.processes import ROOT, read_summary
from tests.programs import need_programs
from tests.report import test_report
from tests.report.test_report import choose, trace, traces
from tests.system.test_eval import DELAY, GAIN, evaluate, resting_policy

browser, show = test_report.browser, test_report.show

STORED = ROOT / "tests/fixtures/stored"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "v2/run", tmp_path / "run")


def rows(page, selector):
    found = f"[...document.querySelectorAll('{selector} tr')]"
    return page.js(f"{found}.map(row => [...row.cells].map(cell => cell.innerText))")


def test_a_run_opens_with_its_validation_against_the_baseline(run, show):
    page, summary = show(run), read_summary(run)
    assert page.text("main").startswith("Verdict")
    assert "do not show that the policy beats the baseline PID" in page.text(".banner")
    assert "flatters" in page.text(".facts") and "kp 1.0, ki 0.8" in page.text(".facts")
    returns = summary["best_validation_return"], summary["baseline"]["return"]
    assert rows(page, "#verdict")[1][3:5] == [f"{each:.1f}" for each in returns]

    episodes = [each for each in lexci.load_episodes(run) if each.kind == "validation"]
    for name, total in zip(("Policy", "Baseline PID"), returns, strict=True):
        episode = next(each for each in episodes if each.total_reward == pytest.approx(total))
        assert trace(page, "response", f"flow, {name}")["y"] == pytest.approx(
            episode.observations[:, 0]
        )
    low, high, reference, *signals = traces(page, "response")[:5]
    assert reference["y"][:-1] == pytest.approx(episode.aux["flow.reference"])
    assert np.subtract([high["y"], low["y"]], reference["y"]).mean(axis=1) == pytest.approx([1, -1])
    assert {each["yaxis"] for each in (low, high, reference, *signals)} == {"y"}
    assert reference["x"][-1] == pytest.approx(0.1 * len(episode))


def test_a_baselines_round_from_before_a_change_is_not_compared(run, show):
    summary = read_summary(run)
    summary["baseline"]["return"] = None
    (run / "summary.json").write_text(json.dumps(summary))
    assert "There is no verdict" in show(run).text(".banner")


def test_the_strongest_evidence_comes_first_and_every_grid_is_shown(run, show):
    fresh = evaluate(run, seed=7, episodes=3)
    grid = evaluate(run, vary=[f"{GAIN}=1,2,8", f"{DELAY}=0,0.2"])["grid"]
    evaluate(run, changes=["target.kwargs.gain=0.9"], seed=7, episodes=4, vary=[f"{GAIN}=2,1"])
    page = show(run)
    assert "lexci eval 001" in page.text(".facts") and "flatters" not in page.text(".facts")
    [error] = [row for row in rows(page, "#verdict") if row[1] == "Mean error"]
    expected = [each["tracking"]["flow"]["mean_error"] for each in (fresh, fresh["baseline"])]
    assert [float(cell) for cell in error[3:5]] == pytest.approx(expected, rel=0.005)
    cells = [cell.split() for row in rows(page, ".matrix")[2:] for cell in row[1:]]
    for cell, point in zip(cells, grid, strict=True):
        assert float(cell[0]) == pytest.approx(point["tracking"]["flow"]["mean_error"], rel=0.005)
        assert (cell[1] != "fails") == point["holds"]
    assert {point["holds"] for point in grid} == {True, False}
    assert trace(page, "robustness", "Policy")["x"] == [1, 2]
    choose(page, "#verdict select", 3)
    assert "target.kwargs.gain = 0.9" in page.text(".facts")


def test_a_result_from_before_a_change_of_the_run_says_so_and_comes_last(run, show):
    evaluate(run, seed=7, episodes=3)
    config = yaml.safe_load((run / "config.yaml").read_text())
    before, config["task"]["smoothness"] = config["task"]["smoothness"], 9
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    page = show(run)
    assert "The run's validation" in page.text(".facts")
    choose(page, "#verdict select", 1)
    assert f"earlier settings (task.smoothness = {before})" in page.text(".facts")


def test_a_stored_result_opens_and_belongs_to_its_policy(run, show):
    shutil.copytree(STORED / "evaluation-v1", run / "evaluations")
    page = show(run)
    assert "seeds 7 to 8" in page.text(".facts") and "fails at 6" in page.text("#robustness")
    best = lexci.load_policy(run)
    lexci.save_policy(best.replace(input_mean=best.input_mean + 1), run / "policies/best.lexci")
    page = show(run)
    assert "Left out: 1 result" in page.text("#verdict") and page.text("#robustness") == ""


def test_a_damaged_or_later_result_is_named_and_the_rest_is_shown(run, show):
    good = json.loads((STORED / "evaluation-v1/001.json").read_text())
    contents = [
        json.dumps(good)[:999],
        json.dumps(good | {"format": 2}),
        json.dumps(good | {"result": {"episodes": "two"}}),
        json.dumps(good | {"responses": [{"steps": {"policy": 3}, "plots": [7]}]}),
        "",
    ]
    (run / "evaluations").mkdir()
    for number, content in enumerate(contents, 1):
        (run / f"evaluations/00{number}.json").write_text(content)
    page = show(run)
    found = re.findall(r"00(\d)\.json is (damaged|from a later)", page.text("#overview"))
    assert found == [("1", "damaged"), ("2", "from a later"), ("3", "damaged"), ("4", "damaged")]
    assert "The run's validation" in page.text(".facts")


def test_names_stay_text_and_a_trip_is_marked(lab, show):
    text = '</script><img src=x onerror="alert(1)">%{x}$x$'
    config = sections(
        target={
            "observation_names": [f"{text} [<b>]", "setpoint"],
            "action_names": ["constructor"],
        },
        task={"track": {text: {"reference": "setpoint", "tolerance": 1}}, "keep": {text: [0, 4]}},
        baseline={"pid": {text: {"kp": 3}}},
        safety={"observation_limits": {text: [None, 4.5]}},
    )
    run = test_report.make_run(lab.folder / "run", config=config)
    (run / "policies").mkdir()
    resting_policy(lab, run / "config.yaml").rename(run / "policies/best.lexci")
    evaluate(run, lab.config(**config), vary=[f"parameters.<i>='{text}',2"])
    page = show(run)
    assert page.js("document.querySelectorAll('img, i, svg a, b').length") == 0
    assert text in page.text("#verdict table") and text in page.text("#robustness table")
    assert "It tripped in 0 of 3 episodes, the baseline PID in 3" in page.text(".banner")
    assert "Trip" in page.text("#response .legend") and "undefined" not in page.text()


def test_several_runs_open_with_each_verdict(run, tmp_path, show):
    page = show(run, shutil.copytree(STORED / "v1/run", tmp_path / "old"))
    assert page.text("main").startswith("Verdicts")
    assert [row[:2] for row in rows(page, "#verdicts")[1:]] == [
        ["run", "undecided"],
        ["old", "\N{EN DASH}"],
    ]
    choose(page, "nav select", 1)
    assert "no baseline" in page.text(".banner") and page.text("#response") == ""


def test_on_paper_the_first_page_has_the_evidence_and_no_plot_is_cut(run, tmp_path, show):
    need_programs("pdftotext")
    shutil.copytree(STORED / "evaluation-v1", run / "evaluations")
    page = show(run)
    widths = "[...document.querySelectorAll('.main-svg')].map(svg => svg.clientWidth)"
    before = page.js(widths)
    printed = page.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]
    command = ["pdftotext", "-layout", "-", "-"]
    text = subprocess.check_output(command, input=base64.b64decode(printed)).decode()
    first, second, *_ = text.split("\f")
    for words in ("Verdict", "Mean error", "Tolerance band", "Signature"):
        assert words in first
    assert "0 1 2 3 4 5 6 7 8 9" in " ".join(first.split())  # the whole time axis
    assert "Gain margin" in first + second and "Evidence" not in text
    assert page.js(widths) == before
