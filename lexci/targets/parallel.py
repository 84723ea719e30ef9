"""A PettingZoo `ParallelEnv` as one target with a joint spec."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from lexci.core.episode import SUCCESS
from lexci.core.errors import DataError
from lexci.core.joint import (
    ACTING,
    ENDED,
    LOG_LIKELIHOOD,
    REWARD,
    TERMINATED,
    TRUNCATED,
    JointSpec,
    column_of,
)
from lexci.core.spec import Spec
from lexci.targets.results import extra, one_number, step_result


def has_agents(target: Any) -> bool:
    """A target for one policy may be built on such an environment, and show its agents too."""
    has_space_by_agent = callable(extra(target, "observation_space"))
    return has_space_by_agent and extra(target, "possible_agents") is not None


def joint_spec_of(target: Any) -> JointSpec | None:
    """Of a `ParallelTarget`, also through what is put around it."""
    return found if isinstance(found := extra(target, "joint_spec"), JointSpec) else None


class ParallelTarget:
    """Its observation and its action are dicts by agent.

    An agent that has left keeps its last observation, and gets no action. Anything else, such as
    `safe_state` and `dt`, is the environment's own.
    """

    def __init__(self, env: Any) -> None:
        if callable(getattr(type(env), "agent_iter", None)):
            raise DataError("its agents take turns; return a ParallelEnv, as aec_to_parallel makes")
        self._env = env
        self._keys = {str(agent): agent for agent in env.possible_agents}
        if not 0 < len(self._keys) == len(env.possible_agents):
            raise DataError("its possible_agents need one or more distinct names")
        self.joint_spec = JointSpec.of({name: self._spec_of(name) for name in self._keys})
        shown = [(name, env.observation_space(key)) for name, key in self._keys.items()]
        states = spaces.Box(ACTING, TRUNCATED, (len(shown),), np.int8)
        self.observation_space = spaces.Dict([*shown, (ENDED, states)])
        self.action_space = spaces.Dict([(n, env.action_space(k)) for n, k in self._keys.items()])
        self._begin_step = self._own("begin_step")
        self.begin_step = self._begin_step and self._begin
        self._observations: dict[str, Any] = {}
        self._states = dict.fromkeys(self._keys, ACTING)
        self._successes: dict[str, bool] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_env" or (found := self._own(name)) is None:
            raise AttributeError(name)
        return found

    def reset(self, *, seed: int | None = None, **options: Any) -> tuple[dict[str, Any], Any]:
        result = self._env.reset(seed=seed, **options)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
            raise DataError("reset must return (observations, infos), each a dict by agent")
        if missing := [name for name, key in self._keys.items() if key not in result[0]]:
            rule = "an agent may leave early, but all possible_agents begin an episode"
            raise DataError(f"reset gave no observation of {', '.join(missing)}; {rule}")
        self._observations = {name: result[0][key] for name, key in self._keys.items()}
        self._states, self._successes = dict.fromkeys(self._keys, ACTING), {}
        return self._observation(), {}

    def step(
        self, action: Mapping[str, Any]
    ) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        acting = self._acting()
        observations, rewards, terminations, truncations, infos = self._step(action, acting)
        info = {column_of(name, REWARD): one_number(rewards[self._keys[name]]) for name in acting}
        total = sum(info.values())
        for name, key in self._keys.items():
            if name in acting and (terminations[key] or truncations[key]):
                self._states[name] = TERMINATED if terminations[key] else TRUNCATED
            if key in observations:  # the guard goes on watching an agent that has left
                keep = self._states[name] != ACTING  # and the environment may reuse the array
                seen = observations[key]
                self._observations[name] = copy.deepcopy(seen) if keep else seen
        for name in acting:
            own = infos.get(self._keys[name]) or {}
            keys = (key for key in own if key not in (REWARD, LOG_LIKELIHOOD))
            info |= {column_of(name, key): own[key] for key in keys}
            if SUCCESS in own:
                self._successes[name] = bool(np.all(own[SUCCESS]))
        if self._successes:
            info[SUCCESS] = all(self._successes.values())
        states = set(self._states.values())
        terminated = states == {TERMINATED}
        return self._observation(), total, terminated, ACTING not in states and not terminated, info

    def _step(self, action: Mapping[str, Any], acting: list[str]) -> tuple[Any, ...]:
        result = step_result(self._env.step(self._actions(action, acting)))
        if not all(isinstance(each, Mapping) for each in result):
            raise DataError("step must return five dicts by agent")
        for what, given in zip(
            ("observation", "reward", "termination", "truncation"), result, strict=False
        ):
            if missing := [name for name in acting if self._keys[name] not in given]:
                raise DataError(f"step gave no {what} of {missing[0]}, which has acted in it")
        return result

    def _begin(self, action: Mapping[str, Any]) -> None:
        self._begin_step(self._actions(action, self._acting()))

    def _acting(self) -> list[str]:
        return [name for name, state in self._states.items() if state == ACTING]

    def _actions(self, action: Mapping[str, Any], acting: list[str]) -> dict[Any, Any]:
        return {self._keys[name]: action[name] for name in acting}

    def _observation(self) -> dict[str, Any]:
        return self._observations | {ENDED: np.array(list(self._states.values()), np.int8)}

    def _spec_of(self, name: str) -> Spec:
        key = self._keys[name]
        try:
            return Spec.from_spaces(self._env.observation_space(key), self._env.action_space(key))
        except DataError as error:
            raise DataError(f"for the agent {name}, {error}") from None

    def _own(self, name: str) -> Any:
        """Not all of PettingZoo's wrappers pass on what they do not know."""
        found = extra(self._env, name)
        return extra(extra(self._env, "unwrapped"), name) if found is None else found
