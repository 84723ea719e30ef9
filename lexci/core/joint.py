"""A target with several agents, as one target: all their signals in one spec and one episode.

The guard, the spool and the log see only that. Each policy sees the part of one agent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lexci.core import arrays
from lexci.core.action_parts import ActionPart
from lexci.core.arrays import PLAIN, Array, named
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.loop_state import input_places
from lexci.core.signals import Signal, joined_action
from lexci.core.spec import ACHIEVED_GOAL, ACTION_MASK, DESIRED_GOAL, Loop, Spec

# The last signal of the observation. It has one of these three values for each agent.
ENDED = "ended"
ACTING, TERMINATED, TRUNCATED = range(3)

# Of each agent, in an episode's aux. They are NaN in the steps after it has left.
REWARD, LOG_LIKELIHOOD = "reward", "log_likelihood"

_RESERVED = ("", ENDED, ACTION_MASK, ACHIEVED_GOAL, DESIRED_GOAL)  # as the names of signals


def column_of(agent: str, name: str) -> str:
    return f"{agent}/{name}"


def agent_returns(episode: Episode) -> dict[str, float]:
    suffix = column_of("", REWARD)
    columns = ((name, values) for name, values in episode.aux.items() if name.endswith(suffix))
    return {name.removesuffix(suffix): float(np.nansum(values)) for name, values in columns}


@dataclass(frozen=True, eq=False)
class Part:
    """One agent's share of a joint spec."""

    spec: Spec  # as if it were alone, with the names and limits that the joint spec gives it
    signals: dict[str, str]  # the joint name of each of its own
    inputs: Array  # where the joint flat input has each value of its own
    actions: slice  # of the joint flat action


@dataclass(frozen=True, eq=False)
class JointSpec(Spec):
    """An agent's signals are named `agent`, or `agent/key` for a dict. The action is a dict by
    agent. The reward is the sum of the agents' rewards."""

    agents: dict[str, Spec] = field(default_factory=dict)  # of their spaces, with nothing added

    def __post_init__(self) -> None:
        super().__post_init__()
        found = [(signal.name, signal.shape) for signal in self.observations]
        wanted = [(signal.name, signal.shape) for signal in _joint_signals(self.agents)]
        if found != wanted or self.action_parts != tuple(_joint_parts(self.agents)):
            raise DataError("the signals are not those of the agents")
        if self.loop.tracks or self.loop.keep:
            raise DataError("its agents bring their own rewards, so it takes no task")
        _ = self.parts  # each agent's spec must hold too

    @classmethod
    def of(cls, agents: Mapping[str, Spec]) -> "JointSpec":
        parts, actions = tuple(_joint_parts(agents)), [own.action for own in agents.values()]
        labels = tuple(name for agent in agents for name in _action_labels(agent, agents[agent]))
        observations, action = tuple(_joint_signals(agents)), joined_action(actions, parts, labels)
        return cls(observations, action, keyed=True, action_parts=parts, agents=dict(agents))

    @cached_property
    def parts(self) -> dict[str, Part]:
        parts, start = {}, 0
        for agent, own in self.agents.items():
            try:
                parts[agent] = self._part(agent, slice(start, start := start + own.action.size))
            except DataError as error:
                raise DataError(f"for the agent {agent}, {error}") from None
        return parts

    def acting(self, flat_input: Array) -> list[str]:
        states = flat_input[self.places[ENDED]].tolist()
        return [agent for agent, state in zip(self.agents, states, strict=True) if state == ACTING]

    def context_of(self, agent: str, context: Array) -> Array:
        """The agent's own, out of rows of the joint one."""
        part = self.parts[agent]
        places = part.inputs[part.spec.observation_size :] - self.observation_size
        return context[:, places].astype(part.spec.input_dtype)

    def trajectory(self, episode: Episode, agent: str) -> Episode | None:
        """What the agent has lived through. None if it had left before this fragment."""
        states = named(episode.observations)[ENDED][:, list(self.agents).index(agent)]
        if not (steps := int(np.cumprod(states[:-1] == ACTING).sum())):
            return None
        part, whole, prefix = self.parts[agent], episode.part(0, steps), column_of(agent, "")
        spec, joint = part.spec, named(whole.observations)
        aux = {n.removeprefix(prefix): v for n, v in whole.aux.items() if n.startswith(prefix)}
        if REWARD not in aux:
            raise DataError(f"the episode lacks the column {column_of(agent, REWARD)}")

        def own(values: Array | None, dtype: Any = spec.action.dtype) -> Any:
            if values is None:
                return None
            return values[:, part.actions].reshape(steps, *spec.action.shape).astype(dtype)

        signals = {name: joint[theirs] for name, theirs in part.signals.items()}
        context = None
        if spec.context_size and whole.context is not None:
            context = self.context_of(agent, whole.context)
        terminated = whole.terminated if whole.cause == "trip" else states[steps] == TERMINATED
        return replace(
            whole,
            id=column_of(episode.id, agent),
            observations=arrays.as_arrays(signals if spec.keyed else signals[PLAIN]),
            context=context,
            actions=own(whole.actions),
            proposed_actions=own(whole.proposed_actions),
            base_actions=own(whole.base_actions),
            draws=own(whole.draws, self.action.dtype),
            rewards=aux.pop(REWARD),
            log_likelihoods=aux.pop(LOG_LIKELIHOOD, None),
            aux=aux,
            terminated=terminated,
            truncated=not terminated and (whole.truncated or states[steps] != ACTING),
        )

    def _fields(self) -> Iterator[tuple[str, Any]]:
        yield "the observation", f"that of the agents {', '.join(self.agents)}"
        yield from super()._fields()
        for agent, own in self.agents.items():
            yield from ((f"{name} of {agent}", value) for name, value in own._fields())

    def _part(self, agent: str, actions: slice) -> Part:
        own, joint = self.agents[agent], {signal.name: signal for signal in self.observations}
        names = {signal.name: _joint_name(agent, own, signal) for signal in own.observations}
        signals = tuple(replace(joint[theirs], name=name) for name, theirs in names.items())
        action, loop = self._action_of(agent, actions), self._loop_of(own, actions)
        spec = replace(own, observations=signals, action=action, period=self.period, loop=loop)
        first = self.places[next(iter(names.values()))].start
        ours, theirs = input_places(spec), input_places(self)
        inputs, shown = np.empty(spec.input_size, np.intp), ours.observations >= 0
        observed = theirs.observations[:, first : first + spec.observation_size]
        inputs[ours.observations[shown]] = observed[shown]
        for name in ("delayed", "applied", "actions"):
            places = getattr(ours, name)
            inputs[places] = getattr(theirs, name)[: len(places), actions]
        return Part(spec, names, inputs, actions)

    def _action_of(self, agent: str, places: slice) -> Signal:
        own, joint = self.agents[agent], self.action
        low, high = (side[places].reshape(own.action.shape) for side in (joint.low, joint.high))
        labels = joint.labels[places]
        labels = own.action.labels if labels == _action_labels(agent, own) else labels
        return replace(own.action, low=low, high=high, labels=labels, units=joint.units[places])

    def _loop_of(self, own: Spec, places: slice) -> Loop:
        loop = self.loop
        max_change = loop.max_change[places] if own.continuous.size else ()
        rest, correction = loop.rest_action[places], loop.max_correction[places]
        return replace(loop, max_change=max_change, rest_action=rest, max_correction=correction)


