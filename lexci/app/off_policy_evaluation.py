"""Judges a policy by recordings: what lexci ope and lexci.ope do."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from lexci.config.loader import load_stored_config, read_draft
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.joint import JointSpec
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.team import Team
from lexci.offline.adapting import adapted_episodes, recorded_spec
from lexci.offline.evaluation.evaluate import Options, evaluate
from lexci.offline.evaluation.report import Evaluation
from lexci.offline.evaluation.target_policy import PolicyFunction
from lexci.storage.episodes import stored_revisions, whole_episodes
from lexci.storage.policies import load_policy, policy_file, run_of
from lexci.storage.run_files import CONFIG_FILE
from lexci.task.references import constant_references
from lexci.task.reward import Reward, Scorer, TargetReward, reward_of

log = logging.getLogger(__name__)


def ope(
    policy: Policy | PolicyFunction | str | PathLike[str],
    episodes: Iterable[Episode] | str | PathLike[str],
    *,
    spec: Spec | None = None,
    horizon: int | None = None,
    gamma: float = 1.0,
    kernel: float | None = None,
    folds: int | None = None,
    test_share: float | None = None,
    cut: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Estimate what a policy would earn, from the episodes of others.

    `policy` is a Policy, its file or run, or a function of one observation. That returns an
    action; for a Gaussian, (mean, standard deviation); or a probability for each discrete action.
    `episodes` is a dataset, a run, or Episodes. A function with Episodes needs their `spec`.
    A dataset's or a run's steps are scored by the task of the policy's run, if that has one.
    """
    settings = Options(horizon, gamma, kernel, folds, test_share, cut, seed)
    config = None
    if isinstance(policy, str | PathLike):
        path, policy = policy, load_policy(policy)
        config = _config_with_task(path)
    if isinstance(policy, Team):
        raise UsageError("ope judges one policy on a target without agents; use lexci eval")
    if isinstance(policy, Policy):
        if spec is not None and (difference := policy.spec.difference(spec)):
            raise UsageError(f"the spec differs from the policy's: {difference}")
        spec = policy.spec
    elif not callable(policy):
        raise UsageError(f"the policy is {policy!r:.80}; give a Policy, a path or a function")
    if isinstance(episodes, str | PathLike):
        own = recorded_spec(episodes)  # in any case, to refuse what is no dataset as that
        if isinstance(own, JointSpec):
            raise UsageError(f"{episodes} has several agents, and ope judges one; use lexci eval")
        spec = spec or own
        reward = reward_of(config, spec) if config else _default_reward(episodes, spec)
        constants = constant_references(config) if config else None
        adapted = adapted_episodes(episodes, spec, cut=cut, reward=reward, constants=constants)
        return evaluate(policy, adapted, spec, settings)
    if spec is None:
        raise UsageError("a function needs the spec of these episodes; see Spec.from_spaces")
    return evaluate(policy, whole_episodes(episodes), spec, settings)


def _config_with_task(policy: str | PathLike[str]) -> Config | None:
    """That of the run in which the policy lies, if its task says what a step is worth."""
    file = run_of(policy_file(policy)) / CONFIG_FILE
    if not file.is_file():
        return None
    task = read_draft(file).data.get("task")
    has_task = isinstance(task, dict) and (task.get("track") or task.get("reward"))
    return load_stored_config(file) if has_task else None


def _default_reward(path: str | PathLike[str], spec: Spec) -> Scorer | None:
    """A policy file says what it tracks, but has neither smoothness nor a reward function."""
    ours, revisions = spec.loop, stored_revisions(Path(path).expanduser())
    loops = [each.spec.loop for each in revisions] or [recorded_spec(path).loop]
    if not ours.tracks:
        return TargetReward() if any(theirs.tracks for theirs in loops) else None
    is_one_task = len({each.task_checksum for each in revisions}) < 2
    if is_one_task and all((ours.tracks, ours.keep) == (each.tracks, each.keep) for each in loops):
        return None
    log.warning(
        "the recordings were made without this policy's task, so their rewards are taken to be "
        "its cost with smoothness 1; name the policy's run folder to use that run's task"
    )
    return Reward(spec, smoothness=1.0)
