import json

import pytest

from lexci.app.run_dirs import new_run_dir
from lexci.config.loader import Override, dump_config, load_config
from lexci.core.errors import UsageError
from lexci.master.persistence.run_folder import RunFolder, check_run_folder, read_run_file
from tests.master.rig import make_config
from tests.system.watching import contents


@pytest.fixture
def used(tmp_path):
    RunFolder(tmp_path / "run", make_config(), resume=False).close()
    return tmp_path / "run"


def test_a_key_that_the_run_is_built_on_cannot_change_even_in_its_own_config_file(used):
    changed = make_config(algorithm={"gamma": 0.5})
    folder = RunFolder(used, make_config(algorithm={"batch_size": 8}), resume=True)
    (used / "config.yaml").write_text(dump_config(changed))
    folder.close()
    with pytest.raises(UsageError, match=r"algorithm\.gamma is 0\.5, but the run .* has 0\.98"):
        check_run_folder(used, changed, resume=True)


@pytest.mark.parametrize("resume", [False, True])
def test_a_refused_master_undoes_only_what_it_wrote_itself(used, resume):
    run = used if resume else used.with_name("new")
    before = contents(run)
    names = "notes.txt", "policies/mine.lexci", "minions/my.log", "episodes/x.episodes", "a/b/c"
    theirs = {run / name: name.encode() for name in names}
    with pytest.raises(UsageError), RunFolder(run, make_config(), resume) as folder:
        if not resume:
            folder.accept()
        folder.prepare_for_minions(["local-1"])
        for file in (*theirs, run / "minions/local-1.log", run / "minions/local-1/identity"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(theirs.get(file, b"its minion's"))
        (run / "empty").mkdir()
        raise UsageError("refused")
    assert contents(run) == before | theirs
    assert (run / "empty").is_dir() and not (run / "minions/local-1").exists()


def test_a_refused_master_does_not_keep_the_lock(used):
    with pytest.raises(UsageError, match="add --resume") as refusal:
        RunFolder(used, make_config(), resume=False)
    RunFolder(used, make_config(), resume=True).close()
    assert refusal.value.exit_status == 2


@pytest.mark.parametrize(
    ("content", "message"), [("{", "is damaged"), (json.dumps({"format": 99}), "upgrade lexci")]
)
def test_a_damaged_or_newer_run_file_gets_a_message(used, content, message):
    (used / "run.json").write_text(content)
    (used / "run.spare.json").unlink()
    with pytest.raises(UsageError, match=message):
        check_run_folder(used, make_config(), resume=True)


def test_a_zeroed_run_file_is_restored_from_its_spare(used):
    before = read_run_file(used)
    (used / "run.json").write_bytes(bytes(512))
    RunFolder(used, make_config(), resume=True).close()
    assert json.loads((used / "run.json").read_text())["id"] == before.id


def test_a_folder_with_other_files_is_refused_but_not_what_an_early_kill_leaves(tmp_path):
    (tmp_path / ".lock").touch()
    check_run_folder(tmp_path, make_config(), resume=False)
    with pytest.raises(UsageError, match="no run to resume"):
        check_run_folder(tmp_path, make_config(), resume=True)
    (tmp_path / "config.yaml").touch()
    with pytest.raises(UsageError, match="not an empty folder"):
        check_run_folder(tmp_path, make_config(), resume=False)


def test_masters_that_start_in_the_same_second_choose_different_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda _: "20270101-120000")
    first = new_run_dir("pendulum")
    monkeypatch.setattr("os.getpid", lambda: 1)
    assert new_run_dir("pendulum") != first


def test_resuming_from_the_filled_in_config_does_not_pass_defaults_off_as_stated(tmp_path):
    def resume(*overrides):
        config = load_config(tmp_path / "config.yaml", map(Override.parse, overrides))
        folder = RunFolder(tmp_path, config, resume=True)
        folder.accept()
        folder.close()
        return config.unstated_for_hardware()

    first = load_config({"target": {"factory": "bench:make"}, "validation": {"episodes": 20}})
    folder = RunFolder(tmp_path, first, resume=False)
    folder.accept()
    folder.close()
    assert resume() == resume() == ["exploration.warmup_steps", "validation.every_steps"]
    assert resume("exploration.warmup_steps=400") == resume() == ["validation.every_steps"]
    path = tmp_path / "config.yaml"
    path.write_text(path.read_text().replace("every_steps: 1000", "every_steps: 5000"))
    assert resume() == []


def test_a_config_that_is_edited_in_place_is_kept_as_it_was_before(tmp_path):
    def begin(config, resume):
        folder = RunFolder(tmp_path, config, resume)
        folder.accept()
        folder.close()

    begin(make_config(), resume=False)
    file = tmp_path / "config.yaml"
    first = file.read_text()
    file.write_text(first.replace("steps: 100\n", "steps: 200\n"))
    for _ in range(2):
        begin(load_config(file), resume=True)
    kept = [path.read_text() for path in sorted(tmp_path.glob("configs/*"))]
    assert kept == [first, file.read_text()] != [first, first]
