"""The sections that a minion reads from its own config. A master cannot change them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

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
    TargetKind,
    Whole,
)
from lexci.config.signals import Can, Fmu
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


class Serial(TargetKind):
    """A device that runs the policy itself, with the firmware of `minion_stubs/firmware`."""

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

    gymnasium: str | None = None
    """A Gymnasium id, such as `Pendulum-v1`, or `module:Id` to import a module first."""
    factory: Reference | None = None
    """A function or class that opens the target: `./file.py:make`, relative to this file, or
    `package.module:make`."""
    fmu: Fmu | None = None
    """[FMUs and CAN buses](fmu-and-can.md) explains it."""
    can: Can | None = None
    """[FMUs and CAN buses](fmu-and-can.md) explains it."""
    serial: Serial | None = None
    """[Firmware](firmware.md) explains it."""
    kwargs: dict[str, Storable] = {}
    """Keyword arguments for the factory or for `gymnasium.make`."""
    simulator: bool | None = None
    """Whether nothing can break. With null, stock simulators are and all else is hardware."""
    copies: Annotated[int, Field(ge=1, le=limits.COPIES), Whole] = 1
    """Each minion [steps so many copies](scaling.md#vector-minions) of a simulator together, and
    runs the policy once for all."""
    vectorized: bool = False
    """The simulator holds its copies itself, as a Gymnasium `VectorEnv`. An id needs a vector entry
    point, and a factory is called with `num_envs`."""
    max_episode_steps: Count | None = None
    """The longest episode; null takes the target's own limit. Hardware needs one or the other."""
    device: str | None = None
    """Names the hardware for its lock and its latch. With null, its port, or the factory or id and
    the kwargs do. Set it where two configs drive the same device."""
    observation_names: list[str] | None = None
    """A name for each value of the flattened observation, with an optional unit: `speed [rpm]`."""
    action_names: list[str] | None = None
    """The same for the action."""
    compute_reward: Reference | None = None
    """For HER: a function `(achieved_goal, desired_goal, info)` to use instead of
    the target's own. Recordings need it."""
    residual: Residual | None = None
    """Residual control; null: the policy gives the whole action."""
    export: Export | None = None
    """For an on-device target; null: it gets each policy as arrays only."""

    @property
    def kind(self) -> str:
        """The key that says how the target is opened."""
        if not self.given:
            raise UsageError("the config names no target to open; give a config that does")
        return self.given[0]

    @property
    def given(self) -> list[str]:
        """The kinds that are set: one, or none under the `offline` schedule."""
        return [key for key in self.kinds() if getattr(self, key) is not None]

    @property
    def source(self) -> str | TargetKind:
        """What stands under that key."""
        source: str | TargetKind = getattr(self, self.kind)
        return source

    @property
    def address(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.address

    @property
    def vector_key(self) -> str | None:
        """The key that makes this a vector minion's target, if it is one."""
        return "copies" if self.copies > 1 else "vectorized" if self.vectorized else None

    @classmethod
    def kinds(cls) -> list[str]:
        sections = {key: cls.section_under(key) or Section for key in cls.model_fields}
        own = [key for key, section in sections.items() if issubclass(section, TargetKind)]
        return ["gymnasium", "factory", *own]

    def require_kind(self) -> None:
        if not self.given:
            examples = ["gymnasium: Pendulum-v1", "factory: ./my_bench.py:make", *self.kinds()[2:]]
            raise Conflict("target", f"needs {' or '.join(examples)}")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.given
        if len(given) > 1:
            raise Conflict(given[1], f"and target.{given[0]} are both set; remove one")
        if given and isinstance(self.source, TargetKind):
            self.refuse_changed("kwargs vectorized", f"with target.{self.kind}")
        return self

    @model_validator(mode="after")
    def _copies_are_simulators(self) -> Self:
        if (key := self.vector_key) is None:
            return self
        if not self.given:
            self.refuse_changed("copies vectorized", "without a target to open")
        if isinstance(self.source, TargetKind) and not self.source.is_simulator:
            raise Conflict(key, f"must be 1 with target.{self.kind}, which is one device")
        if self.simulator is False or (self.factory and not self.simulator):
            raise Conflict(key, FOR_SIMULATORS)
        if self.export is not None:
            raise Conflict("export", f"is for an on-device target, which target.{key} cannot step")
        if self.vectorized and "num_envs" in self.kwargs:
            raise Conflict("kwargs.num_envs", "is set by target.copies; move it there")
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
    far would add up to for ever."""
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

    @model_validator(mode="after")
    def _rate_has_a_start(self) -> Self:
        if self.action_rate is not None and self.rest_action is None:
            raise Conflict("action_rate", "needs safety.rest_action, the action to start from")
        return self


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
    """Earlier observations that join the policy's input."""

    @model_validator(mode="after")
    def _overruns_need_a_period(self) -> Self:
        if self.period is None:
            self.refuse_changed("max_overruns", "without realtime.period")
        return self
