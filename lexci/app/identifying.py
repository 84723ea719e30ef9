"""lexci identify: from recordings to the file of a plant model, and its plot."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from lexci.app.episode_keeper import is_of_varied_plant
from lexci.app.model_signals import has_references, model_spec, roles_of
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import Spec
from lexci.models.identification import FEWEST_STEPS, Identification, identify
from lexci.models.model_file import is_model, save_model
from lexci.models.shortcomings import shortcomings
from lexci.models.structure import Series
from lexci.offline.adaptation import Allowances
from lexci.offline.adapting import adapted_episodes
from lexci.report.embedding import is_page_of
from lexci.report.identification import plot
from lexci.storage.files import write_atomically
from lexci.task.reward import TARGET_REWARD
from lexci.task.traces import is_simulated

log = logging.getLogger(__name__)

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
    page, is_plot = out.parent / f"{out.name}.html", partial(is_page_of, "identify")
    for file, is_ours, kind in ((out, is_model, "plant model"), (page, is_plot, "plot of one")):
        if file.exists() and not is_ours(file):
            raise UsageError(f"{file} exists and is no {kind}; choose another --out")
    distinct = {path.resolve(): path for path in paths}
    paths = list(distinct.values())
    if test and test.resolve() in distinct:
        raise UsageError(f"--test {test} is also among the recordings to fit; name it only once")
    spec = model_spec(paths, config)
    episodes = _episodes(paths, spec)
    tests = [_record(spec, each) for each in _episodes([test], spec)] if test else []
    if test and not tests:
        raise DataError(f"--test {test} holds no usable episode")
    lengths = np.sort([len(episode) for episode in episodes])
    if (steps := int(lengths.sum())) < FEWEST_STEPS:
        raise DataError(f"a model needs {FEWEST_STEPS} steps or more, and there are {steps}")
    typical = int(lengths[np.searchsorted(lengths.cumsum(), steps / 2)])
    fitted = _thinned(episodes, steps)
    records = [_record(spec, episode) for episode in fitted]
    rewards = [episode.aux.get(TARGET_REWARD, episode.rewards) for episode in fitted]
    has_feedback = has_references(spec, fitted)
    with threadpool_limits(1, "blas"):  # between such small products, more threads only spin
        roles = roles_of(spec, fitted, records, config, replay)
        found = identify(spec, records, rewards, roles, typical, tests, has_feedback)
    warnings = list(shortcomings(found))
    if ended := sum(episode.terminated and not episode.cause for episode in episodes):
        warnings.append(
            f"the plant itself ended {ended:,} of the episodes, and the model never does; "
            "state where they end in safety.observation_limits"
        )
    if spec.period is None:
        warnings.append(
            "the recordings state no period, so the model counts in steps, and no PID runs on it; "
            "give a --config with realtime.period"
        )
    if typical > _STRETCH:
        warnings.append(
            f"the model's episodes have {typical:,} steps, like the recorded ones; "
            "a run on it is much quicker with a lower target.max_episode_steps"
        )
    content = plot(out.name, found, warnings)
    save_model(found.plant, out)
    write_atomically(page, content)
    return Outcome(found, len(episodes), steps, warnings, page)


def _episodes(paths: Sequence[Path], spec: Spec) -> list[Episode]:
    """Those of the plant itself. A model of a model is made only if there is nothing else."""
    read = partial(adapted_episodes, spec=spec, cut=True, allowances=Allowances(any_action=True))
    episodes = [episode for path in paths for episode in read(path)]
    episodes = _without(episodes, is_of_varied_plant, "which lexci eval ran on a changed plant")
    if all(map(is_simulated, episodes)):
        if episodes:
            log.warning("a plant model has simulated all steps of %s", ", ".join(map(str, paths)))
        return episodes
    return _without(episodes, is_simulated, "which a plant model has simulated")


def _without(episodes: list[Episode], is_out: Callable[[Episode], bool], why: str) -> list[Episode]:
    if steps := sum(map(len, filter(is_out, episodes))):
        log.warning("left out %s steps, %s", f"{steps:,}", why)
    return [episode for episode in episodes if not is_out(episode)]


def _record(spec: Spec, episode: Episode) -> Series:
    actions = episode.actions.reshape(len(episode), -1)
    return Series(spec.flatten(episode.observations).astype(float), actions.astype(float))


def _thinned(episodes: list[Episode], steps: int) -> list[Episode]:
    if steps <= _MOST_STEPS:
        return episodes
    parts = [part for episode in episodes for part in episode.parts(_STRETCH)]
    chosen = np.linspace(0, len(parts) - 1, len(parts) * _MOST_STEPS // steps)
    parts = [parts[round(place)] for place in chosen]
    log.info("fitting %s evenly spread steps of %s", f"{sum(map(len, parts)):,}", f"{steps:,}")
    return parts
