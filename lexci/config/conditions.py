"""What a validation score depends on, besides the policy and the spec."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lexci.config.defaults import defaults_of
from lexci.config.schema import Config
from lexci.core.job import Hello
from lexci.core.policy_files import meant_policy

Conditions = dict[str, str]  # in words, by the config's dotted key

_BEARING = (
    *("target", "task", "parameters", "validation", "safety.observation_limits", "safety.hook"),
    *("fleet.randomize.target", "legacy.minion_params"),
)
# These name the target, say how to reach it, or matter in training alone.
_NO_BEARING = (
    *("target.simulator", "target.device", "target.copies", "target.vectorized"),
    *("target.observation_names", "target.action_names", "target.compute_reward"),
    *("target.export.max_bytes", "validation.every_steps"),
)
# A file that is named here may just as well be one that the target writes.
_OWN_VALUES = ("target.kwargs", "parameters", "validation", "fleet", "legacy")


def conditions_of(config: Config, earlier: Conditions | None = None) -> Conditions:
    """Without validation, its keys are as `earlier` has them."""
    # Without the first defaults, so that a later release's new key or default is no change.
    values, first = dict(_leaves(config.model_dump(exclude_defaults=True))), defaults_of(1).keys
    values |= {key: value for key, value in _leaves(config.model_dump()) if key in first}
    values = {k: v for k, v in values.items() if k not in first or v != first[k]}
    no_bearing = list(_NO_BEARING)
    if section := config.target.plant:
        no_bearing += [f"target.{config.target.kind}.{key}" for key in section.unscored_keys]
    found = {
        key: _in_words(key, value)
        for key, value in values.items()
        if _is_under(key, _BEARING) and not _is_under(key, no_bearing)
    }
    for name, policy in config.policies.items():
        if policy.frozen is not None:
            key = f"policies.{name}.frozen"
            found[key] = _in_words(key, str(meant_policy(Path(policy.frozen))))
    if config.validation is None:
        found.pop("validation", None)
        found |= {k: v for k, v in (earlier or {}).items() if _is_under(k, ["validation"])}
    else:
        found |= {
            f"validation.{k}": str(getattr(config.validation, k)) for k in ("episodes", "seed")
        }
    if any(_is_under(key, ["fleet"]) for key in found):  # each minion validates on its own plant
        found["fleet.minions"] = str(config.fleet.minions)
    return {key: value for key, value in found.items() if f"validation.{key}" not in found}


def conditions_of_baseline(config: Config) -> Conditions:
    """What its score depends on, besides all that a policy's does."""
    values = dict(_leaves(config.baseline.model_dump(exclude_none=True), "baseline."))
    if config.baseline.policy:
        values["baseline.policy"] = str(meant_policy(Path(config.baseline.policy)))
    return {key: _in_words(key, value) for key, value in values.items()}


def checksum_of_target(config: Config) -> str:
    """Of those conditions that a minion takes from its own config."""
    found = conditions_of(config)
    own = {k: v for k, v in found.items() if _is_under(k, ["target", "task", "safety"])}
    own.pop("target.max_episode_steps", None)  # which it tells by itself
    if config.baseline.controller:
        own |= conditions_of_baseline(config)
    return _checksum(own)


def checksum_of_task(conditions: Conditions) -> str:
    """Empty without a task."""
    own = {key: value for key, value in conditions.items() if _is_under(key, ["task"])}
    return _checksum(own) if own else ""


def conditions_at(config: Config, validators: Sequence[Hello]) -> Conditions:
    """What the minions that validate have told of their targets."""
    assert config.validation is not None
    limits = config.target.max_episode_steps, config.validation.max_episode_steps
    found = {
        f"the longest episode of {hello.name}": str(
            min(filter(None, (hello.max_episode_steps, *limits)), default="unlimited")
        )
        for hello in validators
    }
    found |= {
        f"the checksum of {hello.name}'s target": hello.target_checksum
        for hello in validators
        if hello.target_checksum
    }
    if validators and config.validation.sources is None:
        found["the target"] = "hardware" if validators[0].hardware else "a simulator"
    return found


def changes(old: Conditions, new: Conditions) -> list[str]:
    return [
        f"{key} was {old.get(key, 'unset')}" + (f" and is {new[key]}" if key in new else "")
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _checksum(conditions: Conditions) -> str:
    return hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:12]


def _leaves(section: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_under(key: str, sections: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def _in_words(key: str, value: Any) -> str:
    """A file counts by its content, so that an edited reward is a change and a move is none."""
    if isinstance(value, str) and not _is_under(key, _OWN_VALUES):
        for file in map(Path, (value, value.rpartition(":")[0])):
            if file.is_absolute() and os.path.isfile(file):  # noqa: PTH113 (it never raises)
                with contextlib.suppress(OSError), file.open("rb") as content:
                    digest = hashlib.file_digest(content, "sha256").hexdigest()
                    return f"{file.name}{value.removeprefix(str(file))} with checksum {digest[:12]}"
    return json.dumps(value, ensure_ascii=False)
