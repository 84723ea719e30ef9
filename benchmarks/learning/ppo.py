"""PPO's steps and seconds to a goal, beside SB3's PPO with the same settings; and the image task.

Each run is timed from the start of its process to its end, and the two sides take turns, seed by
seed. lexci runs the shipped configs. SB3 gets their settings, and VecNormalize in place of lexci's
scaling of observations and values.
"""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import gymnasium

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master
from benchmarks.harness.peers import last_line
from benchmarks.harness.training import LONGEST_RUN_SECONDS, Curve, curve, first_at, median_steps
from lexci.config.loader import load_config
from lexci.config.schema import Config
from lexci.core.spec import Spec


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    steps: int = 60_000  # a run that has not reached its goal by then has failed
    compared: Sequence[str] = ("cartpole", "pendulum_ppo")
    alone: Sequence[str] = ("catch",)


SHORT = Size(seeds=(0,), steps=1000)


def measure(lab: Lab, size: Size) -> Result:
    figures: list[Figure] = []
    details: dict[str, Any] = {}
    for name in (*size.compared, *size.alone):
        config = load_config(name)
        ours, theirs = [], []
        for seed in size.seeds:
            ours.append(_lexci(lab, name, config, seed, size.steps))
            if name in size.compared:
                theirs.append(_sb3(lab, config, seed, size.steps))
        details[name] = {"lexci": ours, "SB3": theirs}
        reached = sum(run["steps"] is not None for run in ours)
        figures.append(Figure(f"{name}: seeds that reach the goal", reached, len(size.seeds)))
        steps = seconds = None
        if theirs:
            steps, seconds = _medians(theirs)
            figures.append(Figure(f"{name}: SB3's steps, median", steps))
            figures.append(Figure(f"{name}: SB3's seconds, median", seconds))
        figures.append(Figure(f"{name}: steps, median", _medians(ours)[0], at_most=steps))
        figures.append(Figure(f"{name}: seconds, median", _medians(ours)[1], at_most=seconds))
    return Result(figures, details)


def _medians(runs: list[dict[str, Any]]) -> tuple[float | None, float]:
    return median_steps(run["steps"] for run in runs), median(run["seconds"] for run in runs)


def _run(config: Config, points: Curve, seconds: float) -> dict[str, Any]:
    assert config.stop.validation_return is not None
    return {
        "steps": first_at(points, config.stop.validation_return),
        "seconds": seconds,
        "curve": points,
    }


def _lexci(lab: Lab, name: str, config: Config, seed: int, steps: int) -> dict[str, Any]:
    began = time.perf_counter()
    master = Master(lab, name, {"seed": seed, "stop.steps": steps})
    master.process.finish(LONGEST_RUN_SECONDS)
    return _run(config, curve(master, "return_mean"), time.perf_counter() - began)


def _sb3(lab: Lab, config: Config, seed: int, steps: int) -> dict[str, Any]:
    task = (config.target.gymnasium, seed, steps, json.dumps(_sb3_settings(config)))
    began = time.perf_counter()
    points = last_line(lab.start("benchmarks.programs.peer", "stable_baselines3", "PPO", *task))
    return _run(config, points, time.perf_counter() - began)


def _sb3_settings(config: Config) -> dict[str, Any]:
    ours, env = config.algorithm, gymnasium.make(config.target.address)
    assert ours.actor_learning_rate == ours.critic_learning_rate, "SB3 has one rate for both"
    half_range = Spec.from_spaces(env.observation_space, env.action_space).policy_range[1].item()
    return {
        "normalize": True,
        "n_steps": config.training.steps_per_cycle,
        "n_epochs": config.training.epochs,
        "batch_size": ours.batch_size,
        "learning_rate": ours.actor_learning_rate,
        "gamma": ours.gamma,
        "gae_lambda": ours.gae_lambda,
        "clip_range": ours.clip,
        "ent_coef": ours.entropy_bonus,
        "vf_coef": ours.value_weight,
        "max_grad_norm": ours.max_gradient_norm,
        "policy_kwargs": {
            "net_arch": ours.hidden,
            "activation_fn": {"relu": "ReLU", "tanh": "Tanh"}[ours.activation],
            "log_std_init": math.log(ours.initial_sigma * half_range),
        },
    }
