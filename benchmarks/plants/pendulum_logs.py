"""Logs of a pendulum under a hand-made controller of varying quality, as a user's CSV file."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import gymnasium
import numpy as np

from lexci.app.importing import import_episodes

# An episode's quality is the share of its steps on which the controller acts. The rest are random.
MIXED = (0.0, 0.0, 0.5, 1.0)
_NOISE = 0.4  # N m, on the controller's torque
_FIRST_SEED = 10**6  # far from those of validation
_MAP = """
observations: [cos, sin, speed]
actions: {torque: [-2, 2]}
reward: reward
outcome_row: next
episode: episode
"""


def _torque(cos: float, sin: float, speed: float) -> float:
    """Pumps energy in until the pendulum is near the top, and then holds it there."""
    if cos > 0.85:
        return -10 * math.atan2(sin, cos) - 2 * speed
    lack = 15 * (1 - cos) - speed**2 / 2
    return math.copysign(1, speed) * lack


def record(
    folder: Path, episodes: int, qualities: Sequence[float], seed: int
) -> tuple[Path, list[float]]:
    """A dataset of 200 steps an episode, imported from CSV, and the episodes' returns."""
    env, rng, returns = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed), []
    folder.mkdir()
    with (folder / "log.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "cos", "sin", "speed", "torque", "reward"])
        for episode in range(episodes):
            observation, _ = env.reset(seed=_FIRST_SEED * (1 + seed) + episode)
            reward, truncated = 0.0, False
            returns.append(0.0)
            while not truncated:
                torque = rng.uniform(-2, 2)
                if rng.random() < qualities[episode % len(qualities)]:
                    torque = float(np.clip(_torque(*observation) + rng.normal(0, _NOISE), -2, 2))
                writer.writerow([episode, *observation, torque, reward])
                observation, outcome, _, truncated, _ = env.step(np.array([torque], np.float32))
                reward = float(outcome)
                returns[-1] += reward
            writer.writerow([episode, *observation, 0, reward])
    (folder / "map.yaml").write_text(_MAP)
    import_episodes([folder / "log.csv"], folder / "data", folder / "map.yaml")
    return folder / "data", returns
