"""The tasks on which lexci and its peers are compared, and how each is scored."""

from dataclasses import dataclass
from typing import Any

FIRST_VALIDATION_SEED = 1000


@dataclass(frozen=True)
class Task:
    id: str
    goal: float  # the mean return or, with HER, the success rate
    every_steps: int
    episodes: int = 20
    her: bool = False

    @property
    def score(self) -> str:
        """The column of validation.csv."""
        return "success_rate" if self.her else "return_mean"

    def overrides(self) -> dict[str, Any]:
        """What makes a config run this task until its goal."""
        goal = "stop.validation_success_rate" if self.her else "stop.validation_return"
        return {
            "target": {"gymnasium": self.id},
            "postprocess.her": {"strategy": "future", "copies": 4} if self.her else None,
            "validation": {
                "every_steps": self.every_steps,
                "episodes": self.episodes,
                "seed": FIRST_VALIDATION_SEED,
            },
            "stop.validation_return": None,
            goal: self.goal,
        }


TASKS = {
    task.id: task
    for task in (
        Task("Pendulum-v1", -200, 200),
        Task("CartPole-v1", 475, 1000),
        Task("InvertedPendulum-v5", 950, 200, episodes=10),
        Task("Reacher-v5", -5, 500),
        Task("FetchReach-v4", 0.95, 250, her=True),
        Task("MountainCarContinuous-v0", 90, 1000, episodes=10),
        Task("HalfCheetah-v5", 1e9, 10_000, episodes=10),
    )
}
