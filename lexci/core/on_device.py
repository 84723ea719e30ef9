"""What passes between the minion and a target whose device runs the policy in its own loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lexci.core.arrays import Array
from lexci.core.job import Exploration, Parameter
from lexci.core.policy import Policy


@dataclass(frozen=True, eq=False, kw_only=True)
class Limits:
    """What a device must enforce in its own loop. Arrays are flat; infinity means no limit."""

    action_low: Array
    action_high: Array
    max_action_change: Array  # in one step
    observation_low: Array  # an observation outside these ends the episode at once
    observation_high: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class EpisodeRequest:
    """What `run_episode` is asked to do."""

    policy: Policy
    seed: int
    max_steps: int
    exploration: Exploration
    parameters: dict[str, Parameter]
    should_stop: Callable[[], bool]  # when it turns true, return what has been recorded
    # The policy with noise and action limits, one call a step, for a loop that is run in Python.
    act: Callable[[Any], Array]
    export: bytes | None = None  # the policy in the format of target.export
    # Those that lexci makes: a row for each step, with a value for each such tracked signal.
    references: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording:
    """What `run_episode` returns: T steps in physical units, as lists or arrays."""

    observations: Any  # T + 1
    actions: Any  # as applied
    rewards: Any
    terminated: bool = False  # by the task's own end; a time limit is not one
    proposed_actions: Any = None  # before the limits; not needed where `act` gave the actions
    interventions: Any = None  # with them: 1 for a clipped action, plus 2 for a rate-limited one
    log_likelihoods: Any = None  # of them, under the noise; NaN for a step without any
    # With them, for task.track under held noise: the actions as they would be without it.
    remembered_actions: Any = None
    timestamps: Any = None  # Unix seconds
    aux: dict[str, Any] = field(default_factory=dict)  # a row for each step
    fault: str = ""  # why the device cut the episode short, if it failed
