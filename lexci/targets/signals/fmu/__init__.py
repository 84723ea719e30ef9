"""A model for co-simulation, by FMI 2 or 3, as a target."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.config.signals import Fmu
from lexci.targets.signals.fmu.description import ModelDescription
from lexci.targets.signals.fmu.simulation import Simulation
from lexci.targets.signals.quantity import Values
from lexci.targets.signals.selection import Selection
from lexci.targets.signals.target import Action, SignalTarget

_ROUNDING = 1e-6  # of a step


def find(config: Config) -> Callable[[], "FmuTarget"]:
    section = config.target.fmu
    assert section is not None
    with config.blaming("target.fmu.file"):
        model = ModelDescription(Path(section.file))
    if not (step_size := section.step_size or model.step_size):
        raise config.error("target.fmu.step_size", "is missing, and the model states none; add it")
    selection = Selection(config, model.readable, model.input, model.start)
    stop_time = _stop_time(model, step_size, config.target.max_episode_steps)
    return partial(FmuTarget, selection, model, step_size, stop_time)


def _stop_time(model: ModelDescription, step_size: float, steps: int | None) -> float:
    """One that no episode passes, since FMI lets a model fail there."""
    if steps is None:
        return math.inf
    # A spare step covers the rounding in a model's sum of its steps. Whole seconds need none, and
    # some models of buildings accept only whole days.
    steps += not float(step_size).is_integer()
    end = model.start_time + steps * step_size
    return max(end, model.stop_time) if model.stop_time < math.inf else end


class FmuTarget(SignalTarget):
    def __init__(
        self, selection: Selection, model: ModelDescription, step_size: float, stop_time: float
    ) -> None:
        super().__init__(selection)
        self.dt = step_size
        self._model = model
        self._steps = 0
        self._simulation = Simulation(model, list(selection.read), stop_time)

    def start_plant(self, start: Values) -> Values:
        self._steps = 0
        self._simulation.start(start)
        return self._simulation.read()

    def step_plant(self, action: Action) -> tuple[Values, bool, bool]:
        time = self._model.start_time + self._steps * self.dt
        self._steps += 1
        self._simulation.write(self.named(action))
        has_ended = self._simulation.advance(time, self.dt)
        # Some tools build their stop time into the model. That is a time limit, not the task's end.
        stop_time = self._simulation.stop_time
        is_late = time + 1.5 * self.dt > min(self._model.stop_time, stop_time)
        is_last = time + (2 - _ROUNDING) * self.dt > stop_time
        truncated = is_late if has_ended else is_last
        return self._simulation.read(), has_ended and not is_late, truncated

    def close(self) -> None:
        self._simulation.close()


KIND = PlantKind(Fmu, find)
