"""Several learners as one, each on its own bootstrap sample of the steps (Osband et al., 2016)."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array, named
from lexci.core.batch import Batch
from lexci.core.learner import Advice, Learner, Memory, Metrics, State
from lexci.core.policy import Policy
from lexci.core.spec import DESIRED_GOAL
from lexci.core.spec_map import SpecMap
from lexci.data.replay.buffer import ReplayBuffer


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
    for row in zip(*parts, strict=True):
        data = b"".join(values.astype(np.float64).tobytes() for values in row)
        digests.append(hashlib.blake2b(data, digest_size=2 * limits.MEMBERS, salt=salt).digest())
    draws = np.frombuffer(b"".join(digests), "<u2").reshape(len(batch), limits.MEMBERS)
    masks: Array = share * 2**16 > draws[:, :members].T
    return masks


def member_state(state: State, member: int) -> State:
    """One's part of an ensemble's state. Any other learner's is returned as it is."""
    if "members" not in state.values:
        return state
    return State(state.arrays_of(f"member{member}"), state.values["members"][member])


class EnsembleMemory(Memory):
    """Each member's memory gets every row. One that its mask leaves out has no weight there."""

    def __init__(self, members: Sequence[Memory], share: float, seed: int) -> None:
        self._members, self._share, self._seed = members, share, seed
        self._buffers = [member for member in members if isinstance(member, ReplayBuffer)]
        for buffer in self._buffers[1:]:
            buffer.share_rows(self._buffers[0])

    def __len__(self) -> int:
        return len(self._members[0])

    def masked(self, batch: Batch) -> list[Batch]:
        masks = bootstrap_masks(batch, len(self._members), self._share, self._seed)
        weights = (1.0 if batch.weights is None else batch.weights) / self._share
        return [replace(batch, weights=mask * weights) for mask in masks]

    def add(self, batch: Batch, demonstrated: bool = False) -> None:
        for member, own in zip(self._members, self.masked(batch), strict=True):
            member.add(own, demonstrated)

    def state(self) -> State:
        return _joined([member.state() for member in self._members])

    def refill(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        members, buffers = self._members, self._buffers
        states = [state and member_state(state, number) for number in range(len(members))]
        if not buffers:  # these keep the batches themselves
            masked = list(map(self.masked, batches))
            for number, member in enumerate(members):
                member.refill((each[number] for each in masked), rows, states[number], demonstrated)
            return
        with ExitStack() as stack:  # all batches at once would take many times the memory's room
            pairs = zip(buffers, states, strict=True)
            adders = [stack.enter_context(b.refilling(rows, s, demonstrated)) for b, s in pairs]
            for batch in batches:
                for add, own in zip(adders, self.masked(batch), strict=True):
                    add(own)


class EnsembleLearner(Learner):
    """Every member makes every update."""

    def __init__(self, members: Sequence[Learner], memory: EnsembleMemory) -> None:
        self.members, self._memory = members, memory
        self.updates_at_a_time = max(1, members[0].updates_at_a_time // len(members))

    @property
    def updates(self) -> int:
        return self.members[0].updates

    def train_on_given_batch(self, batch: Batch, *, epochs: int) -> Metrics:
        pairs = zip(self.members, self._memory.masked(batch), strict=True)
        return _mean([member.train_on_given_batch(own, epochs=epochs) for member, own in pairs])

    def train_on_replay_memory(self, updates: int = 1) -> Metrics:
        return _mean([member.train_on_replay_memory(updates) for member in self.members])

    def observe(self, batch: Batch) -> None:
        for member in self.members:
            member.observe(batch)

    def forget(self) -> None:
        for member in self.members:
            member.forget()

    def policy(self, version: int = 0) -> Policy:
        return self.members[0].policy(version)

    def start_from(self, policy: Policy, earlier: State | None) -> bool:
        took_critics = [member.start_from(policy, earlier) for member in self.members]
        return all(took_critics)

    def carried_state(self, earlier: State, found: SpecMap) -> State | None:
        return self.members[0].carried_state(earlier, found)

    def divergence(self) -> str | None:
        problems = enumerate(member.divergence() for member in self.members)
        return next((f"in member {n}, {problem}" for n, problem in problems if problem), None)

    def advice(self) -> Advice:
        """All members act, so one's objection holds for all, and so does the least excitation."""
        each = [member.advice() for member in self.members]
        objections = (f"in member {n}, {a.objection}" for n, a in enumerate(each) if a.objection)
        sigmas = (advice.excitation for advice in each if advice.excitation is not None)
        return Advice(next(objections, ""), min(sigmas, default=None))

    def state(self) -> State:
        return _joined([member.state() for member in self.members])

    def restore(self, state: State, networks_only: bool = False) -> None:
        for number, member in enumerate(self.members):
            member.restore(member_state(state, number), networks_only)


def _joined(states: list[State]) -> State:
    each = (state.arrays_as(f"member{number}") for number, state in enumerate(states))
    arrays = {name: values for own in each for name, values in own.items()}
    return State(arrays, {"members": [state.values for state in states]})


def _mean(each: list[Metrics]) -> Metrics:
    return {name: sum(metrics[name] for metrics in each) / len(each) for name in each[0]}
