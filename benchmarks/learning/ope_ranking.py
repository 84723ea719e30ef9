"""How well lexci.ope ranks ten pendulum policies, against real rollouts.

The policies are those after cycles 1 to 10 of a run of configs/pendulum.yaml, from useless to good.
The dataset is the 20,000 training steps of another run, with another seed, so none of the ten has
logged a step of it. A policy's real value is its mean return without noise over 100 episodes.
`direct_without_noise` estimates just that. The other four have the default kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
from scipy.stats import spearmanr

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from lexci.offline.evaluation.report import WITHOUT_NOISE

_PLAIN_RUN = {"validation": None, "stop.validation_return": None, "link.listen": "127.0.0.1:0"}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = (10, 11, 12)
    policies: int = 10
    steps: int = 20_000
    rollouts: int = 100


SHORT = Size(seeds=(0,), policies=3, steps=2000, rollouts=2)


def measure(lab: Lab, size: Size) -> Result:
    correlations: dict[str, list[float]] = {}
    details, errors, covered, verdicts, wrong = {}, [], 0, 0, 0
    for seed in size.seeds:
        data = lab.new_path("data")
        settings = {**_PLAIN_RUN, "seed": seed + 100, "stop.steps": size.steps}
        lexci.train("pendulum", data, overrides=settings)
        policies = _policies(lab.new_path("run"), seed, size.policies)
        real = [_real_value(policy, size.rollouts) for policy in policies]
        judged = [lexci.ope(policy, data) for policy in policies]
        found = [each.estimates for each in judged]
        for each, value in zip(judged, real, strict=True):
            is_better = value > each.estimates["direct"].v_behavior
            verdicts += each.verdict is not None
            wrong += each.verdict == ("worse" if is_better else "better")
        values = {name: [each[name].v_target for each in found] for name in found[0]}
        for name, estimates in values.items():
            correlations.setdefault(name, []).append(float(spearmanr(real, estimates).statistic))
        intervals = [each[WITHOUT_NOISE].v_target_interval for each in found]
        covered += sum(
            low <= value <= high for value, (low, high) in zip(real, intervals, strict=True)
        )
        errors += np.abs(np.subtract(values[WITHOUT_NOISE], real)).tolist()
        details[str(seed)] = {"real": real, **values, "intervals": intervals}
    figures = [
        Figure(
            "without noise: lowest Spearman correlation",
            min(correlations[WITHOUT_NOISE]),
            at_least=0.8,
        )
    ]
    figures += [Figure(f"{n}: median", float(np.median(each))) for n, each in correlations.items()]
    figures.append(Figure("without noise: median error of the return", float(np.median(errors))))
    figures.append(Figure(f"without noise: intervals that cover it, of {len(errors)}", covered))
    figures.append(Figure(f"wrong verdicts, of {verdicts} given", wrong, at_most=0))
    return Result(figures, {**details, "correlations": correlations})


def _policies(folder: Path, seed: int, count: int) -> list[lexci.Policy]:
    policies = []
    for cycle in range(1, count + 1):
        settings = {**_PLAIN_RUN, "seed": seed, "stop.cycles": cycle}
        lexci.train("pendulum", folder, overrides=settings, resume=cycle > 1)
        policies.append(lexci.load_policy(folder / "policies" / "latest.lexci"))
    return policies


def _real_value(policy: lexci.Policy, episodes: int) -> float:
    env, total = gymnasium.make("Pendulum-v1"), 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=5000 + episode)[0], False
        while not over:
            observation, reward, _, over, _ = env.step(policy.act(observation))
            total += float(reward)
    return total / episodes
