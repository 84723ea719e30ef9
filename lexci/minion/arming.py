"""Hardware moves only when a person has said that it may."""

from collections.abc import Callable

from lexci.config.bench import IF_HARMLESS
from lexci.config.schema import Config
from lexci.config.signals import SignalHardware

Arm = Callable[[Config], bool]  # asks whether the hardware may move


def require_armed(config: Config, arm: Arm) -> None:
    if not arm(config):
        look = "--read-only makes lexci check show its signals, and needs no arming"
        raise config.error(
            "target",
            "is hardware and has not been armed; add --arm when the bench is ready to move, "
            f"or {IF_HARMLESS}" + f"; {look}" * isinstance(config.target.plant, SignalHardware),
        )
