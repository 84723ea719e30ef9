"""A snapshot of a run, for the live view and `lexci status`."""

from dataclasses import dataclass, field

LIVE = ("running", "paused", "stopping")
STOP_REASONS = {
    "steps": "the budget of steps is used",
    "updates": "the budget of updates is used",
    "cycles": "the budget of cycles is used",
    "seconds": "the time is up",
    "bench_hours": "the bench hours are used",
    "validation_return": "the validation return is reached",
    "validation_success_rate": "the success rate is reached",
    "operator": "the operator said stop",
    "interrupt": "it can be resumed",
}


@dataclass
class MinionStatus:
    name: str
    hardware: bool = False
    activity: str = "waiting"  # an Activity, or "gone"
    reason: str = ""  # why it waits
    episodes: int = 0
    steps: int = 0
    last_return: float | None = None
    policy_version: int = 0
    spooled: int = 0
    kept_aside: int = 0
    errors: int = 0
    last_error: str = ""
    missed_ticks: int = 0
    lateness_p99: float | None = None  # seconds, over its last episode
    source: str = ""
    latch: str = ""  # why its bench is latched, and what to do
    paused: bool = False  # by its name; its episode may still be running
    has_scope: bool = False
    last_error_time: float | None = None  # Unix seconds


@dataclass
class PolicyStatus:
    """One of several policies. Its return is the sum of its agents'."""

    name: str
    agents: list[str]
    algorithm: str  # or "frozen"
    updates: int = 0
    training_return: float | None = None  # in the last cycle
    validation_return: float | None = None  # in the last round
    best_validation_return: float | None = None  # in the round that was best for all together


@dataclass
class CurvePoint:
    steps: int
    value: float


@dataclass
class RunStatus:
    run_dir: str = ""
    address: str = ""
    status: str = "running"  # running, paused, stopping, finished, stopped, interrupted or failed
    doing: str = ""
    steps: int = 0
    episodes: int = 0
    cycles: int = 0
    updates: int = 0
    wall_seconds: float = 0.0
    fraction_done: float | None = None  # of the nearest budget
    seconds_left: float | None = None
    best_validation_return: float | None = None
    validation_success_rate: float | None = None
    bench_hours: dict[str, float] = field(default_factory=dict)
    training_curve: list[CurvePoint] = field(default_factory=list)
    validation_curve: list[CurvePoint] = field(default_factory=list)
    gate: str = ""  # what it is doing and has done; empty without one
    model_error: float | None = None  # of a learner that judges its policies by that model
    objection: str = ""  # why its newest policy is kept off the bench
    baseline_return: float | None = None
    minions: list[MinionStatus] = field(default_factory=list)
    run_id: str = ""
    policies: list[PolicyStatus] = field(default_factory=list)  # empty where there is only one
