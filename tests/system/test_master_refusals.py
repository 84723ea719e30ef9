import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import lexci
from lexci.app.sweeping import Sweeping
from lexci.app.training import Training
from lexci.config.loader import Override, load_config
from lexci.core.errors import UsageError
from lexci.core.job import Hello, Job, JobKey, Report, Upload
from lexci.master.serving.roster import Roster
from lexci.minion.link.connection import Session
from lexci.storage.run_files import read_summary
from lexci.wire import codec
from lexci.wire.transport import Endpoint, grpc
from tests.processes import ROOT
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


def test_a_minions_refusal_names_the_users_own_config(lab):
    config = experiment(lab, fleet={"randomize": {"target.kwargs.nope": {"grid": [1]}}})
    last = lab.run("lexci-master", config, status=2).splitlines()[-1]
    assert last.startswith(f"error: {config}:")
    assert "nope" in last


def test_a_used_folder_is_refused_untouched_unless_the_run_fits(lab):
    config = experiment(lab, stop={"steps": 10})
    assert "found no run of experiment" in refusal(lab, config, "--resume")
    lexci.train(config, lab.folder / "run")
    assert "add --resume" in refusal(lab, config, "--run-dir", "run")
    resume = (config, "--run-dir", "run", "--resume", "--set")
    assert "the run to resume has [8]" in refusal(lab, *resume, "algorithm.hidden=[9]")
    with (lab.folder / "run/episodes/log.episodes").open("ab") as log:
        log.write(b"torn")
    delayed = "realtime.action_delay=1", "--set", "safety.rest_action=0"
    assert "an action delay of 0" in refusal(lab, *resume, *delayed)


def test_a_resume_on_hardware_changes_nothing_until_its_minion_has_agreed(lab):
    config = experiment(lab, stop={"steps": 10}, link={"listen": "127.0.0.1:0", "secure": True})
    lab.run("lexci-master", config, "--run-dir", "run", "--set=target.simulator=false", "--arm")
    run = lab.folder / "run"
    first = (run / "config.yaml").read_text()
    resume = ("run/config.yaml", "--resume", "--set", "stop.steps=20")
    assert "--arm" in refusal(lab, *resume)

    before, age = contents(run), (run / "run.json").stat().st_mtime_ns
    delayed = ("--set", "realtime.action_delay=1", "--set", "safety.rest_action=0")
    assert "an action delay of 0" in lab.run("lexci-master", *resume, *delayed, "--arm", status=2)
    assert contents(run) == before
    assert (run / "run.json").stat().st_mtime_ns == age
    assert (run / "operator.json").stat().st_mode & 0o777 == 0o600

    lab.run("lexci-master", *resume, "--arm")
    kept = [file.read_text() for file in sorted(run.glob("configs/*"))]
    assert kept == [first, (run / "config.yaml").read_text()]
    assert "steps: 20" in kept[1]


def test_an_outside_minion_that_comes_first_gets_no_config_accepted(lab):
    config, run = experiment(lab, stop={"steps": 10}), lab.folder / "run"
    lexci.train(config, run, overrides={"target.simulator": False}, arm=True)
    before, spooled = contents(run), replace(next(iter(lexci.load_episodes(run))), id="spooled")
    upload = codec.encode_upload(Upload(spooled, Job(JobKey("training", 9, 0), seed=0)))
    limit = Override("safety.observation_limits", {"nope": [0, 1]}, "the test")
    training = Training(load_config(run / "config.yaml", [limit]), run, resume=True, insecure=False)
    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(UsageError, match="is no observation"),
        training.prepared(lambda _: True),
    ):
        address = training.listener.server.local_address()
        session = Session(Endpoint((address,)), address)
        answers = session.join(Hello("outside", "id", training.folder.episodes.spec), Report)
        welcome = next(answers).welcome
        session.run_id, session.timeout = welcome.run_id, 60
        stored = pool.submit(session.store, upload)
        (note := run / "minions/notes.log").write_text("mine")
        training.run()
    session.close()
    assert isinstance(stored.exception(), grpc.RpcError)  # so the minion keeps that episode
    assert contents(run) == before | {note: b"mine"}


def test_a_resume_that_is_stopped_before_it_goes_on_keeps_its_summary(lab, monkeypatch):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/run", lab.folder / "run")
    summary, text = read_summary(run), (run / "config.yaml").read_text()
    config = load_config(run / "config.yaml", [Override.parse("stop.steps=99")])
    training = Training(config, run, resume=True, insecure=False)
    monkeypatch.setattr(Roster, "joined", lambda *_: None)  # however soon its minion comes
    with training.prepared(lambda _: False):
        training.request.stop()
        training.run()
    assert (
        read_summary(run).items()
        >= (summary | {"status": "stopped", "stop_reason": "operator"}).items()
    )
    assert (run / "config.yaml").read_text() == text


def test_a_sweep_that_ray_refuses_is_left_as_it_was(lab, monkeypatch):
    def refused(sweep, hardware):
        (sweep.path / "ray.log").write_text("no cluster")
        sweep.failure = UsageError("sweep.address cannot be reached")

    def sweep(folder, *changes):
        arguments = str(lab.folder / "sweep.yaml"), [*map(Override.parse, changes)], str(folder)
        return Sweeping(*arguments, resume=folder.exists()).run(False, lambda _: False)

    experiment(lab, "sweep.yaml", sweep={"space": {"algorithm.gamma": {"grid": [0.9]}}})
    folder, more = lab.folder / "sweep", "sweep.space={algorithm.gamma: {grid: [0.9, 0.8]}}"
    monkeypatch.setattr(Sweeping, "_drive", lambda *_: None)
    sweep(folder)
    (folder / "point-001/failed.txt").write_text("diverged")
    before = contents(lab.folder), set(lab.folder.rglob("*"))
    monkeypatch.setattr(Sweeping, "_drive", refused)
    for place in (folder, lab.folder / "new/sweep"):
        with pytest.raises(UsageError, match="cannot be reached"):
            sweep(place, more)
    assert (contents(lab.folder), set(lab.folder.rglob("*"))) == before

    monkeypatch.setattr(Sweeping, "_drive", lambda *_: None)
    sweep(folder, more)
    kept = [file.read_bytes() for file in sorted(folder.glob("configs/*"))]
    assert kept == [before[0][folder / "sweep.json"], (folder / "sweep.json").read_bytes()]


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
