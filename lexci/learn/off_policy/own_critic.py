"""Modules of the user's in place of the critics' hidden layers, for the torch update."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

from lexci.config.learning import Algorithm
from lexci.learn.networks.modules import Maker, made
from lexci.learn.networks.parameters import (
    Parameters,
    critic_names,
    dense_layers,
    for_training,
    layers,
)
from lexci.learn.networks.runtime import seeded, to_array


class OwnCritics:
    """Their tensors live among the named arrays, so checkpoints and targets need no more."""

    def __init__(
        self, settings: Algorithm, parameters: Parameters, make: Maker, rng: np.random.Generator
    ) -> None:
        """The critics in `parameters` are replaced. Raises Conflict for an unfit module."""
        inputs, critics = parameters["critic0.0.weight"].shape[1], critic_names(settings)
        outputs = len(list(layers(parameters, "critic0"))[-1]["bias"])
        for name in list(parameters):
            if name.removeprefix("target_").partition(".")[0] in critics:
                del parameters[name]
        self._device = settings.device
        self._modules: dict[str, nn.Module] = {}
        self._places: dict[str, dict[str, str]] = {}  # of each network's module's tensors
        for critic in critics:
            with seeded(int(rng.integers(2**62))):
                module, width = made("critic", make, (inputs,))
            trained, places = dense_layers(critic, [width, outputs], rng), {}
            for name, tensor in (*module.named_parameters(), *module.named_buffers()):
                # Only a name that begins with its network's is trained, and has a target.
                place = f"{critic}.own.{name.replace('.', '/')}"
                places[name] = place if tensor.requires_grad else f"held.{place}"
                (trained if tensor.requires_grad else parameters)[places[name]] = to_array(tensor)
            parameters |= for_training(trained)
            self._modules[critic] = self._modules[f"target_{critic}"] = module.to(settings.device)
            self._places[critic] = places
            self._places[f"target_{critic}"] = {
                name: f"target_{place}" if place in trained else place
                for name, place in places.items()
            }
        parameters["module_seed"] = rng.integers(2**61, size=1)

    def seeded(self, tensors: Mapping[str, Tensor]) -> AbstractContextManager[None]:
        """For any dropout in the next update."""
        return seeded(int((tensors["module_seed"] + tensors["critic_steps"]).item()), self._device)

    def features(
        self, network: str, tensors: Mapping[str, Tensor], inputs: Tensor, training: bool
    ) -> Tensor:
        """What that network's dense layers take."""
        if (module := self._modules.get(network)) is None:
            return inputs
        own = {name: tensors[place] for name, place in self._places[network].items()}
        features: Tensor = torch.func.functional_call(module.train(training), own, (inputs,))
        return features
