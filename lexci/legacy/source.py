"""LExCI 2's episode files and run folders, as a source for `lexci import`."""

import hashlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lexci.config.legacy import Legacy
from lexci.config.recording_map import RecordingMap
from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.decoding import open_text
from lexci.core.distributions import Gaussian, log_slope
from lexci.core.episode import Episode, Kind
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.legacy.episode_files import COLUMNS, read_csv, read_json
from lexci.legacy.steps import SLACK, Steps
from lexci.legacy.units import legacy_spec, marked, physical_actions, physical_observations
from lexci.offline.source import FRAGMENT_STEPS, as_upload
from lexci.offline.table import folded

log = logging.getLogger(__name__)

_FOLDERS = ("Training_Data", "Validation_Data", "Sample_Batch_JSONs")
_NAME = re.compile(
    r"Cycle_([0-9]+)_(Training|Validation)(?:Data_([0-9]+)\.csv|_SampleBatch\.json)", re.IGNORECASE
)
_AGENTS_BY_NAME = re.compile(r'"agent_index":\s*\[\s*"')  # RLlib's own files number them
_SEARCHED_CHARACTERS = 2**22


class _Name(NamedTuple):
    cycle: int
    trains: bool  # a cycle validates first
    number: int  # of the episode; 0 for a file with all of them

    @classmethod
    def of(cls, path: Path) -> "_Name":
        if match := _NAME.fullmatch(path.name):
            return cls(int(match[1]), match[2].lower() == "training", int(match[3] or 0))
        return cls(0, "validation" not in path.name.lower(), 0)


class Lexci2Files:
    """`config` has the bounds. With `mapped`, a CSV by another name is left to the map."""

    MAP_KEYS: tuple[str, ...] = ("decimal", "encoding")

    def __init__(self, config: Config | None, mapped: bool) -> None:
        if config and None in (config.legacy.observation_size, config.legacy.action_size):
            raise config.error(
                "legacy", "needs observation_size and action_size, as lexci convert writes"
            )
        self._mapped, self._warned = mapped, set[str]()
        self._stated = config is not None
        self._spec = _marked(config.legacy) if config else None

    def claims(self, path: Path, head: bytes) -> bool:
        if path.is_dir():
            return (path / _FOLDERS[1]).is_dir() or any(_named_files(path))
        if _NAME.fullmatch(path.name):
            return True
        text = _beginning(path)
        if _is_json(path, text):
            return bool(_AGENTS_BY_NAME.search(text))
        names = folded(text[: 2**16])
        return not self._mapped and all(folded(name) in names for name in COLUMNS)

    def read(self, path: Path, mapping: RecordingMap | None) -> Iterator[tuple[Spec, Upload]]:
        for file in self._files(path) if path.is_dir() else [path]:
            name = _Name.of(file)
            if _is_json(file, _beginning(file)):
                found = list(read_json(file))
            else:
                found = [read_csv(file, mapping or RecordingMap(), self._warn)]
            for index, steps in enumerate(found, start=1):
                spec = self._spec_for(steps, file)
                episode_id = _identity(name._replace(number=name.number or index), steps)
                for episode in self._episodes(steps, spec, name, episode_id, file):
                    yield from ((spec, as_upload(part)) for part in episode.parts(FRAGMENT_STEPS))

    def _files(self, folder: Path) -> list[Path]:
        """A cycle's sample batch has the same steps as its CSVs, which have more columns."""
        files = sorted(_named_files(folder), key=_Name.of)
        names = list(map(_Name.of, files))
        if not files:
            raise UsageError(f"{folder} is a run of LExCI 2 that saved no episode")
        if not any(name.trains for name in names):
            self._warn(f"{folder} has validation episodes only, which lexci does not train on")
        with_csvs = {name[:2] for name in names if name.number}
        return [f for f, n in zip(files, names, strict=True) if n.number or n[:2] not in with_csvs]

    def _spec_for(self, steps: Steps, file: Path) -> Spec:
        sizes, action = (steps.obs.shape[1], steps.action.shape[1]), steps.action
        if self._spec is None:
            self._spec = _marked(Legacy(observation_size=sizes[0], action_size=sizes[1]))
            self._warn("without --config, LExCI 2's signals are stored between -1 and 1")
        spec = self._spec
        if sizes != (ours := (spec.observation_size, spec.action.size)):
            raise DataError(
                f"{file} has {sizes[0]} observations and {sizes[1]} actions, and the "
                f"{'config' if self._stated else 'first file'} {ours[0]} and {ours[1]}"
            )
        if spec.choices and not (known := np.isin(action, np.arange(spec.choices))).all():
            raise DataError(f"{file} has the action {action[~known][0]:g}, which is no choice")
        if not self._stated and sizes[1] == 1 and action.max() > 0 and not (action % 1).any():
            raise UsageError(f"{file} has only whole actions; --config says if they are discrete")
        if abs(steps.obs).max() > 1 + SLACK:
            self._warn(
                "an observation is beyond -1 and 1, and is taken as normalised even so", file
            )
        return spec

    def _episodes(
        self, steps: Steps, spec: Spec, name: _Name, episode_id: str, file: Path
    ) -> Iterator[Episode]:
        """Each transition stays as it is, so an episode is cut where the next does not follow."""
        if steps.jumps.any():
            self._warn("episodes are cut where obs is not the new_obs of the row before", file)
        kind: Kind = "training" if name.trains else "validation"
        columns = _actions(steps, spec, kind)
        for rows in steps.stretches():
            observations, done = steps.observations(rows), steps.done[rows][-1]
            yield Episode(
                id=f"{episode_id}-{rows.start}",
                kind=kind,
                observations=physical_observations(spec, observations).astype(np.float32),
                rewards=steps.reward[rows],
                terminated=done,
                truncated=not done,
                aux={key: values[rows] for key, values in steps.aux.items()},
                **{key: values[rows] for key, values in columns.items()},  # type: ignore[arg-type]
            )

    def _warn(self, text: str, file: Path | None = None) -> None:
        if text not in self._warned:
            log.warning("%s", f"{text}, first in {file}" if file else text)
        self._warned.add(text)


