"""Runs' configs, read as text: what they state, what they share and where they differ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lexci.config.bench import Safety
from lexci.config.loader import validate
from lexci.config.schema import Config
from lexci.config.source import Source
from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.core.text import as_text
from lexci.task.naming import observation_limits

Settings = dict[str, str]  # by dotted key

ABSENT = "\N{EN DASH}"
_LONGEST_LABEL = 72
_SCORED = ("target", "task", "parameters", "safety", "realtime", "baseline")


def flattened(config: Mapping[Any, Any]) -> Settings:
    def leaves(section: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in section.items():
            if isinstance(value, Mapping) and value:
                yield from leaves(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", as_text(value)

    return dict(leaves(config, ""))


def trip_limits(config: Mapping[Any, Any], source: Source, spec: Spec) -> tuple[Array, Array]:
    safety = config.get("safety")
    stated = safety.get("observation_limits") if isinstance(safety, dict) else None
    only = validate(Safety, {"observation_limits": stated or {}}, source)
    return observation_limits(Config.model_construct(safety=only), spec)


def scored(settings: Settings) -> Settings:
    """Those that a controller's figures depend on."""
    return {k: v for k, v in settings.items() if k.partition(".")[0] in _SCORED and v != "null"}


def differing_keys(configs: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if len({config.get(key) for config in configs}) > 1]


def seed_groups(names: Sequence[str], configs: Sequence[Settings]) -> list[dict[str, Any]]:
    """Runs that differ only in their seed, and in how they were reached and saved, are a group."""
    keys = [
        key
        for key in differing_keys(configs)
        if key != "seed" and not key.startswith(("link.", "checkpoints."))
    ]
    groups: dict[Any, list[int]] = {}
    for index, config in enumerate(configs):
        groups.setdefault(tuple(map(config.get, keys)) if config else index, []).append(index)

    def label(runs: list[int]) -> str:
        first = configs[runs[0]]
        for words in (keys, [_shortest(key, keys) for key in keys]):
            pairs = zip(words, keys, strict=True)
            text = ", ".join(f"{word} = {first.get(key, ABSENT)}" for word, key in pairs)
            if first and 0 < len(text) <= _LONGEST_LABEL:
                return text
        return names[runs[0]] + (f" and {len(runs) - 1} more" if runs[1:] else "")

    return [{"label": label(runs), "runs": runs} for runs in groups.values()]


def _shortest(key: str, keys: Sequence[str]) -> str:
    """Its last word, unless another key ends in that too."""
    last = key.rpartition(".")[2]
    return last if sum(other.rpartition(".")[2] == last for other in keys) == 1 else key
