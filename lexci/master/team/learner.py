"""A team's learners, as far as a schedule looks at them."""

from dataclasses import dataclass

from lexci.core.joint import JointSpec
from lexci.core.learner import Advice
from lexci.core.policy import Policy
from lexci.learn.modes import LearnerWithMemory


@dataclass(frozen=True)
class TeamLearner:
    spec: JointSpec
    learners: dict[str, LearnerWithMemory]  # by policy
    frozen: dict[str, Policy]

    @property
    def updates(self) -> int:
        """Of the policy that has made the most."""
        return max(each.updates for each in self.learners.values())

    @property
    def updates_at_a_time(self) -> int:
        sizes = [each.updates_at_a_time for each in self.learners.values() if len(each.memory)]
        return max(1, min(sizes, default=1) // len(self.learners))

    def get_replay_memory_size(self) -> int:
        return sum(each.get_replay_memory_size() for each in self.learners.values())

    def advice(self) -> Advice:
        """All of them act, so one's objection holds for all, and so does the least excitation."""
        each = {name: learner.advice() for name, learner in self.learners.items()}
        objections = (f"in {name}, {own.objection}" for name, own in each.items() if own.objection)
        sigmas = (own.excitation for own in each.values() if own.excitation is not None)
        return Advice(next(objections, ""), min(sigmas, default=None))
