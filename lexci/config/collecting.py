"""The sections that say how a minion explores, and what it makes of an episode."""

from typing import Annotated, Literal

from pydantic import Field

from lexci.config.section import (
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
    """Independent noise, noise that drifts from step to step, [held
    steps](tracking.md#gentle-exploration), [noise on the actor's
    weights](algorithms.md#parameter-noise), a stochastic policy's own, or none. For PPO, always
    `policy`. For SAC too, unless a sigma is given. That spans the whole range at first, so hardware
    needs it stated. For `model_based`, `held`."""
    sigma: NotNegative | None = 0.2
    """The noise's standard deviation. Parameter noise aims for this root mean square between noisy
    and clean actions, and there hardware needs it stated. For `held`, null: the learner and the
    distance from the limits decide. For a discrete value it is the chance of a random choice, and
    hardware needs it stated."""
    weight_sigma: Annotated[float, Field(gt=0, le=limits.WEIGHT_SIGMA)] = 0.1
    """Parameter noise: the standard deviation on each weight at first. It adapts."""
    theta: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Ornstein-Uhlenbeck: the share of the noise that is forgotten each step."""
    correlation: Annotated[float, Field(ge=0, le=0.999)] = 0.0
    """SAC's own noise: its correlation from one step to the next, which makes it smoother."""
    min_sigma: Annotated[float, Field(ge=0, le=7)] = 0.0
    """SAC's own noise: its least standard deviation, before the tanh. It keeps an actor exploring
    that is sure of itself too early. A fifth of it is the chance of a random discrete choice."""
    final_sigma: NotNegative | None = None
    """Sigma falls linearly to this, from the end of the warm-up; null: it stays."""
    decay_steps: Count | None = None
    """Steps until sigma is `final_sigma`."""
    warmup_steps: Natural = 400
    """The run's first steps, in which no learned policy acts. Hardware needs this stated for a
    `uniform` warm-up, and for discrete actions. For PPO and `model_based`, 0."""
    warmup: Literal["uniform", "held"] = "uniform"
    """Random actions over the whole range, or small held steps around the baseline or the rest
    action. With `task.track`, a baseline or `model_based`, `held`."""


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
