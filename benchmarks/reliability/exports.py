"""How far each export is from its policy, on the pendulum and on the oven's awkward units.

Each shipped config is trained as it is, and its best policy exported as `lexci export` does. An
error is a fraction of the action's range, on recorded steps that calibration did not see. The
largest is the worst of all seeds and runtimes, and the mean is over the seeds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.training import train
from lexci.app.exporting import export_policy
from lexci.export.formats import find_format
from lexci.export.verification import TOLERANCE

_FORMATS = ("blob", "onnx", "tflite", "tflite_int8", "table")  # c holds the blob


@dataclass(frozen=True)
class Size:
    configs: Sequence[str] = ("pendulum", "oven")
    seeds: Sequence[int] = tuple(range(10, 15))


SHORT = Size(configs=("pendulum",), seeds=(0,))


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for config in size.configs:
        runs = train(lab, config, [{"seed": seed} for seed in size.seeds])
        for name in _FORMATS:
            exports = [export_policy(run.folder, name, lab.new_path(name)) for run in runs]
            largest = [max(check.largest for check in done.checks) for done in exports]
            means = [max(check.mean for check in done.checks) for done in exports]
            label, bar = f"{config} as {name}", TOLERANCE if find_format(name).exact else None
            figures += [
                Figure(f"{label}: bytes", max(len(done.content) for done in exports)),
                Figure(f"{label}: largest error", max(largest), at_most=bar),
                Figure(f"{label}: mean error", fmean(means)),
            ]
            details[label] = {"largest": largest, "mean": means}
    return Result(figures, details)
