"""Makes a run's learner: the algorithm, the update that runs it, and what it starts from."""

import logging
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lexci.config.learning import MODULE_KEYS
from lexci.config.loader import load_stored_config
from lexci.config.schema import Config
from lexci.core.errors import DataError, LexciError, UsageError
from lexci.core.joint import JointSpec
from lexci.core.learner import Learner, State
from lexci.core.policy import Policy, centre_policy
from lexci.core.policy_log import about_policy
from lexci.core.spec import Spec
from lexci.core.spec_map import SpecMap
from lexci.core.user_code import resolve
from lexci.data.replay.buffer import ReplayBuffer
from lexci.data.replay.lockstep import Lockstep, LockstepBuffer
from lexci.learn.arguments import SettingError, check_device
from lexci.learn.building import build_learner, learner_class
from lexci.learn.ensemble import EnsembleLearner, member_state
from lexci.learn.modes import LearnerWithMemory
from lexci.learn.off_policy.warm_start import with_log_sigma
from lexci.legacy.actors import actor_file, load_actor, read_actor
from lexci.master.team.learner import TeamLearner
from lexci.master.team.members import frozen_policies, specs_by_policy, team_of
from lexci.offline.policies import carried_policy, say_how_it_carries
from lexci.storage.episodes import stored_revisions
from lexci.storage.policies import load_named_policy
from lexci.storage.revisions import with_latest_names
from lexci.storage.run_files import CONFIG_FILE
from lexci.targets.mapping import changes_in, map_controller
from lexci.task.naming import objective_of

log = logging.getLogger(__name__)

# Critics mean the same only where these are the same.
_CRITICS_KEYS = ("gamma", "activation", "scale_observations", "scale_rewards", "critic")


def check_learner(config: Config, spec: Spec | None = None, resume: bool = False) -> None:
    if config.policies:
        specs = {} if spec is None else specs_by_policy(config, spec)
        for name, own in config.learning_policies.items():
            check_learner(own, specs.get(name), resume)
        return
    try:
        check_device(config.algorithm.device)
    except UsageError as error:
        raise config.error("algorithm.device", str(error)) from None
    policy = None if resume else _policy_to_start_from(config, spec)
    # Only making these networks shows whether they fit. Others are spared the wait for torch.
    if (_makers(config) or (policy and config.algorithm.on_policy)) and spec is not None:
        _made(config, spec, policy)


def prepare_learner(config: Config, spec: Spec | None) -> None:
    """The slow part of making one. Without a spec, it is for a target without images."""
    if not config.policies:
        learner_class(config.algorithm).prepare(config.algorithm, spec)
        return
    specs = {} if spec is None else specs_by_policy(config, spec)
    for name, own in config.learning_policies.items():
        with about_policy(name):
            prepare_learner(own, specs.get(name))


def make_team_learner(config: Config, spec: JointSpec, resume: bool) -> TeamLearner:
    buffer: Callable[..., ReplayBuffer] = ReplayBuffer
    if config.replay.mode == "lockstep":
        largest = max(own.algorithm.batch_size for own in config.learners)
        buffer = partial(LockstepBuffer, Lockstep(config.seed, largest))
    specs = specs_by_policy(config, spec)
    learners = {
        name: make_learner(own, specs[name], resume, buffer)
        for name, own in config.learning_policies.items()
    }
    return TeamLearner(spec, learners, frozen_policies(config, spec))


def make_learner(
    config: Config, spec: Spec, resume: bool, buffer: Callable[..., ReplayBuffer] = ReplayBuffer
) -> LearnerWithMemory:
    """With `resume`, a checkpoint is about to replace whatever it starts from."""
    policy = None if resume else _policy_to_start_from(config, spec)
    learner, with_critics = _made(config, spec, policy, buffer)
    if policy is not None:
        taken = "policy and the critics" if with_critics else "policy, with fresh critics,"
        if config.algorithm.kind.plans:  # it has no critics
            taken = "policy"
        log.info("starting from the %s of %s", taken, config.init_from)
        if policy.spec.difference(spec):
            found = map_controller(policy.spec, spec)
            if not found.keeps_networks:
                log.info("since then, %s", "; ".join(changes_in(found)))
                say_how_it_carries(policy, found)
        if (steps := config.exploration.warmup_steps) and config.exploration.warmup == "uniform":
            log.warning("the first %d steps are random; exploration.warmup_steps says so", steps)
        if None not in (periods := (policy.spec.period, spec.period)) and len(set(periods)) > 1:
            log.warning("that policy was trained at a period of %g s, and this is %g s", *periods)
    return learner


def first_policy(config: Config, spec: Spec) -> Policy:
    """One that acts as a new run's first would. Raises where its learner could not be made."""
    if config.policies:
        specs = specs_by_policy(config, spec)
        first = {n: first_policy(own, specs[n]) for n, own in config.learning_policies.items()}
        return team_of(config, spec, first | frozen_policies(config, spec))
    policy = _policy_to_start_from(config, spec)
    if config.algorithm.on_policy:
        return _made(config, spec, policy)[0].policy()
    check_learner(config, spec)
    return _carried(config, policy, spec) if policy else centre_policy(spec)


