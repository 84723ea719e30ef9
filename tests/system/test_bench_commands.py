"""lexci init, check, eval and clear."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import lexci
from lexci.app.run_dirs import run_name
from lexci.app.starter import write_starter
from lexci.config.loader import load_config
from tests.minion.fakes import make_policy
from tests.processes import read_summary
from tests.system import scripted_master
from tests.system.mock_bench import Bench
from tests.system.scripted_master import MOCK

master, site = scripted_master.master, scripted_master.site


@pytest.fixture
def policy(lab):
    spec = lexci.Spec.from_spaces(Bench.observation_space, Bench.action_space)
    lexci.save_policy(make_policy(spec), lab.folder / "policy.lexci")
    return lab.folder / "policy.lexci"


def test_init_overwrites_nothing(lab):
    (lab.folder / "bench.py").write_text("mine")
    assert "bench.py exists" in lab.run("lexci", "init", status=2)
    assert [(p.name, p.read_text()) for p in lab.folder.iterdir()] == [("bench.py", "mine")]


@pytest.mark.parametrize(
    "kind", ["stepped", "on_device", "goal", "can", "modbus", "xcp", "signals"]
)
def test_init_names_the_device_after_the_folder(tmp_path, kind):
    config, *_ = write_starter(tmp_path / "Prüfstand #3 {old}", kind)
    assert load_config(config).target.device == "Prüfstand #3 {old}"


def test_a_latch_holds_after_the_project_is_renamed(site, lab):
    site.build({"step 2": "raise"}, safety={"max_faults": 1})
    lab.run("lexci", "check", site.config, "--arm", status=1)
    moved = shutil.copy(MOCK, lab.folder / "renamed.py")
    command = ["lexci", "check", site.config, "--arm", "--set", f"target.factory={moved}:Bench"]
    assert "latched" in lab.run(*command, status=1)
    assert site.events.count("open") == 1


def test_a_shortened_flag_is_refused(lab):
    assert "unrecognized arguments: --ar" in lab.run("lexci", "check", "pendulum", "--ar", status=2)


@pytest.mark.posix
def test_check_ends_with_a_command_that_trains_what_it_has_checked(lab):
    legacy = {"listen": "0.0.0.0:5555", "observation_size": 3, "action_size": 1}
    output = lab.run("lexci", "check", lab.config(legacy=legacy), "--set", "validation=null")
    assert output.endswith("experiment.yaml --set validation=null --insecure\n")


def test_check_moves_hardware_only_when_armed_and_only_for_its_steps(site, lab):
    site.build(factory="GoalBench", postprocess={"her": {"strategy": "final", "copies": 1}})
    assert "--arm" in lab.run("lexci", "check", site.config, status=2)
    assert site.events == []
    output = lab.run("lexci", "check", site.config, "--arm", "--steps", 3)
    assert "stepped hardware" in output and "6 transitions" in output and "warning" not in output
    assert site.story == "open safe reset step safe compute_reward safe close"
    assert site.events.count("step") == 3


def test_check_warns_of_hardware_that_nothing_holds_to_its_period(site, lab):
    site.build(factory="SlowBench")
    assert "set realtime.period: 1000" in lab.run("lexci", "check", site.config, "--arm")


@pytest.mark.posix
def test_a_run_whose_bench_latches_ends_with_a_checkpoint_and_says_how_to_go_on(site, lab):
    small = {"algorithm": {"batch_size": 4}, "training": {"steps_per_cycle": 5}}
    site.build({"step 12": "raise"}, safety={"max_faults": 1}, **small)
    output = lab.run("lexci-master", site.config, "--arm", "--run-dir", "run", status=1)
    assert "run/config.yaml --resume" in output
    summary = read_summary(lab.folder / "run")
    assert (summary["status"], summary["cycles"]) == ("failed", 2)
    assert lexci.load_policy(lab.folder / "run").version > 1


def test_the_runs_of_two_starter_configs_go_by_their_folders(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    names = ["oven/experiment.yaml", "rig/experiment.yaml", "rig/fast.yaml", "experiment.yaml"]
    assert [run_name(Path(name)) for name in names] == ["oven", "rig", "fast", "experiment"]


@pytest.mark.parametrize(
    ("bench", "words"),
    [
        ({"plan": {"step 2": "raise"}}, "the inverter has tripped"),
        ({"postprocess": {"before": [f"{MOCK}:broken_step"]}}, "postprocessing failed"),
    ],
)
def test_check_fails_where_a_run_would(site, lab, bench, words):
    site.build(simulator=True, **bench)
    output = lab.run("lexci", "check", site.config, status=1)
    assert words in output and "Ready" not in output


def test_eval_applies_the_policys_own_actions_to_armed_hardware(site, lab, policy):
    site.build()
    command = ["lexci", "eval", policy, site.config, "--json"]
    assert "--episodes" in lab.run(*command, "--arm", status=2)
    assert "--arm" in lab.run(*command, "--episodes", 2, status=2)
    assert site.events == []
    assert json.loads(lab.run(*command, "--episodes", 2, "--arm"))["returns"] == [-5, -5]
    expected = [lexci.load_policy(policy).act([count])[0] for count in range(5)] * 2
    np.testing.assert_array_equal(np.array(site.details("step"), float), expected)


def test_eval_refuses_a_policy_for_another_target(lab, policy):
    assert "differs from the policy's" in lab.run("lexci", "eval", policy, "pendulum", status=2)


@pytest.mark.posix
@pytest.mark.parametrize(("name", "stop"), [("check", "SIGTERM"), ("eval", "SIGHUP")])
def test_a_signal_ends_a_trial_only_once_the_bench_is_safe(site, lab, policy, name, stop):
    site.build({"step": "slow always"}, steps=10**6)
    arguments = {"check": [site.config, "--steps", 10**6], "eval": [policy, site.config]}[name]
    process = lab.start("lexci", name, *arguments, *["--episodes", 1] * (name == "eval"), "--arm")
    site.wait_for("step")
    process.send_signal(signal.Signals[stop])
    process.expect(130)
    assert site.story == "open safe reset step safe close"


def test_a_hang_during_check_is_made_safe_and_latched(site, lab):
    site.build({"step 2": "hang"}, safety={"step_timeout_seconds": 2})
    assert "step hung" in lab.run("lexci", "check", site.config, "--arm", status=1)
    assert site.story == "open safe reset step open safe close"
    assert "step hung" in lab.run("lexci", "clear", site.config)
    assert "not latched" in lab.run("lexci", "clear", site.config)
