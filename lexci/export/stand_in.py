"""A policy with the layers that a run's will have, made without the learner."""

from functools import partial
from itertools import pairwise

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.architecture import Architecture, Convolution, Image
from lexci.core.layers import GRU, Activation, Conv, Dense
from lexci.core.network import Encoder, ValueNetwork
from lexci.core.policy import VALUE, Policy
from lexci.core.spec import Spec
from lexci.learn.model_based.actor import still_actor
from lexci.learn.networks.architectures import describe_actor, describe_critic
from lexci.learn.scaling import Scaling

_zeros = partial(np.zeros, dtype=np.float32)
_LONGEST_VERSION = 2**63 - 1


def stand_in(spec: Spec, algorithm: Algorithm) -> Policy:
    """Its export is as large as any of that algorithm's, but for the user's own torch modules.

    Those count as nothing here, and are weighed with the first real policy.
    """
    if algorithm.kind.plans:
        mean, rest = np.zeros(spec.input_size), np.zeros(spec.action.size)
        still = still_actor(mean, mean + 1, np.arange(0), algorithm.hidden, rest)
        return still.policy(spec, _LONGEST_VERSION)
    actor, critic = describe_actor(spec, algorithm), describe_critic(spec, algorithm)
    value = None
    if critic.fits_value_network and VALUE not in actor.heads:
        encoders, _, hidden, heads = _layers(critic)
        value = ValueNetwork((*hidden, heads[VALUE]), encoders)
    encoders, memory, hidden, heads = _layers(actor)
    scaling = Scaling(spec, algorithm.scale_observations, algorithm.scale_rewards, actor.vector)
    layers = {"encoders": encoders, "trunk": (*memory, *hidden), "heads": heads}
    return scaling.policy(_LONGEST_VERSION, sees_action=bool(memory), value_network=value, **layers)


def _layers(
    network: Architecture,
) -> tuple[tuple[Encoder, ...], list[GRU], list[Dense], dict[str, Dense]]:
    encoders = tuple(map(_encoder, network.images))
    features = network.vector + sum(e.checked(network.spec, "the policy") for e in encoders)
    memory = [GRU(*map(_zeros, network.memory_shapes(features)))] if network.memory else []
    widths = network.widths(features)[: 1 if network.own_trunk else None]
    hidden = [_dense(*pair, network.activation) for pair in pairwise(widths)]
    return encoders, memory, hidden, {n: _dense(widths[-1], *h) for n, h in network.heads.items()}


def _dense(inputs: int, outputs: int, activation: Activation) -> Dense:
    return Dense(_zeros((outputs, inputs)), _zeros(outputs), activation)


def _encoder(image: Image) -> Encoder:
    channels, layers = image.shape[0], []
    for layer in image.convolutions or [Convolution(1, 1, max(image.shape))]:
        weight = _zeros((layer.channels, channels, layer.kernel, layer.kernel))
        layers.append(Conv(weight, _zeros(layer.channels), "relu", layer.stride, layer.padding))
        channels = layer.channels
    return Encoder(image.signal, tuple(layers), channels_first=image.channels_first)
