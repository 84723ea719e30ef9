"""A policy with the layers that a run's will have, made without the learner."""

import math

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.layers import GRU, Activation, Conv, Dense
from lexci.core.network import Encoder, Layer, vector_places
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, Policy
from lexci.core.spec import Spec
from lexci.learn import fit


def stand_in(spec: Spec, algorithm: Algorithm) -> Policy:
    """Its export is as large as any of that algorithm's, but for the user's own torch modules.

    Those count as nothing here, and are weighed with the first real policy.
    """
    images = fit.images(spec, algorithm) if algorithm.on_policy else []
    encoders = tuple(_encoder(image, algorithm) for image in images)
    vector = len(vector_places(spec, [image.name for image in images]))
    width = vector + sum(encoder.checked(spec, "the policy") for encoder in encoders)
    trunk: list[Layer] = []
    if units := algorithm.gru_size:
        inputs, sums = width + spec.action.size, 3 * units
        trunk.append(GRU(_zeros(sums, inputs), _zeros(sums), _zeros(sums, units), _zeros(sums)))
        width = units
    for size in () if algorithm.trunk else algorithm.hidden:
        trunk.append(_dense(width, size, algorithm.activation))
        width = size
    if spec.choices:
        heads = {LOGITS: _dense(width, spec.choices, "linear")}
    else:
        clipped = algorithm.on_policy and algorithm.gaussian == "clipped"
        heads = {MEAN: _dense(width, spec.action.size, "linear" if clipped else "tanh")}
        if algorithm.stochastic or algorithm.on_policy:
            heads[LOG_SIGMA] = _dense(width, spec.action.size, "linear")
    return Policy(
        spec=spec,
        version=2**63 - 1,
        input_mean=np.zeros(vector),
        input_scale=np.ones(vector),
        input_clip=1.0 if algorithm.scale_observations else math.inf,
        encoders=encoders,
        sees_action=bool(units),
        trunk=tuple(trunk),
        heads=heads,
    )


def _encoder(image: fit.Image, algorithm: Algorithm) -> Encoder:
    channels, layers = image.shape[0], []
    smallest = [[1, 1, max(image.shape)]]
    for outputs, kernel, stride in (
        smallest if algorithm.encoder else fit.convolutions(image, algorithm)
    ):
        weight = _zeros(outputs, channels, kernel, kernel)
        layers.append(Conv(weight, _zeros(outputs), "relu", stride, fit.padding(kernel, stride)))
        channels = outputs
    return Encoder(image.name, tuple(layers), channels_first=image.channels_first)


def _dense(inputs: int, outputs: int, activation: Activation) -> Dense:
    return Dense(_zeros(outputs, inputs), _zeros(outputs), activation)


def _zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)
