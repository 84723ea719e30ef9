"""The off-policy update in torch: the reference for the fused one, and what runs on a GPU.

With one critic it is DDPG (Lillicrap et al., 2016). Two critics, target noise and a delayed actor
make it TD3 (Fujimoto et al., 2018), and a stochastic actor SAC (Haarnoja et al., 2018).
The cloning term is that of TD3+BC (Fujimoto and Gu, 2021).

Discrete values are never drawn here. The critics give the expectation over them (Christodoulou,
2019), at the actor's continuous values (Delalleau et al., 2019). The actor's chances learn to be
the softmax of each choice's worth, by cross-entropy, whose gradient stays where a chance is near 0.
"""

import math
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.policy import LOG_SIGMA_RANGE
from lexci.core.spec import Spec
from lexci.data.replay.buffer import ByPriority, Rows
from lexci.data.replay.memory import Columns
from lexci.learn.networks.adam import Adam
from lexci.learn.networks.choices import masked_log_softmax
from lexci.learn.networks.parameters import (
    ADAM_EPSILON,
    CRITICS,
    NORM_EPSILON,
    TEMPERATURE,
    Parameters,
    critic_names,
    layers,
)
from lexci.learn.networks.runtime import running, to_array
from lexci.learn.networks.terms import CLONING_MARGIN, critic_terms
from lexci.learn.off_policy.own_critic import OwnCritics
from lexci.learn.off_policy.update import Outcome
from lexci.learn.scaling import Scaling

# Adam moves all weights of a convolution alike. A wider one learns slower, or its ReLUs would die.
_WIDEST_KERNEL = 144


class Minibatch(NamedTuple):
    """float32, in scaled units."""

    inputs: Array
    actions: Array
    rewards: Array
    next_inputs: Array
    discounts: Array
    weights: Array
    allowed: Array | None = None  # by the mask
    next_allowed: Array | None = None

    @classmethod
    def of(cls, columns: Columns, scaling: Scaling) -> "Minibatch":
        return cls(
            inputs=scaling.inputs(columns["inputs"]),
            actions=scaling.actions(columns["actions"]),
            rewards=scaling.rewards(columns["rewards"], columns["discounts"]),
            next_inputs=scaling.inputs(columns["next_inputs"]),
            discounts=columns["discounts"],
            weights=columns["weights"],
            allowed=scaling.allowed(columns["inputs"]),
            next_allowed=scaling.allowed(columns["next_inputs"]),
        )


