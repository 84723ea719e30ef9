"""The section that puts extra gain, delay and sensor noise into a simulator's loop."""

from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from lexci.config.section import NotNegative, PerAction, PositivePerAction, Section

MOST_DELAY_STEPS = 100_000


class Perturb(Section):
    """Makes a simulator differ from the plant that a controller was made for. The controller is not
    told. [Evidence](evidence.md#extra-gain-delay-and-noise) explains it."""

    gain: PositivePerAction = [1.0]
    """Multiplies each action's distance from the operating point."""
    operating_point: PerAction | None = None
    """The action that `gain` leaves as it is. With null, `safety.rest_action`, or else the middle
    of the target's own range."""
    delay_seconds: Annotated[float, Field(ge=0, le=10**6)] = 0.0
    """Extra dead time before each action. A fraction of a step is interpolated."""
    delay_steps: Annotated[float, Field(ge=0, le=MOST_DELAY_STEPS)] = 0.0
    """The same in steps."""
    noise: NotNegative | dict[str | int, NotNegative] = 0.0
    """The standard deviation of extra white noise, by observed signal and in its unit. One number
    is for every tracked signal or, without `task.track`, for every measured value."""

    @field_validator("noise", mode="before")
    @classmethod
    def _one_form(cls, value: Any) -> Any:
        """So that an error speaks of the form that was meant."""
        form: Any = dict[str | int, NotNegative] if isinstance(value, dict) else NotNegative
        return TypeAdapter(form, config={"strict": True}).validate_python(value)

    @model_validator(mode="after")
    def _one_delay(self) -> Self:
        if self.delay_seconds:
            self.refuse_changed("delay_steps", "beside delay_seconds")
        return self
