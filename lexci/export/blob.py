"""Writes a policy as the blob that the C runtime loads. docs/formats.md has the layout."""

import struct
import zlib
from pathlib import Path

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.errors import DataError
from lexci.core.layers import Dense
from lexci.core.policy import LOG_SIGMA, MEAN, Policy
from lexci.core.spec import DESIRED_GOAL, Spec

RUNTIME_FOLDER = Path(__file__).with_name("c_runtime")  # lexci.c and lexci.h

_MAGIC = b"LXCB"
_VERSION = 1
_HEADER = struct.Struct("<4sIIQ9If")
_CONTINUOUS = 0  # the kind of action
_DENSE = 0  # the kind of layer
_ACTIVATIONS = ("linear", "relu", "tanh")
_MAX_COUNT = 65535
_LARGEST = float(np.finfo(np.float32).max)


def policy_blob(policy: Policy) -> bytes:
    """Its size follows from the spec and the layers' sizes alone."""
    spec, loop = policy.spec, policy.spec.loop
    # The runtime's own noise is a tanh Gaussian's.
    explores = policy.distribution_name == "tanh_gaussian"
    layers = [*policy.dense_trunk("the C runtime"), policy.heads[MEAN]]
    layers += [policy.heads[LOG_SIGMA]] if explores else []
    if (widest := max(spec.input_size, *(layer.bias.size for layer in layers))) > _MAX_COUNT:
        raise DataError(
            f"the C runtime takes layers of up to {_MAX_COUNT:,} values, not {widest:,}"
        )
    body = b"".join([_inputs(policy), _actions(spec), *map(_layer, layers)])
    flags = (loop.max_change, loop.rest_action, loop.max_correction, explores)
    header = _HEADER.pack(
        _MAGIC,
        _VERSION,
        _HEADER.size + len(body) + 4,
        policy.version,
        _CONTINUOUS,
        sum(bool(flag) << bit for bit, flag in enumerate(flags)),
        spec.observation_size,
        spec.action.size,
        loop.history,
        loop.delay,
        *goal_span(spec),
        len(layers),
        min(policy.input_clip, _LARGEST),
    )
    return header + body + struct.pack("<I", zlib.crc32(header + body))


def goal_span(spec: Spec) -> tuple[int, int]:
    """Start and size of the part of the observation that the history leaves out."""
    start = 0
    for signal in spec.observations:
        if signal.name == DESIRED_GOAL:
            return start, signal.size
        start += signal.size
    return 0, 0


def _inputs(policy: Policy) -> bytes:
    mean, scale = policy.input_mean, policy.input_scale
    if max(np.abs(mean).max(), scale.max()) > _LARGEST or scale.min() < 1 / _LARGEST:
        raise DataError("the policy's input scaling is beyond float32, which the C runtime uses")
    return _floats(np.column_stack([*_pair(mean), scale]))


def _actions(spec: Spec) -> bytes:
    loop, (centre, half_range) = spec.loop, spec.policy_range
    columns = [
        *_pair(spec.action.low.ravel(), inward=1),
        *_pair(spec.action.high.ravel(), inward=-1),
        *_pair(centre),
        *_pair(np.array(loop.rest_action or centre)),
        half_range,
        np.minimum(loop.max_change or np.full(len(centre), np.inf), _LARGEST),
    ]
    return _floats(np.column_stack(columns))


def _layer(layer: Dense) -> bytes:
    head = struct.pack("<3I", _DENSE, _ACTIVATIONS.index(layer.activation), layer.bias.size)
    return head + _floats(layer.bias) + _floats(layer.weight.T)


def _pair(values: Array, inward: int = 0) -> tuple[Array, Array]:
    """The values in float32, and what that leaves over. A bound is never rounded outwards."""
    rounded = to_float32(values, inward)
    return rounded, to_float32(values.astype(np.float64) - rounded, inward)


def _floats(values: Array) -> bytes:
    return values.astype("<f4").tobytes()
