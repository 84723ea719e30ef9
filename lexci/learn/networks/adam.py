"""Adam by torch's function, without its class, whose import would add seconds to every start."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam

from lexci.learn.networks.parameters import ADAM_BETAS, ADAM_MOMENTS


class Adam:
    """Clips the gradients, adds `l2` times each matrix to its own, and steps."""

    def __init__(
        self,
        trained: Mapping[str, Tensor],
        state: dict[str, Tensor],
        rate: float,
        epsilon: float,
        max_norm: float | None,
        l2: float = 0.0,
        slower: Mapping[str, float] | None = None,
    ) -> None:
        """The moments live in `state`, as `NAME.exp_avg` and so on. Missing ones are added.

        `slower` has the share of the rate for those that do not get all of it.
        """
        self.trained = list(trained.values())
        self.steps = {f"{name}.step": tensor.new_zeros(()) for name, tensor in trained.items()}
        self._rate, self._epsilon, self._max_norm = rate, epsilon, max_norm
        self._groups: dict[tuple[float, float], list[tuple[Tensor, ...]]] = {}
        for (name, tensor), step in zip(trained.items(), self.steps.values(), strict=True):
            moments = [
                state.setdefault(f"{name}.{m}", torch.zeros_like(tensor)) for m in ADAM_MOMENTS
            ]
            decay, share = l2 * (tensor.ndim > 1), (slower or {}).get(name, 1.0)
            self._groups.setdefault((decay, share), []).append((tensor, *moments, step))

    @torch.no_grad()
    def step(self) -> None:
        """It uses the gradients up."""
        if self._max_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.trained, self._max_norm, foreach=True)
        for (decay, share), group in self._groups.items():
            tensors, means, squares, steps = map(list, zip(*group, strict=True))
            gradients = [torch.zeros_like(t) if t.grad is None else t.grad for t in tensors]
            adam(
                *(tensors, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
                lr=self._rate * share,
                weight_decay=decay,
                eps=self._epsilon,
                maximize=False,
            )
        for tensor in self.trained:
            tensor.grad = None
