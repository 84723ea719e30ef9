"""A GRU in torch, along sequences of steps."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lexci.core.layers import GRU
from lexci.learn.networks.runtime import to_array


class Past(NamedTuple):
    """What came before each row. Rows whose `places` count up by one form a sequence."""

    places: Tensor
    actions: Tensor  # of the step before, as a network takes them; zeros at an episode's start
    states: dict[nn.Module, Tensor]  # of each GRU, where known; otherwise it starts from zero

    def take(self, rows: Tensor | slice) -> "Past":
        states = {unit: values[rows] for unit, values in self.states.items()}
        return Past(self.places[rows], self.actions[rows], states)

    def begins(self) -> Tensor:
        return self.places.diff(prepend=self.places[:1]) != 1


class SequenceGRU(nn.Module):
    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__()
        self.tensors = nn.ParameterList(torch.zeros(shape) for shape in shapes)
        for matrix in self.tensors[::2]:
            nn.init.orthogonal_(matrix)

    def forward(self, features: Tensor, past: Past) -> Tensor:
        """The state after each row."""
        begins, values = past.begins(), torch.cat([features, past.actions], dim=1)
        sequences = begins.cumsum(0) - 1
        steps = past.places - past.places[begins][sequences]
        padded = values.new_zeros(int(steps.max()) + 1, int(begins.sum()), values.shape[1])
        padded[steps, sequences] = values
        first = past.states[self][begins] if self in past.states else None
        return gru_states(list(self.tensors), padded, first)[steps, sequences]

    def layer(self) -> GRU:
        return GRU(*map(to_array, self.tensors))


def gru_states(tensors: Sequence[Tensor], inputs: Tensor, first: Tensor | None = None) -> Tensor:
    """The state after each of (steps, sequences) inputs. `tensors` are the fields of `GRU`."""
    weight, bias, hidden_weight, hidden_bias = tensors
    if first is None:
        first = inputs.new_zeros(inputs.shape[1], hidden_weight.shape[1])
    # cuDNN wants all weights in one block, and would round them to TF32, unlike the minion.
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        return torch.gru(
            inputs,
            first[None],
            [weight, hidden_weight, bias, hidden_bias],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )[0]
    finally:
        torch.backends.cudnn.enabled = enabled
