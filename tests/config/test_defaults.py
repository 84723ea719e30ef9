"""Defaults can change from release to release, and a run keeps those that it began with."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

import lexci
from lexci.config.defaults import NEWEST_VERSION
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from tests.processes import ROOT

TARGET = {"target": {"gymnasium": "Pendulum-v1"}}


def leaves(section, prefix=""):
    for key, value in section.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@pytest.mark.parametrize("version", range(1, NEWEST_VERSION + 1))
def test_no_default_changes_without_a_new_version(version):
    """The fixture has all values of a plain config, and what each other config makes of them."""
    fixture = json.loads((ROOT / f"tests/fixtures/defaults/v{version}.json").read_text())
    for case in fixture["cases"]:
        config = load_config({**TARGET, **case["stated"], "defaults_version": version})
        expected, found = fixture["plain"] | case["differs"], dict(leaves(config.model_dump()))
        assert {key: found.get(key) for key in expected} == expected


def test_a_version_from_a_later_release_is_refused():
    with pytest.raises(UsageError, match=f"defaults_version must be at most {NEWEST_VERSION}"):
        load_config({**TARGET, "defaults_version": NEWEST_VERSION + 1})


# As a later release would change them: the new values, and the old ones as a former version.
EDITS = {
    "learning.py": {
        "tau: Annotated[float, Field(gt=0, le=1)] = ": "0.005  # ",
        "    clip: Positive = ": "0.3  # ",
    },
    "defaults.py": {
        "\nNEWEST_VERSION = len(_FORMER) + 1": """
_FORMER.append(Defaults({"algorithm.tau": 0.02, "algorithm.clip": 0.2}, dict(_NEWEST.implied)))
_NEWEST.implied["efficient"] = {
    "algorithm.name": "td3", "algorithm.loss": "huber", "training.updates_per_step": 3.0
}
NEWEST_VERSION += 1""",
    },
}
LATER_RELEASE = """
import json, pathlib, sys
import lexci
lexci.__path__.insert(0, "later")
from lexci.app.sweeping import Sweeping
from lexci.config.loader import load_config

new = load_config({"target": {"gymnasium": "A-v0"}, "algorithm": {"preset": "efficient"}})
assert (new.algorithm.tau, new.algorithm.clip, new.training.updates_per_step) == (0.005, 0.3, 3)
for file in pathlib.Path("v1").rglob("config.yaml"):
    load_config(file)  # as a copy would be, outside its folder
Sweeping("v1/sweep", [], None, resume=True).standings()
for run, (config, stop) in json.loads(sys.argv[1]).items():
    summary = lexci.train(config or f"{run}/config.yaml", run, resume=True, overrides=stop)
    assert all(summary[key.removeprefix("stop.")] == value for key, value in stop.items())
"""
EFFICIENT = {
    "target": {"gymnasium": "Pendulum-v1", "max_episode_steps": 5},
    "algorithm": {"preset": "efficient", "batch_size": 4},
    "training": {"steps_per_cycle": 5},
    "validation": None,
}
RESUMES = {
    "v1/run": (None, {"stop.steps": 25}),
    "v1/ppo-run": (None, {"stop.steps": 15}),
    "v1/gated-run": (None, {"stop.steps": 15}),
    "v1/ensemble-run": (None, {"stop.steps": 15}),
    "v1/offline-run": (None, {"stop.updates": 8}),
    "efficient": (EFFICIENT, {"stop.steps": 10}),  # by the user's own short config
}


@pytest.mark.posix  # it needs a master
def test_every_stored_run_resumes_with_what_it_had_after_the_defaults_have_changed(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/stored/v1", tmp_path / "v1")
    lexci.train(EFFICIENT, tmp_path / "efficient", overrides={"stop.steps": 5})
    later = shutil.copytree(ROOT / "lexci/config", tmp_path / "later/config")
    for name, edits in EDITS.items():
        text = (later / name).read_text()
        for place, added in edits.items():
            assert text.count(place) == 1
            text = text.replace(place, place + added)
        (later / name).write_text(text)

    def stored(run):
        return dict(leaves(yaml.safe_load((tmp_path / run / "config.yaml").read_text())))

    before = {run: stored(run) for run in RESUMES}
    command = [sys.executable, "-c", LATER_RELEASE, json.dumps(RESUMES)]
    subprocess.run(command, cwd=tmp_path, check=True)
    for run, (_, stop) in RESUMES.items():
        had, has = before[run], stored(run)
        assert {key: has[key] for key in had} == had | stop
        tau, version = (0.01, NEWEST_VERSION) if run == "efficient" else (0.02, 1)
        assert (has["algorithm.tau"], has["algorithm.clip"]) == (tau, 0.2)
        assert has["defaults_version"] == version
