"""A peer's training script.

python -m benchmarks.programs.peer LIBRARY ALGORITHM TASK SEED STEPS [SETTINGS]

SETTINGS is JSON for the algorithm's constructor, where `action_noise` is a sigma, `activation_fn` a
name, and `normalize` asks for VecNormalize. It validates as lexci does, and ends at the task's
goal. Its last line is the curve, as JSON.
"""

import json
import os
import sys
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from benchmarks.plants.tasks import FIRST_VALIDATION_SEED, TASKS, Task


def make_model(library: str, algorithm: str, task: Task, seed: int, **settings: Any) -> Any:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import_module("torch").set_num_threads(1)
    common = import_module("stable_baselines3")
    if task.her:
        gymnasium.register_envs(import_module("gymnasium_robotics"))
        settings["replay_buffer_class"] = common.HerReplayBuffer  # future, 4 copies
    env = gymnasium.make(task.id)
    if sigma := settings.get("action_noise"):
        zeros = np.zeros(env.action_space.shape or ())
        settings["action_noise"] = common.common.noise.NormalActionNoise(zeros, zeros + sigma)
    if name := settings.get("policy_kwargs", {}).get("activation_fn"):
        settings["policy_kwargs"]["activation_fn"] = getattr(import_module("torch.nn"), name)
    if settings.pop("normalize", False):
        plain, wrappers = env, common.common.vec_env
        env = wrappers.VecNormalize(wrappers.DummyVecEnv([lambda: plain]), gamma=settings["gamma"])
    kind = getattr(import_module(library), algorithm)
    policy = "MultiInputPolicy" if task.her else "MlpPolicy"
    return kind(policy, env, seed=seed, device="cpu", **settings)


def validate(model: Any, task: Task, envs: list[Any]) -> float:
    """All episodes in step, so that the peer's slow `predict` is called once for all."""
    running = {env: env.reset(seed=FIRST_VALIDATION_SEED + i)[0] for i, env in enumerate(envs)}
    total = 0.0
    while running:
        seen = [running.get(env, next(iter(running.values()))) for env in envs]
        batch = {k: np.stack([o[k] for o in seen]) for k in seen[0]} if task.her else np.stack(seen)
        if normalized := model.get_vec_normalize_env():
            batch = normalized.normalize_obs(batch)
        for env, action in zip(envs, model.predict(batch, deterministic=True)[0], strict=True):
            if env in running:
                running[env], reward, terminated, truncated, info = env.step(action)
                total += 0 if task.her else reward
                if terminated or truncated:
                    total += info["is_success"] if task.her else 0
                    del running[env]
    return float(total / len(envs))


def main(
    library: str, algorithm: str, name: str, seed: str, steps: str, settings: str = "{}"
) -> None:
    task = TASKS[name]
    model = make_model(library, algorithm, task, int(seed), **json.loads(settings))
    envs, curve = [gymnasium.make(task.id) for _ in range(task.episodes)], []
    while model.num_timesteps < int(steps):
        model.learn(min(task.every_steps, int(steps)), reset_num_timesteps=False)
        curve.append((model.num_timesteps, validate(model, task, envs)))
        if curve[-1][1] >= task.goal:
            break
    print(json.dumps(curve))


if __name__ == "__main__":
    main(*sys.argv[1:])
