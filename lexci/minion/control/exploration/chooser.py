"""Chooses the discrete values of an action, for an Explorer."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical, categoricals
from lexci.core.errors import DataError
from lexci.core.job import Exploration
from lexci.core.policy import LOGITS, Policy
from lexci.minion.control.exploration.noise import gumbel_blocks


class Chooser:
    """Each value is the policy's likeliest or its own draw, or by chance any allowed choice."""

    def __init__(
        self,
        policy: Policy,
        settings: Sequence[Exploration],
        rngs: Sequence[np.random.Generator],
        rows: tuple[int, ...],
    ) -> None:
        self._spec, self._head = policy.spec, policy.heads[LOGITS]
        self._allowed = policy.spec.allowed if rows else policy.spec.choosable
        self._every_row, self._draws = tuple(map(np.arange, rows)), settings[0].kind == "policy"
        self._chances = np.reshape([each.random_chance for each in settings], (*rows, 1))
        self._random_steps = np.reshape([each.random_steps for each in settings], (*rows, 1))
        self._last_random_step = int(self._random_steps.max()) - 1
        self._by_chance = bool(self._chances.any())
        blocks = (block[:, slice(None) if rows else 0] for block in gumbel_blocks(self._spec, rngs))
        self._gumbels: Iterator[Array] = itertools.chain.from_iterable(blocks)

    def choose(self, features: Array | None, inputs: Array, step: int) -> tuple[list[Any], Any]:
        """Each value, and the log probability of all. A warm-up needs no `features`."""
        spec, allowed = self._spec, self._allowed(inputs)
        is_blended = self._by_chance or step <= self._last_random_step
        if features is None:
            logits = np.zeros((*inputs.shape[:-1], spec.choices))
        elif not np.isfinite(logits := self._head.rows(features)).all():
            raise DataError("the policy's output is not finite")
        if not (is_blended or self._draws):
            logits = logits if allowed is None else np.where(allowed, logits, -np.inf)
            return [v.first + logits[..., v.entries].argmax(axis=-1) for v in spec.discrete], np.nan
        each, likelihood = categoricals(spec.discrete, logits, allowed), np.zeros(())
        if is_blended:
            chances = np.where(step < self._random_steps, 1.0, self._chances)
            each = [self._blended(among, chances) for among in each]
            likelihood = np.where(self._draws | (chances[..., 0] > 0), 0.0, np.nan)
        gumbel, values = next(self._gumbels), []
        for value, among in zip(spec.discrete, each, strict=True):
            chosen = (among.log_probabilities + gumbel[..., value.entries]).argmax(axis=-1)
            values.append(value.first + chosen)
            likelihood = likelihood + among.log_probabilities[*self._every_row, chosen]
        return values, likelihood

    def _blended(self, among: Categorical, chances: Array) -> Categorical:
        allowed = np.isfinite(among.log_probabilities)
        choices = among.start + np.arange(allowed.shape[-1])
        own = among.probabilities if self._draws else among.mode() == choices
        alike = allowed / allowed.sum(axis=-1, keepdims=True)
        with np.errstate(divide="ignore"):
            return Categorical(np.log((1 - chances) * own + chances * alike), among.start)
