"""Two small plants whose policies' values can be worked out exactly."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

from lexci import Episode, Spec
from lexci.core.arrays import Array

HORIZON = 10


class Mdp:
    """Five states and two actions, with noisy rewards. The last state ends the episode."""

    spec = Spec.from_spaces(Discrete(5), Discrete(2))
    _moves = np.array(  # by action, state and next state
        [
            [
                [0.7, 0.3, 0, 0, 0],
                [0.6, 0.3, 0.1, 0, 0],
                [0.1, 0.6, 0.3, 0, 0],
                [0, 0.2, 0.5, 0.2, 0.1],
            ],
            [
                [0.2, 0.7, 0.1, 0, 0],
                [0.1, 0.2, 0.7, 0, 0],
                [0, 0.1, 0.2, 0.6, 0.1],
                [0, 0, 0.1, 0.5, 0.4],
            ],
        ]
    )
    _rewards = np.array([[-2.0, -1.5, -1.0, -0.5], [-2.5, -1.0, -1.5, 0.5]])
    _first = np.array([0.5, 0.3, 0.2, 0.0])
    logging = np.array([[0.5, 0.5], [0.6, 0.4], [0.4, 0.6], [0.5, 0.5]])  # by state and action

    def __init__(self, shift: float = 0.15) -> None:
        """The target policy takes action 1 more often than the logging one, by `shift`."""
        self.target = self.logging + np.array([-shift, shift])

    def policy(self, observation: int) -> Array:
        return np.array(self.target[observation])

    def value(self, gamma: float = 1.0, horizon: int = HORIZON) -> float:
        values = np.zeros(5)
        for _ in range(horizon):
            values[:4] = (self.target.T * (self._rewards + gamma * self._moves @ values)).sum(
                axis=0
            )
        return float(self._first @ values[:4])

    def episodes(self, count: int, rng: np.random.Generator) -> list[Episode]:
        states, actions = np.zeros((2, count, HORIZON + 1), np.int64)
        states[:, 0] = rng.choice(4, count, p=self._first)
        for t in range(HORIZON):
            here = states[:, t] % 4
            actions[:, t] = rng.random(count) < self.logging[here, 1]
            below = self._moves[actions[:, t], here].cumsum(axis=1)[:, :-1]
            states[:, t + 1] = (below < rng.random((count, 1))).sum(axis=1)
        episodes = []
        for seen, done in zip(states, actions, strict=True):
            steps = int(np.argmax(seen == 4)) or HORIZON
            where, done = seen[:steps], done[:steps]
            episode = Episode(
                observations=seen[: steps + 1],
                actions=done,
                rewards=self._rewards[done, where] + rng.normal(0, 0.5, steps),
                log_likelihoods=np.log(self.logging[where, done]),
                terminated=seen[steps] == 4,
                truncated=seen[steps] != 4,
            )
            episodes.append(episode)
        return episodes


class LinearQuadratic:
    """A mass with process noise, under Gaussian state feedback. The bounds are never reached."""

    spec = Spec.from_spaces(Box(-np.inf, np.inf, (2,), np.float64), Box(-20, 20, (1,), np.float64))
    _a, _b = np.array([[1.0, 0.2], [0.0, 0.95]]), np.array([0.02, 0.2])
    _state_costs, _action_cost = np.array([1.0, 0.3]), 0.1
    _process_noise, _logging_noise, _target_noise = 0.1, 1.0, 0.9
    _logging_gain = np.array([-0.4, -0.6])

    def __init__(self, shift: float = 0.2) -> None:
        """The target policy's gains are stiffer than the logging one's, by `shift`."""
        self._gain = self._logging_gain - shift

    def policy(self, observation: Array) -> tuple[float, float]:
        return float(self._gain @ observation), self._target_noise

    def value(self, gamma: float = 1.0, horizon: int = HORIZON) -> float:
        closed, variance = self._a + np.outer(self._b, self._gain), self._target_noise**2
        noise = variance * np.outer(self._b, self._b) + self._process_noise**2 * np.eye(2)
        covariance, total = np.eye(2), 0.0
        for t in range(horizon):
            effort = self._gain @ covariance @ self._gain + variance
            total -= gamma**t * (
                self._state_costs @ covariance.diagonal() + self._action_cost * effort
            )
            covariance = closed @ covariance @ closed.T + noise
        return float(total)

    def episodes(self, count: int, rng: np.random.Generator) -> list[Episode]:
        states, draws = np.zeros((count, HORIZON + 1, 2)), rng.normal(size=(count, HORIZON))
        states[:, 0], actions = rng.normal(size=(count, 2)), self._logging_noise * draws
        for t in range(HORIZON):
            actions[:, t] += states[:, t] @ self._logging_gain
            states[:, t + 1] = states[:, t] @ self._a.T + np.outer(actions[:, t], self._b)
            states[:, t + 1] += rng.normal(0, self._process_noise, (count, 2))
        rewards = -(states[:, :-1] ** 2) @ self._state_costs - self._action_cost * actions**2
        densities = -0.5 * draws**2 - math.log(self._logging_noise * math.sqrt(2 * math.pi))
        return [
            Episode(
                observations=s, actions=a[:, None], rewards=r, log_likelihoods=d, truncated=True
            )
            for s, a, r, d in zip(states, actions, rewards, densities, strict=True)
        ]
