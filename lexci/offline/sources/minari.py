"""Minari datasets, which describe themselves."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core import arrays, limits
from lexci.core.arrays import Array
from lexci.core.checks import check_episode, non_finite
from lexci.core.episode import Episode
from lexci.core.errors import DataError, LexciError, describe
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.offline.notes import AUX, Note, arrays_of, escaped, is_state, write_note
from lexci.offline.source import FRAGMENT_STEPS, as_upload, clipped, library, new_id
from lexci.offline.steps import Dataset
from lexci.offline.table import NOTE
from lexci.storage.episodes import whole_episodes

MAP_KEYS: tuple[str, ...] = ("actions", "period")

_METADATA = "metadata.json"


def _data_folder(path: Path) -> Path:
    if path.name in ("main_data.hdf5", _METADATA):
        return path.parent
    return path / "data" if (path / "data").is_dir() else path


def claims(path: Path, head: bytes) -> bool:
    return (_data_folder(path) / _METADATA).is_file()


def _storage() -> Any:
    for needed in ("h5py", "PIL"):
        library(needed, "minari")
    return library("minari.dataset.minari_storage", "minari").MinariStorage


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    kind, folder, where = _storage(), _data_folder(path), str(path)
    try:
        if (folder / _METADATA).stat().st_size > limits.JSON_BYTES:
            raise DataError(f"{_METADATA} is larger than {limits.JSON_BYTES:,} bytes")
        # Without them Minari would make the environment that the file names, and so run its code.
        if (
            not {"observation_space", "action_space"}
            <= json.loads((folder / _METADATA).read_bytes()).keys()
        ):
            raise DataError(f"{_METADATA} does not state the observation and action spaces")
        storage, spec = kind.read(folder), None
        indices = range(storage.total_episodes)
        episodes = storage.get_episodes(indices)
        for index, metadata in enumerate(storage.get_episode_metadata(indices)):
            where = f"{path}, episode {index}"
            data = next(episodes)
            if NOTE in metadata and mapping is None:
                spec, upload = _own(Note.parse(metadata[NOTE], f"attribute {NOTE}"), data)
            else:
                spec = spec or _spec(storage, mapping)
                upload = as_upload(_foreign(spec, data))
            if problem := non_finite(episode := upload.episode, spec):
                raise DataError(problem)
            size = FRAGMENT_STEPS if len(episode) > 16 * FRAGMENT_STEPS else len(episode)
            yield from ((spec, replace(upload, episode=part)) for part in episode.parts(size))
    except Exception as error:  # a damaged file brings up errors of every kind
        if isinstance(error, LexciError) and not isinstance(error, DataError):
            raise
        raise DataError(f"{where}: {describe(error)}") from None


def _spec(storage: Any, mapping: RecordingMap | None) -> Spec:
    from gymnasium.spaces import Box

    space = storage.action_space
    if isinstance(space, Box) and mapping and mapping.actions:
        if len(mapping.actions) != (size := math.prod(space.shape)):
            raise mapping.error("actions", f"needs {size} entries, one for each value of an action")
        dtype: Any = space.dtype
        low, high = np.array(list(mapping.actions.values()), dtype).T.reshape(2, *space.shape)
        space = Box(low, high, dtype=dtype)
    elif isinstance(space, Box) and not space.is_bounded():
        raise DataError("its actions have no finite bounds; give them under actions, with --map")
    spec = Spec.from_spaces(storage.observation_space, space)
    if mapping is None:
        return spec
    action = replace(spec.action, labels=tuple(mapping.actions) or spec.action.labels)
    return replace(spec, action=action, period=mapping.period)


def _foreign(spec: Spec, data: dict[str, Any]) -> Episode:
    steps, terminated = len(data["rewards"]), bool(data["terminations"][-1])
    if len(early := np.flatnonzero(data["terminations"][:-1])) and not np.all(
        data["terminations"][early[0] :]
    ):
        raise DataError(f"terminations is set in row {early[0]}, and the episode goes on")
    infos = arrays.named(arrays.as_arrays(data["infos"] or {}))
    episode = Episode(
        id=new_id(),
        observations=_keyed(data["observations"]),
        actions=_flat(spec, data["actions"], steps),
        rewards=data["rewards"],
        terminated=terminated,
        truncated=not terminated,
        aux={  # the first of steps + 1 infos is the reset's
            name: values[-steps:]
            for name, values in infos.items()
            if values.dtype.kind in "biuf" and values.shape[:1] in ((steps,), (steps + 1,))
        },
    )
    check_episode(episode, spec)
    return clipped(episode, spec)


def _flat(spec: Spec, actions: Any, steps: int) -> Any:
    if not spec.action_parts:
        return actions
    return spec.flat_action(actions, steps).astype(spec.action.dtype)


def _keyed(observations: Any) -> Any:
    """With each tuple as a dict, as a spec names its parts."""
    if isinstance(observations, tuple):
        observations = dict(enumerate(observations))
    if isinstance(observations, dict):
        return {str(key): _keyed(part) for key, part in observations.items()}
    return observations


def _place(key: str) -> tuple[str, str]:
    """Where one of an episode's arrays stands: Minari's field, and the key in that, if any."""
    field, _, inner = key.partition(".")
    if field in ("observation", "action", "reward"):
        return f"{field}s", inner
    return "infos", inner if key.startswith(AUX) else f"{NOTE}.{key}"


def _own(note: Note, data: dict[str, Any]) -> tuple[Spec, Upload]:
    def find(key: str) -> Array:
        field, inner = _place(key)
        if field == "actions":
            return np.asarray(_flat(note.spec, data[field], note.steps))
        values: Array = data[field][inner] if inner else data[field]
        return values[1:] if field == "infos" and not is_state(key) else values

    return note.spec, note.upload(find, data["terminations"][-1], data["truncations"][-1])


def write(recorded: Dataset, path: Path) -> None:
    from gymnasium import spaces

    from lexci.targets.spaces import spaces_of

    kind, spec = _storage(), recorded.spec
    observations, actions = spaces_of(spec)
    if isinstance(observations, spaces.Dict):
        observations = spaces.Dict({escaped(name): box for name, box in observations.items()})
    path.mkdir()
    storage = kind.new(path / "data", observations, actions, jpeg_encoding=False)
    name = re.sub(r"[^\w-]", "_", path.name)
    storage.update_metadata(
        {
            "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
            "minari_version": library("minari", "minari").__version__,
        }
    )
    buffer = library("minari.data_collector", "minari").EpisodeBuffer
    on_hardware, notes = set(), []

    def parts() -> Iterator[Episode]:
        for upload in recorded.uploads():
            if upload.hardware:
                on_hardware.add(upload.episode.id)
            yield upload.episode

    def buffers() -> Iterator[Any]:
        for episode in whole_episodes(parts()):
            notes.append({NOTE: write_note(spec, as_upload(episode, episode.id in on_hardware))})
            yield buffer(**_fields(spec, episode))

    storage.update_episodes(buffers())
    storage.update_episode_metadata(notes)


def _fields(spec: Spec, episode: Episode) -> dict[str, Any]:
    last = np.arange(len(episode)) == len(episode) - 1
    fields: dict[str, Any] = {
        "terminations": last & episode.terminated,
        "truncations": last & episode.truncated,
        "infos": {},
    }
    for key, values in arrays_of(spec, episode).items():
        field, inner = _place(key)
        if field == "infos" and not is_state(key):  # Minari expects one for the reset too
            values = np.concatenate([np.zeros_like(values[:1]), values])
        if inner:
            fields.setdefault(field, {})[inner] = values
        else:
            is_dict = field == "actions" and spec.action_parts
            fields[field] = spec.for_target(values) if is_dict else values
    return fields
