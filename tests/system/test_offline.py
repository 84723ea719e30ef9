"""From a CSV file to a policy, with the real commands."""

import shutil

import gymnasium
import numpy as np
import pytest

import lexci
from benchmarks.plants.pendulum_logs import MIXED, record
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.storage.episodes import read_uploads
from lexci.targets.stock import register_stock
from tests.processes import read_csv, read_summary

OFFLINE = {"training": {"schedule": "offline"}, "recordings": {"prefill": "data"}}
PENDULUM = {"gymnasium": "Pendulum-v1"}
STEPS = """
import dataclasses
import numpy as np

def reward(achieved, desired, info):
    return 0.0 if np.linalg.norm(achieved - desired) <= 0.075 else -1.0

def shorten(episode):
    return episode.part(0, 20)

def halve(batch, episode):
    return dataclasses.replace(batch, weights=np.full(len(batch), 0.5))
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return record(tmp_path_factory.mktemp("logs") / "mixed", 100, MIXED, seed=0)[0]


@pytest.fixture
def data(lab, logs):
    return shutil.copytree(logs, lab.folder / "data")


def test_logs_alone_give_a_policy_that_works_on_the_target(lab, data):
    config = lab.config(**OFFLINE, stop={"updates": 2000})
    assert "recordings.prefill: 20,000 steps fit" in lab.run("lexci", "check", config)
    assert "Finished after 2,000 updates" in lab.run("lexci-master", config, "--run-dir", "run")
    shutil.rmtree(data)
    run = lab.folder / "run"
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.updates": 8000})
    assert [summary[key] for key in ("steps", "recorded_steps", "updates")] == [0, 20_000, 8000]
    assert [int(row["updates"]) for row in read_csv(run / "log.csv")] == [*range(1000, 8001, 1000)]
    assert not list(run.glob("minions/*"))

    assert "names no target" in lab.run("lexci", "eval", run, status=2)
    assert lexci.load_episodes(run) == []
    assert "mean" in lab.run("lexci", "eval", run, "pendulum", "--episodes", 1)
    assert "found no episodes" not in lab.run("lexci", "export", run, "--format=c", "--out=c")


def test_the_shipped_config_reaches_its_goal_with_no_new_step(lab, data):
    data.rename(lab.folder / "pendulum-logs")
    lab.run("lexci-master", "pendulum_offline", "--run-dir=run", "--listen=127.0.0.1:0")
    summary = read_summary(lab.folder / "run")
    assert (summary["stop_reason"], summary["steps"]) == ("validation_return", 0)


def test_logs_prefill_a_run_whose_spec_comes_from_its_minion(lab, data):
    """It is narrower than the logs, and has a history."""
    config = lab.config(
        target=PENDULUM,
        safety={"action_low": -1.5, "action_high": 1.5},
        realtime={"period": 0.05, "observation_history": 1},
        recordings={"prefill": "data"},
        link={"listen": "127.0.0.1:0"},
        validation=None,
        stop={"steps": 5},
    )
    assert "left out" in lab.run("lexci-master", config, "--run-dir=run")
    allowed = sum(np.count_nonzero(abs(e.actions) <= 1.50003) for e in lexci.load_episodes(data))
    assert read_summary(lab.folder / "run")["recorded_steps"] == allowed
    assert int(read_csv(lab.folder / "run/log.csv")[-1]["replay_size"]) == allowed + 5


def test_her_and_the_users_steps_solve_a_sparse_task_from_a_random_log(lab):
    register_stock("lexci/PointGoal-v0")
    env, rng = gymnasium.make("lexci/PointGoal-v0"), np.random.default_rng(0)
    names = {kind: [f"{kind}{i}" for i in range(4)] for kind in "pgu"}
    lines = [",".join(["episode", "r", *names["p"], *names["g"], *names["u"]])]
    for episode in range(300):
        seen, _ = env.reset(seed=episode)
        for action in rng.uniform(-1, 1, (25, 4)):
            cells = [episode, -1, *seen["achieved_goal"], *seen["desired_goal"], *action]
            lines.append(",".join(map(str, cells)))
            seen, *_ = env.step(action)
    (lab.folder / "log.csv").write_text("\n".join(lines))
    (lab.folder / "steps.py").write_text(STEPS)
    goals = {"achieved_goal": names["p"], "desired_goal": names["g"]}
    actions = {name: [-1, 1] for name in names["u"]}
    lab.config("map.yaml", **goals, actions=actions, reward="r", episode="episode")
    lab.run("lexci", "import", "log.csv", "--map=map.yaml", "--out=data")
    config = lab.config(
        **OFFLINE,
        target={"compute_reward": "./steps.py:reward"},
        postprocess={"her": {}, "before": ["./steps.py:shorten"], "after": ["./steps.py:halve"]},
        stop={"updates": 10_000},
    )
    lexci.train(config, lab.folder / "run")
    _, upload = next(read_uploads(lab.folder / "run/recordings/prefill.episodes"))
    assert upload.batch.weights.tolist() == [0.5] * 20 * 5
    policy, reached = lexci.load_policy(lab.folder / "run"), 0
    for episode in range(20):
        seen, _ = env.reset(seed=1000 + episode)
        for _ in range(30):
            seen, *_, info = env.step(policy.act(seen))
        reached += info["is_success"]
    assert reached >= 15


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recordings.prefill": "nowhere"}, "recordings.prefill cannot be used: .* does not exist"),
        ({"recordings.prefill": "experiment.yaml"}, "lexci import makes a dataset"),
        ({"replay.capacity": 1000}, "replay.capacity is too small"),
        ({"target.gymnasium": "lexci/Oven-v0", "validation": None}, "has 3 values, not 4"),
        ({"target.factory": "bench:make"}, "would move hardware"),
        ({"target.compute_reward": "math:hypot", "postprocess.her": {}}, "needs goals"),
        ({"postprocess.before": ["math:sqrt"]}, "postprocessing failed"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_leaves_nothing(
    lab, data, monkeypatch, changes, message
):
    monkeypatch.chdir(lab.folder)
    with pytest.raises(UsageError, match=message):
        lexci.train(lab.config(**OFFLINE), "run", overrides=changes, arm=True)
    assert not (lab.folder / "run").exists()


def test_hardware_in_the_config_is_never_opened_but_its_limits_count(lab, data):
    config = lab.config(
        **OFFLINE,
        target={"factory": "no_such_driver:make"},
        safety={"action_high": 1},
        realtime={"observation_history": 2},
        validation=None,
        stop={"updates": 1},
    )
    lexci.train(config, lab.folder / "run")
    spec = lexci.load_policy(lab.folder / "run").spec
    assert (spec.action.high.tolist(), spec.input_size) == ([1], 9)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"recordings": {}}, "recordings.prefill is missing"),
        ({"stop": {"steps": 5}}, "use stop.updates"),
        ({"validation": {}}, "needs a simulator"),
        ({"target": PENDULUM, "validation": {"every_steps": 5}}, "updates_per_cycle says when"),
        ({"exploration": {"sigma": 0.5}}, "exploration.sigma has no effect"),
        ({"fleet": {"minions": 2}}, "fleet.minions must be 0"),
        ({"postprocess": {"her": {}}}, "needs target.compute_reward"),
        ({"training": {}}, "target is missing"),
        ({"training": {}, "target": PENDULUM, "stop": {"updates": 5}}, "use stop.steps"),
        (
            {"recordings": {"demonstrations": "d"}, "replay": {"demonstration_share": 0}},
            "no demonstration would be drawn",
        ),
    ],
)
def test_keys_that_would_have_no_effect_are_refused(sections, message):
    with pytest.raises(UsageError, match=message):
        load_config(OFFLINE | sections)


def test_offline_defaults_clone_also_under_a_preset():
    for stated, name in (({}, "td3"), ({"preset": "efficient"}, "sac"), ({"name": "ddpg"}, "ddpg")):
        algorithm = load_config({**OFFLINE, "algorithm": stated}).algorithm
        assert algorithm.name == name and algorithm.behavior_cloning
