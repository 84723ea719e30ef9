"""Whether a seed gives the same weights under `cycles` with one minion and with three.

A cycle has three episodes, so that all three minions work. The last policies are compared bit for
bit. A run with the next seed shows that the comparison can tell policies apart.
"""

from dataclasses import dataclass

import numpy as np

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master
from benchmarks.harness.training import train
from lexci.core.arrays import Array


@dataclass(frozen=True)
class Size:
    seed: int = 10
    steps: int = 6000


SHORT = Size(seed=0, steps=1200)


def measure(lab: Lab, size: Size) -> Result:
    common = {
        "stop.steps": size.steps,
        "stop.validation_return": None,
        "training.steps_per_cycle": 600,
    }
    variants = [(size.seed, 1), (size.seed, 3), (size.seed + 1, 1)]
    one, three, other = train(
        lab, "pendulum", [{**common, "seed": seed, "fleet.minions": n} for seed, n in variants]
    )
    working = {e.minion for e in lexci.load_episodes(three.folder) if e.kind == "training"}
    bits = _bits(one)
    return Result(
        [
            Figure("minions of the three that ran training episodes", len(working), at_least=3),
            Figure("values that differ", int((bits != _bits(three)).sum()), at_most=0),
            Figure("the same with another seed", int((bits != _bits(other)).sum()), at_least=1),
            Figure("values compared", bits.size),
        ]
    )


def _bits(run: Master) -> Array:
    policy = lexci.load_policy(run.folder / "policies" / "latest.lexci")
    layers = (*policy.trunk, *policy.heads.values())
    tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
    values = np.concatenate([policy.input_mean, policy.input_scale, *tensors], axis=None)
    return values.astype(np.float64).view(np.uint64)
