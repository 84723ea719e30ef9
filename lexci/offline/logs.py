"""Cuts the rows of a log into episodes, as a map says."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lexci.config.recording_map import RecordingMap
from lexci.core.arrays import PLAIN, Array
from lexci.core.episode import Episode, Intervention
from lexci.core.errors import DataError, describe
from lexci.core.job import Upload
from lexci.core.signals import Signal
from lexci.core.spec import ACHIEVED_GOAL, ACTION_MASK, DESIRED_GOAL, Spec
from lexci.offline.source import FRAGMENT_STEPS, as_upload, mapped_spec, new_id
from lexci.offline.table import Role, Rows, Table, joined, require
from lexci.offline.time_grid import TimeGrid
from lexci.task.reward import reference_name
from lexci.task.signals import Signals, SignalTask, step_function

log = logging.getLogger(__name__)

# The keys of a map that name columns. A column under two keys is read in the later one's role.
_ROLES: dict[str, Role] = {
    "episode": "label",
    **dict.fromkeys(("active", "taken_over", "recorded", "reward", "log_likelihood"), "state"),
    **dict.fromkeys(("terminated", "truncated", "done"), "event"),
    **dict.fromkeys(("observations", "next_observations"), "measured"),
    **dict.fromkeys(("proposed_actions", "actions"), "measured"),
    "time": "time",
}
_FLAGS = ("active", "taken_over", "terminated", "truncated", "done")
MAP_KEYS: tuple[str, ...] = (*_ROLES, ACHIEVED_GOAL, DESIRED_GOAL, ACTION_MASK, "discrete")
MAP_KEYS += (
    "reward_function",
    "reward_from_task",
    "references",
    "outcome_row",
    "period",
    "max_episode_steps",
)

_LARGEST = float(np.finfo(np.float32).max)
_UNIX_TIME = 1e9  # smaller times count from the start of the recording


def columns_of(mapping: RecordingMap) -> dict[str, Role]:
    for key in ("observations", "actions"):
        if not _names(mapping, key):
            raise mapping.error(key, "is missing; add it")
    roles = {name: role for key, role in _ROLES.items() for name in _names(mapping, key)}
    pairs = zip(mapping.actions, mapping.proposed_actions, strict=False)
    proposed = [column for name, column in pairs if name in mapping.discrete_actions]
    # A logger may write a choice only when it changes.
    held = (*mapping.discrete_actions, *proposed, *mapping.action_mask)
    return roles | dict.fromkeys(held, "state")


def _names(mapping: RecordingMap, key: str) -> list[str]:
    value = mapping.observed if key == "observations" else getattr(mapping, key)
    return [value] if isinstance(value, str) else list(value or ())


class Log:
    """A stretch is a run of rows with no boundary in it. `max_episode_steps` may cut it further."""

    def __init__(self, table: Table, mapping: RecordingMap) -> None:
        self._table, self._map = table, mapping
        self._names = {key: names for key in _ROLES if (names := _names(mapping, key))}
        self._mask = list(map(mapping.observed.index, mapping.action_mask))  # among observations
        reference = mapping.reward_function
        self._task = reference and SignalTask(step_function(mapping, "reward_function", reference))
        self._was_active = False
        self._noticed: Counter[str] = Counter()
        self._grid = mapping.time and TimeGrid(
            mapping.period or 0.0,
            lambda rows, good, problem: self._require(rows, "time", good, problem),
            self._noticed,
        )
        self._id = ""
        self._steps = 0  # of this stretch so far
        self._before: Signals | None = None  # for the reward function

    def read(self) -> Iterator[tuple[Spec, Upload]]:
        spec = None
        for episode in self._episodes():
            spec = self._spec
            yield spec, as_upload(self._by_signal(episode, spec) if spec.keyed else episode)
        noticed = "; ".join(f"{what}: {count:,}" for what, count in (+self._noticed).items())
        if spec is None:
            why = f" ({noticed})" if noticed else ""
            raise DataError(f"{self._table.path} holds no step{why}")
        if noticed:
            log.warning("%s: %s", self._table.path, noticed)
        if not (self._map.reward or self._task or self._map.reward_from_task):
            log.warning("the map names no reward, so each is 0 until a run's task computes it")

    @cached_property
    def _spec(self) -> Spec:
        """Its units are known once the first rows have been read."""
        mapping, unit = self._map, self._table.unit

        def signal(name: str, labels: list[str]) -> Signal:
            high = np.full(len(labels), np.inf)
            return Signal(name, "float64", -high, high, tuple(labels), tuple(map(unit, labels)))

        names = {  # in the order of a Gymnasium Dict
            ACHIEVED_GOAL: mapping.achieved_goal,
            ACTION_MASK: mapping.action_mask,
            DESIRED_GOAL: mapping.desired_goal,
            PLAIN: mapping.observations,
        }
        observations = tuple(signal(name, labels) for name, labels in names.items() if labels)
        keyed = bool(mapping.desired_goal or mapping.action_mask)
        return mapped_spec(mapping, observations, keyed, tuple(map(unit, mapping.actions)))

    def _by_signal(self, episode: Episode, spec: Spec) -> Episode:
        matrix, place = np.asarray(episode.observations), self._map.observed.index
        signals = {s.name: matrix[:, list(map(place, s.labels))] for s in spec.observations}
        return replace(episode, observations=signals)

    def _episodes(self) -> Iterator[Episode]:
        rest: Rows | None = None
        chunks = map(self._by_key, self._table.read(columns_of(self._map)))
        for chunk in self._grid.on_grid(chunks, self._cuts) if self._grid else chunks:
            rows = joined([rest, chunk]) if rest else chunk
            start = 0
            for stop in self._boundaries(rows, len(rest) - 1 if rest else 0):
                yield from self._stretch(rows[start:stop], ends=True)
                start = stop
            rest = rows[start:]
            if len(rest) > FRAGMENT_STEPS:  # two rows stay, so that a step is left for the ending
                yield from self._stretch(rest[:-1], ends=False)
                rest = rest[-2:]
        if rest:
            yield from self._stretch(rest, ends=True)

    def _by_key(self, chunk: Rows) -> Rows:
        """A column or a matrix for each key of the map, without the rows that are not active."""
        columns = {flag: np.full(len(chunk), flag == "active") for flag in _FLAGS}
        for key, names in self._names.items():
            values = np.stack([chunk.columns[name] for name in names], axis=1)
            if key in _FLAGS:
                values = self._truth(chunk, names, values)
            elif key in ("observations", "next_observations"):
                for i in self._mask:
                    values[:, i] = self._truth(chunk, [names[i]], values[:, i])
            columns[key] = values[:, 0] if isinstance(getattr(self._map, key), str) else values
        active = columns["active"]
        follows = np.concatenate([[self._was_active], active[:-1]])
        columns["begins"], self._was_active = ~follows, bool(active[-1])
        # The first row after an active one shows where the last action led.
        closes = follows & np.isfinite(columns["observations"]).all(axis=1)
        return Rows(chunk.places, columns)[active | (closes & (not self._map.next_observations))]

    def _truth(self, chunk: Rows, names: list[str], values: Array) -> Array:
        good = (values == 0) | (values == 1) | np.isnan(values)
        require(self._table, chunk.places, names, good, "must be true or false, 1 or 0")
        return np.equal(values, 1)

    def _cuts(self, rows: Rows) -> Array:
        """For each row but the last, whether the log itself says that an episode ends there."""
        c = rows.columns
        cut: Array = (c["terminated"] | c["truncated"] | c["done"])[:-1] | c["begins"][1:]
        if "episode" in c:
            named = (c["episode"] != "") & (c["episode"] == c["episode"])  # neither empty nor NaN
            self._require(rows, "episode", named | ~c["active"], "is empty")
            cut |= (c["episode"][1:] != c["episode"][:-1]) & c["active"][1:]
        return cut

    def _boundaries(self, rows: Rows, start: int) -> list[int]:
        """The rows after `start` that begin a new stretch."""
        rows = rows[start:]
        c, cut = rows.columns, self._cuts(rows)
        if self._grid:
            cut |= self._grid.jumps(rows, cut)
        if "next_observations" in c:
            pair = c["next_observations"][:-1], c["observations"][1:]
            jumps = ~np.isclose(*pair, rtol=1e-6, atol=0).all(axis=1) & ~cut
            self._noticed["episodes cut where a row does not follow on the last"] += jumps.sum()
            cut |= jumps
        return [start + 1 + int(row) for row in np.flatnonzero(cut)]

    def _require(self, rows: Rows, key: str, good: Array, problem: str) -> None:
        require(self._table, rows.places, self._names[key], good, problem)

    def _finite(self, rows: Rows, key: str) -> Array:
        values = rows.columns[key]
        self._require(rows, key, np.abs(values) <= _LARGEST, "has no finite number")
        return values

    def _stretch(self, rows: Rows, ends: bool) -> Iterator[Episode]:
        mapping, c = self._map, rows.columns
        has_next, in_next = bool(mapping.next_observations), mapping.outcome_in_next_row
        last_is_step = ends and not in_next and bool(c["active"][-1])
        at_limit = self._steps + len(rows) - 1 + last_is_step == mapping.max_episode_steps
        done = c["done"][-1] and not (at_limit or c["truncated"][-1])
        terminated = ends and bool(c["terminated"][-1] or done)
        steps = len(rows) - 1 + (last_is_step and (has_next or terminated))
        if not steps:
            self._noticed["rows left out, each alone in its episode"] += c["active"][0]
            return
        begun = rows[:steps]
        outcomes = rows[1:] if in_next else begun
        observations = self._finite(rows, "observations")
        if steps == len(rows):  # nothing bootstraps from a termination, so the last may stand in
            final = self._finite(rows[-1:], "next_observations") if has_next else observations[-1:]
            observations = np.concatenate([observations, final])
        aux = {n: outcomes.columns["recorded"][:, i] for i, n in enumerate(mapping.recorded)}
        for signal, column in mapping.references.items():
            aux[reference_name(signal)] = observations[:-1, mapping.observed.index(column)]
        episode = Episode(
            observations=observations,
            rewards=self._finite(outcomes, "reward") if mapping.reward else np.zeros(steps),
            terminated=terminated,
            truncated=ends and not terminated,
            aux=aux,
            **self._acting(begun),
        )
        if self._task:
            episode = replace(episode, rewards=self._rewards(episode, begun, outcomes))
        yield from self._limited(episode)
        if ends:
            self._steps, self._before = 0, None

    def _acting(self, rows: Rows) -> dict[str, Any]:
        """The fields of an episode that say what was done, when, and by whom."""
        c = rows.columns
        low, high = np.array(list(self._map.actions.values()), np.float64).T
        actions, slack = self._finite(rows, "actions"), 1e-6 * (high - low)
        inside = (actions >= low - slack) & (actions <= high + slack)
        if not inside.all():
            row, at = np.argwhere(~inside)[0]
            bounds = f"the bounds that the map gives it, {low[at]:g} to {high[at]:g}"
            self._require(rows, "actions", inside, f"{actions[row, at]:.9g} is outside {bounds}")
        fields = {"actions": actions.clip(low, high), "log_likelihoods": c.get("log_likelihood")}
        if "time" in c and c["time"][0] > _UNIX_TIME:
            fields["timestamps"] = c["time"]
        if "proposed_actions" in c or self._map.taken_over:
            flags = np.zeros(len(rows), np.uint8)
            if "proposed_actions" in c:
                proposed = fields["proposed_actions"] = self._finite(rows, "proposed_actions")
                held = proposed.clip(low, high)
                flags[(np.abs(held - proposed) > slack).any(axis=1)] = Intervention.CLIPPED
                shielded = (np.abs(held - actions) > slack).any(axis=1) & ~c["taken_over"]
                flags[shielded] |= np.uint8(Intervention.SHIELDED)
            flags[c["taken_over"]] |= np.uint8(Intervention.TAKEN_OVER)
            fields["interventions"] = flags
        if self._map.discrete:
            fields |= self._with_choices(rows, fields)
        return fields

    def _with_choices(self, rows: Rows, fields: dict[str, Any]) -> dict[str, Array]:
        """The actions among the fields in the spec's form, once their choices are checked."""
        c, spec, table = rows.columns, self._spec, self._table
        choices: dict[str, Array] = {}
        for key in (key for key in ("actions", "proposed_actions") if key in c):
            for value in spec.discrete:
                numbers = value.first + np.arange(value.count)
                known = np.isin(c[key][:, value.place], numbers)
                name = self._names[key][value.place]
                problem = f"is none of the choices {numbers[0]} to {numbers[-1]}"
                require(table, rows.places, [name], known, problem)
            choices[key] = fields[key].astype(spec.action.dtype).reshape(-1, *spec.action.shape)
        if self._mask:
            allowed = ~spec.chosen(c["actions"]) | (c["observations"][:, self._mask] > 0)
            names = [self._names["actions"][place] for place in spec.entries[0]]
            require(table, rows.places, names, allowed, "is a choice that action_mask forbids")
        if "log_likelihood" in c and not spec.continuous.size:
            problem = "is above 0, so it is no logarithm of a probability"
            self._require(rows, "log_likelihood", ~(c["log_likelihood"] > 1e-6), problem)
        return choices

    def _rewards(self, episode: Episode, begun: Rows, outcomes: Rows) -> Array:
        """The function sees what it would on a live target: the step's action and its outcome."""
        assert self._task and isinstance(episode.observations, np.ndarray)
        names = [*self._map.recorded, *self._map.actions, *self._map.observed]

        def signals(rows: Rows, actions: Array, observations: Array) -> Iterator[Signals]:
            actions = actions.reshape(len(actions), -1)
            recorded = rows.columns.get("recorded", actions[:, :0])
            matrix = np.hstack([recorded, actions, observations])
            return (Signals(zip(names, row, strict=True)) for row in matrix.tolist())

        if self._before is None:
            self._before = next(signals(begun[:1], episode.actions[:1], episode.observations[:1]))
        rewards: list[float] = []
        try:
            for after in signals(outcomes, episode.actions, episode.observations[1:]):
                reward = float(self._task.outcome(after, self._before)[0])
                if not abs(reward) <= _LARGEST:
                    raise DataError(f"it gave {reward}")
                rewards.append(reward)
                self._before = after
        except Exception as error:
            where = self._table.where(outcomes.places[len(rewards)], "")
            raise DataError(f"{where}: reward_function failed: {describe(error)}") from None
        return np.array(rewards)

    def _limited(self, episode: Episode) -> Iterator[Episode]:
        limit, start = self._map.max_episode_steps or 2**62, 0
        while start < len(episode):
            first = self._steps % limit
            stop = min(len(episode), start + limit - first)
            self._id = self._id if first else new_id()
            part = episode if stop - start == len(episode) else episode.part(start, stop)
            full = first + len(part) == limit and not part.terminated
            yield replace(part, id=self._id, first_step=first, truncated=part.truncated or full)
            self._steps += len(part)
            start = stop
