"""Whether LExCI 2's minions can serve a run."""

from itertools import pairwise
from operator import attrgetter

import numpy as np

from lexci.config.bench import Safety
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.errors import DataError
from lexci.core.layers import Dense
from lexci.core.network import ValueNetwork
from lexci.core.policy import VALUE, Policy
from lexci.core.spec import Signal, Spec
from lexci.export.stand_in import stand_in
from lexci.learn.fit import check_settings
from lexci.legacy.block import block_model
from lexci.legacy.messages import as_sent
from lexci.legacy.units import legacy_spec, marked
from lexci.targets.describing import describe_recorded

_BEYOND_A_MINION = {
    "needs a state, which LExCI 2's block does not keep": (
        *("algorithm.gru_size", "realtime.action_delay", "realtime.observation_history"),
        "safety.action_rate",
    ),
    "needs lexci's own minion": (
        *("target.residual", "postprocess.her", "postprocess.before", "postprocess.after"),
        "training.fragment_steps",
    ),
    "makes layers whose size cannot be held against legacy.nn_size": ("algorithm.trunk",),
}


def gateway_spec(config: Config) -> Spec:
    """The run's spec by its legacy section. Raises unless such minions can run its policies."""
    _check_keys(config)
    try:
        spec = describe_recorded(config, legacy_spec(config.legacy))
        check_settings(config.algorithm, spec)
    except DataError as error:
        raise config.error("legacy", f"cannot be used: {error}") from None
    except Conflict as conflict:
        raise config.error(f"algorithm.{conflict.key}", str(conflict)) from None
    check_same_units(config, spec)
    if (size := len(block_model(_like_its_policies(config, spec)))) > config.legacy.nn_size:
        raise config.error(
            "legacy.nn_size",
            f"is {config.legacy.nn_size:,}, and this run's policies take {size:,} bytes; "
            "narrow algorithm.hidden, or raise it if the minions have the room",
        )
    # A target must have the same bounds, so then even -1 and 1 are physical.
    return spec if config.target.given else marked(spec, config.legacy)


def check_same_units(config: Config, spec: Spec) -> None:
    """The spec's bounds turn every value into LExCI 2's units, so they must be its minions'."""
    stated = legacy_spec(config.legacy)
    if spec.keyed:
        raise config.error("target", "has a dict observation, and LExCI 2's is a list")
    for name, size_key, ours, theirs in (
        ("observation", "observation_size", stated.observations[0], spec.observations[0]),
        ("action", "action_size", stated.action, spec.action),
    ):
        if ours.shape != theirs.shape or ours.dtype[:3] != theirs.dtype[:3]:
            problem = f"gives {_kind(ours)}, and the target's {name} is {_kind(theirs)}"
            raise config.error(f"legacy.{size_key}", problem)
        for side in ("low", "high"):
            bound, other = getattr(ours, side), getattr(theirs, side)
            if not np.allclose(bound, other, rtol=1e-6, atol=0):
                key = f"{name}_{side}" if ours.shape else size_key
                problem = f"gives the bound {bound}, and the target has {other}; they must agree"
                raise config.error(f"legacy.{key}", problem)


def _kind(signal: Signal) -> str:
    return f"{signal.dtype} of shape {signal.shape}"


def _check_keys(config: Config) -> None:
    algorithm = config.algorithm
    if config.offline:
        raise config.error("legacy.listen", "lets in hardware, which an offline run never moves")
    for why, keys in _BEYOND_A_MINION.items():
        for key in keys:
            if attrgetter(key)(config):
                raise config.error(key, f"{why}; remove it, or legacy.listen")
    if algorithm.on_policy and algorithm.critic is not None:
        raise config.error(
            "algorithm.critic", "must be null, since LExCI 2's minions get the value"
        )
    if algorithm.on_policy and not config.legacy.discrete and algorithm.gaussian != "tanh":
        raise config.error("algorithm.gaussian", "must be tanh, which LExCI 2's minions apply")
    if not config.target.given:
        for key, default in vars(Safety()).items():
            if getattr(config.safety, key) != default:
                raise config.error(f"safety.{key}", "does not guard LExCI 2's minions; remove it")
    if missing := [key for key in config.unstated_for_hardware() if key.startswith("validation")]:
        raise config.error(
            "legacy.listen",
            f"lets in hardware, so state {' and '.join(missing)}, or validation: null",
        )


def _like_its_policies(config: Config, spec: Spec) -> Policy:
    algorithm = config.algorithm
    policy = as_sent(stand_in(spec, algorithm), config)
    if not algorithm.on_policy:
        return policy
    hidden = algorithm.hidden if algorithm.critic_hidden is None else algorithm.critic_hidden
    widths = [spec.observation_size, *hidden]
    layers = [
        Dense(np.zeros((outputs, inputs), "f4"), np.zeros(outputs, "f4"), algorithm.activation)
        for inputs, outputs in pairwise(widths)
    ]
    value = Dense(np.zeros((1, widths[-1]), "f4"), np.zeros(1, "f4"), "linear")
    if algorithm.shared_trunk:
        return policy.replace(heads=policy.heads | {VALUE: value})
    return policy.replace(value_network=ValueNetwork((*layers, value)))
