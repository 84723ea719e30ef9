"""Sources, per-minion values and shipped files, which need no Ray."""

import itertools
import math
from collections import Counter
from importlib.machinery import EXTENSION_SUFFIXES

import numpy as np
import pytest

import lexci
from lexci.config.loader import load_config
from lexci.fleet.shipping import files_to_ship, mirrored, relocated
from lexci.fleet.space import point
from tests.system.watching import status_when

PENDULUM = {"target": {"gymnasium": "Pendulum-v1"}}


def test_numbers_walk_through_the_whole_grid_and_begin_again():
    space = {"a": {"grid": [1, 2]}, "b": {"grid": ["x", "y", "z"]}}
    walked = [tuple(point(space, 0, number).values()) for number in range(12)]
    assert walked == 2 * list(itertools.product([1, 2], "xyz"))


def test_draws_have_their_distributions_and_ignore_the_other_keys():
    space = {
        "u": {"uniform": [101_000, 101_001]},
        "l": {"log_uniform": [1e-6, 1e-2]},
        "i": {"integers": [1, 3]},
    }
    points = [point(space, 0, number) for number in range(600)]
    quartiles = [0, 0.25, 0.5, 0.75, 1]
    for values in (
        [p["u"] - 101_000 for p in points],
        [math.log10(p["l"]) / 4 + 1.5 for p in points],
    ):
        assert np.quantile(values, quartiles) == pytest.approx(quartiles, abs=0.06)
    assert Counter(p["i"] for p in points) == pytest.approx({1: 200, 2: 200, 3: 200}, abs=40)
    assert point({"l": space["l"]}, 0, 5)["l"] == points[5]["l"] != point(space, 1, 5)["l"]


@pytest.mark.parametrize(
    ("fleet", "message"),
    [
        ({"address": "auto"}, "fleet.address has no effect unless fleet.backend is ray"),
        ({"backend": "ray", "address": "auto"}, "fleet.address needs link.listen"),
        ({"backend": "ray", "address": "ray://head:10001"}, "must be auto or the HOST:PORT"),
        ({"backend": "ray", "resources": {"CPU": 2}}, "has no effect without fleet.address"),
        ({"backend": "ray", "address": "auto", "resources": {"cpu": 2}}, "is CPU to Ray"),
        ({"randomize": {"safety.hook": {"grid": [1]}}}, "it takes parameters.X"),
        ({"randomize": {"parameters.m": [1, 2]}}, "must be one of {grid"),
        ({"randomize": {"parameters.m": {"uniform": [2, 1]}}}, "the lower one first"),
        ({"randomize": {"parameters.m": {"log_uniform": [0, 1]}}}, "above 0"),
        ({"randomize": {"parameters.m": {"choice": [None]}}}, "that is no parameter"),
    ],
)
def test_a_fleet_that_cannot_work_is_refused(fleet, message):
    with pytest.raises(lexci.LexciError, match=message):
        load_config({**PENDULUM, "fleet": fleet})


def test_code_and_named_files_are_shipped_but_no_secrets_and_no_other_data(tmp_path):
    wanted = ["sim/plant.py", "sim/beside.py", "sim/lib/__init__.py", "sim/lib/a/b.py"]
    wanted += ["limits.py", "data/map.csv"]
    for name in [*wanted, "sim/big.bin", "data/.env", "data/old/run.json", "data/old/secrets.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("")
    kwargs = {"folder": str(tmp_path)}
    config = load_config(
        {
            "target": {"factory": f"{tmp_path}/sim/plant.py:make", "kwargs": kwargs},
            "safety": {"hook": "limits:hook"},
            "fleet": {"backend": "ray", "files": str(tmp_path / "data")},
        }
    )
    files = files_to_ship(config, tmp_path)
    assert files == sorted(tmp_path / name for name in wanted)
    target = relocated(config, files)["target"]
    assert target["factory"] == f"./{mirrored(tmp_path)}/sim/plant.py:make"
    assert target["kwargs"] == kwargs


def test_compiled_modules_and_imported_folders_are_shipped_under_any_name(tmp_path):
    sim = tmp_path / "prüfstand [1]: 100%"
    wanted = {
        "my plant.v2.py": "from models.engine import torque",
        "unfinished.py": "def (",
        f"fast{EXTENSION_SUFFIXES[0]}": "\0",
        "models/engine.py": "def torque():\n    import tables.steam",
        "tables/steam.py": "",
        "lib/__init__.py": "",
        f"lib/solver{EXTENSION_SUFFIXES[-1]}": "\0",
    }
    others = dict.fromkeys(["venv/lib/a.py", "lib/.old/a.py", "models/a.csv", "../linked/a.py"], "")
    for name, text in (wanted | others).items():
        (sim / name).parent.mkdir(parents=True, exist_ok=True)
        (sim / name).write_text(text)
    (sim / "lib/linked").symlink_to(tmp_path / "linked")
    config = load_config({"target": {"factory": f"{sim}/my plant.v2.py:make"}})
    expected = sorted(sim / name for name in [*wanted, "lib/linked/a.py"])
    assert files_to_ship(config, tmp_path) == expected
    by_module = load_config({"target": {"factory": "fast:make"}})
    assert files_to_ship(by_module, sim) == expected


def test_a_run_says_that_it_waits_for_the_source_that_validates_and_tags_each_episode(lab):
    lab.config(
        **PENDULUM,
        validation={"every_steps": 400, "episodes": 3, "sources": ["rig"]},
        stop={"steps": 400},
        link={"listen": "127.0.0.1:0"},
    )
    master, run = (
        lab.start("lexci-master", "experiment.yaml", "--run-dir", "run"),
        lab.folder / "run",
    )
    waits = "waiting for a minion of the source rig to validate"
    status = status_when(master, run, lambda status: status.doing == waits)
    assert [minion.source for minion in status.minions] == ["local"]
    lab.run("lexci-minion", "--join", "run/join.json", "--source", "rig")
    master.expect(0)
    tags = Counter((episode.kind, episode.source) for episode in lexci.load_episodes(run))
    assert tags == {("training", "local"): 2, ("validation", "rig"): 3}