class TorchUpdate:
    updates_at_a_time = 50

    def __init__(
        self, spec: Spec, settings: Algorithm, parameters: Parameters, own: OwnCritics | None = None
    ) -> None:
        self._spec, self._settings, self._own = spec, settings, own
        self._terms = self._tensor(critic_terms(spec))
        self._critics = critic_names(settings)
        self._tensors = {n: torch.tensor(v, device=settings.device) for n, v in parameters.items()}
        shared = [CRITICS] * any(name.startswith(f"{CRITICS}.") for name in parameters)
        networks = ["actor", *shared, *self._critics, *["temperature"] * settings.stochastic]
        self._optimisers = {name: Optimiser(self._tensors, name, settings) for name in networks}

    def step(self, minibatch: Minibatch, normal: Array) -> tuple[Outcome, Array]:
        """One update. The array has each row's absolute TD error."""
        settings, tensors, optimisers = self._settings, self._tensors, self._optimisers
        inputs, actions, rewards, next_inputs, discounts, weights = map(self._tensor, minibatch[:6])
        actions, chosen = self._without_choices(actions)
        next_noise, noise = self._tensor(normal)[:, :, : len(rewards)].transpose(1, 2)
        temperature = tensors[TEMPERATURE].detach().exp() if settings.stochastic else 0.0

        with torch.no_grad():
            actor = "actor" if settings.stochastic else "target_actor"
            seen = self._seen(actor, next_inputs, following=True)
            _, next_actions, log_density, logits = self._act(actor, seen, next_noise)
            log_chances = self._log_softmax(logits, minibatch.next_allowed)
            if settings.target_noise:
                clip = settings.target_noise_clip
                next_actions += (settings.target_noise * next_noise).clamp(-clip, clip)
                next_actions = next_actions.clamp(-1, 1)
            judges = [f"target_{critic}" for critic in self._critics]
            seen = self._seen(f"target_{CRITICS}", next_inputs, following=True)
            following = self._blend(self._values(judges, seen, next_actions, log_chances.exp()))
            following -= settings.choice_temperature * (log_chances.exp() * log_chances).sum(dim=1)
            targets = rewards + discounts * (following - temperature * log_density)

        judged = self._seen(CRITICS, inputs)
        values = self._values(self._critics, judged, actions, chosen)
        errors = (values - targets).abs()
        # An error counts squared up to the Huber loss's delta, and linearly beyond it.
        near = errors.clamp(max=settings.huber_delta) if settings.loss == "huber" else errors
        critic_losses = (weights * near * (errors - near / 2)).mean(dim=1)
        if judged.requires_grad:  # each critic learns from its own loss, and this from their mean
            judged.register_hook(lambda slope: slope / len(values))  # type: ignore[no-untyped-call]
        learning = [optimisers[name] for name in (CRITICS, *self._critics) if name in optimisers]
        descend(critic_losses.sum(), *learning)
        tensors["critic_steps"] += 1

        actor_loss, done = torch.zeros(()), tensors["critic_steps"].item()
        actors_turn = done % settings.actor_delay == 0 and done > tensors["actor_waits"].item()
        if actors_turn:
            seen = self._seen("actor", inputs)
            mean, own_actions, log_density, logits = self._act("actor", seen, noise)
            log_chances = self._log_softmax(logits, minibatch.allowed)
            chances = log_chances.detach().exp().requires_grad_()
            judges = self._critics if settings.stochastic else self._critics[:1]
            each = self._values(judges, judged.detach(), own_actions, chances)
            worth = self._blend(each)
            cloning = settings.behavior_cloning * each[0].detach().abs().mean()
            actor_loss = (temperature * log_density - worth).mean()
            if self._spec.continuous.size:
                if settings.behavior_cloning:
                    actor_loss = actor_loss + cloning * (own_actions - actions).square().mean()
                actor_loss = actor_loss + settings.saturation_penalty * mean.square().mean()
            if self._spec.choices:
                # The worth is linear in each value's chances, so a slope is a choice's worth.
                (worths,) = torch.autograd.grad(worth.sum(), chances, retain_graph=True)
                worths = (worths + CLONING_MARGIN * cloning * chosen) / settings.choice_temperature
                wanted = self._log_softmax(worths, minibatch.allowed).exp()
                cross_entropy = -(wanted * log_chances).sum(dim=1).mean()
                actor_loss = actor_loss + settings.choice_temperature * cross_entropy
            descend(actor_loss, optimisers["actor"])
            if settings.stochastic and settings.target_entropy is not None:
                entropy = -log_density.detach().mean()
                excess = entropy - settings.target_entropy * actions.shape[1]
                descend(tensors[TEMPERATURE][0] * excess, optimisers["temperature"])
            tensors["actor_steps"] += 1

        td_errors = errors.detach().mean(dim=0)
        figures = critic_losses.mean(), values.mean(), td_errors.mean(), actor_loss
        outcome = Outcome._make([*(figure.item() for figure in figures), actors_turn])
        return outcome, td_errors.cpu().numpy()

    def train(self, feed: Rows | ByPriority, noise: Array, scaling: Scaling) -> Outcome:
        outcomes = []
        with running(self._settings.threads):
            for update, normal in enumerate(noise):
                if isinstance(feed, Rows):
                    rows = feed.indices[update][feed.indices[update] >= 0]
                    columns = {name: values[rows] for name, values in feed.columns.items()}
                else:
                    sample = feed.memory.sample(feed.fractions[update], feed.betas[update])
                    columns = sample.columns
                    columns["weights"] *= sample.importance
                with self._own.seeded(self._tensors) if self._own else nullcontext():
                    minibatch = self._minibatch(columns, scaling)
                    outcome, self._td_errors = self.step(minibatch, normal)
                outcomes.append(outcome)
                if isinstance(feed, ByPriority):
                    feed.memory.update_priorities(sample.serials, self._td_errors)
        return Outcome(*np.sum(outcomes, axis=0).tolist())

    def td_errors(self) -> Array:
        return self._td_errors

    def value(self, critic: str, inputs: Array) -> Array:
        with running(self._settings.threads), torch.no_grad():
            taken, chosen = self._without_choices(self._tensor(inputs))
            return to_array(self._total(self._network(critic, taken, training=False), chosen))

    def parameters(self) -> Parameters:
        return {name: tensor.detach().cpu().numpy() for name, tensor in self._tensors.items()}

    def restore(self, parameters: Parameters) -> None:
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                tensor.copy_(torch.tensor(parameters[name]))
        for optimiser in self._optimisers.values():
            optimiser.load_steps()

    def temperature(self) -> float:
        return self._tensors[TEMPERATURE].exp().item()

    def is_finite(self) -> bool:
        return all(tensor.isfinite().all() for tensor in self._tensors.values())

    def _minibatch(self, columns: Columns, scaling: Scaling) -> Minibatch:
        return Minibatch.of(columns, scaling)

    def _seen(self, network: str, inputs: Tensor, following: bool = False) -> Tensor:
        """What its layers take for the minibatch's observations, or for the `following` ones."""
        return inputs

    def _act(self, actor: str, inputs: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        """Of the continuous values, the mean before its tanh, the action and its log density (0
        without one). Then the logits of the discrete ones."""
        output, logits = self._without_choices(self._network(actor, inputs))
        if not self._settings.stochastic:
            return output, output.tanh(), output.new_zeros(len(output)), logits
        mean, log_sigma = output.tensor_split(2, dim=1)
        log_sigma = log_sigma.clamp(*LOG_SIGMA_RANGE)
        drawn = mean + log_sigma.exp() * noise
        log_normal = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_sigma
        log_slope = 2 * (math.log(2) - drawn - functional.softplus(-2 * drawn))  # of the tanh
        return mean, drawn.tanh(), (log_normal - log_slope).sum(dim=1), logits

    def _without_choices(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """And the last columns, which are one for each choice."""
        others = values.shape[1] - self._spec.choices
        return values[:, :others], values[:, others:]

    def _log_softmax(self, logits: Tensor, allowed: Array | None) -> Tensor:
        mask = None if allowed is None else self._tensor(allowed)
        return masked_log_softmax(self._spec, logits, mask)

    def _values(
        self, critics: list[str], inputs: Tensor, actions: Tensor, chances: Tensor
    ) -> Tensor:
        both = torch.cat([inputs, actions], dim=1)
        return torch.stack([self._total(self._network(c, both), chances) for c in critics])

    def _total(self, terms: Tensor, chances: Tensor) -> Tensor:
        """A critic's expected value, from its outputs. See lexci.learn.networks.terms."""
        if not self._spec.choices:
            return terms[:, 0]
        shares = functional.pad(chances, (0, 1), value=1.0)[:, self._terms].prod(dim=2)
        return (terms * shares).sum(dim=1)

    def _blend(self, values: Tensor) -> Tensor:
        return values.mean(dim=0).lerp(values.min(dim=0).values, self._settings.pessimism)

    def _network(self, name: str, values: Tensor, training: bool = True) -> Tensor:
        if self._own:
            values = self._own.features(name, self._tensors, values, training)
        *hidden, head = layers(self._tensors, name)
        for layer in hidden:
            values = functional.linear(values, layer["weight"], layer["bias"])
            if "gain" in layer:
                gain, shift = layer["gain"], layer["shift"]
                values = functional.layer_norm(values, gain.shape, gain, shift, NORM_EPSILON)
            values = values.tanh() if self._settings.activation == "tanh" else values.relu()
        return functional.linear(values, head["weight"], head["bias"])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._settings.device)


class Optimiser:
    """For one network: takes Adam's step, and moves the target."""

    def __init__(self, tensors: dict[str, Tensor], network: str, settings: Algorithm) -> None:
        is_critic = network.startswith("critic")
        names = [n for n in tensors if n.startswith(f"{network}.") and n.count(".") == 2]
        trained = {name: tensors[name].requires_grad_() for name in names}
        self._targets = [tensors[f"target_{n}"] for n in names if f"target_{n}" in tensors]
        self._steps = tensors["critic_steps" if is_critic else "actor_steps"]
        self._tau = settings.tau
        rate = settings.critic_learning_rate if is_critic else settings.actor_learning_rate
        kernels = {name: tensor[0].numel() for name, tensor in trained.items() if tensor.ndim == 4}
        slower = {name: _WIDEST_KERNEL / n for name, n in kernels.items() if n > _WIDEST_KERNEL}
        self._adam = Adam(
            trained, tensors, rate, ADAM_EPSILON, settings.max_gradient_norm, settings.l2, slower
        )
        self.load_steps()

    def load_steps(self) -> None:
        for step in self._adam.steps.values():
            step.copy_(self._steps[0])

    @property
    def trained(self) -> list[Tensor]:
        return self._adam.trained

    def step(self) -> None:
        self._adam.step()
        if self._targets:
            with torch.no_grad():
                torch._foreach_lerp_(self._targets, self._adam.trained, self._tau)


def descend(loss: Tensor, *optimisers: Optimiser) -> None:
    """One pass backwards serves them all."""
    torch.autograd.backward(loss, inputs=[each for one in optimisers for each in one.trained])
    for optimiser in optimisers:
        optimiser.step()
