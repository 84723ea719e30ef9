"""The sections that a minion reads from its own config. A master cannot change them."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ValidationInfo, create_model, model_validator

from lexci.config.modbus import Modbus
from lexci.config.opcua import OpcUa
from lexci.config.perturb import Perturb
from lexci.config.plant_model import Model
from lexci.config.plants import PLANTS, PlantSection, plant_kind
from lexci.config.section import (
    Conflict,
    Count,
    Natural,
    NotNegative,
    PerAction,
    PositivePerAction,
    Range,
    Reference,
    Seconds,
    Section,
    Storable,
    Whole,
)
from lexci.config.signals import Can, Fmu, OwnDriver
from lexci.config.xcp import Xcp
from lexci.core import limits
from lexci.core.errors import UsageError
from lexci.core.job import ExportFormat

IF_HARMLESS = "set target.simulator: true if nothing can break"
FOR_SIMULATORS = f"is for simulators, and the target is hardware; {IF_HARMLESS}"


class Residual(Section):
    """The policy adds a bounded correction to an existing controller, starting from zero."""

    controller: Reference
    """A function from an observation to an action, or a class whose instances are one. A
    `reset()` method is called before each episode."""
    max_correction: PositivePerAction
    """The largest correction, in the action's units."""


class Export(Section):
    """The master sends each policy in a form that an on-device target's device loads."""

    format: ExportFormat
    """`blob` is for lexci's C runtime. The target gets the bytes as `request.export`."""
    max_bytes: Count | None = None
    """The device's room for a policy. A run whose policies are larger is refused at its start."""
    points: Annotated[int, Field(ge=2, le=10**6), Whole] | None = None
    """On each axis of a table; null chooses by the number of inputs."""

    @model_validator(mode="after")
    def _points_need_a_table(self) -> Self:
        if self.format != "table":
            self.refuse_changed("points", "unless target.export.format is table")
        return self


class Serial(PlantSection):
    """A device that runs the policy itself, with the firmware of `minion_stubs/firmware`."""

    unscored_keys = ("port", "baudrate", "timeout_seconds", "retries", "watchdog_seconds")

    port: Annotated[str, Field(min_length=1)]
    """Such as `/dev/ttyACM0`, `COM3` or `socket://HOST:PORT`."""
    baudrate: Annotated[int, Field(ge=300, le=10**8), Whole] = 115200
    """With 8 data bits, no parity and 1 stop bit."""
    timeout_seconds: Seconds = 0.5
    """How long to wait for an answer, beyond the time that its bytes take."""
    retries: Annotated[int, Field(ge=0, le=1000), Whole] = 3
    """How often a request is repeated before the episode ends as a fault."""
    watchdog_seconds: Seconds = 2.0
    """If the device hears nothing for so long, it ends the episode and takes its safe action."""

    @property
    def address(self) -> str:
        return self.port


