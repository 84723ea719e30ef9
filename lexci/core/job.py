"""What master and minion tell each other, free of any transport."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.episode import Episode, Kind
from lexci.core.pid import PidLoop
from lexci.core.policy import Policy
from lexci.core.spec import Spec

Parameter = bool | int | float | str | list[float]
NoiseKind = Literal["gaussian", "ornstein_uhlenbeck", "held", "parameter", "policy", "none"]
Strategy = Literal["final", "future", "episode", "random"]
ExportFormat = Literal["blob", "onnx", "tflite", "tflite_int8", "table"]
Activity = Literal["running", "resetting", "waiting", "faulted"]

REDRAW_CHANCE = 0.25  # of each value of held noise, in each step


class JobKey(NamedTuple):
    """Names a job within a run. A validation job's `cycle` is the policy version under test."""

    kind: Kind
    cycle: int
    slot: int


@dataclass(frozen=True)
class Exploration:
    kind: NoiseKind = "none"
    sigma: float = 0.0  # standard deviation, as a fraction of half the action range
    theta: float = 0.15  # Ornstein-Uhlenbeck: the share of the noise that is forgotten each step
    random_steps: int = 0  # the job's first steps draw uniform actions instead
    weight_sigma: float = 0.0  # of parameter noise, where sigma is the distance to aim for
    # Held noise goes linearly from `first_sigma` to `sigma` in the job's first `ramp_steps`.
    first_sigma: float = 0.0
    ramp_steps: int = 0
    correlation: float = 0.0  # of a policy's own noise, from one step to the next
    min_sigma: float = 0.0  # of a policy's own noise, before the tanh

    def held_sigma(self, step: int) -> float:
        """At this step of the job."""
        if self.kind != "held" or step < self.random_steps:
            return 0.0
        if step >= self.ramp_steps:
            return self.sigma
        return self.first_sigma + (self.sigma - self.first_sigma) * step / self.ramp_steps

    @property
    def added_sigma(self) -> float:
        """Of the noise that is added to the policy's action, and that it remembers."""
        return self.sigma if self.kind in ("gaussian", "ornstein_uhlenbeck") else 0.0

    @property
    def random_chance(self) -> float:
        """That a discrete value is any allowed choice in a step, whatever the policy says."""
        return min(1.0, self.min_sigma / 5 if self.kind == "policy" else self.added_sigma)

    @property
    def persistence(self) -> float:
        """The share of that noise, or of the policy's own, which stays for the next step."""
        if self.kind == "policy":
            return self.correlation
        return 1 - self.theta if self.kind == "ornstein_uhlenbeck" else 0.0

    @property
    def has_likelihood(self) -> bool:
        return self.kind == "policy" or self.added_sigma > 0 or self.random_steps > 0


@dataclass(frozen=True)
class Baseline:
    """What acts: the job's policy, the controller in the minion's own config, or these PIDs."""

    kind: Literal["policy", "controller", "pid"]
    loops: tuple[PidLoop, ...] = ()


@dataclass(frozen=True, eq=False)
class Relabelling:
    strategy: Strategy
    copies: int
    goal_pool: Array | None = None  # goals achieved earlier in the run, for the random strategy
    one_goal: bool = False  # for a whole copy of the episode, so that it can be read in order


@dataclass(frozen=True, eq=False)
class Job:
    """One episode to run, or one fragment of it, and how to postprocess it."""

    key: JobKey
    seed: int  # of the reset, the noise and the relabelling
    policy_version: int = 0
    max_steps: int | None = None  # of this job; the episode is truncated there
    max_episode_steps: int | None = None  # can shorten the target's own limit, never lengthen it
    fragment_steps: int | None = None
    exploration: Exploration = Exploration()
    parameters: dict[str, Parameter] = field(default_factory=dict)
    gamma: float = 0.99
    n_step: int = 1
    relabelling: Relabelling | None = None
    worst_reward: float = 0.0  # of the run so far; sizes the default penalty of a trip
    member: int | None = None  # of an ensemble, whose policy this is
    baseline: Baseline | None = None  # set where no learned policy acts, but the one to beat
    frames_once: bool = False  # the master reads an upload that does not repeat its frames
    agents: dict[str, "Job"] = field(default_factory=dict)  # of a joint spec, those that learn

    def of_agent(self, agent: str) -> "Job":
        """With a seed that follows from both. An agent that does not learn gets no noise."""
        if (own := self.agents.get(agent)) is None:
            return Job(self.key, self.seed, self.policy_version)
        (seed,) = np.random.SeedSequence([self.seed, own.seed]).generate_state(1).tolist()
        return replace(own, seed=seed)


