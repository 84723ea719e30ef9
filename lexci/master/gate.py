"""Decides which of the learner's policies minions get."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from lexci.config.schema import Config
from lexci.core.errors import UsageError
from lexci.core.learner import State
from lexci.core.policy import Policy
from lexci.master.evidence import Evidence
from lexci.master.round import Round
from lexci.master.trainer import Trainer
from lexci.offline.evaluation.comparison import compare
from lexci.offline.evaluation.target import check_possible
from lexci.wire.policy_codec import decode_policy, encode_policy
from lexci.wire.v1 import data_pb2

log = logging.getLogger(__name__)

_STREAM = 2**31  # keeps these draws apart from the jobs' seeds
_REST = 3.0  # in haste, the learner gets so many times as long as the last scoring took


@dataclass
class _Memo:
    """What a resume needs, besides the policies."""

    updates: int = 0  # behind the policy on the bench
    validated: bool = False  # that policy has had its round
    on_probation: bool = False  # it is the best one, brought back
    in_a_row: int = 0  # policies held back since the last that passed
    best: list[float] | None = None  # the best round's mean return, and the variance of that mean
    best_updates: int = 0
    held_back: int = 0
    overruled: int = 0
    rolled_back: int = 0


class Gate:
    """The learner never waits for it and is never set back; only `policy` is."""

    def __init__(
        self, config: Config, trainer: Trainer, evidence: Evidence, versions: Callable[[], int]
    ) -> None:
        assert config.gate is not None
        try:
            check_possible(trainer.policy, trainer.policy.spec)
        except UsageError as error:
            raise config.error("gate", f"must be null: {error}") from None
        self._config, self._settings = config, config.gate
        self._trainer = trainer
        self._evidence = evidence
        self._versions = versions
        self.policy = trainer.policy
        self._best: Policy | None = None
        self._memo = _Memo(updates=trainer.learner.updates)
        self._seen = trainer.policy.version
        self._rested_at = 0.0

    @property
    def updates(self) -> int:
        return self._memo.updates

    @property
    def validated(self) -> bool:
        return self._memo.validated

    def counts(self) -> dict[str, int]:
        return {key: getattr(self._memo, key) for key in ("held_back", "overruled", "rolled_back")}

    def describe(self) -> str:
        memo = self._memo
        now = ["the best policy is back on the bench"] if memo.on_probation else []
        if memo.in_a_row:
            now.append(f"holding back, {memo.in_a_row} of at most {self._settings.patience}")
        so_far = (
            f"{memo.held_back} held back, {memo.overruled} let through although worse, "
            f"{memo.rolled_back} rolled back"
        )
        return f"{'; '.join(now) or 'open'} ({so_far})"

    def review(self, cycle: int, in_haste: bool) -> tuple[float | None, bool | None]:
        """Pass or hold back the newest policy. Returns its estimated gain, and whether it is held.

        `in_haste` says that steps keep coming meanwhile. Then a turn may be skipped.
        """
        new, memo, began = self._trainer.policy, self._memo, time.monotonic()
        if new.version == self._seen or (in_haste and began < self._rested_at):
            return None, None
        self._seen, rng = new.version, np.random.default_rng([self._config.seed, _STREAM, cycle])
        found = compare(
            new, self.policy, self._evidence.episodes(rng), self._config.algorithm.gamma, rng
        )
        self._rested_at = began + (1 + _REST) * (time.monotonic() - began)
        gain, doubt = found or (None, 0.0)
        # After a failure that fitted Q did not foresee, there is no benefit of the doubt.
        allowed = self._settings.margin + (0 if memo.on_probation else doubt)
        if gain is not None and not gain >= -allowed:
            what = f"policy {new.version} (estimated gain {gain:.3g})"
            if memo.in_a_row < self._settings.patience:
                memo.in_a_row += 1
                memo.held_back += 1
                log.info("the gate holds back %s", what)
                return gain, True
            memo.overruled += 1
            log.warning(
                "the bench gets %s although it scores worse: gate.patience has run out; "
                "raise that to keep such policies off for longer",
                what,
            )
        self._install(new, self._trainer.learner.updates, known_best=False)
        return gain, False

    def conclude(self, finished: Round) -> bool:
        """Take note of a validation round. True if it has failed, and the best policy is back."""
        memo, scores = self._memo, finished.scores()
        memo.validated |= finished.policy.version == self.policy.version
        mean = scores["return_mean"] or 0.0
        variance = (scores["return_std"] or 0.0) ** 2 / max(1, finished.episodes - 1)
        if finished.counts and (memo.best is None or mean > memo.best[0]):
            self._best, memo.best_updates = finished.policy, finished.updates
            memo.best = [mean, variance]
            return False
        if self._best is None or memo.best is None:
            return False
        least = memo.best[0] - self._settings.margin - 2 * math.sqrt(variance + memo.best[1])
        if finished.counts and mean >= least:
            return False
        why = (
            f"{mean:.5g} against {memo.best[0]:.5g}" if finished.counts else "a trip or a takeover"
        )
        log.warning(
            "policy %d failed validation (%s); the best is back", finished.policy.version, why
        )
        memo.rolled_back += 1
        self._install(self._renewed(self._best), memo.best_updates, known_best=True)
        return True

    def state(self) -> State:
        encoded = {
            name: encode_policy(policy).SerializeToString(deterministic=True)
            for name, policy in (("bench", self.policy), ("best", self._best))
            if policy is not None
        }
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in encoded.items()}
        return State(arrays, asdict(self._memo))

    def restore(self, state: State) -> None:
        policies = {
            name: decode_policy(data_pb2.Policy.FromString(data.tobytes()), self.policy.spec)
            for name, data in state.arrays.items()
        }
        self.policy, self._best = self._renewed(policies["bench"]), policies.get("best")
        self._memo = _Memo(**state.values)

    def inherit(self, best: Policy, mean: float) -> None:
        """From the rounds that a run had before the gate was turned on."""
        self._best, self._memo.best = best, [mean, 0.0]

    def _install(self, policy: Policy, updates: int, known_best: bool) -> None:
        memo = self._memo
        self.policy, memo.updates, memo.in_a_row = policy, updates, 0
        memo.validated = memo.on_probation = known_best

    def _renewed(self, policy: Policy) -> Policy:
        """Jobs are keyed by the version, so an old one must not come again."""
        return policy.replace(version=self._versions())