class Target(Section):
    """What to control. Give one of `gymnasium`, `factory` and the kinds in the sections below."""

    # A registered kind needs no key here. With one, it is in the reference, and its configs load
    # without its libraries.
    model_config = ConfigDict(extra="allow", json_schema_extra={"additionalProperties": False})

    gymnasium: str | None = None
    """A Gymnasium id, such as `Pendulum-v1`, or `module:Id` to import a module first."""
    factory: Reference | None = None
    """A function or class that opens the target: `./file.py:make`, relative to this file, or
    `package.module:make`."""
    fmu: Fmu | None = None
    """[FMUs and CAN buses](fmu-and-can.md) explains it."""
    can: Can | None = None
    """[FMUs and CAN buses](fmu-and-can.md) explains it."""
    xcp: Xcp | None = None
    """[ECUs over XCP](xcp.md) explains it."""
    modbus: Modbus | None = None
    """[Modbus](modbus.md) explains it."""
    opcua: OpcUa | None = None
    """[OPC UA](opc-ua.md) explains it."""
    signals: OwnDriver | None = None
    """[A driver of your own](signal-plants.md#a-driver-of-your-own) explains it."""
    serial: Serial | None = None
    """[Firmware](firmware.md) explains it."""
    model: Model | None = None
    """[A model from the logs](plant-models.md) explains it."""
    kwargs: dict[str, Storable] = {}
    """Keyword arguments for the factory or for `gymnasium.make`."""
    simulator: bool | None = None
    """Whether nothing can break. With null, stock environments, FMUs and plant models are
    simulators, and all else is hardware."""
    copies: Annotated[int, Field(ge=1, le=limits.COPIES), Whole] = 1
    """Each minion [steps so many copies](scaling.md#vector-minions) of a simulator together, and
    runs the policy once for all."""
    vectorized: bool = False
    """The simulator holds its copies itself, as a Gymnasium `VectorEnv`. An id needs a vector entry
    point, and a factory is called with `num_envs`."""
    max_episode_steps: Count | None = None
    """The longest episode; null takes the target's own limit. Hardware needs one or the other."""
    device: str | None = None
    """Names the hardware for [its lock and its latch](safety.md#which-device-is-which). Use one
    name in all its configs. With null, lexci assumes that it may be any device of this machine."""
    observation_names: list[str] | None = None
    """A name for each value of the flattened observation, with an optional unit: `speed [rpm]`."""
    action_names: list[str] | None = None
    """The same for the action."""
    compute_reward: Reference | None = None
    """For HER: a function `(achieved_goal, desired_goal, info)` to use instead of
    the target's own. Recordings need it."""
    residual: Residual | None = None
    """With null, the policy gives the whole action."""
    perturb: Perturb | None = None
    """With null, the simulator stays as it is."""
    export: Export | None = None
    """With null, the target gets each policy as arrays only."""

    @property
    def kind(self) -> str:
        """The key that says how the target is opened."""
        if not self.given:
            raise UsageError("the config names no target to open; give a config that does")
        return self.given[0]

    @property
    def given(self) -> list[str]:
        """The kinds that are set: one, or none under the `offline` schedule."""
        return [key for key, value in self if value is not None and self.is_kind(key)]

    @property
    def source(self) -> str | PlantSection:
        """What stands under that key."""
        source: str | PlantSection = getattr(self, self.kind)
        return source

    @property
    def plant(self) -> PlantSection | None:
        """The section of the registered kind, if one is given."""
        return next((value for _, value in self if isinstance(value, PlantSection)), None)

    @property
    def address(self) -> str:
        source = self.source
        return source if isinstance(source, str) else str(getattr(source, "address", self.kind))

    @property
    def vector_key(self) -> str | None:
        """The key that makes this a vector minion's target, if it is one."""
        return "copies" if self.copies > 1 else "vectorized" if self.vectorized else None

    @classmethod
    def is_kind(cls, key: str) -> bool:
        if key in cls.model_fields:  # these spare the slow search for other packages' kinds
            return key in ("gymnasium", "factory", *PLANTS.own)
        return key in PLANTS

    @classmethod
    def section_under(cls, key: Any) -> type[Section] | None:
        if key not in cls.model_fields and key in PLANTS:
            return plant_kind(key).section
        return super().section_under(key)

    def require_kind(self) -> None:
        if not self.given:
            examples = ["gymnasium: Pendulum-v1", "factory: ./my_bench.py:make", *PLANTS]
            raise Conflict("target", f"needs {' or '.join(examples)}")

    @model_validator(mode="before")
    @classmethod
    def _registered_kinds(cls, data: Any, info: ValidationInfo) -> Any:
        """Any other key must be the section of a registered kind."""
        if not isinstance(data, dict) or data.keys() <= cls.model_fields.keys():
            return data
        others = {key: value for key, value in data.items() if key not in cls.model_fields}
        kinds: dict[str, Any] = {k: plant_kind(k).section | None for k in others if k in PLANTS}
        sections = create_model("Target", __base__=Section, **kinds)
        return data | dict(sections.model_validate(others, context=info.context))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.given
        if len(given) > 1:
            raise Conflict(given[1], f"and target.{given[0]} are both set; remove one")
        return self


class Safety(Section):
    """The guard on the minion."""

    action_low: PerAction | None = None
    """Raises the lower bound of the action space."""
    action_high: PerAction | None = None
    """Lowers the upper bound of the action space."""
    action_rate: PositivePerAction | None = None
    """The fastest change of the applied action, in its units per second."""
    rest_action: PerAction | None = None
    """What acts on the plant when an episode begins. A rate limit and a delay start from it."""
    observation_limits: dict[str | int, Range] = {}
    """`[low, high]` by name, by key of a dict observation, or by index; null leaves a side open.
    A value outside them trips: the episode terminates."""
    trip_penalty: NotNegative | None = None
    """Taken off the reward of the step that trips. With null it is more than the worst reward so
    far would add up to for ever. Under `task.track`, DDPG, TD3 and SAC then count only about one
    step's worst cost, and go on valuing the state that tripped."""
    hook: Reference | None = None
    """A function `(observation, action)` that returns None, another action (a shield) or
    `lexci.Takeover(action)` (a person). It may be a class, as for `residual.controller`."""
    parameters: dict[str, Range] | None = None
    """The parameters that a master may set, each with its `[low, high]`. With null, hardware
    permits none and a simulator any."""
    step_timeout_seconds: Seconds = 5.0
    """On hardware, a `step` that takes longer counts as hung."""
    reset_timeout_seconds: Seconds = 60.0
    """The same for opening the target, `reset`, `safe_state` and `close`."""
    max_faults: Count = 3
    """This many faults in a row latch hardware, and end a simulator's minion."""
    retry_seconds: Annotated[float, Field(ge=0, le=10**6)] = 1.0
    """The pause after a fault, before the target is opened again."""


class Realtime(Section):
    """Timing of a stepped target."""

    period: Seconds | None = None
    """Seconds from one step to the next, kept by absolute deadlines. With null, steps follow
    each other as fast as the target allows."""
    max_overruns: Natural = 10
    """More late steps than this within any 100 steps end the episode as a fault."""
    action_delay: Annotated[int, Field(ge=0, le=1000), Whole] = 0
    """Steps for which each action is held back. The waiting actions join the policy's input."""
    observation_history: Annotated[int, Field(ge=0, le=1000), Whole] = 0
    """Earlier observations that join the policy's input. With `task.track`, 8."""
    action_history: Annotated[int, Field(ge=0, le=1000), Whole] = 0
    """Earlier actions that join the policy's input. With `task.track`, 16."""
