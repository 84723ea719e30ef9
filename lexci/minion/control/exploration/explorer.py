"""Proposes the actions of one job, or of several that share a pass through the policy."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.job import Job
from lexci.core.policy import MEAN, Policy
from lexci.minion.control.exploration.chooser import Chooser
from lexci.minion.control.exploration.noise import noise_blocks, noise_generator
from lexci.minion.control.exploration.parameter_noise import ParameterNoise

Proposal = tuple[Array, Any]


@dataclass(frozen=True, eq=False)
class Carryover:
    """What one fragment of an episode leaves to the explorer of the next."""

    noise: Array  # in physical units or, if it is the policy's own, in its deviations
    memory: list[Array]


class Explorer:
    """For a list of jobs, with one kind of noise, every array has a row for each job."""

    def __init__(self, jobs: Job | list[Job], policy: Policy, *earlier: Carryover | None) -> None:
        """`earlier` has an entry for each job, unless all of them begin an episode."""
        rows, jobs = ((len(jobs),), jobs) if isinstance(jobs, list) else ((), [jobs])
        spec, settings = policy.spec, [job.exploration for job in jobs]
        kind, self._adds_noise = settings[0].kind, settings[0].added_sigma > 0
        if spec.choices and kind == "parameter":
            raise DataError("discrete actions cannot take parameter noise")
        self._policy, self._has_rows, self._size = policy, bool(rows), len(spec.continuous)
        self._features = policy.features_in_parallel if rows else policy.features_of_step
        self._own_noise, self._persistence = kind == "policy", settings[0].persistence
        self._min_sigma = settings[0].min_sigma
        self._centre, self._half_range = spec.continuous_range
        self._random_steps = [each.random_steps for each in settings]
        self._all_warm_until, self._any_warm_until = (
            min(self._random_steps),
            max(self._random_steps),
        )
        self._step = 0
        self.draw: Array | float = math.nan  # of the last step, before the tanh
        self._memory = policy.new_memory(*rows)
        self._noise = np.zeros((*rows, self._size))
        self._perturbed: ParameterNoise | None = None
        is_random = self._own_noise or self._adds_noise or self._any_warm_until
        rngs = list(map(noise_generator, jobs)) if is_random or kind == "parameter" else []
        self._chooser = Chooser(policy, settings, rngs, rows) if spec.choices else None
        if kind == "parameter":
            (rng,) = rngs  # its weights are its own, so such a job comes alone
            self._perturbed = ParameterNoise(policy, settings[0], rng)
        for row, carryover in enumerate(earlier):
            if carryover:
                self._take_over(row if rows else (), carryover, settings[row].random_steps)
        self._numbers: Iterator[tuple[Any, Any]] = itertools.repeat((None, math.nan))
        if is_random and self._size:
            blocks = noise_blocks(spec, settings, rngs, np.asarray(~self._noise.any(axis=-1)))
            at = slice(None) if rows else 0
            self._numbers = itertools.chain.from_iterable(
                zip(numbers[:, at], densities[:, at], strict=True) for numbers, densities in blocks
            )

    @property
    def distance(self) -> float | None:
        """How far parameter noise has moved this job's actions, if it has acted."""
        return None if self._perturbed is None else self._perturbed.distance

    def carryover(self, row: int | tuple[()] = ()) -> Carryover:
        return Carryover(self._noise[row], self._remembered(row))

    def propose(self, inputs: Array) -> Proposal:
        """A flat action in physical units, not yet clipped, and its log density given the past.

        The density is NaN for a step without noise on the action. Each discrete value adds its
        log probability.
        """
        proposal, features = next(self._numbers), None
        if self._step >= self._all_warm_until:
            uniform, features = proposal, self._features(inputs, self._memory)
            if self._size:
                proposal = self._from_policy(features, inputs, *proposal)
                if self._step < self._any_warm_until:
                    proposal = self._for_warm_rows(uniform, proposal)
        elif self._memory:  # it follows the episode, whoever acts
            self._features(inputs, self._memory)
            if self._perturbed:
                self._perturbed.follow(inputs)
        if self._chooser:
            chosen, likelihood = self._chooser.choose(features, inputs, self._step)
            likelihood = likelihood + proposal[1] if self._size else likelihood
            proposal = self._policy.spec.joined(proposal[0], chosen), likelihood
        if self._memory:
            self._policy.remember(self._memory, proposal[0])
            if self._perturbed:
                self._perturbed.remember(proposal[0])
        self._step += 1
        return proposal

    def _from_policy(
        self, features: Array, inputs: Array, numbers: Array, density: Any
    ) -> Proposal:
        """The continuous values."""
        if self._own_noise:
            gaussian = self._policy.gaussian_of(features)
            if self._min_sigma:
                wider = np.maximum(gaussian.log_sigma, math.log(self._min_sigma))
                gaussian = replace(gaussian, log_sigma=wider)
            normal, surplus = self._correlated(numbers) if self._persistence else (numbers, 0.0)
            draw = self.draw = gaussian.mean + np.exp(gaussian.log_sigma) * normal
            if self._chooser:
                spec = self._policy.spec
                self.draw = spec.joined(draw, [draw[..., 0] * np.nan] * len(spec.discrete))
            action = gaussian.actions(draw)
            return action, gaussian.log_likelihood(action, draw) + surplus
        head = self._policy.heads[MEAN]
        mean = (head.rows(features) if self._has_rows else head(features)).astype(np.float64)
        if self._perturbed:
            mean = self._perturbed.around(mean, inputs)
        action = self._half_range * mean + self._centre
        if not self._adds_noise:
            return action, math.nan
        if self._persistence:
            numbers = self._noise = numbers + self._persistence * self._noise
        return action + numbers, density

    def _correlated(self, numbers: Array) -> tuple[Array, Array]:
        """Standard normal numbers that follow on the last, and by how much the past raises their
        log density."""
        follows = self._noise.any(axis=-1, keepdims=True)
        fresh = np.where(follows, math.sqrt(1 - self._persistence**2), 1.0)
        self._noise = fresh * numbers + self._persistence * self._noise
        return self._noise, ((self._noise**2 - numbers**2) / 2 - np.log(fresh)).sum(axis=-1)

    def _for_warm_rows(self, uniform: Proposal, others: Proposal) -> Proposal:
        warm = np.greater(self._random_steps, self._step)
        self._noise[warm] = 0
        self.draw = np.where(warm[:, None], np.nan, self.draw)
        return np.where(warm[:, None], uniform[0], others[0]), np.where(warm, uniform[1], others[1])

    def _remembered(self, row: int | tuple[()]) -> list[Array]:
        """Views of one episode's memory."""
        memories = filter(None, (self._memory, self._perturbed.memory if self._perturbed else None))
        return [values[row] for memory in memories for values in (*memory.hidden, memory.action)]

    def _take_over(self, row: int | tuple[()], earlier: Carryover, random_steps: int) -> None:
        if not random_steps:
            self._noise[row] = earlier.noise
        own = self._remembered(row)
        if list(map(len, own)) == list(map(len, earlier.memory)):  # the network has its shape still
            for values, kept in zip(own, earlier.memory, strict=True):
                values[:] = kept
