"""The steps in LExCI 2's episode CSVs and sample-batch JSONs, still in its units."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.decoding import decode
from lexci.core.errors import DataError
from lexci.legacy.steps import Steps
from lexci.offline.csv_table import CsvTable
from lexci.offline.spelling import CellError, Spelling, is_value
from lexci.offline.table import Role, folded, joined, require

COLUMNS = ("obs[0]", "action[0]", "new_obs[0]", "reward", "done")

_VECTORS = ("obs", "action", "new_obs")
_OWN = {"obs", "action", "newobs", "reward", "done"}
_TRUTHS = ("true", "false", "wahr", "falsch")
_INDEXED = re.compile(r"(.*?\S)\s*\[([0-9]{1,9})\]")
_LARGEST = float(np.finfo(np.float32).max)


class _EpisodeTable(CsvTable):
    """LExCI 2 takes the header from the first step, and writes each step's own auxiliary keys.

    So where a row has another width, nothing tells whose its auxiliary cells are.
    """

    is_ragged = False

    def _least(self, first: list[str]) -> int:
        return super()._least(["0" if cell == "1" else cell for cell in first])  # 1 is no unit here

    def _ragged(self, number: int, row: list[str]) -> list[str]:
        names = [folded(name.partition("[")[0]) for name in self.names]
        own = len(list(itertools.takewhile(_OWN.__contains__, names)))
        # With `done` in its place, no cell before it has slipped.
        in_place = names[own - 1 : own] == ["done"] and _OWN.isdisjoint(names[own:])
        if not (in_place and "".join(row[own - 1 : own]).strip().lower() in _TRUTHS):
            return super()._ragged(number, row)
        self.is_ragged = True
        return row[: own + (names[own : own + 1] == ["t"])]


def read_csv(path: Path, mapping: RecordingMap, warn: Callable[[str, Path], None]) -> Steps:
    table = _EpisodeTable(path, COLUMNS, mapping)
    groups: dict[str, list[str]] = {}
    for name in sorted(filter(None, table.names), key=_index):
        indexed = _INDEXED.fullmatch(name)
        groups.setdefault(indexed[1] if indexed else name, []).append(name)
    sizes = {folded(key): len(names) for key, names in groups.items()}
    sizes["obs"] = sizes["newobs"] = max(sizes.get("obs", 1), sizes.get("newobs", 1))
    own = {key: [f"{key}[{i}]" for i in range(sizes.get(folded(key), 1))] for key in _VECTORS}
    own |= {"reward": ["reward"], "done": ["done"]}
    others = {
        key: names
        for key, names in groups.items()
        if folded(key) not in map(folded, own) and len(set(names)) == len(names)
    }
    roles: dict[str, Role] = {name: "measured" for names in own.values() for name in names}
    roles |= {name: "label" for names in others.values() for name in names}
    if not (parts := list(table.read(roles))):
        raise DataError(f"{path} holds no step")
    rows, values = joined(parts), {}
    for key, names in own.items():
        values[key] = np.stack([rows.columns[name] for name in names], axis=1)
        require(table, rows.places, names, abs(values[key]) <= _LARGEST, "has no finite number")
    require(table, rows.places, ["done"], np.isin(values["done"], (0, 1)), "is not True or False")
    if table.is_ragged:
        warn("auxiliary data are left out of steps whose keys differ from the first step's", path)
    # An auxiliary column alone may not show whether 1.013 has a decimal mark.
    spelling, aux = Spelling(mapping.decimal, None), {}
    shown = next(table.read(dict.fromkeys(roles, "label")))
    spelling.learn(cells.tolist() for cells in shown.columns.values())
    for key, names in others.items():
        columns = [rows.columns[name].tolist() for name in names]
        spelling.learn(columns)
        try:
            numbers = np.stack([spelling.numbers(cells) for cells in columns], axis=1)
            aux[key] = numbers[:, 0] if names == [key] else numbers
        except CellError as error:  # text, which no episode keeps
            if any(is_value(cell) for cells in columns for cell in cells):
                warn(f"the column {key} is left out: {error}", path)
    obs, action, new_obs, reward, done = values.values()
    return Steps(obs, action, new_obs, reward[:, 0], done[:, 0] == 1, aux=aux)


def _index(name: str) -> int:
    indexed = _INDEXED.fullmatch(name)
    return int(indexed[2]) if indexed else 0


def read_json(path: Path) -> Iterator[Steps]:
    if path.stat().st_size > limits.JSON_BYTES:
        raise DataError(f"{path} is larger than {limits.JSON_BYTES:,} bytes; import its CSVs")
    try:
        batch = json.loads(decode(path.read_bytes()))
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: broken JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        batch = None
    if not (isinstance(batch, dict) and isinstance(batch.get("rewards"), list)):
        raise DataError(f"{path} has no list of rewards, so it is no sample batch")
    if not batch["rewards"]:
        raise DataError(f"{path} holds no step")

    def column(name: str, width: int = 1) -> Array:
        return _column(batch, name, width, f"{path}, column {name}")

    obs, action = column("obs", -1), column("actions", -1)
    new_obs = column("new_obs", obs.shape[1])
    reward, done, episodes = (column(name)[:, 0] for name in ("rewards", "dones", "eps_id"))
    likelihood = column("action_logp")[:, 0] if "action_logp" in batch else None
    starts = np.flatnonzero(np.diff(episodes, prepend=np.nan) != 0).tolist()
    for start, stop in itertools.pairwise([*starts, len(obs)]):
        rows = slice(start, stop)
        if _spans_several_steps(obs[rows], new_obs[rows]):
            # The next row has this step's own reward, and the last row spans one step in any case.
            new_obs[start : stop - 1] = obs[start + 1 : stop]
            reward[start : stop - 1] = column("prev_rewards")[start + 1 : stop, 0]
            done[start : stop - 1] = 0
        given = None if likelihood is None else likelihood[rows]
        yield Steps(obs[rows], action[rows], new_obs[rows], reward[rows], done[rows] != 0, given)


def _column(batch: dict[str, Any], name: str, width: int, where: str) -> Array:
    if name not in batch:
        raise DataError(f"{where}: is missing")
    try:
        values = np.array(batch[name], np.float64)
        values = values.reshape(len(values), width)
        if len(values) != len(batch["rewards"]) or not values.size:
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        count = "equally many numbers" if width < 0 else f"{width} numbers"
        raise DataError(f"{where}: needs {count} for each reward") from None
    if len(bad := np.argwhere(~(abs(values) <= _LARGEST))):
        raise DataError(f"{where}, row {bad[0][0] + 1}: has no finite number")
    return values


def _spans_several_steps(obs: Array, new_obs: Array) -> bool:
    """Under n-step, `new_obs` is the observation n rows on, or the episode's last."""
    if np.array_equal(obs[1:], new_obs[:-1]):
        return False
    states, steps = np.concatenate([obs, new_obs[-1:]]), np.arange(len(obs))
    spans = np.flatnonzero((states == new_obs[0]).all(axis=1))
    return any(np.array_equal(states[np.minimum(steps + n, len(obs))], new_obs) for n in spans)
