"""All that the page shows of one run. A part that cannot be read costs only that part."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from lexci.config.bench import Target
from lexci.config.loader import read_file
from lexci.config.source import Source
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import LexciError
from lexci.core.policy import Policy
from lexci.core.signal_values import observed_values
from lexci.core.spec import Spec
from lexci.core.status import LIVE, RunStatus
from lexci.core.team import Team
from lexci.master.persistence.recordings import DEMONSTRATIONS, PREFILL, Recordings
from lexci.report.configs import flattened, trip_limits
from lexci.report.curves import by_scoring, read_columns, thinned
from lexci.report.evidence import Evidence
from lexci.report.policy_map import PolicyMap
from lexci.report.signals import describe_episode
from lexci.report.survey import Piece, Survey
from lexci.storage.episodes import SUFFIX
from lexci.storage.evaluations import evaluation_files
from lexci.storage.policies import load_policy, policy_file
from lexci.storage.run_files import CONFIG_FILE, read_summary
from lexci.storage.tables import Columns

_LIVE = (*LIVE, "interrupted")  # the last may be a kill in mid-row


class RunReader:
    def __init__(self, folder: Path, status: RunStatus) -> None:
        self._folder, self._status = folder, status
        self.problems: list[str] = []
        self._config: dict[Any, Any] = {}
        self._source = Source()
        self._policy: Policy | None = None
        self._tables: dict[str, Columns] = {"log": {}, "validation": {}}
        # As text, since the files that it names may not exist where the folder has been copied to.
        with self._noting():
            self._config, self._source = read_file(folder / CONFIG_FILE, "config", "restore it")
        self.settings = flattened(self._config)
        # In this order, each file of a live run is at least as new as those that refer to it.
        self._summary = read_summary(folder)
        scoring = self._summary.get("scoring", 1)
        if any(folder.glob("policies/*.lexci")):
            with self._noting():
                self._policy = load_policy(folder)
        for name in self._tables:
            with self._noting():
                self._tables[name] = read_columns(folder / f"{name}.csv", status.status in _LIVE)
        *self._earlier_rounds, self._rounds = by_scoring(self._tables["validation"], scoring)
        self._log = Survey(folder / "episodes" / f"log{SUFFIX}")
        if self._log.unreadable:
            self.problems.append(f"{self._log.unreadable:,} records of episodes are unreadable")

    @property
    def input_names(self) -> list[str]:
        spec = self._log.spec or (self._policy and self._policy.spec)
        return [value.name for value in observed_values(spec)] if spec else []

    def describe(self, inputs: Sequence[str]) -> dict[str, Any]:
        status, best, log = self._status, self._best_round(), self._tables["log"]
        # A killed master's summary is as old as its last checkpoint.
        counters = {
            key: np.nanmax([getattr(status, key), *log.get(key, [])[-1:]])
            for key in ("steps", "episodes", "updates", "wall_seconds")
        }
        return {
            "status": status.status,
            "doing": status.doing,
            "target": self._target(),
            **counters,
            "hours": status.bench_hours,
            "period": self._log.spec and self._log.spec.period,
            "best": best,
            **({"policies": list(map(asdict, status.policies))} if status.policies else {}),
            "evidence": self._evidence(),
            "training": thinned(log),
            "validation": thinned(self._rounds),
            "earlier_validation": [thinned(rounds) for rounds in self._earlier_rounds],
            "bench": self._log.bench(),
            **self._episodes_and_map(inputs),
            "settings": list(self.settings.items()),
            "problems": self.problems,
        }

    def _evidence(self) -> dict[str, Any]:
        evidence = Evidence(self._policy, self.settings, self._summary)
        with self._noting():
            evidence.add_validation(self._log)
        for file in evaluation_files(self._folder):
            with self._noting():
                evidence.add_file(file)
        return evidence.describe()

    def _target(self) -> str:
        """In short: a Gymnasium id, a factory's file and name, or the kind."""
        for key, value in self.settings.items():
            kind, _, inner = key.removeprefix("target.").partition(".")
            if key.startswith("target.") and value != "null" and Target.is_kind(kind):
                name = PureWindowsPath(value).name if kind == "factory" else value
                return kind if inner else name
        return ""

    def _best_round(self) -> dict[str, Any] | None:
        table, policy = self._rounds, self._policy
        if policy is None or policy_file(self._folder).stem != "best":
            return None
        rows = np.flatnonzero(table.get("policy_version", np.zeros(0)) == policy.version)
        if not len(rows):
            return None
        row = rows[table["return_mean"][rows].argmax()]
        best = {name: values[row] for name, values in table.items()}
        return {**best, "trained": self._first_round_of(best)}

    def _first_round_of(self, scored: dict[str, float]) -> dict[str, float]:
        """A policy that was scored again has cost only what it had by its first round."""
        table = self._tables["validation"]
        for row in reversed(range(len(table["policy_version"]))):
            if table["policy_version"][row] == scored.get("rescored"):
                scored = {name: values[row] for name, values in table.items()}
        return scored

    def _episodes_and_map(self, inputs: Sequence[str]) -> dict[str, Any]:
        policy = self._policy
        survey, source, choices = self._choose_episodes()
        if survey.spec is None or not choices:
            return {"episodes_shown": [], "map": None}
        spec, limits = survey.spec, self._limits(survey.spec)
        episodes = {rank: survey.episode(pieces) for rank, pieces in choices.items()}
        mapped, maps = None, {}
        if policy is not None and policy.spec.difference(spec) is None:
            first, seen = next(iter(episodes.values())), (survey.low, survey.high)
            if isinstance(policy, Team):
                maps = {"maps": _maps_of(policy, first, seen, inputs)}
            else:
                mapped = PolicyMap(policy, first, seen).describe(inputs)
        return {
            "episode_source": source,
            "episodes_shown": [
                {"rank": rank, **describe_episode(episode, spec, limits)}
                for rank, episode in episodes.items()
            ],
            "policy": policy and {"version": policy.version},
            "map": mapped,
            **maps,
        }

    def _choose_episodes(self) -> tuple[Survey, dict[str, Any], dict[str, list[Piece]]]:
        """Of the best policy's validation; failing that, the last of training or recordings."""
        best = None if self._policy is None else self._policy.version
        version, pieces = self._log.validation_round(best)
        if pieces:
            ranks = {"best": 0, "median": len(pieces) // 2, "worst": len(pieces) - 1}
            names = ["best", *["median"] * (len(pieces) > 2), *["worst"] * (len(pieces) > 1)]
            source = {"kind": "validation", "version": version, "episodes": len(pieces)}
            return self._log, source, {name: [pieces[ranks[name]]] for name in names}
        if pieces := self._log.last_training_episode():
            return self._log, {"kind": "training"}, {"last": pieces}
        for role in (PREFILL, DEMONSTRATIONS):
            recorded = Survey(Recordings(self._folder).path / f"{role}{SUFFIX}")
            if pieces := recorded.last_training_episode():
                return recorded, {"kind": "recorded"}, {"last": pieces}
        return self._log, {}, {}

    def _limits(self, spec: Spec) -> tuple[Array, Array]:
        with self._noting():
            return trip_limits(self._config, self._source, spec)
        return trip_limits({}, Source(), spec)

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except (LexciError, OSError) as error:
            self.problems.append(str(error))


def _maps_of(
    team: Team, episode: Episode, seen: tuple[Array, Array], inputs: Sequence[str]
) -> list[dict[str, Any]]:
    """Each policy's, as its first agent meets it. `inputs` has names of the joint spec."""
    maps, places = [], {value.name: value.place for value in observed_values(team.spec)}
    for name, ((agent, *_), policy) in team.members.items():
        part, trajectory = team.spec.parts[agent], team.spec.trajectory(episode, agent)
        low, high = (side[part.inputs[: part.spec.observation_size]] for side in seen)
        own = {part.inputs[value.place]: value.name for value in observed_values(policy.spec)}
        wanted = [own[places[each]] for each in inputs if places.get(each) in own]
        mapped = trajectory and PolicyMap(policy, trajectory, (low, high)).describe(wanted)
        maps.append({"name": name, "agent": agent, "map": mapped})
    return maps
