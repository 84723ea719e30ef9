"""A minion's memory, and its Pendulum steps a second from end to end.

A real minion runs the policy, spools, postprocesses and uploads to a real master, which stores each
episode durably and fills its replay memory but does not train. The rate is what that master takes
in, as the median of five stretches after a first one that is left out.

A simulator's minion is one process, and its memory is the kernel's peak resident set. Hardware adds
a control process, and whatever else Python starts for that. The total counts their anonymous
memory, and once the libraries that they share. It needs Linux.
"""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, start_minion
from benchmarks.plants import pendulums as plants

_STRETCHES = 5


@dataclass(frozen=True)
class Size:
    stretch_seconds: float = 4.0


SHORT = Size(stretch_seconds=0.5)


def measure(lab: Lab, size: Size) -> Result:
    rates, (simulator,) = _run(lab, size, hardware=False)
    hardware_rates, family = _run(lab, size, hardware=True)
    total = sum(each["RssAnon"] for each in family) + max(each["RssFile"] for each in family)
    figures = [
        Figure("simulator: steps a second", median(rates), at_least=10_000),
        Figure("simulator: peak MB", simulator["VmHWM"], at_most=100),
        Figure("hardware: steps a second", median(hardware_rates)),
        Figure("hardware: peak MB of the link process", family[0]["VmHWM"]),
        Figure("hardware: peak MB of the control process", max(p["VmHWM"] for p in family[1:])),
        Figure(f"hardware: MB of all {len(family)} processes together", total, at_most=100),
    ]
    details = {"rates": rates, "hardware_rates": hardware_rates, "hardware_processes": family}
    return Result(figures, details)


def _run(lab: Lab, size: Size, hardware: bool) -> tuple[list[float], list[dict[str, float]]]:
    target = plants.target(plants.Pendulum) if hardware else {"gymnasium": "Pendulum-v1"}
    config = lab.collecting_config(target)
    master = Master(lab, config)
    name = "hardware" if hardware else "simulator"
    minion = start_minion(lab, config, master.wait_for_address(), name, hardware)
    master.wait_for(lambda status: status.steps, "the first episode", minion)
    marks = []
    for _ in range(_STRETCHES + 1):
        time.sleep(size.stretch_seconds)
        marks.append((master.status().steps, time.perf_counter()))
    minion.require_alive()
    memory = [_megabytes(process.pid) for process in minion.family()]
    master.stop()
    minion.finish()
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)], memory


def _megabytes(pid: int) -> dict[str, float]:
    fields = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return {
        key: int(fields[key].split()[0]) * 1024 / 1e6 for key in ("VmHWM", "RssAnon", "RssFile")
    }
