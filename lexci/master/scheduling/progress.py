"""A run's counters, and whether they say stop."""

from dataclasses import dataclass, field

from lexci.config.conditions import Conditions
from lexci.config.running import Stop


@dataclass
class Progress:
    steps: int = 0  # real training steps that the learner has been given
    episodes: int = 0
    cycles: int = 0
    unused_steps: int = 0  # logged, but set aside, stale, or a simulator's repeat of a job
    outside_data_steps: int | None = None  # of `steps`, on a plant model
    validation_rounds: int = 0
    validated_at: int = 0  # steps
    validation_return: float | None = None  # of the last round, unless that had a trip
    validation_success_rate: float | None = None
    best_validation_return: float | None = None
    best_version: int | None = None  # of the policy that has that return
    # Scores can be compared within one scoring. A new one begins when its conditions change.
    scoring: int = 1
    rounds_before_scoring: int = 0
    conditions: Conditions | None = None  # by the config; None in older checkpoints
    minion_conditions: Conditions = field(default_factory=dict)
    rescore: bool = False  # the best policy has yet to get its round in this scoring
    rescored_rounds: int = 0  # among the validation rounds
    updates_to_catch_up: int = 0  # with a change, on the stored steps alone

    @property
    def scheduled_rounds(self) -> int:
        return self.validation_rounds - self.rescored_rounds

    def goal_reached(self, stop: Stop) -> str | None:
        for key in ("validation_return", "validation_success_rate"):
            goal, score = getattr(stop, key), getattr(self, key)
            if goal is not None and score is not None and score >= goal:
                return key
        return None

    def budget_used(self, stop: Stop) -> str | None:
        for key in ("steps", "cycles"):
            if (budget := getattr(stop, key)) is not None and getattr(self, key) >= budget:
                return key
        return None
