"""The one function that Python calls. It is compiled once for all networks and settings."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba

from lexci.core import policy
from lexci.core.arrays import Array
from lexci.data.replay import memory
from lexci.learn.networks import parameters, terms
from lexci.learn.off_policy.fused.sampling import (
    Transitions,
    Tree,
    find,
    gather,
    reprioritise,
    weigh,
)
from lexci.learn.off_policy.fused.simd import OPTIONS, flush_denormals, restore_denormals
from lexci.learn.off_policy.fused.step import (
    ACTOR_WAITS,
    CRITIC,
    Settings,
    Workspace,
    find_targets,
    train_actor,
    train_critics,
)


def _compilable() -> Callable[..., int]:
    # Numba's cache notices a change of this file or of a closed-over value, but not of a callee.
    constants = [Path(str(module.__file__)) for module in (policy, parameters, terms, memory)]
    sources = [*sorted(Path(__file__).parent.glob("*.py")), *constants]
    stamp = int(hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:15], 16)

    def train(
        work: Workspace,
        settings: Settings,
        data: Transitions,
        indices: Array,
        tree: Tree,
        fractions: Array,
        betas: Array,
        normal: Array,
    ) -> int:
        """With priorities, `indices` is filled as the updates go."""
        before = flush_denormals()  # Adam's moments decay into them, and they are slow
        for update in range(len(indices)):
            if len(tree.starts):
                find(indices[update], tree, fractions[update])
            rows = indices.shape[1]
            while indices[update, rows - 1] < 0:
                rows -= 1
            slots = indices[update, :rows]
            gather(work.batch, data, slots)
            if len(tree.starts):
                weigh(work.batch, tree, slots, betas[update])
            find_targets(work, settings, normal[update, 0], rows)
            train_critics(work, settings, rows)
            done = work.steps[CRITIC]
            if done % settings.actor_delay == 0 and done > work.steps[ACTOR_WAITS]:
                train_actor(work, settings, normal[update, 1], rows)
            if len(tree.starts):
                reprioritise(tree, slots, work.batch)
        restore_denormals(before)
        return stamp

    return train


train = numba.njit(nogil=True, **OPTIONS)(_compilable())
