"""Writes a run's log.csv and its episodes once more, as LExCI 2 lays them out."""

import csv
import re
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.decoding import open_text
from lexci.core.distributions import draws_behind
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import Spec
from lexci.core.text import cell_text
from lexci.legacy.messages import DONE, NEW_OBS
from lexci.legacy.units import normalised_observations, observation_range, physical_actions
from lexci.master.observers import Outcome
from lexci.master.scheduling.progress import Progress
from lexci.storage.delimited import as_csv, likely_delimiters, lines_of, rows_of
from lexci.storage.files import write_atomically

FOLDER = "lexci2"

_LOG_COLUMNS = (
    *("timestamp", "cycle_no", "episode_reward_max", "episode_reward_min"),
    *("episode_reward_mean", "num_episodes"),
)
_as_csv = partial(as_csv, delimiter=";", end="\r\n")
_OWN_NAMES = ("obs", "action", "new_obs", "reward", "done", "t", NEW_OBS, DONE)


def check_writable(config: Config, spec: Spec) -> None:
    """Raises if the config asks for these files, and the spec does not allow them."""
    try:
        if config.legacy.csv_files:
            observation_range(spec)
            if spec.choices and spec.action.shape:
                raise UsageError("LExCI 2's files hold one discrete value or continuous ones alone")
    except UsageError as error:
        raise config.error("legacy.csv_files", f"cannot be written: {error}") from None


class CsvFiles:
    """An observer. Its cycles count from 0."""

    title = "LExCI 2's CSV files"

    def __init__(self, config: Config, spec: Spec, run_folder: Path) -> None:
        check_writable(config, spec)
        self._spec, self._folder = spec, run_folder / FOLDER
        self._log = self._folder / "log.csv"
        self._with_training = config.legacy.csv_files == "all"

    def begin(self, progress: Progress) -> None:
        self._progress, cycles = progress, progress.cycles
        for kind, first_stale in (("Training", cycles), ("Validation", cycles + 1)):
            (folder := self._folder / f"{kind}_Data").mkdir(parents=True, exist_ok=True)
            for file in folder.iterdir():
                match = re.fullmatch(rf"Cycle_([0-9]+)_{kind}Data_[0-9]+\.csv", file.name)
                if match and int(match[1]) >= first_stale:
                    file.unlink()
        kept = self._rows_before(cycles) if self._log.exists() else []
        write_atomically(self._log, _as_csv([_LOG_COLUMNS, *kept]), sync=False)

    def _rows_before(self, cycle: int) -> list[list[str]]:
        """The whole rows of the log, which a spreadsheet may have saved."""
        with open_text(self._log) as file:
            lines = [line for line in lines_of(file) if line.endswith(("\n", "\r"))]
        try:
            return [
                [cell.replace(",", ".") for cell in row]
                for row in rows_of(lines, likely_delimiters(lines[:1], ";,\t")[0])
                if len(row) > 2 and re.fullmatch("[0-9]{1,18}", row[1]) and int(row[1]) < cycle
            ]
        except csv.Error as error:
            raise DataError(f"{self._log} is damaged: {error}") from None

    def observe(self, outcome: Outcome) -> None:
        cycle, episodes = self._progress.cycles - 1, outcome.episodes()
        if outcome.kind == "validation":  # of the cycle under way
            self._write("Validation", cycle + 1, episodes)
            return
        if self._with_training:
            self._write("Training", cycle, episodes)
        returns = [episode.total_reward for episode in episodes] or [np.nan]
        now = datetime.now().isoformat(" ", "microseconds")
        with self._log.open("ab") as file:
            row = now, cycle, max(returns), min(returns), fmean(returns), len(episodes)
            file.write(_as_csv([row]))

    def _write(self, kind: str, cycle: int, episodes: list[Episode]) -> None:
        for number, episode in enumerate(episodes, start=1):
            names, columns = [], []
            for key, values in self._columns(episode).items():
                flat = values.reshape(len(values), values[0].size)
                names += [f"{key}[{i}]" for i in range(flat.shape[1])] if values.ndim > 1 else [key]
                columns += flat.T.tolist()
            content = _as_csv([map(cell_text, names), *zip(*columns, strict=True)])
            path = self._folder / f"{kind}_Data" / f"Cycle_{cycle}_{kind}Data_{number}.csv"
            write_atomically(path, content, sync=False)

    def _columns(self, episode: Episode) -> dict[str, Array]:
        spec, aux = self._spec, episode.aux
        observations = normalised_observations(spec, spec.flatten(episode.observations))
        columns = {
            "obs": observations[:-1],
            "action": self._action(episode),
            "new_obs": observations[1:],
            "reward": episode.rewards,
            "done": (np.arange(len(episode)) == len(episode) - 1) & episode.terminated,
        }
        if DONE in aux and np.shape(aux.get(NEW_OBS, ())) == observations[1:].shape:
            columns["new_obs"] = normalised_observations(spec, aux[NEW_OBS])
            columns["done"] = aux[DONE]
        if "t" in aux:
            columns["t"] = aux["t"]
        elif episode.timestamps is not None:
            columns["t"] = episode.timestamps - episode.timestamps[0]
        return columns | {name: aux[name] for name in sorted(aux) if name not in _OWN_NAMES}

    def _action(self, episode: Episode) -> Array:
        """As applied, and before its tanh."""
        spec = self._spec
        applied: Array = episode.actions.reshape(len(episode), -1)
        if spec.choices:
            return applied - spec.first_choice
        spec = Spec(spec.observations, spec.action, spec.keyed)  # without residual control
        undone = draws_behind(applied, True, *spec.policy_range)
        if episode.draws is None:
            return undone
        draws = episode.draws.reshape(applied.shape)
        exact = abs(physical_actions(spec, draws) - applied) <= 1e-5 * spec.policy_range[1]
        return np.where(exact, draws, undone)
