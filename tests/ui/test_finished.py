"""A run that has ended: its curves, its episodes and its downloads."""

import json
import shutil
import zipfile

import numpy as np
import onnxruntime
import pytest

import lexci
from lexci.storage.files import write_atomically
from tests.processes import ROOT, read_csv, read_summary
from tests.system.watching import contents
from tests.ui.visitor import serve

STORED = ROOT / "tests/fixtures/stored"


@pytest.fixture
def run(lab):
    return shutil.copytree(STORED / "v2/run", lab.folder / "valve")


def mean_error(episode):
    """The flow after each step, against the reference that was recorded for that step."""
    return np.abs(episode.observations[1:, 0] - episode.aux["flow.reference"]).mean()


def test_rounds_and_episodes_are_those_of_the_folder(lab, page, run):
    before, episodes = contents(run), lexci.load_episodes(run)
    page.visit(serve(lab, run)[1]).sees("#state", "Finished")
    assert page.js("document.getElementById('stop').ariaDisabled") == "true"

    page.sees("#rounds", "Baseline")
    baseline, best = page.rows("rounds")
    theirs, ours = (episode for episode in episodes if episode.kind == "validation")
    assert "best" in best["Round"]
    for row, episode in ((baseline, theirs), (best, ours)):
        assert float(row["Return"]) == pytest.approx(episode.total_reward, rel=1e-3)
        assert float(row["flow mean error l/min"]) == pytest.approx(mean_error(episode), rel=5e-3)
    curve = "learning.charts.get('Validation return')"
    level = read_summary(run)["baseline"]["return"]
    assert page.js(f"{curve}.view.levels[0].at") == pytest.approx(level)
    logged = [float(row["return_mean"]) for row in read_csv(run / "log.csv")]
    drawn = page.js("learning.charts.get('Training return').plot.data.at(-1)")
    assert drawn == pytest.approx(logged)

    page.clicks("rounds", "Episodes of the baseline")
    page.sees("#list", "of 1 episode")
    page.clicks("list", "Open episode 1")
    page.sees("#viewer", "with the baseline")
    page.clicks("episodes", "Show the episodes of all policies")
    page.clicks("list", f"Overlay episode {len(episodes)}")
    page.sees("#viewer", f"Episode 1, with {len(episodes)} laid over it")
    flow = page.plotted("viewer", "flow")
    assert flow["x"] == pytest.approx(0.1 * np.arange(len(theirs) + 1))
    assert flow["observation"] == pytest.approx(theirs.observations[:, 0])
    assert flow["overlay"] == pytest.approx(ours.observations[:, 0])
    assert page.plotted("viewer", "valve")["action"][:-1] == pytest.approx(theirs.actions[:, 0])
    page.clicks("viewer", "Zoom in")
    assert np.ptp(page.plotted("viewer", "flow")["range"]) == pytest.approx(flow["x"][-1] / 2)
    asked = len([url for url in page.requests if "/episode?" in url])
    page.js("viewer.first.end = 10 * THINNED_FROM")  # so that each zoom needs the server
    page.js("Promise.all(Array.from({ length: 20 }, (_, i) => zoomViewer([0, 30 - i])))")
    assert len([url for url in page.requests if "/episode?" in url]) == asked + 1
    assert contents(run) == before

    page.clicks("list", "Choose episode 2 to set aside")
    page.types("reason", "  ")
    page.clicks("aside", "Set aside")
    page.sees("#alerts", "not confirmed: reason")
    page.types("reason", "air in the pipe")
    page.clicks("aside", "Set aside")
    page.sees("#list", "Reason: air in the pipe")
    assert [e.id for e in lexci.load_episodes(run)] == [e.id for e in episodes if e != episodes[1]]


