"""The distribution of discrete choices, in torch."""

import torch
from torch import Tensor

from lexci.core.spec import Spec
from lexci.learn.networks.terms import MASKED


def masked_log_softmax(spec: Spec, logits: Tensor, allowed: Tensor | None) -> Tensor:
    """Over the allowed choices of each discrete value."""
    if allowed is not None:
        logits = torch.where(allowed, logits, MASKED)
    each = [logits[:, value.entries].log_softmax(dim=1) for value in spec.discrete]
    return torch.cat(each, dim=1) if each else logits
