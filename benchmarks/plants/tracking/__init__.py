"""Six control loops, a tuned PID for each, and the measures that compare a controller with it.

`python -m benchmarks.plants.tracking --tune` reproduces the stored gains.
"""

from benchmarks.plants.tracking.cstr import CSTR
from benchmarks.plants.tracking.description import Env, Plant
from benchmarks.plants.tracking.drum import DRUM
from benchmarks.plants.tracking.four_tank import FOUR_TANK
from benchmarks.plants.tracking.levitation import LEVITATION
from benchmarks.plants.tracking.measures import VARIATIONS, Measures, measure
from benchmarks.plants.tracking.motor import MOTOR
from benchmarks.plants.tracking.pid import Pid
from benchmarks.plants.tracking.valve import VALVE

__all__ = ["PLANTS", "VARIATIONS", "Measures", "Pid", "Plant", "make", "measure"]

PLANTS = {plant.name: plant for plant in (VALVE, MOTOR, CSTR, FOUR_TANK, LEVITATION, DRUM)}


def make(plant: str, gain: float = 1.0, delay: float = 1.0) -> Env:
    """Opens a plant by its name, for a config's `target.factory`."""
    if plant not in PLANTS:
        raise ValueError(f"no plant {plant}; there are {', '.join(PLANTS)}")
    return PLANTS[plant].make(gain, delay)
