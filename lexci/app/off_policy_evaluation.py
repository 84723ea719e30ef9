"""Judges a policy by recordings: what lexci ope and lexci.ope do."""

from collections.abc import Iterable
from os import PathLike

from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.offline.evaluation.evaluate import Settings, evaluate
from lexci.offline.evaluation.report import Evaluation
from lexci.offline.evaluation.target import PolicyFunction
from lexci.offline.fitting import fitted_episodes, recorded_spec
from lexci.storage.episodes import whole_episodes
from lexci.storage.policies import load_policy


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
    """
    settings = Settings(horizon, gamma, kernel, folds, test_share, cut, seed)
    if isinstance(policy, str | PathLike):
        policy = load_policy(policy)
    if isinstance(policy, Policy):
        if spec is not None and (difference := policy.spec.difference(spec)):
            raise UsageError(f"the spec differs from the policy's: {difference}")
        spec = policy.spec
    elif not callable(policy):
        raise UsageError(f"the policy is {policy!r:.80}; give a Policy, a path or a function")
    if isinstance(episodes, str | PathLike):
        own = recorded_spec(episodes)  # in any case, to refuse what is no dataset as that
        spec = spec or own
        return evaluate(policy, fitted_episodes(episodes, spec, cut=cut), spec, settings)
    if spec is None:
        raise UsageError("a function needs the spec of these episodes; see Spec.from_spaces")
    return evaluate(policy, whole_episodes(episodes), spec, settings)
