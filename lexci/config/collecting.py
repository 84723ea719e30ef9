"""The sections that say how a minion explores, and what it makes of an episode."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lexci.config.section import (
    Conflict,
    Count,
    Natural,
    NotNegative,
    Reference,
    Section,
    Whole,
)
from lexci.core import limits
from lexci.core.job import NoiseKind, Strategy


class Exploration(Section):
    """Noise on training episodes. Levels are fractions of half the action range."""

    kind: NoiseKind = "gaussian"
    """Independent noise, noise that drifts from step to step, [noise on the actor's
    weights](algorithms.md#parameter-noise), a stochastic policy's own, or none. For PPO, always
    `policy`. For SAC too, unless a sigma is given. That spans the whole range at first, so hardware
    needs it stated."""
    sigma: NotNegative = 0.2
    """The noise's standard deviation. Parameter noise aims for this root mean square between noisy
    and clean actions, and there hardware needs it stated."""
    weight_sigma: Annotated[float, Field(gt=0, le=limits.WEIGHT_SIGMA)] = 0.1
    """Parameter noise: the standard deviation on each weight at first. It adapts."""
    theta: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Ornstein-Uhlenbeck: the share of the noise that is forgotten each step."""
    final_sigma: NotNegative | None = None
    """Sigma falls linearly to this, from the end of the warm-up; null: it stays."""
    decay_steps: Count | None = None
    """Steps until sigma is `final_sigma`."""
    warmup_steps: Natural = 400
    """The run's first steps take uniformly random actions. Hardware needs this stated. PPO
    has no warm-up."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind in ("none", "policy"):
            because = f"while exploration.kind is {self.kind}"
            self.refuse_changed("sigma final_sigma decay_steps", because)
        if self.kind != "parameter":
            self.refuse_changed("weight_sigma", "unless exploration.kind is parameter")
        elif not self.sigma:
            raise Conflict("sigma", "is 0, which leaves parameter noise nothing to aim for")
        if self.kind != "ornstein_uhlenbeck":
            self.refuse_changed("theta", "unless exploration.kind is ornstein_uhlenbeck")
        if self.final_sigma is not None and self.decay_steps is None:
            raise Conflict("final_sigma", "needs exploration.decay_steps as well")
        if self.decay_steps is not None and self.final_sigma is None:
            raise Conflict("decay_steps", "needs exploration.final_sigma as well")
        return self


class Her(Section):
    """Hindsight experience replay, for targets with `achieved_goal` and `desired_goal`."""

    strategy: Strategy = "future"
    """New goals are what was achieved at the episode's end, later in it, anywhere in it, or
    anywhere in the run."""
    copies: Annotated[int, Field(ge=1, le=limits.HER_COPIES), Whole] = 4
    """Relabelled transitions for each real one."""


class Postprocess(Section):
    """What a minion makes of an episode: `before`, HER, n-step, `after`."""

    n_step: Annotated[int, Field(ge=1, le=limits.N_STEP), Whole] = 1
    """Steps that each transition spans."""
    her: Her | None = None
    """Null: no relabelling."""
    before: list[Reference] = []
    """Functions `(episode) -> episode`, from the minion's own config. The raw episode is still
    what is stored."""
    after: list[Reference] = []
    """Functions `(batch, episode) -> batch`, from the minion's own config."""
