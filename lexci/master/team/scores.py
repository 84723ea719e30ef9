"""How each policy of a team is doing, for the logs, the status and the summary."""

from collections.abc import Mapping
from dataclasses import asdict

from lexci.config.schema import Config
from lexci.core.status import PolicyStatus
from lexci.master.agent import Agent
from lexci.master.observers import Outcome, Row
from lexci.master.persistence.checkpointer import Checkpointer
from lexci.master.scheduling.progress import Progress
from lexci.master.team.jobs import TeamJobMaker
from lexci.master.team.learner import TeamLearner


def policy_returns(config: Config, by_agent: Mapping[str, float]) -> dict[str, float]:
    """As columns of a log. A policy's return is the sum of its agents', so that they add up."""
    return {
        f"{name}.return_mean": sum(by_agent.get(agent, 0.0) for agent in policy.agent_names)
        for name, policy in config.policies.items()
    }


class PolicyScores:
    """An observer of the rows that have those columns."""

    title = "the policies' scores"

    def __init__(self, config: Config, agent: Agent, checkpointer: Checkpointer) -> None:
        assert isinstance(agent.learner, TeamLearner)
        assert isinstance(agent.jobs, TeamJobMaker)
        self._config, self._learner, self._jobs = config, agent.learner, agent.jobs
        self._progress = checkpointer.progress
        # The last row of each kind, and that of the best round.
        self._rows: dict[str, Row] = checkpointer.track("policies", lambda: self._rows, {})

    def begin(self, progress: Progress) -> None:
        return

    def observe(self, outcome: Outcome) -> None:
        row, is_best = dict(outcome.row), False
        if outcome.kind == "validation":
            is_best = row["policy_version"] == self._progress.best_version
        self._rows = self._rows | {outcome.kind: row} | ({"best": row} if is_best else {})

    def columns(self) -> Row:
        """Those of log.csv that no tally has."""
        row: dict[str, float | None] = {}
        for name, learner in self._learner.learners.items():
            row[f"{name}.updates"] = learner.updates
            row[f"{name}.replay_size"] = learner.get_replay_memory_size()
            row[f"{name}.sigma"] = self._jobs.by_policy[name].sigma(self._progress.steps) or None
        return row

    def statuses(self) -> list[PolicyStatus]:
        """From any thread."""
        rows, found = dict(self._rows), []
        if self._progress.best_validation_return is None:  # a new scoring has begun
            rows.pop("best", None)
        for name, policy in self._config.policies.items():
            own, learner = (
                self._config.learning_policies.get(name),
                self._learner.learners.get(name),
            )
            kinds = ("training", "validation", "best")
            found.append(
                PolicyStatus(
                    name,
                    list(policy.agent_names),
                    own.algorithm.name if own else "frozen",
                    learner.updates if learner else 0,
                    *(rows.get(kind, {}).get(f"{name}.return_mean") for kind in kinds),
                )
            )
        return found

    def summary(self) -> list[dict[str, object]]:
        return [asdict(each) for each in self.statuses()]
