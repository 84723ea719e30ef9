"""What an off-policy evaluation finds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lexci.core.arrays import Array

WITHOUT_NOISE = "direct_without_noise"

Verdict = Literal["better", "worse"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """Standard deviations and 95% intervals are those of the estimates, by the bootstrap."""

    v_behavior: float
    v_behavior_std: float
    v_behavior_interval: Interval
    v_target: float
    v_target_std: float
    v_target_interval: Interval
    v_gain: float  # the difference; a ratio of returns that may be negative says nothing
    v_gain_std: float
    v_gain_interval: Interval
    effective_sample_size: float  # in episodes
    weakness: str  # why it must not be relied on; empty if it may

    @classmethod
    def of(cls, behaviour: Array, target: Array, size: float, weakness: str) -> "Estimate":
        """Each array holds the estimate, and then its resamples."""
        if not np.abs(target).max() < 1e150:
            weakness = weakness or "the weights overflow"
        summaries = _summary(behaviour), _summary(target), _summary(target - behaviour)
        return cls(*summaries[0], *summaries[1], *summaries[2], size, weakness)

    @property
    def verdict(self) -> Verdict | None:
        low, high = self.v_gain_interval
        # Where the two policies are one, rounding alone can put the whole interval off zero.
        least = 1e-4 * (abs(self.v_behavior) + self.v_behavior_std)
        if self.weakness or not (low > least or high < -least):
            return None
        return "better" if low > 0 else "worse"


@dataclass(frozen=True)
class Evaluation:
    """A policy against the ones that made the recordings."""

    verdict: Verdict | None
    reason: str
    estimates: dict[str, Estimate]
    episodes: int
    steps: int
    horizon: int
    gamma: float
    kernel: float | None  # the noise that the policy was given in place of its own
    notes: list[str]


def _summary(values: Array) -> tuple[float, float, Interval]:
    """Of an estimate that is followed by its resamples."""
    with np.errstate(all="ignore"):
        low, high = np.quantile(values[1:], [0.025, 0.975]).tolist()
        return float(values[0]), float(values[1:].std()), (low, high)


def conclusion(estimates: dict[str, Estimate]) -> tuple[Verdict | None, str]:
    """By the most trustworthy estimator that has enough evidence, unless another contradicts it.

    Where the weights are too weak a kernel has bought nothing, so the policy is judged without.
    """
    direct = WITHOUT_NOISE if WITHOUT_NOISE in estimates else "direct"
    order = ("doubly_robust", "weighted_importance_sampling", direct)
    sound = [name for name in order if name in estimates and not estimates[name].weakness]
    if not sound:
        return None, f"the evidence is too weak, since {estimates[direct].weakness}"
    verdicts = {estimate.verdict for estimate in estimates.values()}
    if sound[0] != WITHOUT_NOISE and {"better", "worse"} <= verdicts:
        return None, "the estimates contradict each other"
    best = estimates[sound[0]]
    low, high = best.v_gain_interval
    found = f"the gain is {low:.4g} to {high:.4g} ({sound[0].replace('_', ' ')})"
    if best.verdict is None:
        return None, f"the evidence is too weak to tell the policies apart, since {found}"
    return best.verdict, found
