import json
import math

import pytest

from lexci.cli import tool
from lexci.cli.command import say_json


def run(*words):
    arguments = tool.make_parser().parse_args(words)
    arguments.handler(arguments)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path / "home"


def test_a_tilde_that_the_shell_has_left_means_the_home_folder(home):
    run("init", "~/bench")
    assert (home / "bench/experiment.yaml").is_file()
    assert list(home.parent.iterdir()) == [home]


def test_json_has_null_for_what_is_not_finite(capsys):
    say_json({"values": [math.inf, math.nan, 0.1]})
    assert capsys.readouterr().out == '{"values": [null, null, 0.1]}\n'


def test_the_status_of_an_ended_run_has_the_fields_and_types_of_a_live_one(home, capsys):
    summary = {"status": "finished", "objection": None, "baseline": {"return": -484.9}}
    home.mkdir()
    (home / "run.json").touch()
    (home / "summary.json").write_text(json.dumps(summary))
    run("status", "~", "--json")
    status = json.loads(capsys.readouterr().out)
    assert (status["baseline_return"], status["objection"], status["policies"]) == (-484.9, "", [])
