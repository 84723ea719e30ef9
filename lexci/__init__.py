"""Trains reinforcement-learning controllers on real machines.

The names below are the public API. They load on first use, so that a minion never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lexci.core.version import __version__ as __version__

if TYPE_CHECKING:
    from lexci.app.off_policy_evaluation import ope
    from lexci.app.training import train
    from lexci.core.batch import Batch
    from lexci.core.episode import Episode
    from lexci.core.errors import LexciError
    from lexci.core.on_device import EpisodeRequest, Limits, Recording
    from lexci.core.policy import Policy
    from lexci.core.spec import Spec
    from lexci.learn.off_policy.facades import DDPG, SAC, TD3
    from lexci.learn.ppo.learner import PPO
    from lexci.minion.control.guard import Takeover
    from lexci.storage.episodes import load_episodes
    from lexci.storage.policies import load_policy, save_policy

__all__ = [
    "DDPG",
    "PPO",
    "SAC",
    "TD3",
    "Batch",
    "Episode",
    "EpisodeRequest",
    "LexciError",
    "Limits",
    "Policy",
    "Recording",
    "Spec",
    "Takeover",
    "load_episodes",
    "load_policy",
    "ope",
    "save_policy",
    "train",
]

_HOMES = {
    "DDPG": "learn.off_policy.facades",
    "PPO": "learn.ppo.learner",
    "SAC": "learn.off_policy.facades",
    "TD3": "learn.off_policy.facades",
    "Batch": "core.batch",
    "Episode": "core.episode",
    "EpisodeRequest": "core.on_device",
    "LexciError": "core.errors",
    "Limits": "core.on_device",
    "Policy": "core.policy",
    "Recording": "core.on_device",
    "Spec": "core.spec",
    "Takeover": "minion.control.guard",
    "load_episodes": "storage.episodes",
    "load_policy": "storage.policies",
    "ope": "app.off_policy_evaluation",
    "save_policy": "storage.policies",
    "train": "app.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lexci' has no attribute {name!r}")
    return getattr(import_module(f"lexci.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
