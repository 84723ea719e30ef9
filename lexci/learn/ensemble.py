"""Several learners as one, each on its own bootstrap sample of the steps (Osband et al., 2016)."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array, named
from lexci.core.batch import Batch
from lexci.core.learner import Metrics, State
from lexci.core.policy import Policy
from lexci.core.spec import DESIRED_GOAL
from lexci.learn.off_policy import OffPolicyLearner


def member_seeds(seed: int, members: int) -> list[int]:
    return [int(each.generate_state(1)[0]) for each in np.random.SeedSequence(seed).spawn(members)]


def bootstrap_masks(batch: Batch, members: int, share: float, seed: int) -> Array:
    """(members, rows): whether each member learns from each row.

    A hash of the step's observation and action decides. So it does not matter when the step comes,
    or in what batch, and its relabelled copies go where it goes.
    """
    signals = named(batch.observations)
    parts = [*(signals[name] for name in sorted(signals) if name != DESIRED_GOAL), batch.actions]
    salt, digests = seed.to_bytes(8), []
    for row in zip(*(np.asarray(part, np.float64) for part in parts), strict=True):
        data = b"".join(values.tobytes() for values in row)
        digests.append(hashlib.blake2b(data, digest_size=2 * limits.MEMBERS, salt=salt).digest())
    draws = np.frombuffer(b"".join(digests), "<u2").reshape(len(batch), limits.MEMBERS)
    masks: Array = share * 2**16 > draws[:, :members].T
    return masks


def member_state(state: State, member: int) -> State:
    """One's part of an ensemble's state. Any other learner's is returned as it is."""
    if "members" not in state.values:
        return state
    prefix, parts = f"member{member}.", state.values["members"]
    arrays = {n.removeprefix(prefix): v for n, v in state.arrays.items() if n.startswith(prefix)}
    return State(arrays, parts[member])


class Ensemble:
    """Every member makes every update. A row that its mask leaves out has no weight in its loss."""

    def __init__(self, members: Sequence[OffPolicyLearner], share: float, seed: int) -> None:
        self.members = members
        self._share, self._seed = share, seed
        self.updates_at_a_time = max(1, members[0].updates_at_a_time // len(members))
        for member in members[1:]:
            member.share_rows(members[0])

    @property
    def updates(self) -> int:
        return self.members[0].updates

    def train_on_given_batch(
        self, batch: Batch, add_to_memory: bool = True, epochs: int = 1
    ) -> Metrics:
        pairs = zip(self.members, self._masked(batch), strict=True)
        return _mean([one.train_on_given_batch(own, add_to_memory, epochs) for one, own in pairs])

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        return _mean([member.train_on_replay_memory(updates) for member in self.members])

    def add_to_replay_memory(self, batch: Batch) -> None:
        for member, own in zip(self.members, self._masked(batch), strict=True):
            member.add_to_replay_memory(own)

    def add_demonstrations(self, batch: Batch) -> None:
        for member, own in zip(self.members, self._masked(batch), strict=True):
            member.add_demonstrations(own)

    def get_replay_memory_size(self) -> int:
        return self.members[0].get_replay_memory_size()

    def policy(self, version: int = 0, member: int = 0) -> Policy:
        return self.members[member].policy(version)

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        took_critics = [member.start_from(policy, earlier) for member in self.members]
        return all(took_critics)

    def divergence(self) -> str | None:
        problems = enumerate(member.divergence() for member in self.members)
        return next((f"in member {n}, {problem}" for n, problem in problems if problem), None)

    def state(self) -> State:
        return _joined([member.state() for member in self.members])

    def restore(self, state: State, networks_only: bool = False) -> None:
        for number, member in enumerate(self.members):
            member.restore(member_state(state, number), networks_only)

    def memory_state(self) -> State:
        return _joined([member.memory_state() for member in self.members])

    def refill_memory(self, batches: Iterable[Batch], rows: int, state: State | None) -> None:
        masked = list(map(self._masked, batches))
        for number, member in enumerate(self.members):
            own = state and member_state(state, number)
            member.refill_memory((each[number] for each in masked), rows, own)

    def refill_demonstrations(self, batches: Iterable[Batch], state: State | None) -> None:
        masked = list(map(self._masked, batches))
        for number, member in enumerate(self.members):
            own = state and member_state(state, number)
            member.refill_demonstrations((each[number] for each in masked), own)

    def _masked(self, batch: Batch) -> list[Batch]:
        masks = bootstrap_masks(batch, len(self.members), self._share, self._seed)
        weights = (1.0 if batch.weights is None else batch.weights) / self._share
        return [replace(batch, weights=mask * weights) for mask in masks]


def _joined(states: list[State]) -> State:
    arrays = {
        f"member{number}.{name}": values
        for number, state in enumerate(states)
        for name, values in state.arrays.items()
    }
    return State(arrays, {"members": [state.values for state in states]})


def _mean(each: list[Metrics]) -> Metrics:
    return {name: sum(metrics[name] for metrics in each) / len(each) for name in each[0]}
