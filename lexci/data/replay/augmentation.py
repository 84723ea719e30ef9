"""Changes the rows of a minibatch as they are drawn. Replay memory keeps the true ones."""

import numpy as np

from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.data.replay.memory import Columns, ReplayMemory

_INTERPOLATED = ("inputs", "actions", "rewards", "next_inputs", "discounts")


def mix_states(spec: Spec, columns: Columns, lambdas: Array) -> None:
    """S4RL's state mixup (Sinha et al., 2021), in place. A row keeps its own mask."""
    mixed = _mixed(columns["inputs"], columns["next_inputs"], lambdas)
    if spec.mask is not None:
        mixed[..., spec.mask] = columns["inputs"][..., spec.mask]
    columns["inputs"] = mixed


def interpolate(spec: Spec, columns: Columns, partners: Columns, lambdas: Array) -> None:
    """Neighbourhood mixup (Sander et al., 2022), in place. A row keeps its own weight.

    Nothing lies between two choices, so a row whose partner has other ones stays as it is.
    """
    mask = np.arange(spec.input_size)[spec.mask or slice(0)]
    for name, places in ("actions", spec.entries[0]), ("inputs", mask), ("next_inputs", mask):
        is_same = (columns[name][:, places] == partners[name][:, places]).all(axis=1)
        lambdas = np.where(is_same, lambdas, 1.0)
    for name in _INTERPOLATED:
        columns[name] = _mixed(columns[name], partners[name], lambdas)


def _mixed(own: Array, other: Array, lambdas: Array) -> Array:
    """Written so that what both have in common, such as a goal, stays exactly as it is."""
    shares = np.expand_dims((1 - lambdas).astype(own.dtype), tuple(range(lambdas.ndim, own.ndim)))
    mixed: Array = own + shares * (other - own)
    return mixed


class Neighbours:
    """Each row's `k` nearest in a memory, by standardised observation and action.

    The answer depends only on what the memory holds now, so a resumed run finds the same ones.
    A row that ends in a termination has no neighbours, and is nobody's.
    """

    def __init__(self, memory: ReplayMemory, k: int) -> None:
        self._memory = memory
        self._k = k
        self._indexed_at = -1

    def choose(self, slots: Array, fractions: Array) -> Array:
        """The slot of one neighbour for each, or its own where it has none."""
        if self._indexed_at != self._memory.changes:
            self._index()
        k, partners = self._nearest.shape[1], slots.copy()
        if k:
            has = self._memory.columns["discounts"][slots] > 0
            points = self._slots.searchsorted(slots[has])
            if len(new := np.unique(points[~self._known[points]])):
                self._search(new, k)
            chosen = self._nearest[points, (fractions[has] * k).astype(np.int64)]
            partners[has] = self._slots[chosen]
        return partners

    def _index(self) -> None:
        from scipy.spatial import KDTree  # slow to import

        columns, slots = self._memory.columns, np.sort(self._memory.filled_slots())
        self._slots = slots = slots[columns["discounts"][slots] > 0]
        self._nearest = np.empty((len(slots), max(0, min(self._k, len(slots) - 1))), np.int64)
        self._known = np.zeros(len(slots), bool)
        self._indexed_at = self._memory.changes
        if len(slots) > 1:
            points = np.hstack([columns["inputs"][slots], columns["actions"][slots]], dtype=float)
            points -= points[0]  # a constant signal becomes exactly zero
            deviations = points.std(axis=0)
            points /= np.where(deviations > 0, deviations, 1)
            self._tree = KDTree(points, leafsize=32, balanced_tree=False)

    def _search(self, points: Array, k: int) -> None:
        found = self._tree.query(self._tree.data[points], k + 1)[1]
        others = found != points[:, None]
        others[others.all(axis=1), -1] = False  # it has so many doubles that it is not listed
        self._nearest[points] = found[others].reshape(-1, k)
        self._known[points] = True