def carried_learner_state(config: Config, state: State, found: SpecMap) -> State:
    """For a resume: the learner starts from its own policy and critics, and keeps its counters."""
    if found.keeps_networks:
        return state
    old, new = (_built(config, spec, found.new) for spec in (found.old, found.new))
    old.restore(state)
    say_how_it_carries(old.policy(), found)
    for before, now in zip(_members(old), _members(new), strict=True):
        own = before.state()
        try:
            now.start_from(carried_policy(before.policy(), found), now.carried_state(own, found))
        except UsageError:
            raise DataError(f"{config.algorithm.name} cannot follow such a change") from None
        now.restore(State(now.state().arrays, own.values))
    return new.state()


def _members(learner: LearnerWithMemory) -> Sequence[Learner]:
    inner = learner.learner
    return inner.members if isinstance(inner, EnsembleLearner) else [inner]


def _built(
    config: Config, spec: Spec, configured: Spec, buffer: Callable[..., ReplayBuffer] = ReplayBuffer
) -> LearnerWithMemory:
    """`configured` is the spec whose signals the config names."""
    sections = config.learner_settings, config.replay, config.ensemble
    objective = objective_of(config, configured) if config.algorithm.kind.plans else None
    try:
        return build_learner(spec, _seed(config), *sections, _makers(config), objective, buffer)
    except SettingError as error:
        raise config.error(f"algorithm.{error.key}", error.problem) from None


def _seed(config: Config) -> int:
    """Each of several policies has other first weights, and draws other rows."""
    return config.seed + (
        zlib.crc32(config.policy_name.encode()) << 20 if config.policy_name else 0
    )


def _made(
    config: Config,
    spec: Spec,
    policy: Policy | None,
    buffer: Callable[..., ReplayBuffer] = ReplayBuffer,
) -> tuple[LearnerWithMemory, bool]:
    """And whether it has taken the critics of `init_from`."""
    learner = _built(config, spec, spec, buffer)
    if policy is None:
        return learner, False
    earlier = _earlier_state(config, learner, policy.spec, spec)
    carried = _carried(config, policy, spec)
    try:
        return learner, learner.start_from(carried, earlier)
    except UsageError as error:
        raise config.error("init_from", str(error)) from None


def _carried(config: Config, policy: Policy, spec: Spec) -> Policy:
    try:
        return carried_policy(policy, map_controller(policy.spec, spec))
    except DataError as error:
        raise config.error("init_from", f"does not fit: {error}") from None


def _makers(config: Config) -> dict[str, Any]:
    references = {key: getattr(config.algorithm, key) for key in MODULE_KEYS}
    return {k: resolve(config, f"algorithm.{k}", name) for k, name in references.items() if name}


def _policy_to_start_from(config: Config, spec: Spec | None) -> Policy | None:
    """As it was saved. It is known to fit."""
    if config.init_from is None:
        return None
    with config.blaming("init_from", LexciError):
        if (file := actor_file(Path(config.init_from))) is None:
            policy = _named(
                load_named_policy(config.init_from, config.policy_name), Path(config.init_from)
            )
        elif spec is not None:
            policy = load_actor(file, spec)
        else:
            read_actor(file)  # it has no bounds of its own, so the rest waits for the spec
            return None
    carried = policy if spec is None else _carried(config, policy, spec)
    try:
        learner_class(config.algorithm).check_start(carried, carried.spec, config.learner_settings)
    except UsageError as error:
        raise config.error("init_from", str(error)) from None
    return with_log_sigma(policy) if config.algorithm.stochastic else policy


def _named(policy: Policy, run: Path) -> Policy:
    """Its run may have been given the signals' names only after this was saved."""
    if policy.spec.observations[0].labels or not (run / "episodes").is_dir():
        return policy
    return policy.replace(spec=with_latest_names(policy.spec, stored_revisions(run)))


def _earlier_state(
    config: Config, learner: LearnerWithMemory, saved: Spec, spec: Spec
) -> State | None:
    """Of the run of `init_from`, whose policy has the spec `saved`."""
    # Only now, because the light install lacks safetensors.
    from lexci.master.persistence.checkpoints import load_checkpoint
    from lexci.master.persistence.migration import revision_of
    from lexci.master.team.trainer import parts_of

    folder, name = Path(config.init_from or ""), config.policy_name
    if folder.parent.name == "policies" and folder.is_dir():  # one of that run's several
        folder, name = folder.parent.parent, folder.name
    try:
        stored = load_stored_config(folder / CONFIG_FILE)
    except LexciError:
        return None
    if stored.policies and name not in stored.learning_policies:
        return None
    earlier = stored.learning_policies.get(name or "", stored).algorithm
    if any(getattr(earlier, key) != getattr(config.algorithm, key) for key in _CRITICS_KEYS):
        return None
    if (checkpoint := load_checkpoint(folder / "checkpoints")) is None:
        return None
    checkpoint = parts_of(checkpoint, name or "") if stored.policies else checkpoint
    state = member_state(checkpoint["learner"], checkpoint["trainer"].values.get("deployed", 0))
    revision = revision_of(checkpoint)
    try:
        found = map_controller(revision.spec if revision else saved, spec)
    except DataError:
        return None
    return state if found.keeps_networks else learner.carried_state(state, found)
