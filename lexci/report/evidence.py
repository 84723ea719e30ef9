"""What the page shows of a policy against its baseline: the run's validation, and `lexci eval`."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lexci.core.errors import DataError
from lexci.core.policy import Policy
from lexci.report import scorecard
from lexci.report.configs import Settings, differing_keys, flattened, scored
from lexci.report.responses import describe_responses
from lexci.report.scorecard import Result
from lexci.report.survey import Piece, Survey
from lexci.storage.evaluations import policy_checksum, read_evaluation
from lexci.task.comparison import result_of
from lexci.task.metrics import Metrics
from lexci.task.traces import trace_of

_MOST_TRIALS = 12
_MOST_GRIDS = 6
_MOST_KEYS = 6


class Evidence:
    """Of the run's present policy. Add the oldest first."""

    def __init__(self, policy: Policy | None, settings: Settings, summary: dict[str, Any]) -> None:
        self._policy, self._settings, self._summary = policy, settings, summary
        self._checksum = policy and policy_checksum(policy)
        self._trials: list[tuple[tuple[Any, ...], dict[str, Any]]] = []  # each with its strength
        self._robustness: dict[str, dict[str, Any]] = {}  # the newest, by what was varied and where
        self._chosen_by: set[int] = set()  # the seeds of the validation
        self._of_others = 0

    @property
    def _baseline(self) -> dict[str, Any]:
        found = self._summary.get("baseline")
        return found if isinstance(found, dict) else {}

    def add_validation(self, log: Survey) -> None:
        if self._policy is None or log.spec is None:
            return
        version, pieces = log.validation_round(self._policy.version)
        if version != self._policy.version or not pieces:
            return
        pieces.sort(key=lambda piece: piece.seed)
        self._chosen_by = {piece.seed for piece in pieces}
        policy, baseline = _metrics(log, pieces), None
        if theirs := self._baseline_round(log, pieces):
            baseline = replace(_metrics(log, theirs), longest=max(map(len, policy.traces)))
            policy = replace(policy, longest=max(map(len, baseline.traces)))
        seed = pieces[0].seed
        result = result_of(policy, baseline, seed, self._baseline.get("kind"))
        if baseline:
            result["baseline"]["pid"] = self._baseline.get("pid")
        elif self._baseline:
            waits = "it has had no validation round with these episodes"
            result["baseline_problem"] = self._baseline.get("problem") or waits
        record = {"hardware": any(piece.hardware for piece in pieces), "result": result}
        self._add("The run's validation", record, describe_responses(policy, baseline, seed))

    def add_file(self, path: Path) -> None:
        if (record := read_evaluation(path)) is None:
            return
        try:
            if record["policy"]["checksum"] != self._checksum:
                self._of_others += 1
                return
            name = f"lexci eval {path.stem}, {record['time'].replace('T', ' ')[:16]} UTC"
            self._add(name, record, [_checked(each) for each in record["responses"]])
        except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError):
            raise DataError(f"{path} is damaged; remove it, and run lexci eval again") from None

    def describe(self) -> dict[str, Any]:
        """The strongest trial comes first."""
        trials = [trial for _, trial in sorted(self._trials, key=lambda each: each[0])]
        robustness = list(self._robustness.values())[-_MOST_GRIDS:]
        return {
            "trials": trials[::-1][:_MOST_TRIALS],
            "robustness": robustness[::-1],
            "of_other_policies": self._of_others,
            "objection": None if self._policy else self._summary.get("objection"),
        }

    def _baseline_round(self, log: Survey, ours: list[Piece]) -> list[Piece]:
        """Only if it is the round that the run compares with, and none from before a change."""
        with suppress(KeyError, TypeError):
            theirs = [log.baseline_round[piece.seed] for piece in ours]
            mean = fmean(piece.total_reward for piece in theirs)
            return theirs if math.isclose(mean, self._baseline["return"], rel_tol=1e-6) else []
        return []

    def _add(self, name: str, record: dict[str, Any], responses: list[dict[str, Any]]) -> None:
        result, earlier = record["result"], self._earlier_settings(record)
        changes = ", ".join(filter(None, [_changes(record), earlier]))
        seeds = range(result["seed"], result["seed"] + result["episodes"])
        is_unseen = not any(seed in seeds for seed in self._chosen_by)
        common = {
            "name": name,
            "changes": changes,
            "sides": _side_names(result),
            "caveats": list(scorecard.caveats(result)),
        }
        trial = common | {
            "verdict": result.get("verdict") and str(result["verdict"]),
            "sentences": scorecard.verdict(result),
            "facts": self._facts(name, record, changes, seeds, is_unseen),
            "rows": [row._asdict() for row in scorecard.metric_rows(result)],
            "remarks": list(scorecard.remarks(result)),
            "has_baseline": "baseline" in result or "baseline_problem" in result,
            "period": result["period"] and float(result["period"]),
            "units": {key: str(unit) for key, unit in result["units"].items()},
            "responses": responses,
        }
        margins, grid = scorecard.margin_rows(result), _grid(result)
        on_hardware = bool(record["hardware"])
        strength = not earlier, "verdict" in result, on_hardware, not changes, is_unseen
        self._trials.append(((*strength, len(seeds), len(self._trials)), trial))
        if margins or grid:
            varied = repr([changes, sorted(scorecard.grid_keys(result))])
            self._robustness.pop(varied, None)
            more = {"margins": margins, "grid": grid, "episodes": len(seeds)}
            self._robustness[varied] = common | more

    def _earlier_settings(self, record: dict[str, Any]) -> str:
        """Those that the run has changed since."""
        then = record.get("run_settings")
        if not (
            then and self._settings and (keys := differing_keys([then, scored(self._settings)]))
        ):
            return ""
        said = [f"{key} = {then[key]}" if key in then else f"no {key}" for key in keys[:_MOST_KEYS]]
        more = f" and {len(keys) - len(said)} more" * (len(keys) > len(said))
        return f"the run's earlier settings ({', '.join(said)}{more})"

    def _facts(
        self, name: str, record: dict[str, Any], changes: str, seeds: range, is_unseen: bool
    ) -> list[tuple[str, str]]:
        assert self._policy is not None
        result = record["result"]
        simulator = "a plant model" if "outside_data" in result else "a simulator"
        where = "on hardware" if record["hardware"] else f"on {simulator}"
        is_alike = result.get("same_references") and result["tracking"]
        each = " each" * ("baseline" in result) + ", with the"
        each += " same references and the" * bool(is_alike)
        span = f"seeds {seeds[0]} to {seeds[-1]}" if seeds[1:] else f"seed {seeds[0]}"
        chosen = "" if is_unseen else f" {scorecard.FLATTERED}"
        tolerances = (
            f"{signal} within {tolerance:g} {result['units'].get(signal, '')}".strip()
            for signal, tolerance in result["tolerances"].items()
        )
        facts = [
            ("Source", f"{name}, {where}"),
            ("Changed", changes),
            ("Episodes", f"{len(seeds):,}{each} {span}.{chosen}"),
            ("Task", ", ".join(tolerances)),
            ("Policy", f"Version {self._policy.version}, checksum {(self._checksum or '')[:12]}"),
            ("Baseline", self._baseline_words(result["baseline"]) if "baseline" in result else ""),
        ]
        return [fact for fact in facts if fact[1]]

    def _baseline_words(self, baseline: Result) -> str:
        if gains := baseline.get("pid"):
            return "; ".join(
                f"PID for {signal}: "
                + ", ".join(f"{key} {value}" for key, value in each.items() if value is not None)
                for signal, each in gains.items()
            )
        if baseline["kind"] == "residual":
            return "The existing controller, without the policy's correction"
        stated = self._settings.get(f"baseline.{baseline['kind']}", "")
        return str(baseline.get("controller") or stated)


