import itertools
import json
import math

import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box

from lexci import load_episodes
from lexci.app.importing import import_episodes
from lexci.core.errors import DataError, LexciError
from lexci.core.spec import Spec
from lexci.offline.adapting import adapted_episodes

BOUNDS = {
    "observation_size": 2,
    "action_size": 1,
    "observation_low": [100, -8],
    "observation_high": [300, 0],
    "action_low": 10,
    "action_high": 30,
}
CSV = """\
obs[0];obs[1];action[0];new_obs[0];new_obs[1];reward;done;t;mode;norm_action_dist[0];norm_action_dist[1]
0.5;-0.5;0.25;0.0;1.0;1.0;False;0.0;warm;0.25;0.0
0.0;1.0;-1.5;-1.0;0.25;2.0;False;0.1;warm;-0.5;0.0
-1.0;0.25;12.0;0.75;0.0;4.0;True;0.2;hot;12.0;-1.0
""".replace("\n", "\r\n")
RESAVED = "\n".join(";".join(reversed(line.split(";"))) for line in CSV.splitlines())
RESAVED = RESAVED.replace(".", ",").replace("norm_action_dist", "Norm Action Dist")
BATCH = {
    "type": "SampleBatch",
    "eps_id": [0, 0, 0, 1],
    "agent_index": ["agent0"] * 4,
    "obs": [[0.5, -0.5], [0, 1], [-1, 0.25], [0.1, 0.1]],
    "actions": [[0.25], [-1.5], [12], [0]],
    "rewards": [1, 2, 4, 8],
    "prev_rewards": [1, 1, 2, 8],
    "dones": [False, False, True, False],
    "new_obs": [[0, 1], [-1, 0.25], [0.75, 0], [0.2, 0.2]],
}
TRAINING = "Training_Data/Cycle_0_TrainingData_1.csv"
SAMPLES = "Sample_Batch_JSONs/Cycle_0_Training_SampleBatch.json"


