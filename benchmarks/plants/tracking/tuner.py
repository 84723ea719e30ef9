"""Finds the PID with the least error on the true plant, by differential evolution."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.plants.tracking.description import Gains, Plant, Tuning
from benchmarks.plants.tracking.measures import error_after_trip
from benchmarks.plants.tracking.pid import Pid
from benchmarks.plants.tracking.simulation import STEPS, Episode, Scenario, column
from lexci.core.arrays import Array

SEEDS = range(64)
# What is searched for each loop.
_LOOP_BOUNDS = [
    (-1.5, 1.5),  # log10 of kp, in action ranges for each span of the setpoints
    (0.5, 3.0),  # log10 of the integral time in steps
    (0.0, 10.0),  # the derivative time in steps
    (0.0, 2.0),  # the setpoint's weight
]
_DECOUPLING_BOUNDS = (-1.0, 2.0)
_POPULATION = 40  # for each loop


def tune(plant: Plant, seed: int = 0) -> Tuning:
    """Of the stored tuning, it uses only the signs and the number of coefficients."""
    bounds = _LOOP_BOUNDS * len(plant.tracked) + [_DECOUPLING_BOUNDS] * len(plant.pid.decoupling)
    population = _POPULATION * len(plant.tracked)
    scenario = Scenario.side_by_side(plant, SEEDS, population)
    low, high = np.transpose(bounds)
    random = np.random.default_rng(seed)
    best = differential_evolution(
        lambda points: errors(plant, _tuning(plant, points[:, None]), scenario),
        bounds,
        init=random.uniform(low, high, (population, len(bounds))),
        mutation=(0.4, 0.9),
        recombination=0.9,
        tol=1e-4,
        maxiter=200,
        seed=random,
        polish=False,
        vectorized=True,
        updating="deferred",
    )
    tuning = _tuning(plant, best.x)
    loops = tuple(Gains(*_rounded(list(vars(gains).values()))) for gains in tuning.loops)
    return Tuning(loops, _rounded(tuning.decoupling))


def errors(plant: Plant, tuning: Tuning, scenario: Scenario) -> Array:
    """The error that `measure` gives, for each copy of a scenario that runs side by side."""
    pid, episode = Pid(plant, tuning), Episode(plant, plant.process(), scenario, 1.0, 1.0)
    observation = episode.observe()
    tolerances = column([signal.tolerance for signal in plant.tracked], observation)
    total, tripped = np.zeros(observation.shape[1:]), np.zeros(observation.shape[1:], bool)
    after_trip = error_after_trip(plant)
    for _ in range(STEPS):
        episode.step(pid.act(observation))
        error = np.abs(episode.output - observation[-len(tolerances) :]) / tolerances
        total += np.where(tripped, after_trip, error.mean(axis=0))
        observation = episode.observe()
        tripped |= plant.trips(observation)
    return np.asarray(total.mean(axis=0) / STEPS)


def _tuning(plant: Plant, point: Array) -> Tuning:
    loops, values = [], iter(point)
    for signal, action, stored in zip(plant.tracked, plant.actions, plant.pid.loops, strict=True):
        log_kp, log_integral, derivative, weight = (next(values) for _ in _LOOP_BOUNDS)
        kp = np.sign(stored.kp) * 10**log_kp * (action.high - action.low) / np.ptp(signal.setpoints)
        ki, kd = kp / (10**log_integral * plant.dt), kp * derivative * plant.dt
        loops.append(Gains(kp, ki, kd, weight))
    return Tuning(tuple(loops), tuple(values))


def _rounded(values: Sequence[float]) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)
