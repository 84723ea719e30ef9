import contextlib
import json

import lexci
from benchmarks.harness.proxy import Proxy
from lexci.app.operating import Operator
from tests.master.rig import Rig
from tests.processes import free_address, read_csv, read_summary, wait_until
from tests.system.gated_plant import Gate, experiment
from tests.system.watching import present, status_when, training_episodes


def test_an_operator_watches_pauses_resumes_and_stops_a_run(lab):
    training = {"schedule": "stream", "steps_per_cycle": 40, "updates_per_step": 1}
    config = experiment(lab, training=training, stop={"steps": None}, validation=None)
    gate, master = Gate(lab.folder), lab.start("lexci-master", config, "--minions", 2)
    run_dir = wait_until(lambda: next(lab.folder.glob("runs/*/run.json"), None)).parent

    def when(condition):
        return status_when(master, run_dir, condition)

    def steps(status, name):
        return present(status)[name].steps

    def idle(status, name):
        row = present(status)[name]
        return (row.activity, row.reason, row.spooled) == ("waiting", "paused", 0)

    when(lambda s: len(present(s)) == 2 and all(minion.steps for minion in s.minions))
    watcher = lab.start("lexci", "status", "--watch", "--json")
    plain_watcher = lab.start("lexci", "status", "--watch")
    watcher.wait_for('"status": "running"')

    assert "Paused the run" in lab.run("lexci", "pause")
    status = when(lambda s: idle(s, "local-1") and idle(s, "local-2"))
    when(lambda s: s.bench_hours["running"] > 0 and s.bench_hours["waiting"] > 0)
    shown = json.loads(lab.run("lexci", "status", "--json", "--master", status.address))
    assert (shown["status"], shown["run_dir"]) == ("paused", f"runs/{run_dir.name}")
    assert sorted(minion["name"] for minion in shown["minions"]) == ["local-1", "local-2"]
    wait_until(lambda: "waiting: paused" in lab.run("lexci", "status", run_dir))
    lab.run("lexci", "resume")
    when(lambda s: s.status == "running" and s.steps > shown["steps"] + 100)

    assert "local-1" in lab.run("lexci", "pause", "--minion", "typo", status=2)
    lab.run("lexci", "pause", "--minion", "local-1")
    paused = when(lambda s: idle(s, "local-1"))
    later = when(lambda s: steps(s, "local-2") > steps(paused, "local-2") + 200)
    assert steps(later, "local-1") <= steps(paused, "local-1") + 28  # what it had been given
    lab.run("lexci", "set-aside", run_dir, "--minion", "local-1", "--reason", "loose sensor")
    master.wait_for("replay memory is rebuilt without")
    lab.run("lexci", "resume", "--minion", "local-1")
    when(lambda s: steps(s, "local-1") > steps(later, "local-1") + 50)

    gate.prolong(True)
    wait_until(lambda: gate.count("prolonged") == 2)
    lab.run("lexci", "stop", "--minion", "local-1")
    when(lambda s: list(present(s)) == ["local-2"])
    lab.run("lexci", "stop")
    assert "the operator said stop" in master.expect(0)
    assert json.loads(watcher.expect(0).splitlines()[-1])["status"] == "stopped"
    assert "stopped: the operator said stop" in plain_watcher.expect(0)

    episodes = lexci.load_episodes(run_dir, include_set_aside=True)
    cut = [(e.minion, e.truncated) for e in episodes if e.cause == "stop"]
    assert cut == [("local-1", True), ("local-2", True)]
    assert {(e.minion, e.set_aside) for e in episodes if e.set_aside} == {
        ("local-1", "loose sensor")
    }
    summary = read_summary(run_dir)
    assert summary["steps"] + summary["unused_steps"] == sum(map(len, episodes))
    assert json.loads(lab.run("lexci", "status", "--json"))["steps"] == summary["steps"]
    assert "no master is running" in lab.run("lexci", "pause", status=1)


def test_episodes_set_aside_between_two_masters_stay_out_of_replay(lab):
    config, run_dir = experiment(lab, stop={"steps": 80}), lab.folder / "run"
    lexci.train(config, run_dir)
    first, *_ = training_episodes(run_dir)
    command = ("lexci", "set-aside", run_dir, "--reason", "bad sensor")
    assert "say which episodes" in lab.run(*command, status=2)
    assert "no training episode matches" in lab.run(*command, "--until", "2001-01-01", status=2)
    assert "Set 1 episode" in lab.run(*command, "--episode", first.id, "--since", "2001-01-01")
    summary = lexci.train(config, run_dir, overrides={"stop.steps": 160}, resume=True)
    assert int(read_csv(run_dir / "log.csv")[-1]["replay_size"]) == summary["steps"] - len(first)


def test_bench_hours_end_a_run(lab):
    hours = 0.2 / 3600
    Gate(lab.folder).prolong(True)
    summary = lexci.train(experiment(lab, stop={"bench_hours": hours}), lab.folder / "run")
    assert (summary["status"], summary["stop_reason"]) == ("finished", "bench_hours")
    assert summary["bench_hours"]["running"] + summary["bench_hours"]["resetting"] >= hours


def test_the_time_limit_ends_a_run_that_no_minion_ever_joins(lab):
    config = experiment(lab, stop={"seconds": 0.1}, fleet={"minions": 0})
    summary = lexci.train(config, lab.folder / "run")
    assert summary["stop_reason"] == "seconds"
    rig = Rig(lab.folder / "other")
    assert summary.keys() == {"run_dir", *rig.run.summary("finished", "steps")}


def test_a_command_without_a_run_goes_to_the_live_one_and_never_guesses_among_two(lab):
    config = experiment(lab, fleet={"minions": 0})
    masters = []
    for name in ("runs/older", "runs/newer"):
        masters.append(lab.start("lexci-master", config, "--run-dir", name))
        masters[-1].wait_for("listening on")
    assert "one of runs/newer, runs/older" in lab.run("lexci", "stop", status=2)
    lab.run("lexci", "stop", "runs/newer")
    masters[1].expect(0)
    assert "Run folder runs/older" in lab.run("lexci", "status")
    lab.run("lexci", "stop")
    masters[0].expect(0)


def test_a_minion_whose_link_loses_the_stop_hears_it_when_it_is_back(lab):
    config, address = experiment(lab, stop={"steps": None}, validation=None), free_address()
    master = lab.start(
        "lexci-master", config, "--run-dir", "run", "--minions", 0, "--listen", address
    )
    with contextlib.closing(Proxy(lambda: address)) as link:
        minion = lab.start("lexci-minion", config, "--master", link.address, "--name", "rig")
        master.wait_for("rig has joined")
        operator = Operator(lab.folder / "run")
        link.drop("master")
        operator.command("stop", "rig")
        link.cut()
        assert "stopped by the operator" in minion.expect(0)


def test_a_pause_outlasts_the_master(lab):
    config, run_dir = experiment(lab, stop={"steps": None}, validation=None), lab.folder / "run"
    master = lab.start("lexci-master", config, "--run-dir", run_dir, "--minions", 0)
    master.wait_for("listening on")
    lab.run("lexci", "pause", run_dir)
    master.kill()
    master.wait()

    master = lab.start("lexci-master", config, "--run-dir", run_dir, "--resume")
    master.wait_for("the run is still paused")
    status = status_when(master, run_dir, lambda s: s.minions and s.doing == "collecting")
    assert (status.status, status.minions[0].steps) == ("paused", 0)
    lab.run("lexci", "resume", run_dir)
    status_when(master, run_dir, lambda s: s.steps)
    assert not (run_dir / "paused.json").exists()
