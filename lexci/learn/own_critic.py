"""The torch update, with a module of the user's in place of each critic's hidden layers."""

import numpy as np
import torch
from torch import Tensor, nn

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.learn.modules import Maker, made, seeded, to_array
from lexci.learn.parameters import ADAM_MOMENTS, Parameters, critic_head, critic_names, layers
from lexci.learn.torch_update import Minibatch, TorchUpdate
from lexci.learn.update import Outcome


class OwnCriticUpdate(TorchUpdate):
    """The module's tensors live among the named arrays, so checkpoints and targets need no more."""

    def __init__(
        self, settings: Algorithm, parameters: Parameters, make: Maker, rng: np.random.Generator
    ) -> None:
        """The critics in `parameters` are replaced. Raises Conflict for an unfit module."""
        inputs, critics = (
            next(layers(parameters, "critic0"))["weight"].shape[1],
            critic_names(settings),
        )
        parameters = {
            name: values
            for name, values in parameters.items()
            if name.removeprefix("target_").partition(".")[0] not in critics
        }
        self._modules: dict[str, nn.Module] = {}
        self._places: dict[str, dict[str, str]] = {}  # of each network's module's tensors
        for critic in critics:
            with seeded(int(rng.integers(2**62))):
                module, width = made("critic", make, (inputs,))
            trained, places = critic_head(critic, width, rng), {}
            for name, tensor in (*module.named_parameters(), *module.named_buffers()):
                # Only a name that begins with its network's is trained, and has a target.
                place = f"{critic}.own.{name.replace('.', '/')}"
                places[name] = place if tensor.requires_grad else f"held.{place}"
                (trained if tensor.requires_grad else parameters)[places[name]] = to_array(tensor)
            for name, values in trained.items():
                parameters |= {name: values, f"target_{name}": values.copy()}
                parameters |= {f"{name}.{moment}": np.zeros_like(values) for moment in ADAM_MOMENTS}
            self._modules[critic] = self._modules[f"target_{critic}"] = module.to(settings.device)
            self._places[critic] = places
            self._places[f"target_{critic}"] = {
                name: f"target_{place}" if place in trained else place
                for name, place in places.items()
            }
        parameters["module_seed"] = rng.integers(2**61, size=1)
        super().__init__(settings, parameters)

    def step(self, minibatch: Minibatch, normal: Array) -> tuple[Outcome, Array]:
        for module in self._modules.values():
            module.train()
        seed = self._tensors["module_seed"] + self._tensors["critic_steps"]  # for any dropout
        with seeded(int(seed.item()), self._settings.device):
            return super().step(minibatch, normal)

    def features(self, critic: str, inputs: Array) -> Array:
        """What its last layer takes."""
        self._modules[critic].eval()
        with torch.no_grad():
            return to_array(self._own(critic, self._tensor(inputs)))

    def _network(self, name: str, values: Tensor) -> Tensor:
        return super()._network(name, self._own(name, values) if name in self._modules else values)

    def _own(self, network: str, inputs: Tensor) -> Tensor:
        tensors = {name: self._tensors[place] for name, place in self._places[network].items()}
        features: Tensor = torch.func.functional_call(self._modules[network], tensors, (inputs,))
        return features
