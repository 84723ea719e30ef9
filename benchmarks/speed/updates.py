"""Updates a second on one core, beside SBX and SB3, and inside a real run.

An update is sampling, the gradient steps, Adam and the targets, on Pendulum's 3 observations and 1
action. lexci has its defaults, so unlike its peers it also scales the data, normalises the critics'
layers and clips gradients. All take turns in one process that is pinned to a core, with many
updates a call. A ratio is the median of the turns' ratios.

The real run is configs/pendulum_efficient.yaml under `stream` with no validation, where the learner
always has work. It takes turns with the bare learner, and is frozen while that is timed. With one
update a step, as in configs/pendulum.yaml, the learner is quicker than a minion and waits for it.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.peers import last_line
from benchmarks.harness.pictures import draw_rates
from benchmarks.programs.update_turns import pendulum_learner, rate
from lexci.config.loader import load_config

_BARS = {(64, "SBX"): 1.2, (64, "SB3"): 15, (256, "SBX"): 1.0}
_RUNS = {"pendulum_efficient": 0.8, "pendulum": None}  # with their bars


@dataclass(frozen=True)
class Size:
    widths: Sequence[int] = (64, 256)
    turns: int = 5
    seconds: float = 1.0
    picture: str = "docs/updates.png"


SHORT = Size(widths=(64,), turns=1, seconds=0.2, picture="benchmarks/out/updates.png")


def measure(lab: Lab, size: Size) -> Result:
    figures, rates = [], {}
    for width in size.widths:
        found = last_line(
            lab.start("benchmarks.programs.update_turns", width, size.turns, size.seconds)
        )
        rates[f"{width} \N{MULTIPLICATION SIGN} {width}, batch {width}"] = found
        for algorithm, turns in found.items():
            name = f"{algorithm}, {width}"
            figures += [Figure(f"{name}: {system}", median(turns[system])) for system in turns]
            for peer in ("SBX", "SB3"):
                ratio = _ratio(turns["lexci"], turns[peer])
                figures.append(Figure(f"{name}: times {peer}", ratio, _BARS.get((width, peer))))
    draw_rates(rates, ROOT / size.picture)
    details: dict[str, object] = {**rates}
    for config, bar in _RUNS.items():
        in_run, bare = details[config] = _in_run_and_bare(lab, size, config)
        figures += [
            Figure(f"{config}: bare", median(bare)),
            Figure(f"{config}: inside a real run", median(in_run)),
            Figure(f"{config}: ratio", _ratio(in_run, bare), at_least=bar),
        ]
    return Result(figures, details)


def _ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def _in_run_and_bare(lab: Lab, size: Size, config: str) -> tuple[list[float], list[float]]:
    loaded = load_config(config)
    settings = {**loaded.algorithm.model_dump(), "replay": loaded.replay.model_dump()}
    learner = pendulum_learner(loaded.algorithm.name.upper(), **settings)
    learner.train_on_replay_memory(1)  # loads the compiled code
    endless = {"training.schedule": "stream", "validation": None, "stop": {"steps": None}}
    master = Master(lab, config, endless)
    master.wait_for(lambda status: status.updates, "the first update")
    in_run, bare = [], []
    for _ in range(size.turns):
        before, began = master.status().updates, time.perf_counter()
        time.sleep(4 * size.seconds)
        in_run.append((master.status().updates - before) / (time.perf_counter() - began))
        family = master.process.family()
        for process in family:
            process.suspend()
        bare.append(rate(learner.train_on_replay_memory, learner.updates_at_a_time, size.seconds))
        for process in family:
            process.resume()
    master.stop()
    return in_run, bare
