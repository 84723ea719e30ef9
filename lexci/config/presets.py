"""Defaults that follow from other keys. What a config states always wins."""

from typing import Any

Values = dict[str, Any]

_BY_NAME: dict[str, Values] = {
    "td3": {"critics": 2, "actor_delay": 2, "target_noise": 0.2},
    "sac": {"critics": 2},
    "ppo": {"activation": "tanh", "max_gradient_norm": 0.5},
}
_AROUND_PPO: dict[str, Values] = {
    "exploration": {"kind": "policy", "warmup_steps": 0},
    "training": {"steps_per_cycle": 1000, "given_batch_epochs": 10, "updates_per_step": 0.0},
    "stop": {"steps": 200_000},
}
_PRESETS: dict[str, dict[str, Values]] = {
    "efficient": {
        "algorithm": {"name": "sac", "pessimism": 0.0, "actor_delay": 3},
        "replay": {"imagined_share": 0.8},
        "exploration": {"warmup_steps": 200},
        "training": {"updates_per_step": 10.0, "steps_per_cycle": 50},
    }
}
_OFFLINE: dict[str, Values] = {
    "algorithm": {"name": "td3", "behavior_cloning": 0.03},
    "stop": {"steps": None, "updates": 50_000},
}


def is_offline(stated: Values) -> bool:
    return section_of(stated, "training").get("schedule") == "offline"


def algorithm_defaults(stated: Values) -> Values:
    preset = {} if stated.get("name") == "ppo" else _preset(stated).get("algorithm", {})
    name = str(stated.get("name", preset.get("name")))
    defaults = _BY_NAME.get(name, {}) | preset
    # What the user has left no use for must not be refused as if they had written it.
    if (defaults | stated).get("critics", 1) == 1:
        defaults.pop("pessimism", None)
    return defaults


def other_defaults(stated: Values) -> dict[str, Values]:
    """By section. `stated` is a whole config that is not checked yet."""
    if section_of(stated, "algorithm").get("name") == "ppo":
        return {} if is_offline(stated) else _AROUND_PPO  # the first is refused as it stands
    defaults = _offline_defaults(stated) if is_offline(stated) else _online_defaults(stated)
    if section_of(stated, "recordings").get("demonstrations"):
        defaults.setdefault("replay", {})["demonstration_share"] = 0.25
    if section_of(stated, "algorithm").get("gru_size") is not None:
        defaults.setdefault("replay", {})["unit"] = "sequences"
    return defaults


def _offline_defaults(stated: Values) -> dict[str, Values]:
    """Of a preset, only the algorithm's part counts."""
    defaults = {name: {**values} for name, values in _OFFLINE.items()}
    if _preset(section_of(stated, "algorithm")):
        del defaults["algorithm"]["name"]
    if stated.get("validation", {}) is None:
        defaults["fleet"] = {"minions": 0}
    return defaults


def _online_defaults(stated: Values) -> dict[str, Values]:
    algorithm, exploration = section_of(stated, "algorithm"), section_of(stated, "exploration")
    defaults = {name: {**values} for name, values in _preset(algorithm).items()}
    defaults.setdefault("exploration", {})
    defaults.pop("algorithm", None)
    if not _can_imagine(stated):
        defaults.get("replay", {}).pop("imagined_share", None)
    is_sac = (algorithm_defaults(algorithm) | algorithm).get("name") == "sac"
    if is_sac and not exploration.keys() & {"sigma", "final_sigma"}:
        defaults["exploration"]["kind"] = "policy"
    if stated.get("init_from") is not None:
        defaults["exploration"]["warmup_steps"] = 0
    return defaults


def _can_imagine(stated: Values) -> bool:
    algorithm = section_of(stated, "algorithm")
    return (
        section_of(stated, "postprocess").get("n_step", 1) == 1
        and section_of(stated, "replay").get("unit", "timesteps") == "timesteps"
        and section_of(stated, "training").get("updates_per_step") != 0
        and not (algorithm.get("gru_size") or algorithm.get("behavior_cloning"))
    )


def keeps_any_of_preset(config: Values) -> bool:
    sections = _preset(config["algorithm"]).items()
    return any(config[name][key] == v for name, values in sections for key, v in values.items())


def _preset(algorithm: Values) -> dict[str, Values]:
    return _PRESETS.get(str(algorithm.get("preset")), {})


def section_of(config: Values, name: str) -> Values:
    section = config.get(name)
    return section if isinstance(section, dict) else {}
