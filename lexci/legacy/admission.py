"""Whether LExCI 2's minions can serve a run."""

import numpy as np

from lexci.config.compatibility import WITH_LEXCI2
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.export.stand_in import stand_in
from lexci.learn.networks.architectures import check_settings
from lexci.legacy.block import block_model
from lexci.legacy.messages import as_sent
from lexci.legacy.units import legacy_spec, marked
from lexci.targets.describing import describe_recorded


def gateway_spec(config: Config) -> Spec:
    """The run's spec by its legacy section. Raises unless such minions can run its policies."""
    WITH_LEXCI2.check(config)
    unstated = config.unstated_for_hardware()
    if missing := [key for key in unstated if key.startswith("validation")]:
        problem = f"lets in hardware, so state {' and '.join(missing)}, or validation: null"
        raise config.error("legacy.listen", problem)
    if (bonus := "algorithm.novelty_bonus") in unstated:  # in a run that began without a gateway
        raise config.error("legacy.listen", f"lets in hardware, so state {bonus}; 0 turns it off")
    with config.blaming("legacy"):
        spec = describe_recorded(config, legacy_spec(config.legacy))
    try:
        check_settings(config.algorithm, spec)
    except Conflict as conflict:
        raise config.error(f"algorithm.{conflict.key}", str(conflict)) from None
    check_same_units(config, spec)
    policy = as_sent(stand_in(spec, config.learner_settings), config)
    if (size := len(block_model(policy))) > config.legacy.nn_size:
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
