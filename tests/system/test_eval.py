"""lexci eval: the baseline, the grid, the margins and the dataset."""

import errno
import json
import shutil
import signal

import control
import numpy as np
import pytest

import lexci
from lexci.app.evaluation import Evaluation, Request
from lexci.config.loader import Override, load_config
from lexci.core.errors import UsageError
from lexci.master.baseline import standby_policy
from lexci.minion.standalone import open_standalone
from lexci.report import scorecard
from lexci.storage.growing_dataset import GrowingDataset
from tests.fixtures import linear_plant
from tests.fixtures.linear_plant import DEAD_STEPS, PERIOD, POLE, sections
from tests.processes import ROOT, read_summary
from tests.system import scripted_master, test_bench_commands

master, site = scripted_master.master, scripted_master.site
policy = test_bench_commands.policy

PLANT = linear_plant.__file__
GAIN, DELAY = "target.perturb.gain", "target.perturb.delay_seconds"


def evaluate(subject, config=None, changes=(), **options):
    overrides = [Override.parse(text) for text in changes]
    with Evaluation(Request(subject, config and str(config), overrides, **options)) as evaluation:
        evaluation.run(lambda _: False)
        evaluation.run_grid(lambda _: None)
        evaluation.keep()
    return json.loads(json.dumps(evaluation.result))


def resting_policy(lab, config):
    with open_standalone(loaded := load_config(config)) as minion:
        lexci.save_policy(standby_policy(loaded, minion.hello.spec), lab.folder / "rest.lexci")
    return lab.folder / "rest.lexci"


@pytest.fixture
def run(lab):
    return shutil.copytree(ROOT / "tests/fixtures/stored/v2/run", lab.folder / "run")


def test_a_run_and_its_baseline_score_as_in_its_validation(lab, run):
    found, summary = json.loads(lab.run("lexci", "eval", "run", "--json")), read_summary(run)
    assert found["return_mean"] == pytest.approx(summary["best_validation_return"])
    assert found["baseline"]["return_mean"] == pytest.approx(summary["baseline"]["return"])
    for scores in (found, found["baseline"]):
        assert {"mean_error", "offset", "overshoot", "settling_seconds"} < {
            *scores["tracking"]["flow"]
        }
        assert scores["travel"]["valve"] > 0
    assert {"episodes", "return_std", "success_rate", "trips", "returns"} < found.keys()


def test_the_dataset_tells_controllers_and_points_apart_and_gives_the_tables_figures(lab, run):
    command = [
        "lexci",
        "eval",
        "run",
        "--episodes",
        2,
        "--vary",
        f"{GAIN}=0.8,1.2",
        "--out",
        "kept",
    ]
    output, episodes = lab.run(*command), lexci.load_episodes(lab.folder / "kept")
    places = ["", f" at {GAIN}=0.8", f" at {GAIN}=1.2"]
    names = [(role, role + place) for place in places for role in ("policy", "baseline")]
    assert [(each.source, each.minion) for each in episodes] == sorted(names * 2, key=names.index)
    assert len({each.id for each in episodes}) == 12
    references = [each.aux["flow.reference"] for each in episodes]
    assert all(np.array_equal(each, references[n % 2]) for n, each in enumerate(references))
    errors = [abs(e.aux["flow.reference"] - e.observations[1:, 0]).mean() for e in episodes]
    [row] = [line.split() for line in output.splitlines() if line.startswith("  mean error")]
    assert [float(cell) for cell in row[3:5]] == pytest.approx(
        np.reshape(errors[:4], (2, 2)).mean(1), rel=0.005
    )
    grid = json.loads((lab.folder / "kept/evaluation.json").read_text())["result"]["grid"]
    assert grid[1]["baseline"]["tracking"]["flow"]["mean_error"] == pytest.approx(
        np.mean(errors[10:])
    )
    assert "kept exists" in lab.run(*command, status=2)
    assert len(lexci.load_episodes(lab.folder / "kept")) == 12


def test_pid_auto_takes_the_gains_that_the_run_has_tuned(run):
    stated, auto = evaluate(run), ["baseline.pid=auto"]
    assert evaluate(run, changes=auto)["baseline"] == stated["baseline"]
    assert evaluate(run / "config.yaml", changes=auto)["returns"] == stated["baseline"]["returns"]
    (run / "summary.json").unlink()
    untuned = evaluate(run, changes=auto)
    assert "no finished run has tuned" in untuned["baseline_problem"]
    assert untuned["returns"] == stated["returns"]


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("{policy: gone.lexci}", "does not exist"),
        ("{controller: 'gone.py:Pid'}", "does not exist"),
        (f"{{controller: '{PLANT}:broken'}}", "no licence"),
        ("{pid: {flow: {kp: 1, action: pump}}}", "is no action"),
    ],
)
def test_a_baseline_that_cannot_run_leaves_the_policys_score(run, baseline, words):
    found = evaluate(run, changes=[f"baseline={baseline}"], vary=[f"{GAIN}=1"])
    assert words in found["baseline_problem"] and not {"baseline", "verdict"} & found.keys()
    assert found["returns"] == found["grid"][0]["returns"] == evaluate(run)["returns"]


