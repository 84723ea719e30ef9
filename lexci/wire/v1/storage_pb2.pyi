from lexci.wire.v1 import data_pb2 as _data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SetAside(_message.Message):
    __slots__ = ("episode_ids", "reason")
    EPISODE_IDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    episode_ids: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    def __init__(self, episode_ids: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ...) -> None: ...

class EpisodeRecord(_message.Message):
    __slots__ = ("spec", "upload", "set_aside", "padding", "revision", "first_policy_version", "task_checksum")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    SET_ASIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    FIRST_POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    spec: _data_pb2.Spec
    upload: _data_pb2.Upload
    set_aside: SetAside
    padding: bytes
    revision: int
    first_policy_version: int
    task_checksum: str
    def __init__(self, spec: _Optional[_Union[_data_pb2.Spec, _Mapping]] = ..., upload: _Optional[_Union[_data_pb2.Upload, _Mapping]] = ..., set_aside: _Optional[_Union[SetAside, _Mapping]] = ..., padding: _Optional[bytes] = ..., revision: _Optional[int] = ..., first_policy_version: _Optional[int] = ..., task_checksum: _Optional[str] = ...) -> None: ...

class PolicyRecord(_message.Message):
    __slots__ = ("spec", "policy")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    spec: _data_pb2.Spec
    policy: _data_pb2.Policy
    def __init__(self, spec: _Optional[_Union[_data_pb2.Spec, _Mapping]] = ..., policy: _Optional[_Union[_data_pb2.Policy, _Mapping]] = ...) -> None: ...

class ModelRecord(_message.Message):
    __slots__ = ("arrays",)
    class ArraysEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _data_pb2.Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_data_pb2.Tensor, _Mapping]] = ...) -> None: ...
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    arrays: _containers.MessageMap[str, _data_pb2.Tensor]
    def __init__(self, arrays: _Optional[_Mapping[str, _data_pb2.Tensor]] = ...) -> None: ...
