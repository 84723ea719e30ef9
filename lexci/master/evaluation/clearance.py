"""Keeps a policy off the bench while its own learner objects to it."""

import logging
import re
from collections.abc import Callable

from lexci.core.learner import Advice, State
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.master.evaluation.gate import OnBench
from lexci.master.evaluation.round import Round
from lexci.wire.policy_codec import policy_as_array, policy_from_array

log = logging.getLogger(__name__)


class Clearance:
    def __init__(self, otherwise: str) -> None:
        """`otherwise` says what goes on while no policy has passed."""
        self._otherwise = otherwise
        self.passed: list[OnBench] = []  # the last to do so: one, or one for each member
        self.excitation: float | None = None  # advised beside those
        self.objection = ""  # to the newest
        self.is_advised = False  # the learner has ever had anything to say

    def review(self, newest: list[Policy], updates: int, advice: Advice) -> None:
        self.is_advised |= advice != Advice()
        if not advice.objection:
            self.excitation = advice.excitation
            self.passed = [OnBench(policy, updates) for policy in newest]
        if _reason(advice.objection) != _reason(self.objection):
            self._say(advice.objection)
        self.objection = advice.objection

    def conclude(self, finished: Round) -> None:
        """A policy that stays needs no second round."""
        tried = {each.policy.version for each in (finished, *finished.losers)}
        for each in self.passed:
            each.validated |= each.policy.version in tried

    def state(self) -> State:
        arrays = {str(n): policy_as_array(each.policy) for n, each in enumerate(self.passed)}
        passed = [[each.updates, each.validated] for each in self.passed]
        values = {"objection": self.objection, "excitation": self.excitation, "passed": passed}
        return State(arrays, values)

    def restore(self, state: State, spec: Spec, renewed: Callable[[Policy], Policy]) -> None:
        self.objection, self.excitation = state.values["objection"], state.values["excitation"]
        self.is_advised = True
        for member, own in enumerate(state.values["passed"]):
            policy = policy_from_array(state.arrays[str(member)], spec)
            self.passed.append(OnBench(renewed(policy), *own))
        if self.objection:
            self._say(self.objection)

    def _say(self, objection: str) -> None:
        if not objection:
            log.info("the learner's policy is fit for the bench")
        elif self.passed:
            log.info("the bench keeps the last policy that passed: %s", objection)
        else:
            log.info("no policy is fit for the bench yet, so %s: %s", self._otherwise, objection)


def _reason(objection: str) -> str:
    """Another figure is no other reason."""
    return re.sub(r"[0-9][0-9.,]*", "#", objection)
