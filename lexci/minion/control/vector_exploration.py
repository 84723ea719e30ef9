"""Proposes the actions of several jobs at once. Each gets the noise that it would get alone."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical, Gaussian
from lexci.core.errors import DataError
from lexci.core.job import Assignment, Job
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Spec
from lexci.minion.control.exploration import NOISE_BLOCK, Explorer, noise_generator


class Proposals(NamedTuple):
    """Rows of what `Explorer.propose` returns, and of its `draw`. NaN stands for none."""

    actions: Array
    log_likelihoods: Array
    draws: Array


class VectorExplorer:
    """Neighbouring jobs with the same policy and kind of noise share one pass through it."""

    def __init__(self, assignments: Sequence[Assignment]) -> None:
        self._parts: list[tuple[slice, _Abreast | _Alone]] = []
        self._alone: dict[int, Explorer] = {}
        start = 0
        for (policy, kind, _), group in itertools.groupby(assignments, _sort):
            jobs = [assignment.job for assignment in group]
            if kind == "parameter":  # each job has weights of its own
                explorers = [Explorer(job, policy) for job in jobs]
                self._alone.update(enumerate(explorers, start))
            part = _Alone(explorers) if kind == "parameter" else _Abreast(jobs, policy)
            self._parts.append((slice(start, start := start + len(jobs)), part))

    def distance(self, row: int) -> float | None:
        return self._alone[row].distance if row in self._alone else None

    def propose(self, inputs: Array) -> Proposals:
        parts = [part.propose(inputs[rows]) for rows, part in self._parts]
        if len(parts) == 1:
            return parts[0]
        return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def _sort(assignment: Assignment) -> tuple[Policy, str, float]:
    noise = assignment.job.exploration
    return assignment.policy, noise.kind, noise.persistence


class _Alone:
    def __init__(self, explorers: list[Explorer]) -> None:
        self._explorers = explorers

    def propose(self, inputs: Array) -> Proposals:
        proposals = map(Explorer.propose, self._explorers, inputs)
        actions, likelihoods = map(np.array, zip(*proposals, strict=True))
        return Proposals(actions, likelihoods, np.full(actions.shape, np.nan))


class _Abreast:
    def __init__(self, jobs: list[Job], policy: Policy) -> None:
        spec, noises = policy.spec, [job.exploration for job in jobs]
        self._policy = policy
        self._own_noise, self._persistence = noises[0].kind == "policy", noises[0].persistence
        self._sigma = np.array([[noise.added_sigma] for noise in noises])
        if spec.choices and self._sigma.any():
            raise DataError(f"discrete actions cannot take {noises[0].kind} noise")
        with np.errstate(divide="ignore"):
            self._log_sigma = np.where(self._sigma > 0, np.log(self._sigma), np.nan)[:, 0]
        self._random_steps = np.array([noise.random_steps for noise in noises])
        self._warm_until = int(self._random_steps.max())
        self._adds_noise = bool(self._sigma.any())
        noisy = any(noise.has_likelihood for noise in noises)
        self._blocks = [_blocks(job, spec) for job in jobs] if noisy else []
        self._memory = policy.new_memory(len(jobs))
        self._centre, self._half_range = spec.policy_range
        self._log_volume = float(np.log(self._half_range).sum())
        self._width = spec.choices or spec.action.size
        self._block = np.zeros((NOISE_BLOCK, len(jobs), self._width))
        self._noise = np.zeros((len(jobs), self._width))  # in units of sigma
        self._no_likelihoods = np.full(len(jobs), np.nan)
        self._no_draws = np.full((len(jobs), spec.action.size), np.nan)
        self._step = 0

    def propose(self, inputs: Array) -> Proposals:
        policy = self._policy
        if self._blocks and not self._step % NOISE_BLOCK:
            self._block = np.stack(list(map(next, self._blocks)), axis=1)
        numbers = self._block[self._step % NOISE_BLOCK]
        features = policy.features_abreast(inputs, self._memory)
        if policy.spec.choices:
            proposals = self._discrete(features, inputs, numbers)
        elif self._own_noise:
            gaussian = policy.distribution_of(features, inputs)
            assert isinstance(gaussian, Gaussian)
            draws = gaussian.mean + np.exp(gaussian.log_sigma) * numbers
            actions = gaussian.actions(draws)
            proposals = Proposals(actions, gaussian.log_likelihood(actions, draws), draws)
        else:
            proposals = self._around(policy.heads[MEAN].rows(features), numbers)
        if self._step < self._warm_until:
            proposals = self._warmed_up(proposals, inputs, numbers)
        if self._memory:
            policy.remember(self._memory, proposals.actions)
        self._step += 1
        return proposals

    def _around(self, means: Array, normal: Array) -> Proposals:
        actions = self._half_range * means.astype(np.float64) + self._centre
        if not self._adds_noise:
            return Proposals(actions, self._no_likelihoods, self._no_draws)
        size, noise = self._width, normal
        constant = self._log_volume + size * math.log(2 * math.pi) / 2
        likelihoods = -0.5 * (normal * normal).sum(axis=1) - size * self._log_sigma - constant
        if self._persistence:
            goes_on = self._step > self._random_steps  # the first draw has the full spread
            fresh = np.where(goes_on, math.sqrt(1 - self._persistence**2), 1.0)
            kept = goes_on * self._persistence
            noise = self._noise = fresh[:, None] * normal + kept[:, None] * self._noise
            likelihoods -= size * np.log(fresh)
        actions += noise * self._sigma * self._half_range
        return Proposals(actions, likelihoods, self._no_draws)

    def _discrete(self, features: Array, inputs: Array, gumbel: Array) -> Proposals:
        among = self._policy.distribution_of(features, inputs)
        assert isinstance(among, Categorical)
        if np.isnan(among.log_probabilities).any():
            raise DataError("the policy's output is not finite")
        if self._own_noise:
            return self._chosen(among, gumbel)
        return Proposals(among.mode(), self._no_likelihoods, self._no_draws)

    def _chosen(self, among: Categorical, gumbel: Array) -> Proposals:
        actions = among.start + (among.log_probabilities + gumbel).argmax(axis=1, keepdims=True)
        return Proposals(actions, among.log_likelihood(actions), self._no_draws)

    def _warmed_up(self, proposals: Proposals, inputs: Array, numbers: Array) -> Proposals:
        """With uniform actions for the jobs that have random steps left."""
        spec, warm = self._policy.spec, self._step < self._random_steps
        if spec.choices:
            alike = Categorical.of(np.zeros(numbers.shape), spec.allowed(inputs), spec.first_choice)
            actions, likelihoods, _ = self._chosen(alike, numbers)
        else:
            actions = self._centre + self._half_range * numbers
            likelihoods = np.array(-self._width * math.log(2) - self._log_volume)
        return Proposals(
            np.where(warm[:, None], actions, proposals.actions),
            np.where(warm, likelihoods, proposals.log_likelihoods),
            np.where(warm[:, None], np.nan, proposals.draws),
        )


def _blocks(job: Job, spec: Spec) -> Iterator[Array]:
    """The random numbers that the job's own Explorer would use, a row for each step."""
    rng, noise = noise_generator(job), job.exploration
    shape = NOISE_BLOCK, spec.choices or spec.action.size
    while spec.choices:
        yield rng.gumbel(size=shape)
    whole_blocks, rest = divmod(noise.random_steps, NOISE_BLOCK)
    for _ in range(whole_blocks):
        yield rng.uniform(-1, 1, shape)
    head = rng.uniform(-1, 1, (rest, shape[1]))
    while True:
        normal = rng.standard_normal(shape)[:: -1 if noise.added_sigma else 1]  # as it pops them
        yield np.concatenate([head, normal[: NOISE_BLOCK - rest]])
        head = normal[NOISE_BLOCK - rest :]
