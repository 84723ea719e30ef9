"""lexci eval: scores a policy and its baseline on a target, and on changed plants."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from lexci.app.grid import (
    Point,
    check_searchable,
    grid_of,
    label,
    margins_in,
    noise_of,
    overrides_of,
    search_margins,
)
from lexci.app.trials import BASELINE, POLICY, OnEpisode, Outcome, Trials
from lexci.config.baseline import Baseline
from lexci.config.bench import FOR_SIMULATORS
from lexci.config.loader import Override, load_config, load_stored_config, read_file
from lexci.config.running import Validation
from lexci.config.schema import Config
from lexci.config.shipped import shipped_configs
from lexci.core.errors import LexciError, UsageError
from lexci.core.policy import Policy
from lexci.core.team import Team
from lexci.core.user_code import resolve
from lexci.core.version import __version__
from lexci.master.baseline import baseline_kind
from lexci.master.team.members import frozen_policies
from lexci.minion.arming import Arm, require_armed
from lexci.report.configs import Settings, flattened, scored
from lexci.report.responses import describe_responses
from lexci.storage.evaluations import add_evaluation, evaluation_bytes, policy_checksum
from lexci.storage.files import write_atomically
from lexci.storage.growing_dataset import GrowingDataset
from lexci.storage.policies import load_policy, policy_file, run_of
from lexci.storage.run_files import CONFIG_FILE, is_run, read_summary
from lexci.targets.opening import find_target, is_hardware
from lexci.task.comparison import result_of, side_by_side
from lexci.task.margins import Margin, holds, works
from lexci.task.metrics import Metrics


@dataclass(frozen=True)
class Request:
    """The command line's."""

    subject: Path  # a run, a policy, or a config whose baseline is scored alone
    config: str | None = None
    overrides: Sequence[Override] = ()
    episodes: int | None = None
    seed: int | None = None
    vary: Sequence[str] = ()
    margins: bool = False
    with_baseline: bool = True
    out: Path | None = None


