"""What a full prioritised replay memory costs, in bytes and in time.

The rows are Pendulum's. The bytes are all that tracemalloc sees allocated once the memory is full,
less the stored columns. The time is one draw of 256 rows, with their columns and importance
weights, and the update of their priorities: the median of five means.
"""

import timeit
import tracemalloc
from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from lexci.data.replay.memory import PrioritizedMemory

_SHAPES = {
    **dict.fromkeys(("inputs", "next_inputs"), (3,)),
    **dict.fromkeys(("rewards", "discounts", "weights"), ()),
    "actions": (1,),
}
_EPISODE = 200
_DRAW = 256


@dataclass(frozen=True)
class Size:
    rows: int = 1_000_000
    draws: int = 2000


SHORT = Size(rows=20_000, draws=100)


def measure(lab: Lab, size: Size) -> Result:
    rng = np.random.default_rng(0)
    episode = {name: rng.random((_EPISODE, *shape), np.float32) for name, shape in _SHAPES.items()}
    layout = {name: (shape, np.float32) for name, shape in _SHAPES.items()}
    stored = sum(column.nbytes for column in episode.values()) / _EPISODE

    tracemalloc.start()
    memory = PrioritizedMemory(size.rows, layout, alpha=0.6)
    while len(memory) < size.rows:
        memory.add(episode, rng.exponential(size=_EPISODE))
    beyond = tracemalloc.get_traced_memory()[0] / size.rows - stored
    tracemalloc.stop()

    errors = rng.exponential(size=_DRAW)

    def draw() -> None:
        memory.update_priorities(memory.sample(rng.random(_DRAW), beta=0.4).serials, errors)

    times = [1e6 * total / size.draws for total in timeit.repeat(draw, repeat=5, number=size.draws)]
    figures = [
        Figure("bytes a row in the stored columns", stored),
        Figure("bytes a row beyond them", beyond, at_most=32),
        Figure(f"µs to sample {_DRAW} and update their priorities", median(times), at_most=400),
    ]
    return Result(figures, {"microseconds": times})
