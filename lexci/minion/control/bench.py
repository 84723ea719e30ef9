"""An open target, with all that its config puts around it."""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lexci.config.compatibility import ON_DEVICE
from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.errors import LexciError, describe
from lexci.core.job import Assignment, Job
from lexci.core.joint import JointSpec
from lexci.core.stop_signals import stop_signals_held
from lexci.core.user_code import resolve
from lexci.minion.control.guard import Ending, Guard
from lexci.minion.control.joint_guard import JointGuard
from lexci.minion.control.port import Port
from lexci.minion.control.probe import Probe
from lexci.minion.control.sampling import Sampling
from lexci.offline.cycles import read_cycle
from lexci.targets.describing import describe_target
from lexci.targets.opening import is_on_device, longest_episode, target_key
from lexci.targets.results import extra
from lexci.task.naming import observation_limits
from lexci.task.references import References
from lexci.task.reward import reward_of

# For a target that states no longest episode.
_ENDLESS_VALIDATION_STEPS = 10_000
_ENDLESS_FRAGMENT_STEPS = 1000


class UnsafeError(LexciError):
    """The target may not be in a safe state, and must not be driven again."""


def make_safe(target: Any, config: Config, port: Port) -> None:
    """Call the target's own `safe_state`, if it has one. No action is assumed to be safe."""
    if (safe_state := extra(target, "safe_state")) is None:
        return
    port.watch("safe_state", config.safety.reset_timeout_seconds)
    try:
        # Our handlers raise nothing, but a signal could still cut short a driver's system call.
        with stop_signals_held():
            safe_state()
    except BaseException as error:
        raise UnsafeError(f"safe_state failed: {describe(error)}") from error


class LoopParts(NamedTuple):
    """What stands between the policy and one plant, through all its episodes."""

    hook: Callable[..., Any] | None
    controller: Callable[..., Any] | None
    guard: Guard
    baseline: Any = None  # baseline.controller


class Bench:
    """Making one checks that the target and the config go together."""

    def __init__(self, config: Config, target: Any, hardware: bool, port: Port) -> None:
        self.config = config
        self.target = target
        self.hardware = hardware
        self.port = port
        self.on_device = is_on_device(target)
        self.max_episode_steps = longest_episode(config, target)
        self.spec = describe_target(config, target)
        self._check()
        self.references = References(config, self.spec, read_cycle)
        self.reward = reward_of(config, self.spec)  # None: the target's own counts
        self.parts = self.new_parts()
        hook, controller, self.guard, baseline = self.parts
        # Nothing but the action's bounds stands between the policy and the plant.
        is_bare = all(part is None for part in (hook, controller, baseline, self.reward))
        self.only_clips = is_bare and not self.spec.context_size
        self.sampling = Sampling.of(self.spec, self.guard.observation_limits)
        self.probe = Probe(self.sampling, port)
        self._id_prefix = secrets.token_hex(8)
        self._id_counter = itertools.count()

    def new_parts(self) -> LoopParts:
        """A hook or a controller that is a class gets a new instance."""
        config, residual = self.config, self.config.target.residual
        hook = self._callable("safety.hook", config.safety.hook)
        controller = self._callable(
            "target.residual.controller", residual.controller if residual else None
        )
        bounds = observation_limits(config, self.spec)
        kind: Any = JointGuard if isinstance(self.spec, JointSpec) else Guard
        guard = kind(self.spec, bounds, config.safety.trip_penalty, hook)
        baseline = self._callable("baseline.controller", config.baseline.controller, "act")
        return LoopParts(hook, controller, guard, baseline)

    def safe_state(self) -> None:
        make_safe(self.target, self.config, self.port)

    def new_episode_id(self) -> str:
        return f"{self._id_prefix}-{next(self._id_counter)}"

    def episode_fields(self, job: Job, ending: Ending, rewards: Array) -> dict[str, Any]:
        """Those that follow from the job and from how the episode ended."""
        return {
            "kind": job.key.kind,
            "policy_version": job.policy_version,
            "penalty": self.guard.penalty(job, rewards) if ending.cause == "trip" else 0,
            **vars(ending),
        }

    def in_fragments_if_endless(self, assignment: Assignment) -> Assignment:
        """Otherwise one episode of the untrained policy could use up a run's whole budget."""
        job = assignment.job
        bounded = self.max_episode_steps or job.max_episode_steps or job.fragment_steps
        if bounded or job.key.kind != "training":
            return assignment
        return replace(assignment, job=replace(job, fragment_steps=_ENDLESS_FRAGMENT_STEPS))

    def steps_allowed(self, job: Job, steps_so_far: int = 0) -> int:
        """How many more steps the episode may take under this job."""
        lengths = (self.max_episode_steps, job.max_episode_steps)
        allowed = [length - steps_so_far for length in lengths if length is not None]
        if not allowed and job.key.kind == "validation":
            return _ENDLESS_VALIDATION_STEPS
        return min(*allowed, job.max_steps or limits.EPISODE_STEPS, limits.EPISODE_STEPS)

    def _callable(
        self, key: str, reference: str | None, method: str = ""
    ) -> Callable[..., Any] | None:
        """An object with that `method` will do as well."""
        if reference is None:
            return None
        found: Any = resolve(self.config, key, reference, method)
        instance: Callable[..., Any] = found() if isinstance(found, type) else found
        if method and not callable(getattr(instance, method, instance)):
            raise self.config.error(key, f"names a class without {method}() or __call__()")
        return instance

    def _check(self) -> None:
        config, key = self.config, target_key(self.config)
        missing = []
        if self.hardware and extra(self.target, "safe_state") is None:
            missing.append("a safe_state() method")
        if (self.hardware or self.on_device) and self.max_episode_steps is None:
            missing.append("target.max_episode_steps")
        if missing:
            kind = "hardware (unless target.simulator is true)" if self.hardware else "on-device"
            raise config.error(key, f"is {kind}, so it needs {' and '.join(missing)}")
        if self.on_device:
            ON_DEVICE.check(config)
        if any(own.postprocess.her is not None for own in config.learners):
            self._check_her()

    def _check_her(self) -> None:
        config, spec = self.config, self.spec
        specs = spec.agents.values() if isinstance(spec, JointSpec) else [spec]
        if not any(each.has_goals for each in specs):
            raise config.error(
                "postprocess.her", "needs a dict observation with achieved_goal and desired_goal"
            )
        if config.target.compute_reward is None and extra(self.target, "compute_reward") is None:
            raise config.error(
                "postprocess.her",
                "needs a compute_reward method on the target, or target.compute_reward",
            )
