"""What the policy under test would do at each logged observation."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from lexci.core.arrays import Array, each
from lexci.core.distributions import Categorical, Gaussian, draws_behind
from lexci.core.errors import DataError, UsageError, describe
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.offline.evaluation.logged import Logged

# It has a row for each input. A Gaussian without noise has log sigma minus infinity.
TargetActions = Gaussian | Categorical
PolicyFunction = Callable[[Any], Any]

_MOST_INPUTS = 256
_CHOICES_TRIED = 4  # at each observation; of more than these, a sample


def check_possible(policy: Policy | PolicyFunction, spec: Spec) -> None:
    """Q is a function of one short input, so it can follow neither a camera nor a memory."""
    if isinstance(policy, Policy):
        policy.require_only(["discrete", "tracking"], "off-policy evaluation")
    if spec.choices and spec.action.shape:
        raise UsageError("off-policy evaluation takes one discrete value, or continuous ones alone")
    if spec.input_size > _MOST_INPUTS:
        raise UsageError(
            "off-policy evaluation cannot take images, or any other input of more than "
            f"{_MOST_INPUTS} values; this one has {spec.input_size:,}"
        )


def target_of(policy: Policy | PolicyFunction, logged: Logged) -> TargetActions:
    """With the policy's own noise, if it has any."""
    # Nobody acts after a termination, so a function need not have an answer there.
    rows = np.arange(len(logged.inputs))
    rows[(logged.starts + logged.lengths)[logged.terminated]] -= 1
    return target_at(policy, logged.inputs[rows], logged.spec)


def target_at(policy: Policy | PolicyFunction, inputs: Array, spec: Spec) -> TargetActions:
    """Likewise, for any rows of inputs."""
    if not isinstance(policy, Policy):
        return _of_function(policy, inputs, spec)
    if policy.distribution_name:
        return cast(TargetActions, policy.distribution(inputs))  # as `check_possible` has it
    return _around(policy.modes(inputs), 0.0, spec)


def is_deterministic(target: TargetActions) -> bool:
    """Whether it lacks a density anywhere."""
    return isinstance(target, Gaussian) and not np.isfinite(target.log_sigma).all()


def with_kernel(target: TargetActions, kernel: float | None, spec: Spec) -> TargetActions:
    """Its most likely action, plus Gaussian noise of that fraction of half the range, if any."""
    if kernel is None:
        return target
    if isinstance(target, Gaussian):
        return _around(target.mode(), kernel * target.half_range, spec)
    if kernel:
        raise UsageError("discrete actions take no kernel; leave it out, or give 0 for no noise")
    chosen = target.mode() == target.start + np.arange(spec.choices)
    return replace(target, log_probabilities=np.where(chosen, 0.0, -np.inf))


