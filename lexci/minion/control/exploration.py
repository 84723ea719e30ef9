"""Turns the policy's action into the one to try."""

import math

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical
from lexci.core.errors import DataError
from lexci.core.job import Job
from lexci.core.network import Memory
from lexci.core.policy import Policy
from lexci.minion.control.parameter_noise import ParameterNoise

_NOISE_STREAM = 1  # keeps these draws apart from the reset's and the relabelling's
NOISE_BLOCK = 256  # steps of noise drawn at once


def noise_generator(job: Job) -> np.random.Generator:
    return np.random.default_rng([job.seed, _NOISE_STREAM])


def has_draws(job: Job, policy: Policy) -> bool:
    return job.exploration.kind == "policy" and policy.distribution_name == "tanh_gaussian"


class Explorer:
    """Proposes one job's actions. `previous` is the explorer of the fragment before, if any."""

    def __init__(self, job: Job, policy: Policy, previous: "Explorer | None" = None) -> None:
        noise = job.exploration
        self._policy = policy
        self._rng = noise_generator(job)
        self._random_steps = noise.random_steps
        self._own_noise = noise.kind == "policy"
        self._sigma, self._persistence = noise.added_sigma, noise.persistence
        # The share of new noise that keeps the standard deviation at sigma, whatever theta is.
        self._fresh = math.sqrt(1 - self._persistence**2)
        self._noise: Array | None = None if previous is None else previous._noise
        self._draws: list[tuple[Array, float]] = []
        self._centre, self._half_range = policy.spec.policy_range
        self._log_volume = float(np.log(self._half_range).sum())
        self.draw: Array | None = None  # of the last step, before the tanh
        self._memory: Memory | None = policy.new_memory()
        if previous and previous._memory and self._memory and self._memory.fits(previous._memory):
            self._memory = previous._memory
        if policy.spec.choices and (self._sigma or noise.kind == "parameter"):
            raise DataError(f"discrete actions cannot take {noise.kind} noise")
        self._perturbed: ParameterNoise | None = None
        if noise.kind == "parameter":
            before = None if previous is None else previous._perturbed
            self._perturbed = ParameterNoise(policy, noise, self._rng, before)

    @property
    def distance(self) -> float | None:
        """How far parameter noise has moved this job's actions, if it has acted."""
        return None if self._perturbed is None else self._perturbed.distance

    def propose(self, flat_input: Array) -> tuple[Array, float]:
        """A flat action in physical units, not yet clipped, and its log density given the past.

        The density is NaN for a step without noise on the action. For a discrete action it is a
        probability.
        """
        if self._random_steps:
            self._random_steps -= 1
            if self._memory:  # it follows the episode, whoever acts
                self._without_noise(flat_input)
                if self._perturbed:
                    self._perturbed.follow(flat_input)
            proposal = self._uniform(flat_input)
        elif self._own_noise:
            proposal = self._from_policy(flat_input)
        elif self._sigma:
            proposal = self._with_noise(flat_input)
        elif self._perturbed:
            clean = self._policy.mean(flat_input, self._memory).astype(np.float64)
            action = self._perturbed.around(clean, flat_input)
            proposal = self._half_range * action + self._centre, math.nan
        else:
            proposal = self._without_noise(flat_input), math.nan
        if self._memory:
            self._policy.remember(self._memory, proposal[0])
            if self._perturbed:
                self._perturbed.remember(proposal[0])
        return proposal

    def _without_noise(self, flat_input: Array) -> Array:
        policy = self._policy
        if policy.spec.choices:
            return policy.likeliest(flat_input, self._memory)
        mean = policy.mean(flat_input, self._memory).astype(np.float64)
        action: Array = self._half_range * mean + self._centre
        return action

    def _uniform(self, flat_input: Array) -> tuple[Array, float]:
        spec, size = self._policy.spec, len(self._centre)
        if spec.choices:
            allowed = spec.choosable(flat_input)
            return self._choose(Categorical.of(np.zeros(spec.choices), allowed, spec.first_choice))
        action = self._centre + self._half_range * self._rng.uniform(-1, 1, size)
        return action, -size * math.log(2) - self._log_volume

    def _with_noise(self, flat_input: Array) -> tuple[Array, float]:
        action = self._half_range * self._policy.mean(flat_input, self._memory).astype(np.float64)
        if not self._draws:
            self._draw_block()
        noise, density = self._draws.pop()
        if self._persistence:
            if self._noise is None:  # the first draw has the full spread
                noise, density = noise / self._fresh, density + len(noise) * math.log(self._fresh)
            else:
                noise = noise + self._persistence * self._noise
            self._noise = noise
        return action + self._centre + noise, density

    def _from_policy(self, flat_input: Array) -> tuple[Array, float]:
        if self._policy.spec.choices:
            return self._choose(self._policy.categorical(flat_input, self._memory))
        gaussian = self._policy.gaussian(flat_input, self._memory)
        self.draw = gaussian.draw(self._rng)
        action = gaussian.actions(self.draw)
        return action, float(gaussian.log_likelihood(action, self.draw))

    def _choose(self, among: Categorical) -> tuple[Array, float]:
        action = among.sample(self._rng)
        return action, float(among.log_probabilities[action[0] - among.start])

    def _draw_block(self) -> None:
        """The new part of each step's noise in physical units, with its log density."""
        size, spread = len(self._centre), self._sigma * self._fresh
        draws = self._rng.standard_normal((NOISE_BLOCK, size))
        densities = -0.5 * (draws**2).sum(axis=1) - self._log_volume
        densities -= size * math.log(spread * math.sqrt(2 * math.pi))
        self._draws = list(zip(draws * spread * self._half_range, densities.tolist(), strict=True))