@pytest.fixture
def imported(tmp_path):
    """Writes a LExCI 2 run, and imports its files or, with `folder`, the run."""
    numbers = itertools.count()

    def run(files, legacy=BOUNDS, folder=False, mapping=None):
        (home := tmp_path / str(next(numbers))).mkdir()
        for name, content in files.items():
            (home / name).parent.mkdir(exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (home / name).write_bytes(text.encode())
        config, run.out = tmp_path / "config.yaml", home / "data"
        config.write_text(yaml.safe_dump({"legacy": {"listen": "127.0.0.1:0", **(legacy or {})}}))
        paths = [home] if folder else [home / name for name in files]
        (map_file := tmp_path / "map.yaml").write_text(yaml.safe_dump(mapping))
        import_episodes(paths, run.out, mapping and map_file, legacy and str(config))
        return load_episodes(run.out)

    return run


def is_the_example(episode):
    assert episode.observations.tolist() == [[250, -6], [200, 0], [100, -3], [275, -4]]
    assert episode.actions[:, 0] == pytest.approx(
        [20 + 10 * math.tanh(u) for u in (0.25, -1.5, 12)]
    )
    assert episode.draws[:, 0].tolist() == [0.25, -1.5, 12]
    assert episode.rewards.tolist() == [1, 2, 4]
    assert episode.terminated and not episode.truncated and episode.kind == "training"


def physical_density(u, mean, sigma):
    normal = math.exp(-(((u - mean) / sigma) ** 2) / 2) / (sigma * math.sqrt(2 * math.pi))
    return normal * math.cosh(u) ** 2 / 10


@pytest.mark.parametrize(
    ("name", "text"), [(TRAINING, CSV), ("my.csv", RESAVED)], ids=["own", "my"]
)
def test_an_episode_csv_comes_in_physical_units(imported, name, text):
    (episode,) = imported({name: text})
    is_the_example(episode)
    assert episode.aux["t"].tolist() == [0, 0.1, 0.2] and "mode" not in episode.aux
    expected = [(0.25, 0.25, 1), (-1.5, -0.5, 1), (12, 12, math.exp(-1))]
    assert np.exp(episode.log_likelihoods) == pytest.approx(
        [physical_density(*e) for e in expected]
    )


def with_column(cells, text=CSV):
    return "\n".join(map(";".join, zip(text.splitlines(), ["bar", *cells], strict=True)))


def test_an_auxiliary_column_has_the_files_decimal_mark_or_is_left_out_with_a_warning(
    imported, caplog
):
    for text, cell in ((CSV, "1.013"), (CSV.replace(".", ","), "1,013")):
        (episode,) = imported({TRAINING: with_column([cell] * 3, text)})
        assert episode.aux["bar"].tolist() == [1.013] * 3
    assert not caplog.text
    (episode,) = imported({TRAINING: with_column(["2", "#DIV/0!", "2"])})
    assert "bar" not in episode.aux
    assert "the column bar is left out: '#DIV/0!' is no number" in caplog.text


def test_the_map_settles_a_mark_that_could_be_for_thousands(imported):
    files = {TRAINING: with_column(["1,500"] * 3, CSV.replace(";4.0;", ";1,234;"))}
    with pytest.raises(DataError, match="state the file's in the map"):
        imported(files)
    (episode,) = imported(files, mapping={"decimal": "."})
    assert (episode.rewards[-1], episode.aux["bar"][0]) == (1234, 1500)


@pytest.mark.parametrize("name", [SAMPLES, "renamed.json"])
def test_a_sample_batch_gives_the_same_episodes(imported, name):
    first, second = imported({name: BATCH | {"action_logp": [-1, -1, -1, -1]}})
    is_the_example(first)
    assert second.truncated and second.rewards.tolist() == [8]
    assert second.log_likelihoods == pytest.approx([-1 - math.log(10)])


@pytest.mark.parametrize(
    ("rewards", "dones", "ahead"),
    [([2, 4, 4], [False, True, True], [-1, 0.25]), ([3, 4, 4], [True] * 3, [0.75, 0])],
)
def test_n_step_is_undone(imported, rewards, dones, ahead):
    """For n = 2 and 3, with a gamma of 0.5."""
    new_obs = [ahead, [0.75, 0], [0.75, 0], [0.2, 0.2]]
    changes = {"rewards": [*rewards, 8], "dones": [*dones, False], "new_obs": new_obs}
    is_the_example(imported({SAMPLES: BATCH | changes})[0])


def test_a_run_folder_comes_in_the_order_of_its_cycles_and_no_step_twice(imported):
    files = {
        "Training_Data/Cycle_10_TrainingData_1.csv": CSV.replace(";4.0;True", ";10;False"),
        "Validation_Data/Cycle_10_ValidationData_1.csv": CSV.replace(";4.0;", ";20;"),
        "Sample_Batch_JSONs/Cycle_2_Training_SampleBatch.json": BATCH,
        TRAINING: CSV,
        SAMPLES: BATCH,
        "log.csv": "timestamp;cycle_no\r\n",
    }
    episodes = imported(files, folder=True)
    assert [e.rewards[-1] for e in episodes] == [4, 4, 8, 20, 10]
    assert [e.kind for e in episodes] == [*["training"] * 3, "validation", "training"]
    assert episodes[-1].truncated and episodes[-2].log_likelihoods is None
    assert [len(e) for e in imported({TRAINING: CSV, SAMPLES: BATCH})] == [3, 1]


def test_an_episode_with_a_gap_is_cut_and_keeps_each_transition(imported):
    first, second = imported({TRAINING: CSV.replace("0.25;0.0;1.0", "0.25;0.5;0.5")})
    assert first.truncated and first.observations.tolist() == [[250, -6], [250, -2]]
    assert second.terminated and second.observations.tolist() == [[200, 0], [100, -3], [275, -4]]


def test_without_bounds_the_data_fit_only_a_target_that_is_normalised_too(imported):
    (episode,) = imported({TRAINING: CSV}, legacy=None)
    assert episode.observations[0].tolist() == [0.5, -0.5]
    assert episode.actions[0] == pytest.approx(math.tanh(0.25))
    unit = Box(-1, 1, (1,))
    assert len(list(adapted_episodes(imported.out, Spec.from_spaces(Box(-1, 1, (2,)), unit)))) == 1
    with pytest.raises(DataError, match="normalised, and the target's is physical"):
        list(adapted_episodes(imported.out, Spec.from_spaces(Box(-8, 8, (2,)), unit)))


def test_discrete_actions_are_not_squashed(imported):
    files = {SAMPLES: BATCH | {"actions": [2, 0, 1, 1]}}
    legacy = {"observation_size": 2, "action_size": 3, "discrete": True}
    assert imported(files, legacy)[0].actions.tolist() == [2, 0, 1]
    with pytest.raises(DataError, match="the action 2, which is no choice"):
        imported(files, legacy | {"action_size": 2})
    with pytest.raises(LexciError, match="only whole actions"):
        imported(files, legacy=None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (TRAINING, CSV.replace("-1.5", "nan"), r"row 3, column action\[0\]: has no finite"),
        (TRAINING, CSV.replace("True", ""), "row 4, column done"),
        (TRAINING, CSV.replace("new_obs[1]", "other"), r"no column new_obs\[1\]"),
        (TRAINING, CSV[:-40], "row 4"),
        (TRAINING, CSV.splitlines()[0], "holds no step"),
        (SAMPLES, json.dumps(BATCH)[:-9], "broken JSON"),
        (SAMPLES, BATCH | {"dones": [False]}, "column dones"),
        (SAMPLES, BATCH | {"actions": [[0, 0]] * 4}, "2 actions, and the config 2 and 1"),
        ("Validation_Data/notes.txt", "", "saved no episode"),
    ],
    ids=itertools.count(),
)
def test_a_bad_file_is_named_with_the_place(imported, name, content, message):
    with pytest.raises(LexciError, match=message):
        imported({name: content}, folder=True)


