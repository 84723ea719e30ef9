"""How soon a run is back at the level of a fresh one, after its task or its sensors have changed.

A finished run is resumed under the new config, for a quarter of its steps. Its peer is a fresh run
under that config, with all the steps. The measure is the new task's cost on the true output, over
episodes that no run has seen.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.training import LONGEST_RUN_SECONDS, side_by_side
from benchmarks.learning.tracking import experiment
from benchmarks.plants import tracking
from benchmarks.plants.tracking import Plant
from benchmarks.plants.tracking.description import Env, Signal
from benchmarks.plants.tracking.drum import DRUM
from benchmarks.plants.tracking.measures import SEEDS
from lexci.core.arrays import Array
from lexci.core.objective import TRAVEL_COST

_LEVEL = 1.05  # of a fresh run's cost
_OLD_TOLERANCE, _OLD_SMOOTHNESS = 3.0, 10.0  # times the new ones


@dataclass(frozen=True)
class Size:
    tasks: Sequence[str] = ("valve", "cstr", "drum")  # the plants whose task changes
    sensors: Sequence[str] = ("cstr", "drum", "four_tank")  # those that get a sensor
    seeds: Sequence[int] = tuple(range(10, 15))
    share: float = 1.0  # of each plant's training steps
    episodes: int = len(SEEDS)


SHORT = Size(tasks=("drum",), sensors=("drum",), seeds=(0,), share=0.2, episodes=2)


class _MeteredDrum:
    """With a meter on the steam that is drawn, which is the drum's load."""

    def __init__(self) -> None:
        self._drum = DRUM.process()

    def start(self, levels: Array) -> tuple[Array, Array]:
        state, action = self._drum.start(levels)
        return np.insert(state, 1, action[0], axis=0), action

    def advance(self, state: Array, action: Array, load: Array) -> Array:
        following = self._drum.advance(np.delete(state, 1, axis=0), action, load)
        return np.insert(following, 1, 50.0 + 4.0 * load[0], axis=0)


PLANTS = tracking.PLANTS | {
    "drum": replace(DRUM, extra=(Signal("steam", "%", 0.2),), process=_MeteredDrum)
}


def make(plant: str, extra: bool) -> Env:
    """Without `extra`, only the tracked signals are measured."""
    env, shown = PLANTS[plant].make(), _shown(PLANTS[plant])
    if extra:
        return env
    space = Box(-np.inf, np.inf, (len(shown),), np.float32)
    return TransformObservation(env, lambda observation: observation[shown], space)


class _WithoutExtra:
    def __init__(self, plant: Plant, policy: lexci.Policy) -> None:
        self._shown, self._policy, self.reset = _shown(plant), policy, policy.reset

    def act(self, observation: Array, /) -> Any:
        return self._policy.act(observation[self._shown])


def measure(lab: Lab, size: Size) -> Result:
    lab.env["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    changes = [("task", name) for name in size.tasks] + [("sensor", name) for name in size.sensors]
    kinds = [("fresh", name) for name in dict.fromkeys(name for _, name in changes)] + changes
    cases = [(*kind, seed) for seed in size.seeds for kind in kinds]
    costs = dict(zip(cases, side_by_side(lambda c: _costs(lab, size, *c), cases), strict=True))
    figures = []
    for change, name in changes:
        rows = [costs[change, name, seed] | costs["fresh", name, seed] for seed in size.seeds]
        peer = median(row["fresh"] for row in rows)
        what = "tolerance and smoothness" if change == "task" else "an added sensor"
        for words, value, bar in (
            ("the old policy", median(row["old"] for row in rows), None),
            ("a fresh run of a quarter", median(row["quarter"] for row in rows), None),
            ("resumed for a quarter", median(row["resumed"] for row in rows), _LEVEL),
            ("the same, worst seed", max(row["resumed"] for row in rows), None),
            ("a fresh run, worst seed", max(row["fresh"] for row in rows), None),
        ):
            figures.append(Figure(f"{name}, {what}: {words}", value / peer, at_most=bar))
        trips = sum(row["trips"] for row in rows)
        figures.append(Figure(f"{name}, {what}: trips after the change", trips))
    return Result(figures, {" ".join(map(str, case)): found for case, found in costs.items()})


def _costs(lab: Lab, size: Size, kind: str, name: str, seed: int) -> dict[str, float]:
    plant, seeds = PLANTS[name], SEEDS[: size.episodes]
    steps = round(plant.training_steps * size.share)
    new = _config(plant, steps, extra=True) | {"seed": seed}

    def cost(controller: Any) -> float:
        found = tracking.measure(plant, controller, seeds=seeds)
        return found.error + TRAVEL_COST * found.travel

    if kind == "fresh":
        budgets = {"fresh": steps, "quarter": steps // 4}
        runs = {k: _trained(lab, new | {"stop": {"steps": n}}) for k, n in budgets.items()}
        return {key: cost(lexci.load_policy(run.folder)) for key, run in runs.items()}
    old: dict[str, Any] = _config(plant, steps, extra=kind == "task") | {"seed": seed}
    if kind == "task":
        old["task"]["smoothness"] = _OLD_SMOOTHNESS
        for tracked in old["task"]["track"].values():
            tracked["tolerance"] *= _OLD_TOLERANCE
    run = _trained(lab, old)
    policy, before = lexci.load_policy(run.folder), len(lexci.load_episodes(run.folder))
    changed = {key: new[key] for key in ("target", "task", "safety")}
    run.resume(changed | {"stop.steps": steps + steps // 4})
    run.process.finish(LONGEST_RUN_SECONDS)
    since = lexci.load_episodes(run.folder)[before:]
    return {
        "old": cost(policy if kind == "task" else _WithoutExtra(plant, policy)),
        "resumed": cost(lexci.load_policy(run.folder)),
        "steps": sum(len(each) for each in since if each.kind == "training"),
        "validation_steps": sum(len(each) for each in since if each.kind == "validation"),
        "trips": sum(each.cause == "trip" for each in since),
    }


def _trained(lab: Lab, config: dict[str, Any]) -> Master:
    run = Master(lab, lab.config(**config))
    run.process.finish(LONGEST_RUN_SECONDS)
    return run


def _config(plant: Plant, steps: int, extra: bool) -> dict[str, Any]:
    """A limit on a signal comes and goes with its sensor."""
    if not extra:
        hidden = {signal.name for signal in plant.extra}
        limits = {name: pair for name, pair in plant.limits.items() if name not in hidden}
        plant = replace(plant, extra=(), limits=limits)
    config = experiment(plant, steps)
    kwargs = {"plant": plant.name, "extra": extra}
    config["target"] |= {"factory": f"{__name__}:make", "kwargs": kwargs}
    return config


def _shown(plant: Plant) -> list[int]:
    hidden = {signal.name for signal in plant.extra}
    return [place for place, name in enumerate(plant.observations) if name not in hidden]
