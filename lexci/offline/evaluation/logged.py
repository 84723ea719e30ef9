"""Recorded episodes as the flat arrays that the estimators take."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.spec import Spec
from lexci.data.postprocess.n_step import learned_actions, taken_over


@dataclass(frozen=True, eq=False)
class Logged:
    """E episodes with N steps in all, one after the other. Actions are the policy's own."""

    spec: Spec
    inputs: Array  # N + E rows: each episode's observations with the loop's state
    actions: Array  # as a critic learns them: flat, clipped, or a person's
    proposed: Array
    draws: Array  # behind a tanh Gaussian's proposals; NaN where there are none
    log_likelihoods: Array  # of `proposed`; NaN where there is none, or a person took over
    rewards: Array  # less a trip's penalty
    lengths: Array  # E
    terminated: Array  # E

    @classmethod
    def of(cls, episodes: Sequence[Episode], spec: Spec) -> "Logged":
        columns = zip(*(_columns(episode, spec) for episode in episodes), strict=True)
        inputs, actions, proposed, draws, log_likelihoods, rewards = map(np.concatenate, columns)
        lengths = np.array([len(episode) for episode in episodes])
        ends = np.array([episode.terminated for episode in episodes])
        return cls(spec, inputs, actions, proposed, draws, log_likelihoods, rewards, lengths, ends)

    @cached_property
    def episode(self) -> Array:
        """Each step's."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def rows(self) -> Array:
        """Where each step's observation stands in `inputs`. The next row is its outcome."""
        return np.arange(len(self.rewards)) + self.episode

    @cached_property
    def starts(self) -> Array:
        """The row of each episode's first observation."""
        starts: Array = np.cumsum(self.lengths + 1) - self.lengths - 1
        return starts

    @cached_property
    def time(self) -> Array:
        """Each step's number in its episode."""
        time: Array = self.rows - self.starts[self.episode]
        return time

    @cached_property
    def goes_on(self) -> Array:
        """For each step: whether anything is earned after it, recorded or not."""
        last = self.time == self.lengths[self.episode] - 1
        goes_on: Array = ~(last & self.terminated[self.episode])
        return goes_on

    def by_time(self, values: Array, horizon: int) -> Array:
        """A value of each step as a table of shape (E, horizon), with 0 after an episode's end."""
        table, inside = np.zeros((len(self.lengths), horizon)), self.time < horizon
        table[self.episode[inside], self.time[inside]] = values[inside]
        return table


def stretches(episodes: Iterable[Episode], steps: int) -> Iterator[Episode]:
    """Each episode in parts of that many steps. Its last part may be shorter."""
    for episode in episodes:
        yield from episode.parts(steps)


def _columns(episode: Episode, spec: Spec) -> tuple[Array, ...]:
    steps, proposed = len(episode), episode.own_actions.astype(np.float64)
    centre, half_range = spec.policy_range
    # Whether base and correction together pass a bound is for the plant to say, since no base
    # action is recorded for an episode's last observation.
    actions = proposed.clip(centre - half_range, centre + half_range)
    likelihoods = np.full(steps, np.nan)
    if episode.log_likelihoods is not None:
        known = np.isfinite(episode.log_likelihoods)
        likelihoods[known] = episode.log_likelihoods[known]
    if (theirs := taken_over(episode, spec)).any():
        actions[theirs] = learned_actions(episode, spec).reshape(steps, -1)[theirs]
        likelihoods[theirs] = np.nan
    draws = np.full_like(proposed, np.nan) if episode.draws is None else episode.draws
    rewards = episode.rewards.copy()
    rewards[-1] -= episode.penalty
    inputs = spec.flatten(episode.observations, episode.context)
    return inputs, actions, proposed, draws.reshape(steps, -1), likelihoods, rewards
