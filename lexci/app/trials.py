"""Runs the policy and the baseline on one config, with the same seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lexci.app.episode_keeper import EpisodeKeeper
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import DataError, LexciError
from lexci.core.job import Assignment, Baseline, forbidden_parameter
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.master.baseline import baseline_to_score, standby_policy
from lexci.master.scheduling.jobs import JobMaker
from lexci.minion.standalone import StandaloneMinion, open_standalone
from lexci.offline.policies import adapted_policy
from lexci.storage.growing_dataset import GrowingDataset
from lexci.task.metrics import Metrics
from lexci.task.traces import Trace, trace_of

POLICY, BASELINE = "policy", "baseline"

OnEpisode = Callable[[str, int, Episode], None]  # who has acted, and the episode's number


@dataclass
class Outcome:
    """Each of the two that was to run is in one of these."""

    metrics: dict[str, Metrics] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # why it could not begin
    faults: dict[str, str] = field(default_factory=dict)  # what ended it


class Trials:
    def __init__(self, policy: Policy | None, dataset: GrowingDataset | None) -> None:
        self._policy, self._dataset = policy, dataset

    def try_out(self, config: Config, roles: Sequence[str]) -> None:
        """Raise whatever would keep one of them from beginning. It runs no episode."""
        with open_standalone(config) as minion:
            for role in roles:
                self._assignments(config, minion, role)

    def try_step(self, config: Config, role: str) -> None:
        """Some of a simulator's values are only used by its reset or its step."""
        with open_standalone(config) as minion:
            first = self._assignments(config, minion, role)[0]
            list(minion.run([replace(first, job=replace(first.job, max_episode_steps=1))]))

    def run(
        self,
        config: Config,
        roles: Sequence[str],
        label: str = "",
        on_episode: OnEpisode | None = None,
        longest: int = 0,
    ) -> Outcome:
        """`label` names a point of a grid. Without one, it raises unless the first gets through."""
        outcome, left = Outcome(), list(roles)
        while left:
            try:
                with (
                    EpisodeKeeper(self._dataset, label) as keeper,
                    open_standalone(config, keeper.hear) as minion,
                ):
                    while left:
                        keeper.role, is_first = left[0], len(left) == len(roles)
                        self._play(config, minion, left[0], outcome, is_first, on_episode)
                        del left[0]
            except LexciError as error:
                if not left or (not label and left[0] == roles[0]):
                    raise
                outcome.faults[left.pop(0)] = str(error)
        lengths = [len(trace) for each in outcome.metrics.values() for trace in each.traces]
        longest = max([longest, *lengths])
        outcome.metrics = {k: replace(v, longest=longest) for k, v in outcome.metrics.items()}
        return outcome

    def _play(
        self,
        config: Config,
        minion: StandaloneMinion,
        role: str,
        outcome: Outcome,
        is_first: bool,
        on_episode: OnEpisode | None,
    ) -> None:
        try:
            assignments = self._assignments(config, minion, role)
        except LexciError as error:
            if is_first:
                raise
            outcome.refusals[role] = str(error)
            return
        traces: list[Trace] = []
        for episode in minion.run(assignments):
            traces.append(trace_of(episode, minion.hello.spec))
            if on_episode:
                on_episode(role, len(traces), episode)
        limits = minion.hello.max_episode_steps, assignments[0].job.max_episode_steps
        limit = min(filter(None, limits), default=None)
        outcome.metrics[role] = Metrics(traces, minion.hello.spec, limit)

    def _assignments(self, config: Config, minion: StandaloneMinion, role: str) -> list[Assignment]:
        assert config.validation is not None
        policy, baseline = self._controller(config, minion.hello.spec, role)
        jobs, episodes = JobMaker(config), range(config.validation.episodes)
        assignments = [jobs.validation(policy, n, baseline=baseline) for n in episodes]
        if problem := forbidden_parameter(assignments[0].job.parameters, minion.hello.parameters):
            raise config.error("parameters", f"cannot be set: {problem}")
        return assignments

    def _controller(self, config: Config, spec: Spec, role: str) -> tuple[Policy, Baseline | None]:
        if role == BASELINE:
            return standby_policy(config, spec), baseline_to_score(config, spec)
        assert self._policy is not None
        try:
            return adapted_policy(self._policy, spec), None
        except DataError as error:
            raise config.error("target", f"differs from the policy's: {error}") from None
