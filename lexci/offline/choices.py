"""What a policy would have had to choose, in another loop, for the recorded actions."""

from typing import Any, NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode, Intervention
from lexci.core.loop_state import input_places
from lexci.core.spec import Loop, Spec
from lexci.core.spec_map import SpecMap

SLACK = 1e-5  # of an action's range: rounding in a file or a dtype


class Choices(NamedTuple):
    """Flat rows, in the new order of the actions."""

    applied: Array
    proposed: Array | None  # None: as applied
    bases: Array | None
    is_as_recorded: bool  # so that its likelihood still holds


class ChoiceMap:
    def __init__(self, found: SpecMap, any_action: bool) -> None:
        self._old, self._new, self._order = found.old, found.new, list(found.acted)
        old, new = found.old.loop, found.new.loop
        self._any_action = any_action and not new.max_correction
        self._low, self._high = found.new.action.low.ravel(), found.new.action.high.ravel()
        self._slack = SLACK * (self._high - self._low)
        # Whether the recorded proposals lead to the same actions.
        self.same_path = _path(old, self._order) == _path(new, sorted(self._order))
        self.same_path &= bool(new.max_correction or not old.max_correction)
        self._same_role = self.same_path and bool(old.max_correction) == bool(new.max_correction)
        self._same_draws = self._same_role and self._order == sorted(self._order)
        self._same_draws &= np.array_equal(found.old.policy_range, found.new.policy_range)
        self._old_half_range = found.old_range[1]

    def of(self, given: Episode) -> Choices:
        applied = self._rows(given.actions)
        has_bases = given.base_actions is not None and self._new.loop.max_correction
        bases = self._rows(given.base_actions) if has_bases else None
        if not self.same_path:
            # No recorded step feels the last proposals, so any will do.
            ahead = np.minimum(np.arange(len(applied)) + self._new.loop.delay, len(applied) - 1)
            return Choices(applied, applied[ahead], bases, False)
        if given.proposed_actions is None:
            return Choices(applied, None, bases, self._same_role)
        # Where the target's bounds are wider, it would not have clipped these as they were.
        held = proposed = self._rows(given.proposed_actions)
        if bases is not None:
            bound = np.where(self._new.policy_range[1] > self._old_half_range, 1, np.inf)
            bound = bound * self._old_half_range
            held = held.clip(bases - bound, bases + bound)
        low, high = (
            self._rows(side[None]) for side in (self._old.action.low, self._old.action.high)
        )
        low = np.where(self._low < low - self._slack, low, -np.inf)
        high = np.where(self._high > high + self._slack, high, np.inf)
        held = held.clip(low, high)
        return Choices(applied, held, bases, self._same_role and bool(np.all(held == proposed)))

    def checked(self, given: Episode, choices: Choices) -> tuple[Choices, Array, str | None]:
        """Without the rounding; which steps the target could take; and why not the first."""
        applied, loop, low, high = choices.applied, self._new.loop, self._low, self._high
        clipped = applied.clip(low, high)
        outside = np.abs(applied - clipped) > self._slack
        choices = choices._replace(applied=np.where(outside, applied, clipped))
        is_discrete = _is_discrete(self._new)
        outside |= is_discrete & (applied != applied.round())
        words = [
            f"is {{:g}}, outside the target's {'choices ' * whole}{a:g} to {b:g}"
            for a, b, whole in zip(low, high, is_discrete.tolist(), strict=True)
        ]
        problems = [(outside, applied, words)]
        if loop.max_change and not self.same_path:
            start = applied[0] if given.first_step else loop.rest_action
            change = np.abs(np.diff(applied, axis=0, prepend=[start]))
            words = [f"changes by {{:g}}, and the rate limit is {m:g}" for m in loop.max_change]
            problems.append((change > np.array(loop.max_change) + self._slack, change, words))
        if choices.bases is not None:
            choices, too_far, needed = self._as_corrections(choices, choices.bases)
            words = [
                f"is {{:g}} from the existing controller's, and max_correction is {most:g}"
                for most in loop.max_correction
            ]
            problems.append((too_far, needed, words))
        bad = np.any([where for where, _, _ in problems], axis=0)
        if self._any_action or not bad.any():
            return choices, np.ones(len(bad), bool), None
        step, at = np.argwhere(bad)[0]
        problem = next(w[at].format(v[step, at]) for where, v, w in problems if where[step, at])
        reason = f"{step_name(given, step)}: {self._new.action.label(at)} {problem}"
        return choices, ~bad.any(axis=1), reason

    def as_seen(self, given: Episode, choices: Choices) -> tuple[Array, Array]:
        """The proposals within their bounds, and what the policy remembers as its actions."""
        proposed = choices.applied if choices.proposed is None else choices.proposed
        own, (centre, half_range) = choices.applied, self._new.policy_range
        if choices.bases is not None:
            own = (proposed - choices.bases).clip(-half_range, half_range)
            proposed = choices.bases + own
        if self._same_role and self._old.loop.action_history and given.context is not None:
            # Only the recorded history knows what the actions were without held noise.
            places = input_places(self._old).actions[0] - self._old.observation_size
            own = self._rows(given.context[1:, places])
        return proposed.clip(self._low, self._high), own.clip(
            centre - half_range, centre + half_range
        )

    def fields(self, given: Episode, choices: Choices) -> dict[str, Any]:
        """Of the new episode."""
        action, names = self._new.action, ("actions", "proposed_actions", "base_actions")
        fields: dict[str, Any] = {
            name: None if rows is None else rows.reshape(-1, *action.shape).astype(action.dtype)
            for name, rows in zip(names, choices[:3], strict=True)
        }
        # A whole number among continuous values is still a choice, but a density is no probability.
        kinds = _is_discrete(self._old)[self._order], _is_discrete(self._new)
        if not (choices.is_as_recorded and np.array_equal(*kinds)):
            fields["log_likelihoods"] = None
        if not self._same_draws:
            fields["draws"] = None
        if not self.same_path and given.interventions is not None:
            fields["interventions"] = given.interventions & int(Intervention.TAKEN_OVER)
        return fields

    def _as_corrections(self, choices: Choices, bases: Array) -> tuple[Choices, Array, Array]:
        """Also where no permitted correction gives the recorded action, and which one would."""
        proposed = choices.applied if choices.proposed is None else choices.proposed
        bound, wanted = self._new.policy_range[1], proposed - bases
        if self._same_role:  # noise beyond the old bound had no effect
            wanted = wanted.clip(-self._old_half_range, self._old_half_range)
        needed = (bases + wanted).clip(self._low, self._high)

        def misses(corrections: Array | float) -> Array:
            reached = (bases + corrections).clip(self._low, self._high)
            return np.asarray(np.abs(reached - needed) > self._slack)

        if not self._same_role:  # at a bound, the controller's own action needs no correction
            choices = choices._replace(proposed=np.where(misses(0.0), proposed, bases))
        return choices, misses(wanted.clip(-bound, bound)), np.abs(wanted)

    def _rows(self, actions: Any) -> Array:
        rows: Array = actions.reshape(len(actions), -1)[:, self._order].astype(np.float64)
        return rows


def step_name(episode: Episode, step: int) -> str:
    return f"episode {episode.id}, step {episode.first_step + step}"


def _is_discrete(spec: Spec) -> Array:
    return np.isin(np.arange(spec.action.size), spec.continuous, invert=True)


def _path(loop: Loop, order: list[int]) -> tuple[Any, ...]:
    """The part of a loop that decides which action a proposal leads to."""
    rest = loop.rest_action if loop.delay or loop.max_change else ()
    return loop.delay, *([each[at] for at in order] for each in (loop.max_change, rest) if each)
