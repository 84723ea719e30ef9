"""From the logs of a detuned PID to a controller, through a plant model and with no new step.

Each log is a CSV file, which is imported and identified with the defaults. A run with the defaults
then trains on the model, and its best policy is measured on the true plant.
"""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import yaml

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master
from benchmarks.harness.training import LONGEST_RUN_SECONDS, side_by_side
from benchmarks.learning.tracking import experiment
from benchmarks.plants import tracking
from benchmarks.plants.tracking import PLANTS, Pid, Plant
from benchmarks.plants.tracking.measures import SEEDS
from benchmarks.plants.tracking.simulation import STEPS


@dataclass(frozen=True)
class Size:
    plants: Sequence[str] = tuple(name for name, plant in PLANTS.items() if not plant.baseline)
    seeds: Sequence[int] = tuple(range(10, 15))
    logged_steps: int = 3600
    share: float = 1.0  # of each plant's training steps
    episodes: int = len(SEEDS)


SHORT = Size(plants=("valve",), seeds=(0,), logged_steps=900, share=0.2, episodes=2)


def detuned(plant: Plant) -> Pid:
    """A cautious loop, as benches have them: half the gain, and twice the integral time."""
    loops = [replace(g, kp=g.kp / 2, ki=g.ki / 4, kd=g.kd / 2) for g in plant.pid.loops]
    return Pid(plant, replace(plant.pid, loops=tuple(loops)))


def measure(lab: Lab, size: Size) -> Result:
    cases = [(name, seed) for name in size.plants for seed in size.seeds]
    runs = dict(zip(cases, side_by_side(lambda case: _train(lab, size, *case), cases), strict=True))
    figures, details = [], dict[str, Any]()
    for name in size.plants:
        plant, seeds = PLANTS[name], SEEDS[: size.episodes]
        pid, logger = (
            tracking.measure(plant, c, seeds=seeds) for c in (Pid(plant), detuned(plant))
        )
        found = [
            tracking.measure(plant, lexci.load_policy(runs[name, seed]), seeds=seeds)
            for seed in size.seeds
        ]
        errors = [each.error / pid.error for each in found]
        travel = median(each.travel for each in found) / pid.travel
        figures += [
            Figure(
                f"{name}: the logged PID's error over the tuned one's", logger.error / pid.error
            ),
            Figure(f"{name}: lexci's, median", median(errors), at_most=1.0),
            Figure(f"{name}: lexci's, worst seed", max(errors)),
            Figure(f"{name}: travel over the tuned PID's, median", travel),
            Figure(f"{name}: trips", sum(each.trips for each in found)),
        ]
        details[name] = {"pid": asdict(pid), "lexci": list(map(asdict, found))}
    return Result(figures, details)


def _train(lab: Lab, size: Size, name: str, seed: int) -> Path:
    plant, folder = PLANTS[name], lab.folder / f"{name}-{seed}"
    folder.mkdir()
    log, mapping, logs, model = (folder / f for f in ("log.csv", "map.yaml", "logs", "plant.model"))
    _write_log(plant, log, size.logged_steps, seed)
    keys = {
        "observations": list(plant.observations),
        "actions": {action.name: [action.low, action.high] for action in plant.actions},
        "episode": "episode",
        "period": plant.dt,
    }
    mapping.write_text(yaml.safe_dump(keys, sort_keys=False))
    lab.start("lexci", "import", log, "--map", mapping, "--out", logs).finish()
    lab.start("lexci", "identify", logs, "--out", model).finish()
    config = experiment(plant, round(plant.training_steps * size.share))
    run = Master(lab, lab.config(**config | {"target": {"model": str(model)}}), {"seed": seed})
    run.process.finish(LONGEST_RUN_SECONDS)
    return run.folder


def _write_log(plant: Plant, path: Path, steps: int, seed: int) -> None:
    units = plant.observations | {action.name: action.unit for action in plant.actions}
    pid = detuned(plant)
    with path.open("w", newline="") as file, plant.make() as env:
        rows = csv.writer(file)
        rows.writerow(["episode", *(f"{name} [{unit}]" for name, unit in units.items())])
        for episode in range(steps // STEPS):
            observation, _ = env.reset(seed=100_000 + 1000 * seed + episode)
            pid.reset()
            for _ in range(STEPS):
                action = plant.clip(pid.act(observation))
                rows.writerow([episode, *observation, *action])
                observation, *_ = env.step(action)
            rows.writerow([episode, *observation, *action])  # where the last step led
