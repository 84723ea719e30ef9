from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]

class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    KIND_UNSPECIFIED: _ClassVar[Kind]
    KIND_TRAINING: _ClassVar[Kind]
    KIND_VALIDATION: _ClassVar[Kind]

class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAUSE_UNSPECIFIED: _ClassVar[Cause]
    CAUSE_TRIP: _ClassVar[Cause]
    CAUSE_STOP: _ClassVar[Cause]
    CAUSE_FAULT: _ClassVar[Cause]
    CAUSE_OVERRUN: _ClassVar[Cause]

class Activation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTIVATION_UNSPECIFIED: _ClassVar[Activation]
    ACTIVATION_LINEAR: _ClassVar[Activation]
    ACTIVATION_RELU: _ClassVar[Activation]
    ACTIVATION_TANH: _ClassVar[Activation]

class Noise(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NOISE_UNSPECIFIED: _ClassVar[Noise]
    NOISE_GAUSSIAN: _ClassVar[Noise]
    NOISE_ORNSTEIN_UHLENBECK: _ClassVar[Noise]
    NOISE_POLICY: _ClassVar[Noise]
    NOISE_PARAMETER: _ClassVar[Noise]
    NOISE_HELD: _ClassVar[Noise]

class BaselineKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BASELINE_KIND_UNSPECIFIED: _ClassVar[BaselineKind]
    BASELINE_KIND_POLICY: _ClassVar[BaselineKind]
    BASELINE_KIND_CONTROLLER: _ClassVar[BaselineKind]
    BASELINE_KIND_PID: _ClassVar[BaselineKind]

class Strategy(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STRATEGY_UNSPECIFIED: _ClassVar[Strategy]
    STRATEGY_FINAL: _ClassVar[Strategy]
    STRATEGY_FUTURE: _ClassVar[Strategy]
    STRATEGY_EPISODE: _ClassVar[Strategy]
    STRATEGY_RANDOM: _ClassVar[Strategy]

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    ROLE_OBSERVATION: _ClassVar[Role]
    ROLE_REFERENCE: _ClassVar[Role]
    ROLE_ACTION: _ClassVar[Role]
    ROLE_PROPOSED: _ClassVar[Role]
    ROLE_REWARD: _ClassVar[Role]
    ROLE_INFO: _ClassVar[Role]
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_FLOAT64: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_UINT64: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_BOOL: DataType
KIND_UNSPECIFIED: Kind
KIND_TRAINING: Kind
KIND_VALIDATION: Kind
CAUSE_UNSPECIFIED: Cause
CAUSE_TRIP: Cause
CAUSE_STOP: Cause
CAUSE_FAULT: Cause
CAUSE_OVERRUN: Cause
ACTIVATION_UNSPECIFIED: Activation
ACTIVATION_LINEAR: Activation
ACTIVATION_RELU: Activation
ACTIVATION_TANH: Activation
NOISE_UNSPECIFIED: Noise
NOISE_GAUSSIAN: Noise
NOISE_ORNSTEIN_UHLENBECK: Noise
NOISE_POLICY: Noise
NOISE_PARAMETER: Noise
NOISE_HELD: Noise
BASELINE_KIND_UNSPECIFIED: BaselineKind
BASELINE_KIND_POLICY: BaselineKind
BASELINE_KIND_CONTROLLER: BaselineKind
BASELINE_KIND_PID: BaselineKind
STRATEGY_UNSPECIFIED: Strategy
STRATEGY_FINAL: Strategy
STRATEGY_FUTURE: Strategy
STRATEGY_EPISODE: Strategy
STRATEGY_RANDOM: Strategy
ROLE_UNSPECIFIED: Role
ROLE_OBSERVATION: Role
ROLE_REFERENCE: Role
ROLE_ACTION: Role
ROLE_PROPOSED: Role
ROLE_REWARD: Role
ROLE_INFO: Role

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Signal(_message.Message):
    __slots__ = ("name", "dtype", "low", "high", "labels", "units")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: DataType
    low: Tensor
    high: Tensor
    labels: _containers.RepeatedScalarFieldContainer[str]
    units: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[DataType, str]] = ..., low: _Optional[_Union[Tensor, _Mapping]] = ..., high: _Optional[_Union[Tensor, _Mapping]] = ..., labels: _Optional[_Iterable[str]] = ..., units: _Optional[_Iterable[str]] = ...) -> None: ...

