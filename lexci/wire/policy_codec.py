"""Policies, to and from protobuf. The decoder raises DataError, and nothing else."""

from typing import Any

from lexci.core.errors import DataError
from lexci.core.layers import GRU, Conv, Dense
from lexci.core.network import Encoder, Layer, ValueNetwork
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.wire.tensors import Names, decode_tensor, encode_tensor
from lexci.wire.v1 import data_pb2 as pb

_ACTIVATIONS = Names(pb.Activation)
_KINDS: dict[str, type] = {"dense": Dense, "gru": GRU, "conv": Conv}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def encode_policy(policy: Policy) -> pb.Policy:
    network = policy.value_network
    return pb.Policy(
        version=policy.version,
        input_mean=encode_tensor(policy.input_mean),
        input_scale=encode_tensor(policy.input_scale),
        input_clip=policy.input_clip,
        trunk=map(_encode_layer, policy.trunk),
        heads={name: _encode_layer(head) for name, head in policy.heads.items()},
        encoders=map(_encode_encoder, policy.encoders),
        sees_action=policy.sees_action,
        value_network=None
        if network is None
        else pb.ValueNetwork(
            layers=map(_encode_layer, network.layers),
            encoders=map(_encode_encoder, network.encoders),
        ),
    )


def decode_policy(message: pb.Policy, spec: Spec) -> Policy:
    network = message.value_network
    return Policy(
        spec=spec,
        version=message.version,
        input_mean=decode_tensor(message.input_mean, "input_mean").astype(float),
        input_scale=decode_tensor(message.input_scale, "input_scale").astype(float),
        input_clip=message.input_clip,
        trunk=tuple(_decode_layer(layer, "trunk", Dense, GRU) for layer in message.trunk),
        heads={name: _decode_layer(head, "heads", Dense) for name, head in message.heads.items()},
        encoders=tuple(map(_decode_encoder, message.encoders)),
        sees_action=message.sees_action,
        value_network=ValueNetwork(
            tuple(_decode_layer(layer, "value network", Dense) for layer in network.layers),
            tuple(map(_decode_encoder, network.encoders)),
        )
        if message.HasField("value_network")
        else None,
    )


def _encode_encoder(encoder: Encoder) -> pb.Encoder:
    return pb.Encoder(**{**vars(encoder), "layers": map(_encode_layer, encoder.layers)})


def _decode_encoder(message: pb.Encoder) -> Encoder:
    layers = tuple(_decode_layer(layer, "encoders", Conv) for layer in message.layers)
    return Encoder(message.signal, layers, message.scale, message.channels_first)


def _encode_layer(layer: Layer | Conv) -> pb.Layer:
    """A layer's message has the fields of its class."""
    fields: dict[str, Any] = {}
    for name, value in vars(layer).items():
        if name == "activation":
            value = _ACTIVATIONS.number(value)
        fields[name] = value if isinstance(value, int) else encode_tensor(value)
    kind: dict[str, Any] = {_NAMES[type(layer)]: fields}
    return pb.Layer(**kind)


def _decode_layer(message: pb.Layer, place: str, *permitted: type) -> Any:
    if (kind := message.WhichOneof("kind")) is None:
        raise DataError("the policy has a kind of layer that this version of lexci cannot run")
    if _KINDS[kind] not in permitted:
        raise DataError(f"the policy cannot run a {kind} layer in its {place}")
    inner, fields = getattr(message, kind), {}
    for name in inner.DESCRIPTOR.fields_by_name:
        value = getattr(inner, name)
        if name == "activation":
            value = _ACTIVATIONS.word(value)
        fields[name] = decode_tensor(value, name) if isinstance(value, pb.Tensor) else value
    return _KINDS[kind](**fields)
