"""What `lexci check --read-only` finds: a plant's live signals, while nothing is written to it."""

from collections.abc import Iterator
from statistics import median

from lexci.config.schema import Config
from lexci.core.errors import DataError, describe
from lexci.minion.latch import Device
from lexci.targets.opening import find_opener, target_key
from lexci.targets.signals.hardware import SignalPlant
from lexci.targets.signals.survey import Sighting, Survey, survey


def read_live(config: Config, reads: int) -> Survey:
    """A latched bench may be read. One that another lexci drives may not: it might disturb it."""
    key = target_key(config)
    if not isinstance(plant := find_opener(config), SignalPlant):
        raise config.error(
            key, "cannot be read without being driven; --read-only is for a bench of named signals"
        )
    with Device(config).locked(0):
        try:
            return survey(plant, reads)
        except DataError as error:
            raise config.error(key, f"could not be opened: {describe(error)}") from None


def rows(found: Survey) -> list[list[str]]:
    """A table with its heading, and without its empty columns."""
    heading = ["signal", "unit", "lexci", "value", "round trip", "comes every"]
    table = [heading, *map(_row, found.sightings)]
    kept = [i for i in range(len(heading)) if i < 4 or any(row[i] for row in table[1:])]
    return [[row[i] for i in kept] for row in table]


def remarks(config: Config, found: Survey) -> Iterator[str]:
    if not (seconds := found.read_seconds):
        return
    typical, period = median(seconds), config.realtime.period
    yield f"a step's read takes {_ms(typical)}, and took {_ms(max(seconds))} at most"
    if period is None:
        yield "warning: steps will come as fast as the plant answers; set realtime.period"
    elif 2 * typical > period:
        yield f"warning: a read and a write may not fit into realtime.period, {_ms(period)}"


def problems(found: Survey) -> list[str]:
    """Each would be a fault in a run, or hides a signal."""
    all_found = [found.problem, *(sighting.problem for sighting in found.sightings)]
    return list(dict.fromkeys(filter(None, all_found)))


def _row(sighting: Sighting) -> list[str]:
    quantity, value, arrivals = sighting.quantity, sighting.value, sighting.arrivals
    names = [name for name, meaning in quantity.choices.items() if meaning == value]
    return [
        quantity.name,
        quantity.unit,
        "writes" if sighting.is_sent else "reads",
        "-" if value is None else f"{names[0]} ({value:.7g})" if names else f"{value:.7g}",
        _ms(median(sighting.round_trips)) if sighting.round_trips else "",
        _ms((arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)) if len(arrivals) > 1 else "",
    ]


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.2f} ms"