class Track(_message.Message):
    __slots__ = ("signal", "reference", "tolerance")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    signal: int
    reference: int
    tolerance: float
    def __init__(self, signal: _Optional[int] = ..., reference: _Optional[int] = ..., tolerance: _Optional[float] = ...) -> None: ...

class Bound(_message.Message):
    __slots__ = ("signal", "low", "high")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    signal: int
    low: float
    high: float
    def __init__(self, signal: _Optional[int] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Loop(_message.Message):
    __slots__ = ("history", "delay", "max_change", "rest_action", "max_correction", "action_history", "tracks", "keep")
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    MAX_CHANGE_FIELD_NUMBER: _ClassVar[int]
    REST_ACTION_FIELD_NUMBER: _ClassVar[int]
    MAX_CORRECTION_FIELD_NUMBER: _ClassVar[int]
    ACTION_HISTORY_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    history: int
    delay: int
    max_change: _containers.RepeatedScalarFieldContainer[float]
    rest_action: _containers.RepeatedScalarFieldContainer[float]
    max_correction: _containers.RepeatedScalarFieldContainer[float]
    action_history: int
    tracks: _containers.RepeatedCompositeFieldContainer[Track]
    keep: _containers.RepeatedCompositeFieldContainer[Bound]
    def __init__(self, history: _Optional[int] = ..., delay: _Optional[int] = ..., max_change: _Optional[_Iterable[float]] = ..., rest_action: _Optional[_Iterable[float]] = ..., max_correction: _Optional[_Iterable[float]] = ..., action_history: _Optional[int] = ..., tracks: _Optional[_Iterable[_Union[Track, _Mapping]]] = ..., keep: _Optional[_Iterable[_Union[Bound, _Mapping]]] = ...) -> None: ...

class ActionPart(_message.Message):
    __slots__ = ("name", "dtype", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Agent(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: Spec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[Spec, _Mapping]] = ...) -> None: ...

class Spec(_message.Message):
    __slots__ = ("observations", "action", "keyed", "period", "loop", "action_parts", "agents")
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    KEYED_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    LOOP_FIELD_NUMBER: _ClassVar[int]
    ACTION_PARTS_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    observations: _containers.RepeatedCompositeFieldContainer[Signal]
    action: Signal
    keyed: bool
    period: float
    loop: Loop
    action_parts: _containers.RepeatedCompositeFieldContainer[ActionPart]
    agents: _containers.RepeatedCompositeFieldContainer[Agent]
    def __init__(self, observations: _Optional[_Iterable[_Union[Signal, _Mapping]]] = ..., action: _Optional[_Union[Signal, _Mapping]] = ..., keyed: _Optional[bool] = ..., period: _Optional[float] = ..., loop: _Optional[_Union[Loop, _Mapping]] = ..., action_parts: _Optional[_Iterable[_Union[ActionPart, _Mapping]]] = ..., agents: _Optional[_Iterable[_Union[Agent, _Mapping]]] = ...) -> None: ...

class Episode(_message.Message):
    __slots__ = ("id", "minion", "kind", "policy_version", "first_step", "observations", "actions", "rewards", "terminated", "truncated", "cause", "detail", "penalty", "missed_ticks", "proposed_actions", "base_actions", "interventions", "log_likelihoods", "timestamps", "lateness", "context", "aux", "set_aside", "draws", "members", "source", "earlier_frames")
    class ObservationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class AuxEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class EarlierFramesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    MINION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    FIRST_STEP_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    TERMINATED_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    MISSED_TICKS_FIELD_NUMBER: _ClassVar[int]
    PROPOSED_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    BASE_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    INTERVENTIONS_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOODS_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMPS_FIELD_NUMBER: _ClassVar[int]
    LATENESS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    AUX_FIELD_NUMBER: _ClassVar[int]
    SET_ASIDE_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FRAMES_FIELD_NUMBER: _ClassVar[int]
    id: str
    minion: str
    kind: Kind
    policy_version: int
    first_step: int
    observations: _containers.MessageMap[str, Tensor]
    actions: Tensor
    rewards: Tensor
    terminated: bool
    truncated: bool
    cause: Cause
    detail: str
    penalty: float
    missed_ticks: int
    proposed_actions: Tensor
    base_actions: Tensor
    interventions: Tensor
    log_likelihoods: Tensor
    timestamps: Tensor
    lateness: Tensor
    context: Tensor
    aux: _containers.MessageMap[str, Tensor]
    set_aside: str
    draws: Tensor
    members: Tensor
    source: str
    earlier_frames: _containers.MessageMap[str, Tensor]
    def __init__(self, id: _Optional[str] = ..., minion: _Optional[str] = ..., kind: _Optional[_Union[Kind, str]] = ..., policy_version: _Optional[int] = ..., first_step: _Optional[int] = ..., observations: _Optional[_Mapping[str, Tensor]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ..., rewards: _Optional[_Union[Tensor, _Mapping]] = ..., terminated: _Optional[bool] = ..., truncated: _Optional[bool] = ..., cause: _Optional[_Union[Cause, str]] = ..., detail: _Optional[str] = ..., penalty: _Optional[float] = ..., missed_ticks: _Optional[int] = ..., proposed_actions: _Optional[_Union[Tensor, _Mapping]] = ..., base_actions: _Optional[_Union[Tensor, _Mapping]] = ..., interventions: _Optional[_Union[Tensor, _Mapping]] = ..., log_likelihoods: _Optional[_Union[Tensor, _Mapping]] = ..., timestamps: _Optional[_Union[Tensor, _Mapping]] = ..., lateness: _Optional[_Union[Tensor, _Mapping]] = ..., context: _Optional[_Union[Tensor, _Mapping]] = ..., aux: _Optional[_Mapping[str, Tensor]] = ..., set_aside: _Optional[str] = ..., draws: _Optional[_Union[Tensor, _Mapping]] = ..., members: _Optional[_Union[Tensor, _Mapping]] = ..., source: _Optional[str] = ..., earlier_frames: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("observations", "actions", "rewards", "next_observations", "discounts", "weights", "priorities", "steps", "relabelled", "extras", "observation_rows", "next_observation_rows", "extra_rows")
    class ObservationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class NextObservationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class ExtrasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class ObservationRowsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class NextObservationRowsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class ExtraRowsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    DISCOUNTS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    PRIORITIES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    RELABELLED_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_ROWS_FIELD_NUMBER: _ClassVar[int]
    NEXT_OBSERVATION_ROWS_FIELD_NUMBER: _ClassVar[int]
    EXTRA_ROWS_FIELD_NUMBER: _ClassVar[int]
    observations: _containers.MessageMap[str, Tensor]
    actions: Tensor
    rewards: Tensor
    next_observations: _containers.MessageMap[str, Tensor]
    discounts: Tensor
    weights: Tensor
    priorities: Tensor
    steps: Tensor
    relabelled: Tensor
    extras: _containers.MessageMap[str, Tensor]
    observation_rows: _containers.MessageMap[str, Tensor]
    next_observation_rows: _containers.MessageMap[str, Tensor]
    extra_rows: _containers.MessageMap[str, Tensor]
    def __init__(self, observations: _Optional[_Mapping[str, Tensor]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ..., rewards: _Optional[_Union[Tensor, _Mapping]] = ..., next_observations: _Optional[_Mapping[str, Tensor]] = ..., discounts: _Optional[_Union[Tensor, _Mapping]] = ..., weights: _Optional[_Union[Tensor, _Mapping]] = ..., priorities: _Optional[_Union[Tensor, _Mapping]] = ..., steps: _Optional[_Union[Tensor, _Mapping]] = ..., relabelled: _Optional[_Union[Tensor, _Mapping]] = ..., extras: _Optional[_Mapping[str, Tensor]] = ..., observation_rows: _Optional[_Mapping[str, Tensor]] = ..., next_observation_rows: _Optional[_Mapping[str, Tensor]] = ..., extra_rows: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class Dense(_message.Message):
    __slots__ = ("weight", "bias", "activation")
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    weight: Tensor
    bias: Tensor
    activation: Activation
    def __init__(self, weight: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., activation: _Optional[_Union[Activation, str]] = ...) -> None: ...

class Gru(_message.Message):
    __slots__ = ("weight", "bias", "hidden_weight", "hidden_bias")
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_BIAS_FIELD_NUMBER: _ClassVar[int]
    weight: Tensor
    bias: Tensor
    hidden_weight: Tensor
    hidden_bias: Tensor
    def __init__(self, weight: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., hidden_weight: _Optional[_Union[Tensor, _Mapping]] = ..., hidden_bias: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Conv(_message.Message):
    __slots__ = ("weight", "bias", "activation", "stride", "padding")
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    weight: Tensor
    bias: Tensor
    activation: Activation
    stride: int
    padding: int
    def __init__(self, weight: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., activation: _Optional[_Union[Activation, str]] = ..., stride: _Optional[int] = ..., padding: _Optional[int] = ...) -> None: ...

class Layer(_message.Message):
    __slots__ = ("dense", "gru", "conv")
    DENSE_FIELD_NUMBER: _ClassVar[int]
    GRU_FIELD_NUMBER: _ClassVar[int]
    CONV_FIELD_NUMBER: _ClassVar[int]
    dense: Dense
    gru: Gru
    conv: Conv
    def __init__(self, dense: _Optional[_Union[Dense, _Mapping]] = ..., gru: _Optional[_Union[Gru, _Mapping]] = ..., conv: _Optional[_Union[Conv, _Mapping]] = ...) -> None: ...

class Encoder(_message.Message):
    __slots__ = ("signal", "layers", "scale", "channels_first")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIRST_FIELD_NUMBER: _ClassVar[int]
    signal: str
    layers: _containers.RepeatedCompositeFieldContainer[Layer]
    scale: float
    channels_first: bool
    def __init__(self, signal: _Optional[str] = ..., layers: _Optional[_Iterable[_Union[Layer, _Mapping]]] = ..., scale: _Optional[float] = ..., channels_first: _Optional[bool] = ...) -> None: ...

class ValueNetwork(_message.Message):
    __slots__ = ("layers", "encoders")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    ENCODERS_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Layer]
    encoders: _containers.RepeatedCompositeFieldContainer[Encoder]
    def __init__(self, layers: _Optional[_Iterable[_Union[Layer, _Mapping]]] = ..., encoders: _Optional[_Iterable[_Union[Encoder, _Mapping]]] = ...) -> None: ...

class Policy(_message.Message):
    __slots__ = ("version", "input_mean", "input_scale", "input_clip", "trunk", "heads", "encoders", "sees_action", "value_network", "members")
    class HeadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Layer
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Layer, _Mapping]] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INPUT_MEAN_FIELD_NUMBER: _ClassVar[int]
    INPUT_SCALE_FIELD_NUMBER: _ClassVar[int]
    INPUT_CLIP_FIELD_NUMBER: _ClassVar[int]
    TRUNK_FIELD_NUMBER: _ClassVar[int]
    HEADS_FIELD_NUMBER: _ClassVar[int]
    ENCODERS_FIELD_NUMBER: _ClassVar[int]
    SEES_ACTION_FIELD_NUMBER: _ClassVar[int]
    VALUE_NETWORK_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    version: int
    input_mean: Tensor
    input_scale: Tensor
    input_clip: float
    trunk: _containers.RepeatedCompositeFieldContainer[Layer]
    heads: _containers.MessageMap[str, Layer]
    encoders: _containers.RepeatedCompositeFieldContainer[Encoder]
    sees_action: bool
    value_network: ValueNetwork
    members: _containers.RepeatedCompositeFieldContainer[TeamMember]
    def __init__(self, version: _Optional[int] = ..., input_mean: _Optional[_Union[Tensor, _Mapping]] = ..., input_scale: _Optional[_Union[Tensor, _Mapping]] = ..., input_clip: _Optional[float] = ..., trunk: _Optional[_Iterable[_Union[Layer, _Mapping]]] = ..., heads: _Optional[_Mapping[str, Layer]] = ..., encoders: _Optional[_Iterable[_Union[Encoder, _Mapping]]] = ..., sees_action: _Optional[bool] = ..., value_network: _Optional[_Union[ValueNetwork, _Mapping]] = ..., members: _Optional[_Iterable[_Union[TeamMember, _Mapping]]] = ...) -> None: ...

class TeamMember(_message.Message):
    __slots__ = ("name", "agents", "policy")
    NAME_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    name: str
    agents: _containers.RepeatedScalarFieldContainer[str]
    policy: Policy
    def __init__(self, name: _Optional[str] = ..., agents: _Optional[_Iterable[str]] = ..., policy: _Optional[_Union[Policy, _Mapping]] = ...) -> None: ...

class JobKey(_message.Message):
    __slots__ = ("kind", "cycle", "slot")
    KIND_FIELD_NUMBER: _ClassVar[int]
    CYCLE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    kind: Kind
    cycle: int
    slot: int
    def __init__(self, kind: _Optional[_Union[Kind, str]] = ..., cycle: _Optional[int] = ..., slot: _Optional[int] = ...) -> None: ...

class Exploration(_message.Message):
    __slots__ = ("kind", "sigma", "theta", "random_steps", "weight_sigma", "first_sigma", "ramp_steps", "correlation", "min_sigma")
    KIND_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    RANDOM_STEPS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_SIGMA_FIELD_NUMBER: _ClassVar[int]
    FIRST_SIGMA_FIELD_NUMBER: _ClassVar[int]
    RAMP_STEPS_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_FIELD_NUMBER: _ClassVar[int]
    MIN_SIGMA_FIELD_NUMBER: _ClassVar[int]
    kind: Noise
    sigma: float
    theta: float
    random_steps: int
    weight_sigma: float
    first_sigma: float
    ramp_steps: int
    correlation: float
    min_sigma: float
    def __init__(self, kind: _Optional[_Union[Noise, str]] = ..., sigma: _Optional[float] = ..., theta: _Optional[float] = ..., random_steps: _Optional[int] = ..., weight_sigma: _Optional[float] = ..., first_sigma: _Optional[float] = ..., ramp_steps: _Optional[int] = ..., correlation: _Optional[float] = ..., min_sigma: _Optional[float] = ...) -> None: ...

class PidLoop(_message.Message):
    __slots__ = ("track", "action", "kp", "ki", "kd", "setpoint_weight")
    TRACK_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    KP_FIELD_NUMBER: _ClassVar[int]
    KI_FIELD_NUMBER: _ClassVar[int]
    KD_FIELD_NUMBER: _ClassVar[int]
    SETPOINT_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    track: int
    action: int
    kp: float
    ki: float
    kd: float
    setpoint_weight: float
    def __init__(self, track: _Optional[int] = ..., action: _Optional[int] = ..., kp: _Optional[float] = ..., ki: _Optional[float] = ..., kd: _Optional[float] = ..., setpoint_weight: _Optional[float] = ...) -> None: ...

class Baseline(_message.Message):
    __slots__ = ("kind", "loops")
    KIND_FIELD_NUMBER: _ClassVar[int]
    LOOPS_FIELD_NUMBER: _ClassVar[int]
    kind: BaselineKind
    loops: _containers.RepeatedCompositeFieldContainer[PidLoop]
    def __init__(self, kind: _Optional[_Union[BaselineKind, str]] = ..., loops: _Optional[_Iterable[_Union[PidLoop, _Mapping]]] = ...) -> None: ...

class Relabelling(_message.Message):
    __slots__ = ("strategy", "copies", "goal_pool", "one_goal")
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    GOAL_POOL_FIELD_NUMBER: _ClassVar[int]
    ONE_GOAL_FIELD_NUMBER: _ClassVar[int]
    strategy: Strategy
    copies: int
    goal_pool: Tensor
    one_goal: bool
    def __init__(self, strategy: _Optional[_Union[Strategy, str]] = ..., copies: _Optional[int] = ..., goal_pool: _Optional[_Union[Tensor, _Mapping]] = ..., one_goal: _Optional[bool] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("flag", "integer", "number", "text", "numbers")
    class Numbers(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    flag: bool
    integer: int
    number: float
    text: str
    numbers: Parameter.Numbers
    def __init__(self, flag: _Optional[bool] = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., text: _Optional[str] = ..., numbers: _Optional[_Union[Parameter.Numbers, _Mapping]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("key", "seed", "policy_version", "max_steps", "max_episode_steps", "fragment_steps", "exploration", "parameters", "gamma", "n_step", "relabelling", "worst_reward", "member", "baseline", "frames_once", "agents")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Parameter
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Parameter, _Mapping]] = ...) -> None: ...
    class AgentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Job
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...
    KEY_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    FRAGMENT_STEPS_FIELD_NUMBER: _ClassVar[int]
    EXPLORATION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    N_STEP_FIELD_NUMBER: _ClassVar[int]
    RELABELLING_FIELD_NUMBER: _ClassVar[int]
    WORST_REWARD_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_ONCE_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    key: JobKey
    seed: int
    policy_version: int
    max_steps: int
    max_episode_steps: int
    fragment_steps: int
    exploration: Exploration
    parameters: _containers.MessageMap[str, Parameter]
    gamma: float
    n_step: int
    relabelling: Relabelling
    worst_reward: float
    member: int
    baseline: Baseline
    frames_once: bool
    agents: _containers.MessageMap[str, Job]
    def __init__(self, key: _Optional[_Union[JobKey, _Mapping]] = ..., seed: _Optional[int] = ..., policy_version: _Optional[int] = ..., max_steps: _Optional[int] = ..., max_episode_steps: _Optional[int] = ..., fragment_steps: _Optional[int] = ..., exploration: _Optional[_Union[Exploration, _Mapping]] = ..., parameters: _Optional[_Mapping[str, Parameter]] = ..., gamma: _Optional[float] = ..., n_step: _Optional[int] = ..., relabelling: _Optional[_Union[Relabelling, _Mapping]] = ..., worst_reward: _Optional[float] = ..., member: _Optional[int] = ..., baseline: _Optional[_Union[Baseline, _Mapping]] = ..., frames_once: _Optional[bool] = ..., agents: _Optional[_Mapping[str, Job]] = ...) -> None: ...

class AgentResult(_message.Message):
    __slots__ = ("penalty", "noise_distance", "batch")
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    NOISE_DISTANCE_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    penalty: float
    noise_distance: float
    batch: Batch
    def __init__(self, penalty: _Optional[float] = ..., noise_distance: _Optional[float] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("episode", "job", "completes_job", "hardware", "batch", "noise_distance", "agents")
    class AgentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AgentResult
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AgentResult, _Mapping]] = ...) -> None: ...
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    COMPLETES_JOB_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    NOISE_DISTANCE_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    episode: Episode
    job: Job
    completes_job: bool
    hardware: bool
    batch: Batch
    noise_distance: float
    agents: _containers.MessageMap[str, AgentResult]
    def __init__(self, episode: _Optional[_Union[Episode, _Mapping]] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., completes_job: _Optional[bool] = ..., hardware: _Optional[bool] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., noise_distance: _Optional[float] = ..., agents: _Optional[_Mapping[str, AgentResult]] = ...) -> None: ...

class Channel(_message.Message):
    __slots__ = ("name", "role", "unit", "low", "high", "tolerance")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    role: Role
    unit: str
    low: float
    high: float
    tolerance: float
    def __init__(self, name: _Optional[str] = ..., role: _Optional[_Union[Role, str]] = ..., unit: _Optional[str] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., tolerance: _Optional[float] = ...) -> None: ...

class Samples(_message.Message):
    __slots__ = ("episode_id", "kind", "policy_version", "period", "channels", "steps", "times", "values", "interventions", "after_gap", "ended", "cause", "detail")
    EPISODE_ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    INTERVENTIONS_FIELD_NUMBER: _ClassVar[int]
    AFTER_GAP_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    episode_id: str
    kind: Kind
    policy_version: int
    period: float
    channels: _containers.RepeatedCompositeFieldContainer[Channel]
    steps: Tensor
    times: Tensor
    values: Tensor
    interventions: Tensor
    after_gap: bool
    ended: bool
    cause: Cause
    detail: str
    def __init__(self, episode_id: _Optional[str] = ..., kind: _Optional[_Union[Kind, str]] = ..., policy_version: _Optional[int] = ..., period: _Optional[float] = ..., channels: _Optional[_Iterable[_Union[Channel, _Mapping]]] = ..., steps: _Optional[_Union[Tensor, _Mapping]] = ..., times: _Optional[_Union[Tensor, _Mapping]] = ..., values: _Optional[_Union[Tensor, _Mapping]] = ..., interventions: _Optional[_Union[Tensor, _Mapping]] = ..., after_gap: _Optional[bool] = ..., ended: _Optional[bool] = ..., cause: _Optional[_Union[Cause, str]] = ..., detail: _Optional[str] = ...) -> None: ...
