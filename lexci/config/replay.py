"""The sections that say what replay memory holds, and how it is drawn from."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lexci.config.section import (
    Conflict,
    Count,
    FilePaths,
    Fraction,
    Natural,
    Section,
    Whole,
)


class Mixup(Section):
    """A drawn observation s becomes λ·s + (1-λ)·s', with s' the transition's next one."""

    alpha: Annotated[float, Field(gt=0, le=1000)] = 0.4
    """Each λ comes from Beta(alpha, alpha)."""


class Neighbors(Section):
    """A drawn transition is mixed with a near one, in the proportion λ to 1-λ."""

    k: Annotated[int, Field(ge=1, le=1000), Whole] = 10
    """The partner is one of so many nearest, by standardised observation and action."""
    alpha: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """Each λ comes from Beta(alpha, alpha)."""


class Sequence(Section):
    """How episodes are cut. The last sequence of each is padded with zeros, and masked."""

    length: Annotated[int, Field(ge=1, le=100_000), Whole] = 8
    """Steps that are learned from."""
    overlap: Natural = 0
    """How many of them the next sequence also has."""
    burn_in: Annotated[int, Field(ge=0, le=100_000), Whole] = 8
    """Earlier steps that a GRU reads first, to come by its state."""

    @model_validator(mode="after")
    def _moves_on(self) -> Self:
        if self.overlap >= self.length:
            raise Conflict("overlap", "must be less than replay.sequence.length")
        return self


class Replay(Section):
    """Replay memory."""

    capacity: Count = 1_000_000
    """Transitions kept, relabelled ones included. The oldest go first."""
    unit: Literal["timesteps", "episodes", "fragments", "sequences"] = "timesteps"
    """The [items](algorithms.md#storage-units) to store and draw. With a GRU, `sequences`."""
    sequence: Sequence = Field(default_factory=Sequence)
    mode: Literal["independent", "lockstep"] = "independent"
    """With [`policies`](several-policies.md#replay): each draws its own steps, or all draw the same
    moments."""
    prioritized: bool = False
    """Sample in proportion to each transition's last TD error, or to an item's mean of those."""
    alpha: Fraction = 0.6
    """The exponent of the priorities."""
    beta: Fraction = 0.4
    """The exponent of the importance weights at first. It rises to 1."""
    beta_updates: Count = 20_000
    """Updates until beta is 1."""
    demonstration_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of each minibatch that is drawn from demonstrations and from steps on which a
    person took over, once there are any. With `recordings.demonstrations`, 0.25."""
    imagined_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the rest that is [imagined](algorithms.md#imagined-steps) by a learned model of
    the plant, while that model is good."""
    mixup: Mixup | None = None
    """Null: off."""
    neighbors: Neighbors | None = None
    """Null: off."""


class Recordings(Section):
    """Datasets, run folders or spools to [learn from](offline.md). They count as no steps."""

    prefill: FilePaths = []
    """Go into replay memory before anything else, and leave it first."""
    demonstrations: FilePaths = []
    """Are kept apart, and give `replay.demonstration_share` of each minibatch."""

    @property
    def given(self) -> bool:
        return bool(self.prefill or self.demonstrations)
