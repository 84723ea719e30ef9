"""How soon a LExCI 2 minion passes that project's own mark on the pendulum, and how its run ends.

Configs in LExCI 2's format, with the settings of its three pendulum examples, go through
`lexci convert` and run as they come out. The minion of `legacy_minion.py` joins by the gateway. The
mark is a return of -400 or better in a validation episode from hanging at rest. The aim is that
every seed needs fewer steps than LExCI 2's reference runs used.

PPO stops at the mark. DDPG and TD3 go on for as long as their reference runs, since a policy can
pass and then decay. Every seed must end at the mark or better, both in its last validation and in
the mean of its last 15 training episodes. Those have the minion's noise, and show a decay that
validation hides. The reference runs end with means of -164 for DDPG and -159 for TD3.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, wait_until
from benchmarks.harness.training import LONGEST_RUN_SECONDS, curve, first_at, median_steps

MARK = -400
REFERENCE_STEPS = {"ddpg": 30_600, "td3": 30_600, "ppo": 450_600}
LAST_EPISODES = 15  # five cycles

_MASTER = {
    "addr": "127.0.0.1",
    "port": 5555,
    "obs_size": 3,
    "action_size": 1,
    "nn_format": "tflite",
    "nn_size": 65536,
    "validation_interval": 5,
}
_REPLAYING = {
    "num_experiences_per_cycle": 600,
    "perc_replay_trainings": 0.25,
    "num_exp_before_replay_training": 2400,
}
_OFF_POLICY = {
    **{f"{network}_hiddens": [64, 64] for network in ("actor", "critic")},
    **{f"{network}_hidden_activation": "relu" for network in ("actor", "critic")},
    **dict.fromkeys(("actor_lr", "critic_lr", "tau"), 1e-3),
    "gamma": 0.99,
    "train_batch_size": 64,
    "use_huber": True,
    "huber_threshold": 1.0,
    "l2_reg": 1e-6,
    "replay_buffer_config": {"capacity": 10_000},
}
_AGENTS: dict[str, dict[str, Any]] = {
    "ddpg": {**_OFF_POLICY, "prioritized_replay": True},
    "td3": {
        **_OFF_POLICY,
        "prioritized_replay": False,
        "twin_q": True,
        "policy_delay": 2,
        "smooth_target_policy": True,
    },
    "ppo": {
        "model": {"fcnet_hiddens": [64, 64], "fcnet_activation": "tanh", "vf_share_layers": False},
        "gamma": 0.95,
        "lambda": 0.1,
        "lr": 3e-4,
        "train_batch_size": 512,
        "sgd_minibatch_size": 64,
        "num_sgd_iter": 6,
        "clip_param": 0.3,
        "kl_coeff": 0.2,
        "kl_target": 0.01,
    },
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    algorithms: Sequence[str] = tuple(_AGENTS)
    steps: int | None = None  # at which a run ends; None: the reference's


SHORT = Size(seeds=(0,), steps=600)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for name in size.algorithms:
        config, reference = converted(lab, name), REFERENCE_STEPS[name]
        runs = [_run(lab, config, name, seed, size.steps or reference) for seed in size.seeds]
        curves = [curve(run, "return_mean") for run in runs]
        steps = [first_at(points, MARK) for points in curves]
        worst = None if None in steps else max(count or 0 for count in steps)
        details[name] = {"steps": steps, "curves": curves}
        figures.append(Figure(f"{name}: steps to {MARK}, median", median_steps(steps)))
        figures.append(Figure(f"{name}: steps to {MARK}, worst seed", worst, at_most=reference - 1))
        if name != "ppo":
            ends = {
                "last validation return": [points[-1][1] for points in curves],
                "last training returns": [_last_training_returns(run) for run in runs],
            }
            details[name] |= ends
            for what, returns in ends.items():
                figures.append(Figure(f"{name}: {what}, median", median(returns)))
                figures.append(Figure(f"{name}: {what}, worst seed", min(returns), at_least=MARK))
    return Result(figures, details)


def converted(lab: Lab, name: str) -> Path:
    master = _MASTER | ({"action_type": "continuous"} if name == "ppo" else _REPLAYING)
    theirs = lab.config(master_config=master, **{f"{name}_config": _AGENTS[name]})
    lab.start("lexci", "convert", theirs, "--out", ours := lab.new_path(f"{name}.yaml")).finish()
    return ours


def _run(lab: Lab, config: Path, name: str, seed: int, steps: int) -> Master:
    stop = {"stop.steps": steps, "stop.validation_return": MARK if name == "ppo" else None}
    master = Master(lab, config, {"seed": seed, "legacy.listen": "127.0.0.1:0", **stop})
    said = wait_until(
        lambda: re.search(r"connect to (\S+)\n", master.process.output),
        "the gateway's address",
        master.process,
    )
    lab.start("benchmarks.programs.legacy_minion", said[1], name, seed).finish(LONGEST_RUN_SECONDS)
    master.process.finish()
    return master


def _last_training_returns(run: Master) -> float:
    episodes = lexci.load_episodes(run.folder)
    returns = [episode.total_reward for episode in episodes if episode.kind == "training"]
    return fmean(returns[-LAST_EPISODES:])
