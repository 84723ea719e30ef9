"""Runs the policy and the baseline on one config, with the same seeds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from lexci.config.schema import Config
from lexci.core.episode import Episode, join_fragments
from lexci.core.errors import DataError, LexciError
from lexci.core.job import Assignment, Baseline, Upload, forbidden_parameter
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.stop_signals import on_stop_signals
from lexci.master.baseline import baseline_to_score, standby_policy
from lexci.master.scheduling.jobs import JobMaker
from lexci.minion.control import messages as control
from lexci.minion.standalone import StandaloneMinion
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
        with _KeepingMinion(config, None).opened() as minion:
            for role in roles:
                self._assignments(config, minion, role)

    def try_step(self, config: Config, role: str) -> None:
        """Some of a simulator's values are only used by its reset or its step."""
        with _KeepingMinion(config, None).opened() as minion:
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
                with _KeepingMinion(config, self._dataset).opened() as minion:
                    while left:
                        minion.role, minion.label = left[0], label
                        self._play(config, minion, outcome, len(left) == len(roles), on_episode)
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
        minion: "_KeepingMinion",
        outcome: Outcome,
        is_first: bool,
        on_episode: OnEpisode | None,
    ) -> None:
        try:
            assignments = self._assignments(config, minion, minion.role)
        except LexciError as error:
            if is_first:
                raise
            outcome.refusals[minion.role] = str(error)
            return
        traces: list[Trace] = []
        for episode in minion.run(assignments):
            traces.append(trace_of(episode, minion.hello.spec))
            if on_episode:
                on_episode(minion.role, len(traces), episode)
        limits = minion.hello.max_episode_steps, assignments[0].job.max_episode_steps
        limit = min(filter(None, limits), default=None)
        outcome.metrics[minion.role] = Metrics(traces, minion.hello.spec, limit)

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


class _KeepingMinion(StandaloneMinion):
    """Writes every recorded step to the dataset, also those of an episode that is cut off."""

    def __init__(self, config: Config, dataset: GrowingDataset | None) -> None:
        super().__init__(config)
        self.role = self.label = ""
        self._dataset = dataset
        self._journal: list[Upload] = []  # of the running episode
        self._write_error: OSError | None = None

    @contextmanager
    def opened(self) -> Iterator["_KeepingMinion"]:
        with ExitStack() as stack:
            if self.isolated:  # this process must stay, to watch the target into its safe state
                stack.enter_context(on_stop_signals(self.interrupt))
            stack.callback(self._finish_dataset)
            stack.callback(self.close)
            self.open()
            yield self
        if self.interrupted:
            raise KeyboardInterrupt

    def _next(self) -> control.Event:
        event = super()._next()
        if isinstance(event, control.Journalled) and self._dataset:
            self._journal.append(event.upload)
        elif isinstance(event, control.Recorded):
            self._journal.clear()
            self._keep(event.upload)
        return event

    def _finish_dataset(self) -> None:
        if self._journal:  # all that is left of an episode whose control process has hung or died
            episode = join_fragments([part.episode for part in self._journal])
            if not (episode.terminated or episode.truncated):
                episode = replace(episode, truncated=True, cause="fault")
            self._keep(replace(self._journal[-1], episode=episode, completes_job=False))
        if self._write_error:
            raise self._write_error

    def _keep(self, upload: Upload) -> None:
        if self._dataset is None or self._write_error:
            return
        name = f"{self.role} at {self.label}" if self.label else self.role
        episode = replace(upload.episode, source=self.role, minion=name)
        try:
            self._dataset.add(self.hello.spec, replace(upload, episode=episode))
        except OSError as error:  # raised here, it could cut short the wait for the safe state
            self._write_error = OSError(error.errno, error.strerror, str(self._dataset.path))
            self.interrupt()
