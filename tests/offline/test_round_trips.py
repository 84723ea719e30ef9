import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from asammdf import MDF
from gymnasium.spaces import Dict, Discrete
from minari import MinariDataset

from lexci import LexciError, load_episodes
from lexci.app.exporting import export_episodes
from lexci.offline.source import as_upload
from lexci.storage.episodes import episode_file, episode_files, read_uploads
from tests.fixtures.samples import assert_same, box, camera_spec, make_spec, random_episode
from tests.processes import ROOT, read_csv

FORMATS = ("csv", "mdf", "minari")
STORED = ROOT / "tests/fixtures/stored/v1"
FORMULA = '=HYPERLINK("x");@y'


def plain():
    spec = make_spec(box(2, dtype=np.float32))
    signal = replace(spec.observations[0], labels=(FORMULA, "Öl, in"), units=("rad", "°C"))
    spec = replace(spec, observations=(signal,), period=0.05)
    aux = {"+a/b": np.full(5, 2**62 + 1), "ok": np.ones((5, 2), bool), ".": np.full(5, np.nan)}
    ended = {"terminated": True, "truncated": False, "cause": "trip", "detail": FORMULA + "\n"}
    first = replace(random_episode(spec), id="-1", minion=FORMULA, penalty=3.5, aux=aux, **ended)
    bare = dict.fromkeys(("proposed_actions", "interventions", "log_likelihoods"))
    second = replace(random_episode(spec, 4, 1), id="b", kind="validation", aux={}, **bare)
    return spec, [first, second.part(0, 1), second.part(1, 4)]


def keyed():
    spaces = Dict({"z": box(2, 2), "arm": Dict({"n": box(low=0, high=9, dtype=np.int32)})})
    spec = make_spec(spaces, history=1)
    return spec, [replace(random_episode(spec, seed=seed), id=str(seed)) for seed in range(2)]


def camera():
    spec = camera_spec()
    episodes = [replace(random_episode(spec, seed=seed), id=str(seed)) for seed in range(2)]
    for episode in episodes:
        episode.actions[:3] = -1, 0, 1
        episode.observations["image"][:] = np.random.default_rng(0).integers(256, size=(6, 7, 6, 2))
    return spec, episodes


def store(folder, spec, episodes):
    (folder / "run.episodes").write_bytes(
        episode_file(spec, [as_upload(e, True) for e in episodes])
    )
    return folder / "run.episodes"


@pytest.mark.parametrize("make", [plain, keyed, camera])
@pytest.mark.parametrize("form", FORMATS)
def test_an_export_imports_again_equal_with_no_map(imported, tmp_path, monkeypatch, form, make):
    monkeypatch.setattr("lexci.offline.sources.mdf.RECORDS", 2)  # so that episodes span pieces
    spec, episodes = make()
    run = store(tmp_path, spec, [*episodes, replace(episodes[0], id="x", set_aside="loose")])
    export_episodes(run, form, tmp_path / "out")
    for found, expected in zip(imported(tmp_path / "out"), load_episodes(run), strict=True):
        assert_same(found, expected)
    found, upload = next(read_uploads(episode_files(imported.out)[0]))
    assert_same(found, spec)
    assert upload.hardware


def test_a_large_image_goes_only_to_minari_and_loses_nothing(imported, tmp_path):
    spec = make_spec(box(64, 64, 3, low=0, high=255, dtype=np.uint8), Discrete(4))
    pixels = np.random.default_rng(0).integers(256, size=(6, 64, 64, 3), dtype=np.uint8)
    run = store(tmp_path, spec, [random_episode(spec, observations=pixels)])
    for form in ("csv", "mdf"):
        with pytest.raises(LexciError, match=r"observation of shape \(64, 64, 3\); choose minari"):
            export_episodes(run, form, tmp_path / "out")
    export_episodes(run, "minari", tmp_path / "out")
    assert_same(imported(tmp_path / "out"), load_episodes(run))
    dataset = MinariDataset(tmp_path / "out/data")
    assert dataset.action_space == Discrete(4) and np.array_equal(dataset[0].observations, pixels)


