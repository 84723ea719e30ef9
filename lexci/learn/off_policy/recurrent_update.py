"""The off-policy update with a memory, for plants with hidden state (Ni et al., 2022).

The actor has a GRU, and the critics share another. Each reads the observations of an item with
the action before each, from a state of zero. The rest is the usual update, on the item's own steps.
"""

import numpy as np
import torch
from torch import Tensor

from lexci.core.arrays import Array
from lexci.data.replay.memory import Columns
from lexci.learn.networks.parameters import CRITICS, gru
from lexci.learn.networks.recurrence import gru_states
from lexci.learn.off_policy.torch_update import Minibatch, TorchUpdate
from lexci.learn.scaling import Scaling


class RecurrentUpdate(TorchUpdate):
    """Its columns are those of `UnitMemory.padded`, so a row of them is an item."""

    updates_at_a_time = 10

    def _minibatch(self, columns: Columns, scaling: Scaling) -> Minibatch:
        mask = columns["mask"]
        # Mixup moves the inputs, and leaves what follows them as it was.
        seen = {False: columns["inputs"], True: columns.pop("history")}

        def history(actions: Array, following: bool) -> Tensor:
            inputs = scaling.inputs(seen[following])
            before = np.hstack([np.zeros_like(actions[:, :1]), actions])[:, : inputs.shape[1]]
            return self._tensor(np.concatenate([inputs, before], axis=2).swapaxes(0, 1).copy())

        # The actor remembers what it proposed. After a takeover the critics know what was done.
        actions = {"actor": columns["remembered"], CRITICS: scaling.actions(columns["actions"])}
        self._histories = {(n, when): history(actions[n], when) for n in actions for when in seen}
        items, steps = np.nonzero(mask)
        self._now = self._tensor(steps * len(mask) + items)
        self._next = self._now + self._tensor(columns["spans"][mask]) * len(mask)
        return Minibatch.of({name: values[mask] for name, values in columns.items()}, scaling)

    def _seen(self, network: str, inputs: Tensor, following: bool = False) -> Tensor:
        states = gru_states(gru(self._tensors, network), self._history(network, following))
        states = states.flatten(0, 1).index_select(0, self._next if following else self._now)
        return torch.cat([inputs, states], dim=1) if network.endswith(CRITICS) else states

    def _history(self, network: str, following: bool) -> Tensor:
        """What its GRU reads: (steps, items, values)."""
        return self._histories[network.removeprefix("target_"), following]
