"""Scores policies for the gate on logged steps. Their number is bounded, and so is its time."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from lexci.core.episode import Episode
from lexci.core.job import Upload
from lexci.core.policy import Policy
from lexci.master.evaluation.gate import Gain
from lexci.master.persistence.recordings import DEMONSTRATIONS, PREFILL
from lexci.master.trainer import Trainer
from lexci.offline.adaptation import unmeasured_places
from lexci.offline.evaluation.comparison import compare
from lexci.offline.evaluation.logged import stretches
from lexci.offline.evaluation.target_policy import check_possible

_STRETCH = 200  # steps of a recording that are drawn together


class Evidence:
    def __init__(self, steps: int, gamma: float, trainer: Trainer, seed: int) -> None:
        """Raises UsageError for policies that fitted Q cannot score."""
        check_possible(trainer.policy, trainer.policy.spec)
        self._steps, self._gamma, self._trainer = steps, gamma, trainer
        uploads = chain(*map(trainer.stored.recorded, (DEMONSTRATIONS, PREFILL)))
        parts = stretches(_measured(uploads), _STRETCH)
        self._recorded = _drawn(parts, steps, np.random.default_rng(seed))

    def gains(self, pairs: list[tuple[Policy, Policy]], rng: np.random.Generator) -> list[Gain]:
        episodes = self.episodes(rng)
        return [compare(new, old, episodes, self._gamma, rng) for new, old in pairs]

    def episodes(self, rng: np.random.Generator) -> list[Episode]:
        """Half are the newest steps, and half older ones. Recordings make up for any that lack."""
        chosen: list[Episode] = []

        def fill(episodes: Iterable[Episode], steps: int) -> None:
            room = steps - sum(map(len, chosen))
            for episode in episodes if room > 0 else ():
                chosen.append(episode.part(max(0, len(episode) - room), len(episode)))
                if (room := room - len(episode)) <= 0:
                    return

        def read(offsets: Iterable[int]) -> Iterable[Episode]:
            return _measured(map(self._trainer.stored.logged, offsets))

        offsets = self._trainer.offsets()
        # An upload is not split between the halves, so that a long one still counts in full.
        fill(read(offsets[-1:]), self._steps)
        del offsets[-1:]
        fill(read(offsets.pop() for _ in range(len(offsets))), self._steps // 2)
        fill(read(offsets[i] for i in rng.permutation(len(offsets))), self._steps)
        fill(self._recorded, self._steps)
        return chosen


def _measured(uploads: Iterable[Upload | None]) -> Iterator[Episode]:
    """A policy cannot be judged by steps that lack one of its sensors."""
    return (each.episode for each in uploads if each and not unmeasured_places(each.episode))


def _drawn(parts: Iterable[Episode], steps: int, rng: np.random.Generator) -> list[Episode]:
    """A uniform sample of about that many steps, in random order."""
    heap: list[tuple[float, int, Episode]] = []
    held = 0
    for number, part in enumerate(parts):
        heapq.heappush(heap, (rng.random(), number, part))
        held += len(part)
        while held - len(heap[0][2]) >= steps:
            held -= len(heapq.heappop(heap)[2])
    return [part for *_, part in sorted(heap)]
