"""Adds up what goes into one row of log.csv."""

from dataclasses import dataclass, field

from lexci.core.learner import Metrics
from lexci.master.scheduling.receipt import Receipt

_OFF_POLICY_METRICS = (
    *("critic_loss", "actor_loss", "q_mean", "td_error"),
    *("temperature", "model_error"),
)
_ON_POLICY_METRICS = ("critic_loss", "actor_loss", "value_mean", "entropy", "kl", "clipped_share")


@dataclass
class Tally:
    """Plain numbers, so that a checkpoint can hold a row that is half done."""

    began: float = 0.0  # the run's wall seconds
    steps: int = 0
    updates: int = 0
    trips: int = 0
    interventions: int = 0
    missed_ticks: int = 0
    return_min: float | None = None
    return_max: float | None = None
    means: dict[str, list[float]] = field(default_factory=dict)  # a sum and its weight
    offsets: list[int] = field(default_factory=list)  # of the uploads

    def add_episode(self, receipt: Receipt, lag: int | None, returns: Metrics) -> None:
        """`returns` are those of several policies, by column."""
        self.steps += receipt.steps
        self.offsets.append(receipt.offset)
        self.add_incidents(receipt)
        if lag is not None:
            self._add("policy_lag", lag)
        if receipt.noise_distance is not None:
            self._add("noise_distance", receipt.noise_distance)
        if not receipt.interrupted:
            value = receipt.total_reward
            for name, each in {"return_mean": value, **returns}.items():
                self._add(name, each)
            self.return_min = value if self.return_min is None else min(self.return_min, value)
            self.return_max = value if self.return_max is None else max(self.return_max, value)

    def add_incidents(self, receipt: Receipt) -> None:
        self.trips += receipt.tripped
        self.interventions += receipt.interventions
        self.missed_ticks += receipt.missed_ticks

    def add_metrics(self, metrics: Metrics) -> None:
        if updates := int(metrics.get("updates", 0)):
            self.updates += updates
            for name, value in metrics.items():  # one of several policies has NAME.critic_loss
                if name.rpartition(".")[2] in (*_OFF_POLICY_METRICS, *_ON_POLICY_METRICS):
                    self._add(name, value, updates)

    def row(self, now: float, on_policy: bool) -> dict[str, float | None]:
        seconds = max(now - self.began, 1e-9)
        metrics = _ON_POLICY_METRICS if on_policy else _OFF_POLICY_METRICS
        return {
            "return_mean": self.mean("return_mean"),
            "return_min": self.return_min,
            "return_max": self.return_max,
            **{name: self.mean(name) for name in metrics},
            "steps_per_second": self.steps / seconds,
            "updates_per_second": self.updates / seconds,
            "updates_per_step": self.updates / self.steps if self.steps else None,
            "policy_lag": self.mean("policy_lag"),
            "trips": self.trips,
            "interventions": self.interventions,
            "missed_ticks": self.missed_ticks,
            **{name: self.mean(name) for name in sorted(self.means) if "." in name},
        }

    def mean(self, name: str) -> float | None:
        total, weight = self.means.get(name, (0.0, 0))
        return total / weight if weight else None

    def _add(self, name: str, value: float, weight: int = 1) -> None:
        total, before = self.means.get(name, (0.0, 0))
        self.means[name] = [total + value * weight, before + weight]
