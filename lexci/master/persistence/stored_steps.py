"""A run's stored steps as its present spec and task see them. The files stay as they are."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.batch import Batch, join_batches
from lexci.core.episode import Episode
from lexci.core.errors import DataError, describe
from lexci.core.job import Job, Upload
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import Pipeline, make_batch
from lexci.data.postprocess.trips import trip_penalty
from lexci.offline.adaptation import (
    Adaptation,
    Allowances,
    filled,
    possible_parts,
    unmeasured_places,
)
from lexci.offline.cycles import read_cycle
from lexci.storage.revisions import Revision, with_latest_names
from lexci.targets.mapping import names_at
from lexci.task.references import References, constant_references
from lexci.task.reward import Scorer, TargetReward, reward_of

if TYPE_CHECKING:  # `lexci check` imports this module, and the light install has no checkpoints
    from lexci.master.persistence.run_folder import RunFolder

log = logging.getLogger(__name__)

_RECORDINGS = -1  # as the number of a revision: the run's copy does not say under which it was made


class StoredSteps:
    """An upload from before a change is converted whenever it is read. One thread uses it.

    Its episode keeps every step. Its batch has the rows that the learner may have.
    """

    def __init__(
        self, config: Config, folder: "RunFolder", pipeline: Callable[[Spec], Pipeline] = Pipeline
    ) -> None:
        self._config, self._folder, self._log = config, folder, folder.episodes
        self._make_pipeline = pipeline
        self._adaptations: dict[int, Adaptation | None] = {}
        self._ends: dict[tuple[str, int], Episode] = {}  # last steps, by what would come next
        # Of each observed value, in its first upload. They stand in for missing measurements.
        self.means: list[float | None] = []
        self._awaits_means = False
        self._counts = Counter[str]()  # of steps, by what has become of them
        self._first_reason = ""

    def logged(self, offset: int) -> Upload | None:
        """None if it is damaged or set aside, or the present task can make nothing of it."""
        upload, revision = self._log.read(offset), self._log.revision_at(offset)
        if upload is None or revision is None or revision is self._log.revisions[-1]:
            return upload
        episode = upload.episode
        if episode.first_step and (episode.id, episode.first_step) not in self._ends:
            for earlier in map(
                self._log.read, self._log.earlier_fragments(episode.id, episode.first_step)
            ):
                if earlier is not None:
                    self._converted(earlier, revision)
        return self._converted(upload, revision)

    def recorded(self, role: str) -> Iterator[Upload]:
        has_changed = len(self._log.revisions) > 1
        for spec, upload in self._folder.recordings.read(role):
            if has_changed:
                yield from filter(None, [self._converted(upload, Revision(spec, _RECORDINGS))])
            elif unmeasured_places(upload.episode):
                yield self._with_batch(upload, np.ones(len(upload.episode), bool))
            else:
                yield upload

    def note_means(self, episodes: Iterable[Episode]) -> bool:
        """Whether steps that have waited for the first measurements of a sensor can now serve."""
        whole = (episode for episode in episodes if not unmeasured_places(episode))
        if not self._awaits_means or (episode := next(whole, None)) is None:
            return False
        means = self._spec.flatten(episode.observations).mean(axis=0, dtype=np.float64).tolist()
        known = self.means or [None] * len(means)
        self.means = [new if old is None else old for old, new in zip(known, means, strict=True)]
        self._awaits_means = False
        return True

    def survey(self, read_all: Callable[[], object]) -> None:
        """Say what becomes of the steps that `read_all` reads."""
        self._counts.clear()
        read_all()
        for what, steps in self._counts.items():
            log.info("%s stored steps %s", f"{steps:,}", what)

    @cached_property
    def _spec(self) -> Spec:
        return self._log.revisions[-1].spec

    @cached_property
    def _pipeline(self) -> Pipeline:
        pipeline = self._make_pipeline(self._spec)
        if self._config.postprocess.her is not None and pipeline.judge is None:
            log.warning("steps from before the change get no HER without target.compute_reward")
        return pipeline

    def _converted(self, upload: Upload, revision: Revision) -> Upload | None:
        given = upload.episode
        try:
            if (adaptation := self._adaptation(revision)) is None:
                return upload
            if self._config.algorithm.on_policy:  # they are another policy's steps now
                return None
            before = self._ends.get((given.id, given.first_step))
            episode, possible, reason = adaptation.episode(given, before)
            if not (episode.terminated or episode.truncated):
                last = deepcopy(episode.part(len(episode) - 1, len(episode)))
                self._ends[given.id, given.first_step + len(given)] = last
            if is_rescored := not np.array_equal(episode.rewards, given.rewards):
                episode = with_new_penalty(self._config, episode, upload.job)
            converted = self._with_batch(replace(upload, episode=episode), possible)
        except DataError as error:
            self._leave_out(len(given), str(error))
            return None
        self._leave_out(int(np.count_nonzero(~possible)), reason or "")
        if steps := int(np.count_nonzero(possible)):
            self._counts["serve, with rewards computed again" if is_rescored else "serve"] += steps
            for name in adaptation.drawn_references:
                self._counts[f"had no reference of {name}, and get one as the task draws it"] += (
                    steps
                )
        return converted

    def _leave_out(self, steps: int, reason: str) -> None:
        if steps:
            self._first_reason = self._first_reason or reason
            self._counts[
                f"stay in the log, but are not trained on; first, {self._first_reason}"
            ] += steps

    def _adaptation(self, revision: Revision) -> Adaptation | None:
        """None where nothing but names has changed."""
        if revision.number in self._adaptations:
            return self._adaptations[revision.number]
        config, spec, revisions = self._config, self._spec, self._log.revisions
        recorded, adaptation = with_latest_names(revision.spec, revisions), None
        candidates = revisions if revision.number == _RECORDINGS else [revision]
        tasks = set(map(self._folder.task_of, (*candidates, revisions[-1])))
        if len(tasks) > 1 or recorded.difference(spec):
            allowances = Allowances(True, config.algorithm.kind.plans, self._draw_references)
            reward = self._reward(recorded, is_other_task=len(tasks) > 1)
            adaptation = Adaptation(recorded, spec, constant_references(config), reward, allowances)
        self._adaptations[revision.number] = adaptation
        return adaptation

    def _reward(self, recorded: Spec, is_other_task: bool) -> Scorer | None:
        """None where the recorded rewards hold. Only a minion may have the function's file."""
        if is_other_task:
            return reward_of(self._config, self._spec) or TargetReward()
        ranges = [sorted((s.action.high - s.action.low).flat) for s in (recorded, self._spec)]
        charges_travel = self._spec.loop.tracks and ranges[0] != ranges[1]
        return reward_of(self._config, self._spec) if charges_travel else None

    def _draw_references(self, seed: int) -> Iterator[Array | None]:
        return self._references.of_episode(seed)

    @cached_property
    def _references(self) -> References:
        return References(self._config, self._spec, read_cycle)

    def _with_batch(self, upload: Upload, possible: Array) -> Upload:
        episode, job, spec = upload.episode, upload.job, self._spec
        job = replace(
            job, gamma=self._config.algorithm.gamma, n_step=self._config.postprocess.n_step
        )
        if places := unmeasured_places(episode):
            steps, names = int(np.count_nonzero(possible)), names_at(spec, places)
            if self._config.algorithm.kind.plans:
                self._counts[
                    f"lack {names}, so the plant model estimates that or does without"
                ] += steps
            else:
                self._counts[f"lack {names}, and get the mean of its first new episode"] += steps
                if self.means and all(self.means[place] is not None for place in places):
                    episode = filled(episode, spec, np.array(self.means, np.float64))
                else:
                    self._awaits_means, possible = True, np.zeros(len(episode), bool)
        is_trained_on = episode.kind == "training" and not episode.set_aside
        batches = [
            self._batch(part, job) for part in possible_parts(episode, possible) if is_trained_on
        ]
        batch = join_batches(batches or [make_batch(episode, spec, job.gamma).take(slice(0))])
        return replace(upload, episode=episode, batch=batch)

    def _batch(self, episode: Episode, job: Job) -> Batch:
        pipeline = self._pipeline
        try:
            return pipeline(episode, job if pipeline.judge else replace(job, relabelling=None))
        except (Exception, SystemExit) as error:
            problem = f"episode {episode.id}: postprocessing failed: {describe(error)}"
            raise DataError(problem) from None


def with_new_penalty(config: Config, episode: Episode, job: Job) -> Episode:
    """For an episode that has got other rewards than a trip's penalty was made for."""
    if episode.cause != "trip":
        return episode
    job = replace(job, gamma=config.algorithm.gamma, worst_reward=0.0)
    return replace(episode, penalty=trip_penalty(config.safety.trip_penalty, job, episode.rewards))
