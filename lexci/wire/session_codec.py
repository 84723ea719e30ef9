"""Handshakes, reports and status, to and from protobuf."""

import math
from dataclasses import asdict, fields
from typing import Any, TypeVar, get_args

from lexci.core import limits
from lexci.core.errors import DataError
from lexci.core.job import Activity, ExportRequest, Hello, Report
from lexci.core.status import CurvePoint, MinionStatus, PolicyStatus, RunStatus
from lexci.core.text import printable
from lexci.wire.codec import decode_spec, encode_spec
from lexci.wire.records import from_message, to_message
from lexci.wire.tensors import names_of, optional
from lexci.wire.v1 import minion_pb2 as pb
from lexci.wire.v1 import operator_pb2

PROTOCOL_VERSION = 2  # the newest; a Hello states the oldest that has all it needs

VERBS = names_of(operator_pb2.Verb.DESCRIPTOR)
_ACTIVITIES = names_of(pb.Activity.DESCRIPTOR)
_ERRORS_IN_A_REPORT = 20
_Status = TypeVar("_Status", RunStatus, MinionStatus, PolicyStatus)


def check_name(name: str, noun: str = "name") -> None:
    if not 0 < len(name) <= limits.NAME_CHARACTERS or not name.isprintable():
        raise DataError(
            f"a minion's {noun} needs 1 to {limits.NAME_CHARACTERS} printable characters, "
            f"which {printable(name, 80)!r} is not"
        )


def version_of(hello: Hello) -> int:
    return 2 if hello.has_task else hello.spec.format_version


def encode_hello(hello: Hello) -> pb.Hello:
    return to_message(
        pb.Hello,
        hello,
        protocol_version=version_of(hello),
        spec=encode_spec(hello.spec),
        lists_parameters=hello.parameters is not None,
        parameters={n: pb.Range(low=r[0], high=r[1]) for n, r in (hello.parameters or {}).items()},
        export_request=hello.export and to_message(pb.ExportRequest, hello.export),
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
    return from_message(
        Hello,
        message,
        spec=decode_spec(message.spec),
        parameters=ranges if message.lists_parameters else None,
        export=_export(message.export_request) if message.HasField("export_request") else None,
        copies=message.copies or 1,
        target_checksum=printable(message.target_checksum, limits.NAME_CHARACTERS),
    )


def _export(message: pb.ExportRequest) -> ExportRequest:
    if optional(message, "points") in (0, 1):
        raise DataError("a table needs 2 or more points on each axis")
    return from_message(ExportRequest, message)


def encode_report(report: Report) -> pb.Report:
    return to_message(pb.Report, report)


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
        latch=printable(message.latch),
    )


def encode_status(status: RunStatus) -> operator_pb2.GetStatusResponse:
    return operator_pb2.GetStatusResponse(**asdict(status))


def decode_status(message: operator_pb2.GetStatusResponse) -> RunStatus:
    return _printable(
        RunStatus,
        message,
        bench_hours={printable(name): hours for name, hours in message.bench_hours.items()},
        training_curve=[from_message(CurvePoint, point) for point in message.training_curve],
        validation_curve=[from_message(CurvePoint, point) for point in message.validation_curve],
        minions=[_printable(MinionStatus, minion) for minion in message.minions],
        policies=[
            _printable(PolicyStatus, each, agents=list(map(printable, each.agents)))
            for each in message.policies
        ],
    )


def _printable(kind: type[_Status], message: Any, **given: Any) -> _Status:
    texts = {f.name: printable(getattr(message, f.name)) for f in fields(kind) if f.type is str}
    return from_message(kind, message, **texts, **given)
