from lexci.wire.v1 import data_pb2 as _data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTIVITY_UNSPECIFIED: _ClassVar[Activity]
    ACTIVITY_RUNNING: _ClassVar[Activity]
    ACTIVITY_RESETTING: _ClassVar[Activity]
    ACTIVITY_WAITING: _ClassVar[Activity]
    ACTIVITY_FAULTED: _ClassVar[Activity]

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_STORED: _ClassVar[Verdict]
    VERDICT_REPEAT: _ClassVar[Verdict]
    VERDICT_REFUSED: _ClassVar[Verdict]
ACTIVITY_UNSPECIFIED: Activity
ACTIVITY_RUNNING: Activity
ACTIVITY_RESETTING: Activity
ACTIVITY_WAITING: Activity
ACTIVITY_FAULTED: Activity
VERDICT_UNSPECIFIED: Verdict
VERDICT_STORED: Verdict
VERDICT_REPEAT: Verdict
VERDICT_REFUSED: Verdict

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("protocol_version", "run_id", "simulator_id", "max_episode_steps")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SIMULATOR_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    run_id: str
    simulator_id: str
    max_episode_steps: int
    def __init__(self, protocol_version: _Optional[int] = ..., run_id: _Optional[str] = ..., simulator_id: _Optional[str] = ..., max_episode_steps: _Optional[int] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("low", "high")
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    low: float
    high: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ("format", "max_bytes", "points", "without_recurrent")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_RECURRENT_FIELD_NUMBER: _ClassVar[int]
    format: str
    max_bytes: int
    points: int
    without_recurrent: bool
    def __init__(self, format: _Optional[str] = ..., max_bytes: _Optional[int] = ..., points: _Optional[int] = ..., without_recurrent: _Optional[bool] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version", "name", "identity", "spec", "hardware", "own_config", "custom_steps", "max_episode_steps", "lists_parameters", "parameters", "export_request", "source", "copies", "process", "target_checksum", "baselines", "has_task", "task_checksum", "has_scope", "features")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Range
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Range, _Mapping]] = ...) -> None: ...
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    OWN_CONFIG_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_STEPS_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    LISTS_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    EXPORT_REQUEST_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    TARGET_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    BASELINES_FIELD_NUMBER: _ClassVar[int]
    HAS_TASK_FIELD_NUMBER: _ClassVar[int]
    TASK_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    HAS_SCOPE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    name: str
    identity: str
    spec: _data_pb2.Spec
    hardware: bool
    own_config: bool
    custom_steps: int
    max_episode_steps: int
    lists_parameters: bool
    parameters: _containers.MessageMap[str, Range]
    export_request: ExportRequest
    source: str
    copies: int
    process: str
    target_checksum: str
    baselines: _containers.RepeatedScalarFieldContainer[str]
    has_task: bool
    task_checksum: str
    has_scope: bool
    features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, protocol_version: _Optional[int] = ..., name: _Optional[str] = ..., identity: _Optional[str] = ..., spec: _Optional[_Union[_data_pb2.Spec, _Mapping]] = ..., hardware: _Optional[bool] = ..., own_config: _Optional[bool] = ..., custom_steps: _Optional[int] = ..., max_episode_steps: _Optional[int] = ..., lists_parameters: _Optional[bool] = ..., parameters: _Optional[_Mapping[str, Range]] = ..., export_request: _Optional[_Union[ExportRequest, _Mapping]] = ..., source: _Optional[str] = ..., copies: _Optional[int] = ..., process: _Optional[str] = ..., target_checksum: _Optional[str] = ..., baselines: _Optional[_Iterable[str]] = ..., has_task: _Optional[bool] = ..., task_checksum: _Optional[str] = ..., has_scope: _Optional[bool] = ..., features: _Optional[_Iterable[str]] = ...) -> None: ...

class Ready(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Release(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: _data_pb2.JobKey
    def __init__(self, key: _Optional[_Union[_data_pb2.JobKey, _Mapping]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("activity", "reason", "seconds", "spooled", "kept_aside", "errors", "latch")
    class SecondsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    SPOOLED_FIELD_NUMBER: _ClassVar[int]
    KEPT_ASIDE_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    LATCH_FIELD_NUMBER: _ClassVar[int]
    activity: Activity
    reason: str
    seconds: _containers.ScalarMap[str, float]
    spooled: int
    kept_aside: int
    errors: _containers.RepeatedScalarFieldContainer[str]
    latch: str
    def __init__(self, activity: _Optional[_Union[Activity, str]] = ..., reason: _Optional[str] = ..., seconds: _Optional[_Mapping[str, float]] = ..., spooled: _Optional[int] = ..., kept_aside: _Optional[int] = ..., errors: _Optional[_Iterable[str]] = ..., latch: _Optional[str] = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("hello", "ready", "release", "report")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    ready: Ready
    release: Release
    report: Report
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("protocol_version", "run_id", "timeout_seconds")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    run_id: str
    timeout_seconds: float
    def __init__(self, protocol_version: _Optional[int] = ..., run_id: _Optional[str] = ..., timeout_seconds: _Optional[float] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("job", "policy", "exported")
    JOB_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    EXPORTED_FIELD_NUMBER: _ClassVar[int]
    job: _data_pb2.Job
    policy: _data_pb2.Policy
    exported: bytes
    def __init__(self, job: _Optional[_Union[_data_pb2.Job, _Mapping]] = ..., policy: _Optional[_Union[_data_pb2.Policy, _Mapping]] = ..., exported: _Optional[bytes] = ...) -> None: ...

class Wave(_message.Message):
    __slots__ = ("assignments",)
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    assignments: _containers.RepeatedCompositeFieldContainer[Assignment]
    def __init__(self, assignments: _Optional[_Iterable[_Union[Assignment, _Mapping]]] = ...) -> None: ...

class Finish(_message.Message):
    __slots__ = ("reason", "resumable")
    REASON_FIELD_NUMBER: _ClassVar[int]
    RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    resumable: bool
    def __init__(self, reason: _Optional[str] = ..., resumable: _Optional[bool] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Watch(_message.Message):
    __slots__ = ("seconds",)
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    def __init__(self, seconds: _Optional[float] = ...) -> None: ...

class JoinResponse(_message.Message):
    __slots__ = ("welcome", "assignment", "finish", "heartbeat", "wave", "watch")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    WAVE_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    assignment: Assignment
    finish: Finish
    heartbeat: Heartbeat
    wave: Wave
    watch: Watch
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., assignment: _Optional[_Union[Assignment, _Mapping]] = ..., finish: _Optional[_Union[Finish, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., wave: _Optional[_Union[Wave, _Mapping]] = ..., watch: _Optional[_Union[Watch, _Mapping]] = ...) -> None: ...

class StoreRequest(_message.Message):
    __slots__ = ("run_id", "upload")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    upload: _data_pb2.Upload
    def __init__(self, run_id: _Optional[str] = ..., upload: _Optional[_Union[_data_pb2.Upload, _Mapping]] = ...) -> None: ...

class StoreResponse(_message.Message):
    __slots__ = ("verdict", "reason")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    reason: str
    def __init__(self, verdict: _Optional[_Union[Verdict, str]] = ..., reason: _Optional[str] = ...) -> None: ...

class ShowRequest(_message.Message):
    __slots__ = ("minion", "samples")
    MINION_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    minion: str
    samples: _containers.RepeatedCompositeFieldContainer[_data_pb2.Samples]
    def __init__(self, minion: _Optional[str] = ..., samples: _Optional[_Iterable[_Union[_data_pb2.Samples, _Mapping]]] = ...) -> None: ...

class ShowResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
