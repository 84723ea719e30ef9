"""An actor and a state's value in torch, on one trunk or two, to and from a Policy."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from lexci.config.learning import Algorithm
from lexci.config.section import Conflict
from lexci.core.errors import UsageError
from lexci.core.layers import GRU, Dense
from lexci.core.network import ValueNetwork
from lexci.core.policy import LOG_SIGMA, LOG_SIGMA_RANGE, LOGITS, MEAN, VALUE, Policy
from lexci.core.spec import Spec
from lexci.learn.networks.architectures import describe_actor, describe_critic
from lexci.learn.networks.choices import masked_log_softmax
from lexci.learn.networks.modules import Maker, load_layer
from lexci.learn.networks.runtime import to_array
from lexci.learn.networks.tower import Inputs, Layers, Tower
from lexci.learn.scaling import Scaling

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActorCritic(nn.Module):
    """Actions are a Gaussian's draws, then choices as one-hot. Values are in scaled units."""

    def __init__(self, spec: Spec, settings: Algorithm, makers: Mapping[str, Maker]) -> None:
        """Raises Conflict for a module of the user's that cannot be used."""
        super().__init__()
        self._spec, self._settings = spec, settings
        self.actor = Tower(describe_actor(spec, settings), "trunk", makers)
        critic = describe_critic(spec, settings)
        self.critic = None if settings.shared_trunk else Tower(critic, "critic", makers)
        # Heads start at zero, so the first policy is the same whatever the inputs' scale.
        self.choice = _zeroed(self.actor.width, spec.unit_size)  # the means, then the logits
        self._size = len(spec.continuous)
        self.value = _zeroed((self.critic or self.actor).width, 1)
        self.log_sigma = _zeroed(self.actor.width, max(self._size, 1))
        nn.init.constant_(self.log_sigma.bias, math.log(settings.initial_sigma))
        self.log_sigma.weight.requires_grad = settings.sigma == "state_dependent"
        self.log_sigma.bias.requires_grad = settings.sigma != "fixed" and self._size > 0
        self._actors = Layers(self.actor)
        self._critics: Layers | None = None  # unless a minion can run it, it stays on the master
        if self.critic and critic.fits_value_network:
            with suppress(Conflict):
                self._critics = Layers(self.critic)

    def groups(self) -> list[dict[str, Tensor]]:
        """What is trained, by name: the actor's weights, then a separate critic's."""
        actor: dict[str, Tensor] = {}
        critic: dict[str, Tensor] = {}
        for name, weights in self.named_parameters():
            if weights.requires_grad:
                apart = self.critic is not None and name.startswith(("critic.", "value."))
                (critic if apart else actor)[name] = weights
        return [actor, critic] if critic else [actor]

    def recall(self, inputs: Inputs, ends: Inputs) -> None:
        """See `Tower.recall`."""
        for tower in filter(None, (self.actor, self.critic)):
            tower.recall(inputs, ends)

    def values(self, inputs: Inputs) -> Tensor:
        values: Tensor = self.value((self.critic or self.actor)(inputs))[:, 0]
        return values

    def forward(
        self, inputs: Inputs, actions: Tensor, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's log-likelihood of its action, entropy and value."""
        features = self.actor(inputs)
        values = self.values(inputs) if self.critic else self.value(features)[:, 0]
        output, size, parts = self.choice(features), self._size, []
        if size:
            parts.append(self._of_draws(features, output[:, :size], actions[:, :size]))
        if self._spec.choices:
            parts.append(self._of_choices(output[:, size:], actions[:, size:], allowed))
        log_likelihood, entropy = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
        return log_likelihood, entropy, values

    def _of_choices(
        self, logits: Tensor, chosen: Tensor, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        log_p = masked_log_softmax(self._spec, logits, allowed)
        return (chosen * log_p).sum(dim=1), -(log_p.exp() * log_p).sum(dim=1)

    def _of_draws(self, features: Tensor, output: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        varies = self.log_sigma.weight.requires_grad
        log_sigma = self.log_sigma(features) if varies else self.log_sigma.bias[None]
        log_sigma = log_sigma.clamp(*LOG_SIGMA_RANGE)
        spread = (log_sigma + _LOG_ROOT_TWO_PI).sum(dim=1)
        distance = ((actions - output) / log_sigma.exp()).square().sum(dim=1)
        return -0.5 * distance - spread, spread + 0.5 * output.shape[1]

    def rescale_value(self, old: tuple[float, float], new: tuple[float, float]) -> None:
        """Keep each value as it is in the reward's units, when offset and scale change."""
        with torch.no_grad():
            self.value.weight.mul_(old[1] / new[1])
            self.value.bias.mul_(old[1] / new[1]).add_((old[0] - new[0]) / new[1])

    def policy(self, scaling: Scaling, version: int) -> Policy:
        weight, bias = to_array(self.value.weight), to_array(self.value.bias)
        scale, network = np.float32(scaling.value_scale), None
        value = Dense(scale * weight, scale * bias + np.float32(scaling.value_offset), "linear")
        linear = {LOG_SIGMA: (self.log_sigma.weight, self.log_sigma.bias)} | {
            name: (self.choice.weight[rows], self.choice.bias[rows])
            for name, rows in ((MEAN, np.s_[: self._size]), (LOGITS, np.s_[self._size :]))
        }
        arrays = {name: (to_array(w), to_array(b)) for name, (w, b) in linear.items()}
        heads = {
            name: value if name == VALUE else Dense(*arrays[name], activation)
            for name, (_, activation) in self.actor.network.heads.items()
        }
        if self._critics is not None:
            network = ValueNetwork((*self._critics.hidden(), value), self._critics.encoders())
        encoders, trunk = self._actors.encoders(), self._actors.trunk()
        layers = {"encoders": encoders, "trunk": trunk, "heads": heads, "value_network": network}
        return scaling.policy(version, sees_action=bool(self.actor.memory), **layers)

    def load(self, policy: Policy) -> bool:
        """Returns whether its value fitted too, which is then in the reward's units.

        A UsageError's message continues a sentence that begins with the policy's name.
        """
        if policy.sees_action != any(isinstance(layer, GRU) for layer in policy.trunk):
            raise UsageError("is no start for PPO, which sees the previous action only in a GRU")
        heads = [policy.heads[name] for name in (MEAN, LOGITS) if name in self.actor.network.heads]
        head = Dense(
            np.vstack([h.weight for h in heads]), np.hstack([h.bias for h in heads]), "linear"
        )
        gaussian = "tanh" if heads[0].activation == "tanh" else "clipped"
        if self._size and gaussian != self._settings.gaussian:
            raise UsageError(f"has {gaussian} actions; set algorithm.gaussian to {gaussian}")
        self._actors.load(policy.encoders, policy.trunk)
        load_layer(self.choice, head)
        spread, varies = policy.heads.get(LOG_SIGMA), self.log_sigma.weight.requires_grad
        if spread and self.log_sigma.bias.requires_grad and (varies or not spread.weight.any()):
            load_layer(self.log_sigma, spread)
        value, network = policy.heads.get(VALUE), policy.value_network
        if self.critic is not None:
            if self._critics is None or network is None:
                return False
            try:
                self._critics.load(network.encoders, network.layers[:-1])
            except UsageError:
                return False
            value = network.layers[-1]
        if value is not None:
            load_layer(self.value, value)
        return value is not None


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
