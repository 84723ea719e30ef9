"""The choice between the two implementations of the update. Each loads only where it will run."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.architecture import Architecture
from lexci.core.errors import describe
from lexci.core.policy_log import learner_log
from lexci.core.spec import Spec
from lexci.learn.networks.architectures import describe_actor, describe_critic
from lexci.learn.networks.parameters import initial_parameters
from lexci.learn.off_policy.fused.support import SMALLEST_SPEC, unsupported
from lexci.learn.off_policy.update import Update

if TYPE_CHECKING:
    from lexci.learn.networks.encoders import SharedEncoders

log = learner_log(__name__)


def make_update(
    spec: Spec,
    settings: Algorithm,
    rng: np.random.Generator,
    critic: Callable[..., Any] | None = None,
    encoders: "SharedEncoders | None" = None,
) -> Update:
    """With fresh networks. Raises Conflict where `critic` makes an unfit module."""
    parameters = initial_parameters(spec, settings, rng, sum(encoders.sizes) if encoders else 0)
    if not reason_against_fused(settings, spec):
        from lexci.learn.off_policy.fused.fused_update import FusedUpdate

        return FusedUpdate(spec, settings, parameters)
    from lexci.learn.off_policy.image_update import ImageUpdate, RecurrentImageUpdate
    from lexci.learn.off_policy.own_critic import OwnCritics
    from lexci.learn.off_policy.recurrent_update import RecurrentUpdate
    from lexci.learn.off_policy.torch_update import TorchUpdate

    own = OwnCritics(settings, parameters, critic, rng) if critic else None
    if encoders is None:
        kind = RecurrentUpdate if settings.gru_size else TorchUpdate
        return kind(spec, settings, parameters, own)
    seeing = RecurrentImageUpdate if settings.gru_size else ImageUpdate
    return seeing(spec, settings, parameters | encoders.initial_parameters(), own, encoders)


def make_encoders(
    actor: Architecture, rng: np.random.Generator, encoder: Callable[..., Any] | None
) -> "SharedEncoders | None":
    """None without images. Raises Conflict where `encoder` makes an unfit module."""
    if not actor.images:
        return None
    from lexci.learn.networks.encoders import SharedEncoders

    _say_what_images_change()
    return SharedEncoders(actor, encoder, rng)


@functools.cache
def _say_what_images_change() -> None:
    log.info("with images, the torch update has no imagined steps and no novelty bonus")


def prepare_update(settings: Algorithm, spec: Spec | None = None) -> None:
    """Do its importing or compiling now, and say which one will run."""
    name = settings.name.upper()
    if reason := reason_against_fused(settings, spec or SMALLEST_SPEC):
        log.info("%s learns with the torch update, since %s", name, reason)
        import_module("lexci.learn.off_policy.torch_update")
    else:
        unless = " for all but images" if spec is None else ""
        log.info("%s learns with the fused update, the default on a CPU%s", name, unless)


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