@dataclass(frozen=True)
class ExportRequest:
    """The form in which a device takes each policy."""

    format: str  # an ExportFormat
    max_bytes: int | None = None
    points: int | None = None  # on each axis of a table
    without_recurrent: bool = False  # its C runtime was compiled without LEXCI_RECURRENT


@dataclass(frozen=True, eq=False)
class Assignment:
    job: Job
    policy: Policy
    export: bytes | None = None  # the same policy, for a minion with an ExportRequest
    share: int | None = None  # its part of the cycle's steps, for a minion that fills one


@dataclass(frozen=True, eq=False)
class Wave:
    """Jobs for a vector minion to run side by side, at most one for each of its copies."""

    assignments: tuple[Assignment, ...]


def assignments_in(work: Assignment | Wave) -> tuple[Assignment, ...]:
    return work.assignments if isinstance(work, Wave) else (work,)


@dataclass(frozen=True)
class Finish:
    """End any episode at the next step, upload what is left and leave."""

    reason: str
    resumable: bool = False  # the master may come back: wait for it


@dataclass(frozen=True, eq=False)
class AgentResult:
    """What one agent of a joint episode has of its own, besides its columns there."""

    penalty: float | None = None  # a trip's, by its own rewards; None: the episode's
    noise_distance: float | None = None
    batch: Batch | None = None


@dataclass(frozen=True, eq=False)
class Upload:
    episode: Episode
    job: Job
    completes_job: bool = True
    hardware: bool = False
    batch: Batch | None = None
    noise_distance: float | None = None  # under parameter noise: of noisy from clean actions
    agents: dict[str, AgentResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The job says it, so no kind of minion needs to know about ensembles.
        if self.job.member is not None and self.episode.members is None:
            members = np.full(self.episode.rewards.shape, self.job.member, np.int8)
            object.__setattr__(self, "episode", replace(self.episode, members=members))


@dataclass(frozen=True, eq=False)
class Hello:
    """How a minion introduces itself."""

    name: str
    identity: str  # stays the same across restarts, so that it may replace its own dead session
    spec: Spec
    hardware: bool = False
    own_config: bool = True
    custom_steps: int = 0
    max_episode_steps: int | None = None
    # The parameters that it permits, with their ranges; None permits any.
    parameters: dict[str, tuple[float, float]] | None = None
    export: ExportRequest | None = None
    copies: int = 1  # of a simulator, that it steps together
    source: str = ""  # a tag that minions of one sort share
    process: str = ""  # random for each start
    target_checksum: str = ""  # changes with whatever in its own config changes a score
    has_task: bool = False  # its rewards are those of a `task` section
    task_checksum: str = ""  # of that section
    baselines: tuple[str, ...] = ()  # the kinds that it can run, besides a policy
    has_scope: bool = False  # it sends samples while somebody watches
    features: tuple[str, ...] = ()  # what it can do beyond the first release; see minion.proto

    @property
    def tag(self) -> str:
        return self.source or ("hardware" if self.hardware else "simulator")


@dataclass(frozen=True)
class Report:
    """A minion's heartbeat."""

    activity: Activity = "waiting"
    reason: str = ""  # why it waits, where that is the minion's own doing
    seconds: dict[str, float] = field(default_factory=dict)  # by activity, since the last report
    spooled: int = 0
    kept_aside: int = 0
    errors: tuple[str, ...] = ()  # since the last report
    latch: str = ""  # why its bench is latched, and what to do


def forbidden_parameter(
    parameters: dict[str, Parameter], permitted: dict[str, tuple[float, float]] | None
) -> str | None:
    """Why a bench does not take these parameters, or None if it does."""
    if permitted is None:
        return None
    for name, value in parameters.items():
        if name not in permitted:
            return f"the bench does not list the parameter {name} under safety.parameters"
        low, high = permitted[name]
        values = value if isinstance(value, list) else [value]
        if any(isinstance(v, str) or not low <= v <= high for v in values):
            return f"the parameter {name} is {value}; the bench permits {low:g} to {high:g}"
    return None
