"""An agent: a learner, its rows, and the policies that it has on the bench."""

from collections.abc import Callable, Sequence

from lexci.config.schema import Config
from lexci.core.errors import UsageError
from lexci.core.job import Assignment, JobKey, Upload
from lexci.core.learner import Advice, Metrics
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import Pipeline
from lexci.learn.modes import LearnerWithMemory
from lexci.master.evaluation.clearance import Clearance
from lexci.master.evaluation.gate import Gate, OnBench
from lexci.master.persistence.checkpoints import Checkpoint
from lexci.master.persistence.migration import revision_state
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.persistence.stored_steps import StoredSteps
from lexci.master.scheduling.gentle_start import GentleStart
from lexci.master.team.jobs import job_maker
from lexci.master.team.learner import TeamLearner
from lexci.master.team.trainer import TeamTrainer
from lexci.master.trainer import Trainer


class Agent:
    """Minions get its last policies that have passed: its learner's advice, and then any gate.

    While there are none, and in a held warm-up, `start` says who acts. With several policies there
    is still one of these, whose policy is their `Team`.
    """

    def __init__(
        self,
        config: Config,
        learner: LearnerWithMemory | TeamLearner,
        folder: RunFolder,
        checkpoint: Checkpoint | None,
        pipeline: Callable[[Spec], Pipeline] = Pipeline,
    ) -> None:
        """`pipeline` postprocesses the steps from before a change, as a minion would have."""
        self.learner, self._folder = learner, folder
        self.model_error: float | None = None  # as the learner has last reported it
        stored = StoredSteps(config, folder, pipeline)
        self.trainer: Trainer | TeamTrainer = (
            TeamTrainer(config, learner, folder, stored)
            if isinstance(learner, TeamLearner)
            else Trainer(config, learner, folder, stored)
        )
        self.jobs = job_maker(config, self.trainer.policy.spec)
        self.start = start = GentleStart(config, self.trainer.policy.spec)
        if checkpoint is None:
            self.trainer.prefill(self.jobs.observe)
        else:
            self.jobs.restore(checkpoint["jobs"])
            if not self.trainer.restore(checkpoint):
                self.jobs.observe_afresh(self.trainer.episodes())
        acting = "the baseline acts" if start.baseline else "the plant is excited around its rest"
        self.clearance = Clearance("none is validated or saved" if config.offline else acting)
        self._begin_clearance(config, folder, checkpoint)
        self._excites = "held" in (config.exploration.kind, config.exploration.warmup)
        if self._excites or start.baseline or not self.clearance.passed:
            start.policy = folder.renewed(start.policy)
        if checkpoint and "start" in checkpoint:
            start.restore(checkpoint["start"])
        self.gate = _make_gate(config, self.trainer, folder, self.clearance.passed)
        if self.gate and checkpoint and "gate" in checkpoint:
            self.gate.restore(checkpoint["gate"])

    @property
    def on_bench(self) -> list[OnBench]:
        """One, or one for each member of an ensemble. None until the learner stops objecting."""
        passed = self.clearance.passed
        if passed and self.gate:
            return self.gate.on_bench
        if self.clearance.is_advised:
            return passed
        return [OnBench(each.policy, self.learner.updates) for each in passed]

    @property
    def policy(self) -> Policy:
        """Of an ensemble, that of the member that has won the last validation round."""
        on_bench = self.on_bench
        return on_bench[self.trainer.deployed].policy if on_bench else self.start.policy

    def training_job(self, key: JobKey, steps: int, budget: int | None) -> Assignment:
        on_bench, start = self.on_bench, self.start
        if not on_bench or start.warms_up(steps):
            usual = self.jobs.training(key, start.policy, steps, budget)
            return start.without_policy(usual, needs_more=not on_bench)
        usual = self.jobs.training(key, on_bench[self.jobs.member(key) or 0].policy, steps, budget)
        return start.beside_policy(usual, self.clearance.excitation)

    def sigma(self, steps: int) -> float:
        """Of the job that would go out now."""
        return self.training_job(JobKey("training", 0, 0), steps, None).job.exploration.sigma

    def absorb(self, uploads: Sequence[tuple[int, Upload]], epochs: int) -> Metrics:
        self._forget_set_aside()
        for _, upload in uploads:
            self.jobs.observe(upload.episode)
            self.jobs.adapt(upload)
            self.start.adapt(upload)
        return self._noted(self.trainer.absorb(uploads, epochs))

    def train(self, updates: int) -> Metrics:
        self._forget_set_aside()
        return self._noted(self.trainer.replay(updates))

    def publish(self, only_if_trained: bool = False) -> None:
        if not only_if_trained or self.trainer.lag(self.trainer.policy.version):
            self.trainer.publish()
            newest, updates = self.trainer.policies, self.learner.updates
            if self.gate and not self.clearance.passed:  # it has nothing to hold the first against
                self.gate.on_bench = [OnBench(policy, updates) for policy in newest]
            self.clearance.review(newest, updates, self.learner.advice())

    def review(self, cycle: int, in_haste: bool) -> tuple[float | None, int | None]:
        """Put the newest that the learner does not object to before the gate, if there is one."""
        if self.gate is None or not self.clearance.passed:
            return None, None
        passed = self.clearance.passed
        updates = passed[0].updates if self.clearance.objection else self.learner.updates
        return self.gate.review([each.policy for each in passed], updates, cycle, in_haste)

    def state(self) -> Checkpoint:
        parts = {**self.trainer.state(), "jobs": self.jobs.state()}
        parts["revision"] = revision_state(self._folder)
        if self.clearance.is_advised:
            parts["clearance"] = self.clearance.state()
        if self._excites or not self.clearance.passed:
            parts["start"] = self.start.state()
        return parts | ({"gate": self.gate.state()} if self.gate else {})

    def _begin_clearance(self, config: Config, folder: RunFolder, last: Checkpoint | None) -> None:
        policies, updates = self.trainer.policies, self.learner.updates
        if last and "clearance" in last:  # the learner may be half way to a policy that none saw
            self.clearance.restore(last["clearance"], policies[0].spec, folder.renewed)
            return
        if last is None and config.is_warm_started:  # the user has vouched for that one
            self.clearance.review(policies, updates, Advice())
        self.clearance.review(policies, updates, self.learner.advice())

    def _noted(self, metrics: Metrics) -> Metrics:
        self.model_error = metrics.get("model_error", self.model_error)
        return metrics

    def _forget_set_aside(self) -> None:
        if self.trainer.drop_set_aside():
            self.jobs.observe_afresh(self.trainer.episodes())


def _make_gate(
    config: Config, trainer: Trainer | TeamTrainer, folder: RunFolder, passed: list[OnBench]
) -> Gate | None:
    if (settings := config.gate) is None or isinstance(trainer, TeamTrainer):
        return None
    from lexci.master.evaluation.evidence import Evidence  # only now: SciPy is slow to load

    try:
        evidence = Evidence(settings.steps, config.algorithm.gamma, trainer, config.seed)
    except UsageError as error:
        raise config.error("gate", f"must be null: {error}") from None
    policies = [each.policy for each in passed] or trainer.policies
    first = [OnBench(policy, trainer.learner.updates) for policy in policies]
    return Gate(settings, config.seed, first, evidence.gains, folder.renewed)
