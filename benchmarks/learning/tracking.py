"""Learned controllers against tuned PIDs, on six loops with noise, dead time and a load.

Each run has the defaults, and is told only what to track, how closely, and the guard's limits. Its
best policy is measured on episodes that neither it nor the PID's tuner has seen.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import geometric_mean, median
from typing import Any

import lexci
from benchmarks.harness.figures import OUT, Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.pictures import draw_responses
from benchmarks.harness.training import side_by_side
from benchmarks.plants import tracking
from benchmarks.plants.tracking import PLANTS, VARIATIONS, Pid, Plant
from benchmarks.plants.tracking.measures import SEEDS, respond


@dataclass(frozen=True)
class Size:
    plants: Sequence[str] = tuple(PLANTS)
    seeds: Sequence[int] = tuple(range(10, 15))
    algorithms: Sequence[str] = ("model_based", "td3")
    share: float = 1.0  # of each plant's training steps
    episodes: int = len(SEEDS)


SHORT = Size(plants=("valve",), seeds=(0,), share=0.2, episodes=2)


class LevitationBaseline(Pid):
    def __init__(self) -> None:
        super().__init__(PLANTS["levitation"], PLANTS["levitation"].baseline)


def experiment(plant: Plant, steps: int) -> dict[str, Any]:
    target = {
        "factory": "benchmarks.plants.tracking:make",
        "kwargs": {"plant": plant.name},
        "simulator": True,
        "observation_names": [f"{name} [{unit}]" for name, unit in plant.observations.items()],
        "action_names": [f"{action.name} [{action.unit}]" for action in plant.actions],
    }
    track = {s.name: {"reference": s.reference, "tolerance": s.tolerance} for s in plant.tracked}
    safety = {
        "observation_limits": {name: list(pair) for name, pair in plant.limits.items()},
        "rest_action": [action.rest for action in plant.actions],
    }
    return {
        "target": target,
        "task": {"track": track},
        "safety": safety,
        **(
            {"baseline": {"controller": f"{__name__}:LevitationBaseline"}} if plant.baseline else {}
        ),
        "validation": {"every_steps": steps // 2, "episodes": 3},
        "stop": {"steps": steps},
    }


def measure(lab: Lab, size: Size) -> Result:
    lab.env["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    cases = [(a, p, seed) for a in size.algorithms for p in size.plants for seed in size.seeds]
    runs = dict(zip(cases, side_by_side(lambda case: _train(lab, size, *case), cases), strict=True))
    figures, errors, details = [], [], dict[str, dict[str, Any]]()
    for name in size.plants:
        plant, seeds = PLANTS[name], SEEDS[: size.episodes]
        pid = tracking.measure(plant, Pid(plant), seeds=seeds)
        details[name] = {"pid": asdict(pid)}
        for algorithm in size.algorithms:
            found = [runs[algorithm, name, seed] for seed in size.seeds]
            rows = [_judge(plant, *run, seeds, algorithm == "model_based") for run in found]
            details[name][algorithm] = rows
            ratios = [row["error"] / pid.error for row in rows]
            if algorithm == "model_based":
                errors.append(median(ratios))
                figures += _figures(plant, rows, pid, seeds)
            else:
                figures += [
                    Figure(f"{name}: {algorithm}'s error over the PID's, median", median(ratios)),
                    Figure(
                        f"{name}: its trips while training, most", max(r["tripped"] for r in rows)
                    ),
                ]
    if errors:
        figures.append(
            Figure("error over the PID's, geometric mean", geometric_mean(errors), at_most=0.85)
        )
    if run := runs.get(("model_based", "valve", size.seeds[0])):
        _draw(lexci.load_policy(run[0].folder))
    return Result(figures, details)


def _train(lab: Lab, size: Size, algorithm: str, name: str, seed: int) -> tuple[Master, float]:
    """The finished run, and the processor seconds of all its processes."""
    config = experiment(PLANTS[name], round(PLANTS[name].training_steps * size.share))
    run = Master(lab, lab.config(**config), {"seed": seed, "algorithm.name": algorithm})
    return run, run.process.finish_timed()


def _judge(
    plant: Plant, run: Master, seconds: float, seeds: Sequence[int], varied: bool
) -> dict[str, Any]:
    policy, episodes = lexci.load_policy(run.folder), lexci.load_episodes(run.folder)
    training = [each for each in episodes if each.kind == "training"]
    variations = VARIATIONS if varied else ()
    return asdict(tracking.measure(plant, policy, seeds=seeds)) | {
        "varied": [asdict(tracking.measure(plant, policy, *each, seeds)) for each in variations],
        "tripped": sum(each.cause == "trip" for each in episodes),
        "steps": sum(map(len, training)),
        "validation_steps": sum(map(len, episodes)) - sum(map(len, training)),
        "seconds": seconds,
    }


def _figures(
    plant: Plant, rows: list[dict[str, Any]], pid: tracking.Measures, seeds: Sequence[int]
) -> list[Figure]:
    pids = [tracking.measure(plant, Pid(plant), *each, seeds).error for each in VARIATIONS]
    varied = [
        each["error"] / own for row in rows for each, own in zip(row["varied"], pids, strict=True)
    ]
    errors = [row["error"] / pid.error for row in rows]

    def most(key: str) -> float:
        return float(max(row[key] for row in rows))

    figures = {
        "error over the PID's, median": (median(errors), 1.0),
        "the same, worst seed": (max(errors), 1.1),
        "offset in tolerances, median": (median(row["offset"] for row in rows), 0.5),
        "travel over the PID's, median": (median(row["travel"] for row in rows) / pid.travel, 1.25),
        "error at ±20% gain and delay, worst": (max(varied), 1.1),
        "trips there": (sum(each["trips"] for row in rows for each in row["varied"]), 0),
        "trips while training and validating, most": (most("tripped"), 1),
        "training steps, most": (most("steps"), None),
        "validation steps, most": (most("validation_steps"), None),
        "processor seconds for 1,800 steps, most": (
            most("seconds") * 1800 / plant.training_steps,
            90,
        ),
    }
    return [
        Figure(f"{plant.name}: {name}", value, at_most=bar)
        for name, (value, bar) in figures.items()
    ]


def _draw(policy: lexci.Policy) -> None:
    plant = PLANTS["valve"]
    with plant.make() as env:
        responses = {
            name: respond(plant, env, controller, SEEDS[0])
            for name, controller in (("lexci", policy), ("tuned PID", Pid(plant)))
        }
    traces = {name: (each.outputs[:, 0], each.actions[:, 0]) for name, each in responses.items()}
    draw_responses(traces, responses["lexci"].setpoints[:, 0], plant.dt, OUT / "step-response.png")
