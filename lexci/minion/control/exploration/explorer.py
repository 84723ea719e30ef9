"""Proposes the actions of one job, or of several that share a pass through the policy."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical
from lexci.core.errors import DataError
from lexci.core.job import Job
from lexci.core.network import Memory
from lexci.core.policy import MEAN, Policy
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
        if spec.choices and (self._adds_noise or kind == "parameter"):
            raise DataError(f"discrete actions cannot take {kind} noise")
        self._policy, self._actor = policy, _PolicyOnRows(policy) if rows else policy
        self._allowed = spec.allowed if rows else spec.choosable
        self._every_row = tuple(map(np.arange, rows))
        self._own_noise, self._persistence = kind == "policy", settings[0].persistence
        self._min_sigma = settings[0].min_sigma
        self._centre, self._half_range = spec.policy_range
        self._random_steps = [each.random_steps for each in settings]
        self._all_warm_until, self._any_warm_until = (
            min(self._random_steps),
            max(self._random_steps),
        )
        self._step = 0
        self.draw: Array | float = math.nan  # of the last step, before the tanh
        self._memory = policy.new_memory(*rows)
        self._noise = np.zeros((*rows, spec.action.size))
        self._perturbed: ParameterNoise | None = None
        rngs: Iterable[np.random.Generator] = map(noise_generator, jobs)
        if kind == "parameter":
            (rng,) = rngs = list(rngs)  # its weights are its own, so such a job comes alone
            self._perturbed = ParameterNoise(policy, settings[0], rng)
        for row, carryover in enumerate(earlier):
            if carryover:
                self._take_over(row if rows else (), carryover, settings[row].random_steps)
        self._numbers: Iterator[tuple[Any, Any]] = itertools.repeat((None, math.nan))
        if self._own_noise or self._adds_noise or self._any_warm_until:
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

        The density is NaN for a step without noise on the action. For a discrete action it is a
        probability.
        """
        numbers, density = next(self._numbers)
        if self._step < self._all_warm_until:
            if self._memory:  # it follows the episode, whoever acts
                follow = self._actor.likeliest if self._policy.spec.choices else self._actor.mean
                follow(inputs, self._memory)
                if self._perturbed:
                    self._perturbed.follow(inputs)
            proposal = self._uniform(inputs, numbers, density)
        else:
            proposal = self._from_policy(inputs, numbers, density)
            if self._step < self._any_warm_until:
                proposal = self._for_warm_rows(self._uniform(inputs, numbers, density), proposal)
        if self._memory:
            self._policy.remember(self._memory, proposal[0])
            if self._perturbed:
                self._perturbed.remember(proposal[0])
        self._step += 1
        return proposal

    def _uniform(self, inputs: Array, numbers: Array, density: Any) -> Proposal:
        spec = self._policy.spec
        if not spec.choices:
            return numbers, density
        alike = Categorical.of(np.zeros(numbers.shape), self._allowed(inputs), spec.first_choice)
        return self._choose(alike, numbers)

    def _from_policy(self, inputs: Array, numbers: Array, density: Any) -> Proposal:
        actor, memory = self._actor, self._memory
        if self._policy.spec.choices:
            if self._own_noise:
                return self._choose(actor.categorical(inputs, memory), numbers)
            return actor.likeliest(inputs, memory), math.nan
        if self._own_noise:
            gaussian = actor.gaussian(inputs, memory)
            if self._min_sigma:
                wider = np.maximum(gaussian.log_sigma, math.log(self._min_sigma))
                gaussian = replace(gaussian, log_sigma=wider)
            normal, surplus = self._correlated(numbers) if self._persistence else (numbers, 0.0)
            draw = self.draw = gaussian.mean + np.exp(gaussian.log_sigma) * normal
            action = gaussian.actions(draw)
            return action, gaussian.log_likelihood(action, draw) + surplus
        mean = actor.mean(inputs, memory).astype(np.float64)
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

    def _choose(self, among: Categorical, gumbel: Array) -> Proposal:
        chosen = (among.log_probabilities + gumbel).argmax(axis=-1)
        return among.start + chosen[..., None], among.log_probabilities[*self._every_row, chosen]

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


class _PolicyOnRows:
    """What a Policy computes for one input, for one step of several episodes."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def mean(self, inputs: Array, memory: Memory | None) -> Array:
        return self._policy.heads[MEAN].rows(self._policy.features_in_parallel(inputs, memory))

    def _distribution(self, inputs: Array, memory: Memory | None) -> Any:
        features = self._policy.features_in_parallel(inputs, memory)
        found = self._policy.distribution_of(features, inputs)
        if isinstance(found, Categorical) and np.isnan(found.log_probabilities).any():
            raise DataError("the policy's output is not finite")
        return found

    gaussian = categorical = _distribution

    def likeliest(self, inputs: Array, memory: Memory | None) -> Array:
        return Categorical.mode(self._distribution(inputs, memory))
