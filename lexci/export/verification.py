"""Holds a runtime's answers against the policy's own."""

from dataclasses import dataclass

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.errors import LexciError
from lexci.core.loop_state import SATURATED, input_places
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.export.samples import Samples

TOLERANCE = 1e-5  # of the action's range, or of a probability
MEMORY_TOLERANCE = 2 * TOLERANCE  # its values range from -1 to 1
STATE_TOLERANCE = 1e-6  # of a tracking policy's errors and integrals, plus so much of their size


@dataclass(frozen=True, eq=False)
class Answers:
    """A row for each sample. Each step started from the state that the policy itself had."""

    differences: Array  # from the expected actions, in physical units; not those of `choices`
    choices: Array | None = None  # the actions before any delay, of which the discrete values count
    probabilities: Array | None = None
    memory: Array | None = None  # of a recurrent policy, after the step
    unaided: Array | None = None  # its actions where it kept its own state through each stretch
    context: Array | None = None  # of a tracking policy, after the step


@dataclass(frozen=True)
class Check:
    """How far one runtime is from the policy: in fractions of the action's range or, for a discrete
    action, in probability."""

    runtime: str
    largest: float
    mean: float
    near_ties: int = 0  # steps with another discrete action, which was all but as probable
    # Of a recurrent or tracking policy on its own state, where rounding errors can add up: the
    # largest error, or the share of discrete actions that differ.
    drift: float | None = None


def verify(runtime: str, answers: Answers, policy: Policy, samples: Samples, exact: bool) -> Check:
    """Raises where more than rounding is amiss or, unless `exact`, only for a NaN."""
    spec, near_ties = policy.spec, 0

    def require(errors: Array, most: Array | float, what: str, limit: float = TOLERANCE) -> None:
        if not np.all(errors <= (most if exact else np.inf)):
            raise LexciError(
                f"in {runtime} the export differs from the policy by {errors.max():.2g} {what}, "
                f"and {limit:g} is allowed; it was not kept"
            )

    errors = share_of_range(answers.differences, spec)
    require(errors, tolerance(spec), "of the action's range")
    memory = samples.memory
    if spec.choices:
        assert answers.choices is not None and answers.probabilities is not None
        of_odds = np.abs(answers.probabilities - samples.probabilities)
        require(of_odds, TOLERANCE, "in a probability")
        errors = np.hstack([errors[:, spec.continuous], of_odds])
        picked, allowed = spec.chosen(answers.choices), spec.allowed(samples.inputs)
        is_good = picked & _nearly_best(spec, samples) & (allowed is None or allowed)
        if not spec.has_choice(is_good).all():
            raise LexciError(
                f"in {runtime} the export chooses another action than the policy, and no near-tie "
                "explains that; it was not kept"
            )
        near_ties = int((picked != spec.chosen(samples.chosen)).any(axis=1).sum())
        if policy.sees_action:
            memory = memory.copy()
            memory[:, len(spec.continuous) : spec.unit_size] = picked
    if tracking := "tracking" in policy.traits:
        assert answers.context is not None
        _verify_context(runtime, answers.context, spec, samples)
    if memory.size:
        assert answers.memory is not None
        require(
            np.abs(answers.memory - memory), MEMORY_TOLERANCE, "in its memory", MEMORY_TOLERANCE
        )
    drift = None
    if memory.size or tracking:
        assert answers.unaided is not None
        apart = share_of_range(answers.unaided - samples.actions, spec)
        is_other = (apart > tolerance(spec)).any(axis=1)
        drift = float(is_other.mean() if spec.choices else apart.max())
    return Check(runtime, float(errors.max()), float(errors.mean()), near_ties, drift)


def _verify_context(runtime: str, context: Array, spec: Spec, samples: Samples) -> None:
    """Each step began in the policy's own state, so this and the action cover whole episodes."""
    places, start = input_places(spec), spec.observation_size
    actions = places.all_actions - start
    allowed = STATE_TOLERANCE * (1 + np.abs(samples.following))
    allowed[:, actions] = tolerance(spec) * (spec.action.high - spec.action.low).ravel()
    allowed[np.ix_(near_thresholds(spec, samples), places.integrals - start)] = np.inf
    allowed[near_ties(spec, samples)] = np.inf
    wrong = ~(np.abs(context - samples.following) <= allowed).all(axis=0)
    for name, where in places._asdict().items():
        if wrong[where[where >= start] - start].any():
            raise LexciError(
                f"in {runtime} the export remembers other values than the policy ({name}); "
                "it was not kept"
            )


def near_thresholds(spec: Spec, samples: Samples) -> Array:
    """Whether rounding may decide if a step's errors are added to the integrals, or these fade."""
    loop, places, inputs = spec.loop, input_places(spec), samples.inputs
    low, high = spec.action.low.ravel(), spec.action.high.ravel()
    gaps = [np.abs(samples.actions - (high + low) / 2) - SATURATED * (high - low) / 2]
    if loop.max_correction:
        gaps.append(np.abs(samples.own) - SATURATED * np.array(loop.max_correction))
    if loop.max_change:
        due = inputs[:, places.delayed[0]] if loop.delay else samples.chosen
        gaps.append(np.abs(due - inputs[:, places.applied[0]]) - loop.max_change)
    near: Array = (np.abs(gaps) <= 2 * tolerance(spec) * (high - low)).any(axis=(0, 2))
    for bound in loop.keep:
        near |= np.isin(inputs[:, bound.signal], to_float32(np.array([bound.low, bound.high])))
    return near


def near_ties(spec: Spec, samples: Samples) -> Array:
    """Whether rounding may decide a discrete value of a step."""
    tied: Array = _nearly_best(spec, samples).sum(axis=1) > len(spec.discrete)
    return tied


def _nearly_best(spec: Spec, samples: Samples) -> Array:
    """Each of two probabilities may be off by the tolerance."""
    nearly = np.zeros(samples.probabilities.shape, bool)
    for value in spec.discrete:
        own = samples.probabilities[:, value.entries]
        nearly[:, value.entries] = own >= own.max(axis=1, keepdims=True) - 2 * TOLERANCE
    return nearly


def measure_of(spec: Spec) -> str:
    """What a Check's figures are, in words."""
    kinds = {"of the action's range": spec.continuous.size, "in a probability": spec.choices}
    return " or ".join(filter(kinds.get, kinds))


def share_of_range(differences: Array, spec: Spec) -> Array:
    shares: Array = np.abs(differences) / (spec.action.high - spec.action.low).ravel()
    return shares


def tolerance(spec: Spec) -> Array:
    """For a narrow range far from zero, a float32 cannot come closer than its own spacing."""
    largest = np.maximum(np.abs(spec.action.low), np.abs(spec.action.high)).ravel()
    spacing = share_of_range(np.spacing(largest.astype(np.float32)), spec)
    allowed = (2 * spacing).clip(min=TOLERANCE)
    allowed[spec.entries[0]] = 0
    return allowed
