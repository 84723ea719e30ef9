"""lexci identify: from recordings to the file of a plant model, and its plot."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lexci.config.bench import Target
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import ACTION_MASK, DESIRED_GOAL, Loop, Spec
from lexci.core.text import suggestion
from lexci.models.identification import FEWEST_STEPS, Identification, identify
from lexci.models.identified import observed_labels
from lexci.models.model_file import is_model, save_model
from lexci.models.roles import find_roles, scenario_signals
from lexci.models.shortcomings import shortcomings
from lexci.models.structure import Series
from lexci.offline.adapting import adapted_episodes, recorded_spec, spec_without_references
from lexci.report.identification import is_plot, plot
from lexci.storage.files import write_atomically
from lexci.targets.describing import name_and_unit, with_names
from lexci.targets.matching import Element, match, observed_values
from lexci.task.naming import places_named
from lexci.task.reward import TARGET_REWARD, reference_name

log = logging.getLogger(__name__)

_MOST_SIGNALS = 64
_MOST_STEPS, _STRETCH = 50_000, 2_500  # of more steps, evenly spread stretches are fitted


class Outcome(NamedTuple):
    found: Identification
    episodes: int
    steps: int
    warnings: list[str]
    plot: Path


def identify_plant(
    paths: Sequence[Path],
    out: Path,
    config: Config | None = None,
    test: Path | None = None,
    replay: Sequence[str] | None = None,
) -> Outcome:
    out = out.expanduser()
    page = out.parent / f"{out.name}.html"
    for file, is_ours, kind in ((out, is_model, "plant model"), (page, is_plot, "plot of one")):
        if file.exists() and not is_ours(file):
            raise UsageError(f"{file} exists and is no {kind}; choose another --out")
    paths = list({path.expanduser().resolve(): path for path in paths}.values())
    if test and test.expanduser().resolve() in (path.expanduser().resolve() for path in paths):
        raise UsageError(f"--test {test} is also among the recordings to fit; name it only once")
    spec = _spec(paths, config)
    episodes = [episode for path in paths for episode in adapted_episodes(path, spec, cut=True)]
    tests = [_record(spec, each) for each in adapted_episodes(test, spec, cut=True)] if test else []
    if test and not tests:
        raise DataError(f"--test {test} holds no usable episode")
    lengths = np.sort([len(episode) for episode in episodes])
    if (steps := int(lengths.sum())) < FEWEST_STEPS:
        raise DataError(f"a model needs {FEWEST_STEPS} steps or more, and there are {steps}")
    typical = int(lengths[np.searchsorted(lengths.cumsum(), steps / 2)])
    fitted = _thinned(episodes, steps)
    records = [_record(spec, episode) for episode in fitted]
    controlled, references = _stated_roles(spec, fitted, config)
    replayed = _replayed(spec, records, controlled, references, replay)
    roles = find_roles(records, replayed, references)
    rewards = [episode.aux.get(TARGET_REWARD, episode.rewards) for episode in fitted]
    found = identify(spec, records, rewards, roles, typical, tests)
    warnings = list(shortcomings(found))
    if ended := sum(episode.terminated and not episode.cause for episode in episodes):
        warnings.append(
            f"the plant itself ended {ended:,} of the episodes, and the model never does; "
            "state where they end in safety.observation_limits"
        )
    content = plot(out.name, found, warnings)
    save_model(found.plant, out)
    write_atomically(page, content)
    return Outcome(found, len(episodes), steps, warnings, page)


def _spec(paths: Sequence[Path], config: Config | None) -> Spec:
    """The first recording's signals, as far as the config has them, with nothing around them."""
    spec = recorded_spec(paths[0])
    if config is not None:
        if config.task.track:
            stated = (tracked.reference for tracked in config.task.track.values())
            spec = spec_without_references(paths[0], [e for e in stated if isinstance(e, str)])
        spec = _named_by(config, replace(spec, loop=Loop()))
        spec = replace(spec, period=spec.period or config.realtime.period)
    if spec.observation_size > _MOST_SIGNALS:
        raise DataError(
            f"a model has at most {_MOST_SIGNALS} observed values, and {paths[0]} has "
            f"{spec.observation_size:,}; choose some with target.observation_names and --config"
        )
    low, high = spec.action.low, spec.action.high
    for action in (recorded_spec(path).action for path in paths[1:]):
        if (action.labels, action.shape) == (spec.action.labels, low.shape):
            low, high = np.minimum(low, action.low), np.maximum(high, action.high)
    return replace(spec, action=replace(spec.action, low=low, high=high), loop=Loop())


def _named_by(config: Config, spec: Spec) -> Spec:
    """Signals that have names are chosen by the config's, and the others are given those."""
    signal, texts = spec.observations[0], config.target.observation_names
    if not spec.action.labels:
        unnamed = config.model_copy(
            update={"target": Target(action_names=config.target.action_names)}
        )
        spec = with_names(unnamed, spec)
    if not all(each.labels for each in spec.observations):
        return replace(with_names(config, spec), action=spec.action)
    if spec.keyed or not texts:
        return spec
    unbounded = -math.inf, math.inf
    wanted = [Element("", name, unit, name, unbounded) for name, unit in map(name_and_unit, texts)]
    try:
        places, _ = match("observation", observed_values(spec), wanted)
    except DataError as error:
        raise config.error(
            "target.observation_names", f"do not fit the recording: {error}"
        ) from None
    chosen = replace(
        signal,
        low=signal.low.ravel()[places],
        high=signal.high.ravel()[places],
        labels=tuple(each.name for each in wanted),
        units=tuple(
            each.unit or observed_values(spec)[place].unit
            for each, place in zip(wanted, places, strict=True)
        ),
    )
    return replace(spec, observations=(chosen,))


def _record(spec: Spec, episode: Episode) -> Series:
    actions = episode.actions.reshape(len(episode), -1)
    return Series(spec.flatten(episode.observations).astype(float), actions.astype(float))


def _thinned(episodes: list[Episode], steps: int) -> list[Episode]:
    if steps <= _MOST_STEPS:
        return episodes
    parts = [
        episode.part(start, min(start + _STRETCH, len(episode)))
        for episode in episodes
        for start in range(0, len(episode), _STRETCH)
    ]
    chosen = np.linspace(0, len(parts) - 1, len(parts) * _MOST_STEPS // steps)
    parts = [parts[round(place)] for place in chosen]
    log.info("fitting %s evenly spread steps of %s", f"{sum(map(len, parts)):,}", f"{steps:,}")
    return parts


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
    for name in spec.places.keys() & {DESIRED_GOAL, ACTION_MASK}:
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
