import gymnasium
import numpy as np
import psutil
import yaml

import lexci
from tests.processes import is_gone, read_csv, read_summary, wait_until
from tests.system.gated_plant import Gate, experiment
from tests.system.watching import children, training_episodes, weights


def pendulum_return(policy, seed):
    env, total = gymnasium.make("Pendulum-v1"), 0.0
    observation, _ = env.reset(seed=seed)
    for _ in range(200):
        observation, reward, *_ = env.step(policy.act(observation))
        total += reward
    return total


def test_one_command_teaches_a_pendulum_to_swing_up(lab):
    master = lab.start("lexci-master", "pendulum", "--listen", "127.0.0.1:0")
    minions = wait_until(lambda: children(master), "a local minion")
    master.wait()  # the one long run here; the test's own timeout bounds it
    output = master.expect(0)
    assert all(map(is_gone, minions))
    (run_dir,) = (lab.folder / "runs").iterdir()
    assert f"lexci eval runs/{run_dir.name}" in output

    summary = read_summary(run_dir)
    assert (summary["status"], summary["stop_reason"]) == ("finished", "validation_return")
    assert summary["best_validation_return"] >= -200
    assert summary["updates"] >= summary["steps"] > 0 and summary["wall_seconds"] > 0
    assert yaml.safe_load((run_dir / "config.yaml").read_text())["algorithm"]["gamma"] > 0
    assert int(read_csv(run_dir / "log.csv")[-1]["steps"]) == summary["steps"]
    for pattern in ("tensorboard/*tfevents*", "checkpoints/*", "policies/latest.lexci"):
        assert list(run_dir.glob(pattern))

    episodes, training = lexci.load_episodes(run_dir), training_episodes(run_dir)
    assert (len(training), sum(map(len, training))) == (summary["episodes"], summary["steps"])
    assert len(episodes) - len(training) == 20 * len(read_csv(run_dir / "validation.csv"))
    assert {(e.minion, e.observations.shape, e.truncated) for e in episodes} == {
        ("local-1", (201, 3), True)
    }
    policy = lexci.load_policy(run_dir / "policies/best.lexci")
    score = np.mean([pendulum_return(policy, seed) for seed in range(1000, 1020)])
    assert abs(score - summary["best_validation_return"]) < 1


def test_the_same_seed_gives_the_same_weights_with_one_minion_or_three(lab):
    config, before = experiment(lab), set(psutil.Process().children())
    summary = lexci.train(config, lab.folder / "one")
    assert (summary["status"], summary["run_dir"]) == ("finished", str(lab.folder / "one"))
    assert set(psutil.Process().children()) == before
    lexci.train(config, lab.folder / "other", overrides={"seed": 1})

    gate = Gate(lab.folder)
    gate.allow(0)
    master = lab.start("lexci-master", config, "--run-dir", "three", "--minions", 3)
    for number in (1, 2, 3):
        master.wait_for(f"local-{number} has joined")
    gate.allow(None)
    master.expect(0)
    assert len({episode.minion for episode in training_episodes(lab.folder / "three")}) > 1
    assert weights(lab.folder / "three") == weights(lab.folder / "one")
    assert weights(lab.folder / "other") != weights(lab.folder / "one")