def _metrics(log: Survey, pieces: list[Piece]) -> Metrics:
    assert log.spec is not None
    traces = [trace_of(log.episode([piece]), log.spec) for piece in pieces]
    return Metrics(traces, log.spec, pieces[0].limit)


def _side_names(result: Result) -> dict[str, str]:
    other = scorecard.baseline_name(result.get("baseline", {}).get("kind"))
    names = {"policy": "Policy", "baseline": other[0].upper() + other[1:]}
    return {role: names[role] for role in scorecard.sides(result)}


def _changes(record: dict[str, Any]) -> str:
    """In which the conditions differ from the run's own."""
    config = [f"the config {record['config']}"] if record.get("config") else []
    changed = flattened(record.get("changes", {}))
    return ", ".join([*config, *(f"{key} = {value}" for key, value in changed.items())])


def _grid(result: Result) -> dict[str, Any] | None:
    if not (columns := scorecard.grid_columns(result)):
        return None
    keys, is_tracking = scorecard.grid_keys(result), bool(result["tracking"])

    def side(scores: Result) -> dict[str, Any]:
        value = scorecard.grid_error(result, scores) if is_tracking else scores.get("return_mean")
        words = scorecard.figure(value, digits=3 if is_tracking else 4)
        return {"value": value, "words": words, "state": scorecard.loop_state(scores)}

    points = [
        {role: side(scores) for role, scores in scorecard.sides(result, point).items()}
        for point in result["grid"]
    ]
    return {
        "keys": len(keys),
        "columns": columns,
        "measure": scorecard.grid_error_title(result) if is_tracking else "return",
        "points": points,
        "problems": list(scorecard.grid_problems(result)),
    }


def _checked(response: dict[str, Any]) -> dict[str, Any]:
    """With the types that the page's script relies on. It raises where they cannot be had."""

    def line(points: dict[str, Any]) -> dict[str, Any]:
        keys = ("y", "steps") if "steps" in points else ("y",)
        return {key: np.array(points[key], float).ravel() for key in keys}

    def plot(found: dict[str, Any]) -> dict[str, Any]:
        lines = [*steps, *["reference"] * (found["role"] == "tracked")]
        return {
            **{key: str(found[key]) for key in ("name", "role")},
            **{key: line(found[key]) for key in lines},
            "tolerance": float(found.get("tolerance", 0)),
            "limits": [float(limit) for limit in found.get("limits", ())],
        }

    steps = {k: int(response["steps"][k]) for k in ("policy", "baseline") if k in response["steps"]}
    return {
        "rank": str(response["rank"]) or "only",
        "seed": int(response["seed"]),
        "steps": steps,
        "tripped": [role for role in steps if role in response["tripped"]],
        "plots": [plot(each) for each in response["plots"]],
    }
