"""Adam by torch's function, without its class, whose import would add seconds to every start."""

import torch
from torch import Tensor
from torch.optim.adam import adam

from lexci.learn.parameters import ADAM_BETAS, ADAM_MOMENTS

_EPSILON = 1e-5  # as is usual for PPO


class Adam:
    def __init__(self, trained: dict[str, Tensor], rate: float, max_norm: float | None) -> None:
        self._trained, self._rate, self._max_norm = list(trained.values()), rate, max_norm
        self._moments = [[torch.zeros_like(p) for p in self._trained] for _ in ADAM_MOMENTS]
        self._steps = [p.new_zeros(()) for p in self._trained]
        self.state = {
            f"{name}.{key}": tensor
            for key, tensors in zip(
                (*ADAM_MOMENTS, "step"), (*self._moments, self._steps), strict=True
            )
            for name, tensor in zip(trained, tensors, strict=True)
        }

    @torch.no_grad()
    def step(self) -> None:
        """Clips the gradients, and uses them up."""
        if self._max_norm is not None:
            torch.nn.utils.clip_grad_norm_(self._trained, self._max_norm, foreach=True)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._trained]
        adam(
            self._trained,
            gradients,
            self._moments[0],
            self._moments[1],
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=self._rate,
            weight_decay=0.0,
            eps=_EPSILON,
            maximize=False,
        )
        for trained in self._trained:
            trained.grad = None
