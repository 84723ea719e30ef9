"""The estimators, each for many resamples of the episodes at once.

Per-decision importance sampling is by Precup, Sutton and Singh (2000), and the doubly robust
estimator by Jiang and Li (2016).

After a termination an episode earns nothing. One that is cut off before the horizon says nothing
about the steps after that, so those that went on stand in for it, as in a Kaplan-Meier estimate.
"""

import numpy as np

from lexci.core.arrays import Array


def resamples(episodes: int, rng: np.random.Generator, count: int) -> Array:
    """Each episode's share in each bootstrap resample: (count, episodes)."""
    picks = rng.integers(episodes, size=(count, episodes)) + episodes * np.arange(count)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape) / episodes


def effective_sample_size(weights: Array) -> Array:
    """Kish's, along the first axis."""
    sizes: Array = weights.sum(axis=0) ** 2 / np.maximum((weights**2).sum(axis=0), 1e-300)
    return sizes


class Returns:
    """Of E episodes. Tables have the shape (E, horizon), and `shares` (resamples, E)."""

    def __init__(self, rewards: Array, lengths: Array, terminated: Array, gamma: float) -> None:
        time, lengths = np.arange(rewards.shape[1]), lengths[:, None]
        self._rewards = rewards
        self._log_discounts = time * np.log(gamma)
        self._acted = time < lengths
        self._cut_off = (time == lengths) & ~terminated[:, None]
        self._ended = (time == lengths - 1) & terminated[:, None]

    def behaviour(self, shares: Array) -> Array:
        return self._total(shares @ self._rewards, self._log_lift(shares))

    def importance_sampling(self, shares: Array, log_ratios: Array) -> Array:
        weights, shift = self._weights(log_ratios)
        return self._total(shares @ (weights * self._rewards), shift + self._log_lift(shares))

    def weighted(self, shares: Array, log_ratios: Array) -> Array:
        """Each step's weights add up to 1. An episode that has ended keeps its last weight."""
        weights, shift = self._weights(log_ratios)
        log_scale = shift + self._log_lift(shares)
        with np.errstate(divide="ignore"):
            running = np.log(shares @ weights) + log_scale
            ended = np.log(shares @ (weights * self._ended)) + log_scale
        running[:, 1:] = np.logaddexp(
            running[:, 1:], np.logaddexp.accumulate(ended, axis=1)[:, :-1]
        )
        log_scale -= np.where(np.isfinite(running), running, np.inf)
        return self._total(shares @ (weights * self._rewards), log_scale)

    def doubly_robust(self, shares: Array, log_ratios: Array, q: Array, v: Array) -> Array:
        weights, shift = self._weights(log_ratios)
        # A step's own error, and the value of where it led: both carry that step's weight.
        terms = self._rewards - q
        terms[:, :-1] += np.exp(np.diff(self._log_discounts)) * v[:, 1:]
        corrections = self._total(shares @ (weights * terms), shift + self._log_lift(shares))
        values: Array = shares @ v[:, 0] + corrections
        return values

    def effective_sample_size(self, log_ratios: Array) -> float:
        """At the step where it is least."""
        count = len(self._rewards)
        lift = self._log_lift(np.full((1, count), 1 / count))
        logs = np.cumsum(log_ratios + self._acted * np.diff(lift, prepend=0), axis=1)
        logs[np.cumsum(self._cut_off, axis=1) > 0] = -np.inf
        return float(effective_sample_size(np.exp(logs - _largest(logs))).min())

    def _weights(self, log_ratios: Array) -> tuple[Array, Array]:
        """Each step's product of ratios over the largest at its time, and that one's logarithm."""
        logs = np.where(self._acted, np.cumsum(log_ratios, axis=1), -np.inf)
        shift = _largest(logs)
        return np.exp(logs - shift), shift

    def _log_lift(self, shares: Array) -> Array:
        """For how many episodes each one stands that is still running at a step."""
        if not self._cut_off.any():
            return np.zeros((len(shares), self._acted.shape[1]))
        running = shares @ self._acted
        lost = np.divide(shares @ self._cut_off, running, np.zeros_like(running), where=running > 0)
        return np.cumsum(np.log1p(lost), axis=1)

    def _total(self, sums: Array, log_scale: Array) -> Array:
        with np.errstate(all="ignore"):
            sizes = np.exp(np.log(np.abs(sums)) + log_scale + self._log_discounts)
            totals: Array = (np.sign(sums) * sizes).sum(axis=1)
        return totals


def _largest(logs: Array) -> Array:
    largest = logs.max(axis=0)
    return np.where(np.isfinite(largest), largest, 0.0)