class Evaluation:
    """Making one checks the request, and touches no device. `result` grows as it runs."""

    def __init__(self, request: Request) -> None:
        self._request = request
        is_alone = request.config is None and _is_config(request.subject)
        self._file = None if is_alone else policy_file(request.subject)
        self._policy = None if self._file is None else load_policy(self._file)
        self.run_dir = run_of(self._file) if self._file else request.subject.parent
        self._run_settings = _settings_of(self.run_dir)
        self._overrides = list(request.overrides)
        self._baseline_problem: str | None = None
        self.roles = [POLICY] * (not is_alone) + [BASELINE] * self._has_baseline()
        if not self.roles:
            problem = self._baseline_problem or "it names none, and no policy is given"
            raise UsageError(f"{request.subject} has no baseline to score: {problem}")
        self.config = self._config_at({})
        if self._file and self._policy:
            self._policy = self._with_partners(self._policy, self._file)
        self.is_hardware = is_hardware(self.config)
        if self.is_hardware and (request.vary or request.margins):
            raise UsageError(f"{'--vary' if request.vary else '--margins'} {FOR_SIMULATORS}")
        if request.margins:
            check_searchable(self.config)
        self.points = [(point, self._config_at(point)) for point in grid_of(request.vary)]
        self.dataset: GrowingDataset | None = None
        self.result: dict[str, Any] = {}
        self.fault: str | None = None  # of the baseline's episodes

    @property
    def episodes(self) -> int:
        """For each controller, at each point."""
        assert self.config.validation is not None
        return self.config.validation.episodes

    @property
    def is_flattered(self) -> bool:
        """Whether its run has chosen the policy by these very episodes."""
        request, keys = self._request, [each.key for each in self._request.overrides]
        is_reseeded = request.seed is not None or {"validation", "validation.seed"} & set(keys)
        is_best = self._file is not None and self._file.name == "best.lexci"
        return is_best and request.config is None and not is_reseeded

    def __enter__(self) -> "Evaluation":
        if out := self._request.out:
            self.dataset = GrowingDataset(out)
        self._trials = Trials(self._policy, self.dataset)
        return self

    def __exit__(self, *_: object) -> None:
        if self.dataset:
            self.dataset.close()

    def run(self, arm: Arm, on_episode: OnEpisode | None = None) -> None:
        """On the plant as the config has it."""
        if self.points:
            self._try_points()
        if self.is_hardware:
            require_armed(self.config, arm)
        self._nominal = outcome = self._trials.run(self.config, self.roles, "", on_episode)
        self.roles, self._unchanged = list(outcome.metrics), {label({}): outcome}
        self.fault = outcome.faults.get(BASELINE)
        problem = self._baseline_problem or outcome.refusals.get(BASELINE) or self.fault
        assert self.config.validation is not None
        self.result = result_of(
            outcome.metrics.get(POLICY),
            outcome.metrics.get(BASELINE),
            self.config.validation.seed,
            baseline_kind(self.config),
        )
        if isinstance(self._policy, Team):
            self.result["policies"] = _by_policy(self._policy, outcome.metrics[POLICY])
        if BASELINE in outcome.metrics:
            stated = self.config.baseline
            self.result[BASELINE]["pid"] = stated.model_dump()["pid"]
            self.result[BASELINE]["controller"] = stated.controller or stated.policy
        if problem:
            self.result["baseline_problem"] = problem

    def run_grid(self, on_point: Callable[[str], None]) -> None:
        """The points of `--vary`, and the margins."""
        tried: dict[str, list[tuple[Point, bool]]] = {role: [] for role in self.roles}
        for number, (point, config) in enumerate(self.points, 1):
            on_point(f"point {number} of {len(self.points)}: {label(point)}")
            outcome = self._run_at(point, config, self.roles)
            entry = side_by_side(outcome.metrics.get(POLICY), outcome.metrics.get(BASELINE))
            if POLICY not in self.roles:
                entry = entry.get(BASELINE, {}) | entry
            for role in self.roles:
                is_held = self._holds(point, outcome, role)
                problem = outcome.faults.get(role) or outcome.refusals.get(role)
                self._add(entry, role, {"holds": is_held, "problem": problem})
                if is_held is not None:
                    tried[role].append((point, is_held))
            self.result.setdefault("grid", []).append({"values": point, **entry})
        for role in self.roles:
            nominal, found = self._nominal.metrics[role], margins_in(self.config, tried[role])
            if not (found or self._request.margins):
                continue
            if self._request.margins and works(nominal):
                found = self._search(role, on_point)
            margins = {name: margin._asdict() for name, margin in found.items()}
            self._add(self.result, role, {"margins": margins if works(nominal) else None})

    def keep(self) -> Path | None:
        """Leave the result in the dataset, and for the report. Returns the run's new file."""
        request, metrics = self._request, self._nominal.metrics
        record = {
            "lexci": __version__,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "policy": self._policy
            and {"version": self._policy.version, "checksum": policy_checksum(self._policy)},
            "config": request.config,
            "run_settings": self._run_settings,
            "changes": {each.key: each.value for each in request.overrides},
            "hardware": self.is_hardware,
            "result": self.result,
            "responses": describe_responses(
                metrics.get(POLICY), metrics.get(BASELINE), self.result["seed"]
            ),
        }
        if self.dataset:
            write_atomically(self.dataset.path / "evaluation.json", evaluation_bytes(record))
        return add_evaluation(self.run_dir, record) if self._file and is_run(self.run_dir) else None

    def _with_partners(self, policy: Policy, file: Path) -> Policy:
        """One of a run's several policies cannot run alone, so it gets the best of the others.

        Those that the request freezes come from their files. The run's own are in its team.
        """
        request, name = self._request, file.resolve().parent.name
        team, own = policy, {}
        if file.resolve().parent.parent == self.run_dir / "policies":
            team, own = load_policy(self.run_dir), {name: policy}
        if not (isinstance(team, Team) and own.keys() <= team.members.keys()):
            return policy
        keys = (each.key.partition(".")[0] for each in request.overrides)
        is_restated = request.config is not None or "policies" in keys
        return team.with_policies((_frozen_in(self.config, team) if is_restated else {}) | own)

    def _load(self, more: Sequence[Override] = ()) -> Config:
        request, overrides = self._request, [*self._overrides, *more]
        if request.config is not None:
            return load_config(request.config, overrides)
        own = self.run_dir / CONFIG_FILE
        if self._file is None and not (request.subject == own and is_run(self.run_dir)):
            return load_config(request.subject, overrides)
        if not own.is_file():
            advice = "name its target: lexci eval POLICY CONFIG"
            raise UsageError(f"{request.subject} lies in no run folder; {advice}")
        return load_stored_config(own, overrides)

    def _has_baseline(self) -> bool:
        """One that cannot be run is left out, with the reason."""
        config = self._load()
        if not (self._request.with_baseline and baseline_kind(config)):
            return False
        try:
            if config.baseline.pid == "auto":
                self._overrides.append(_tuned_pid(self.run_dir))
                self._load()
            if controller := config.baseline.controller:
                resolve(config, "baseline.controller", controller, "act")
        except LexciError as error:
            self._overrides, self._baseline_problem = list(self._request.overrides), str(error)
        return self._baseline_problem is None

    def _config_at(self, point: Point) -> Config:
        config, request = self._load(overrides_of(point)), self._request
        find_target(config)  # its errors and warnings come before the arming
        if is_hardware(config) and point:
            raise UsageError(f"--vary {label(point)} {FOR_SIMULATORS}")
        if is_hardware(config) and request.episodes is None and config.validation is None:
            problem = "the target is hardware and the config has no validation"
            raise UsageError(f"{problem}; give --episodes")
        given = {"episodes": request.episodes, "seed": request.seed}
        stated = {
            k: v for k, v in given.items() if v is not None and f"validation.{k}" not in point
        }
        validation = (config.validation or Validation()).model_copy(update=stated)
        baseline = config.baseline if BASELINE in self.roles else Baseline()
        return config.model_copy(update={"validation": validation, "baseline": baseline})

    def _try_points(self) -> None:
        """A baseline that cannot begin on the unchanged plant is no fault of a point."""
        roles = self.roles
        try:
            self._trials.try_out(self.config, roles)
        except LexciError:
            self._trials.try_out(self.config, roles := roles[:1])
        opens = [(p, partial(self._trials.try_out, config, roles)) for p, config in self.points]
        steps = [(p, partial(self._trials.try_step, config, roles[0])) for p, config in self.points]
        for point, attempt in (*opens, *steps):
            try:
                attempt()
            except LexciError as error:
                raise UsageError(f"at --vary {label(point)}: {error}") from None

    def _run_at(self, point: Point, config: Config, roles: Sequence[str]) -> Outcome:
        longest = self._nominal.metrics[self.roles[0]].longest
        is_as_long = not any(key.endswith("max_episode_steps") for key in point)
        return self._trials.run(config, roles, label(point), longest=longest * is_as_long)

    def _holds(self, point: Point, outcome: Outcome, role: str) -> bool | None:
        """None where that cannot be told."""
        if role in outcome.refusals or not self.config.task.track:
            return None
        # Noise makes any loop restless, so a point is held against the plant with the same noise.
        if (key := label(noise := noise_of(point))) not in self._unchanged:
            own = outcome if noise == point else None
            self._unchanged[key] = own or self._run_at(noise, self._config_at(noise), self.roles)
        unchanged = self._unchanged[key].metrics.get(role, self._nominal.metrics[role])
        return role in outcome.metrics and holds(outcome.metrics[role], unchanged)

    def _search(self, role: str, on_point: Callable[[str], None]) -> dict[str, Margin]:
        def holds_at(role: str, point: Point) -> bool:
            on_point(f"the {role}'s margins: {label(point)}")
            self._trials.try_out(config := self._config_at(point), [role])
            return bool(self._holds(point, self._run_at(point, config, [role]), role))

        nominal = self._nominal.metrics[role]
        return search_margins(self.config, nominal.spec, nominal.longest, partial(holds_at, role))

    def _add(self, scores: dict[str, Any], role: str, more: dict[str, Any]) -> None:
        """The top level is the policy's or, without one, the baseline's too."""
        if role == self.roles[0]:
            scores |= more
        if role == BASELINE:
            scores[BASELINE] = scores.get(BASELINE, {}) | more


