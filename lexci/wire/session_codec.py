"""Handshakes, reports and status, to and from protobuf."""

import math
from dataclasses import asdict, fields
from typing import Any, get_args

from lexci.core import limits
from lexci.core.errors import DataError
from lexci.core.job import Activity, ExportRequest, Hello, Report
from lexci.core.status import CurvePoint, MinionStatus, RunStatus
from lexci.core.text import printable
from lexci.wire.codec import decode_spec, encode_spec
from lexci.wire.tensors import Names, optional
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1 import operator_pb2

PROTOCOL_VERSION = 1

VERBS = Names(operator_pb2.Verb)
_ACTIVITIES = Names(pb.Activity)
_ERRORS_IN_A_REPORT = 20


def check_name(name: str, noun: str = "name") -> None:
    if not 0 < len(name) <= limits.NAME_CHARACTERS or not name.isprintable():
        raise DataError(
            f"a minion's {noun} needs 1 to {limits.NAME_CHARACTERS} printable characters, "
            f"which {printable(name, 80)!r} is not"
        )


def encode_hello(hello: Hello) -> pb.Hello:
    return pb.Hello(
        protocol_version=PROTOCOL_VERSION,
        name=hello.name,
        identity=hello.identity,
        spec=encode_spec(hello.spec),
        hardware=hello.hardware,
        own_config=hello.own_config,
        custom_steps=hello.custom_steps,
        max_episode_steps=hello.max_episode_steps,
        lists_parameters=hello.parameters is not None,
        parameters={n: pb.Range(low=r[0], high=r[1]) for n, r in (hello.parameters or {}).items()},
        export_request=vars(hello.export) if hello.export else None,
        source=hello.source,
        copies=hello.copies,
        process=hello.process,
    )


def decode_hello(message: pb.Hello) -> Hello:
    if not 1 <= message.protocol_version <= PROTOCOL_VERSION:
        raise DataError(
            f"the minion speaks protocol version {message.protocol_version} and the master "
            f"version {PROTOCOL_VERSION}; install the same lexci on both"
        )
    check_name(message.name)
    if message.source:
        check_name(message.source, "source")
    if message.copies > limits.COPIES:
        raise DataError(f"a minion has {message.copies} copies; the limit is {limits.COPIES}")
    ranges = {name: (r.low, r.high) for name, r in message.parameters.items()}
    return Hello(
        name=message.name,
        identity=message.identity,
        spec=decode_spec(message.spec),
        hardware=message.hardware,
        own_config=message.own_config,
        custom_steps=message.custom_steps,
        max_episode_steps=optional(message, "max_episode_steps"),
        parameters=ranges if message.lists_parameters else None,
        export=_export(message.export_request) if message.HasField("export_request") else None,
        source=message.source,
        copies=message.copies or 1,
        process=message.process,
    )


def _export(message: pb.ExportRequest) -> ExportRequest:
    if (points := optional(message, "points")) in (0, 1):
        raise DataError("a table needs 2 or more points on each axis")
    max_bytes = optional(message, "max_bytes")
    return ExportRequest(message.format, max_bytes, points, message.without_recurrent)


def encode_report(report: Report) -> pb.Report:
    return pb.Report(**{**vars(report), "activity": _ACTIVITIES.number(report.activity)})


def decode_report(message: pb.Report) -> Report:
    return Report(
        activity=_ACTIVITIES.word(message.activity) if message.activity else "waiting",
        reason=printable(message.reason),
        seconds={
            name: seconds
            for name, seconds in message.seconds.items()
            if name in get_args(Activity) and 0 <= seconds < math.inf
        },
        spooled=message.spooled,
        kept_aside=message.kept_aside,
        errors=tuple(map(printable, message.errors[:_ERRORS_IN_A_REPORT])),
    )


def encode_status(status: RunStatus) -> operator_pb2.GetStatusResponse:
    return operator_pb2.GetStatusResponse(**asdict(status))


def decode_status(message: operator_pb2.GetStatusResponse) -> RunStatus:
    def decode(kind: Any, source: Any) -> Any:
        def value(name: str) -> Any:
            may_be_unset = source.DESCRIPTOR.fields_by_name[name].has_presence
            found = optional(source, name) if may_be_unset else getattr(source, name)
            return printable(found) if isinstance(found, str) else found

        return kind(**{field.name: value(field.name) for field in fields(kind)})

    status: RunStatus = decode(RunStatus, message)
    status.bench_hours = {printable(name): hours for name, hours in message.bench_hours.items()}
    status.training_curve = [decode(CurvePoint, point) for point in message.training_curve]
    status.validation_curve = [decode(CurvePoint, point) for point in message.validation_curve]
    status.minions = [decode(MinionStatus, minion) for minion in message.minions]
    return status
