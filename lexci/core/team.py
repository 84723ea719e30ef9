"""Several policies that control one target together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError, UsageError
from lexci.core.joint import JointSpec
from lexci.core.layers import Dense
from lexci.core.network import Layer
from lexci.core.policy import Policy, Trait
from lexci.core.spec import Spec
from lexci.core.text import suggestion


class Member(NamedTuple):
    agents: tuple[str, ...]
    policy: Policy


@dataclass(eq=False, repr=False, kw_only=True)
class Team(Policy):
    """Goes wherever a policy does, under one version. It has no network but those of `members`."""

    spec: JointSpec
    members: dict[str, Member]
    input_mean: Array = field(default_factory=lambda: np.empty(0))
    input_scale: Array = field(default_factory=lambda: np.empty(0))
    input_clip: float = 1.0
    trunk: tuple[Layer, ...] = ()
    heads: dict[str, Dense] = field(default_factory=dict)

    def __post_init__(self) -> None:
        specs = policy_specs(self.spec, {name: m.agents for name, m in self.members.items()})
        for name, member in self.members.items():
            if difference := member.policy.spec.difference(specs[name]):
                raise DataError(f"the policy {name} does not fit its agents: {difference}")
        self.reset()

    @property
    def policies(self) -> dict[str, Policy]:
        """By name, each as a plain policy."""
        return {name: m.policy.replace(version=self.version) for name, m in self.members.items()}

    def policy_of(self, agent: str) -> Policy:
        return next(each.policy for each in self.members.values() if agent in each.agents)

    def with_policies(self, policies: Mapping[str, Policy]) -> "Team":
        """These take the places of the members with their names."""
        members = {n: Member(m.agents, policies.get(n, m.policy)) for n, m in self.members.items()}
        return Team(spec=self.spec, version=self.version, members=members)

    def reset(self) -> None:
        self._acting: dict[str, Policy] = {}  # agents that share a policy share no state

    def act(self, observation: Any, base_action: Any = None, *, reference: Any = None) -> Any:
        """The actions by agent, for observations by agent."""
        if not isinstance(observation, Mapping):
            raise DataError(f"give a dict of observations by agent: {', '.join(self.spec.agents)}")
        actions = {}
        for key, own in observation.items():
            if (agent := str(key)) in self.spec.agents:
                if agent not in self._acting:
                    self._acting[agent] = self.policy_of(agent).replace()
                base = None if base_action is None else base_action[key]
                actions[key] = self._acting[agent].act(own, base, reference=reference)
        return actions

    def sample(self, observation: Any, rng: np.random.Generator) -> tuple[Any, float]:
        raise self._needs_one("sample")

    def priors_and_value(self, observation: Any) -> tuple[Array, float]:
        raise self._needs_one("priors_and_value")

    def require_only(self, traits: Collection[Trait], user: str) -> None:
        raise self._needs_one(user)

    def _needs_one(self, user: str) -> UsageError:
        return UsageError(f"{user} takes one policy, and these are {', '.join(self.members)}")


def policy_specs(spec: JointSpec, agents: Mapping[str, tuple[str, ...]]) -> dict[str, Spec]:
    """The spec of each policy, given its agents. Raises unless each agent has one that fits."""
    taken, specs = [agent for own in agents.values() for agent in own], {}
    for name, own in agents.items():
        if unknown := [agent for agent in own if agent not in spec.agents]:
            advice = suggestion(unknown[0], spec.agents)
            raise DataError(f"the policy {name} has {unknown[0]}, which is no agent; {advice}")
        if not own:
            raise DataError(f"the policy {name} has no agent")
        specs[name] = spec.parts[own[0]].spec
        for other in own[1:]:
            if difference := specs[name].difference(spec.parts[other].spec):
                sharing = f"{own[0]} and {other} cannot share the policy {name}"
                raise DataError(f"{sharing}: in {other}, {difference}")
    if lacking := [agent for agent in spec.agents if taken.count(agent) != 1]:
        raise DataError(f"each agent needs one policy, also {', '.join(lacking)}")
    return specs