def tried_actions(target: TargetActions, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Actions for each row, with their shares. A mean over them is an unbiased expectation."""
    if isinstance(target, Gaussian):
        noise = np.exp(target.log_sigma) * rng.standard_normal(target.mean.shape)
        draws = [target.mean + noise, target.mean - noise] if noise.any() else [target.mean]
        return [(target.actions(draw), np.full(len(draw), 1 / len(draws))) for draw in draws]
    shares = target.probabilities
    rows, choices = shares.shape
    if (shares.max(axis=1) == 1).all():
        return [(target.mode(), np.ones(rows))]
    if choices <= _CHOICES_TRIED:
        return [(np.full((rows, 1), target.start + i), shares[:, i]) for i in range(choices)]
    below, offset = shares.cumsum(axis=1)[:, :-1], rng.random((rows, 1))
    picks = [(below <= (i + offset) / _CHOICES_TRIED).sum(axis=1) for i in range(_CHOICES_TRIED)]
    return [(target.start + pick[:, None], np.full(rows, 1 / len(picks))) for pick in picks]


def log_ratios(target: TargetActions, logged: Logged) -> Array:
    """For each step, how much likelier the target is to propose the logged action."""
    rows, proposed = logged.rows, logged.proposed
    if isinstance(target, Categorical):
        ours = replace(target, log_probabilities=target.log_probabilities[rows])
        ratios: Array = ours.log_likelihood(proposed) - logged.log_likelihoods
        return ratios
    here = replace(target, mean=target.mean[rows], log_sigma=target.log_sigma[rows])
    centre, half_range = here.centre, here.half_range
    if here.squashed:
        undone = draws_behind(proposed, True, centre, half_range)
        draws = np.where(np.isnan(logged.draws), undone, logged.draws)
        beyond = (np.abs(proposed - centre) > half_range * (1 + 1e-6)).any(axis=1)
        density = np.where(beyond, -np.inf, here.log_likelihood(proposed, draws))
    else:
        density = here.log_likelihood(proposed)
        # A warm-up never proposes anything beyond the bounds, where clipping makes the target act
        # as at them. So what the target has out there is mirrored inside.
        uniform = logged.log_likelihoods + np.log(2 * half_range).sum()
        unit, sigma = (proposed - centre) / half_range, np.exp(here.log_sigma)
        if (warm_up := (np.abs(uniform) < 1e-5) & (np.abs(unit) <= 1).all(axis=1)).any():
            images = np.array([unit, 2 - unit, -2 - unit])
            densities = -0.5 * ((images - here.mean) / sigma) ** 2
            gained = (np.logaddexp.reduce(densities) - densities[0]).sum(axis=1)
            density = np.where(warm_up, density + gained, density)
    return np.asarray(density - logged.log_likelihoods)


def _around(actions: Array, deviation: Array | float, spec: Spec) -> Gaussian:
    centre, half_range = spec.policy_range
    with np.errstate(divide="ignore"):
        log_sigma = np.broadcast_to(np.log(deviation / half_range), actions.shape)
    return Gaussian((actions - centre) / half_range, log_sigma, False, centre, half_range)


def _of_function(function: PolicyFunction, inputs: Array, spec: Spec) -> TargetActions:
    answers: list[Array] = []
    read = _probabilities if spec.choices else _mean_and_deviation
    for flat in inputs:
        observation = each(lambda values: values[()], spec.unflatten(flat))  # a scalar as such
        try:
            answers.append(read(function(observation), spec))
        except Exception as error:
            raise DataError(f"the policy, given {observation}: {describe(error)}") from error
    values = np.array(answers)
    if not spec.choices:
        return _around(values[:, 0], values[:, 1], spec)
    with np.errstate(divide="ignore"):
        return Categorical.of(np.log(values), None, spec.first_choice)


def _mean_and_deviation(answer: Any, spec: Spec) -> Array:
    values, size = np.zeros((2, spec.action.size)), spec.action.size
    # With two action values, a tuple of two numbers would be open to both readings.
    pair = isinstance(answer, tuple) and len(answer) == 2 and np.size(answer[0]) == size
    mean, deviation = answer if pair else (answer, 0.0)
    if np.size(mean) != size or np.size(deviation) not in (1, size):
        raise DataError(f"it gave {answer!r:.80}, not {size} action values")
    values[0], values[1] = np.ravel(mean), np.ravel(deviation)
    if not np.isfinite(values).all() or values[1].min() < 0:
        raise DataError(f"it gave {answer!r:.80}; all must be finite, and no deviation negative")
    return values


def _probabilities(answer: Any, spec: Spec) -> Array:
    values = np.asarray(answer, np.float64).ravel()
    if values.size == 1:
        values = (values == spec.first_choice + np.arange(spec.choices)).astype(np.float64)
    fits = values.size == spec.choices and values.min() >= 0
    if not (fits and math.isclose(values.sum(), 1, abs_tol=1e-4)):
        raise DataError(
            f"it gave {answer!r:.80}, neither one of the {spec.choices} actions "
            "nor a probability for each"
        )
    return values
