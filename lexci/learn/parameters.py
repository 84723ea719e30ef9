"""The networks as named NumPy arrays: what a checkpoint holds, and what both updates load.

A layer has `NETWORK.INDEX.weight` (outputs, inputs) and `.bias`, and with layer norm `.gain` and
`.shift`. A GRU has `NETWORK.gru.weight` and so on. Networks work in scaled units: inputs near 0,
actions between -1 and 1.
"""

from collections.abc import Iterator, Mapping
from itertools import count, pairwise, takewhile
from typing import TypeVar

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.spec import Spec

Parameters = dict[str, Array]
_Tensor = TypeVar("_Tensor")

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")
NORM_EPSILON = 1e-5
TEMPERATURE = "temperature.0.log"
# The steps that the optimisers have taken, and how many the critics take before the actor begins.
COUNTERS = ("actor_steps", "critic_steps", "actor_waits")
CRITICS = "critics"  # the network that they share, which is only a GRU
_GRU_KINDS = ("weight", "bias", "hidden_weight", "hidden_bias")
_HEAD_GAIN = 0.1


def critic_names(settings: Algorithm) -> list[str]:
    return [f"critic{member}" for member in range(settings.critics)]


def initial_parameters(spec: Spec, settings: Algorithm, rng: np.random.Generator) -> Parameters:
    """The networks, their targets and their optimisers' state."""
    inputs, actions = spec.input_size, spec.action.size
    # A stochastic actor's last layer gives the means, then the log sigmas.
    widths = [settings.gru_size or inputs, *settings.hidden, actions * (1 + settings.stochastic)]
    # A residual policy starts as exactly zero.
    trained = _network("actor", widths, 0.0 if spec.loop.max_correction else _HEAD_GAIN, False, rng)
    hidden = settings.hidden if settings.critic_hidden is None else settings.critic_hidden
    for name in critic_names(settings):
        widths = [inputs + (settings.gru_size or 0) + actions, *hidden, 1]
        trained |= _network(name, widths, _HEAD_GAIN, settings.critic_layer_norm, rng)
    for name in ("actor", CRITICS) if settings.gru_size else ():
        trained |= _gru(name, inputs + actions, settings.gru_size or 0, rng)
    parameters = {
        f"target_{name}": values.copy()
        for name, values in trained.items()
        if not (settings.stochastic and name.startswith("actor"))
    }
    if settings.stochastic:
        trained[TEMPERATURE] = np.log([settings.temperature], dtype=np.float32)
    for name, values in trained.items():
        parameters |= {f"{name}.{moment}": np.zeros_like(values) for moment in ADAM_MOMENTS}
    return trained | parameters | {name: np.zeros(1, np.int64) for name in COUNTERS}


def critic_head(name: str, inputs: int, rng: np.random.Generator) -> Parameters:
    return _network(name, [inputs, 1], _HEAD_GAIN, False, rng)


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


def _gru(name: str, inputs: int, size: int, rng: np.random.Generator) -> Parameters:
    shapes = (3 * size, inputs), (3 * size,), (3 * size, size), (3 * size,)
    bounds = inputs**-0.5, *[size**-0.5] * 3
    return {
        f"{name}.gru.{kind}": rng.uniform(-bound, bound, shape).astype(np.float32)
        for kind, shape, bound in zip(_GRU_KINDS, shapes, bounds, strict=True)
    }


def _network(
    name: str, widths: list[int], head_gain: float, layer_norm: bool, rng: np.random.Generator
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
