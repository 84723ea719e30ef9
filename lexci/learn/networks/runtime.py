"""Running torch: its process-wide state, and copies of its tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from lexci.core.arrays import Array


def to_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """For modules that draw from torch's own generators, which are left as they were."""
    gpus = [] if device == "cpu" else [torch.device(device).index or torch.cuda.current_device()]
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def running(threads: int) -> Iterator[None]:
    """Process-wide torch settings, for the length of some updates."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments decay into them, and they are slow
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
