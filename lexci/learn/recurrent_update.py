"""The off-policy update with a memory, for plants with hidden state (Ni et al., 2022).

The actor has a GRU, and the critics share another. Each reads the observations of an item with
the action before each, from a state of zero. The rest is the usual update, on the item's own steps.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.learn.parameters import CRITICS, Parameters, gru
from lexci.learn.scaling import Scaling
from lexci.learn.torch_update import Minibatch, Optimiser, TorchUpdate
from lexci.replay.memory import Columns


class RecurrentUpdate(TorchUpdate):
    """Its columns are those of `UnitMemory.padded`, so a row of them is an item."""

    updates_at_a_time = 10

    def __init__(self, settings: Algorithm, parameters: Parameters) -> None:
        super().__init__(settings, parameters)
        self._optimisers[CRITICS] = Optimiser(self._tensors, CRITICS, settings)

    def _minibatch(self, columns: Columns, scaling: Scaling) -> Minibatch:
        mask = columns["mask"]
        # One observation more than steps, so that one pass serves for this state and the next.
        seen = scaling.inputs(np.hstack([columns["inputs"][:, :1], columns["next_inputs"]]))

        def history(actions: Array) -> Tensor:
            before = np.hstack([np.zeros_like(actions[:, :1]), actions])
            return self._tensor(np.concatenate([seen, before], axis=2).swapaxes(0, 1).copy())

        # The actor remembers what it proposed. After a takeover the critics know what was done.
        self._histories = {
            "actor": history(columns["remembered"]),
            CRITICS: history(scaling.actions(columns["actions"])),
        }
        items, steps = np.nonzero(mask)
        self._now = self._tensor(steps * len(mask) + items)
        self._next = self._now + len(mask)
        return Minibatch.of({name: values[mask] for name, values in columns.items()}, scaling)

    def _seen(self, network: str, inputs: Tensor, following: bool = False) -> Tensor:
        history = self._histories[network.removeprefix("target_")]
        weight, bias, hidden_weight, hidden_bias = gru(self._tensors, network)
        blank = history.new_zeros(1, history.shape[1], hidden_weight.shape[1])
        with _without_cudnn():
            states, _ = torch.gru(
                history if following else history[:-1],
                blank,
                [weight, hidden_weight, bias, hidden_bias],
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=False,
                batch_first=False,
            )
        states = states.flatten(0, 1).index_select(0, self._next if following else self._now)
        return torch.cat([inputs, states], dim=1) if network.endswith(CRITICS) else states

    def _descend_critics(self, losses: Tensor) -> None:
        # First, since its gradient passes through the weights that the others' steps change.
        self._optimisers[CRITICS].descend(losses.mean())
        super()._descend_critics(losses)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """It wants all weights in one block, and would round them to TF32, unlike the minion."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
