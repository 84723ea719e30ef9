"""Feeds each policy's learner with its own agents' trajectories out of the joint episodes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lexci.config.schema import Config
from lexci.core.batch import Batch, join_batches
from lexci.core.episode import Episode
from lexci.core.job import Upload
from lexci.core.joint import JointSpec
from lexci.core.learner import Metrics, State
from lexci.core.policy import Policy
from lexci.core.policy_log import about_policy
from lexci.data.postprocess.agents import agent_uploads
from lexci.data.replay.lockstep import LockstepBuffer
from lexci.learn.modes import LearnerWithMemory
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.persistence.stored_steps import StoredSteps
from lexci.master.publications import Publications
from lexci.master.team.learner import TeamLearner
from lexci.master.team.members import team_of
from lexci.master.trainer import Trainer

_NONE = np.empty(0)
_NO_ROWS = Batch(
    observations=_NONE, actions=_NONE, rewards=_NONE, next_observations=_NONE, discounts=_NONE
)


class PolicyTrainer(Trainer):
    """An upload's batch has the rows of this policy's agents, one agent after another."""

    def __init__(
        self,
        config: Config,
        learner: LearnerWithMemory,
        folder: RunFolder,
        stored: StoredSteps,
        agents: tuple[JointSpec, Sequence[str]],
    ) -> None:
        self._joint, self._agents = agents
        super().__init__(config, learner, folder, stored)

    def _batch(self, upload: Upload) -> Batch:
        whole, trajectories = super()._batch, agent_uploads(upload, self._joint, self._agents)
        batches = [whole(own) for _, own in trajectories]
        return join_batches(batches) if batches else _NO_ROWS

    def _batch_to_store(self, upload: Upload) -> Batch:
        batch, memory, episode = self._batch(upload), self.learner.memory, upload.episode
        if isinstance(memory, LockstepBuffer):
            return memory.stamped(batch, episode.first_step, len(episode))
        return batch


class TeamTrainer:
    """As `Trainer`, which each policy that learns has its own of."""

    deployed = 0

    def __init__(
        self, config: Config, learner: TeamLearner, folder: RunFolder, stored: StoredSteps
    ) -> None:
        self._config, self.learner, self.stored = config, learner, stored
        self.by_policy = {
            name: PolicyTrainer(
                own,
                learner.learners[name],
                folder,
                stored,
                (learner.spec, config.policies[name].agent_names),
            )
            for name, own in config.learning_policies.items()
        }
        self._owed = dict.fromkeys(self.by_policy, 0.0)  # fractions of an update
        self._published = Publications()
        self._name_team()

    @property
    def policy(self) -> Policy:
        return self.policies[0]

    @property
    def recorded_steps(self) -> int:
        return max(each.recorded_steps for each in self.by_policy.values())

    @property
    def divergences(self) -> int:
        return sum(each.divergences for each in self.by_policy.values())

    def publish(self) -> None:
        for each in self.by_policy.values():
            each.publish()
        self._name_team()

    def prefill(self, observe: Callable[[Episode], None]) -> None:
        for number, each in enumerate(self.by_policy.values()):
            each.prefill((lambda _: None) if number else observe)
        self._name_team()

    def lag(self, policy_version: int) -> int | None:
        return self._published.lag(policy_version, self.learner.updates)

    def absorb(self, uploads: Sequence[tuple[int, Upload]], epochs: int) -> Metrics:
        """Each policy takes its own number of epochs."""
        configs = self._config.learning_policies
        return self._each(lambda name, own: own.absorb(uploads, configs[name].training.epochs))

    def replay(self, updates: int) -> Metrics:
        """For the steps that the run's own `updates_per_step` makes so many updates of."""
        steps = updates / self._config.training.updates_per_step

        def train(name: str, own: Trainer) -> Metrics:
            ratio = self._config.learning_policies[name].training.updates_per_step
            due = int((owed := self._owed[name] + steps * ratio) + 1e-6)
            self._owed[name] = max(owed - due, 0.0)
            return own.replay(due) if due else {}

        return self._each(train)

    def drop_set_aside(self) -> bool:
        dropped = [each.drop_set_aside() for each in self.by_policy.values()]
        return any(dropped)

    def episodes(self) -> Iterator[Episode]:
        """The joint episodes that any replay memory has rows of."""
        return max(self.by_policy.values(), key=lambda each: len(each.offsets())).episodes()

    def state(self) -> dict[str, State]:
        """Its parts are named `NAME.learner` and so on."""
        parts = {"team": State({}, {"owed": dict(self._owed)})}
        for name, each in self.by_policy.items():
            parts |= {f"{name}.{part}": state for part, state in each.state().items()}
        return parts

    def restore(self, parts: dict[str, State]) -> bool:
        self._owed, whole = dict(parts["team"].values["owed"]), True
        for name, each in self.by_policy.items():
            whole &= each.restore(parts_of(parts, name))
        self._name_team()
        return whole

    def _name_team(self) -> None:
        newest = {name: each.policy for name, each in self.by_policy.items()}
        version = max(policy.version for policy in newest.values())
        team = team_of(self._config, self.learner.spec, newest | self.learner.frozen, version)
        self.policies: list[Policy] = [team]
        self._published.note(version, self.learner.updates)

    def _each(self, train: Callable[[str, Trainer], Metrics]) -> Metrics:
        metrics: Metrics = {}
        for name, own in self.by_policy.items():
            with about_policy(name):
                found = dict(train(name, own))
            metrics["updates"] = max(metrics.get("updates", 0), found.pop("updates", 0))
            metrics |= {f"{name}.{metric}": value for metric, value in found.items()}
        return metrics


def parts_of(checkpoint: dict[str, State], policy: str) -> dict[str, State]:
    """That policy's, under the names that they have in a run with one."""
    prefix = f"{policy}."
    return {n.removeprefix(prefix): s for n, s in checkpoint.items() if n.startswith(prefix)}
