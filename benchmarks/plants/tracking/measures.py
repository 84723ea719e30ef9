"""How well a controller tracks, on the true output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.plants.tracking.description import Env, Plant
from benchmarks.plants.tracking.simulation import STEPS
from lexci.core.arrays import Array
from lexci.targets.examples.valve import HOLD

SEEDS = range(9000, 9020)  # nothing may be tuned or trained on these
# The gain and the delay, each 20% off.
VARIATIONS = ((0.8, 0.8), (0.8, 1.2), (1.2, 0.8), (1.2, 1.2))
_SETTLED_STEPS = 10


class Controller(Protocol):
    def reset(self) -> None: ...

    def act(self, observation: Array, /) -> Any: ...


@dataclass(frozen=True)
class Measures:
    """Each is a mean over the tracked signals, or over the actions."""

    error: float  # mean absolute, in tolerances
    offset: float  # the same over the last ten steps of each setpoint
    travel: float  # the action's mean change in a step, as a fraction of its range
    trips: int  # episodes that left the plant's limits

    def __str__(self) -> str:
        return (
            f"error {self.error:.3f}, offset {self.offset:.3f}, "
            f"travel {self.travel:.4f}, trips {self.trips}"
        )


@dataclass(frozen=True)
class Response:
    """One episode, a row for each step. A trip ends it early."""

    setpoints: Array  # as the controller saw them
    actions: Array
    outputs: Array  # true, after the step
    tripped: bool


def measure(
    plant: Plant,
    controller: Controller,
    gain: float = 1.0,
    delay: float = 1.0,
    seeds: Sequence[int] = SEEDS,
) -> Measures:
    with plant.make(gain, delay) as env:
        responses = [respond(plant, env, controller, seed) for seed in seeds]
    tolerances = [signal.tolerance for signal in plant.tracked]
    errors = np.full((len(seeds), STEPS), error_after_trip(plant))
    for row, response in zip(errors, responses, strict=True):
        absolute = np.abs(response.outputs - response.setpoints)
        row[: len(absolute)] = (absolute / tolerances).mean(axis=1)
    moves = np.concatenate([np.diff(response.actions, axis=0) for response in responses])
    return Measures(
        error=float(errors.mean()),
        offset=float(errors.reshape(-1, HOLD)[:, -_SETTLED_STEPS:].mean()),
        travel=float(np.mean(np.abs(moves) / [a.high - a.low for a in plant.actions])),
        trips=sum(response.tripped for response in responses),
    )


def respond(plant: Plant, env: Env, controller: Controller, seed: int) -> Response:
    observation, _ = env.reset(seed=seed)
    controller.reset()
    actions: list[Array] = []
    setpoints, outputs, tripped = [], [], False
    while len(actions) < STEPS and not tripped:
        setpoints.append(observation[-len(plant.tracked) :].copy())
        actions.append(plant.clip(np.ravel(controller.act(observation))))
        observation, *_, info = env.step(actions[-1])
        outputs.append([info[f"true_{signal.name}"] for signal in plant.tracked])
        tripped = bool(plant.trips(observation))
    return Response(np.array(setpoints), np.array(actions), np.array(outputs), tripped)


def error_after_trip(plant: Plant) -> float:
    """Each step that a trip cuts off counts as the setpoints' whole span, so a trip never pays."""
    return float(np.mean([np.ptp(signal.setpoints) / signal.tolerance for signal in plant.tracked]))
