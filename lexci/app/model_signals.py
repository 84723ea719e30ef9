"""Which of the recorded signals a plant model has, and which of them it replays."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.joint import JointSpec
from lexci.core.signals import Signal
from lexci.core.spec import ACTION_MASK, DESIRED_GOAL, Loop, Spec
from lexci.core.text import name_and_unit, suggestion
from lexci.models.identified import Roles, observed_labels
from lexci.models.plant_model import MOST_SIGNALS
from lexci.models.roles import find_roles, scenario_signals
from lexci.models.structure import Series
from lexci.offline.adapting import recorded_spec, spec_without_references
from lexci.storage.episodes import stored_revisions
from lexci.targets.describing import named_signals
from lexci.targets.matching import Element, elements_of, match
from lexci.task.naming import places_named
from lexci.task.reward import reference_name


def model_spec(paths: Sequence[Path], config: Config | None) -> Spec:
    """The first recording's signals, as far as the config has them, with nothing around them."""
    if isinstance(spec := recorded_spec(paths[0]), JointSpec):
        raise DataError(f"{paths[0]} has several agents, and a plant model has none")
    if config is not None:
        if config.task.track:
            stated = (tracked.reference for tracked in config.task.track.values())
            spec = spec_without_references(paths[0], [e for e in stated if isinstance(e, str)])
        spec = _named_by(config, replace(spec, loop=Loop()))
        spec = replace(spec, period=spec.period or config.realtime.period)
    if spec.observation_size > MOST_SIGNALS:
        raise DataError(
            f"a model has at most {MOST_SIGNALS} observed values, and {paths[0]} has "
            f"{spec.observation_size:,}; choose some with target.observation_names and --config"
        )
    low, high = spec.action.low, spec.action.high
    revised = (revision.spec for path in paths for revision in stored_revisions(path))
    for action in (each.action for each in (*map(recorded_spec, paths[1:]), *revised)):
        if (action.labels, action.shape) == (spec.action.labels, low.shape):
            low, high = np.minimum(low, action.low), np.maximum(high, action.high)
    return replace(spec, action=replace(spec.action, low=low, high=high), loop=Loop())


def roles_of(
    spec: Spec,
    episodes: Sequence[Episode],
    records: Sequence[Series],
    config: Config | None,
    replay: Sequence[str] | None,
) -> Roles:
    """`records` are of the same steps as `episodes`."""
    controlled, references = _stated_roles(spec, episodes, config)
    return find_roles(records, _replayed(spec, records, controlled, references, replay), references)


def has_references(spec: Spec, episodes: Sequence[Episode]) -> bool:
    """A controller has followed those. Where the observation lacks them, no data would show it."""
    keys = {reference_name(label.name) for label in observed_labels(spec)}
    return any(keys & episode.aux.keys() for episode in episodes)


def _named_by(config: Config, spec: Spec) -> Spec:
    """Signals that have names are chosen by the config's, and the others are given those."""
    observations, action = spec.observations, spec.action
    if not all(each.labels for each in observations):
        observations = named_signals(config, "observation_names", observations)
    elif config.target.observation_names and not spec.keyed:
        observations = (_chosen(config, observations[0]),)
    if not action.labels:
        (action,) = named_signals(config, "action_names", (action,))
    return replace(spec, observations=observations, action=action)


def _chosen(config: Config, signal: Signal) -> Signal:
    names, units = zip(*map(name_and_unit, config.target.observation_names or ()), strict=True)
    recorded, unbounded = elements_of(signal), (-math.inf, math.inf)
    wanted = [Element("", name, "", name, unbounded) for name in names]
    try:
        places, _ = match("observation", recorded, wanted)
    except DataError as error:
        problem = f"do not fit the recording: {error}"
        raise config.error("target.observation_names", problem) from None
    units = tuple(unit or recorded[place].unit for unit, place in zip(units, places, strict=True))
    low, high = signal.low.ravel()[places], signal.high.ravel()[places]
    return replace(signal, low=low, high=high, labels=names, units=units)


def _stated_roles(
    spec: Spec, episodes: Sequence[Episode], config: Config | None
) -> tuple[set[int], set[int]]:
    """The places of the signals that a task controls, and of their references and goals."""
    controlled, references = set[int](), set[int]()
    for place, label in enumerate(observed_labels(spec)):
        key = reference_name(label.name)
        if not (logged := [episode for episode in episodes if key in episode.aux]):
            continue
        controlled.add(place)
        columns = np.vstack([spec.flatten(episode.observations)[:-1] for episode in logged])
        values = np.concatenate([episode.aux[key].reshape(-1, 1) for episode in logged])
        references |= set(np.flatnonzero(np.isclose(columns, values, atol=0).all(axis=0)).tolist())
    for name, tracked in config.task.track.items() if config else ():
        controlled |= _places(spec, str(name), "task.track")
        if isinstance(tracked.reference, str):
            references |= _places(spec, tracked.reference, f"task.track.{name}.reference")
    for name in spec.places:
        if name == DESIRED_GOAL or name.partition("/")[0] == ACTION_MASK:
            references |= _places(spec, name, name)
    return controlled, references - controlled


def _replayed(
    spec: Spec,
    records: Sequence[Series],
    controlled: Collection[int],
    references: Collection[int],
    names: Sequence[str] | None,
) -> set[int]:
    places = set(range(spec.observation_size))
    if names is not None:
        found = {place for name in names for place in _places(spec, name, "--replay")}
        if found == places:
            raise UsageError("--replay names every signal, which leaves nothing to predict")
        return found
    found = {*references, *scenario_signals(records, places - {*controlled, *references})}
    if found == places:
        raise DataError(
            "the actions have no clear effect on any signal, so the data hardly excite the plant; "
            "record larger steps of the actions, or name the scenario's signals with --replay"
        )
    return found


def _places(spec: Spec, name: str, where: str) -> set[int]:
    if not (found := {place for span in places_named(name, spec) for place in range(*span)}):
        known = [label.name for label in observed_labels(spec)]
        raise UsageError(f"{where}: {name} is no recorded signal; {suggestion(name, known)}")
    return found
