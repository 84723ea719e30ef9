"""The section that names the controller to beat."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from lexci.config.section import Conflict, FilePath, NotNegative, Reference, Section


class Gains(Section):
    """One PID, in the signal's and the action's own units. The error is reference minus signal, so
    the gains are negative where more action lowers the signal."""

    action: str | int | None = None
    """The action that it drives, by name or index. With null, the target's only one."""
    kp: float = 0.0
    """Action for each unit of error."""
    ki: float = 0.0
    """The same for each second that the error lasts."""
    kd: float = 0.0
    """Action against each unit per second by which the signal moves."""
    setpoint_weight: NotNegative = 1.0
    """The share of a reference's move that `kp` acts on. Less than 1 softens the overshoot."""

    @model_validator(mode="after")
    def _one_sign(self) -> Self:
        gains = self.kp, self.ki, self.kd
        if not any(gains):
            raise Conflict("kp", "and ki and kd are all 0; state at least one")
        if min(gains) < 0 < max(gains):
            raise Conflict("kp", "and ki and kd differ in sign; give all the same")
        return self


class Baseline(Section):
    """[The controller to beat](tracking.md#the-baseline). The run scores it first, and explores
    around it until a learned policy is fit for the bench. State one of the keys."""

    controller: Reference | None = None
    """A function `(observation)` that returns the action, from the minion's own config. It may be
    a class, or an object with `act`. It also gets `reference=` where lexci makes one."""
    policy: FilePath | None = None
    """A policy file or a run folder."""
    pid: Literal["auto"] | Annotated[dict[str | int, Gains], Field(min_length=1)] | None = None
    """By tracked signal, `{action, kp, ki, kd, setpoint_weight}`. With `auto`, lexci tunes these
    on a model of the plant when the run ends."""

    @property
    def given(self) -> list[str]:
        return [key for key in type(self).model_fields if getattr(self, key) is not None]

    @field_validator("pid", mode="before")
    @classmethod
    def _one_form(cls, value: Any) -> Any:
        """So that an error speaks of the form that was meant."""
        if isinstance(value, dict) and value:
            return TypeAdapter(dict[str | int, Gains]).validate_python(value)
        if value not in (None, "auto"):
            raise ValueError("must be auto, or such as {flow: {action: valve, kp: 2, ki: 1.5}}")
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(given := self.given) > 1:
            raise Conflict(given[1], f"and baseline.{given[0]} are both set; remove one")
        return self
