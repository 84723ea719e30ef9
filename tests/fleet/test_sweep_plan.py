"""What a sweep does before and after Ray: its points, its refusals and its folder."""

import json
import shutil

import pytest
import yaml

from lexci import LexciError
from lexci.app.sweeping import Sweeping
from lexci.config.loader import Override, load_config, read_draft
from lexci.fleet.sweep.folder import SweepFolder
from lexci.fleet.sweep.plan import make_plan
from lexci.fleet.sweep.results import write_results
from lexci.fleet.sweep.scores import Standing
from lexci.fleet.sweep.tuning import open_trials
from lexci.minion.latch import Device
from tests.processes import ROOT, read_csv

GAMMAS = {"algorithm.gamma": {"grid": [0.9, 0.95]}}
BENCH = {
    "target": {"gymnasium": "Pendulum-v1", "simulator": False},
    "exploration": {"warmup_steps": 0},
    "validation": {"every_steps": 100, "episodes": 1},
}


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    monkeypatch.setattr(Sweeping, "_drive", lambda *_: pytest.fail("it would start Ray"))


def experiment(space=GAMMAS, sweep=(), **sections):
    return {
        "target": {"gymnasium": "Pendulum-v1"},
        "sweep": {"space": space, **dict(sweep)},
        **sections,
    }


def plan_of(*arguments, **sections):
    return make_plan(read_draft(experiment(*arguments, **sections)))


def sweeping(config, *changes, run_dir=None, resume=True):
    return Sweeping(str(config), [*map(Override.parse, changes)], run_dir and str(run_dir), resume)


def test_each_point_gets_the_defaults_that_follow_from_its_own_values():
    plan = plan_of({"algorithm": {"name": {"grid": ["ddpg", "sac"]}}}, seed=7)
    found = [(p.config.algorithm.critics, p.config.exploration.kind) for p in plan.points]
    assert found == [(1, "gaussian"), (2, "policy")]
    assert plan.criterion.seeds == (7, 8, 9)


def test_more_samples_add_points_and_no_point_comes_twice():
    space = {**GAMMAS, "exploration.sigma": {"uniform": [0.1, 0.5]}}
    few, more = ([p.values for p in plan_of(space, {"samples": n}).points] for n in (2, 3))
    assert more[:4] == few and [v["algorithm.gamma"] for v in more] == 3 * [0.9, 0.95]
    assert len(plan_of({"algorithm.batch_size": {"choice": [32, 64]}}).points) == 2


def test_a_swept_section_does_not_wipe_out_a_swept_key_in_it():
    plan = plan_of({**GAMMAS, "algorithm": {"grid": [{"name": "sac"}]}})
    found = [(p.config.algorithm.name, p.config.algorithm.gamma) for p in plan.points]
    assert found == [("sac", 0.9), ("sac", 0.95)]


