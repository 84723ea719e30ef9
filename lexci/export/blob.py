"""Writes a policy as the blob that the C runtime loads. docs/formats.md has the layout."""

import struct
import zlib
from pathlib import Path

import numpy as np

from lexci.core.arrays import Array, to_float32
from lexci.core.errors import DataError
from lexci.core.layers import GRU, Dense
from lexci.core.network import Layer
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, WITH_CHOICES, Policy, Trait
from lexci.core.spec import DESIRED_GOAL, Spec

RUNTIME_FOLDER = Path(__file__).with_name("c_runtime")  # lexci.c and lexci.h
TRAITS: tuple[Trait, ...] = (*WITH_CHOICES, "recurrent", "tracking")  # that the C runtime has

_MAGIC = b"LXCB"
_VERSION = 1
_HEADER = struct.Struct("<4sIIQ9If")
_DENSE, _GRU = range(2)  # the kinds of layer
_CONTINUOUS, _ONE_CHOICE, _SEVERAL = range(3)  # the kinds of action
_ACTIVATIONS = ("linear", "relu", "tanh")
_GIVEN = 2**32 - 1  # in place of a reference that is not in the observation
_MAX_COUNT = 65535
_LARGEST = float(np.finfo(np.float32).max)


def policy_blob(policy: Policy) -> bytes:
    """Its size follows from the spec and the layers' sizes alone."""
    spec, loop = policy.spec, policy.spec.loop
    policy.require_only(TRAITS, "the format blob")
    explores = LOG_SIGMA in policy.heads and spec.continuous.size
    heads = {LOGITS: spec.choices, MEAN: spec.continuous.size, LOG_SIGMA: explores}
    layers = [*policy.trunk, *(policy.heads[name] for name in heads if heads[name])]
    if (widest := max(max(*layer.weight.shape) for layer in layers)) > _MAX_COUNT:
        raise DataError(
            f"the C runtime takes layers of up to {_MAX_COUNT:,} values, not {widest:,}"
        )
    tracking = _tracking(spec) if "tracking" in policy.traits else b""
    parts = [tracking, _inputs(policy), _actions(spec), _choices(spec), *map(_layer, layers)]
    body = b"".join(parts)
    flags = [loop.max_change, loop.rest_action, loop.max_correction, explores]
    flags += [policy.sees_action, tracking]
    header = _HEADER.pack(
        _MAGIC,
        _VERSION,
        _HEADER.size + len(body) + 4,
        policy.version,
        _kind_of_action(spec),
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
    place = spec.places.get(DESIRED_GOAL, slice(0, 0))
    return place.start, place.stop - place.start


def _tracking(spec: Spec) -> bytes:
    loop = spec.loop
    words = [struct.pack("<3I", loop.action_history, len(loop.tracks), len(loop.keep))]
    for track in loop.tracks:
        if not 1 / _LARGEST < track.tolerance < _LARGEST:
            raise DataError("a tolerance is beyond float32, which the C runtime uses")
        reference = _GIVEN if track.reference is None else track.reference
        words.append(struct.pack("<2If", track.signal, reference, track.tolerance))
    for bound in loop.keep:
        ends = np.clip([bound.low, bound.high], -_LARGEST, _LARGEST)
        words.append(struct.pack("<I", bound.signal) + _floats(np.column_stack(_pair(ends))))
    return b"".join(words)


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


def _kind_of_action(spec: Spec) -> int:
    return _CONTINUOUS if not spec.choices else _ONE_CHOICE if spec.action.size == 1 else _SEVERAL


def _choices(spec: Spec) -> bytes:
    if not spec.choices:
        return b""
    mask = spec.mask or slice(0, 0)
    words = [spec.choices, mask.start, mask.stop - mask.start]
    if _kind_of_action(spec) == _SEVERAL:
        words += np.bincount(spec.entries[0], minlength=spec.action.size).tolist()
    return np.array(words, "<u4").tobytes()


def _layer(layer: Layer, kind: int = _DENSE) -> bytes:
    if isinstance(layer, GRU):
        of_input = _layer(Dense(layer.weight, layer.bias, "linear"), _GRU)
        return of_input + _layer(Dense(layer.hidden_weight, layer.hidden_bias, "linear"))
    head = struct.pack("<3I", kind, _ACTIVATIONS.index(layer.activation), layer.bias.size)
    return head + _floats(layer.bias) + _floats(layer.weight.T)


def _pair(values: Array, inward: int = 0) -> tuple[Array, Array]:
    """The values in float32, and what that leaves over. A bound is never rounded outwards."""
    rounded = to_float32(values, inward)
    return rounded, to_float32(values.astype(np.float64) - rounded, inward)


def _floats(values: Array) -> bytes:
    return values.astype("<f4").tobytes()
