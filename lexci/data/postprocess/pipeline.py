"""From a raw episode to its batch: the user's steps, HER, n-step, the user's steps, and then the
columns that the learner needs besides. The last part runs where the learner does."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lexci.core.batch import UNMEASURED, Batch, join_batches
from lexci.core.checks import check_batch, check_episode
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Job
from lexci.core.spec import Spec
from lexci.data.postprocess.her import Judge, relabelled_batch
from lexci.data.postprocess.n_step import n_step_batch
from lexci.data.postprocess.on_policy import with_behaviour
from lexci.data.postprocess.places import with_places

_RELABELLING_STREAM = 2  # keeps these draws apart from the reset's and the noise's


def make_batch(
    episode: Episode,
    spec: Spec,
    gamma: float,
    n_step: int = 1,
    transitions: Batch | None = None,
    behaviour: bool = False,
    places: bool = False,
) -> Batch:
    """`transitions` are what a minion's `Pipeline` has made of the episode, if one has."""
    batch = n_step_batch(episode, spec, gamma, n_step) if transitions is None else transitions
    batch = with_behaviour(batch, episode, spec) if behaviour else batch
    if (marks := episode.aux.get(UNMEASURED)) is not None:
        marks = np.broadcast_to(marks[0].astype(bool), (len(batch), marks.shape[1]))
        batch = replace(batch, extras=batch.extras | {UNMEASURED: marks})
    return with_places(batch, episode, spec, n_step) if places else batch


@dataclass(frozen=True)
class Pipeline:
    spec: Spec
    judge: Judge | None = None
    before: tuple[Callable[[Episode], Episode], ...] = ()
    after: tuple[Callable[[Batch, Episode], Batch], ...] = ()

    def __call__(self, episode: Episode, job: Job) -> Batch:
        if self.before or self.after:
            episode = copy.deepcopy(episode)  # the user's steps may change it in place
        for edit in self.before:
            episode = edit(episode)
            _expect(episode, Episode, edit)
            check_episode(episode, self.spec)
        batch = make_batch(episode, self.spec, job.gamma, job.n_step)
        if job.relabelling is not None:
            if self.judge is None or not self.spec.has_goals:
                raise DataError("HER needs a goal task with compute_reward")
            rng = np.random.default_rng([job.seed, _RELABELLING_STREAM, episode.first_step])
            copies = relabelled_batch(
                episode, self.spec, job.gamma, job.n_step, job.relabelling, self.judge, rng
            )
            batch = join_batches([batch, copies])
        for step in self.after:
            batch = step(batch, episode)
            _expect(batch, Batch, step)
        check_batch(batch, self.spec)
        return batch


def _expect(result: object, kind: type, step: object) -> None:
    if not isinstance(result, kind):
        name = getattr(step, "__name__", step)
        raise DataError(f"{name} returned {type(result).__name__}, not a lexci.{kind.__name__}")
