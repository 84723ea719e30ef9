"""Puts an earlier policy, and its run's critics where they fit, into fresh networks."""

import re

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.errors import UsageError
from lexci.core.layers import GRU, Dense
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import SpecMap
from lexci.learn.networks.architectures import describe_actor
from lexci.learn.networks.parameters import (
    CRITICS,
    TEMPERATURE,
    Parameters,
    critic_names,
    gru,
    layers,
)
from lexci.learn.scaling import Scaling

# Critics that know nothing would undo the actor. It waits this many updates for them.
_WAIT_FOR_FRESH_CRITICS = 1000
_TWIN_JITTER = 0.1  # of fresh weights, on a second critic that starts from the first
_LOG_SIGMA = -1.5  # for a stochastic actor that starts from a deterministic one


def check_start(policy: Policy, spec: Spec, settings: Algorithm) -> None:
    """The message continues a sentence that begins with the policy's name."""
    user = f"is no start for {settings.name.upper()}, which"
    _check_encoders(policy, spec, settings)
    first, trunk = policy.trunk[:1], _dense_layers(policy)
    gru_size = next((layer.size for layer in first if isinstance(layer, GRU)), None)
    if len(policy.trunk) - len(trunk) != bool(gru_size) or policy.sees_action != bool(gru_size):
        raise UsageError(f"{user} has one GRU, first and with the previous action, or none")
    if gru_size != settings.gru_size:
        has = f"a GRU of {gru_size}" if gru_size else "no GRU"
        raise UsageError(f"has {has}; set algorithm.gru_size to {gru_size or 'null'}")
    hidden = [layer.bias.size for layer in trunk]
    if hidden != settings.hidden:
        raise UsageError(f"has hidden layers of {hidden}; set algorithm.hidden to that")
    if others := {layer.activation for layer in trunk} - {settings.activation}:
        raise UsageError(f"has {others.pop()} layers; set algorithm.activation to that")
    if policy.distribution_name == "clipped_gaussian":
        raise UsageError("has no tanh on its actions; train it with algorithm.gaussian: tanh")


def _check_encoders(policy: Policy, spec: Spec, settings: Algorithm) -> None:
    """Those from a user's module are checked when they are made."""
    images = describe_actor(spec, settings).images
    if images and not policy.encoders:
        raise UsageError("takes pixels as plain numbers; set algorithm.convolutions to []")
    theirs = [
        [[layer.bias.size, layer.weight.shape[-1], layer.stride] for layer in encoder.layers]
        for encoder in policy.encoders
    ]
    ours = [list(map(list, image.convolutions or ())) for image in images]
    if theirs != ours and not settings.encoder:
        raise UsageError(f"has convolutions of {theirs[0]}; set algorithm.convolutions to that")


def with_log_sigma(policy: Policy) -> Policy:
    if (mean := policy.heads.get(MEAN)) is None:
        return policy
    constant = Dense(np.zeros_like(mean.weight), np.full_like(mean.bias, _LOG_SIGMA), "linear")
    return policy.replace(heads={LOG_SIGMA: constant, **policy.heads})


def take_actor(parameters: Parameters, policy: Policy) -> None:
    names = MEAN, *[LOG_SIGMA] * (TEMPERATURE in parameters), LOGITS
    heads = [head for head in map(with_log_sigma(policy).heads.get, names) if head]
    for network in ("actor", "target_actor"):
        if own := list(layers(parameters, network)):
            *hidden, last = own
            if memory := gru(parameters, network):
                _copy(memory, list(vars(policy.trunk[0]).values()))
            for layer, given in zip(hidden, _dense_layers(policy), strict=True):
                layer["weight"][:], layer["bias"][:] = given.weight, given.bias
            last["weight"][:] = np.vstack([head.weight for head in heads])
            last["bias"][:] = np.hstack([head.bias for head in heads])
    parameters["actor_waits"][:] = _WAIT_FOR_FRESH_CRITICS


def take_critics(parameters: Parameters, earlier: Parameters, settings: Algorithm) -> bool:
    """Whether they had the same shape, and were taken. The optimisers start afresh."""

    def shapes(source: Parameters) -> list[dict[str, tuple[int, ...]]]:
        return [{k: v.shape for k, v in layer.items()} for layer in layers(source, "critic0")]

    if shapes(parameters) != shapes(earlier):
        return False
    for network in (CRITICS, f"target_{CRITICS}"):
        _copy(gru(parameters, network), gru(earlier, CRITICS))
    for name in critic_names(settings):
        is_there = f"{name}.0.bias" in earlier
        for network in (name, f"target_{name}"):
            given = layers(earlier, name if is_there else "critic0")
            for layer, values in zip(layers(parameters, network), given, strict=True):
                for kind, fresh in layer.items():
                    # Exact twins would see the same batches, and never part.
                    jitter = 0 if is_there or kind != "weight" else _TWIN_JITTER * fresh
                    fresh[:] = values[kind] + jitter
    if TEMPERATURE in parameters and TEMPERATURE in earlier and settings.target_entropy is not None:
        parameters[TEMPERATURE][:] = earlier[TEMPERATURE]
    parameters["actor_waits"][:] = 0
    return True


def rescale_critics(
    parameters: Parameters, settings: Algorithm, old: Scaling, policy: Policy
) -> None:
    """A run's best policy can be older than its critics, and scale its inputs otherwise."""
    stretch = policy.input_scale / old.input_scale
    shift = (policy.input_mean - old.input_mean) / old.input_scale
    firsts = [f"{name}.0" for name in critic_names(settings)]
    for name in firsts + [f"{CRITICS}.gru"] * bool(settings.gru_size):
        for layer in (name, f"target_{name}"):
            weight = parameters[f"{layer}.weight"][:, : len(shift)]
            parameters[f"{layer}.bias"] += weight @ shift
            weight *= stretch


def carried_critics(earlier: Parameters, settings: Algorithm, found: SpecMap) -> Parameters:
    """As `take_critics` needs them under the map's new spec, with a scaling for that."""
    scaling = Scaling(found.old, settings.scale_observations, settings.scale_rewards)
    scaling.restore(earlier)
    carried = earlier | scaling.carried(found.inputs)
    firsts = [name for name in earlier if re.fullmatch(r"critic(\d+\.0|s\.gru)\.weight", name)]
    for weight in firsts:  # each takes the input first, and an action last
        bias = weight.replace("weight", "bias")
        layer = earlier[weight], earlier[bias]
        layer = found.inputs.layer(*layer, scaling.input_mean, scaling.input_scale)
        start = layer[0].shape[1] - len(found.acted)
        carried[weight], carried[bias] = found.action_layer(*layer, start)
    return carried


def _dense_layers(policy: Policy) -> list[Dense]:
    return [layer for layer in policy.trunk if isinstance(layer, Dense)]


def _copy(own: list[Array], given: list[Array]) -> None:
    for tensor, values in zip(own, given, strict=True):
        tensor[:] = values
