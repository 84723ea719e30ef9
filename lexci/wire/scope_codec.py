"""The scope's samples, to and from protobuf."""

import contextlib

from lexci.core.errors import DataError
from lexci.core.scope import Channel, Samples, ScopeReading
from lexci.core.text import printable
from lexci.wire.records import from_message, to_message
from lexci.wire.v1 import data_pb2 as pb
from lexci.wire.v1 import operator_pb2


def encode_samples(samples: Samples) -> pb.Samples:
    channels = [to_message(pb.Channel, channel) for channel in samples.channels]
    return to_message(pb.Samples, samples, channels=channels)


def decode_samples(message: pb.Samples) -> Samples:
    channels = tuple(
        from_message(Channel, each, name=printable(each.name), unit=printable(each.unit))
        for each in message.channels
    )
    texts = {"episode_id": printable(message.episode_id), "detail": printable(message.detail)}
    samples = from_message(Samples, message, channels=channels, **texts)
    rows, whole = samples.steps.size, (samples.steps, samples.interventions)
    if (
        samples.values.shape != (rows, len(channels))
        or any(column.shape != (rows,) for column in (samples.times, *whole))
        or any(column.dtype.kind not in "iu" for column in whole)
    ):
        raise DataError("the samples' arrays do not fit each other")
    return samples


def decode_reading(message: operator_pb2.ReadScopeResponse) -> ScopeReading:
    """The master passes samples on unread, so here those that make no sense are left out."""
    samples = []
    for each in message.samples:
        with contextlib.suppress(DataError):
            samples.append(decode_samples(each))
    return from_message(ScopeReading, message, samples=samples)
