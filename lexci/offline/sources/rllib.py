"""RLlib's JSON: a SampleBatch on each line. An episode may go on in a later line."""

import itertools
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core import limits
from lexci.core.arrays import PLAIN, Array
from lexci.core.decoding import open_text
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.offline.packed_arrays import unpack
from lexci.offline.source import as_upload, clipped, mapped_spec, new_id

log = logging.getLogger(__name__)

MAP_KEYS: tuple[str, ...] = (
    "actions",
    "discrete",
    "normalized_actions",
    "period",
    "max_episode_steps",
)


def claims(path: Path, head: bytes) -> bool:
    with open_text(path) as file:
        text = file.read(len(head))
    return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(r'[\s\[]*{\s*"', text))


def read(path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
    if mapping is None or not mapping.actions:
        raise UsageError(f"{path} does not state the actions' bounds; give a --map with actions")
    scaled = any(mapping.actions[name] != [-1, 1] for name in mapping.continuous_actions)
    if scaled and mapping.normalized_actions is None:
        raise mapping.error(
            "normalized_actions",
            "is missing; say true if the file's actions run from -1 to 1, as under RLlib's "
            "default normalize_actions, and false if they are physical",
        )
    spec, unsure = None, 0
    waiting: dict[Any, Episode] = {}  # the last fragment of each unfinished episode
    for line, data in _documents(path):
        try:
            batch = _Batch(data, mapping)
            spec = spec or batch.spec
            if difference := spec.difference(batch.spec):
                raise DataError(f"unlike the lines before: {difference}")
            for key, start, stop in batch.stretches():
                if earlier := waiting.pop(key, None):
                    yield spec, as_upload(earlier)
                episode = batch.episode(start, stop, earlier)
                if episode.terminated or episode.truncated:
                    unsure += episode.terminated and batch.only_dones
                    yield spec, as_upload(episode)
                else:
                    waiting[key] = episode
        except DataError as error:
            raise DataError(f"{path}, line {line}, {error}") from None
    for episode in waiting.values():
        assert spec is not None
        yield spec, as_upload(replace(episode, truncated=True))
    if unsure and not mapping.max_episode_steps:
        log.warning(
            "%s: dones does not tell a time limit from the task's end, so %d episodes count as "
            "terminated; if there was a limit, state max_episode_steps in the map",
            path,
            unsure,
        )


def _documents(path: Path) -> Iterator[tuple[int, Any]]:
    most = limits.JSON_LINE_CHARACTERS
    with open_text(path) as file:
        for number, text in enumerate(iter(lambda: file.readline(most + 1), ""), start=1):
            if len(text) <= most and text.strip() in ("{", "["):  # begins an indented document
                text += file.read(most)
            if len(text) > most:
                problem = f"a batch has more than {most:,} characters; write smaller ones"
                raise DataError(f"{path}, line {number}: {problem}")
            if not (text := text.rstrip()):
                continue
            try:
                found = json.loads(text)
            except json.JSONDecodeError as error:
                row = number + error.lineno - 1
                raise DataError(f"{path}, line {row}: broken JSON: {error.msg}") from None
            except (ValueError, RecursionError):
                problem = "broken JSON: a number is too long, or lists are nested too deep"
                raise DataError(f"{path}, line {number}: {problem}") from None
            yield from ((number, data) for data in (found if isinstance(found, list) else [found]))


class _Batch:
    def __init__(self, data: Any, mapping: RecordingMap) -> None:
        if isinstance(data, dict) and isinstance(policies := data.get("policy_batches"), dict):
            if len(policies) != 1:
                raise DataError(
                    f"policy_batches: has {len(policies)} policies, and lexci reads one"
                )
            (data,) = policies.values()
        self._data = data if isinstance(data, dict) else {}
        self._limit, self._rows = mapping.max_episode_steps, 0
        self._rewards = self._column("rewards", ())
        self._rows = len(self._rewards)
        self._observations = self._column("obs")
        self._next = self._column("new_obs", self._observations.shape[1:])
        high = np.full(self._next.shape[1:], np.inf)
        self.spec = spec = mapped_spec(mapping, (Signal(PLAIN, "float64", -high, high),))
        actions = self._column("actions", spec.action.shape)
        if spec.choices and not (known := spec.are_choices(actions)).all():
            raise DataError(f"row {known.argmin() + 1}, column actions: is none of the choices")
        self._actions = actions.astype(spec.action.dtype)
        self._likelihoods = self._column("action_logp", ()) if "action_logp" in data else None
        if self._likelihoods is not None and not self._likelihoods.any():
            self._likelihoods = None  # what RLlib writes for a policy without a density
        if mapping.normalized_actions:
            centre, half = spec.continuous_range
            self._actions[:, spec.continuous] = centre + half * actions[:, spec.continuous]
            if self._likelihoods is not None:
                self._likelihoods = self._likelihoods - np.log(half).sum()
        self.only_dones = "terminateds" not in data
        self._terminated = self._column("dones" if self.only_dones else "terminateds", ()) != 0
        self._truncated = np.zeros(self._rows, bool)
        if "truncateds" in data:
            self._truncated = self._column("truncateds", ()) != 0

    def _column(self, name: str, shape: tuple[int, ...] | None = None) -> Array:
        if name not in self._data:
            raise DataError(f"column {name}: is missing; is this a SampleBatch?")
        try:
            found = self._data[name]
            values = np.array(unpack(found) if isinstance(found, str) else found, np.float64)
            if shape is None:
                shape = values.shape[1:] or (1,)
            values = values.reshape(self._rows or len(values), *shape)
        except DataError as error:
            raise DataError(f"column {name}: {error}") from None
        except (ValueError, TypeError):
            what = f"{np.prod(shape, dtype=int)}" if shape is not None else "equally many"
            raise DataError(f"column {name}: needs {what} numbers for each reward") from None
        if len(bad := np.argwhere(~(np.abs(values) <= np.finfo(np.float32).max))):
            raise DataError(f"row {bad[0][0] + 1}, column {name}: has no finite number")
        return values

    def stretches(self) -> Iterator[tuple[str, int, int]]:
        """Rows that belong to one episode, with what tells it from others."""
        keys = self._data.get("eps_id", [0] * self._rows)
        if not isinstance(keys, list) or len(keys) != self._rows:
            raise DataError("column eps_id: needs a value for each reward")
        ends = self._terminated | self._truncated
        cuts = [i for i in range(1, self._rows) if ends[i - 1] or keys[i] != keys[i - 1]]
        for start, stop in itertools.pairwise([0, *cuts, self._rows] if self._rows else []):
            yield str(keys[start]), start, stop

    def episode(self, start: int, stop: int, earlier: Episode | None) -> Episode:
        rows = slice(start, stop)
        first = np.asarray(earlier.observations)[-1:] if earlier else self._observations[rows][:1]
        observations = np.concatenate([first, self._next[rows]])
        if len(jumps := np.argwhere(~np.isclose(observations[:-1], self._observations[rows]))):
            raise DataError(
                f"row {start + jumps[0][0] + 1}, column obs: is not the new_obs of the step "
                "before; lexci needs steps in order, recorded with n_step 1"
            )
        first_step = earlier.first_step + len(earlier) if earlier else 0
        terminated, truncated = self._terminated[stop - 1], self._truncated[stop - 1]
        if terminated and self.only_dones:
            infos = self._data.get("infos")
            info = infos[stop - 1] if isinstance(infos, list) and len(infos) >= stop else None
            said = isinstance(info, dict) and info.get("TimeLimit.truncated") is True
            truncated = truncated or said or first_step + stop - start == self._limit
            terminated = not truncated
        episode = Episode(
            id=earlier.id if earlier else new_id(),
            first_step=first_step,
            observations=observations,
            actions=self._actions[rows],
            rewards=self._rewards[rows],
            log_likelihoods=None if self._likelihoods is None else self._likelihoods[rows],
            terminated=terminated,
            truncated=truncated and not terminated,
        )
        return clipped(episode, self.spec)