def _frozen_in(config: Config, team: Team) -> dict[str, Policy]:
    frozen = {name: each for name, each in config.policies.items() if each.frozen is not None}
    for name, each in frozen.items():
        if name not in team.members or set(team.members[name].agents) != set(each.agent_names):
            known = "; ".join(f"{n} for {', '.join(m.agents)}" for n, m in team.members.items())
            raise config.error(f"policies.{name}", f"is frozen, but the run has {known}")
    return frozen_policies(config, team.spec) if frozen else {}


def _by_policy(team: Team, metrics: Metrics) -> dict[str, dict[str, Any]]:
    found = {}
    for name, (agents, _) in team.members.items():
        returns = [sum(t.agent_returns.get(a, 0.0) for a in agents) for t in metrics.traces]
        found[name] = {"agents": list(agents), "return_mean": fmean(returns), "returns": returns}
    return found


def _is_config(path: Path) -> bool:
    """A folder that has a shipped config's name is a run."""
    if path.suffix in (".yaml", ".yml"):
        return not path.is_dir()
    return str(path) in shipped_configs() and not path.exists()


def _settings_of(run: Path) -> Settings | None:
    """A resume may change them and keep the policy, and the report must then say so."""
    with suppress(LexciError):
        if is_run(run):
            return scored(flattened(read_file(run / CONFIG_FILE, "config", "restore it")[0]))
    return None


def _tuned_pid(run: Path) -> Override:
    tuned = read_summary(run).get("baseline") if is_run(run) else None
    if isinstance(tuned, dict) and tuned.get("pid"):
        return Override("baseline.pid", tuned["pid"], f"the gains in {run}")
    why = tuned.get("problem") if isinstance(tuned, dict) else None
    raise UsageError(f"baseline.pid is auto, but {why or 'no finished run has tuned its gains'}")
