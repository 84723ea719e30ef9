"""All that passes between the control side and the link side, besides jobs."""

from dataclasses import dataclass

from lexci.core.arrays import Array
from lexci.core.episode import Kind
from lexci.core.job import Activity, Assignment, ExportRequest, Upload, Wave
from lexci.core.spec import Spec
from lexci.minion.control.sampling import Sampling


@dataclass(frozen=True)
class Halt:
    """Truncate the episode at the next step, and drop the jobs that came before this message."""

    close: bool = False  # then close the target and end


@dataclass(frozen=True, eq=False)
class AskRewards:
    """HER's question for the target's `compute_reward`. It is answered between episodes."""

    achieved: Array
    goals: Array
    info: dict[str, Array]


Command = Assignment | Wave | Halt | AskRewards


@dataclass(frozen=True, eq=False)
class Opened:
    """The target is open and in its safe state."""

    spec: Spec
    max_episode_steps: int | None
    on_device: bool
    export: ExportRequest | None
    sampling: Sampling


@dataclass(frozen=True)
class Doing:
    activity: Activity


@dataclass(frozen=True)
class WantsJob:
    pass


@dataclass(frozen=True, eq=False)
class Journalled:
    """The newest steps of a running episode, in case it never gets to be Recorded."""

    upload: Upload


@dataclass(frozen=True)
class Labelled:
    """What the scope's rows show, from this one on. Each of them holds `first_row`."""

    first_row: int
    episode_id: str
    kind: Kind
    info_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Recorded:
    upload: Upload


@dataclass(frozen=True, eq=False)
class Rewards:
    rewards: Array | None = None
    ends: Array | None = None
    error: str = ""


@dataclass(frozen=True)
class Halted:
    pass


@dataclass(frozen=True)
class Fault:
    """Something failed. The control side ends after it."""

    message: str
    fatal: bool = False  # trying again is not safe
    usage: bool = False  # the config or the target's code is wrong


@dataclass(frozen=True)
class Closed:
    """The last message."""


Event = (
    Opened | Doing | WantsJob | Journalled | Labelled | Recorded | Rewards | Halted | Fault | Closed
)
