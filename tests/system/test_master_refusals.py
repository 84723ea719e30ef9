import socket

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import lexci
from tests.system.gated_plant import experiment
from tests.system.watching import contents

LISTEN = ("--listen", "127.0.0.1:0")


def refusal(lab, *arguments):
    """The one line of a master that ends with status 2 and has changed no file."""
    before, entries = contents(lab.folder), set(lab.folder.rglob("*"))
    (line,) = lab.run("lexci-master", *arguments, status=2).splitlines()
    assert (contents(lab.folder), set(lab.folder.rglob("*"))) == (before, entries)
    return line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: {gymnasium: Pendulum-v1}\nalgorithm:\n  gama: 0.9", "bad.yaml:3"),
        ("seed: 1", "target"),
        (
            "target: {gymnasium: CartPole-v1}\nalgorithm: {name: ppo}\nlegacy: {csv_files: all}",
            "bad.yaml:3: legacy.csv_files cannot be written",
        ),
        ("target: {gymnasium: Pendulim-v1}", "bad.yaml:1"),
        ("target: {factory: ./nowhere.py:make}", "nowhere.py"),
        ("target: {gymnasium: Pendulum-v1}\npostprocess: {her: {}}", "achieved_goal"),
        (
            "target: {gymnasium: Pendulum-v1}\nreplay: {capacity: 1e15}",
            "bad.yaml:2: replay.capacity",
        ),
    ],
)
def test_a_bad_config_gets_one_line_and_nothing_is_written(lab, text, message):
    (lab.folder / "bad.yaml").write_text(text)
    assert message in refusal(lab, "bad.yaml", *LISTEN)


def test_a_used_port_gets_one_line_and_nothing_is_written(lab):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        assert f"cannot be {address}" in refusal(lab, "pendulum", "--listen", address)


def test_a_target_that_only_a_minion_finds_wrong_leaves_no_folder(lab):
    config = experiment(lab, realtime={"period": 0.01}, postprocess={"her": {}})
    output = lab.run("lexci-master", config, status=2)
    assert "achieved_goal" in output.splitlines()[-1]
    assert list(lab.folder.iterdir()) == [config]


def test_a_used_folder_is_refused_untouched_unless_the_run_fits(lab):
    config = experiment(lab, stop={"steps": 10})
    assert "found no run of experiment" in refusal(lab, config, "--resume")
    lexci.train(config, lab.folder / "run")
    assert "add --resume" in refusal(lab, config, "--run-dir", "run")
    resume = (config, "--run-dir", "run", "--resume", "--set")
    assert "the run to resume has [8]" in refusal(lab, *resume, "algorithm.hidden=[9]")
    before = (lab.folder / "run/config.yaml").read_text()
    assert "action.high" in lab.run("lexci-master", *resume, "target.kwargs.high=2", status=2)
    assert (lab.folder / "run/config.yaml").read_text() == before


def test_two_masters_cannot_share_a_folder(lab):
    arguments = (experiment(lab), "--run-dir", "run", "--minions", 0)
    first = lab.start("lexci-master", *arguments)
    first.wait_for("listening")
    assert "another master is using run" in refusal(lab, *arguments, "--resume")
    lab.run("lexci", "stop", "run")
    first.expect(0)


def test_a_target_that_only_the_calling_script_knows_is_refused_with_the_way_out(lab, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", gymnasium.Env))
    with pytest.raises(lexci.LexciError, match="module:Id"):
        lexci.train({"target": {"gymnasium": "Mine-v0", "simulator": True}}, lab.folder / "run")
    assert not (lab.folder / "run").exists()