def test_an_unbounded_counter_lies_within_its_space_in_minari(tmp_path):
    spec = make_spec(box(2, dtype=np.int64))
    export_episodes(store(tmp_path, spec, [random_episode(spec)]), "minari", tmp_path / "out")
    assert np.array([-(2**62), 2**62]) in MinariDataset(tmp_path / "out/data").observation_space


@pytest.mark.parametrize("name", ["steps.csv", "steps.mf4", "steps-v0"])
def test_exports_of_version_1_open(imported, tmp_path, name):
    shutil.copytree(STORED / "exports", tmp_path / "exports")
    shutil.unpack_archive(STORED / "exports/steps-v0.zip", tmp_path / "exports")
    expected = load_episodes(STORED / "run")
    for pair in zip(imported(tmp_path / "exports" / name), expected, strict=True):
        assert_same(*pair)


def test_other_tools_find_the_steps_in_an_export(tmp_path):
    run = store(tmp_path, *plain())
    episodes = load_episodes(run)
    for form in FORMATS:
        export_episodes(run, form, tmp_path / f"out.{form}")
    rewards = [*episodes[0].rewards, *episodes[1].rewards]
    assert [float(row["reward"]) for row in read_csv(tmp_path / "out.csv")] == rewards
    with MDF(io.BytesIO((tmp_path / "out.mdf").read_bytes())) as mdf:
        assert mdf.get("reward").samples.tolist() == rewards
        assert mdf.get("observation[Öl%2C in]").unit == "°C"
    first, second = MinariDataset(tmp_path / "out.minari/data").iterate_episodes()
    assert [*first.rewards, *second.rewards] == rewards and first.terminations[-1]
    assert np.array_equal(second.observations, episodes[1].observations)


@pytest.fixture
def rows(tmp_path):
    export_episodes(store(tmp_path, *plain()), "csv", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def saved(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def test_no_text_in_a_csv_can_become_a_formula(rows):
    texts = [*rows[0], *(cell for row in rows[1:] for cell in (*row[:3], row[-1]))]
    assert rows[1][:2] == ["'-1", "'=HYPERLINK(\"x\");'@y"]
    assert not [p for text in texts for p in text.split(";") if p.startswith(tuple("=+-@\t\r"))]


def test_an_export_survives_a_spreadsheet_and_the_removal_of_an_episode(imported, tmp_path, rows):
    german = [[cell.replace(".", ",") for cell in row[:-1]] + row[-1:] for row in rows[6:]]
    (found,) = imported(saved([[name.upper() for name in rows[0]], *german], ";").encode("utf-16"))
    assert_same(found, load_episodes(tmp_path / "run.episodes")[1])


def test_an_export_that_has_lost_rows_or_is_too_new_is_refused(imported, rows):
    for broken, message in (
        (saved(rows[:3] + rows[4:]), "row 4, column step: is out of order"),
        (saved(rows[:1] + rows[2:]), "row 2, column lexci: an episode should begin here"),
        (saved(rows[:-1]), "row 9, column step: the file ends after 2 of this episode's 3"),
        (saved(rows).replace('version"":1,""id', 'version"":3,""id'), "row 2.*newer lexci"),
        (saved(rows).replace("steps", "stops"), "row 2, column lexci: .* damaged"),
    ):
        with pytest.raises(LexciError, match=message):
            imported(broken)


def test_the_commands_go_both_ways_and_spare_what_exists(lab):
    lab.run("lexci", "export", STORED / "run", "--format", "csv", "--out", "steps.csv")
    assert "episodes, " in lab.run("lexci", "import", "steps.csv", STORED / "run", "--out", "data")
    assert len(load_episodes(lab.folder / "data")) == len(load_episodes(STORED / "run"))
    for form, out in (("minari", "data"), ("csv", "data"), ("mdf", "data/episodes/log.episodes")):
        with pytest.raises(LexciError, match="--out"):
            export_episodes(lab.folder / "data", form, lab.folder / out)
