"""Pendulum from 20,000 logged steps: offline, and what they save an online run.

The logs are CSV files from benchmarks.plants.pendulum_logs, new for each seed. The mixed ones are
half random, a quarter half random and a quarter good; the narrow ones are all good. An offline
figure is the validation return of the last policy, so no choice among policies flatters it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import median_steps, steps_to, train
from benchmarks.plants.pendulum_logs import MIXED, record

_GOAL = -200
_LOGS = {"mixed": MIXED, "narrow": (1.0,)}
_LEARNERS: dict[str, dict[str, Any]] = {
    "the default": {},
    "cloning 0.4": {"behavior_cloning": 0.4},
    "plain DDPG": {"name": "ddpg", "behavior_cloning": 0},
}
_DEMONSTRATED_EPISODES = 10


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    episodes: int = 100
    updates: int = 20_000
    steps: int = 8000  # at most, online


SHORT = Size((0,), 4, 100, 200)


def measure(lab: Lab, size: Size) -> Result:
    figures, datasets = [], {}
    details: dict[str, Any] = {}
    for kind, qualities in _LOGS.items():
        logs = [record(lab.new_path(kind), size.episodes, qualities, s) for s in size.seeds]
        datasets[kind] = [str(path) for path, _ in logs]
        figures.append(Figure(f"{kind}: return in the logs", mean(mean(r) for _, r in logs)))
        for name, algorithm in _LEARNERS.items():
            common = {
                "algorithm": algorithm,
                "training.updates_per_cycle": size.updates,
                "stop": {"updates": size.updates},
            }
            runs = train(lab, "pendulum_offline", _each(size, common, "prefill", datasets[kind]))
            last = [run.column("validation.csv", "return_mean")[-1] for run in runs]
            details[f"{kind}, {name}"] = last
            bar = _GOAL if (kind, name) == ("mixed", "the default") else None
            figures.append(Figure(f"{kind}, {name}: median return", median(last)))
            figures.append(Figure(f"{kind}, {name}: worst return", min(last), at_least=bar))

    shown = [
        record(lab.new_path("shown"), _DEMONSTRATED_EPISODES, (1.0,), s)[0] for s in size.seeds
    ]
    common = {"stop.steps": size.steps}
    for name, variants in {
        "no recordings": [{**common, "seed": seed} for seed in size.seeds],
        "mixed prefill": _each(size, common, "prefill", datasets["mixed"]),
        "demonstrations": _each(size, common, "demonstrations", list(map(str, shown))),
    }.items():
        runs = train(lab, "pendulum", variants)
        details[name] = [steps_to(run, "return_mean", _GOAL) for run in runs]
        figures.append(Figure(f"online, {name}: median steps", median_steps(details[name])))
    return Result(figures, details)


def _each(size: Size, common: dict[str, Any], role: str, paths: list[str]) -> list[dict[str, Any]]:
    pairs = zip(size.seeds, paths, strict=True)
    return [{**common, "seed": seed, "recordings": {role: path}} for seed, path in pairs]
