"""Starts benchmarks.programs.peer, and reads what it has found."""

import json
from collections.abc import Iterable
from typing import Any

from benchmarks.harness.lab import Lab, Process
from benchmarks.harness.training import LONGEST_RUN_SECONDS, Curve, side_by_side


def last_line(process: Process) -> Any:
    process.finish(LONGEST_RUN_SECONDS)
    return json.loads(process.output.splitlines()[-1])


def sbx_sac(lab: Lab, task: str, seeds: Iterable[int], steps: int) -> list[Curve]:
    """SAC with its defaults, which are those of SB3."""

    def run(seed: int) -> Curve:
        points = last_line(lab.start("benchmarks.programs.peer", "sbx", "SAC", task, seed, steps))
        return [(count, score) for count, score in points]

    return side_by_side(run, seeds)
