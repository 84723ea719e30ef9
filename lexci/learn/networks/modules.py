"""Users' own torch modules: making them, and turning them into layers that a minion can run."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx, nn

from lexci.config.section import Conflict
from lexci.core.arrays import Array
from lexci.core.errors import describe
from lexci.core.layers import GRU, Activation, Conv, Dense
from lexci.learn.networks.runtime import to_array

Maker = Callable[..., nn.Module]

_ACTIVATIONS: dict[str, Activation] = {"relu": "relu", "tanh": "tanh"}
_HARMLESS = ("identity", "flatten")


class Stage(NamedTuple):
    """A layer of a chain, with the activation that follows it."""

    module: nn.Linear | nn.Conv2d
    activation: Activation

    def dense(self) -> Dense:
        return Dense(*self._arrays(), self.activation)

    def conv(self) -> Conv:
        assert isinstance(self.module, nn.Conv2d)
        return Conv(*self._arrays(), self.activation, *_geometry(self.module)[0])

    def _arrays(self) -> tuple[Array, Array]:
        weight, bias = to_array(self.module.weight), self.module.bias
        return weight, np.zeros(len(weight), np.float32) if bias is None else to_array(bias)


@torch.no_grad()
def load_layer(module: nn.Module, layer: Dense | Conv | GRU) -> None:
    """The module has its tensors in the order of the layer's fields, but may lack the bias."""
    for tensor, values in zip(module.parameters(), vars(layer).values(), strict=False):
        tensor.copy_(torch.tensor(values))


def made(key: str, make: Maker, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """The module for inputs of that shape, and its number of outputs. Raises Conflict."""
    try:
        module = make(*shape)
        if not isinstance(module, nn.Module):
            raise Conflict(key, f"gave {type(module).__name__}, not a torch.nn.Module")
        module = copy.deepcopy(module)  # `make` may hand out one and the same
        with torch.no_grad():  # which also gives lazy layers their sizes
            output = module.to("cpu").eval()(torch.zeros(2, *shape))
    except Conflict:
        raise
    except Exception as error:
        raise Conflict(
            key, f"fails on float32 inputs of shape {shape}: {describe(error)}"
        ) from None
    flat = len(shape) == 1
    if not (
        torch.is_tensor(output) and output.shape[:1] == (2,) and (output.ndim == 2 or not flat)
    ):
        raise Conflict(key, "must give one tensor, with a row of features for each row of inputs")
    return module, output[0].numel()


def chain(key: str, module: nn.Module, kind: type[nn.Linear | nn.Conv2d]) -> list[Stage]:
    """Its layers, in the order in which it calls them. Raises Conflict for what is none."""

    def refused(what: str) -> Conflict:
        return Conflict(
            key,
            f"has {what}, which neither a minion nor an exporter can run; "
            f"here they run {kind.__name__} layers in a row, each with at most one ReLU or Tanh",
        )

    root = nn.Sequential(module)
    try:
        first, *steps, last = fx.Tracer().trace(root).nodes
    except Exception as error:
        raise refused(f"a forward that cannot be followed ({describe(error)})") from None
    stages: list[Stage] = []
    for before, node in zip([first, *steps], steps, strict=False):
        called: Any = root.get_submodule(node.target) if node.op == "call_module" else node.target
        name = getattr(called, "__name__", called if type(called) is str else type(called).__name__)
        is_layer = type(called) is kind
        if not (is_layer or name.lower() in (*_ACTIVATIONS, *_HARMLESS)):
            raise refused(f"the {'layer' if node.op == 'call_module' else 'operation'} {name}")
        if getattr(called, "_forward_hooks", None) or getattr(called, "_forward_pre_hooks", None):
            raise refused(f"a hook on its {name}")
        if node.all_input_nodes != [before]:
            raise refused(f"a branch at {name}")
        if is_layer:
            if isinstance(called, nn.Conv2d) and not _geometry(called)[1]:
                raise refused("a Conv2d with groups, dilation, or uneven strides or padding")
            stages.append(Stage(called, "linear"))
        elif activation := _ACTIVATIONS.get(name.lower()):
            if not stages or stages[-1].activation != "linear":
                raise refused(f"a {name} that follows no {kind.__name__}")
            stages[-1] = Stage(stages[-1].module, activation)
    if last.args[0] is not [first, *steps][-1]:
        raise refused("a branch at its output")
    return stages


def _geometry(conv: nn.Conv2d) -> tuple[tuple[int, int], bool]:
    """Stride and padding, and whether those two say it all."""
    halves = [(side - 1) / 2 for side in conv.kernel_size]
    pads: Any = {"valid": (0, 0), "same": halves}.get(str(conv.padding), conv.padding)
    plain = (conv.groups, conv.dilation, conv.padding_mode) == (1, (1, 1), "zeros")
    even = conv.stride[0] == conv.stride[1] and pads[0] == pads[1] == int(pads[0])
    return (conv.stride[0], int(pads[0])), plain and even
