"""From episodes and a policy to the four estimates."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from lexci.core.arrays import Array
from lexci.core.checks import check_episode, non_finite
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.offline.evaluation.estimators import Returns, effective_sample_size, resamples
from lexci.offline.evaluation.fitted_q import Fitted, cross_fit, split, uncertainty
from lexci.offline.evaluation.logged import Logged, stretches
from lexci.offline.evaluation.report import WITHOUT_NOISE, Estimate, Evaluation, conclusion
from lexci.offline.evaluation.rollouts import Rollouts
from lexci.offline.evaluation.target_policy import (
    PolicyFunction,
    TargetActions,
    check_possible,
    is_deterministic,
    log_ratios,
    target_at,
    target_of,
    with_kernel,
)

KERNEL = 0.2  # as much as the default exploration
LONGEST_HORIZON = 10_000

_FEWEST_EPISODES = 10
_FEWEST_WEIGHTED = 30  # with fewer effective episodes, the bootstrap misses the weights' tail
_MOST_OUTSIDE = 0.1
_RESAMPLES, _RESAMPLES_AT_ONCE = 1000, 100
_LARGEST_TABLE = 20_000_000  # episodes times horizon; about ten such tables are held at once


@dataclass(frozen=True)
class Options:
    """docs/evaluation.md describes them."""

    horizon: int | None = None
    gamma: float = 1.0
    kernel: float | None = None
    folds: int | None = None
    test_share: float | None = None
    cut: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (
            ("horizon", 1, LONGEST_HORIZON),
            ("folds", 2, 100),
            ("seed", 0, 2**63),
        ):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and least <= int(value) <= most
            ):
                raise UsageError(
                    f"{name} must be a whole number from {least} to {most:,}, not {value}"
                )
        if not 0 < self.gamma <= 1:
            raise UsageError(f"gamma must be above 0 and at most 1, not {self.gamma}")
        if self.kernel is not None and not 0 <= self.kernel < math.inf:
            raise UsageError(f"the kernel must be finite and not negative, not {self.kernel}")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise UsageError(f"the test share must be between 0 and 1, not {self.test_share}")
        if self.test_share is not None and self.folds is not None:
            raise UsageError("give either folds or a test share")
        if self.cut and self.horizon is None:
            raise UsageError("cutting episodes needs a horizon to cut them to")


def evaluate(
    policy: Policy | PolicyFunction, episodes: Iterable[Episode], spec: Spec, settings: Options
) -> Evaluation:
    check_possible(policy, spec)
    notes: list[str] = []
    logged = Logged.of(_chosen(episodes, spec, settings, notes), spec)
    horizon = _horizon(logged, settings.horizon, notes)
    lacking = np.isnan(logged.log_likelihoods) & (logged.time < horizon)
    own, kernel = target_of(policy, logged), settings.kernel
    if kernel is None and is_deterministic(own) and not lacking.any():
        kernel = KERNEL
    target = with_kernel(own, kernel, spec)
    if kernel:
        notes.append(
            "The four estimators judge the policy with a kernel: its action plus Gaussian noise of "
            f"{kernel:g} of half the action range."
        )
    elif kernel is None and not is_deterministic(target):
        notes.append("The policy is judged with its own noise. A kernel of 0 judges it without.")
    if lacking.any():
        notes.append(
            f"Likelihoods are missing for {lacking.sum():,} steps of "
            f"{len(np.unique(logged.episode[lacking])):,} episodes, which had no recorded noise "
            "or were taken over. So there is only the direct method."
        )
    elif is_deterministic(target):
        notes.append("A policy without noise has no density. So there is only the direct method.")
    weighable = not (lacking.any() or is_deterministic(target))

    def rollouts(noise: float | None) -> Rollouts:
        def acting(inputs: Array) -> TargetActions:
            return with_kernel(target_at(policy, inputs, spec), noise, spec)

        return Rollouts(logged, acting, horizon, settings.gamma)

    estimates = _estimates(logged, target, rollouts(kernel), weighable, horizon, settings)
    if kernel != settings.kernel:  # nobody asked for that noise, and it may change much
        plain = _estimates(logged, with_kernel(own, 0, spec), rollouts(0), False, horizon, settings)
        estimates[WITHOUT_NOISE] = plain["direct"]
    if not weighable or estimates["doubly_robust"].weakness:
        notes.append(
            "Nothing checks the direct method here. It knows only the signals in the log, and "
            "takes the plant to be smooth between the logged steps."
        )
    sizes = len(logged.lengths), len(logged.rewards), horizon
    return Evaluation(*conclusion(estimates), estimates, *sizes, settings.gamma, kernel, notes)


def _chosen(
    episodes: Iterable[Episode], spec: Spec, settings: Options, notes: list[str]
) -> list[Episode]:
    """In an order of their own, so that the given one has no bearing on folds or resamples."""
    given, kept, left_out = list(episodes), [], Counter[str]()
    any_training = any(e.kind == "training" and not e.set_aside for e in given)
    for episode in given:
        check_episode(episode, spec)
        if episode.set_aside or non_finite(episode, spec):
            left_out["that are set aside or hold a NaN"] += 1
        elif episode.kind == "validation" and any_training:
            left_out["of validation, which repeat their starts and have no noise"] += 1
        elif episode.first_step and not settings.cut:
            left_out["whose beginning is missing"] += 1
        else:
            kept.append(episode)
    notes += [f"Left out: {count:,} episodes {why}." for why, count in left_out.items()]
    if trips := sum(episode.penalty != 0 for episode in kept):
        notes.append(f"Returns include the penalties of {trips:,} trips.")
    if settings.cut and settings.horizon:
        kept = list(stretches(kept, settings.horizon))
        notes.append("Each stretch counts as an independent episode, from where the log had it.")
    if len(kept) < 2:
        raise DataError(
            f"off-policy evaluation needs at least 2 episodes, and {len(kept)} can be used; "
            "a long recording can be cut into stretches of the horizon"
        )
    return sorted(
        kept, key=lambda e: (e.id, e.first_step, e.rewards.tobytes(), e.actions.tobytes())
    )


def _horizon(logged: Logged, wanted: int | None, notes: list[str]) -> int:
    lengths, cut_off = logged.lengths, logged.lengths[~logged.terminated]
    longest = int(lengths.max())
    if wanted is None:
        # The most steps before which at most half of the running episodes were cut off.
        ends, lost = np.unique(cut_off, return_counts=True)
        going_on = len(lengths) - np.searchsorted(np.sort(lengths), ends, "right")
        too_few = np.cumprod(going_on / (going_on + lost)) < 0.5
        wanted = min(int(ends[too_few][0]) if too_few.any() else longest, LONGEST_HORIZON)
    elif wanted > longest and longest in cut_off:
        raise UsageError(
            f"the horizon is {wanted:,} steps, but no episode has more than {longest:,}"
        )
    if wanted > (most := max(_LARGEST_TABLE, 2 * int(lengths.sum())) // len(lengths)):
        raise UsageError(
            f"{len(lengths):,} episodes over a horizon of {wanted:,} steps take too much memory; "
            f"give a horizon of {most:,} or less"
        )
    if short := np.count_nonzero(cut_off < wanted):
        notes.append(f"{short:,} episodes were cut off before the horizon; the others stand in.")
    return wanted


def _estimates(
    logged: Logged,
    target: TargetActions,
    rollouts: Rollouts,
    weighable: bool,
    horizon: int,
    settings: Options,
) -> dict[str, Estimate]:
    rng = np.random.default_rng(settings.seed)
    tests = split(len(logged.lengths), settings.folds or 5, settings.test_share, rng)
    fitted = cross_fit(logged, target, rollouts, tests, horizon, settings.gamma, rng)
    tested = np.any(tests, axis=0)
    count = int(tested.sum())
    rewards = logged.by_time(logged.rewards, horizon)[tested]
    returns = Returns(rewards, logged.lengths[tested], logged.terminated[tested], settings.gamma)
    each_step = log_ratios(target, logged) if weighable else np.zeros(len(logged.rewards))
    ratios, q, v = logged.by_time(each_step, horizon)[tested], fitted.q[tested], fitted.v[tested]

    def estimated(shares: Array) -> dict[str, Array]:
        found = {"behaviour": returns.behaviour(shares)}
        if weighable:
            found["importance_sampling"] = returns.importance_sampling(shares, ratios)
            found["weighted_importance_sampling"] = returns.weighted(shares, ratios)
        found["direct"] = shares @ (v[:, 0] - fitted.blur[tested])
        if len(shares) > 1:
            found["direct"] += _fit_errors(fitted, tested, shares, rng)
        if weighable:
            found["doubly_robust"] = returns.doubly_robust(shares, ratios, q, v)
        return found

    parts = [estimated(np.full((1, count), 1 / count))]
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        parts.append(estimated(resamples(count, rng, _RESAMPLES_AT_ONCE)))
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    behaviour = values.pop("behaviour")
    direct = _direct_evidence(fitted, tested)
    size = returns.effective_sample_size(ratios)
    weighed = size, _weakness_of_weights(each_step[logged.time < horizon], size)
    return {
        name: Estimate.of(behaviour, estimate, *(direct if name == "direct" else weighed))
        for name, estimate in values.items()
    }


def _fit_errors(fitted: Fitted, tested: Array, shares: Array, rng: np.random.Generator) -> Array:
    """How far the direct estimate would move if Q were fitted anew for each resample."""
    errors = fitted.errors[tested] - fitted.errors[tested].mean()
    if not tested.all():  # the fit had episodes of its own
        shares = resamples(len(errors), rng, len(shares))
        errors *= math.sqrt(tested.sum() / (~tested).sum())
    moved: Array = shares @ errors + rng.normal(0, uncertainty(fitted, tested), len(shares))
    return moved


def _direct_evidence(fitted: Fitted, tested: Array) -> tuple[float, str]:
    size, outside = float(effective_sample_size(fitted.reliance[tested])), np.mean(fitted.outside)
    if outside > _MOST_OUTSIDE:
        return size, f"{outside:.0%} of the policy's steps are unlike any that were recorded"
    return size, _too_few(size, _FEWEST_EPISODES)


def _weakness_of_weights(step_ratios: Array, size: float) -> str:
    if too_few := _too_few(size, _FEWEST_WEIGHTED):
        return too_few
    # Ratios have a mean of 1, less the probability of what the logging policy could never do.
    ratios = np.exp(np.minimum(step_ratios, 100))
    if (mean := ratios.mean()) + 4 * ratios.std() / math.sqrt(len(ratios)) < 0.995:
        return (
            f"about {1 - mean:.0%} of the policy's actions are of a kind that the log never tries"
        )
    return ""


def _too_few(size: float, least: int) -> str:
    if round(size, 1) >= least:
        return ""
    return f"the effective sample size is {size:.1f} episodes, and {least} are needed"