def test_the_policy_and_the_report_are_downloaded(lab, page, run):
    (saved := lab.folder / "saved").mkdir()
    page.visit(serve(lab, run)[1]).sees("#state", "Finished")
    text = page.sees("#downloads", "Not as Lookup table")
    assert "Not as ONNX" not in text and "Not as C" not in text

    file = page.downloads("ONNX", saved)
    assert file.name == "valve-policy.onnx"
    lab.run("lexci", "export", run, "--format", "onnx", "--out", "own.onnx")
    assert file.read_bytes() == (lab.folder / "own.onnx").read_bytes()
    assert onnxruntime.InferenceSession(file).get_inputs()
    page.sees("#downloads", "off by at most")
    with zipfile.ZipFile(page.downloads("C", saved)) as archive:
        assert {"policy/policy.c", "policy/policy.h"} <= set(archive.namelist())

    report = page.downloads("Report", saved).read_text("utf-8")
    data = json.loads(report.partition('id="data">')[2].partition("</script>")[0])
    assert [(each["name"], each["status"]) for each in data["runs"]] == [("valve", "finished")]


def test_a_run_that_has_failed_or_was_killed_says_what_to_do(lab, page, run):
    page.visit(serve(lab, run)[1]).sees("#state", "Finished")
    for status, state, words in (
        ("failed", "Failed", "<b>the pump has stalled"),
        ("running", "Interrupted", "a bench may still be moving"),
    ):
        summary = read_summary(run) | {"status": status, "stop_reason": "<b>the pump has stalled"}
        write_atomically(run / "summary.json", json.dumps(summary).encode())
        page.sees("#state", state)
        assert f"lexci-master {run / 'config.yaml'} --resume" in page.sees("#now", words)


def test_the_scope_keeps_its_memory_bounded_and_draws_each_peak_and_no_other(lab, page, run):
    """A hundred thousand rows go straight into the page's script."""
    page.visit(serve(lab, run)[1]).sees("#state", "Finished")
    inked = page.js("""(() => {
        const chart = new Chart(''), [x, y] = [[0, 99, 99, 100, 200], [0, 0, null, 9, 9]];
        const lines = [{ kind: 'action', x, y, hasGaps: true }];
        chart.draw({ lines, x: [0, 200] }, { height: 200 });
        return Promise.resolve().then(() => {
            const { ctx, valToPos } = chart.plot, { width, height } = ctx.canvas;
            const { data } = ctx.getImageData(0, 0, width, height);
            return [0, 0.4, 4.5, 8.6, 9].map((value) => {
                const start = 4 * width * Math.floor(valToPos(value, 'y', true));
                const row = data.subarray(start, start + 4 * width);
                return row.some((red, i) => i % 4 === 0 && red > row[i + 2] + 99);
            });
        });
    })()""")
    assert inked == [True, False, False, False, True]
    found = page.js("""(() => {
        const samples = new Samples(), channels = [{ role: 'observation', name: 'a' }];
        for (let start = 0; start < 100000; start += 100) {
            const steps = Array.from({ length: 100 }, (_, row) => start + row);
            const values = [steps.map((step) => ({ 91234: 7, 95555: -3 })[step] ?? 0)];
            const stretch = { episode_id: 'e', kind: 'training', milliseconds: [0], channels };
            const after_gap = start === 93000;
            samples.add({ ...stretch, steps, values, interventions: [], after_gap });
        }
        const { x, take } = samples.between(0, 100000);
        const y = take(samples.columns.get('observation a').y), chart = new Chart('');
        const widths = [x[0], x.at(-100)].map((from) => {
            chart.draw({ lines: [{ kind: 'action', x, y }], x: [from, 100000] }, { height: 99 });
            return chart.plot.series[1].width;
        });
        return { rows: samples.x.length, x, y, widths };
    })()""")
    assert found["widths"] == [1, 2]  # a dense line is thin, which is much less work
    assert 20_000 < found["rows"] <= 30_000 and len(found["x"]) == len(found["y"]) < 1100
    assert [value for value in found["y"] if value != 0] == [7, None, -3]
    assert found["x"] == sorted(found["x"]) and abs(found["x"][found["y"].index(7)] - 91_234) < 100
