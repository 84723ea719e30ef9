"""Another package adds a learner by one module and one entry point."""

import os
import shutil

import pytest

import lexci
from lexci.config.learners import LEARNERS
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from tests.processes import ROOT, read_csv

POINTS = """[lexci.learners]
deadbeat = deadbeat:KIND
no_kind = deadbeat:Deadbeat
absent = nowhere:KIND
"""
CONFIG = {
    "target": {"factory": "deadbeat:Plant", "max_episode_steps": 10, "simulator": True},
    "algorithm": {"name": "deadbeat", "options": {"rate": 0.01}},
    "training": {"steps_per_cycle": 20, "fragment_steps": 5, "given_batch_epochs": 5},
    "validation": None,
    "link": {"listen": "127.0.0.1:0"},
}


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "site/deadbeat-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: deadbeat\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(POINTS)
    shutil.copy(ROOT / "tests/fixtures/deadbeat.py", info.parent)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    vars(LEARNERS).pop("_others", None)  # as in a new process
    yield
    vars(LEARNERS).pop("_others", None)


def assert_learned(folder, summary, updates):
    """Each update closes 1% of the gap to the plant's -0.4 / 0.5."""
    assert summary["updates"] == updates
    action = lexci.load_policy(folder / "policies/latest.lexci").act([1.0])
    assert action == pytest.approx([-0.8 * (1 - 0.99**updates)], abs=1e-5)


def test_it_trains_resumes_and_learns_offline_from_that_run(tmp_path):
    run, offline = tmp_path / "run", tmp_path / "offline"
    assert_learned(run, lexci.train(CONFIG | {"stop": {"steps": 40}}, run), 50)
    assert_learned(run, lexci.train(CONFIG | {"stop": {"steps": 80}}, run, resume=True), 100)
    rows = read_csv(run / "log.csv")
    assert [int(row["replay_size"]) for row in rows] == [20, 40, 60, 80]
    assert max(float(row["model_error"]) for row in rows) < 1e-9

    config = {name: CONFIG[name] for name in ("algorithm", "link")}
    config |= {"training": {"schedule": "offline"}, "recordings": {"prefill": str(run)}}
    assert_learned(offline, lexci.train(config | {"stop": {"updates": 30}}, offline), 30)
    summary = lexci.train(config | {"stop": {"updates": 70}}, offline, resume=True)
    assert_learned(offline, summary, 70)


def test_it_trains_under_the_stream_schedule(tmp_path):
    config = CONFIG | {"training": {"schedule": "stream"}, "stop": {"steps": 40}}
    assert_learned(tmp_path / "run", lexci.train(config, tmp_path / "run"), 40)


def test_a_run_stores_the_defaults_of_its_options():
    config = load_config(CONFIG | {"algorithm": {"name": "deadbeat"}})
    assert config.model_dump()["algorithm"]["options"] == {"rate": 0.5}


@pytest.mark.parametrize(
    ("algorithm", "sections", "message"),
    [
        ({"name": "deadbet"}, {}, "algorithm.name must be ddpg, td3, .*deadbeat.*, not 'deadbet'"),
        ({"name": ["sac"]}, {}, "algorithm.name must be ddpg"),
        ({"name": "absent"}, {}, "absent in lexci.learners is nowhere:KIND, which cannot be"),
        ({"name": "no_kind"}, {}, "no_kind in lexci.learners must be a LearnerKind"),
        ({"options": {"rat": 1}}, {}, "options.rat is no option of deadbeat, which has rate"),
        ({"options": {"rate": 2}}, {}, "algorithm.options.rate must be at most 1, not 2"),
        ({"name": "td3"}, {}, "options.rate is no option of td3, which has none"),
        ({"tau": 0.5}, {}, "algorithm.tau is a key that this learner does not take"),
        ({}, {"postprocess": {"n_step": 2}}, "n_step has no effect on a learner that reads whole"),
        ({}, {"recordings": {"demonstrations": "x"}}, "unlike recordings.prefill"),
        ({}, {"replay": {"mixup": {}}}, "mixup has no effect on a learner that reads whole"),
    ],
)
def test_mistakes_are_named(algorithm, sections, message):
    with pytest.raises(UsageError, match=message):
        load_config(CONFIG | sections | {"algorithm": CONFIG["algorithm"] | algorithm})
