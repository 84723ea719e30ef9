"""Times updates on one core: python -m benchmarks.programs.update_turns WIDTH TURNS SECONDS

Its last line is JSON: updates a second by algorithm and system, a value for each turn.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

_ROWS = 5000
_PER_CALL = {64: 200, 256: 50}  # SBX compiles a whole call into one loop, so long ones suit it


def pendulum_learner(algorithm: str, **settings: Any) -> Any:
    """With random steps in its memory."""
    import gymnasium
    import numpy as np

    import lexci

    env = gymnasium.make("Pendulum-v1", max_episode_steps=_ROWS)
    env.action_space.seed(0)
    actions, first = [env.action_space.sample() for _ in range(_ROWS)], env.reset(seed=0)[0]
    observations, rewards, *_ = zip(*map(env.step, actions), strict=True)
    spec = lexci.Spec.from_spaces(env.observation_space, env.action_space)
    learner = getattr(lexci, algorithm)(spec, **settings)
    episode = lexci.Episode(
        observations=np.array([first, *observations]),
        actions=np.array(actions),
        rewards=np.array(rewards),
        truncated=True,
    )
    learner.add_to_replay_memory(learner.make_batch(episode))
    return learner


def rate(train: Callable[[int], object], per_call: int, seconds: float) -> float:
    began, done = time.perf_counter(), 0
    while (took := time.perf_counter() - began) < seconds or not done:
        train(per_call)
        done += per_call
    return done / took


def _peer(library: str, algorithm: str, width: int) -> Callable[[int], object]:
    from benchmarks.plants.tasks import TASKS
    from benchmarks.programs.peer import make_model

    settings = {"policy_kwargs": {"net_arch": [width, width]}, "learning_starts": _ROWS + 1}
    model = make_model(library, algorithm, TASKS["Pendulum-v1"], 0, **settings)
    model.learn(_ROWS)

    def train(updates: int) -> None:
        model.train(gradient_steps=updates, batch_size=width)
        if library == "sbx":
            import_module("jax").block_until_ready(model.policy.qf_state.params)

    return train


def main(width: int, turns: int, seconds: float) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before any library counts the cores
    rates: dict[str, dict[str, list[float]]] = {}
    for algorithm in ("DDPG", "TD3", "SAC"):
        learner = pendulum_learner(algorithm, hidden=[width, width], batch_size=width)
        systems = {
            "lexci": learner.train_on_replay_memory,
            "SBX": _peer("sbx", algorithm, width),
            "SB3": _peer("stable_baselines3", algorithm, width),
        }
        rates[algorithm] = {name: [] for name in systems}
        for train in systems.values():
            train(_PER_CALL[width])  # compiles
        for _ in range(turns):
            for name, train in systems.items():
                rates[algorithm][name].append(rate(train, _PER_CALL[width], seconds))
    print(json.dumps(rates))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
