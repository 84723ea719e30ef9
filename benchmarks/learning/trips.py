"""What a trip limit costs TD3 in tracking, on the motor's current loop.

The warm-up is uniform, so that the motor does trip. Each run's best policy is measured on unseen
episodes, in amperes. The runs go one at a time.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median
from typing import Any

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.training import LONGEST_RUN_SECONDS
from benchmarks.learning.tracking import experiment
from benchmarks.plants import tracking
from benchmarks.plants.tracking.measures import SEEDS
from benchmarks.plants.tracking.motor import MOTOR

_IN_AMPERES = replace(MOTOR, tracked=tuple(replace(s, tolerance=1.0) for s in MOTOR.tracked))
_AUTOMATIC, _UNLIMITED = "automatic", "no limit"
_SAFETY: dict[str, dict[str, Any]] = {
    _AUTOMATIC: {},
    "stated penalty": {"trip_penalty": 4500},  # about the run's worst cost for ever
    _UNLIMITED: {"observation_limits": {}},
}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = (10, 11, 12)
    steps: int = 12_000
    episodes: int = 10


SHORT = Size(seeds=(0,), steps=800, episodes=1)


def measure(lab: Lab, size: Size) -> Result:
    lab.env["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    runs = {case: [_run(lab, size, case, seed) for seed in size.seeds] for case in _SAFETY}

    def middle(case: str, key: str) -> float:
        return float(median(run[key] for run in runs[case]))

    figures = []
    for case, rows in runs.items():
        late = max(run["late_trips"] for run in rows)
        figures += [
            Figure(f"{case}: offset in A, median", middle(case, "offset")),
            Figure(f"{case}: error in A, median", middle(case, "error")),
            Figure(f"{case}: trips while training, median", middle(case, "training_trips")),
            Figure(f"{case}: those in the second half, most", late, at_most=2),
            Figure(f"{case}: trips of the best policies", sum(run["trips"] for run in rows)),
        ]
    ratio = middle(_AUTOMATIC, "offset") / middle(_UNLIMITED, "offset")
    figures.append(Figure("automatic offset over that with no limit", ratio, at_most=1.5))
    return Result(figures, dict(runs))


def _run(lab: Lab, size: Size, case: str, seed: int) -> dict[str, Any]:
    config = experiment(MOTOR, size.steps)
    config["safety"] |= _SAFETY[case]
    config["validation"]["every_steps"] = size.steps // 5
    settings = {"seed": seed, "algorithm.name": "td3", "exploration.warmup": "uniform"}
    run = Master(lab, lab.config(**config), settings)
    run.process.finish(LONGEST_RUN_SECONDS)
    steps, trips = 0, []
    for episode in lexci.load_episodes(run.folder):
        if episode.kind == "training":
            steps += len(episode)
            trips += [(steps, episode.penalty)] * (episode.cause == "trip")
    policy = lexci.load_policy(run.folder)
    return asdict(tracking.measure(_IN_AMPERES, policy, seeds=SEEDS[: size.episodes])) | {
        "training_trips": len(trips),
        "late_trips": sum(at > size.steps / 2 for at, _ in trips),
        "penalties": [penalty for _, penalty in trips],
    }
