"""Decides which of the learner's policies minions get."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields

import numpy as np

from lexci.config import running
from lexci.core.learner import State
from lexci.core.policy import Policy
from lexci.core.text import rounded
from lexci.master.evaluation.round import Round
from lexci.wire.policy_codec import policy_as_array, policy_from_array

log = logging.getLogger(__name__)

_STREAM = 2**31  # keeps these draws apart from the jobs' seeds
_REST = 3.0  # in haste, the learner gets so many times as long as the last scoring took

# How much more a new policy earns, and how much of that may be nothing. None: too little is known.
Gain = tuple[float, float] | None
Judge = Callable[[list[tuple[Policy, Policy]], np.random.Generator], list[Gain]]  # new, then old


@dataclass
class OnBench:
    """The policy that minions get of a learner, or of one member of an ensemble."""

    policy: Policy
    updates: int  # behind it
    validated: bool = False  # it has had its round
    on_probation: bool = False  # it is the best one, brought back
    in_a_row: int = 0  # policies held back since it passed


@dataclass
class _Memo:
    best: list[float] | None = None  # the best round's mean return, and the variance of that mean
    best_updates: int = 0
    held_back: int = 0
    overruled: int = 0
    rolled_back: int = 0


class Gate:
    """The learner never waits for it and is never set back; only `on_bench` is.

    Each member of an ensemble drives the bench, so each is held against its own last policy.
    """

    def __init__(
        self,
        settings: running.Gate,
        seed: int,
        on_bench: list[OnBench],
        judge: Judge,
        renewed: Callable[[Policy], Policy],  # with a version that has not been used
    ) -> None:
        self._settings, self._seed, self._judge, self._renewed = settings, seed, judge, renewed
        self.on_bench = on_bench
        self._best: Policy | None = None
        self._memo = _Memo()
        self._seen = on_bench[0].policy.version
        self._rested_at = 0.0

    def counts(self) -> dict[str, int]:
        return {key: getattr(self._memo, key) for key in ("held_back", "overruled", "rolled_back")}

    def describe(self) -> str:
        memo, back = self._memo, any(each.on_probation for each in self.on_bench)
        now = ["the best policy is back on the bench"] if back else []
        if in_a_row := max(each.in_a_row for each in self.on_bench):
            now.append(f"holding back, {in_a_row} of at most {self._settings.patience}")
        so_far = (
            f"{memo.held_back} held back, {memo.overruled} let through although worse, "
            f"{memo.rolled_back} rolled back"
        )
        return f"{'; '.join(now) or 'open'} ({so_far})"

    def review(
        self, newest: list[Policy], updates: int, cycle: int, in_haste: bool
    ) -> tuple[float | None, int | None]:
        """Pass or hold back each. Returns the lowest estimated gain, and how many are held.

        `in_haste` says that steps keep coming meanwhile. Then a turn may be skipped.
        """
        began = time.monotonic()
        if newest[0].version == self._seen or (in_haste and began < self._rested_at):
            return None, None
        self._seen, rng = newest[0].version, np.random.default_rng([self._seed, _STREAM, cycle])
        pairs = [(new, old.policy) for new, old in zip(newest, self.on_bench, strict=True)]
        gains, before = self._judge(pairs, rng), self._memo.held_back
        self._rested_at = began + (1 + _REST) * (time.monotonic() - began)
        for member, (new, gain) in enumerate(zip(newest, gains, strict=True)):
            if gain is None or self._passes(new, self.on_bench[member], *gain):
                self.on_bench[member] = OnBench(new, updates)
        return min((gain[0] for gain in gains if gain), default=None), self._memo.held_back - before

    def conclude(self, finished: Round) -> int:
        """Take note of a validation round. Returns how many policies the best one has replaced."""
        tried, memo, scores = [finished, *finished.losers], self._memo, finished.scores()
        for each in tried:
            current = self.on_bench[each.member or 0]
            current.validated |= each.policy.version == current.policy.version
        mean = scores["return_mean"] or 0.0
        variance = (scores["return_std"] or 0.0) ** 2 / max(1, finished.episodes - 1)
        if finished.counts and (memo.best is None or mean > memo.best[0]):
            self._best, memo.best = finished.policy, [mean, variance]
            if finished.rescored is None:
                memo.best_updates = finished.updates
        if self._best is None or memo.best is None:
            return 0
        least = memo.best[0] - self._settings.margin - 2 * math.sqrt(variance + memo.best[1])
        # A loser's few episodes cannot be held against the best's mean. It fails with its winner.
        failed = [each for each in tried if not each.counts or mean < least]
        for each in failed:
            why = (
                f"{rounded(mean)} against {rounded(memo.best[0])}"
                if each.counts
                else "a trip or a takeover"
            )
            log.warning(
                "policy %d failed validation (%s); the best is back", each.policy.version, why
            )
            self.on_bench[each.member or 0] = OnBench(
                self._renewed(self._best), memo.best_updates, validated=True, on_probation=True
            )
        memo.rolled_back += len(failed)
        return len(failed)

    def state(self) -> State:
        policies = {f"bench{n or ''}": each.policy for n, each in enumerate(self.on_bench)}
        arrays = {
            name: policy_as_array(policy)
            for name, policy in (policies | {"best": self._best}).items()
            if policy is not None
        }
        first, *others = (
            {k: v for k, v in vars(e).items() if k != "policy"} for e in self.on_bench
        )
        return State(arrays, first | asdict(self._memo) | ({"others": others} if others else {}))

    def restore(self, state: State) -> None:
        spec, values = self.on_bench[0].policy.spec, dict(state.values)
        policies = {name: policy_from_array(data, spec) for name, data in state.arrays.items()}
        self._best, others = policies.get("best"), values.pop("others", [])
        self._memo = _Memo(**{field.name: values.pop(field.name) for field in fields(_Memo)})
        for n, own in enumerate([values, *others]):
            self.on_bench[n] = OnBench(self._renewed(policies[f"bench{n or ''}"]), **own)

    def forget_scores(self) -> None:
        """Those to come mean something else."""
        self._best = self._memo.best = None
        for each in self.on_bench:
            each.validated = False

    def inherit(self, best: Policy, mean: float) -> None:
        """From the rounds that a run had before the gate was turned on."""
        if self._best is None:
            self._best, self._memo.best = best, [mean, 0.0]

    def _passes(self, new: Policy, old: OnBench, gain: float, doubt: float) -> bool:
        # After a failure that the judge did not foresee, there is no benefit of the doubt.
        if gain >= -(self._settings.margin + (0 if old.on_probation else doubt)):
            return True
        what = f"policy {new.version} (estimated gain {gain:.3g})"
        if old.in_a_row < self._settings.patience:
            old.in_a_row += 1
            self._memo.held_back += 1
            log.info("the gate holds back %s", what)
            return False
        self._memo.overruled += 1
        log.warning(
            "the bench gets %s although it scores worse: gate.patience has run out; "
            "raise that to keep such policies off for longer",
            what,
        )
        return True
