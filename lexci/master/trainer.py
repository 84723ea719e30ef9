"""Feeds a learner from recordings and the episode log, and keeps it from publishing nonsense."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import cast

import numpy as np

from lexci.config.learners import OFF_POLICY, STOCHASTIC
from lexci.config.schema import Config
from lexci.core.batch import Batch, join_batches
from lexci.core.episode import Episode
from lexci.core.errors import LexciError
from lexci.core.job import Upload
from lexci.core.learner import Learner, Metrics, State
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.data.postprocess.n_step import taken_over
from lexci.data.postprocess.pipeline import make_batch
from lexci.data.postprocess.trips import bootstrap_trip
from lexci.data.replay.columns import misfit
from lexci.learn.ensemble import EnsembleLearner
from lexci.learn.modes import LearnerWithMemory
from lexci.master.persistence.recordings import DEMONSTRATIONS, PREFILL
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.persistence.stored_steps import StoredSteps
from lexci.master.publications import Publications

log = logging.getLogger(__name__)

_DIVERGENCES_IN_A_ROW = 10


def batch_of(upload: Upload, spec: Spec, config: Config, places: bool = False) -> Batch:
    """The minion's own, or what the master makes for one that sends none."""
    algorithm, n_step = config.algorithm, config.postprocess.n_step
    episode, gamma, batch = upload.episode, algorithm.gamma, upload.batch
    if episode.cause == "trip" and episode.terminated and _bootstraps_trips(config):
        batch = make_batch(episode, spec, gamma, n_step, batch)
        batch = bootstrap_trip(batch, episode, spec, gamma, n_step)
    return make_batch(episode, spec, gamma, n_step, batch, algorithm.on_policy, places)


def _bootstraps_trips(config: Config) -> bool:
    is_automatic = config.safety.trip_penalty is None
    has_critic = config.algorithm.kind in (OFF_POLICY, STOCHASTIC)
    return is_automatic and has_critic and bool(config.task.track)


