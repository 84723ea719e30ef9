"""An actor and a state's value in torch, on one trunk or two, to and from a Policy."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lexci.config.learning import Algorithm
from lexci.config.section import Conflict
from lexci.core.errors import UsageError
from lexci.core.layers import Conv, Dense
from lexci.core.network import Encoder, ValueNetwork, vector_places
from lexci.core.policy import LOG_SIGMA, LOG_SIGMA_RANGE, LOGITS, MEAN, VALUE, Policy
from lexci.core.spec import Spec
from lexci.learn import fit
from lexci.learn.modules import Link, Maker, chain, made, to_array
from lexci.learn.scaling import Scaling

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_MASKED = -1e9  # a logit whose probability is exactly 0, and which makes no NaN of 0 * log 0


class Inputs(NamedTuple):
    vector: Tensor  # standardised
    images: list[Tensor]  # uint8, (rows, channels, height, width)

    def take(self, rows: Tensor | slice) -> "Inputs":
        return Inputs(self.vector[rows], [image[rows] for image in self.images])


class Tower(nn.Module):
    """From inputs to the features that heads take."""

    def __init__(
        self, spec: Spec, settings: Algorithm, key: str, makers: Mapping[str, Maker]
    ) -> None:
        """`key` is `trunk` or `critic`."""
        super().__init__()
        self.images, self.key = fit.images(spec, settings), key
        activation = nn.Tanh if settings.activation == "tanh" else nn.ReLU
        width = len(vector_places(spec, [image.name for image in self.images]))
        self.encoders = nn.ModuleList()
        for image in self.images:
            own = _convolutions(fit.convolutions(image, settings))
            encoder, features = made("encoder", makers.get("encoder", own), image.shape)
            self.encoders.append(encoder)
            width += features
        own_widths = key == "critic" and settings.critic_hidden is not None
        hidden = settings.critic_hidden or [] if own_widths else settings.hidden
        self.body, self.width = made(key, makers.get(key, _dense(hidden, activation)), (width,))

    def forward(self, inputs: Inputs) -> Tensor:
        values = inputs.vector
        if inputs.images:
            pairs = zip(self.encoders, inputs.images, strict=True)
            values = torch.cat([values, *(f(image / 255).flatten(1) for f, image in pairs)], dim=1)
        features: Tensor = self.body(values)
        return features

    def chains(self) -> "Chains":
        encoders = [chain("encoder", encoder, nn.Conv2d) for encoder in self.encoders]
        return Chains(self.images, encoders, chain(self.key, self.body, nn.Linear))


class Chains(NamedTuple):
    """A tower's layers, where a minion can run them all."""

    images: list[fit.Image]
    convolutions: list[list[Link]]
    body: list[Link]

    def encoders(self) -> tuple[Encoder, ...]:
        return tuple(
            Encoder(image.name, tuple(map(Link.conv, links)), channels_first=image.channels_first)
            for image, links in zip(self.images, self.convolutions, strict=True)
        )

    def layers(self) -> tuple[Dense, ...]:
        return tuple(map(Link.dense, self.body))

    def load(self, encoders: Sequence[Encoder], layers: Sequence[Dense]) -> None:
        """Raises UsageError, and changes nothing, unless they are built like these."""
        for what, keys, theirs, ours in (
            ("images", "convolutions", [e.signal for e in encoders], [i.name for i in self.images]),
            (
                "convolutions",
                "convolutions",
                *([_outline(e.layers) for e in each] for each in (encoders, self.encoders())),
            ),
            ("hidden layers", "hidden and activation", _outline(layers), _outline(self.layers())),
        ):
            if theirs != ours:
                found = f"has the {what} {theirs}, and this run {ours}".replace("'", "")
                raise UsageError(f"{found}; set algorithm.{keys} to fit")
        given: list[Sequence[Dense | Conv]] = [*(encoder.layers for encoder in encoders), layers]
        for links, values in zip([*self.convolutions, self.body], given, strict=True):
            for link, layer in zip(links, values, strict=True):
                link.load(layer)


