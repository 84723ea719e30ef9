import shlex
import signal

import lexci
from tests.processes import free_address, is_gone, read_summary, wait_until
from tests.system.gated_plant import Gate, experiment
from tests.system.watching import (
    children,
    columns,
    status_when,
    training_episodes,
    weights,
)


def test_a_run_killed_several_times_ends_with_the_weights_of_an_unbroken_one(lab):
    config = experiment(
        lab,
        replay={"capacity": 70, "prioritized": True},
        training={"steps_per_cycle": 40, "updates_per_step": 1.5},
        checkpoints={"every_seconds": 0.1},
        stop={"steps": 600},
    )
    unbroken, broken, gate = lab.folder / "unbroken", lab.folder / "broken", Gate(lab.folder)
    lexci.train(config, unbroken)
    arguments = [config, "--run-dir", broken, "--minions", 2]
    begun = gate.count("begun")
    for life, (steps, episodes) in enumerate(((1, 12), (120, 32), (240, 52))):
        gate.allow(begun + episodes)  # enough for those steps, too few to finish
        master = lab.start("lexci-master", *arguments, *["--resume"] * bool(life))
        status_when(master, broken, lambda status, steps=steps: status.steps >= steps)
        minions = children(master)
        master.kill()
        master.wait()
        gate.allow(None)
        assert len(minions) == 2
        wait_until(lambda minions=minions: all(map(is_gone, minions)), "the minions' end")
    lab.run("lexci-master", *arguments, "--resume")

    assert weights(broken) == weights(unbroken)
    for table, names in (("log.csv", ["critic_loss"]), ("validation.csv", [])):
        names += ["steps", "updates", "return_mean"]
        assert columns(broken / table, *names) == columns(unbroken / table, *names)


def test_under_stream_an_outside_minion_carries_every_episode_over_a_kill(lab):
    training = {"schedule": "stream", "steps_per_cycle": 40, "updates_per_step": 0.5}
    link = {"listen": free_address()}
    config = experiment(lab, training=training, link=link, validation=None, stop={"steps": None})
    run_dir, gate = lab.folder / "run", Gate(lab.folder)
    arguments = [config, "--run-dir", run_dir, "--minions", 0]
    gate.allow(15)
    master = lab.start("lexci-master", *arguments, "--set", "checkpoints.every_seconds=0")
    minion = lab.start("lexci-minion", config)
    status_when(master, run_dir, lambda status: status.episodes == 15)
    gate.prolong(True)
    gate.allow(None)
    wait_until(lambda: gate.count("prolonged"))
    master.kill()
    master.wait()
    assert "its master was killed" in lab.run("lexci", "status", run_dir)
    gate.prolong(False)
    master = lab.start("lexci-master", *arguments, "--resume")
    status_when(master, run_dir, lambda status: status.episodes > 25)
    lab.run("lexci", "stop", run_dir)
    master.expect(0)
    minion.expect(0)

    episodes, summary = training_episodes(run_dir), read_summary(run_dir)
    assert len({episode.id for episode in episodes}) == len(episodes) == summary["episodes"]
    assert sum(not episode.interrupted for episode in episodes) == gate.count("ended")
    assert sum(map(len, episodes)) == summary["steps"]
    cycles = [int(cycle) for (cycle,) in columns(run_dir / "log.csv", "cycle")]
    assert cycles == list(range(1, summary["cycles"] + 1))


def test_ctrl_c_drains_and_the_printed_command_goes_on(lab):
    run_dir, gate = lab.folder / "my run", Gate(lab.folder)
    config = experiment(lab, stop={"steps": None, "cycles": 3}, validation=None)

    def interrupt_an_episode(master):
        count = gate.count("prolonged")
        gate.prolong(True)
        gate.allow(None)
        wait_until(lambda: gate.count("prolonged") > count or master.poll() is not None)
        master.send_signal(signal.SIGINT)
        master.wait_for("letting the running episodes finish")

    gate.allow(0)
    master = lab.start("lexci-master", config, "--run-dir", run_dir)
    interrupt_an_episode(master)
    gate.prolong(False)
    (line,) = (line for line in master.expect(130).splitlines() if "# go on" in line)
    (episode,), summary = training_episodes(run_dir), read_summary(run_dir)
    assert not episode.interrupted
    assert (summary["status"], summary["steps"]) == ("interrupted", len(episode))
    assert list(run_dir.glob("checkpoints/*"))

    gate.allow(0)
    master = lab.start(*shlex.split(line, comments=True))
    interrupt_an_episode(master)
    master.send_signal(signal.SIGINT)
    master.expect(130)
    assert [episode.cause for episode in training_episodes(run_dir)] == ["", "stop"]

    gate.prolong(False)
    summary = lexci.train(run_dir / "config.yaml", resume=True)
    assert (summary["status"], summary["cycles"]) == ("finished", 3)
    assert summary["steps"] == sum(len(e) for e in training_episodes(run_dir) if not e.interrupted)
