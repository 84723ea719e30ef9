"""PPO beside SB3's on CartPole, on enough seeds to tell them apart. The method is that of `ppo`."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.learning import ppo


@dataclass(frozen=True)
class Size(ppo.Size):
    seeds: Sequence[int] = tuple(range(100, 130))
    steps: int = 12_000
    compared: Sequence[str] = ("cartpole",)
    alone: Sequence[str] = ()


SHORT = Size(seeds=(0,), steps=1000)
measure = ppo.measure
