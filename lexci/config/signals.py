"""The sections of plants whose signals go by name."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from lexci.config.plants import PlantSection
from lexci.config.section import (
    Conflict,
    Encoding,
    FilePath,
    Range,
    Reference,
    Seconds,
    Section,
    Storable,
    Whole,
    is_number,
)
from lexci.core.limits import ACTION_VALUES
from lexci.core.text import suggestion


def is_span(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2 and all(map(is_number, value))
    return is_pair and value[0] <= value[1]


def _value(value: Any) -> Any:
    if not (is_number(value) or isinstance(value, bool | str)):
        raise ValueError("must be a number, true, false or the name of a value")
    return value


def _value_or_span(value: Any) -> Any:
    if isinstance(value, list) and not is_span(value):
        raise ValueError("must be one value or [low, high], the lower one first")
    return value if isinstance(value, list) else _value(value)


def _bounds(value: Any) -> Any:
    if not is_span(value) or value[0] == value[1]:
        raise ValueError("must be the action's bounds, [low, high]")
    return value


def choices_within(low: float, high: float) -> int:
    """Of a discrete action with these bounds. 0 unless they are whole, and fit into 32 bits."""
    is_whole = not any(bound % 1 or abs(bound) >= 2**31 for bound in (low, high))
    return int(high - low) + 1 if is_whole else 0


def require_action(name: str, actions: dict[str, Any]) -> None:
    """For a name under `discrete`."""
    if name not in actions:
        advice = suggestion(name, actions)
        raise Conflict("discrete", f"names {name}, which is not under actions; {advice}")


def _by_name(actions: Any) -> Any:
    if not isinstance(actions, dict):
        raise ValueError("must be each name with its bounds, such as {heater: [0, 3000]}")
    return actions


def device_path(name: str, info: ValidationInfo) -> str:
    """One that starts with `./` is relative to the config. Any other name stays as it is."""
    if not name.startswith(("./", "../")):
        return name
    # Not resolved: a link leads elsewhere once the adapter has been plugged in again.
    return str(Path((info.context or {}).get("folder", "")).absolute() / name)


def _channel(value: Any, info: ValidationInfo) -> Any:
    if type(value) not in (int, str):
        raise ValueError("must be text or a whole number")
    return device_path(value, info) if isinstance(value, str) else value


def _of(check: Any, *types: str) -> tuple[AfterValidator, WithJsonSchema]:
    return AfterValidator(check), WithJsonSchema({"anyOf": [{"type": kind} for kind in types]})


ActionBounds = Annotated[
    dict[str, Annotated[Any, *_of(_bounds, "array")]], BeforeValidator(_by_name)
]
_Values = dict[str, Annotated[Any, *_of(_value, "number", "string", "boolean")]]
_ValuesOrSpans = dict[
    str, Annotated[Any, *_of(_value_or_span, "number", "string", "boolean", "array")]
]


class NamedSignals(PlantSection):
    observations: Annotated[list[str], Field(min_length=1)]
    """The signals that the policy sees, in this order."""
    actions: ActionBounds
    """The signals that the policy sets, each with its `[low, high]`."""
    discrete: list[str] = []
    """Those of the actions that are a choice among the whole numbers within their bounds, such as a
    relay or a gear."""
    recorded: list[str] = []
    """Further signals, which `reward` and `terminated` see and each episode's `aux` keeps."""
    reward: Reference | None = None
    """A function `(signals)` or `(signals, before)` that gives a step's reward. It is needed unless
    the config has a [`task`](tracking.md)."""
    terminated: Reference | None = None
    """A function of the same arguments that says whether the task has ended."""
    start: _ValuesOrSpans = {}
    """Signals to set for each episode: a value, or `[low, high]` to draw one from its seed."""
    setpoints: _ValuesOrSpans = {}
    """The same for signals that the plant does not have, but the policy and `reward` may see."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.actions:
            raise Conflict("actions", "needs a signal with its bounds, such as torque: [-2, 2]")
        if twice := [name for name in self.observations if self.observations.count(name) > 1]:
            raise Conflict("observations", f"names {twice[0]} twice")
        if both := [name for name in self.setpoints if name in self.start | self.actions]:
            raise Conflict("setpoints", f"names {both[0]}, which is set in the plant; rename it")
        for name in self.discrete:
            require_action(name, self.actions)
            if not 0 < choices_within(*self.actions[name]) <= ACTION_VALUES:
                problem = f"is discrete, so it needs whole bounds with {ACTION_VALUES:,} choices"
                raise Conflict(f"actions.{name}", f"{problem} at most, such as [0, 1]")
        return self


class Fmu(NamedSignals):
    """A model for co-simulation by FMI 2 or 3. It counts as a simulator."""

    is_simulator = True
    file_keys = ("file",)
    unscored_keys = ("recorded",)

    file: FilePath
    """The `.fmu` file, or a folder with its content."""
    step_size: Seconds | None = None
    """Simulated seconds a step. With null, the step size of the model's default experiment."""

    @property
    def address(self) -> str:
        return self.file