def test_a_policy_as_its_own_baseline_does_not_differ(run):
    found = evaluate(run, changes=[f"baseline={{policy: '{run}'}}"], episodes=3)
    assert found["difference"]["return_mean"] == {"mean": 0, "low": 0, "high": 0}
    assert found["verdict"] == "undecided"


def test_under_residual_control_the_existing_controller_is_the_baseline(lab):
    controller = f"{PLANT}:proportional"
    alone = evaluate(lab.config("alone.yaml", **sections(baseline={"controller": controller})))
    residual = {"residual": {"controller": controller, "max_correction": 1}}
    config = lab.config(**sections(target=residual, baseline={}))
    found = evaluate(resting_policy(lab, config), config)["baseline"]
    assert (found["kind"], found["tracking"]) == ("residual", alone["tracking"])
    setpoints = [np.random.default_rng(seed).uniform(5, 10) for seed in (1000, 1001, 1002)]
    assert found["tracking"]["y"]["offset"] == pytest.approx(np.mean(setpoints) / 3, rel=1e-3)


def test_a_config_without_a_baseline_says_so(lab):
    assert "has no baseline to score" in lab.run("lexci", "eval", "valve", status=2)


def test_without_a_task_there_are_returns_and_travel_but_no_margins(lab):
    config = lab.config(**sections(task={}, baseline={"controller": f"{PLANT}:proportional"}))
    found = evaluate(resting_policy(lab, config), config, vary=[f"{GAIN}=1,2"])
    assert (found["verdict"], found["tracking"], found["travel"]) == ("worse", {}, {"u": 0})
    assert [point["holds"] for point in found["grid"]] == [None, None] and "margins" not in found
    assert [column[0] for column in scorecard.grid_columns(found)[1:3]] == ["return"] * 2
    with pytest.raises(UsageError, match=r"task\.track is missing"):
        evaluate(config, margins=True)


def analytic_margins():
    z = control.tf([1, 0], [1], PERIOD)
    loop = (1.0 + 1.2 * PERIOD / (z - 1)) * (1 - POLE) / (z - POLE) * z**-DEAD_STEPS
    gain, phase, _, crossover = control.margin(loop)
    return gain, np.radians(phase) / crossover


@pytest.mark.filterwarnings("ignore:stability_margins")
def test_the_margins_are_those_of_the_linear_loop_or_a_little_less(lab):
    gain, delay = analytic_margins()
    config = lab.config(**sections(steps=600))
    found = evaluate(config, episodes=1, margins=True)["margins"]
    assert 0.96 * gain < found["gain"]["holds"] <= gain
    assert 0.94 * delay < found["delay_seconds"]["holds"] <= delay
    vary = [f"{GAIN}=1,{0.9 * gain},{1.1 * gain},9", f"{DELAY}=0,{0.9 * delay},{1.1 * delay}"]
    found = evaluate(config, episodes=1, vary=vary)["margins"]
    assert found["gain"] == {"holds": 0.9 * gain, "fails": 1.1 * gain}
    assert found["delay_seconds"] == {"holds": 0.9 * delay, "fails": 1.1 * delay}


@pytest.mark.parametrize("kp", [9, -0.5])
def test_a_loop_that_swings_or_stays_away_as_it_is_has_no_margins(lab, kp):
    config = lab.config(**sections(steps=300, baseline={"pid": {"y": {"kp": kp}}}))
    found = evaluate(config, episodes=1, margins=True, vary=[f"{GAIN}=0.2,1"])
    assert found["margins"] is None and found["grid"][1]["holds"] is False
    assert "fails as it is" in scorecard.margin_rows(found)[0][1]


def test_a_discrete_action_has_a_delay_margin_of_whole_steps(lab):
    baseline = {"controller": f"{PLANT}:relay"}
    task = {"track": {"y": {"reference": "setpoint", "tolerance": 1}}}
    config = lab.config(**sections("Switched", 200, baseline=baseline, task=task))
    [(name, found)] = evaluate(config, episodes=1, margins=True)["margins"].items()
    assert name == "delay_seconds" and found["fails"] - found["holds"] == pytest.approx(PERIOD)


def test_noise_alone_does_not_fail_a_loop(lab):
    vary = ["target.perturb.noise.y=0,1", f"{GAIN}=1,8"]
    found = evaluate(lab.config(**sections(steps=150)), vary=vary)
    assert [point["holds"] for point in found["grid"]] == [True, False] * 2
    assert found["margins"] == {"gain": {"holds": 1, "fails": 8}}


def test_a_fault_costs_only_its_point_and_its_steps_are_kept(lab):
    vary, out = ["target.kwargs.breaks_at=5,null"], lab.folder / "kept"
    broken, whole = evaluate(lab.config(**sections()), vary=vary, episodes=1, out=out)["grid"]
    assert "diverged" in broken["problem"] and (broken["holds"], whole["holds"]) == (False, True)
    assert [(len(e), e.cause) for e in lexci.load_episodes(out)] == [
        (60, ""),
        (4, "fault"),
        (60, ""),
    ]


