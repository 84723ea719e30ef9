"""Steps on the firmware until the pendulum validates at -200, with and without a start on an FMU.

The FMU is the shipped pendulum, made wrong through its parameters, as a model is. The firmware's
rod has 1 kg and 1 m. On the light model the motor is 2.1 times as effective, on the heavy one 0.56
times. A run of a fixed length on a model is the `init_from` of two runs of configs/firmware.yaml:
as the run folder, which brings its critics, and as its best policy alone.

The figure is the firmware's training steps at its first validation round of -200 or better, random
warm-up included. A round of 20 episodes comes every 200 steps, and for a warm start also before the
first; its steps are not counted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import ROOT, Lab, Master
from benchmarks.harness.training import LONGEST_RUN_SECONDS, curve, median_steps, steps_to
from minion_stubs.firmware import emulate

_GOAL = -200
_MODELS = {"light": {"mass": 0.75, "length": 0.8}, "heavy": {"mass": 1.25, "length": 1.2}}


@dataclass(frozen=True)
class Size:
    seeds: Sequence[int] = tuple(range(10, 15))
    model_steps: int = 6000
    steps: int = 10_000


SHORT = Size(seeds=(0,), model_steps=400, steps=200)


def measure(lab: Lab, size: Size) -> Result:
    if missing := emulate.missing_tools():
        raise RuntimeError(f"{', '.join(missing)} not found; install {emulate.PACKAGES}")
    firmware = emulate.build(lab.new_path("firmware"))
    starts: dict[str, list[Path | None]] = {"scratch": [None] * len(size.seeds)}
    for name, parameters in _MODELS.items():
        folders = [_on_model(lab, size, seed, parameters).folder for seed in size.seeds]
        starts[f"the {name} model's run"] = [*folders]
        starts[f"the {name} model's policy"] = [path / "policies/best.lexci" for path in folders]
    figures, details = [], {}
    for name, paths in starts.items():
        runs = [
            _on_firmware(lab, size, firmware, seed, path)
            for seed, path in zip(size.seeds, paths, strict=True)
        ]
        steps = [steps_to(run, "return_mean", _GOAL) for run in runs]
        curves = [curve(run, "return_mean") for run in runs]
        figures += [
            Figure(f"from {name}: median steps", median_steps(steps)),
            Figure(f"from {name}: seeds that reach it", sum(n is not None for n in steps)),
        ]
        if any(paths):
            first = median(points[0][1] for points in curves)
            figures.append(Figure(f"from {name}: median return at first", first))
        details[name] = {"steps": steps, "curves": curves}
    return Result(figures, details)


def _on_firmware(lab: Lab, size: Size, firmware: Path, seed: int, start: Path | None) -> Master:
    with emulate.emulated(firmware) as port:
        settings = {
            "seed": seed,
            "init_from": start and str(start),
            "target.serial.port": port,
            "validation.every_steps": 200,
            "stop.steps": size.steps,
        }
        return _finished(Master(lab, "firmware", settings))


def _on_model(lab: Lab, size: Size, seed: int, parameters: dict[str, float]) -> Master:
    settings = {
        "seed": seed,
        "parameters": parameters,
        "stop": {"steps": size.model_steps},
        "validation.every_steps": min(1000, size.model_steps),
    }
    return _finished(Master(lab, ROOT / "minion_stubs/fmu/experiment.yaml", settings))


def _finished(master: Master) -> Master:
    master.process.finish(LONGEST_RUN_SECONDS)
    return master
