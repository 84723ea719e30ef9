import csv
import math
import re

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from lexci import load_episodes
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.spec import Spec
from lexci.legacy.csv_files import CsvFiles, check_writable
from lexci.master.observers import Outcome
from lexci.master.scheduling.progress import Progress
from tests.master.rig import SPEC as UNBOUNDED
from tests.master.rig import Rig, make_config

SPEC = Spec.from_spaces(Box(-8, 8, (2,), np.float64), Box(-1, 1, (1,), np.float32))


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter=";"))


def rig_in(path, which="all", **sections):
    files = CsvFiles(make_config(legacy={"csv_files": which}), SPEC, path)
    validation = {"every_steps": 40, "episodes": 2}
    rig = Rig(path, spec=SPEC, observers=[files], validation=validation, **sections)
    rig.add()
    return rig


def test_an_episode_is_written_normalised_and_before_the_tanh(tmp_path):
    spec = Spec.from_spaces(Box(np.float32([100, -8]), np.float32([300, 0])), Box(10, 30, (1,)))
    files = CsvFiles(make_config(legacy={"csv_files": "all"}), spec, tmp_path)
    episode = Episode(
        observations=[[250, -6], [200, 0], [100, -3]],
        actions=[[25.0], [30.0]],  # a shield changed the first
        draws=[[3.0], [12.0]],
        rewards=[1, 2.5],
        terminated=True,
        timestamps=[1000.0, 1000.5],
        aux={"z": np.array([[1, 2], [3, 4]]), "=a": np.array([True, False])},
    )
    files.begin(Progress(cycles=1))
    files.observe(Outcome("training", {}, lambda: [episode, episode.part(0, 1)]))
    text = (tmp_path / "lexci2/Training_Data/Cycle_0_TrainingData_1.csv").read_bytes().decode()
    header, first, second, end = text.split("\r\n")
    assert header == "obs[0];obs[1];action[0];new_obs[0];new_obs[1];reward;done;t;'=a;z[0];z[1]"
    assert (second, end) == ("0.0;1.0;12.0;-1.0;0.25;2.5;True;0.5;False;3;4", "")
    assert float(first.split(";")[2]) == pytest.approx(math.atanh(0.5))
    assert re.fullmatch(
        "timestamp;cycle_no;episode_reward_max;episode_reward_min;episode_reward_mean;num_episodes"
        r"\r\n\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6};0;3.5;1.0;2.25;2\r\n",
        (tmp_path / "lexci2/log.csv").read_bytes().decode(),
    )


@pytest.mark.parametrize("schedule", ["cycles", "stream"])
def test_each_cycle_is_there_once_also_after_a_kill(tmp_path, schedule):
    rig = rig_in(tmp_path, training={"schedule": schedule})
    rig.kill_when(lambda: rig.progress.cycles == 3)  # a cycle after the last checkpoint
    rig = rig_in(tmp_path, training={"schedule": schedule})
    rig.train()
    rig.close()
    log = read(tmp_path / "lexci2/log.csv")
    assert [row["cycle_no"] for row in log] == list("01234")
    assert [float(r["episode_reward_mean"]) for r in log] == pytest.approx(
        rig.column("return_mean")
    )
    files = (tmp_path / "lexci2/Training_Data").iterdir()
    returns = [sum(float(row["reward"]) for row in read(file)) for file in files]
    logged = [e.total_reward for e in load_episodes(tmp_path) if e.kind == "training"]
    assert sorted(returns) == pytest.approx(sorted(logged))


def test_a_log_that_a_spreadsheet_has_saved_keeps_its_rows(tmp_path):
    files = CsvFiles(make_config(legacy={"csv_files": "all"}), SPEC, tmp_path)
    files.begin(Progress())
    header = (log := tmp_path / "lexci2/log.csv").read_text()
    text = f"{header}noon;0;-1,5;-2;-1,75;2\nnight;1;0;0;0;1\n"
    log.write_text(text.replace(";", "\t"), "utf-16")
    files.begin(Progress(cycles=1))
    assert log.read_text() == f"{header}noon;0;-1.5;-2;-1.75;2\n"


def test_validation_episodes_alone_are_named_for_the_cycle_that_they_open(tmp_path):
    rig = rig_in(tmp_path, "validation")
    rig.train()
    rig.close()
    assert sorted(file.name for file in tmp_path.glob("lexci2/*/*")) == [
        f"Cycle_{cycle}_ValidationData_{number}.csv" for cycle in (2, 4, 5) for number in (1, 2)
    ]


@pytest.mark.parametrize("names", [("next_observation", "done"), ("lexci2.new_obs", "lexci2.done")])
def test_no_auxiliary_data_take_the_place_of_a_steps_own(tmp_path, names):
    files = CsvFiles(make_config(legacy={"csv_files": "all"}), SPEC, tmp_path)
    aux = dict.fromkeys(names, np.ones(3))
    episode = Episode(observations=[[4, 4]] * 4, actions=[[0.0]] * 3, rewards=[1] * 3, aux=aux)
    files.begin(Progress())
    files.observe(Outcome("validation", {}, lambda: [episode]))
    rows = read(tmp_path / "lexci2/Validation_Data/Cycle_0_ValidationData_1.csv")
    assert [(row["new_obs[1]"], row["done"]) for row in rows] == [("0.5", "False")] * 3


def test_files_that_cannot_be_written_do_not_end_the_run(tmp_path):
    rig = rig_in(tmp_path)
    (tmp_path / "lexci2/Training_Data").rmdir()
    assert rig.train() == "steps"
    rig.close()


def test_observations_without_bounds_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"legacy\.csv_files cannot be written"):
        CsvFiles(make_config(legacy={"csv_files": "all"}), UNBOUNDED, tmp_path)


@pytest.mark.parametrize("action", [MultiDiscrete([2, 3]), Dict(gear=Discrete(2), gas=Box(0, 1))])
def test_actions_that_the_files_cannot_hold_are_refused_before_a_step_is_spent(action):
    spec = Spec.from_spaces(Box(-1, 1), action)
    with pytest.raises(UsageError, match=r"legacy\.csv_files cannot be written.*one discrete"):
        check_writable(make_config(legacy={"csv_files": "all"}), spec)
