"""A bonus for rare observations, for a task whose reward has not shown itself yet.

An observation is rare if it is far from the stored ones, as in APT (Liu and Abbeel, 2021). All
here follows from the memory alone, so a resumed run goes on as it would have.
"""

import numpy as np

from lexci.core.arrays import Array
from lexci.data.replay.memory import ReplayMemory

_ANCHORS, _JUDGED = 128, 509  # rows to measure distances to, and to standardise those on
_FIRST_ROWS = 100  # to which the price of the actions is fitted
_CLIP = 4.0  # deviations
_LONGEST_SEARCH = 200_000  # rows


class Novelty:
    """Of one state of the memory."""

    def __init__(self, memory: ReplayMemory, weight: float) -> None:
        self._weight = weight
        self._anchors = self._spread(memory, _ANCHORS)
        self._mean, deviation = self._anchors.mean(axis=0), self._anchors.std(axis=0)
        self._scale = np.where(deviation > 0, deviation, np.inf)
        self._anchors = self._standardised(self._anchors)
        usual = self._distances(self._spread(memory, _JUDGED))
        self._usual, self._deviation = usual.mean(), usual.std() or np.inf

    def bonus(self, inputs: Array) -> Array:
        """Over the memory, it has a mean of 0 and a deviation of `weight`."""
        rarity = (self._distances(inputs) - self._usual) / self._deviation
        return np.asarray(self._weight * rarity.clip(-_CLIP, _CLIP), np.float32)

    def _spread(self, memory: ReplayMemory, count: int) -> Array:
        slots = memory.slots((np.arange(count) + 0.5) / count)
        return memory.take(slots)["next_inputs"].astype(np.float64)

    def _standardised(self, inputs: Array) -> Array:
        return np.asarray((inputs - self._mean) / self._scale, np.float32)

    def _distances(self, inputs: Array) -> Array:
        rows, anchors = self._standardised(inputs), self._anchors
        nearest = (rows @ (-2 * anchors.T) + (anchors**2).sum(axis=1)).min(axis=-1)
        distances: Array = np.log1p(np.sqrt(np.maximum(nearest + (rows**2).sum(axis=-1), 0)))
        return distances


class RewardSearch:
    """Reads each row of a memory once. A memory that is cleared needs a new one."""

    def __init__(self, memory: ReplayMemory) -> None:
        self._memory = memory
        self._searched = 0  # rows
        self._has_found = False

    def goes_on(self) -> bool:
        """False once the reward can lead the way, or the row that showed it might be gone."""
        memory = self._memory
        if len(memory) < _FIRST_ROWS or memory.added >= min(memory.capacity, _LONGEST_SEARCH):
            return False
        if not self._has_found:
            slots = memory.filled_slots()
            self._has_found = _has_reward(memory, slots[:_FIRST_ROWS], slots[self._searched :])
            self._searched = len(slots)
        return not self._has_found


def _has_reward(memory: ReplayMemory, first: Array, others: Array) -> bool:
    """Whether a row ends an episode, or has a reward that is more than a price of its action."""
    slots, fitted = np.concatenate([first, others]), slice(len(first))
    actions, rewards, discounts = (
        memory.columns[name][slots].astype(np.float64)
        for name in ("actions", "rewards", "discounts")
    )
    terms = np.column_stack([actions, actions**2, np.abs(actions), np.ones(len(slots))])
    price = terms @ np.linalg.lstsq(terms[fitted], rewards[fitted], rcond=None)[0]
    differs = np.abs(rewards - price) > 1e-3 * np.abs(rewards[fitted]).max() + 1e-12
    return bool(np.any(differs | (discounts == 0)))