def test_a_full_disk_ends_the_evaluation_and_keeps_what_was_written(lab, monkeypatch):
    def add_once(dataset, *episode):
        if dataset.episodes:
            raise OSError(errno.ENOSPC, "No space left on device")
        add(dataset, *episode)

    add, out = GrowingDataset.add, lab.folder / "kept"
    monkeypatch.setattr(GrowingDataset, "add", add_once)
    with pytest.raises(OSError, match=r"No space left.*kept"):
        evaluate(lab.config(**sections()), out=out)
    assert len(lexci.load_episodes(out)) == 1


def test_points_with_other_bounds_share_a_dataset(lab):
    out = lab.folder / "kept"
    evaluate(lab.config(**sections()), vary=["safety.action_high=3,4"], episodes=1, out=out)
    assert [each.actions.max() for each in lexci.load_episodes(out)][1:] == [3, 4]


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        (["target.kwargs.gain=1,-1"], "gain=-1: .*gain must be above 0"),
        (["target.kwargs.known_up_to=9,far"], "far.*TypeError"),
        ([f"{GAIN}=1,big"], "must be a number"),
        (["target.perturb.gian=1"], "did you mean gain"),
        (["target.perturb.noise.setpoint=1"], "is a reference"),
        (["task.track.y.tolerance=1,2", "baseline.pid.y.action=0,3"], "is no action"),
        (["target.simulator=true,false"], "is for simulators"),
        (["algorithm.gamma=0.9"], "bear on an evaluation"),
        ([f"{GAIN}=1", f"{GAIN}=2"], "varied twice"),
        ([f"{GAIN}=1,,2"], "no list"),
        ([GAIN], "write KEY=A,B,C"),
    ],
)
def test_a_bad_value_fails_before_the_first_episode(lab, vary, words):
    with pytest.raises(UsageError, match=words):
        evaluate(lab.config(**sections()), vary=vary, out=lab.folder / "new/kept")
    assert not (lab.folder / "new").exists()


def test_steps_outside_a_models_data_are_told(lab):
    config = lab.config(**sections(target={"kwargs": {"known_up_to": 45}}))
    assert evaluate(config)["outside_data"] == 0.25
    assert "25.0% of the baseline's steps were outside" in lab.run("lexci", "eval", config)


def test_a_run_folder_that_cannot_be_written_still_gives_the_result(lab, run):
    (run / "evaluations").touch()
    output = lab.run("lexci", "eval", "run")
    assert "mean return" in output and "not kept for the report" in output


@pytest.mark.parametrize(
    "flags", [["--vary", "parameters.load=1,2"], ["--set", f"{GAIN}=2"], ["--margins"]]
)
def test_hardware_is_not_even_opened_for_a_changed_plant(site, lab, policy, flags):
    site.build()
    command = ["lexci", "eval", policy, site.config, "--episodes", 1, "--arm", *flags]
    assert "is for simulators" in lab.run(*command, status=2)
    assert site.events == []


def test_hardware_says_what_will_run_and_a_baselines_fault_keeps_the_policys_score(
    site, lab, policy
):
    site.build({"step 13": "raise"}, baseline={"policy": str(policy)}, validation={"episodes": 2})
    command = ["lexci", "eval", policy, site.config, "--out", "kept"]
    assert "2 episodes of the policy, then 2 episodes of the baseline" in lab.run(
        *command, status=2
    )
    assert site.events == [] and not (lab.folder / "kept").exists()
    output = lab.run(*command, "--arm", status=1)
    assert "mean return -5" in output and "the inverter has tripped" in output
    kept = [(each.source, len(each)) for each in lexci.load_episodes(lab.folder / "kept")]
    assert kept == [("policy", 5), ("policy", 5), ("baseline", 2)]
    assert site.events.count("open") == 1


@pytest.mark.posix
def test_ctrl_c_on_hardware_keeps_every_step(site, lab, policy):
    site.build({"step": "slow always"}, steps=10**6)
    process = lab.start(
        "lexci", "eval", policy, site.config, "--episodes", 1, "--arm", "--out", "kept"
    )
    site.wait_for("step", 2)
    process.send_signal(signal.SIGINT)
    process.expect(130)
    [episode] = lexci.load_episodes(lab.folder / "kept")
    assert (len(episode), episode.cause) == (site.events.count("step"), "stop")


def test_a_crash_of_the_driver_keeps_the_steps_before_it(site, lab, policy):
    site.build({"step 1": "slow", "step 2": "slow", "step 3": "gate_then_crash"})
    process = lab.start(
        "lexci", "eval", policy, site.config, "--episodes", 1, "--arm", "--out", "kept"
    )
    site.wait_for("step", 3)
    site.open_gate()
    process.expect(1)
    [episode] = lexci.load_episodes(lab.folder / "kept")
    assert (episode.observations[:, 0].tolist(), episode.cause) == ([0, 1, 2], "fault")
