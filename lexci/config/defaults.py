"""The versions of the defaults. A run keeps the version that it began with.

A key's own default stands in its section, and those that follow from another key stand here. To
change either kind, also append the old values to `_FORMER`.
"""

from typing import Any, NamedTuple

Values = dict[str, Any]  # by dotted key


class Defaults(NamedTuple):
    keys: Values  # those whose own default is not the one that their section has now
    implied: dict[str, Values]  # by what implies them; presets.py says when each applies


_NEWEST = Defaults(
    keys={},
    implied={
        "td3": {"algorithm.critics": 2, "algorithm.actor_delay": 2, "algorithm.target_noise": 0.2},
        "sac": {"algorithm.critics": 2},
        "ppo": {
            "algorithm.activation": "tanh",
            "algorithm.max_gradient_norm": 0.5,
            "exploration.kind": "policy",
            "exploration.warmup_steps": 0,
            "training.steps_per_cycle": 1000,
            "training.given_batch_epochs": 10,
            "training.updates_per_step": 0.0,
            "stop.steps": 200_000,
        },
        "efficient": {
            "algorithm.name": "sac",
            "algorithm.critic_hidden": [128, 128],
            "algorithm.average_actor": True,
            "algorithm.pessimism": 0.3,
            "algorithm.actor_delay": 3,
            "algorithm.batch_size": 128,
            "algorithm.critic_learning_rate": 1e-3,
            "algorithm.tau": 0.01,
            "algorithm.gamma": 0.97,
            "algorithm.target_entropy": None,
            "algorithm.saturation_penalty": 0.0,
            "algorithm.novelty_bonus": 1.0,
            "replay.imagined_share": 0.5,
            "exploration.correlation": 0.5,
            "exploration.min_sigma": 0.5,
            "exploration.warmup_steps": 200,
            "training.updates_per_step": 10.0,
            "training.steps_per_cycle": 50,
        },
        "model_based": {
            "algorithm.hidden": [24, 24],
            "training.given_batch_epochs": 0,
            "training.updates_per_step": 2.0,
            "stop.steps": 3600,
        },
        "model_based offline": {"stop.updates": 4000},
        "offline": {
            "algorithm.name": "td3",
            "algorithm.behavior_cloning": 0.03,
            "stop.steps": None,
            "stop.updates": 50_000,
        },
        "tracking": {"realtime.observation_history": 8, "realtime.action_history": 16},
        "demonstrations": {"replay.demonstration_share": 0.25},
    },
)
# From version 1 on, what each had otherwise than the next. An entry of `implied` stands whole.
_FORMER = [
    Defaults(
        keys={},
        implied={
            "efficient": {
                "algorithm.name": "sac",
                "algorithm.pessimism": 0.0,
                "algorithm.actor_delay": 3,
                "replay.imagined_share": 0.8,
                "exploration.warmup_steps": 200,
                "training.updates_per_step": 10.0,
                "training.steps_per_cycle": 50,
            }
        },
    )
]

NEWEST_VERSION = len(_FORMER) + 1


def defaults_of(version: int = NEWEST_VERSION) -> Defaults:
    keys, implied = _NEWEST
    for former in reversed(_FORMER[version - 1 :]):
        keys, implied = keys | former.keys, implied | former.implied
    return Defaults(keys, implied)


def all_defaults() -> list[Defaults]:
    return [defaults_of(version) for version in range(1, NEWEST_VERSION + 1)]
