"""What a camera's frames cost the master in memory and on disk, beside their own bytes.

A real minion sends episodes of 200 steps with 84 x 84 x 3 pixels of noise, a position and a goal.
The master stores 3-step transitions with priorities, and does not train. Its memory is the peak of
its resident set, less that of the same run with one step. Then it resumes, and reads all again.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import NEXT_TO_NONE, ROOT, Lab, Master

_FRAME_BYTES = 84 * 84 * 3
_EPISODE = 200
_BAR = 1.15


@dataclass(frozen=True)
class Size:
    steps: int = 100_000
    settings: Mapping[str, Any] = field(default_factory=dict)  # further ones, as for --set


SHORT = Size(steps=2000)


def measure(lab: Lab, size: Size) -> Result:
    factory = f"{ROOT / 'benchmarks/plants/cameras.py'}:Static"
    config = lab.config(
        target={"factory": factory, "simulator": True, "max_episode_steps": _EPISODE},
        postprocess={"n_step": 3},
        replay={"prioritized": True},
        exploration={"warmup_steps": 2 * size.steps},
        training={"updates_per_step": NEXT_TO_NONE, "given_batch_epochs": 0},
        validation=None,
    )
    empty = _peak(Master(lab, config, {**size.settings, "stop.steps": 1}))
    master = Master(lab, config, {**size.settings, "stop.steps": size.steps})
    filled = _peak(master)
    logged = (master.folder / "episodes/log.episodes").stat().st_size
    master.resume({"stop.steps": size.steps + 1})
    resumed, own = _peak(master), size.steps * _FRAME_BYTES
    rows = master.column("log.csv", "replay_size")[-1]
    figures = [
        Figure("transitions in replay memory", rows, at_least=size.steps),
        Figure("the master's memory, times the frames' bytes", (filled - empty) / own, None, _BAR),
        Figure("the same after a resume", (resumed - empty) / own, at_most=_BAR),
        Figure("the episode log, times the frames' bytes", logged / own, at_most=_BAR),
        Figure("the master's memory with one step, MB", empty / 1e6),
    ]
    return Result(figures, {"empty": empty, "filled": filled, "resumed": resumed, "log": logged})


def _peak(master: Master) -> int:
    """In bytes, by the time that it ends."""
    peak, status = 0, Path(f"/proc/{master.process.pid}/status")
    while master.process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text()):
            peak = 1024 * int(found[1])
        time.sleep(0.02)
    master.process.finish()
    return peak
