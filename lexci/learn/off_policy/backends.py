"""The choice between the two implementations of the update. Each loads only where it will run."""

import functools
import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.errors import describe
from lexci.core.spec import Spec
from lexci.learn.networks.architectures import describe_actor, describe_critic
from lexci.learn.networks.parameters import initial_parameters
from lexci.learn.off_policy.fused.support import SMALLEST_SPEC, unsupported
from lexci.learn.off_policy.update import Update

log = logging.getLogger(__name__)


def make_update(
    spec: Spec,
    settings: Algorithm,
    rng: np.random.Generator,
    critic: Callable[..., Any] | None = None,
) -> Update:
    """With fresh networks. Raises Conflict where `critic` makes an unfit module."""
    parameters = initial_parameters(spec, settings, rng)
    if not reason_against_fused(settings, spec):
        from lexci.learn.off_policy.fused.fused_update import FusedUpdate

        return FusedUpdate(spec, settings, parameters)
    from lexci.learn.off_policy.own_critic import OwnCritics
    from lexci.learn.off_policy.recurrent_update import RecurrentUpdate
    from lexci.learn.off_policy.torch_update import TorchUpdate

    own = OwnCritics(settings, parameters, critic, rng) if critic else None
    kind = RecurrentUpdate if describe_actor(spec, settings).memory else TorchUpdate
    return kind(spec, settings, parameters, own)


def prepare_update(settings: Algorithm) -> None:
    """Do its importing or compiling now, and say which one will run."""
    if reason := reason_against_fused(settings):
        log.info("%s learns with the torch update, since %s", settings.name.upper(), reason)
        import_module("lexci.learn.off_policy.torch_update")
    else:
        log.info("%s learns with the fused update, the default on a CPU", settings.name.upper())


def reason_against_fused(settings: Algorithm, spec: Spec = SMALLEST_SPEC) -> str | None:
    if part := unsupported(describe_actor(spec, settings), describe_critic(spec, settings)):
        return part
    if not settings.fused:
        return "algorithm.fused is false"
    if settings.device != "cpu":
        return f"algorithm.device is {settings.device}"
    if settings.threads > 1:
        return f"algorithm.threads is {settings.threads}"
    return trouble_with_numba()


@functools.cache
def trouble_with_numba() -> str | None:
    """The first call loads the fused update, or compiles it."""
    try:
        import numba

        if numba.config.DISABLE_JIT:
            return "NUMBA_DISABLE_JIT is set"
        from lexci.learn.off_policy.fused.compiling import prepare

        prepare()
    except Exception as error:
        return f"Numba does not work here: {describe(error):.200}"
    return None
