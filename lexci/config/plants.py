"""The kinds of plant that `target.KIND` can name."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from lexci.config.section import Section
from lexci.core.errors import UsageError
from lexci.core.registry import Registry

PLANTS = Registry(
    "lexci.plants",
    fmu="lexci.targets.signals.fmu:KIND",
    can="lexci.targets.signals.can:KIND",
    xcp="lexci.targets.signals.xcp:KIND",
    modbus="lexci.targets.signals.modbus:KIND",
    opcua="lexci.targets.signals.opcua:KIND",
    signals="lexci.targets.signals.own:KIND",
    serial="lexci.targets.serial.target:KIND",
    model="lexci.models.target:KIND",
)


class PlantSection(Section):
    """The keys under `target.KIND`.

    A key or a property `address` says where the device is connected: for its lock, and in the
    prompt that arms it.
    """

    is_simulator: ClassVar[bool] = False
    # The keys that name files, which a minion on another machine needs.
    file_keys: ClassVar[tuple[str, ...]] = ()
    # Those that may change without making earlier validation scores incomparable.
    unscored_keys: ClassVar[tuple[str, ...]] = ("address",)


class PlantKind(NamedTuple):
    section: type[PlantSection]
    # Checks a Config against the plant, and returns the function that opens it as a target.
    # The master calls this too, so it touches no device.
    find: Callable[[Any], Callable[[], Any]]


def plant_kind(name: str) -> PlantKind:
    if not isinstance(kind := PLANTS[name], PlantKind):
        raise UsageError(f"{name} in lexci.plants must be a PlantKind, not {kind!r:.80}")
    return kind
