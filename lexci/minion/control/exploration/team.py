"""Proposes a joint action: each agent explores by itself, with its own policy, noise and memory."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.job import Assignment, Job
from lexci.core.joint import LOG_LIKELIHOOD, JointSpec, column_of
from lexci.core.team import Team
from lexci.minion.control.exploration.excitation import Excitation
from lexci.minion.control.exploration.explorer import Carryover, Explorer, Proposal


@dataclass(frozen=True, eq=False)
class _TeamCarryover(Carryover):
    agents: dict[str, Carryover]


class TeamExplorer:
    """As `Explorer`. An agent that has left gets its rest action, which never reaches the plant."""

    def __init__(self, job: Job, team: Team, earlier: Carryover | None) -> None:
        self._spec, kept = team.spec, earlier.agents if isinstance(earlier, _TeamCarryover) else {}
        jobs = {agent: job.of_agent(agent) for agent in team.spec.agents}
        self._explorers = {
            agent: Explorer(own, team.policy_of(agent), kept.get(agent))
            for agent, own in jobs.items()
        }
        self._columns = {
            agent: column_of(agent, LOG_LIKELIHOOD)
            for agent, own in jobs.items()
            if own.exploration.has_likelihood
        }
        self._rest = team.spec.resting.copy()
        for value in team.spec.discrete:  # whose middle may be no choice
            self._rest[value.place] //= 1
        self.draw = np.full(team.spec.action.size, math.nan)
        self.info: dict[str, float] = {}  # of the last step: each agent's log-likelihood

    @property
    def distance(self) -> dict[str, float | None]:
        return {agent: explorer.distance for agent, explorer in self._explorers.items()}

    def carryover(self, row: int | tuple[()] = ()) -> Carryover:
        agents = {agent: explorer.carryover() for agent, explorer in self._explorers.items()}
        return _TeamCarryover(np.empty(0), [], agents)

    def propose(self, inputs: Array) -> Proposal:
        action, self.info = self._rest.copy(), {}
        self.draw.fill(math.nan)
        for agent in self._spec.acting(inputs):
            part, explorer = self._spec.parts[agent], self._explorers[agent]
            action[part.actions], likelihood = explorer.propose(inputs[part.inputs])
            self.draw[part.actions] = explorer.draw
            if agent in self._columns:
                self.info[self._columns[agent]] = float(likelihood)
        return action, math.nan


class TeamVectorExplorer:
    """As `VectorExplorer`, with a pass through the policies for each copy."""

    def __init__(self, work: Sequence[Assignment], earlier: Sequence[Carryover | None]) -> None:
        self.by_row: list[tuple[TeamExplorer, tuple[()]]] = []
        for each, carryover in zip(work, earlier, strict=True):
            assert isinstance(each.policy, Team)
            self.by_row.append((TeamExplorer(each.job, each.policy, carryover), ()))

    def propose(self, inputs: Array) -> tuple[Array, Any, Any]:
        actions = np.full((len(inputs), len(self.by_row[0][0].draw)), math.nan)
        for row, (explorer, _) in enumerate(self.by_row):
            with contextlib.suppress(DataError):  # the runner ends that row alone, if it is running
                actions[row] = explorer.propose(inputs[row])[0]
        return actions, math.nan, np.array([explorer.draw for explorer, _ in self.by_row])


class TeamExcitation(Excitation):
    """It spares the agents whose own noise is of another kind, and those of a frozen policy."""

    def __init__(self, spec: JointSpec) -> None:
        super().__init__(spec)
        self._joint = spec
        self._agents = {agent: Excitation(part.spec) for agent, part in spec.parts.items()}

    def take(self, job: Job) -> None:
        jobs = {agent: job.of_agent(agent) for agent in self._agents}
        self._excited = {agent for agent, own in jobs.items() if own.exploration.kind == "held"}
        for agent, own in jobs.items():
            self._agents[agent].take(replace(own, exploration=job.exploration))

    def excited(self, chosen: Array, flat_input: Array) -> Array:
        action = chosen.astype(np.float64)
        for agent in self._excited.intersection(self._joint.acting(flat_input)):
            part, own = self._joint.parts[agent], self._agents[agent]
            action[part.actions] = own.excited(chosen[part.actions], flat_input[part.inputs])
        return action
