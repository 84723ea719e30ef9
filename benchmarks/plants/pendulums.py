"""Pendulums that may stand in for hardware. A minion loads this file as it would a user's."""

import json
import os
import secrets
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

EPISODE_STEPS = 200
TOKEN = "token"


class Pendulum(PendulumEnv):
    def safe_state(self) -> None:
        pass


class Entry(NamedTuple):
    """A line of a ledger: an episode whose last step the target has taken."""

    token: int
    fingerprint: int
    process: int  # that ran the target
    time: float  # of the system's monotonic clock


class LedgerPendulum(Pendulum):
    """Keeps its own count. Each step's info has a token that is unique to the episode.

    An episode enters the ledger just before its last `step` returns, so before lexci can know
    that it is over.
    """

    def __init__(self, ledger: str, step_seconds: float) -> None:
        super().__init__()
        self._ledger = Path(ledger)
        self._step_seconds = step_seconds

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._token = secrets.randbits(52)  # exact as a float64
        self._rewards: list[float] = []
        return super().reset(seed=seed, options=options)

    def step(self, u: Any) -> Any:
        time.sleep(self._step_seconds)
        observation, reward, *_ = super().step(u)  # type: ignore[no-untyped-call]
        self._rewards.append(float(reward))
        if finished := len(self._rewards) == EPISODE_STEPS:
            entry = Entry(self._token, fingerprint(self._rewards), os.getpid(), time.monotonic())
            with self._ledger.open("ab", buffering=0) as file:  # one write, which no kill tears
                file.write(json.dumps(entry).encode() + b"\n")
        return observation, reward, False, finished, {TOKEN: self._token}


def fingerprint(rewards: Sequence[float]) -> int:
    return zlib.crc32(np.array(rewards, np.float64).tobytes())


def read_ledger(path: Path) -> list[Entry]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [Entry(*json.loads(line)) for line in lines]


def target(plant: type[Pendulum], steps: int = EPISODE_STEPS, **kwargs: Any) -> dict[str, Any]:
    """A config's `target` section. A minion's --set turns it into hardware."""
    factory = f"{Path(__file__).resolve()}:{plant.__name__}"
    return {"factory": factory, "kwargs": kwargs, "simulator": True, "max_episode_steps": steps}


class SleepingPendulum(Pendulum):
    """A simulator whose steps take their time elsewhere, such as in another program."""

    def __init__(self, step_seconds: float) -> None:
        super().__init__()
        self._step_seconds = step_seconds

    def step(self, u: Any) -> Any:
        time.sleep(self._step_seconds)
        return super().step(u)  # type: ignore[no-untyped-call]
