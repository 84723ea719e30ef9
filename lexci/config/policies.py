"""The section that gives each agent of a target its policy."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from lexci.config.section import Conflict, FilePath, Section, Storable

# The sections of which a policy may have its own keys. Of `training`, only how much it learns.
OWN_SECTIONS = ("algorithm", "exploration", "postprocess", "replay", "training")
NAME_PATTERN = "[A-Za-z0-9_-]{1,64}"

_OWN_TRAINING = ("updates_per_step", "given_batch_epochs")

Keys = dict[str, Storable]


class NamedPolicy(Section):
    """[One of several policies](several-policies.md)."""

    agents: Annotated[list[Storable], Field(min_length=1)]
    """The agents that it controls, by their names in the target's `possible_agents`."""
    frozen: FilePath | None = None
    """A policy file that acts without noise and never learns. Null: it learns."""
    init_from: FilePath | None = None
    """What this one starts from, in place of the top-level `init_from`."""
    algorithm: Keys = {}
    """Keys that take the place of those in the top-level section, for this policy."""
    exploration: Keys = {}
    """Likewise, except for `warmup`."""
    postprocess: Keys = {}
    """Likewise."""
    replay: Keys = {}
    """Likewise, except for `mode`."""
    training: Keys = {}
    """Likewise, for `updates_per_step` and `given_batch_epochs`."""

    @property
    def agent_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.agents))

    @model_validator(mode="after")
    def _has_only_its_own_keys(self) -> Self:
        if not all(type(agent) in (str, int) for agent in self.agents):
            raise Conflict("agents", "must be a list of names, such as [arm_0, arm_1]")
        if self.frozen is not None:
            self.refuse_changed(" ".join(("init_from", *OWN_SECTIONS)), "on a frozen policy")
        shared = [f"training.{key}" for key in self.training if key not in _OWN_TRAINING]
        shared += ["replay.mode"] * ("mode" in self.replay)
        shared += ["exploration.warmup"] * ("warmup" in self.exploration)
        for key in shared:
            raise Conflict(key, "is the same for all policies; move it to the top level")
        return self


def _distinct(policies: dict[str, NamedPolicy]) -> dict[str, NamedPolicy]:
    owners: dict[str, str] = {}
    for name, policy in policies.items():
        # It names a folder, and some file systems ignore case.
        twins = [other for other in policies if other.lower() == name.lower()]
        if twins[1:] or not re.fullmatch(NAME_PATTERN, name):
            raise Conflict(name, "needs a name of its own, of letters, digits, _ and -")
        for agent in policy.agent_names:
            if agent in owners:
                problem = f"has {agent}, which {owners[agent]} controls already"
                raise Conflict(f"{name}.agents", f"{problem}; an agent has one policy")
            owners[agent] = name
    return policies


Policies = Annotated[dict[str, NamedPolicy], AfterValidator(_distinct)]


def stated_for(stated: Mapping[Any, Any], policy: NamedPolicy) -> dict[Any, Any]:
    """The config of a run in which this policy were the only one."""
    own = {key: value for key, value in stated.items() if key != "policies"}
    for name in OWN_SECTIONS:
        own[name] = {**(stated.get(name) or {}), **getattr(policy, name)}
    own["replay"].pop("mode", None)
    return own | ({} if policy.init_from is None else {"init_from": policy.init_from})