def _named_files(folder: Path) -> Iterator[Path]:
    for place in (folder, *(folder / name for name in _FOLDERS)):
        yield from (file for file in place.glob("[Cc]ycle_*") if _NAME.fullmatch(file.name))


def _beginning(path: Path) -> str:
    with open_text(path) as file:
        return file.read(_SEARCHED_CHARACTERS)


def _is_json(path: Path, beginning: str) -> bool:
    return path.suffix.lower() == ".json" or beginning.lstrip().startswith("{")


def _marked(legacy: Legacy) -> Spec:
    return marked(legacy_spec(legacy), legacy)


def _identity(name: _Name, steps: Steps) -> str:
    """The same for an episode's CSV and its sample batch, so that it is imported once."""
    numbers = np.hstack([steps.obs, steps.action]).astype(np.float32)
    return f"lexci2-{hashlib.sha256(repr(name).encode() + numbers.tobytes()).hexdigest()[:16]}"


def _actions(steps: Steps, spec: Spec, kind: Kind) -> dict[str, Array]:
    """The columns of an episode that follow from its action."""
    draws, likelihood = steps.action, steps.log_likelihood
    if spec.choices:
        columns = {"actions": draws[:, 0].astype(np.int64)}
    else:
        actions = physical_actions(spec, draws)
        columns = {"actions": actions.astype(np.float32), "draws": draws.astype(np.float32)}
        outputs = {folded(key): values for key, values in steps.aux.items()}.get("normactiondist")
        if likelihood is not None:
            likelihood = likelihood - log_slope(draws, True, spec.policy_range[1]).sum(axis=1)
        elif outputs is not None and outputs.shape[1:] == (2 * spec.action.size,):
            mean, log_sigma = np.split(outputs, 2, axis=1)
            among = Gaussian(mean, log_sigma, True, *spec.policy_range)
            likelihood = among.log_likelihood(actions, draws)
    if likelihood is not None and kind == "training":
        columns["log_likelihoods"] = likelihood
    return columns
