"""One round of validation."""

from dataclasses import dataclass, field

import numpy as np

from lexci.core.job import Baseline
from lexci.core.policy import Policy
from lexci.master.scheduling.receipt import Receipt


@dataclass
class Round:
    """It pins one policy. An interrupted episode never scores: its job is run again."""

    policy: Policy
    steps: int
    updates: int
    episodes: int
    member: int | None = None  # of an ensemble
    rescored: int | None = None  # the version under which this policy was the best before
    baseline: Baseline | None = None  # what acts, in the baseline's round
    losers: list["Round"] = field(default_factory=list)  # of the trial that this member has won
    _receipts: dict[int, Receipt] = field(default_factory=dict)

    def record(self, receipt: Receipt) -> None:
        key = receipt.key
        ours = key.cycle == receipt.policy_version == self.policy.version
        if ours and key.slot < self.episodes and receipt.completes_job and receipt.usable:
            self._receipts.setdefault(key.slot, receipt)

    @property
    def done(self) -> int:
        return len(self._receipts)

    @property
    def offsets(self) -> list[int]:
        return [self._receipts[slot].offset for slot in range(self.episodes)]

    @property
    def counts(self) -> bool:
        """Whether the score is the policy's own and harmless: no trip, and nobody took over."""
        return not any(r.tripped or r.taken_over for r in self._receipts.values())

    def rank(self) -> tuple[bool, float]:
        """Among rounds of the same episodes, the best has the highest."""
        return self.counts, self.scores()["return_mean"] or 0.0

    def agent_returns(self) -> dict[str, float]:
        """The mean of each."""
        each = [self._receipts[slot].agent_returns for slot in range(self.episodes)]
        return {agent: sum(own.get(agent, 0) for own in each) / len(each) for agent in each[0]}

    def scores(self) -> dict[str, float | None]:
        receipts = [self._receipts[slot] for slot in range(self.episodes)]
        returns = np.array([receipt.total_reward for receipt in receipts])
        reported = any(receipt.success is not None for receipt in receipts)
        successes = sum(bool(receipt.success) for receipt in receipts)
        return {
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "return_min": float(returns.min()),
            "return_max": float(returns.max()),
            "success_rate": successes / self.episodes if reported else None,
            "trips": sum(receipt.tripped for receipt in receipts),
            "interventions": sum(receipt.interventions for receipt in receipts),
        }