@pytest.mark.parametrize("odd", [0, 1, 2], ids="the key is on step {}".format)
def test_an_auxiliary_key_on_some_steps_only_costs_no_step(imported, caplog, odd):
    header, *rows = (line.split(";")[:8] for line in CSV.splitlines())
    header += ["alarm", "gear"] if odd == 0 else ["gear"]
    rows = [[*row, *["0.5"] * (step == odd), "1"] for step, row in enumerate(rows)]
    text = "".join(";".join(row) + "\r\n" for row in (header, *rows))
    (episode,) = imported({TRAINING: text})
    is_the_example(episode)
    assert episode.aux["t"].tolist() == [0, 0.1, 0.2]
    known = [(step == odd) == (odd == 0) for step in range(3)]
    assert np.array_equal(episode.aux["gear"], np.where(known, 1, np.nan), equal_nan=True)
    assert odd or np.isnan(episode.aux["alarm"][1:]).all()
    assert "whose keys differ" in caplog.text


@pytest.mark.parametrize("slip", [("0.0;1.0;-1.5", "0.0;1.0;0;-1.5"), ("0.0;1.0;-1.5", "0.0;-1.5")])
def test_a_row_whose_own_cells_have_slipped_is_refused(imported, slip):
    with pytest.raises(DataError, match=r"row 3, .*the row has 1[02] cells"):
        imported({TRAINING: CSV.replace(*slip)})


def test_a_sample_batch_past_the_limit_is_refused(imported, monkeypatch):
    monkeypatch.setattr("lexci.core.limits.JSON_BYTES", 100)
    with pytest.raises(DataError, match="is larger than 100 bytes"):
        imported({SAMPLES: BATCH})
