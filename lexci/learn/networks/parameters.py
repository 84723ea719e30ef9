"""The networks as named NumPy arrays: what a checkpoint holds, and what both updates load.

A layer has `NETWORK.INDEX.weight` (outputs, inputs) and `.bias`, and with layer norm `.gain` and
`.shift`. The last layer stacks the heads. A GRU has `NETWORK.gru.weight` and so on. Networks work
in scaled units: inputs near 0, actions between -1 and 1.
"""

from collections.abc import Iterator, Mapping
from itertools import count, pairwise, takewhile
from typing import TypeVar

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.architecture import Architecture
from lexci.core.arrays import Array
from lexci.core.layers import GRU, Dense
from lexci.core.network import Encoder
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.learn.networks.architectures import describe_actor, describe_critic
from lexci.learn.scaling import Scaling

Parameters = dict[str, Array]
_Tensor = TypeVar("_Tensor")

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")
NORM_EPSILON = 1e-5
TEMPERATURE = "temperature.0.log"
# The steps that the optimisers have taken, and how many the critics take before the actor begins.
COUNTERS = ("actor_steps", "critic_steps", "actor_waits")
CRITICS = "critics"  # the network that they share: any GRU, and any encoders of images
_GRU_KINDS = ("weight", "bias", "hidden_weight", "hidden_bias")
_HEAD_GAIN = 0.1


def critic_names(settings: Algorithm) -> list[str]:
    return [f"critic{member}" for member in range(settings.critics)]


def initial_parameters(
    spec: Spec, settings: Algorithm, rng: np.random.Generator, encoded: int = 0
) -> Parameters:
    """The networks, their targets and their optimisers' state. Images give `encoded` features."""
    actor, critic = describe_actor(spec, settings), describe_critic(spec, settings)
    gain = 0.0 if spec.loop.max_correction else _HEAD_GAIN  # a residual policy starts as zero
    features = actor.vector + encoded
    trained = dense_layers("actor", [*actor.widths(features), actor.outputs], rng, gain)
    for name in critic_names(settings):
        widths = [*critic.widths(features), critic.outputs]
        widths[0] += encoded if critic.memory else 0  # they bypass its GRU, like the other signals
        trained |= dense_layers(name, widths, rng, layer_norm=critic.layer_norm)
    for name, network in ("actor", actor), (CRITICS, critic):
        trained |= _gru(name, network, features, rng) if network.memory else {}
    if settings.stochastic:
        trained[TEMPERATURE] = np.log([settings.temperature], dtype=np.float32)
    needs_target = settings.average_actor or not settings.stochastic
    without_target = (TEMPERATURE,) if needs_target else ("actor", TEMPERATURE)
    return for_training(trained, without_target) | {n: np.zeros(1, np.int64) for n in COUNTERS}


def for_training(trained: Parameters, without_target: tuple[str, ...] = ()) -> Parameters:
    """Those, their targets and their moments."""
    targets = {
        f"target_{n}": v.copy() for n, v in trained.items() if not n.startswith(without_target)
    }
    moments = {f"{n}.{m}": np.zeros_like(v) for n, v in trained.items() for m in ADAM_MOMENTS}
    return trained | targets | moments


def policy_of(
    actor: Architecture,
    parameters: Parameters,
    scaling: Scaling,
    version: int,
    network: str = "actor",
    encoders: tuple[Encoder, ...] = (),
) -> Policy:
    """With copies of the actor's weights."""
    *hidden, last = layers(parameters, network)
    memory = [GRU(*map(np.array, gru(parameters, network)))] if actor.memory else []
    dense = (Dense(h["weight"].copy(), h["bias"].copy(), actor.activation) for h in hidden)
    heads, stop = {}, 0
    for name, (size, activation) in actor.heads.items():
        rows = slice(stop, stop := stop + size)
        heads[name] = Dense(last["weight"][rows].copy(), last["bias"][rows].copy(), activation)
    parts = {"encoders": encoders, "trunk": (*memory, *dense), "heads": heads}
    return scaling.policy(version, sees_action=bool(memory), **parts)


def layers(parameters: Mapping[str, _Tensor], network: str) -> Iterator[dict[str, _Tensor]]:
    """Each layer's `weight`, `bias` and, if it has them, `gain` and `shift`."""
    prefixes = (f"{network}.{index}." for index in count())
    for prefix in takewhile(lambda prefix: prefix + "weight" in parameters, prefixes):
        kinds = ("weight", "bias", "gain", "shift")
        yield {kind: parameters[prefix + kind] for kind in kinds if prefix + kind in parameters}


def gru(parameters: Mapping[str, _Tensor], network: str) -> list[_Tensor]:
    """Its tensors in the order of the fields of `GRU`, or none."""
    return [parameters[n] for kind in _GRU_KINDS if (n := f"{network}.gru.{kind}") in parameters]


def evaluate(parameters: Parameters, network: str, activation: str, inputs: Array) -> Array:
    """A network's output for each row."""
    *hidden, head = layers(parameters, network)
    for layer in hidden:
        inputs = inputs @ layer["weight"].T + layer["bias"]
        if "gain" in layer:
            inputs -= inputs.mean(axis=1, keepdims=True)
            inputs /= np.sqrt(inputs.var(axis=1, keepdims=True) + NORM_EPSILON)
            inputs = inputs * layer["gain"] + layer["shift"]
        inputs = np.tanh(inputs) if activation == "tanh" else np.maximum(inputs, 0)
    outputs: Array = inputs @ head["weight"].T + head["bias"]
    return outputs


def _gru(name: str, network: Architecture, features: int, rng: np.random.Generator) -> Parameters:
    shapes = network.memory_shapes(features)
    bounds = shapes[0][1] ** -0.5, *[network.memory**-0.5] * 3
    return {
        f"{name}.gru.{kind}": rng.uniform(-bound, bound, shape).astype(np.float32)
        for kind, shape, bound in zip(_GRU_KINDS, shapes, bounds, strict=True)
    }


def dense_layers(
    name: str,
    widths: list[int],
    rng: np.random.Generator,
    head_gain: float = _HEAD_GAIN,
    layer_norm: bool = False,
) -> Parameters:
    parameters: Parameters = {}
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        is_head = index == len(widths) - 2
        bound = (head_gain if is_head else 1.0) * inputs**-0.5
        layer = {
            "weight": rng.uniform(-bound, bound, (outputs, inputs)),
            "bias": rng.uniform(-bound, bound, outputs),
        }
        if layer_norm and not is_head:
            layer |= {"gain": np.ones(outputs), "shift": np.zeros(outputs)}
        parameters |= {f"{name}.{index}.{k}": v.astype(np.float32) for k, v in layer.items()}
    return parameters
