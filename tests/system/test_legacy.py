"""LExCI 2's minions with a real master."""

import re
import signal
import threading

import numpy as np
import pytest

import lexci
from lexci.app.operating import Operator
from tests.processes import PATIENCE, read_csv, read_summary
from tests.system.watching import present, status_when, training_episodes

pytest.importorskip("tflite_micro")
from benchmarks.programs.legacy_minion import Link, Pendulum, serve

LEGACY = {
    "listen": "127.0.0.1:0",
    "observation_size": 3,
    "action_size": 1,
    "observation_low": [-1, -1, -8],
    "observation_high": [1, 1, 8],
    "action_low": -2,
    "action_high": 2,
}


def start(lab, config, *flags):
    place = ("--run-dir", "run", "--listen", "127.0.0.1:0")
    master = lab.start("lexci-master", config, *place, *flags)
    master.wait_for("minions connect to")
    return master, re.search(r"connect to (\S+)", master.output)[1]


def test_minions_share_each_cycle_through_a_pause_an_interrupt_a_kill_and_a_stop(lab):
    config = lab.config(
        legacy=LEGACY,
        training={"steps_per_cycle": 40},
        validation={"every_steps": 80, "episodes": 1},
    )
    run_dir, pendulum, sent = lab.folder / "run", Pendulum("ddpg", 0, episode_steps=10), []

    def answer(link, command):
        episodes = pendulum.answer(command)
        link.reply(command, episodes)
        sent.extend(episodes)
        return command["cmd"].split("_")[1], command["cycle_no"], command.get("num_experiences")

    master, address = start(lab, config)
    first = Link(address, PATIENCE)
    command, second = first.command(), Link(address, PATIENCE)
    status_when(master, run_dir, lambda s: len(present(s)) == 2)
    Operator(run_dir).command("pause", None)
    assert answer(first, command) == ("training", 0, 40)
    status_when(master, run_dir, lambda s: s.cycles == 1 and s.doing == "collecting")
    assert {m.activity for m in Operator(run_dir).status().minions} == {"waiting"}
    Operator(run_dir).command("resume", None)
    commands = first.command(), second.command()
    master.send_signal(signal.SIGINT)
    master.wait_for("letting the running episodes finish")
    assert answer(first, commands[0]) == answer(second, commands[1]) == ("training", 1, 20)
    master.expect(130)
    assert first.command() is None

    master, address = start(lab, run_dir / "config.yaml", "--resume")
    status_when(master, run_dir, lambda s: s.cycles == 2)  # with no minion, from the log alone
    link = Link(address, PATIENCE)
    assert answer(link, link.command()) == ("validation", 2, None)
    assert answer(link, link.command()) == ("training", 2, 40)
    assert link.command()["cycle_no"] == 3
    master.kill()
    master.wait()

    master, address = start(lab, config, "--resume")
    link = Link(address, PATIENCE)
    command = link.command()
    Operator(run_dir).command("stop", None)
    master.wait_for("cannot be told to stop")
    _, cycle, share = answer(link, command)
    master.expect(0)

    stored = list(lexci.load_episodes(run_dir))
    rewards = [[step["reward"] for step in episode["exps"]] for episode in sent]
    assert sorted(episode.rewards.tolist() for episode in stored) == sorted(rewards)
    for episode in stored:
        np.testing.assert_allclose(episode.observations[:-1], episode.aux["state"], atol=1e-6)
        np.testing.assert_allclose(episode.actions[:, 0], episode.aux["torque"], atol=1e-6)
    summary, rows = read_summary(run_dir), read_csv(run_dir / "log.csv")
    assert (cycle, summary["steps"], summary["unused_steps"]) == (3, 120 + share, 0)
    assert [row["updates"] for row in rows] == ["41", "82", "123"]
    assert float(rows[0]["return_mean"]) == pytest.approx(np.sum(rewards[:4]) / 4)
    (validation,) = (e for e in stored if e.kind == "validation")
    assert summary["best_validation_return"] == validation.total_reward
    policy = lexci.load_policy(run_dir / "policies/best.lexci")
    actions = [policy.act(observation) for observation in validation.observations[:-1]]
    np.testing.assert_allclose(validation.actions, actions, atol=4e-5)


def test_under_stream_the_commands_that_are_out_count_against_the_budget(lab):
    training = {"schedule": "stream", "steps_per_cycle": 40}
    config = lab.config(legacy=LEGACY, training=training, validation=None, stop={"steps": 100})
    master, address = start(lab, config)
    links, pendulum = [Link(address, PATIENCE) for _ in range(3)], Pendulum("td3", 0, 10)
    commands = [link.command() for link in links]
    assert sorted(command["num_experiences"] for command in commands) == [20, 40, 40]
    for link, command in zip(links, commands, strict=True):
        link.reply(command, pendulum.answer(command))
    master.expect(0)
    assert read_summary(lab.folder / "run")["steps"] == 100


def test_an_ensemble_is_tried_on_such_a_minion_and_its_best_member_does_the_rest(lab):
    config = lab.config(
        legacy=LEGACY,
        ensemble={"members": 2},
        training={"steps_per_cycle": 20},
        validation={"every_steps": 40, "episodes": 2},
        stop={"steps": 40},
    )
    run_dir, (master, address) = lab.folder / "run", start(lab, config)
    serve(Link(address, PATIENCE), Pendulum("ddpg", 0, 10))
    master.expect(0)
    *trials, rest = (e for e in lexci.load_episodes(run_dir) if e.kind == "validation")
    assert len({episode.policy_version for episode in trials}) == len(trials) == 2
    assert rest.policy_version == max(trials, key=lambda e: e.total_reward).policy_version
    assert read_summary(run_dir)["best_validation_return"] == pytest.approx(rest.total_reward)


def test_ppo_learns_from_such_a_minion_beside_one_of_lexcis_own(lab):
    config = lab.config(
        target={"gymnasium": "Pendulum-v1", "max_episode_steps": 10},
        legacy=LEGACY,
        algorithm={"name": "ppo", "batch_size": 1000, "scale_observations": False},
        training={"steps_per_cycle": 40, "given_batch_epochs": 1},
        validation={"every_steps": 80, "episodes": 2},
        stop={"steps": None},
    )
    run_dir, (master, address) = lab.folder / "run", start(lab, config)
    minion = threading.Thread(target=serve, args=(Link(address), Pendulum("ppo", 0, 10)))
    minion.start()
    status_when(master, run_dir, lambda s: sum(m.steps >= 100 for m in s.minions) == 2)
    Operator(run_dir).command("stop", None)
    master.expect(0)
    minion.join()
    assert {episode.source for episode in training_episodes(run_dir)} == {"lexci2", "local"}
    # Each cycle's one update begins at the policy that acted, so its ratios are all 1.
    assert max(abs(float(row["kl"])) for row in read_csv(run_dir / "log.csv")) < 1e-6
    assert read_csv(run_dir / "validation.csv")
