"""Policies, to and from protobuf. The decoder raises DataError, and nothing else."""

from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.joint import JointSpec
from lexci.core.layers import GRU, Conv, Dense
from lexci.core.network import Encoder, Layer, ValueNetwork
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.team import Member, Team, policy_specs
from lexci.wire.records import from_message, to_message
from lexci.wire.tensors import decode_tensor
from lexci.wire.v1 import data_pb2 as pb

_KINDS: dict[str, type] = {"dense": Dense, "gru": GRU, "conv": Conv}


def encode_policy(policy: Policy) -> pb.Policy:
    if isinstance(policy, Team):
        members = (
            pb.TeamMember(name=name, agents=policy.members[name].agents, policy=encode_policy(own))
            for name, own in policy.policies.items()
        )
        return pb.Policy(version=policy.version, members=members)
    return to_message(
        pb.Policy,
        policy,
        members=(),
        trunk=map(_encode_layer, policy.trunk),
        heads={name: _encode_layer(head) for name, head in policy.heads.items()},
        encoders=map(_encode_encoder, policy.encoders),
        value_network=policy.value_network and _encode_value(policy.value_network),
    )


def decode_policy(message: pb.Policy, spec: Spec) -> Policy:
    if isinstance(spec, JointSpec):
        agents = {each.name: tuple(each.agents) for each in message.members}
        specs = policy_specs(spec, agents)
        members = {
            each.name: Member(agents[each.name], decode_policy(each.policy, specs[each.name]))
            for each in message.members
        }
        return Team(spec=spec, version=message.version, members=members)
    has_value = message.HasField("value_network")
    return from_message(
        Policy,
        message,
        spec=spec,
        input_mean=decode_tensor(message.input_mean, "input_mean").astype(float),
        input_scale=decode_tensor(message.input_scale, "input_scale").astype(float),
        trunk=tuple(_decode_layer(layer, "trunk", Dense, GRU) for layer in message.trunk),
        heads={name: _decode_layer(head, "heads", Dense) for name, head in message.heads.items()},
        encoders=tuple(map(_decode_encoder, message.encoders)),
        value_network=_decode_value(message.value_network) if has_value else None,
    )


def policy_as_array(policy: Policy) -> Array:
    """Its message's bytes, for a checkpoint."""
    return np.frombuffer(encode_policy(policy).SerializeToString(deterministic=True), np.uint8)


def policy_from_array(data: Array, spec: Spec) -> Policy:
    return decode_policy(pb.Policy.FromString(data.tobytes()), spec)


def _encode_value(network: ValueNetwork) -> pb.ValueNetwork:
    layers, encoders = map(_encode_layer, network.layers), map(_encode_encoder, network.encoders)
    return pb.ValueNetwork(layers=layers, encoders=encoders)


def _decode_value(message: pb.ValueNetwork) -> ValueNetwork:
    layers = tuple(_decode_layer(layer, "value network", Dense) for layer in message.layers)
    return ValueNetwork(layers, tuple(map(_decode_encoder, message.encoders)))


def _encode_encoder(encoder: Encoder) -> pb.Encoder:
    return to_message(pb.Encoder, encoder, layers=map(_encode_layer, encoder.layers))


def _decode_encoder(message: pb.Encoder) -> Encoder:
    layers = tuple(_decode_layer(layer, "encoders", Conv) for layer in message.layers)
    return from_message(Encoder, message, layers=layers)


def _encode_layer(layer: Layer | Conv) -> pb.Layer:
    if isinstance(layer, Dense):
        return pb.Layer(dense=to_message(pb.Dense, layer))
    if isinstance(layer, GRU):
        return pb.Layer(gru=to_message(pb.Gru, layer))
    return pb.Layer(conv=to_message(pb.Conv, layer))


def _decode_layer(message: pb.Layer, place: str, *permitted: type) -> Any:
    if (kind := message.WhichOneof("kind")) is None:
        raise DataError("the policy has a kind of layer that this version of lexci cannot run")
    if _KINDS[kind] not in permitted:
        raise DataError(f"the policy cannot run a {kind} layer in its {place}")
    return from_message(_KINDS[kind], getattr(message, kind))
