"""Who is in a fleet: each minion's name and its own values."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lexci.config.schema import Config
from lexci.core.job import Parameter
from lexci.fleet.space import as_cell, point
from lexci.storage.delimited import as_csv

_PARAMETER = "parameters."


@dataclass(frozen=True)
class PlannedMinion:
    name: str
    source: str
    values: dict[str, Any]  # by dotted key

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The master puts these into its training jobs."""
        return {
            key.removeprefix(_PARAMETER): list(map(float, value)) if type(value) is list else value
            for key, value in self.values.items()
            if key.startswith(_PARAMETER)
        }

    @property
    def arguments(self) -> list[str]:
        """For lexci-minion."""
        own = {key: value for key, value in self.values.items() if not key.startswith(_PARAMETER)}
        changes = (f"--set={key}={json.dumps(v, ensure_ascii=False)}" for key, v in own.items())
        return ["--source", self.source, *changes]


def planned_minions(config: Config) -> list[PlannedMinion]:
    fleet, source = config.fleet, config.fleet.backend
    return [
        PlannedMinion(f"{source}-{n + 1}", source, point(fleet.randomize, config.seed, n))
        for n in range(fleet.minions)
    ]


def write_randomized(folder: Path, fleet: list[PlannedMinion]) -> None:
    """For people, and for joining with the episodes by minion."""
    if fleet and fleet[0].values:
        folder.mkdir(exist_ok=True)
        rows = ([minion.name, *map(as_cell, minion.values.values())] for minion in fleet)
        content = as_csv([["minion", *fleet[0].values], *rows], end="\r\n")
        (folder / "randomized.csv").write_bytes(content)
