"""Reads recordings as episodes of a target's spec, or says why they do not fit."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np

from lexci.core.checks import non_finite
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.spec import Spec
from lexci.offline.adaptation import Adaptation, Allowances, possible_parts, unmeasured_places
from lexci.storage.episodes import stored_revisions, stored_uploads, whole_episodes
from lexci.storage.revisions import with_latest_names
from lexci.targets.mapping import names_at
from lexci.task.reward import Scorer, reference_name

log = logging.getLogger(__name__)


def recorded_spec(path: str | PathLike[str]) -> Spec:
    """That of a dataset, a run folder or a spool. Of a run that has changed, the newest."""
    for spec, _ in stored_uploads(path := Path(path).expanduser()):
        revisions = stored_revisions(path)
        return revisions[-1].spec if len(revisions) > 1 else spec
    raise DataError(f"{path} holds no episode")


def spec_without_references(path: str | PathLike[str], shown: Collection[str]) -> Spec:
    """The recorded spec, less the columns that a log's map names as `references`.

    Where lexci makes a reference, the target does not observe it. The columns in `shown` stay.
    """
    spec = recorded_spec(path)
    recorded, upload = next(iter(stored_uploads(Path(path).expanduser())))
    if spec.keyed or spec.loop.tracks or spec.difference(recorded):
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
    reward: Scorer | None = None,
    constants: Mapping[int, float] | None = None,
    allowances: Allowances | None = None,
) -> Iterator[Episode]:
    """The whole episodes there that are not set aside, as a target with `spec` would record them.

    A DataError says why they do not fit. A step whose action that target would not apply is such a
    reason. With `cut` it is left out instead, and the fragments around it are given. Of a run that
    has changed, whatever does not fit is left out. The last three are as for `Adaptation`.
    """
    steps = left_out = 0
    first_reason, remarks = "", dict[str, None]()
    revisions = stored_revisions(folder := Path(path).expanduser())
    has_changed = len(revisions) > 1
    try:
        for recorded, group in groupby(stored_uploads(folder), key=lambda found: found[0]):
            named = with_latest_names(recorded, revisions) if has_changed else recorded
            parts = (upload.episode for _, upload in group)
            usable = (part for part in parts if not (part.set_aside or non_finite(part, recorded)))
            adaptation = None
            for given in whole_episodes(usable):
                try:
                    adaptation = adaptation or Adaptation(
                        named, spec, constants, reward, allowances
                    )
                    episode, possible, reason = adaptation.episode(given)
                except DataError as error:
                    if not has_changed:
                        raise
                    episode, possible, reason = given, np.zeros(len(given), bool), str(error)
                else:
                    remarks |= dict.fromkeys(remarks_on(adaptation, episode))
                if reason and not (cut or has_changed):
                    raise DataError(reason)
                first_reason = first_reason or reason or ""
                steps += len(episode)
                left_out += int(np.count_nonzero(~possible))
                yield from possible_parts(episode, possible)
        if left_out and left_out == steps:
            raise DataError(first_reason)
    except DataError as error:
        raise DataError(f"{path} does not fit the target: {error}") from None
    for remark in remarks:
        log.warning("%s: %s", path, remark)
    if left_out:
        log.warning("%s: left out %d of %d steps; first, %s", path, left_out, steps, first_reason)


def remarks_on(adaptation: Adaptation, adapted: Episode) -> Iterator[str]:
    """Where an episode holds more than was recorded."""
    if renamed := adaptation.map.renamed:
        yield f"going by their order, {', '.join(renamed)}"
    if places := unmeasured_places(adapted):
        yield f"it has no measurements of {names_at(adaptation.map.new, places)}"
    if names := sorted(adaptation.drawn_references):
        yield f"{', '.join(names)} had no reference, and gets one as the task would draw it"
