"""Turns one recorded episode into what a target with another spec would have recorded."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lexci.core.arrays import PLAIN, Array, Observations
from lexci.core.batch import UNMEASURED
from lexci.core.checks import non_finite
from lexci.core.episode import Episode
from lexci.core.errors import DataError, describe
from lexci.core.loop_state import LoopState, input_places
from lexci.core.spec import Spec, Track
from lexci.core.spec_map import ABSENT
from lexci.offline.choices import ChoiceMap, Choices, step_name
from lexci.targets.mapping import check_period, map_specs, names_at
from lexci.task.naming import name_at
from lexci.task.reward import Scorer, reference_name


@dataclass(frozen=True)
class Allowances:
    """What a recording may lack, or hold, beyond what the target would have recorded."""

    unmeasured: bool = False  # observed values. They are 0 then, and marked in the episode's aux
    any_action: bool = False  # a model of the plant also learns from those that the guard forbids
    references: Callable[[int], Iterator[Array | None]] | None = None  # as `References.of_episode`
    # Under residual control, the existing controller's actions: from the observations, the
    # references that lexci makes, and the logged actions.
    base_actions: Callable[[Observations, Array, Array], Array] | None = None


class Adaptation:
    """From one spec to another. Making one raises DataError if no episode could fit.

    `constants` are the references, by the number of their track, that hold where the recording
    has none. A `reward` replaces the recorded one.
    """

    def __init__(
        self,
        recorded: Spec,
        wanted: Spec,
        constants: Mapping[int, float] | None = None,
        reward: Scorer | None = None,
        allowances: Allowances | None = None,
    ) -> None:
        self._recorded, self._wanted, self._constants = recorded, wanted, constants or {}
        self._reward, self._allowed = reward, allowances or Allowances()
        check_period(recorded, wanted)
        self.map = found = map_specs(recorded, wanted, partly=self._allowed.unmeasured)
        self._choices = ChoiceMap(found, self._allowed.any_action)
        self._lacks_bases = bool(wanted.loop.max_correction and not recorded.loop.max_correction)
        if self._lacks_bases and self._allowed.base_actions is None:
            raise DataError("residual control needs recordings of a run with residual control")
        self._same_inputs = found.keeps_networks and recorded.loop == wanted.loop
        self._same_inputs &= recorded.context_size == wanted.context_size
        self.drawn_references: set[str] = set()  # the signals that have had none

    def episode(
        self, given: Episode, before: Episode | None = None
    ) -> tuple[Episode, Array, str | None]:
        """The new episode, which steps the target could take, and why it could not the first.

        For a fragment, `before` is what has become of the one before it, or of its last step.
        """
        flat, unmeasured = self._observed(given)
        observations, references = self._signals(flat, given), self._references(given)
        choices = self._choices.of(given)
        if self._lacks_bases and (base_actions := self._allowed.base_actions):
            logged = choices.applied if choices.proposed is None else choices.proposed
            choices = choices._replace(bases=base_actions(observations, references, logged))
        choices, possible, reason = self._choices.checked(given, choices)
        context = given.context
        if not self._same_inputs:
            context = self._context(given, flat, references, choices, before)
        aux = {name: values for name, values in given.aux.items() if name != UNMEASURED}
        if unmeasured.any():
            aux[UNMEASURED] = np.broadcast_to(unmeasured, (len(given), len(unmeasured)))
        fields = self._choices.fields(given, choices)
        adapted = replace(given, observations=observations, context=context, aux=aux, **fields)
        return self._rescored(adapted, before, unmeasured), possible, reason

    def _observed(self, given: Episode) -> tuple[Array, Array]:
        """The flat observations, and which of their values nobody has measured."""
        places, loop = np.array(self.map.observed), self._wanted.loop
        flat, unmeasured = self._recorded.flatten(given.observations)[:, places], places == ABSENT
        if UNMEASURED in given.aux:
            unmeasured |= given.aux[UNMEASURED][0, places].astype(bool)
        flat[:, unmeasured] = 0
        for track in loop.tracks:  # a reference that the plant shows now may be on record
            is_new = track.reference is not None and unmeasured[track.reference]
            if is_new and (recorded := self._recorded_reference(given, track)) is not None:
                flat[:, track.reference], unmeasured[track.reference] = recorded, False
        needed = {each.signal for each in loop.keep}
        needed |= {at for t in loop.tracks for at in (t.signal, t.reference) if at is not None}
        self._require_measured(sorted(needed), unmeasured)
        return flat, unmeasured

    def _require_measured(self, places: list[int], unmeasured: Array) -> None:
        if lacking := [place for place in places if unmeasured[place]]:
            raise DataError(f"the task needs {names_at(self._wanted, lacking)}, which it lacks")

    def _rescored(self, episode: Episode, before: Episode | None, unmeasured: Array) -> Episode:
        if (reward := self._reward) is None:
            return episode
        try:
            episode = reward.rescored(episode, before)
        except Exception as error:
            self._require_measured(reward.places_read(), unmeasured)  # the likelier cause
            raise DataError(f"episode {episode.id}: {describe(error)}") from None
        self._require_measured(reward.places_read(), unmeasured)
        if problem := non_finite(episode, self._wanted):
            raise DataError(f"episode {episode.id}: under the task, {problem}")
        return episode

    def _references(self, given: Episode) -> Array:
        """At each observation, those references that the wanted observation does not show."""
        made = [(n, t) for n, t in enumerate(self._wanted.loop.tracks) if t.reference is None]
        columns = [self._reference(given, at, *each) for at, each in enumerate(made)]
        values = np.array(columns, np.float64).reshape(len(columns), len(given) + 1).T
        if not np.isfinite(values).all():
            step = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise DataError(f"{step_name(given, step)}: the reference is not finite")
        return values

    def _reference(self, given: Episode, column: int, number: int, track: Track) -> Array:
        if (recorded := self._recorded_reference(given, track)) is not None:
            return recorded
        if number in self._constants:
            return np.full(len(given) + 1, self._constants[number])
        name = name_at(self._recorded, self.map.observed[track.signal])
        if self._allowed.references is None:
            raise DataError(
                f"it does not say which reference {name} had; "
                f"import it with references: {{{name}: COLUMN}} in the map"
            )
        # The plant knows nothing of such a reference, so its steps are as true under any other.
        self.drawn_references.add(name)
        drawn = self._allowed.references(zlib.crc32(given.id.encode(errors="replace")))
        return np.array(list(islice(drawn, given.first_step, given.first_step + len(given) + 1)))[
            :, column
        ]

    def _recorded_reference(self, given: Episode, track: Track) -> Array | None:
        recorded, signal = self._recorded, self.map.observed[track.signal]
        if signal == ABSENT:
            return None
        places = zip(recorded.loop.tracks, input_places(recorded).references, strict=True)
        for theirs, place in places:
            if theirs.signal == signal:
                return recorded.flatten(given.observations, given.context)[:, place]
        logged = given.aux.get(reference_name(name_at(recorded, signal)))
        is_there = logged is not None and logged.size == len(given)
        return np.append(logged, logged[-1]) if logged is not None and is_there else None

    def _context(
        self,
        given: Episode,
        flat: Array,
        references: Array,
        chosen: Choices,
        before: Episode | None,
    ) -> Array | None:
        spec, applied = self._wanted, chosen.applied
        if not spec.context_size:
            return None
        proposed, own = self._choices.as_seen(given, chosen)
        state, rows = LoopState(spec), []
        if before is not None:
            state.restore(spec.flatten(before.observations, before.context)[-1])
        for step in range(0 if self._choices.same_path else spec.loop.delay):
            state.delay(applied[min(step, len(applied) - 1)])
        for step, observation in enumerate(flat):
            rows.append(state.input(observation, references[step])[len(observation) :])
            if step < len(applied):
                state.limit_rate(state.delay(proposed[step]))  # which the integrators take note of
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
                    f"{step_name(given, step)}: {signal.label(at)} is {values[step, at]:g}, "
                    f"which is no {signal.dtype}"
                )
            signals[signal.name] = cast.reshape(-1, *signal.shape)
        return signals if self._wanted.keyed else signals[PLAIN]


def unmeasured_places(episode: Episode) -> list[int]:
    """In the flat observation of an adapted episode."""
    return np.flatnonzero(episode.aux[UNMEASURED][0]).tolist() if UNMEASURED in episode.aux else []


def filled(episode: Episode, spec: Spec, values: Array) -> Episode:
    """With these values of the flat observation wherever it has no measurement."""
    inputs, places = spec.flatten(episode.observations, episode.context), input_places(spec)
    for place in unmeasured_places(episode):
        inputs[:, [at for at in places.observations[:, place] if at >= 0]] = values[place]
    return replace(
        episode,
        observations=spec.unflatten(inputs),
        context=inputs[:, spec.observation_size :] if spec.context_size else None,
    )


def possible_parts(episode: Episode, possible: Array) -> list[Episode]:
    """The fragments that remain without the other steps."""
    if possible.all():
        return [episode]
    edges = np.flatnonzero(np.diff(possible, prepend=False, append=False))
    return [episode.part(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
