"""Takes the repeats of frames out of an upload, and puts them back. Nothing is lost on the way.

An episode's context has each frame again for every step of the history. Its batch has it again as
a next observation, and in each relabelled copy.
"""

from collections.abc import Collection, Mapping

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array, named
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.frames import frame_signals
from lexci.core.network import frame_places, vector_places
from lexci.core.spec import Spec
from lexci.wire.v1 import data_pb2 as pb

Arrays = dict[str, Array]


def refers_to_frames(upload: pb.Upload) -> bool:
    """Whether it leaves out any repeats, which a reader must then know how to put back."""
    batches = upload.batch, *(each.batch for each in upload.agents.values())
    rows = (b.observation_rows or b.next_observation_rows or b.extra_rows for b in batches)
    return bool(upload.episode.earlier_frames or any(rows))


def split_context(episode: Episode, spec: Spec) -> tuple[Array | None, Arrays]:
    """The context without its frames, and by signal those from before the first observation."""
    context, signals, earlier = episode.context, named(episode.observations), {}
    if context is None or context.nbytes > limits.MESSAGE_BYTES:
        return context, {}
    for signal in frame_signals(spec):
        if places := _in_context(spec, signal.name):
            first = np.stack([context[0, place] for place in places]).astype(np.uint8)
            pairs = zip(places, _history(first, signals[signal.name]), strict=True)
            if all(np.array_equal(context[:, place], frames) for place, frames in pairs):
                earlier[signal.name] = first.reshape(-1, *signal.shape)
    return context[:, _other_places(spec, earlier)] if earlier else context, earlier


def whole_context(episode: Episode, spec: Spec, earlier: Arrays) -> Array | None:
    """The opposite of `split_context`."""
    rest, signals, rows = episode.context, named(episode.observations), episode.rewards.size + 1
    if not (earlier and spec.loop.history):  # a spec that was lost and inferred has no history
        return rest
    shapes = {signal.name: signal.shape for signal in frame_signals(spec)}
    for name, first in earlier.items():
        fits = name in shapes and name in signals and signals[name].shape == (rows, *shapes[name])
        if not (fits and first.shape == (len(_in_context(spec, name)), *shapes[name])):
            raise DataError(f"the earlier frames of {name} do not fit the spec and the episode")
    others = _other_places(spec, earlier)
    if rest is None or rest.shape != (rows, len(others)):
        raise DataError(f"beside earlier frames, the context needs the shape {(rows, len(others))}")
    _check_size("the context", rows * spec.context_size * rest.itemsize)
    context = np.empty((rows, spec.context_size), rest.dtype)
    context[:, others] = rest
    for name, first in earlier.items():
        history = _history(first, signals[name])
        for place, frames in zip(_in_context(spec, name), history, strict=True):
            context[:, place] = frames
    return context


def split_rows(arrays: Arrays, sources: Mapping[str, Array]) -> tuple[Arrays, Arrays]:
    """Of a batch's arrays: those that must be sent, and which rows of its source each other is."""
    rows = {}
    for name in arrays.keys() & sources.keys():
        values, source = arrays[name], sources[name]
        is_alike = (values.dtype, values.shape[1:]) == (source.dtype, source.shape[1:])
        if is_alike and values.nbytes <= limits.MESSAGE_BYTES:
            known = {row.tobytes(): number for number, row in enumerate(source)}
            found = np.array([known.get(row.tobytes(), -1) for row in values], np.int32)
            if np.all(found >= 0):
                rows[name] = found
    return {name: values for name, values in arrays.items() if name not in rows}, rows


def taken_rows(rows: Arrays, sources: Mapping[str, Array]) -> Arrays:
    """The arrays that `split_rows` has left out."""
    for name, numbers in rows.items():
        if (source := sources.get(name)) is None or not source.ndim or not source.size:
            raise DataError(f"the batch refers to frames of {name}, and the episode has none")
        is_list = numbers.ndim == 1 and numbers.dtype.kind in "iu"
        if not (is_list and np.all((numbers >= 0) & (numbers < len(source)))):
            raise DataError(f"the batch refers to rows of {name} that the episode does not have")
        _check_size(f"the batch's {name}", len(numbers) * source[0].nbytes)
    return {name: sources[name][numbers] for name, numbers in rows.items()}


def _check_size(name: str, size: int) -> None:
    if size > limits.MESSAGE_BYTES:
        most = limits.MESSAGE_BYTES // 2**20
        raise DataError(f"{name} takes {size // 2**20} MiB, and the limit is {most} MiB")


def _in_context(spec: Spec, signal: str) -> list[slice]:
    """Where it has that signal's earlier frames, newest first."""
    size = spec.observation_size
    return [slice(at.start - size, at.stop - size) for at in frame_places(spec, signal)[1:]]


def _other_places(spec: Spec, signals: Collection[str]) -> Array:
    places = vector_places(spec, list(signals)) - spec.observation_size
    others: Array = places[places >= 0]
    return others


def _history(first: Array, frames: Array) -> list[Array]:
    """For each age, the flat frames that the observations have before them."""
    ages, rows = len(first), len(frames)
    every = np.concatenate([first[::-1].reshape(ages, frames[0].size), frames.reshape(rows, -1)])
    return [every[ages - age : ages - age + rows] for age in range(1, ages + 1)]
