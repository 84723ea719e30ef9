"""Puts an earlier policy, and its run's critics where they fit, into fresh networks."""

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.errors import UsageError
from lexci.core.layers import GRU, Dense
from lexci.core.policy import LOG_SIGMA, MEAN, Policy
from lexci.core.spec import Spec
from lexci.learn.networks.parameters import (
    CRITICS,
    TEMPERATURE,
    Parameters,
    critic_names,
    gru,
    layers,
)
from lexci.learn.scaling import Scaling
from lexci.targets.matching import Element, observed_values, unit_difference, values_of

# Critics that know nothing would undo the actor. It waits this many updates for them.
_WAIT_FOR_FRESH_CRITICS = 1000
_TWIN_JITTER = 0.1  # of fresh weights, on a second critic that starts from the first
_LOG_SIGMA = -1.5  # for a stochastic actor that starts from a deterministic one


def check_start(policy: Policy, spec: Spec, settings: Algorithm) -> None:
    """The message continues a sentence that begins with the policy's name."""
    check_same_target(policy, spec)
    user = f"is no start for {settings.name.upper()}, which"
    policy.require_only(["recurrent", "tracking"], user)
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


def check_same_target(policy: Policy, spec: Spec) -> None:
    theirs, ours = _facts(policy.spec), _facts(spec)
    for what in ours:
        if theirs[what] != ours[what]:
            raise UsageError(f"has {what} {theirs[what]}, and this target {ours[what]}")
    pairs = list(zip(_values(policy.spec), _values(spec), strict=True))
    names = {_name(now) for _, now in pairs}
    for before, now in (map(_name, pair) for pair in pairs):
        if before != now and before and now and before in names:
            raise UsageError(f"has {before} where this target has {now}; keep the signals' order")
    for pair in pairs:
        if difference := unit_difference(*pair):
            raise UsageError(f"does not fit: {difference}")


def with_log_sigma(policy: Policy) -> Policy:
    mean = policy.heads[MEAN]
    constant = Dense(np.zeros_like(mean.weight), np.full_like(mean.bias, _LOG_SIGMA), "linear")
    return policy.replace(heads={LOG_SIGMA: constant, **policy.heads})


def take_actor(parameters: Parameters, policy: Policy) -> None:
    heads = [with_log_sigma(policy).heads[name] for name in (MEAN, LOG_SIGMA)]
    for network in ("actor", "target_actor"):
        if own := list(layers(parameters, network)):
            *hidden, last = own
            if memory := gru(parameters, network):
                _copy(memory, list(vars(policy.trunk[0]).values()))
            for layer, given in zip(hidden, _dense_layers(policy), strict=True):
                layer["weight"][:], layer["bias"][:] = given.weight, given.bias
            last["weight"][:] = np.vstack([head.weight for head in heads])[: len(last["bias"])]
            last["bias"][:] = np.hstack([head.bias for head in heads])[: len(last["bias"])]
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


def _dense_layers(policy: Policy) -> list[Dense]:
    return [layer for layer in policy.trunk if isinstance(layer, Dense)]


def _copy(own: list[Array], given: list[Array]) -> None:
    for tensor, values in zip(own, given, strict=True):
        tensor[:] = values


def _facts(spec: Spec) -> dict[str, object]:
    centre, half_range = (np.array(values, np.float32) for values in spec.policy_range)
    ranges = [f"{c - h:g} to {c + h:g}" for c, h in zip(centre, half_range, strict=True)]
    return {
        "observations of size": spec.observation_size,
        "actions from": ", ".join(ranges),
        "discrete actions:": "yes" if spec.choices else "no",
        "an observation history of": spec.loop.history,
        "an action delay of": spec.loop.delay,
        "rate limits:": "yes" if spec.loop.max_change else "no",
        "residual control:": "yes" if spec.loop.max_correction else "no",
    }


def _values(spec: Spec) -> list[Element]:
    return [*observed_values(spec), *values_of(spec.action)]


def _name(value: Element) -> str:
    """Its label, or its place in a dict; empty where it has neither."""
    return value.shown if value.name or value.signal else ""