def test_checks_double_until_a_point_has_had_all_its_steps():
    assert plan_of(sweep={"early_stopping": {}}).criterion.checks == (10_000, 20_000, 40_000)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"target": {"gymnasium": "Pendulum-v1"}}, "sweep is missing"),
        (experiment({}), "sweep.space is empty"),
        (experiment({"algorithm.gamma": [0.9]}), "must be one of {grid"),
        (experiment({"algorithm.gama": {"grid": [0.9]}}), "did you mean gamma"),
        (
            experiment({"algorithm.gamma": {"grid": [0.9, 1]}}),
            r"below 1.*point algorithm.gamma = 1",
        ),
        (experiment({"seed": {"grid": [1]}}), "sweep.seeds says"),
        (experiment({"stop.steps": {"grid": [1]}}), "cannot be compared"),
        (experiment({"algorithm.name": {"grid": ["ddpg", "ppo"]}}), "stop.steps has another"),
        (experiment({k: {"grid": [*range(101)]} for k in "ab"}), "has 10,201 points"),
        (experiment(sweep={"samples": 3}), "no effect on grids alone"),
        (experiment(sweep={"resources": {"GPU": 1}}), "no effect without sweep.address"),
        (experiment(sweep={"score": "steps_to_goal"}), "needs a goal"),
        (experiment(sweep={"early_stopping": {"after_steps": 60_000}}), "below the 60,000 steps"),
        (experiment(stop={"steps": None}), "needs that budget"),
        (experiment(validation=None), "a sweep ranks by it"),
        (experiment(validation={"sources": ["rig"]}), "own minions validate"),
        (experiment(fleet={"minions": 0}), "needs its own"),
        (
            experiment(legacy={"listen": "127.0.0.1:0", "observation_size": 3, "action_size": 1}),
            "own minions",
        ),
        (experiment(fleet={"backend": "ray"}), "must be local"),
        (experiment({"x-gain": {"grid": [1, 2]}}), "the key that uses the anchor"),
        (experiment({"ensemble": {"grid": [None, {}]}, "ensemble.a": {"grid": [2]}}), "a null"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(config, message):
    with pytest.raises(LexciError, match=message):
        make_plan(read_draft(config))


@pytest.mark.parametrize(
    ("config", "allowed", "message"),
    [
        (experiment(**BENCH), False, "up to 6 runs of 20,000 steps; add --allow-hardware"),
        (experiment({"target.simulator": {"grid": [True, False]}}), False, "--allow-hardware"),
        (experiment(**BENCH), True, "has not been armed"),
        (experiment(target=BENCH["target"]), True, "state exploration.warmup_steps"),
        (experiment(sweep={"parallel": 2}, **BENCH), True, "sweep.parallel must be 1"),
        (experiment(sweep={"address": "auto"}, **BENCH), True, "sweep.address must be null"),
        (experiment({"safety.step_timeout_seconds": {"grid": [9]}}, **BENCH), True, "cannot have"),
        (experiment({"fleet.minions": {"grid": [1, 2]}}, **BENCH), True, "minions must be 1"),
        (experiment({"target.gymnasium": {"grid": ["Pendulm-v1"]}}), False, "mean Pendulum-v1"),
        (experiment({"init_from": {"grid": [None, "gone"]}}), False, "init_from"),
        (experiment({"recordings.prefill": {"grid": ["gone"]}}), False, "cannot be used"),
    ],
)
def test_hardware_and_missing_files_are_refused_before_anything_is_written(
    tmp_path, config, allowed, message
):
    (path := tmp_path / "experiment.yaml").write_text(yaml.safe_dump(config))
    sweep = sweeping(path, run_dir=tmp_path / "sweep", resume=False)
    with pytest.raises(LexciError, match=message):
        sweep.run(allowed, arm=lambda _: not allowed)
    assert not (tmp_path / "sweep").exists()


def test_the_latch_of_a_bench_holds_whatever_kwargs_are_swept(tmp_path):
    Device(load_config(BENCH)).latch("it has tripped")
    config = experiment({"target.kwargs.g": {"grid": [9]}}, **BENCH)
    (path := tmp_path / "experiment.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(LexciError, match="the bench is latched"):
        sweeping(path, run_dir=tmp_path / "sweep", resume=False).run(True, lambda _: True)


@pytest.mark.parametrize(
    "sections", [{}, {"ensemble": {}}, {"algorithm": {"preset": "efficient"}}, {"init_from": "old"}]
)
def test_the_best_config_is_short_and_the_same_from_any_folder(tmp_path, sections):
    space = {"parameters.note": {"grid": ["plain", "=1+1\nseed: 5"]}}
    plan = plan_of(space, target={"factory": "./plant.py:make"}, **sections)
    ranked = [Standing(number, "finished", -1.5, None, 3, 0, 0, "") for number in (2, 1)]
    write_results(tmp_path, plan, ranked)
    assert load_config(tmp_path / "best.yaml").model_dump() == plan.points[1].config.model_dump()
    assert "capacity" not in (tmp_path / "best.yaml").read_text()
    first, _ = read_csv(tmp_path / "results.csv")
    assert (first["mean_return"], first["parameters.note"]) == ("-1.5", "'=1+1 seed: 5")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/stored/v1/sweep", tmp_path / "sweep")


def test_a_stored_sweep_is_ranked_and_knows_what_it_lacks(stored):
    sweep = sweeping(stored)
    ranked = [(each.number, each.status, each.runs) for each in sweep.standings()]
    assert ranked == [(1, "finished", 2), (2, "stopped early", 1), (3, "unfinished", 0)]
    assert open_trials(SweepFolder(stored), sweep.plan) == [{"point": 3, "seeds": [0, 1]}]
    to_the_end = sweeping(stored, "sweep.early_stopping=null", "sweep.seeds=3").plan
    lacking = [(t["point"], *t["seeds"]) for t in open_trials(SweepFolder(stored), to_the_end)]
    assert lacking == [(1, 2), (2, 1), (2, 2), (3, 0), (3, 1), (3, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("algorithm.batch_size=8", "batch_size is 8 at point 1, which has had 64"),
        ("sweep.space.algorithm.gamma={grid: [0.98, 0.5]}", "has fewer points"),
        ("sweep.space.algorithm.gamma={grid: [0.98, 0.6, 0.9]}", "gamma is 0.6 at point 2"),
    ],
)
def test_a_resume_changes_no_point(stored, change, message):
    before = (stored / "sweep.json").read_bytes()
    with pytest.raises(LexciError, match=message):
        sweeping(stored, change).run(False, lambda _: False)
    assert (stored / "sweep.json").read_bytes() == before


def test_a_used_folder_and_a_newer_format_are_refused(stored):
    for folder, message in ((stored, "add --resume"), (stored.parent, "is not an empty folder")):
        with pytest.raises(LexciError, match=message):
            sweeping("pendulum_sweep", run_dir=folder, resume=False).run(False, lambda _: False)
    (stored / "sweep.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(LexciError, match="has sweep format 2; upgrade lexci"):
        sweeping(stored)
