"""Holds a config's `policies` against a target's agents."""

from collections.abc import Mapping

from lexci.config.schema import Config
from lexci.core.errors import DataError, LexciError
from lexci.core.joint import JointSpec
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.team import Member, Team, policy_specs
from lexci.offline.policies import limited_policy
from lexci.storage.policies import load_named_policy


def specs_by_policy(config: Config, spec: Spec) -> dict[str, Spec]:
    """Empty in a run with one policy. Raises DataError unless the config suits the agents."""
    if isinstance(spec, JointSpec):
        if not config.policies:
            example = ", ".join(f"{agent}: {{agents: [{agent}]}}" for agent in [*spec.agents][:2])
            raise DataError(f"it has several agents; add a section like policies: {{{example}}}")
        return policy_specs(spec, {name: p.agent_names for name, p in config.policies.items()})
    if config.policies:
        raise DataError(
            "the experiment has several policies, and this target has no agents; it must be a "
            "PettingZoo ParallelEnv, on a minion whose lexci knows those (the C++ minion does not)"
        )
    return {}


def learners_with_specs(config: Config, spec: Spec) -> list[tuple[Config, Spec]]:
    """The config and the spec of each policy that learns, also where that is the only one."""
    if not (specs := specs_by_policy(config, spec)):
        return [(config, spec)]
    return [(own, specs[name]) for name, own in config.learning_policies.items()]


def frozen_policies(config: Config, spec: Spec) -> dict[str, Policy]:
    specs, found = specs_by_policy(config, spec), {}
    for name, policy in config.policies.items():
        if policy.frozen is not None:
            with config.blaming(f"policies.{name}.frozen", LexciError):
                found[name] = limited_policy(load_named_policy(policy.frozen, name), specs[name])
    return found


def team_of(config: Config, spec: Spec, policies: Mapping[str, Policy], version: int = 0) -> Team:
    assert isinstance(spec, JointSpec)
    members = {n: Member(each.agent_names, policies[n]) for n, each in config.policies.items()}
    return Team(spec=spec, version=version, members=members)
