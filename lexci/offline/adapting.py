"""Adapts recorded episodes to a target's spec, or says why they do not fit."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lexci.core.arrays import PLAIN, Array, Observations
from lexci.core.checks import non_finite
from lexci.core.episode import Episode, Intervention
from lexci.core.errors import DataError, describe
from lexci.core.loop_state import LoopState, input_places
from lexci.core.policy import Policy
from lexci.core.spec import Loop, Spec, Track
from lexci.storage.episodes import stored_uploads, whole_episodes
from lexci.targets.matching import Element, match, observed_values, unit_difference, values_of
from lexci.task.naming import name_at
from lexci.task.reward import Reward, reference_name

log = logging.getLogger(__name__)

_SLACK = 1e-5  # of an action's range: rounding in a file or a dtype
_PERIOD_TOLERANCE = 0.01


def recorded_spec(path: str | PathLike[str]) -> Spec:
    """That of the first episode of a dataset, a run folder or a spool."""
    for spec, _ in stored_uploads(Path(path).expanduser()):
        return spec
    raise DataError(f"{path} holds no episode")


def spec_without_references(path: str | PathLike[str], shown: Collection[str]) -> Spec:
    """The recorded spec, less the columns that a log's map names as `references`.

    Where lexci makes a reference, the target does not observe it. The columns in `shown` stay.
    """
    spec, upload = next(iter(stored_uploads(Path(path).expanduser())))
    if spec.keyed or spec.loop.tracks:
        return spec
    (signal,), episode = spec.observations, upload.episode
    logged = [episode.aux.get(reference_name(label)) for label in signal.labels]
    references = [each.ravel() for each in logged if each is not None]
    columns = spec.flatten(episode.observations)[:-1].T
    kept = [
        place
        for place, label in enumerate(signal.labels)
        if label in shown
        or logged[place] is not None
        or not any(np.array_equal(columns[place], each) for each in references)
    ]
    if len(kept) == len(signal.labels):
        return spec
    labels = tuple(signal.labels[place] for place in kept)
    units = tuple(signal.units[place] for place in kept if signal.units)
    fewer = replace(
        signal, low=signal.low[kept], high=signal.high[kept], labels=labels, units=units
    )
    return replace(spec, observations=(fewer,))


def adapted_episodes(
    path: str | PathLike[str],
    spec: Spec,
    *,
    cut: bool = False,
    reward: Reward | None = None,
    constants: Mapping[int, float] | None = None,
) -> Iterator[Episode]:
    """The whole episodes there that are not set aside, as a target with `spec` would record them.

    A DataError says why they do not fit. A step whose action that target would not apply is such a
    reason. With `cut` it is left out instead, and the fragments around it are given.

    A task's `reward` replaces the recorded one. `constants` are the references, by the number of
    their track, that hold where the recording has none.
    """
    steps = left_out = 0
    try:
        stored = stored_uploads(Path(path).expanduser())
        for recorded, group in groupby(stored, key=lambda found: found[0]):
            adaptation = Adaptation(recorded, spec, constants)
            if adaptation.renamed and not steps:
                log.warning("%s: going by their order, %s", path, ", ".join(adaptation.renamed))
            parts = (upload.episode for _, upload in group)
            usable = (part for part in parts if not (part.set_aside or non_finite(part, recorded)))
            for given in whole_episodes(usable):
                episode, possible, reason = adaptation.episode(given)
                if reward is not None:
                    episode = _rescored(episode, reward)
                steps += len(episode)
                if reason and not cut:
                    raise DataError(reason)
                if reason and not left_out:
                    first_reason = reason
                left_out += int(np.count_nonzero(~possible))
                edges = np.flatnonzero(np.diff(possible, prepend=False, append=False))
                for start, stop in edges.reshape(-1, 2).tolist():
                    yield episode.part(start, stop) if reason else episode
        if left_out and left_out == steps:
            raise DataError(first_reason)
    except DataError as error:
        raise DataError(f"{path} does not fit the target: {error}") from None
    if left_out:
        log.warning("%s: left out %d of %d steps; first, %s", path, left_out, steps, first_reason)


def _rescored(episode: Episode, reward: Reward) -> Episode:
    try:
        episode = reward.rescored(episode)
    except Exception as error:
        raise DataError(f"episode {episode.id}: {describe(error)}") from None
    if problem := non_finite(episode, reward.spec):
        raise DataError(f"episode {episode.id}: under the task, {problem}")
    return episode


def adapted_policy(policy: Policy, spec: Spec) -> Policy:
    """A policy that was trained on a mapped log alone, for the target that the log is of.

    Such a log knows no types and no bounds of its observations. All else must be the same.
    """
    own = policy.spec
    if not (difference := own.difference(spec)):
        return policy
    is_mapped = own.action.dtype == "float64" and not any(
        np.isfinite([signal.low, signal.high]).any() for signal in own.observations
    )
    is_alike = own.loop == spec.loop and not spec.choices
    if not (is_mapped and is_alike and (adaptation := Adaptation(own, spec)).keeps_order):
        raise DataError(difference)
    for side in ("low", "high"):
        theirs, ours = (getattr(s.action, side).ravel() for s in (own, spec))
        if np.any(abs(theirs - ours) > _SLACK * (own.action.high - own.action.low).ravel()):
            raise DataError(f"action.{side} is {ours}, not {theirs}")
    if adaptation.renamed:
        log.warning("going by their order, %s", ", ".join(adaptation.renamed))
    return policy.replace(spec=spec)


class Adaptation:
    """From one spec to another. Making one raises DataError if no episode could fit."""

    def __init__(
        self, recorded: Spec, wanted: Spec, constants: Mapping[int, float] | None = None
    ) -> None:
        self._recorded, self._wanted, self._constants = recorded, wanted, constants or {}
        self.renamed: list[str] = []
        theirs, ours = recorded.period, wanted.period
        if theirs and ours and not math.isclose(theirs, ours, rel_tol=_PERIOD_TOLERANCE):
            raise DataError(f"its period is {theirs:g} s, and the target's {ours:g} s")
        # A whole number among continuous values is still a choice, but a density is no probability.
        self._same_kind = bool(recorded.choices) == bool(wanted.choices)
        self._observed = self._match("observation", *map(observed_values, (recorded, wanted)))
        self._acted = self._match("action", *(values_of(s.action) for s in (recorded, wanted)))
        if len(self._acted) < recorded.action.size:
            raise DataError(
                f"it has {recorded.action.size} action values, and the target {len(self._acted)}"
            )
        in_order = self._acted == sorted(self._acted)
        actuation = _actuation(recorded.loop)
        self._same_loop = actuation == _actuation(wanted.loop) and (in_order or actuation == Loop())
        if wanted.loop.max_correction and not self._same_loop:
            raise DataError(
                "residual control needs recordings of a run with the same max_correction, "
                "rate limit and delay"
            )
        self._same_choices = (
            in_order
            and self._same_loop
            and np.array_equal(recorded.policy_range, wanted.policy_range)
        )
        self.keeps_order = in_order and self._observed == list(range(recorded.observation_size))
        self._same_inputs = (
            self.keeps_order
            and recorded.loop == wanted.loop
            and recorded.context_size == wanted.context_size
        )

    def episode(self, given: Episode) -> tuple[Episode, Array, str | None]:
        """The new episode, which steps the target could take, and why it could not the first."""
        wanted = self._wanted
        flat = self._recorded.flatten(given.observations)[:, self._observed]
        applied = self._actions(given.actions)
        possible, reason = self._possible(given, applied)
        applied = applied.clip(wanted.action.low.ravel(), wanted.action.high.ravel())
        fields = self._own_choices(given) if self._same_loop else self._choices_for(given, applied)
        if not self._same_kind:
            fields["log_likelihoods"] = None
        if not self._same_choices:
            fields["draws"] = None
        context = given.context
        if not self._same_inputs:
            context = self._context(flat, self._references(given), applied, fields)
        for name, values in {"actions": applied, **fields}.items():
            if name.endswith("actions") and values is not None:
                fields[name] = values.reshape(-1, *wanted.action.shape).astype(wanted.action.dtype)
        adapted = replace(given, observations=self._signals(flat, given), context=context, **fields)
        return adapted, possible, reason

    def _match(self, what: str, theirs: list[Element], ours: list[Element]) -> list[int]:
        """For each of the target's values, its place among the recorded ones, in the same unit."""
        places, renamed = match(what, theirs, ours)
        self.renamed += renamed
        for place, value in zip(places, ours, strict=True):
            recorded = theirs[place]
            # A log with neither unit nor bounds may well hold normalised values.
            is_unknown = not recorded.unit and np.isinf(recorded.bounds).all()
            if not is_unknown and (difference := unit_difference(recorded, value)):
                raise DataError(difference)
        return places

    def _actions(self, actions: Array) -> Array:
        return actions.reshape(len(actions), -1)[:, self._acted].astype(np.float64)

    def _possible(self, given: Episode, applied: Array) -> tuple[Array, str | None]:
        action, loop = self._wanted.action, self._wanted.loop
        low, high = action.low.ravel(), action.high.ravel()
        slack = _SLACK * (high - low)
        outside = (applied < low - slack) | (applied > high + slack)
        if self._wanted.choices:
            outside |= applied != applied.round()
        bad = outside
        if loop.max_change and not self._same_loop:
            change = np.abs(np.diff(applied, axis=0, prepend=[loop.rest_action]))
            bad = outside | (change > np.array(loop.max_change) + slack)
        if not bad.any():
            return np.ones(len(bad), bool), None
        step, at = np.argwhere(bad)[0]
        what = "choices " * bool(self._wanted.choices)
        problem = (
            f"is {applied[step, at]:g}, outside the target's {what}{low[at]:g} to {high[at]:g}"
            if outside[step, at]
            else f"changes by {change[step, at]:g}, and the rate limit is {loop.max_change[at]:g}"
        )
        return ~bad.any(axis=1), f"{_place(given, step)}: {action.label(at)} {problem}"

    def _own_choices(self, given: Episode) -> dict[str, Any]:
        """What the recorded controller proposed means the same on the target."""
        fields: dict[str, Any] = {
            name: None if (values := getattr(given, name)) is None else self._actions(values)
            for name in ("proposed_actions", "base_actions")
        }
        if (proposed := fields["proposed_actions"]) is not None:
            # Where the target's bounds are wider, it would not have clipped these as they were.
            theirs, ours = self._recorded.action, self._wanted.action
            low, high = (self._actions(bound[None]) for bound in (theirs.low, theirs.high))
            slack = _SLACK * (high - low)
            low = np.where(ours.low.ravel() < low - slack, low, -np.inf)
            high = np.where(ours.high.ravel() > high + slack, high, np.inf)
            if np.any((held := proposed.clip(low, high)) != proposed):
                fields.update(proposed_actions=held, log_likelihoods=None)
        return fields

    def _choices_for(self, given: Episode, applied: Array) -> dict[str, Any]:
        """What a policy must propose in the target's loop for just these actions to be applied."""
        # No recorded step feels the last proposals, so any will do.
        ahead = np.minimum(np.arange(len(applied)) + self._wanted.loop.delay, len(applied) - 1)
        flags = given.interventions
        return {
            "proposed_actions": applied[ahead],
            "base_actions": None,
            "log_likelihoods": None,
            "interventions": None if flags is None else flags & int(Intervention.TAKEN_OVER),
        }

    def _references(self, given: Episode) -> Array:
        """At each observation, those references that the wanted observation does not show."""
        columns = [
            self._reference(given, number, track)
            for number, track in enumerate(self._wanted.loop.tracks)
            if track.reference is None
        ]
        values = np.array(columns, np.float64).reshape(len(columns), len(given) + 1).T
        if not np.isfinite(values).all():
            step = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise DataError(f"{_place(given, step)}: the reference is not finite")
        return values

    def _reference(self, given: Episode, number: int, track: Track) -> Array:
        recorded, signal = self._recorded, self._observed[track.signal]
        places = zip(recorded.loop.tracks, input_places(recorded).references, strict=True)
        for theirs, place in places:
            if theirs.signal == signal:
                return recorded.flatten(given.observations, given.context)[:, place]
        logged = given.aux.get(reference_name(name := name_at(recorded, signal)))
        if logged is not None and logged.size == len(given):
            return np.append(logged, logged[-1])
        if number in self._constants:
            return np.full(len(given) + 1, self._constants[number])
        raise DataError(
            f"it does not say which reference {name} had; "
            f"import it with references: {{{name}: COLUMN}} in the map"
        )

    def _context(
        self, flat: Array, references: Array, applied: Array, fields: dict[str, Any]
    ) -> Array | None:
        spec, proposed, own = self._wanted, fields["proposed_actions"], applied
        if not spec.context_size:
            return None
        low, high = spec.action.low.ravel(), spec.action.high.ravel()
        chosen = applied if proposed is None else proposed.clip(low, high)
        if (bases := fields["base_actions"]) is not None:
            bound = spec.policy_range[1]
            own = ((applied if proposed is None else proposed) - bases).clip(-bound, bound)
        state, rows = LoopState(spec), []
        for step in range(0 if self._same_loop else spec.loop.delay):
            state.delay(applied[min(step, len(applied) - 1)])
        for step, observation in enumerate(flat):
            rows.append(state.input(observation, references[step])[len(observation) :])
            if step < len(applied):
                state.limit_rate(state.delay(chosen[step]))  # which the integrators take note of
                state.advance(observation, applied[step], own[step])
        return np.array(rows, spec.input_dtype)

    def _signals(self, flat: Array, given: Episode) -> Observations:
        signals = {}
        for signal in self._wanted.observations:
            values = flat[:, self._wanted.places[signal.name]]
            with np.errstate(all="ignore"):
                cast = values.astype(signal.dtype)
            lost = np.isinf(cast) if cast.dtype.kind == "f" else cast != values
            if lost.any():
                step, at = np.argwhere(lost)[0]
                raise DataError(
                    f"{_place(given, step)}: {signal.label(at)} is {values[step, at]:g}, "
                    f"which is no {signal.dtype}"
                )
            signals[signal.name] = cast.reshape(-1, *signal.shape)
        return signals if self._wanted.keyed else signals[PLAIN]


def _actuation(loop: Loop) -> Loop:
    """The part of a loop that decides which action is applied."""
    rest = loop.rest_action if loop.delay or loop.max_change else ()
    return Loop(0, loop.delay, loop.max_change, rest, loop.max_correction)


def _place(episode: Episode, step: int) -> str:
    return f"episode {episode.id}, step {episode.first_step + step}"
