"""The `task` section: what to track and how closely. A minion reads it from its own config."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from lexci.config.section import (
    Conflict,
    Count,
    Encoding,
    FilePath,
    NotNegative,
    Positive,
    Range,
    Reference,
    Seconds,
    Section,
    is_number,
    ordered,
)

_PAIR = Field(min_length=2, max_length=2), AfterValidator(ordered)


class Profile(Section):
    """A reference that lexci makes. Give one of `steps`, `ramps` and `file`."""

    steps: Annotated[list[float], *_PAIR] | None = None
    """`[low, high]`: the reference jumps from one random level in this range to the next."""
    ramps: Annotated[list[float], *_PAIR] | None = None
    """`[low, high]`: it holds a random level, then moves to the next in a straight line."""
    hold_seconds: Annotated[list[Seconds], *_PAIR] | None = None
    """`[shortest, longest]`: how long each level lasts, and each ramp."""
    hold_steps: Annotated[list[Count], *_PAIR] | None = None
    """The same in steps, for a target that has no period."""
    file: FilePath | None = None
    """A CSV or xlsx file, such as a drive cycle. After its last row it begins again."""
    column: str | None = None
    """The file's column that holds the reference."""
    time: str | None = None
    """The file's column of times, between which lexci interpolates. With null, a row is a step."""
    random_start: bool = False
    """Each episode begins at a random place in the file, and not at its first row."""
    encoding: Encoding | None = None
    """The file's, such as `cp1251`. With null, UTF-8, UTF-16 or Windows-1252."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [key for key in ("steps", "ramps", "file") if getattr(self, key) is not None]
        if len(given) != 1:
            raise Conflict("", "needs one of steps, ramps and file")
        if self.file is not None:
            self.refuse_changed("hold_seconds hold_steps", "with a file")
            if self.column is None:
                raise Conflict("column", "is missing; name the file's column of the reference")
            return self
        self.refuse_changed("column time random_start encoding", "without a file")
        if self.hold_seconds is not None:
            self.refuse_changed("hold_steps", "beside hold_seconds")
        elif self.hold_steps is None:
            raise Conflict("hold_seconds", "is missing; add it, such as hold_seconds: [4, 8]")
        return self


def _reference(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Picks the kind, so that an error is about that kind alone."""
    if isinstance(value, dict):
        return Profile.model_validate(value, context=info.context)
    if not (is_number(value) or isinstance(value, str | Profile)):
        raise ValueError("must be a signal, a number, or a section with steps, ramps or file")
    return handler(value)


class Tracked(Section):
    """A signal that follows a reference."""

    reference: Annotated[float | str | Profile, WrapValidator(_reference)]
    """The name of the observed signal that shows it, a number, or the section below."""
    tolerance: Positive
    """The error that counts as "there", in the signal's unit. It scales the cost."""


class Task(Section):
    """What the controller should do. With `track` or `reward`, the target's own reward is recorded
    but not used. [Tracking control](tracking.md) explains it."""

    track: dict[str | int, Tracked] = {}
    """The signals that follow a reference, named as in `safety.observation_limits`."""
    keep: dict[str | int, Range] = {}
    """`[low, high]` of signals that the controller should respect; null leaves a side open. Each
    step outside has a price, and the episode goes on."""
    smoothness: NotNegative = 1.0
    """The weight of actuator travel in the cost."""
    reward: Reference | None = None
    """A function `(signals)` or `(signals, before)`. It is added to the reward of `track` and
    `keep`, or stands alone."""

    @property
    def given(self) -> bool:
        """Whether it replaces the target's own reward."""
        return bool(self.track or self.reward)
