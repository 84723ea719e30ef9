from lexci.wire.v1 import data_pb2 as _data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verb(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERB_UNSPECIFIED: _ClassVar[Verb]
    VERB_PAUSE: _ClassVar[Verb]
    VERB_RESUME: _ClassVar[Verb]
    VERB_STOP: _ClassVar[Verb]

class ScopeState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCOPE_STATE_UNSPECIFIED: _ClassVar[ScopeState]
    SCOPE_STATE_LIVE: _ClassVar[ScopeState]
    SCOPE_STATE_UNSUPPORTED: _ClassVar[ScopeState]
    SCOPE_STATE_ABSENT: _ClassVar[ScopeState]
VERB_UNSPECIFIED: Verb
VERB_PAUSE: Verb
VERB_RESUME: Verb
VERB_STOP: Verb
SCOPE_STATE_UNSPECIFIED: ScopeState
SCOPE_STATE_LIVE: ScopeState
SCOPE_STATE_UNSUPPORTED: ScopeState
SCOPE_STATE_ABSENT: ScopeState

class GetStatusRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class MinionStatus(_message.Message):
    __slots__ = ("name", "hardware", "activity", "reason", "episodes", "steps", "last_return", "policy_version", "spooled", "kept_aside", "errors", "last_error", "missed_ticks", "lateness_p99", "source", "latch", "paused", "has_scope", "last_error_time")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    LAST_RETURN_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    SPOOLED_FIELD_NUMBER: _ClassVar[int]
    KEPT_ASIDE_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    MISSED_TICKS_FIELD_NUMBER: _ClassVar[int]
    LATENESS_P99_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    LATCH_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    HAS_SCOPE_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_TIME_FIELD_NUMBER: _ClassVar[int]
    name: str
    hardware: bool
    activity: str
    reason: str
    episodes: int
    steps: int
    last_return: float
    policy_version: int
    spooled: int
    kept_aside: int
    errors: int
    last_error: str
    missed_ticks: int
    lateness_p99: float
    source: str
    latch: str
    paused: bool
    has_scope: bool
    last_error_time: float
    def __init__(self, name: _Optional[str] = ..., hardware: _Optional[bool] = ..., activity: _Optional[str] = ..., reason: _Optional[str] = ..., episodes: _Optional[int] = ..., steps: _Optional[int] = ..., last_return: _Optional[float] = ..., policy_version: _Optional[int] = ..., spooled: _Optional[int] = ..., kept_aside: _Optional[int] = ..., errors: _Optional[int] = ..., last_error: _Optional[str] = ..., missed_ticks: _Optional[int] = ..., lateness_p99: _Optional[float] = ..., source: _Optional[str] = ..., latch: _Optional[str] = ..., paused: _Optional[bool] = ..., has_scope: _Optional[bool] = ..., last_error_time: _Optional[float] = ...) -> None: ...

class PolicyStatus(_message.Message):
    __slots__ = ("name", "agents", "algorithm", "updates", "training_return", "validation_return", "best_validation_return")
    NAME_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    TRAINING_RETURN_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_RETURN_FIELD_NUMBER: _ClassVar[int]
    BEST_VALIDATION_RETURN_FIELD_NUMBER: _ClassVar[int]
    name: str
    agents: _containers.RepeatedScalarFieldContainer[str]
    algorithm: str
    updates: int
    training_return: float
    validation_return: float
    best_validation_return: float
    def __init__(self, name: _Optional[str] = ..., agents: _Optional[_Iterable[str]] = ..., algorithm: _Optional[str] = ..., updates: _Optional[int] = ..., training_return: _Optional[float] = ..., validation_return: _Optional[float] = ..., best_validation_return: _Optional[float] = ...) -> None: ...

class CurvePoint(_message.Message):
    __slots__ = ("steps", "value")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    steps: int
    value: float
    def __init__(self, steps: _Optional[int] = ..., value: _Optional[float] = ...) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("run_dir", "address", "status", "doing", "steps", "episodes", "cycles", "updates", "wall_seconds", "fraction_done", "seconds_left", "best_validation_return", "validation_success_rate", "bench_hours", "training_curve", "validation_curve", "minions", "gate", "model_error", "objection", "baseline_return", "run_id", "policies")
    class BenchHoursEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RUN_DIR_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DOING_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    CYCLES_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    WALL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FRACTION_DONE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    BEST_VALIDATION_RETURN_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_SUCCESS_RATE_FIELD_NUMBER: _ClassVar[int]
    BENCH_HOURS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_CURVE_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_CURVE_FIELD_NUMBER: _ClassVar[int]
    MINIONS_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    MODEL_ERROR_FIELD_NUMBER: _ClassVar[int]
    OBJECTION_FIELD_NUMBER: _ClassVar[int]
    BASELINE_RETURN_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    run_dir: str
    address: str
    status: str
    doing: str
    steps: int
    episodes: int
    cycles: int
    updates: int
    wall_seconds: float
    fraction_done: float
    seconds_left: float
    best_validation_return: float
    validation_success_rate: float
    bench_hours: _containers.ScalarMap[str, float]
    training_curve: _containers.RepeatedCompositeFieldContainer[CurvePoint]
    validation_curve: _containers.RepeatedCompositeFieldContainer[CurvePoint]
    minions: _containers.RepeatedCompositeFieldContainer[MinionStatus]
    gate: str
    model_error: float
    objection: str
    baseline_return: float
    run_id: str
    policies: _containers.RepeatedCompositeFieldContainer[PolicyStatus]
    def __init__(self, run_dir: _Optional[str] = ..., address: _Optional[str] = ..., status: _Optional[str] = ..., doing: _Optional[str] = ..., steps: _Optional[int] = ..., episodes: _Optional[int] = ..., cycles: _Optional[int] = ..., updates: _Optional[int] = ..., wall_seconds: _Optional[float] = ..., fraction_done: _Optional[float] = ..., seconds_left: _Optional[float] = ..., best_validation_return: _Optional[float] = ..., validation_success_rate: _Optional[float] = ..., bench_hours: _Optional[_Mapping[str, float]] = ..., training_curve: _Optional[_Iterable[_Union[CurvePoint, _Mapping]]] = ..., validation_curve: _Optional[_Iterable[_Union[CurvePoint, _Mapping]]] = ..., minions: _Optional[_Iterable[_Union[MinionStatus, _Mapping]]] = ..., gate: _Optional[str] = ..., model_error: _Optional[float] = ..., objection: _Optional[str] = ..., baseline_return: _Optional[float] = ..., run_id: _Optional[str] = ..., policies: _Optional[_Iterable[_Union[PolicyStatus, _Mapping]]] = ...) -> None: ...

class CommandRequest(_message.Message):
    __slots__ = ("verb", "minion", "run_id")
    VERB_FIELD_NUMBER: _ClassVar[int]
    MINION_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    verb: Verb
    minion: str
    run_id: str
    def __init__(self, verb: _Optional[_Union[Verb, str]] = ..., minion: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class CommandResponse(_message.Message):
    __slots__ = ("warning",)
    WARNING_FIELD_NUMBER: _ClassVar[int]
    warning: str
    def __init__(self, warning: _Optional[str] = ...) -> None: ...

class SetAsideRequest(_message.Message):
    __slots__ = ("episode_ids", "reason", "run_id")
    EPISODE_IDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    episode_ids: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    run_id: str
    def __init__(self, episode_ids: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class SetAsideResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReadScopeRequest(_message.Message):
    __slots__ = ("minion", "cursor", "run_id")
    MINION_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    minion: str
    cursor: str
    run_id: str
    def __init__(self, minion: _Optional[str] = ..., cursor: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class ReadScopeResponse(_message.Message):
    __slots__ = ("state", "cursor", "samples")
    STATE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    state: ScopeState
    cursor: str
    samples: _containers.RepeatedCompositeFieldContainer[_data_pb2.Samples]
    def __init__(self, state: _Optional[_Union[ScopeState, str]] = ..., cursor: _Optional[str] = ..., samples: _Optional[_Iterable[_Union[_data_pb2.Samples, _Mapping]]] = ...) -> None: ...

class ListFilesRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class FileEntry(_message.Message):
    __slots__ = ("name", "size", "modified")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_FIELD_NUMBER: _ClassVar[int]
    name: str
    size: int
    modified: int
    def __init__(self, name: _Optional[str] = ..., size: _Optional[int] = ..., modified: _Optional[int] = ...) -> None: ...

class ListFilesResponse(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[FileEntry]
    def __init__(self, files: _Optional[_Iterable[_Union[FileEntry, _Mapping]]] = ...) -> None: ...

class ReadFileRequest(_message.Message):
    __slots__ = ("name", "offset", "length", "run_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    offset: int
    length: int
    run_id: str
    def __init__(self, name: _Optional[str] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ..., run_id: _Optional[str] = ...) -> None: ...

class ReadFileResponse(_message.Message):
    __slots__ = ("file", "data")
    FILE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    file: FileEntry
    data: bytes
    def __init__(self, file: _Optional[_Union[FileEntry, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...
