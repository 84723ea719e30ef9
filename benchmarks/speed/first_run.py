"""The wall time of `lexci-master pendulum`, which is what `make run` does once installed.

From the start of the process to its end at a validation return of -200. The first start has an
empty cache of compiled code. The others take turns, seed by seed, with a script that trains SB3's
DDPG to the same return under the same validation. It has lexci's networks of 64 x 64, batch 64
and gamma 0.98, and the noise of 0.1 that is usual for SB3.
"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from unittest import mock

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master
from benchmarks.harness.peers import last_line

_STEPS = 20_000
_SB3 = {
    "policy_kwargs": {"net_arch": [64, 64]},
    "batch_size": 64,
    "gamma": 0.98,
    "action_noise": 0.1,
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))


SHORT = Size(seeds=(0,))


def measure(lab: Lab, size: Size) -> Result:
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(lab.folder / "cache")):
        cold = _lexci(lab, 0)
        turns = [(_lexci(lab, seed), _sb3(lab, seed)) for seed in size.seeds]
    ours, theirs = zip(*turns, strict=True)
    seconds = [median(run["seconds"] for run in side) for side in (ours, theirs)]
    figures = [
        Figure("seconds of the first start, which compiles", cold["seconds"], at_most=60),
        Figure("seconds of a later one, median", seconds[0]),
        Figure("seconds of SB3's script, median", seconds[1]),
        Figure("ratio", seconds[0] / seconds[1], at_most=0.5),
        Figure("validation return, worst", min(run["return"] for run in ours), at_least=-200),
        Figure("training steps, median", median(run["steps"] for run in ours)),
        Figure("training steps of SB3, median", median(run["steps"] for run in theirs)),
    ]
    return Result(figures, {"first": cold, "lexci": ours, "SB3": theirs})


def _lexci(lab: Lab, seed: int) -> dict[str, float]:
    began = time.perf_counter()
    master = Master(lab, "pendulum", {"seed": seed})
    master.process.finish(patience=900)
    seconds, summary = time.perf_counter() - began, master.summary()
    return {
        "seconds": seconds,
        "steps": summary["steps"],
        "return": summary["best_validation_return"],
    }


def _sb3(lab: Lab, seed: int) -> dict[str, float]:
    began, task = time.perf_counter(), ("Pendulum-v1", seed, _STEPS, json.dumps(_SB3))
    steps, score = last_line(
        lab.start("benchmarks.programs.peer", "stable_baselines3", "DDPG", *task)
    )[-1]
    return {"seconds": time.perf_counter() - began, "steps": steps, "return": score}