class Trainer:
    def __init__(
        self,
        config: Config,
        learner: LearnerWithMemory,
        folder: RunFolder,
        stored: StoredSteps,
    ) -> None:
        self._config = config
        self.learner = learner
        self.stored = stored
        self._episodes = folder.episodes
        self._recordings = folder.recordings
        self._versions = folder.next_policy_version
        self._ledger: deque[tuple[int, int]] = deque()  # offset and rows of each batch in replay
        self._rows = 0
        self._takeovers: list[int] = []  # offsets of the uploads that have any
        self._prefilled_rows = 0
        self.recorded_steps = 0
        self._set_aside_count = self._episodes.set_aside_count
        self._good = learner.state()
        self._failures = 0
        self._said_misfit = False
        self.divergences = 0
        self._published = Publications()
        self.deployed = 0  # the member of an ensemble that was best in the last validation round
        self.publish()

    @property
    def policy(self) -> Policy:
        return self.policies[self.deployed]

    def publish(self) -> None:
        """Each member of an ensemble gets a version of its own."""
        members: Sequence[Learner | LearnerWithMemory] = [self.learner]
        if self._config.ensemble:
            members = cast(EnsembleLearner, self.learner.learner).members
        self.policies = [member.policy(self._versions()) for member in members]
        for policy in self.policies:
            self._published.note(policy.version, self.learner.updates)

    def prefill(self, observe: Callable[[Episode], None]) -> None:
        """Give the recordings to a learner that has had nothing yet."""
        if not self._config.recordings.given:
            return
        store = self.learner.add_to_replay_memory
        self.stored.survey(lambda: self._count_recordings(observe, store))
        self._refill_demonstrations(None)
        log.info("replay memory starts with %s recorded steps", f"{self.recorded_steps:,}")
        self.publish()

    def lag(self, policy_version: int) -> int | None:
        """Updates since that policy was published."""
        return self._published.lag(policy_version, self.learner.updates)

    def absorb(self, uploads: Sequence[tuple[int, Upload]], epochs: int) -> Metrics:
        """Train on these, each with its offset, for some epochs; then store them."""
        batches = [self._batch_to_store(upload) for _, upload in uploads]
        for (offset, upload), batch in zip(uploads, batches, strict=True):
            if rows := self._taken_over(upload.episode, batch):
                self._takeovers.append(offset)
                if self._config.replay.demonstration_share:
                    self.learner.add_demonstrations(rows)
            self._ledger.append((offset, len(batch)))
            self._rows += len(batch)
        while self._ledger and self._rows - self._ledger[0][1] >= self._config.replay.capacity:
            self._rows -= self._ledger.popleft()[1]
        if not (batches := list(filter(len, batches))):
            self._note_means(uploads)
            return {}
        batch, keep, metrics = join_batches(batches), not self._config.algorithm.on_policy, {}
        if epochs:
            metrics = self._checked(self.learner.train_on_given_batch(batch, keep, epochs))
        else:
            self.learner.add_to_replay_memory(batch)
        self._note_means(uploads)
        return metrics

    def replay(self, updates: int) -> Metrics:
        if not self.learner.get_replay_memory_size():
            return {}
        return self._checked(self.learner.train_on_replay_memory(updates))

    def drop_set_aside(self) -> bool:
        """Whether the operator has set aside something that was in replay memory until now."""
        seen, self._set_aside_count = self._set_aside_count, self._episodes.set_aside_count
        return seen != self._set_aside_count and not self._refill(None)

    def offsets(self) -> list[int]:
        """Of the logged uploads in replay memory, oldest first."""
        return [offset for offset, _ in self._ledger]

    def episodes(self) -> Iterator[Episode]:
        """Those in replay memory, read from the recordings and the log."""
        uploads = chain(self.stored.recorded(DEMONSTRATIONS), self._ordinary())
        return (upload.episode for upload in uploads)

    def state(self) -> dict[str, State]:
        offsets, rows = np.array(self._ledger, np.int64).reshape(-1, 2).T
        arrays = {
            "offsets": offsets,
            "rows": rows,
            "takeovers": np.array(self._takeovers, np.int64),
        }
        values = {
            "rollbacks": self.divergences,
            "prefilled_rows": self._prefilled_rows,
            "recorded_steps": self.recorded_steps,
            "deployed": self.deployed,
            "means": self.stored.means,
        }
        return {
            "learner": self.learner.state(),
            "memory": self.learner.memory_state(),
            "trainer": State(arrays, values),
        }

    def restore(self, parts: dict[str, State]) -> bool:
        """Whether the replay memory came back whole."""
        self.learner.restore(parts["learner"])
        self._good = parts["learner"]
        arrays, values = parts["trainer"].arrays, parts["trainer"].values
        self.divergences = values["rollbacks"]
        self.deployed = values.get("deployed", 0)
        self._prefilled_rows = values.get("prefilled_rows", 0)
        self.recorded_steps = values.get("recorded_steps", 0)
        self._ledger = deque(zip(arrays["offsets"].tolist(), arrays["rows"].tolist(), strict=True))
        self._takeovers = arrays["takeovers"].tolist() if "takeovers" in arrays else []
        self.stored.means = values.get("means", [])
        if "memory" not in parts:  # the run has changed since
            self.stored.survey(self._count_rows)
            self._refill(None, forced=True)
            self.publish()
            return False
        recordings_whole = self._recordings.are_intact() or self._count_recordings()
        whole = self._refill(parts["memory"] if recordings_whole else None, forced=True)
        self.publish()
        return whole and recordings_whole

    def _note_means(self, uploads: Sequence[tuple[int, Upload]]) -> None:
        if self.stored.note_means(upload.episode for _, upload in uploads):
            self._count_rows()
            self._refill(None, forced=True)

    def _count_rows(self) -> None:
        """Anew, where the stored steps give other rows than they did."""
        self._count_recordings()
        uploads = ((offset, self.stored.logged(offset)) for offset in self.offsets())
        self._ledger = deque((at, len(self._batch(each)) if each else 0) for at, each in uploads)

    def _count_recordings(
        self,
        observe: Callable[[Episode], None] = lambda _: None,
        store: Callable[[Batch], None] | None = None,
    ) -> bool:
        """Whether all that was counted before can still be read."""
        before, self.recorded_steps, self._prefilled_rows = self.recorded_steps, 0, 0
        for role in (DEMONSTRATIONS, PREFILL):
            for upload in self.stored.recorded(role):
                observe(upload.episode)
                self.recorded_steps += len(upload.episode)
                if role == PREFILL:
                    batch = self._batch_to_store(upload) if store else self._batch(upload)
                    if store and len(batch):
                        store(batch)
                    self._prefilled_rows += len(batch)
        return self.recorded_steps == before

    def _refill(self, memory: State | None, forced: bool = False) -> bool:
        """Read the replay memory from disk again. False if some of it is lost or set aside."""
        usable, offsets = self._episodes.usable_offsets(), set(self.offsets())
        offsets.update(self._takeovers if self._config.replay.demonstration_share else ())
        if lost := sum(offset not in usable for offset in offsets):
            log.warning("replay memory is rebuilt without %d set-aside or damaged uploads", lost)
        self._ledger = deque(entry for entry in self._ledger if entry[0] in usable)
        self._rows = sum(rows for _, rows in self._ledger)
        self._takeovers = [offset for offset in self._takeovers if offset in usable]
        if lost or forced:
            state, rows = None if lost else memory, self._rows + self._prefill_left()
            batches = filter(len, map(self._batch_to_store, self._ordinary()))
            self.learner.refill_memory(batches, rows, state)
            self._refill_demonstrations(state)
        return not lost

    def _prefill_left(self) -> int:
        """All its rows, until new ones have pushed out the last."""
        return self._prefilled_rows if self._rows < self._config.replay.capacity else 0

    def _ordinary(self) -> Iterator[Upload]:
        if self._rows < self._config.replay.capacity:
            yield from self.stored.recorded(PREFILL)
        yield from self._logged(offset for offset, _ in self._ledger)

    def _refill_demonstrations(self, state: State | None) -> None:
        if self._config.replay.demonstration_share:
            self.learner.refill_memory(self._demonstrations(), 0, state, demonstrated=True)

    def _demonstrations(self) -> Iterator[Batch]:
        yield from filter(len, map(self._batch, self.stored.recorded(DEMONSTRATIONS)))
        for upload in chain(self.stored.recorded(PREFILL), self._logged(self._takeovers)):
            if rows := self._taken_over(upload.episode, self._batch(upload)):
                yield rows

    def _taken_over(self, episode: Episode, batch: Batch) -> Batch | None:
        """The rows whose action is a person's, if any."""
        steps = episode.first_step + np.flatnonzero(taken_over(episode, self.policy.spec))
        if batch.steps is None or not steps.size:
            return None
        return batch.take(np.isin(batch.steps, steps))

    def _logged(self, offsets: Iterable[int]) -> Iterator[Upload]:
        return filter(None, map(self.stored.logged, offsets))

    def _batch_to_store(self, upload: Upload) -> Batch:
        """Called once for each upload that goes into replay memory, in their order."""
        return self._batch(upload)

    def _batch(self, upload: Upload) -> Batch:
        config, episode = self._config, upload.episode
        has_units = config.replay.unit != "timesteps"
        places = has_units or config.algorithm.kind.whole_episodes
        batch = batch_of(upload, self.policy.spec, config, places)
        if not has_units or (problem := misfit(batch, config.replay)) is None:
            return batch
        if not self._said_misfit:
            log.warning("episode %s and any like it are not trained on: %s", episode.id, problem)
        self._said_misfit = True
        return batch.take(slice(0))

    def _checked(self, metrics: Metrics) -> Metrics:
        if (problem := self.learner.divergence()) is None:
            self._good, self._failures = self.learner.state(), 0
            return metrics
        self.learner.restore(self._good, networks_only=True)
        self.divergences += 1
        self._failures += 1
        who = f"the learner of {name}" if (name := self._config.policy_name) else "the learner"
        log.warning("%s diverged (%s) and went back to its last good state", who, problem)
        if self._failures >= _DIVERGENCES_IN_A_ROW:
            raise LexciError(
                f"{who} diverged {self._failures} times in a row: {problem}; "
                "lower the learning rates and use --resume"
            )
        return {}