class ActorCritic(nn.Module):
    """Actions are a Gaussian's draws or a choice's index here, and values are in scaled units."""

    def __init__(self, spec: Spec, settings: Algorithm, makers: Mapping[str, Maker]) -> None:
        """Raises Conflict for a module of the user's that cannot be used."""
        super().__init__()
        self._spec, self._settings = spec, settings
        self.actor = Tower(spec, settings, "trunk", makers)
        self.critic = None if settings.shared_trunk else Tower(spec, settings, "critic", makers)
        # Heads start at zero, so the first policy is the same whatever the inputs' scale.
        self.choice = _zeroed(self.actor.width, spec.choices or spec.action.size)
        self.value = _zeroed((self.critic or self.actor).width, 1)
        self.log_sigma = _zeroed(self.actor.width, spec.action.size)
        nn.init.constant_(self.log_sigma.bias, math.log(settings.initial_sigma))
        self.log_sigma.weight.requires_grad = settings.sigma == "state_dependent"
        self.log_sigma.bias.requires_grad = settings.sigma != "fixed" and not spec.choices
        self._actors = self.actor.chains()
        try:
            self._critics = self.critic.chains() if self.critic else None
        except Conflict:
            self._critics = None  # it stays on the master

    def groups(self) -> list[dict[str, Tensor]]:
        """What is trained, by name: the actor's weights, then a separate critic's."""
        actor: dict[str, Tensor] = {}
        critic: dict[str, Tensor] = {}
        for name, weights in self.named_parameters():
            if weights.requires_grad:
                apart = self.critic is not None and name.startswith(("critic.", "value."))
                (critic if apart else actor)[name] = weights
        return [actor, critic] if critic else [actor]

    def values(self, inputs: Inputs) -> Tensor:
        values: Tensor = self.value((self.critic or self.actor)(inputs))[:, 0]
        return values

    def forward(
        self, inputs: Inputs, actions: Tensor, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's log-likelihood of its action, entropy and value."""
        features = self.actor(inputs)
        values = self.values(inputs) if self.critic else self.value(features)[:, 0]
        output = self.choice(features)
        if self._spec.choices:
            logits = output if allowed is None else torch.where(allowed, output, _MASKED)
            log_p = logits.log_softmax(dim=1)
            return log_p.gather(1, actions)[:, 0], -(log_p.exp() * log_p).sum(dim=1), values
        varies = self.log_sigma.weight.requires_grad
        log_sigma = self.log_sigma(features) if varies else self.log_sigma.bias[None]
        log_sigma = log_sigma.clamp(*LOG_SIGMA_RANGE)
        spread = (log_sigma + _LOG_ROOT_TWO_PI).sum(dim=1)
        distance = ((actions - output) / log_sigma.exp()).square().sum(dim=1)
        return -0.5 * distance - spread, spread + 0.5 * output.shape[1], values

    def rescale_value(self, old: tuple[float, float], new: tuple[float, float]) -> None:
        """Keep each value as it is in the reward's units, when offset and scale change."""
        with torch.no_grad():
            self.value.weight.mul_(old[1] / new[1])
            self.value.bias.mul_(old[1] / new[1]).add_((old[0] - new[0]) / new[1])

    def policy(self, scaling: Scaling, version: int) -> Policy:
        if self._spec.choices:
            heads = {LOGITS: Link(self.choice, "linear").dense()}
        else:
            mean = Link(self.choice, "tanh" if self._settings.gaussian == "tanh" else "linear")
            heads = {MEAN: mean.dense(), LOG_SIGMA: Link(self.log_sigma, "linear").dense()}
        weight, bias = to_array(self.value.weight), to_array(self.value.bias)
        scale, network = np.float32(scaling.value_scale), None
        value = Dense(scale * weight, scale * bias + np.float32(scaling.value_offset), "linear")
        if self.critic is None:
            heads[VALUE] = value
        elif self._critics is not None:
            network = ValueNetwork((*self._critics.layers(), value), self._critics.encoders())
        return Policy(
            spec=self._spec,
            version=version,
            input_mean=scaling.input_mean,
            input_scale=scaling.input_scale,
            input_clip=scaling.input_clip,
            encoders=self._actors.encoders(),
            trunk=self._actors.layers(),
            heads=heads,
            value_network=network,
        )

    def load(self, policy: Policy) -> bool:
        """Returns whether its value fitted too, which is then in the reward's units.

        A UsageError's message continues a sentence that begins with the policy's name.
        """
        policy.require_only(("discrete", "convolutional"), "is no start for PPO, which")
        head = policy.heads[LOGITS if self._spec.choices else MEAN]
        gaussian = "tanh" if head.activation == "tanh" else "clipped"
        if not self._spec.choices and gaussian != self._settings.gaussian:
            raise UsageError(f"has {gaussian} actions; set algorithm.gaussian to {gaussian}")
        self._actors.load(policy.encoders, [d for d in policy.trunk if isinstance(d, Dense)])
        Link(self.choice, "linear").load(head)
        spread, varies = policy.heads.get(LOG_SIGMA), self.log_sigma.weight.requires_grad
        if spread and self.log_sigma.bias.requires_grad and (varies or not spread.weight.any()):
            Link(self.log_sigma, "linear").load(spread)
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
            Link(self.value, "linear").load(value)
        return value is not None


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _stack(layers: Sequence[nn.Linear | nn.Conv2d], activation: type[nn.Module]) -> nn.Module:
    for layer in layers:
        assert layer.bias is not None
        nn.init.orthogonal_(layer.weight, math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*(module for layer in layers for module in (layer, activation())))


def _dense(hidden: list[int], activation: type[nn.Module]) -> Maker:
    return lambda inputs: _stack([nn.Linear(*p) for p in pairwise([inputs, *hidden])], activation)


def _convolutions(layers: list[list[int]]) -> Maker:
    def make(channels: int, height: int, width: int) -> nn.Module:
        inputs = [channels, *(layer[0] for layer in layers)]
        convolutions = [
            nn.Conv2d(before, after, kernel, stride, fit.padding(kernel, stride))
            for before, (after, kernel, stride) in zip(inputs, layers, strict=False)
        ]
        return _stack(convolutions, nn.ReLU)

    return make


def _outline(layers: Sequence[Dense | Conv]) -> list[str]:
    """Such as `64x3 tanh`. Layers with the same outline can take each other's weights."""
    return [
        f"{'x'.join(map(str, layer.weight.shape))} {layer.activation}"
        + (f" stride {layer.stride} padding {layer.padding}" if isinstance(layer, Conv) else "")
        for layer in layers
    ]
