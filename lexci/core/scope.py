"""A running episode's signals, for people to look at. They are never stored or trained on."""

from dataclasses import dataclass, field
from typing import Literal

from lexci.core.arrays import Array
from lexci.core.episode import Cause, Kind

Role = Literal["observation", "reference", "action", "proposed", "reward", "info"]
ScopeState = Literal["live", "unsupported", "absent"]  # of a minion


@dataclass(frozen=True)
class Channel:
    """One sampled value. A reference has its observation's name, and a proposal its action's."""

    name: str
    role: Role
    unit: str = ""
    # In force at the minion: where an observation trips, or an action's bounds.
    low: float = float("-inf")
    high: float = float("inf")
    tolerance: float = 0.0  # of a reference


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """N rows of one episode. A row has an action and the observation after it."""

    episode_id: str
    kind: Kind
    policy_version: int
    channels: tuple[Channel, ...]
    steps: Array  # done, so 0 is the observation after the reset
    times: Array  # Unix seconds, by the minion's clock
    values: Array  # (N, channels); NaN where there is none
    interventions: Array  # Intervention flags
    period: float | None = None
    after_gap: bool = False  # samples before these were dropped
    ended: bool = False  # N may then be 0
    cause: Cause = ""
    detail: str = ""


@dataclass(frozen=True)
class ScopeReading:
    state: ScopeState
    cursor: str = ""  # for the next reading
    samples: list[Samples] = field(default_factory=list)
