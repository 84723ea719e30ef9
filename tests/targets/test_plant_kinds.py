"""A kind of plant from another package, and what the shared core gives to its polled driver."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from itertools import groupby

import numpy as np
import pytest
import yaml

import lexci
from lexci.config.conditions import conditions_of
from lexci.config.loader import load_config
from lexci.config.plants import PLANTS
from lexci.core.errors import DataError, UsageError
from lexci.targets.opening import find_target, is_hardware
from tests.processes import ROOT, free_address, wait_until
from tests.targets import mixer_plant

SAFE, PRIMING, RUN = [5, 0], [5, 1], 2
SECTION = {
    "address": "./",
    "observations": ["flow", "wanted"],
    "actions": {"valve": [10, 90]},
    "setpoints": {"wanted": [50, 150]},
    "reward": f"{mixer_plant.__name__}:reward",
    "safe": {"valve": 5, "pump": "Stop"},
    "resetting": {"pump": "Prime"},
    "ready": {"flow": 7},
    "running": {"pump": "Run"},
    "stale_seconds": 2,
}


def written(folder):
    return [json.loads(line) for line in (folder / "written").read_text().split("\n")[:-1]]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(PLANTS.own, "mixer", f"{mixer_plant.__name__}:KIND")
    return lambda top=(), **keys: load_config({"target": {"mixer": SECTION | keys}, **dict(top)})


@pytest.mark.posix
def test_a_kind_from_an_entry_point_is_trained_on_and_left_in_its_safe_state(lab):
    site = lab.folder / "site"
    (info := site / "mixer-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mixer\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[lexci.plants]\nmixer = mixer_plant:KIND\n")
    shutil.copy(mixer_plant.__file__, site)
    section = SECTION | {"reward": "mixer_plant:reward", "gain": 3.0}
    lab.config(
        target={"mixer": section, "max_episode_steps": 20},
        exploration={"warmup_steps": 40},
        training={"steps_per_cycle": 40},
        validation=None,
        stop={"steps": 120},
    )
    train = ("lexci-master", "experiment.yaml", "--run-dir", "run", "--listen", free_address())
    lab.run(*train, "--arm", env={"PYTHONPATH": os.pathsep.join(map(str, (site, ROOT)))})

    stored = yaml.safe_load((lab.folder / "run" / "config.yaml").read_text())["target"]["mixer"]
    assert (stored["gain"], stored["address"]) == (3, str(lab.folder.resolve()))
    episodes, sent = lexci.load_episodes(lab.folder / "run"), written(lab.folder)
    valves = [valve for valve, pump in sent if pump == RUN]
    assert len(valves) == sum(map(len, episodes)) >= 120
    assert [flow for episode in episodes for flow in episode.observations[1:, 0]] == [
        3 * valve for valve in valves
    ]
    for episode in episodes:
        flow, wanted = episode.observations.T
        assert episode.rewards == pytest.approx(-abs(flow - wanted)[1:] - abs(np.diff(flow)) / 4)
    phases = "".join("spr"[pump] for pump, _ in groupby(pump for _, pump in sent))
    assert re.fullmatch("s(prs?)+", phases) and sent[0] == sent[-1] == SAFE
    policy = lexci.load_policy(lab.folder / "run")
    assert policy.version > 0 and policy.spec.observations[0].units == ("l/min", "")


def test_loading_a_config_imports_no_plant_and_searches_for_none():
    program = (
        "import sys; from lexci.config.loader import load_config;"
        "load_config({'target': {'serial': {'port': 'COM3'}}});"
        "from lexci.config.plants import PLANTS; print(*vars(PLANTS), *sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert "lexci.config.bench" in (loaded := set(done.stdout.split()))
    assert not loaded & {"_others", "lexci.targets", "gymnasium", "serial"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gain": "high"}, "target.mixer.gain must be a number"),
        ({"gian": 1}, "unknown key target.mixer.gian; did you mean gain?"),
        ({"observations": ["level"]}, "target.mixer.observations cannot be used: level is none"),
        ({"safe": {"flow": 0}}, "target.mixer.safe.flow cannot be used: flow is none of valve"),
        ({"safe": {"valve": 5}}, "pump has no value under target.mixer.safe"),
    ],
)
def test_its_section_is_checked_before_anything_is_written(config, tmp_path, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        find_target(config(**keys))
    assert not (tmp_path / "written").exists()


def test_it_is_one_kind_among_the_others(config, monkeypatch):
    assert is_hardware(config())
    with pytest.raises(UsageError, match="are both set"):
        load_config({"target": {"mixer": SECTION, "gymnasium": "Pendulum-v1"}})
    with pytest.raises(UsageError, match=r"unknown key target\.mixxer"):
        load_config({"target": {"mixxer": SECTION}})
    monkeypatch.setitem(PLANTS.own, "mixer", f"{mixer_plant.__name__}:Mixer")
    with pytest.raises(UsageError, match=r"mixer in lexci\.plants must be a PlantKind"):
        config()


def test_scores_stay_comparable_at_another_address_but_not_with_another_plant(config):
    assert conditions_of(config(address="./other", stale_seconds=1)) == conditions_of(config())
    assert conditions_of(config(gain=4)) != conditions_of(config())


def test_each_phase_is_written_whole_and_only_the_safe_state_is_repeated(config, tmp_path):
    with find_target(config())() as target:
        wait_until(lambda: (tmp_path / "written").exists() and len(written(tmp_path)) > 2)
        assert target.reset(options={"wanted": 60})[0].tolist() == [7, 60]
        observation, reward, *_ = target.step(np.array([40.2]))
        threading.Event().wait(0.05)  # five cycles
        target.safe_state()
    assert (observation.tolist(), reward) == ([80, 60], -20 - 73 / 4)
    sent = written(tmp_path)
    assert [values for values, _ in groupby(sent)] == [SAFE, PRIMING, [40, RUN], SAFE]
    assert sent.count([40, RUN]) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("frozen", "a signal is stale: flow has not come on .* for"),
        ("broken", "flow is 999, outside its range, 0 to 400"),
        ("unplugged", "cannot be written to: ConnectionError: unplugged"),
    ],
)
def test_a_fault_of_a_polled_plant_is_named(config, tmp_path, fault, message):
    with find_target(config(stale_seconds=0.3))() as target:
        target.reset()
        (tmp_path / fault).touch()
        with pytest.raises(DataError, match=message):
            target.step(np.array([40.0]))


def test_the_safe_state_waits_for_a_lost_plant_which_still_counts_as_a_fault(config, tmp_path):
    with find_target(config())() as target:
        target.reset()
        target.step(np.array([40.0]))
        (plug := tmp_path / "unplugged").touch()
        threading.Timer(0.3, plug.unlink).start()
        target.safe_state()
        assert written(tmp_path)[-1] == SAFE
        with pytest.raises(DataError, match="unplugged"):
            target.reset()


def test_a_plant_that_stays_lost_has_no_safe_state(config, tmp_path):
    with find_target(config({"safety": {"reset_timeout_seconds": 0.5}}))() as target:
        (tmp_path / "unplugged").touch()
        with pytest.raises(DataError, match=r"did not come back within 0\.2 s"):
            target.safe_state()
