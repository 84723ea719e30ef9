"""How often the 95% intervals of lexci.ope cover a value that is known exactly.

Each trial logs new episodes of 10 steps on a plant of `known_values.py`, under a stochastic policy,
and evaluates another stochastic policy with the default settings. Each trial has its own seed.
"""

from dataclasses import dataclass

import numpy as np

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.plants.known_values import LinearQuadratic, Mdp


@dataclass(frozen=True)
class Size:
    trials: int = 100
    first_seed: int = 1000
    episodes: int = 500


SHORT = Size(trials=3, first_seed=0, episodes=200)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for title, plant in (("MDP", Mdp()), ("linear-quadratic", LinearQuadratic())):
        exact, trials = plant.value(), []
        for seed in range(size.first_seed, size.first_seed + size.trials):
            episodes = plant.episodes(size.episodes, np.random.default_rng([seed, 1]))
            trials.append(lexci.ope(plant.policy, episodes, spec=plant.spec, seed=seed).estimates)
        logged = np.mean([trial["direct"].v_behavior for trial in trials])
        figures += [
            Figure(f"{title}: exact value", exact),
            Figure(f"{title}: logged", float(logged)),
        ]
        for name in trials[0]:
            values = np.array([trial[name].v_target for trial in trials])
            low, high = np.array([trial[name].v_target_interval for trial in trials]).T
            covered, bar = int(np.sum((low <= exact) & (exact <= high))), 85 * size.trials // 100
            figures += [
                Figure(f"{title}, {name}: covered", covered, at_least=bar),
                Figure("  mean error", float(values.mean() - exact)),
                Figure("  standard deviation over the trials", float(values.std())),
                Figure(
                    "  mean v_target_std", float(np.mean([t[name].v_target_std for t in trials]))
                ),
            ]
            details[f"{title}, {name}"] = np.column_stack([values, low, high]).tolist()
    return Result(figures, details)
