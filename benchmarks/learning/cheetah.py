"""SAC on HalfCheetah-v5 after 50,000 steps, beside SBX with the same settings.

The settings are SBX's defaults, and all that lexci would add is turned off, its scaling too. lexci
trains after every 20 steps, and SBX after each.
The score is the mean return without noise from reset seeds 1000 to 1009, after the last step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.peers import sbx_sac
from benchmarks.harness.training import curve, train
from benchmarks.plants.tasks import TASKS

_TASK = TASKS["HalfCheetah-v5"]
_AS_IN_SBX = {
    "algorithm": {
        "name": "sac",
        "hidden": [256, 256],
        "batch_size": 256,
        "gamma": 0.99,
        "tau": 0.005,
        "actor_learning_rate": 3e-4,
        "critic_learning_rate": 3e-4,
        "temperature": 1.0,
        "critic_layer_norm": False,
        "saturation_penalty": 0.0,
        "max_gradient_norm": None,
        "scale_observations": False,
        "scale_rewards": False,
    },
    "exploration.warmup_steps": 100,
    "training": {"given_batch_epochs": 0, "steps_per_cycle": 20, "fragment_steps": 20},
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = (10, 11, 12)
    steps: int = 50_000


SHORT = Size(seeds=(0,), steps=300)


def measure(lab: Lab, size: Size) -> Result:
    common = {**_TASK.overrides(), **_AS_IN_SBX, "stop.steps": size.steps}
    runs = train(lab, "pendulum", [{**common, "seed": seed} for seed in size.seeds])
    curves = {
        "lexci": [curve(run, _TASK.score) for run in runs],
        "SBX": sbx_sac(lab, _TASK.id, size.seeds, size.steps),
    }
    ours, theirs = (mean(points[-1][1] for points in each) for each in curves.values())
    return Result(
        [Figure("SBX: mean return", theirs), Figure("lexci", ours, at_least=theirs)], curves
    )