class SignalHardware(NamedSignals):
    """What all real plants have, however their signals travel."""

    unscored_keys: ClassVar[tuple[str, ...]] = (
        "address",
        "recorded",
        "stale_seconds",
        "heartbeat",
        "plant_heartbeat",
    )
    has_warm_up: ClassVar[bool] = False  # whether a reset waits for an invalid value to pass

    safe: _Values
    """The safe state: a value for every signal that lexci sends."""
    resetting: _Values = {}
    """Values that differ from the safe ones while the plant is reset."""
    ready: _ValuesOrSpans = {}
    """A reset is over when each of these signals has this value, or is within `[low, high]`."""
    settle_seconds: Annotated[float, Field(ge=0, le=10**6)] = 0.0
    """For how long that must hold."""
    running: _Values = {}
    """Values that differ from the safe ones during an episode."""
    stale_seconds: Seconds = 0.1
    """A signal that has not come for this long, nor for three of its cycles, is a fault. So is a
    request that has had no answer for this long."""
    heartbeat: str | None = None
    """A signal that lexci counts up with each write, for the plant's watchdog. It stands still if
    the control loop hangs."""
    plant_heartbeat: str | None = None
    """A signal that the plant's program keeps changing. If it stands still, that is a fault."""

    @property
    def sent(self) -> list[str]:
        """The names of all signals that lexci writes."""
        return [*self.safe, *([] if self.heartbeat is None else [self.heartbeat])]


class DescribedSignal(Section):
    """What the config says about one signal."""

    unit: str = ""
    """Such as `l/min`."""
    range: Range = [None, None]
    """`[low, high]` of its valid values; null leaves a side open. Reading another is a fault, and
    lexci writes no other."""
    values: dict[str, float] = {}
    """Names for some of its values, such as `{Stop: 0, Run: 2}`."""


class OwnDriver(SignalHardware):
    """A plant behind a driver of yours. It counts as hardware."""

    unscored_keys = (*SignalHardware.unscored_keys, "options")

    driver: Reference
    """A class or function that gives an object with `read()`, `write(values)` and `close()`."""
    options: dict[str, Storable] = {}
    """Its keyword arguments. They are stored with the run, so put no password here."""
    signals: dict[str, DescribedSignal] = {}
    """Units and ranges, by the names that the driver uses. A signal needs no entry."""

    @property
    def address(self) -> str:
        """Without the file, so that a copy of the project's folder takes the same lock."""
        return f"the driver {self.driver.rpartition(':')[2]}"


class Can(SignalHardware):
    """A plant on a CAN bus. It counts as hardware."""

    file_keys = ("dbc",)
    unscored_keys = (*SignalHardware.unscored_keys, "interface", "channel", "options")
    has_warm_up = True  # a sensor that is starting sends "not available"

    dbc: FilePath
    """The DBC file that describes the bus."""
    encoding: Encoding | None = None
    """That file's, such as `cp1251` or `gbk`. With null, UTF-8, UTF-16 or Windows-1252."""
    interface: str
    """python-can's name for the adapter, such as `socketcan`, `pcan`, `vector` or `slcan`."""
    channel: Annotated[Any, *_of(_channel, "string", "integer")]
    """The adapter's channel, such as `can0`. One that starts with `./` is relative to this file."""
    options: dict[str, Storable] = {}
    """Further arguments for `can.Bus`, such as `bitrate` and `fd`."""
    ids: dict[str, Annotated[int, Field(ge=0, lt=2**29), Whole]] = {}
    """Ids that replace the DBC's, by the message's name, as for J1939's addresses."""
    counters: list[str] = []
    """Signals that count up with each frame that lexci sends."""
    checksum: Reference | None = None
    """A function `(message_name, data)` that returns a frame's bytes with their checksum set."""

    @property
    def address(self) -> str:
        return f"{self.interface} {self.channel}"
