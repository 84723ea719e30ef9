"""Minions on Ray, as the master sees them: one driver, which keeps them in place."""

import importlib.util
import logging
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.errors import LexciError
from lexci.core.installing import FULL_INSTALL
from lexci.fleet.driver import Driver
from lexci.fleet.shipping import files_to_ship

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 60.0  # of Ray itself, which may first have to finish starting


def require_ray(config: Config, key: str) -> None:
    if importlib.util.find_spec("ray") is None:
        raise config.error(key, f"needs Ray; {FULL_INSTALL}")


def check_ray_fleet(config: Config) -> None:
    require_ray(config, "fleet.backend")
    files_to_ship(config, Path.cwd())


class RayFleet:
    """It reads the config and the run's join file, and stops when this process ends."""

    def __init__(self, run: Path, config_file: Path, run_id: str) -> None:
        arguments = [str(run), str(config_file), run_id]
        self._driver = Driver("lexci.fleet.placing", arguments, run / "minions/ray.log")
        self._failure: LexciError | None = None

    def check(self, others_connected: bool) -> None:
        """Raise if the last minion on Ray has failed and nobody else is there to work."""
        if self._failure is None and self._driver.poll():
            self._failure = self._driver.failure()
            if others_connected:
                log.warning("the minions on Ray have ended: %s", self._failure)
        if self._failure and not others_connected:
            raise self._failure

    def close(self, patience: float) -> None:
        self._driver.stop(patience + _SHUTDOWN_SECONDS)
