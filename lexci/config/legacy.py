"""The section for a lab that comes from LExCI 2. What follows from it is in lexci.legacy."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lexci.config.section import Conflict, HostPort, PerAction, Seconds, Section, Storable, Whole
from lexci.core import limits
from lexci.core.address import Address
from lexci.core.errors import UsageError
from lexci.core.shell import command_line
from lexci.core.spec import UNBOUNDED


class Legacy(Section):
    """With `listen`, [LExCI 2's minions](from-lexci2.md#its-minions) join this run. It then needs
    no `target`, and without one `fleet.minions` is 0."""

    listen: HostPort | None = None
    """HOST:PORT on which to serve LExCI 2's protocol; null: nowhere. Off loopback it needs
    `--insecure`."""
    observation_size: Annotated[int, Field(ge=1, le=16384), Whole] | None = None
    """The number of values in an observation. `listen` needs it."""
    action_size: Annotated[int, Field(ge=1, le=limits.ACTION_VALUES), Whole] | None = None
    """The number of values in an action or, with `discrete`, of choices. `listen` needs it."""
    discrete: bool = False
    """An action is one choice, counted from 0."""
    observation_low: PerAction | None = None
    """The physical values that the minion normalises to -1: one for all, or one for each. Null:
    observations are stored as they come."""
    observation_high: PerAction | None = None
    """Those that it normalises to 1."""
    action_low: PerAction | None = None
    """The physical action for a tanh of -1. Null: actions are stored between -1 and 1."""
    action_high: PerAction | None = None
    """That for a tanh of 1."""
    nn_size: Annotated[int, Field(ge=1, le=2**24), Whole] = 65536
    """The minion's room for a policy, in bytes. Each is padded to this, and a run whose policies
    are larger is refused."""
    minion_params: dict[str, Storable] = {}
    """Sent with each command, together with `parameters`."""
    job_timeout_seconds: Seconds = 3600.0
    """A minion that takes longer over a command is dropped, and another gets its job."""
    csv_files: Literal["validation", "all"] | None = None
    """Also write [LExCI 2's files](from-lexci2.md#its-logs) into the run's `lexci2/`: `log.csv`,
    and the validation episodes or all. Null: none."""

    @property
    def exposed(self) -> bool:
        """Other machines reach the gateway, which then needs `--insecure`."""
        return self.listen is not None and not Address.parse(self.listen).is_loopback

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.listen is None:
            self.refuse_changed("minion_params job_timeout_seconds", "without legacy.listen")
        for key in ("observation_size", "action_size"):
            if self.listen is not None and getattr(self, key) is None:
                raise Conflict(key, "is missing, and a LExCI 2 minion does not tell it; add it")
        if self.discrete:
            self.refuse_changed("action_low action_high", "with discrete actions")
            if self.action_size == 1:
                raise Conflict("action_size", "counts the choices, so it must be at least 2")
        self._check_bounds("observation", "observation_size")
        self._check_bounds("action", "action_size")
        return self

    def _check_bounds(self, signal: str, size_key: str) -> None:
        keys, size = (f"{signal}_low", f"{signal}_high"), getattr(self, size_key)
        low, high = (getattr(self, key) for key in keys)
        if low is None and high is None:
            return
        if low is None or high is None:
            raise Conflict(keys[low is None], f"needs legacy.{keys[low is not None]} as well")
        if size is None:
            raise Conflict(keys[0], f"needs legacy.{size_key} as well")
        for key, values in zip(keys, (low, high), strict=True):
            if len(values) not in (1, size):
                raise Conflict(key, f"has {len(values)} values, and legacy.{size_key} is {size}")
            if max(map(abs, values)) >= UNBOUNDED:
                raise Conflict(key, f"must be within ±{UNBOUNDED:g}")
        if any(low[i % len(low)] >= high[i % len(high)] for i in range(size)):
            raise Conflict(keys[0], f"must be below legacy.{keys[1]}")


def refuse_their_config(stated: dict[str, Any], path: Path) -> None:
    if "master_config" in stated:
        command = command_line(["lexci", "convert", str(path), "--out", "experiment.yaml"])
        raise UsageError(f"{path} is a config of LExCI 2; turn it into ours: {command}")
