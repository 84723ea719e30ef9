"""Makes a run's learner: the algorithm, the update that runs it, and what it starts from."""

import logging
from pathlib import Path
from typing import Any

from lexci.config.learners import kind_of
from lexci.config.learning import MODULE_KEYS
from lexci.config.loader import load_stored_config
from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.learner import State
from lexci.core.policy import Policy, centre_policy
from lexci.core.spec import Spec
from lexci.core.user_code import resolve
from lexci.learn.arguments import SettingError, check_device
from lexci.learn.building import build_learner, learner_class
from lexci.learn.ensemble import member_state
from lexci.learn.modes import LearnerWithMemory
from lexci.learn.off_policy.warm_start import check_same_target, with_log_sigma
from lexci.legacy.actors import actor_file, load_actor, read_actor
from lexci.storage.policies import load_policy
from lexci.storage.run_files import CONFIG_FILE
from lexci.task.naming import objective_of

log = logging.getLogger(__name__)

# Critics mean the same only where these are the same.
_CRITICS_KEYS = ("gamma", "activation", "scale_observations", "scale_rewards", "critic")


def check_learner(config: Config, spec: Spec | None = None, resume: bool = False) -> None:
    try:
        check_device(config.algorithm.device)
    except UsageError as error:
        raise config.error("algorithm.device", str(error)) from None
    policy = None if resume else _policy_to_start_from(config, spec)
    # Only making these networks shows whether they fit. Others are spared the wait for torch.
    if (_makers(config) or (policy and config.algorithm.on_policy)) and spec is not None:
        _made(config, spec, policy)


def prepare_learner(config: Config) -> None:
    """The slow part of making one, which needs no spec."""
    learner_class(config.algorithm).prepare(config.algorithm)


def make_learner(config: Config, spec: Spec, resume: bool) -> LearnerWithMemory:
    """With `resume`, a checkpoint is about to replace whatever it starts from."""
    policy = None if resume else _policy_to_start_from(config, spec)
    learner, with_critics = _made(config, spec, policy)
    if policy is not None:
        taken = "policy and the critics" if with_critics else "policy, with fresh critics,"
        if kind_of(config.algorithm.name).plans:  # it has no critics
            taken = "policy"
        log.info("starting from the %s of %s", taken, config.init_from)
        if (steps := config.exploration.warmup_steps) and config.exploration.warmup == "uniform":
            log.warning("the first %d steps are random; exploration.warmup_steps says so", steps)
        if None not in (periods := (policy.spec.period, spec.period)) and len(set(periods)) > 1:
            log.warning("that policy was trained at a period of %g s, and this is %g s", *periods)
    return learner


def first_policy(config: Config, spec: Spec) -> Policy:
    """One that acts as a new run's first would. Raises where its learner could not be made."""
    policy = _policy_to_start_from(config, spec)
    if config.algorithm.on_policy:
        return _made(config, spec, policy)[0].policy()
    check_learner(config, spec)
    return policy or centre_policy(spec)


def _made(config: Config, spec: Spec, policy: Policy | None) -> tuple[LearnerWithMemory, bool]:
    """And whether it has taken the critics of `init_from`."""
    sections = config.algorithm, config.replay, config.ensemble
    objective = objective_of(config, spec) if config.algorithm.kind.plans else None
    try:
        learner = build_learner(spec, config.seed, *sections, _makers(config), objective)
    except SettingError as error:
        raise config.error(f"algorithm.{error.key}", error.problem) from None
    try:
        return learner, policy is not None and learner.start_from(policy, _earlier_state(config))
    except UsageError as error:
        raise config.error("init_from", str(error)) from None


def _makers(config: Config) -> dict[str, Any]:
    references = {key: getattr(config.algorithm, key) for key in MODULE_KEYS}
    return {k: resolve(config, f"algorithm.{k}", name) for k, name in references.items() if name}


def _policy_to_start_from(config: Config, spec: Spec | None) -> Policy | None:
    if config.init_from is None:
        return None
    try:
        if (file := actor_file(Path(config.init_from))) is None:
            policy = load_policy(config.init_from)
        elif spec is not None:
            policy = load_actor(file, spec)
        else:
            read_actor(file)  # it has no bounds of its own, so the rest waits for the spec
            return None
    except LexciError as error:
        raise config.error("init_from", f"cannot be used: {error}") from None
    try:
        check_same_target(policy, spec or policy.spec)
        learner_class(config.algorithm).check_start(policy, spec or policy.spec, config.algorithm)
    except UsageError as error:
        raise config.error("init_from", str(error)) from None
    return with_log_sigma(policy) if config.algorithm.stochastic else policy


def _earlier_state(config: Config) -> State | None:
    # Only now, because the light install lacks safetensors.
    from lexci.master.persistence.checkpoints import load_checkpoint

    folder = Path(config.init_from or "")
    try:
        earlier = load_stored_config(folder / CONFIG_FILE).algorithm
    except LexciError:
        return None
    if any(getattr(earlier, key) != getattr(config.algorithm, key) for key in _CRITICS_KEYS):
        return None
    if (checkpoint := load_checkpoint(folder / "checkpoints")) is None:
        return None
    return member_state(checkpoint["learner"], checkpoint["trainer"].values.get("deployed", 0))