def own_signals(spec: Spec) -> tuple[Signal, ...]:
    """Those that the target itself observes."""
    return spec.observations[:-1] if isinstance(spec, JointSpec) else spec.observations


def likelihood_columns(spec: Spec) -> list[str]:
    """Those of the aux that are not from the target's info."""
    agents = spec.agents if isinstance(spec, JointSpec) else ()
    return [column_of(agent, LOG_LIKELIHOOD) for agent in agents]


def _joint_name(agent: str, own: Spec, signal: Signal) -> str:
    return column_of(agent, signal.name) if own.keyed else agent


def _joint_signals(agents: Mapping[str, Spec]) -> Iterator[Signal]:
    for agent, own in agents.items():
        if agent in _RESERVED or "/" in agent or not agent.isprintable():
            raise DataError(f"an agent cannot be named {agent!r}")
        yield from (replace(s, name=_joint_name(agent, own, s)) for s in own.observations)
    low, high = (np.full(len(agents), float(state)) for state in (ACTING, TRUNCATED))
    yield Signal(ENDED, "int8", low, high, tuple(column_of(agent, ENDED) for agent in agents))


def _joint_parts(agents: Mapping[str, Spec]) -> Iterator[ActionPart]:
    for agent, own in agents.items():
        parts = [replace(part, name=column_of(agent, part.name)) for part in own.action_parts]
        yield from parts or [ActionPart(agent, own.action.dtype, own.action.shape)]


def _action_labels(agent: str, own: Spec) -> tuple[str, ...]:
    """Until the user names them."""
    labels = own.action.labels or ActionPart("action", own.action.dtype, own.action.shape).labels
    return tuple(column_of(agent, label) for label in labels)
