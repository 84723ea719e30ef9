"""Holds episodes and batches against a spec."""

from collections.abc import Iterable, Iterator

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array, Observations, named
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.spec import Spec

# A name, its values, and the shape that they must have.
_Column = tuple[str, Array | None, tuple[int, ...]]

# Learning is in float32, where anything larger is as bad as an infinity.
_LARGEST = np.float64(np.finfo(np.float32).max)


def check_episode(episode: Episode, spec: Spec) -> None:
    """Raise DataError unless every array has the shape that the spec and the length call for."""
    if episode.rewards.ndim != 1 or not 0 < len(episode) <= limits.EPISODE_STEPS:
        raise DataError(f"an episode needs a list of 1 to {limits.EPISODE_STEPS:,} rewards")
    if not 0 <= episode.first_step < 2**53:
        raise DataError(f"an episode's first step cannot be {episode.first_step}")
    steps = len(episode)
    numbers = ("interventions", "log_likelihoods", "timestamps", "lateness", "members")
    _check_shapes(_episode_columns(episode, spec))
    _check_shapes((name, getattr(episode, name), (steps,)) for name in numbers)
    _check_shapes((n, values, (steps, *values.shape[1:])) for n, values in episode.aux.items())
    _check_shapes([("draws", episode.draws, (steps, *spec.action.shape))])
    if episode.interventions is not None and episode.interventions.dtype.kind not in "iu":
        raise DataError("interventions must be integers")
    if (episode.context is None) != (spec.context_size == 0):
        raise DataError(f"the spec calls for {spec.context_size} values of context a step")
    if (episode.base_actions is None) == bool(spec.loop.max_correction):
        raise DataError("base actions belong to residual control, and it needs them")


def check_batch(batch: Batch, spec: Spec) -> None:
    """Raise DataError unless the batch is fit to train on."""
    if not isinstance(batch, Batch):
        raise TypeError("this takes a lexci.Batch; make_batch makes one of an Episode")
    if batch.rewards.ndim != 1:
        raise DataError(f"rewards has shape {batch.rewards.shape}, not one value a row")
    size = len(batch)
    for name in (CONTEXT, NEXT_CONTEXT):
        if (name in batch.extras) != (spec.context_size > 0):
            raise DataError(f"the spec calls for {spec.context_size} values of {name} a row")
    columns: list[_Column] = [
        *_observation_columns("observations", batch.observations, spec, size),
        *_observation_columns("next_observations", batch.next_observations, spec, size),
        ("actions", batch.actions, (size, *spec.action.shape)),
        *((name, getattr(batch, name), (size,)) for name in ("rewards", "discounts", "weights")),
        *((n, batch.extras.get(n), (size, spec.context_size)) for n in (CONTEXT, NEXT_CONTEXT)),
    ]
    _check_shapes(columns)
    _check_shapes((n, getattr(batch, n), (size,)) for n in ("priorities", "steps", "relabelled"))
    _check_shapes((n, values, (size, *values.shape[1:])) for n, values in batch.extras.items())
    if batch.episode_ids is not None and batch.episode_ids.shape != (size,):
        raise DataError(f"episode_ids has shape {batch.episode_ids.shape}, not {(size,)}")
    if problem := _first_non_finite(columns) or _no_choice(batch.actions, spec):
        raise DataError(problem)
    _check_bytes(batch.observations, spec)
    _check_bytes(batch.next_observations, spec)
    if size and not 0 <= batch.discounts.min() <= batch.discounts.max() <= 1:
        raise DataError("discounts must be between 0 and 1")
    for name, values in (("weights", batch.weights), ("priorities", batch.priorities)):
        if values is not None and np.any((values < 0) | (values > _LARGEST)):
            raise DataError(f"{name} must be finite and not negative")


def non_finite(episode: Episode, spec: Spec) -> str | None:
    """Where the episode first holds a NaN, an infinity or no choice, that learning would meet."""
    if not abs(episode.penalty) <= _LARGEST:
        return f"the penalty is {episode.penalty}"
    return (
        _first_non_finite(_episode_columns(episode, spec))
        or _no_choice(episode.actions, spec)
        or _no_choice(episode.proposed_actions, spec)
    )


def _check_bytes(observations: Observations, spec: Spec) -> None:
    """Replay memory has one byte for each value of a uint8 signal."""
    for signal in (signal for signal in spec.observations if signal.dtype == "uint8"):
        values = named(observations)[signal.name]
        if values.dtype != np.uint8 and np.any(values != values.astype(float).clip(0, 255) // 1):
            raise DataError(f"{signal.name} is uint8, so it holds whole numbers from 0 to 255")


def _no_choice(actions: Array | None, spec: Spec) -> str | None:
    if actions is None or not spec.choices:
        return None
    good = spec.are_choices(actions)
    row = int(good.argmin()) if len(good) else 0
    return None if good.all() else f"the action in row {row} is {actions[row]}, which is no choice"


def _episode_columns(episode: Episode, spec: Spec) -> Iterator[_Column]:
    steps = len(episode)
    yield from _observation_columns("observations", episode.observations, spec, steps + 1)
    for name in ("actions", "proposed_actions", "base_actions"):
        yield name, getattr(episode, name), (steps, *spec.action.shape)
    yield "rewards", episode.rewards, (steps,)
    yield "context", episode.context, (steps + 1, spec.context_size)


def _observation_columns(
    column: str, observations: Observations, spec: Spec, rows: int
) -> Iterator[_Column]:
    signals, expected = named(observations), {signal.name for signal in spec.observations}
    if signals.keys() != expected:
        raise DataError(f"{column} has the signals {sorted(signals)}, not {sorted(expected)}")
    for signal in spec.observations:
        name = f"{column}[{signal.name}]" if spec.keyed else column
        yield name, signals[signal.name], (rows, *signal.shape)


def _check_shapes(columns: Iterable[_Column]) -> None:
    for name, values, shape in columns:
        if values is None:
            continue
        if values.shape != shape:
            raise DataError(f"{name} has shape {values.shape}, not {shape}")
        if values.dtype.kind not in "biuf":
            raise DataError(f"{name} holds {values.dtype}, not numbers")


def _first_non_finite(columns: Iterable[_Column]) -> str | None:
    for name, values, _ in columns:
        if values is not None and values.dtype.kind == "f":
            # One quick call settles it, unless the values are NaN or vast.
            if values.itemsize >= 4 and float(np.vdot(values, values)) < _LARGEST:
                continue
            good = np.abs(values) <= _LARGEST if values.itemsize > 4 else np.isfinite(values)
            if not good.all():
                place = np.argwhere(~good)[0]
                return f"{name} is {values[tuple(place)]} in row {place[0]}"
    return None
