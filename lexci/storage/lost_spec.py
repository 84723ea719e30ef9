"""What stands in where damage has taken every copy of an episode file's spec."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from lexci.core.arrays import PLAIN, Array
from lexci.core.episode import Episode
from lexci.core.errors import DataError, LexciError
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.storage.policies import load_policy
from lexci.storage.run_files import is_run
from lexci.wire.tensors import decode_tensor, decode_tensors
from lexci.wire.v1 import data_pb2


def files_of_same_run(path: Path) -> list[Path]:
    """The other episode files of its run folder, or of its run's folder in a spool."""
    folder = path.absolute().parent
    found: Iterable[Path]
    if is_run(folder.parent):
        found = folder.parent.glob(f"*/*{path.suffix}")
    else:
        found = folder.glob("*") if folder.name.startswith("run-") else ()
    return sorted(file for file in found if file.is_file() and file != path.absolute())


def specs_of_policies(path: Path) -> Iterator[Spec]:
    """Of the run folder in which the file lies."""
    if is_run(run := path.absolute().parent.parent):
        for file in sorted(run.glob("policies/*.lexci")):
            with suppress(LexciError):
                yield load_policy(file).spec


def inferred_spec(episodes: Iterable[data_pb2.Episode]) -> Spec | None:
    """The signals' shapes and types, and the range of the actions that were applied."""
    first, lows, highs = None, [], []
    for episode in episodes:
        with suppress(DataError, ValueError):
            actions = decode_tensor(episode.actions, "actions")
            first = first or (decode_tensors(episode.observations), actions)
            if actions.shape[1:] == first[1].shape[1:] and np.isfinite(actions).all():
                lows.append(actions.min(0))
                highs.append(actions.max(0))
    if first is None or not lows:
        return None
    (signals, actions), low, high = first, np.min(lows, 0), np.max(highs, 0)
    low, high = np.array(low, float), np.array(np.where(low < high, high, low + 1.0), float)
    # Choices count as plain numbers where those that were applied are fewer than the mask's.
    for dtype in (actions.dtype.name, "float64"):
        with suppress(DataError):
            observations = tuple(_unbounded(name, rows) for name, rows in signals.items())
            action = Signal("action", dtype, low, high)
            return Spec(observations, action, keyed=signals.keys() != {PLAIN})
    return None


def _unbounded(name: str, rows: Array) -> Signal:
    shape = rows.shape[1:]
    return Signal(name, rows.dtype.name, np.full(shape, -np.inf), np.full(shape, np.inf))


def without_loop(episode: Episode) -> Episode:
    """An inferred spec has no history, delay, rate limit or residual control."""
    if episode.context is None and episode.base_actions is None:
        return episode
    columns = ("context", "base_actions", "proposed_actions", "draws", "log_likelihoods")
    return replace(episode, **dict.fromkeys(columns))  # type: ignore[arg-type]
