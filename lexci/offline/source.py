"""The seam between `lexci import` and the kinds of file that it reads."""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.action_parts import ActionPart, part_name
from lexci.core.episode import Episode, Intervention
from lexci.core.errors import DataError, LexciError, UsageError, describe
from lexci.core.installing import how_to_install
from lexci.core.job import Job, JobKey, Upload
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.core.text import printable

FRAGMENT_STEPS = 4096  # a longer episode is stored in pieces of about this length

_PREFIX = f"{secrets.token_hex(8)}-"
_NUMBERS = itertools.count()


class RecordingSource(Protocol):
    MAP_KEYS: tuple[str, ...]  # those that it heeds

    def claims(self, path: Path, head: bytes) -> bool:
        """`head` is the start of a file, and empty for a folder."""

    def read(self, path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
        """Episodes, or their fragments in order. An error names the file and the place."""


def new_id() -> str:
    return f"{_PREFIX}{next(_NUMBERS)}"


def is_new(episode_id: str, since: str) -> bool:
    """Whether `new_id` made it after it made `since`."""
    return episode_id.startswith(_PREFIX) and (len(episode_id), episode_id) > (len(since), since)


def as_upload(episode: Episode, hardware: bool = False) -> Upload:
    """A recording answers no job, so it gets a blank one."""
    job = Job(JobKey(episode.kind, 0, 0), seed=0, policy_version=episode.policy_version)
    return Upload(episode, job, hardware=hardware)


def library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UsageError(
            f"the format {extra} needs {error.name or name}; {how_to_install(extra)}"
        ) from None


@contextmanager
def reading(path: Path, kind: str, advice: str = "") -> Iterator[None]:
    """A damaged file brings up errors of every kind in a library."""
    try:
        yield
    except LexciError:
        raise
    except Exception as error:
        problem = printable(describe(error), 300)
        raise DataError(f"{path} cannot be read as {kind}: {problem}{advice}") from None


def mapped_spec(
    mapping: RecordingMap,
    observations: tuple[Signal, ...],
    keyed: bool = False,
    units: tuple[str, ...] = (),
) -> Spec:
    """With the map's actions in these units, laid out as a plant with named signals has them."""
    names, discrete = tuple(mapping.actions), mapping.discrete_actions
    low, high = np.array(list(mapping.actions.values()), np.float64).T
    if discrete and len(names) == 1:
        action = Signal("action", "int64", low.reshape(()), high.reshape(()), names, units)
        return Spec(observations, action, keyed, mapping.period)
    parts = tuple(
        ActionPart(part_name(name), "int64" if name in discrete else "float64", ())
        for name in (names if discrete else ())
    )
    action = Signal("action", "float64", low, high, names, units)
    return Spec(observations, action, keyed, mapping.period, action_parts=parts)


def clipped(episode: Episode, spec: Spec) -> Episode:
    """For sources that log the policy's choice, which a target then holds to its bounds."""
    proposed, action = episode.actions, spec.action
    outside = ((proposed < action.low) | (proposed > action.high)).reshape(len(episode), -1)
    # The nearest choice is not nearly the same.
    if not outside.any() or outside[:, [value.place for value in spec.discrete]].any():
        return episode
    return replace(
        episode,
        actions=proposed.clip(action.low, action.high).astype(proposed.dtype),
        proposed_actions=proposed,
        interventions=np.where(outside.any(axis=1), Intervention.CLIPPED, 0).astype(np.uint8),
    )
