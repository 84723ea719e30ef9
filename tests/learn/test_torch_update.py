"""The update against NumPy in float64, with gradients from finite differences."""

import numpy as np
import pytest

from lexci.config.learning import Algorithm
from lexci.learn.networks.parameters import initial_parameters
from lexci.learn.off_policy.torch_update import Minibatch, TorchUpdate
from tests.fixtures.samples import box, make_spec


def network(weights, name, inputs):
    hidden = inputs @ weights[f"{name}.0.weight"].T + weights[f"{name}.0.bias"]
    if f"{name}.0.gain" in weights:
        hidden = hidden - hidden.mean(axis=1, keepdims=True)
        hidden = hidden / np.sqrt(hidden.var(axis=1, keepdims=True) + 1e-5)
        hidden = hidden * weights[f"{name}.0.gain"] + weights[f"{name}.0.shift"]
    return np.tanh(hidden) @ weights[f"{name}.1.weight"].T + weights[f"{name}.1.bias"]


def q(weights, name, inputs, actions):
    return network(weights, name, np.hstack([inputs, actions]))[:, 0]


def act(weights, name, inputs, noise):
    output = network(weights, name, inputs)
    if output.shape[1] == 2:
        return output, np.tanh(output), 0
    sigma = np.exp(output[:, 2:])
    actions = np.tanh(output[:, :2] + sigma * noise)
    density = np.exp(-(noise**2) / 2) / (sigma * np.sqrt(2 * np.pi)) / (1 - actions**2)
    return output[:, :2], actions, np.log(density.prod(axis=1))


def adam_step(state, prefix, loss, rate, step, settings):
    names = [name for name in state if name.startswith(prefix) and name.count(".") == 2]
    gradients = {name: np.zeros_like(state[name]) for name in names}
    for name in names:
        for at in np.ndindex(state[name].shape):
            for sign in (1, -1):
                state[name][at] += sign * 1e-6
                gradients[name][at] += sign * loss() / 2e-6
                state[name][at] -= sign * 1e-6
    norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
    for name, gradient in gradients.items():
        gradient *= min(1, (settings.max_gradient_norm or np.inf) / norm)
        gradient += settings.l2 * state[name] * (gradient.ndim == 2)
        first = state[f"{name}.exp_avg"] = 0.9 * state[f"{name}.exp_avg"] + 0.1 * gradient
        second = 0.999 * state[f"{name}.exp_avg_sq"] + 0.001 * gradient**2
        state[f"{name}.exp_avg_sq"] = second
        state[name] -= rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
        if (target := state.get(f"target_{name}")) is not None:
            target += settings.tau * (state[name] - target)


def update_by_hand(state, rows, normal, settings):
    sac, critics = settings.name == "sac", [f"critic{i}" for i in range(settings.critics)]
    temperature = np.exp(state["temperature.0.log"][0]) if sac else 0

    def blend(values):
        lowest, mean = np.min(values, axis=0), np.mean(values, axis=0)
        return settings.pessimism * lowest + (1 - settings.pessimism) * mean

    actor = "actor" if sac else "target_actor"
    _, next_actions, log_density = act(state, actor, rows.next_inputs, normal[0].T)
    clip = settings.target_noise_clip
    jitter = np.clip(settings.target_noise * normal[0].T, -clip, clip)
    next_actions = np.clip(next_actions + jitter, -1, 1)
    following = blend([q(state, f"target_{c}", rows.next_inputs, next_actions) for c in critics])
    targets = rows.rewards + rows.discounts * (following - temperature * log_density)

    def errors(critic):
        return abs(q(state, critic, rows.inputs, rows.actions) - targets)

    def critic_loss(critic):
        delta = settings.huber_delta if settings.loss == "huber" else 1e9
        error = errors(critic)
        losses = np.where(error < delta, error**2 / 2, delta * (error - delta / 2))
        return np.mean(rows.weights * losses)

    def actor_loss():
        mean, actions, log_density = act(state, "actor", rows.inputs, normal[1].T)
        worth = blend([q(state, c, rows.inputs, actions) for c in critics[: None if sac else 1]])
        penalty = settings.saturation_penalty * np.mean(mean**2)
        return penalty + np.mean(temperature * log_density - worth)

    td_errors = np.mean([errors(critic) for critic in critics], axis=0)
    losses = [np.mean([critic_loss(critic) for critic in critics]), 0]
    state["critic_steps"] += 1
    step = state["critic_steps"][0]
    for c in critics:
        adam_step(
            state, c, lambda c=c: critic_loss(c), settings.critic_learning_rate, step, settings
        )
    if step % settings.actor_delay == 0:
        losses[1], entropy = (
            actor_loss(),
            -np.mean(act(state, "actor", rows.inputs, normal[1].T)[2]),
        )
        state["actor_steps"] += 1
        common = settings.actor_learning_rate, state["actor_steps"][0], settings
        adam_step(state, "actor.", actor_loss, *common)
        if sac and settings.target_entropy is not None:
            excess = entropy - 2 * settings.target_entropy
            adam_step(state, "temperature", lambda: state["temperature.0.log"][0] * excess, *common)
    return td_errors, losses


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber", "huber_delta": 0.3},
        {"l2": 0.5},
        {"max_gradient_norm": 0.01},
        {"max_gradient_norm": None, "critic_layer_norm": False},
        {"tau": 1.0, "saturation_penalty": 2.0},
        {"name": "td3", "target_noise": 1.0, "target_noise_clip": 1.2},
        {"name": "sac", "temperature": 0.3},
        {"name": "sac", "temperature": 0.3, "target_entropy": None, "pessimism": 0.4},
    ],
    ids=str,
)
def test_updates_equal_a_computation_by_hand(options):
    rates = {"actor_learning_rate": 0.03, "critic_learning_rate": 0.05, "tau": 0.3}
    settings = Algorithm(**{"hidden": [3], "activation": "tanh", **rates, **options})
    rng = np.random.default_rng(0)
    spec = make_spec(box(2), box(2, low=-1, high=1))
    parameters = initial_parameters(spec, settings, rng)
    update = TorchUpdate(spec, settings, parameters)
    state = {name: values.astype(float) for name, values in parameters.items()}
    for _ in range(4):  # from the second on, the targets differ from the trained networks
        inputs, actions, next_inputs = rng.uniform(-1, 1, (3, 6, 2)).astype(np.float32)
        rewards, discounts, weights = rng.random((3, 6), np.float32)
        rows = Minibatch(inputs, actions, rewards, next_inputs, discounts, weights)
        noise = rng.standard_normal((2, 2, 6), np.float32)
        outcome, td_errors = update.step(rows, noise)
        expected_errors, losses = update_by_hand(state, rows, noise, settings)
        np.testing.assert_allclose(td_errors, expected_errors, rtol=1e-3, atol=1e-5)
        assert [outcome.critic_loss, outcome.actor_loss] == pytest.approx(losses, 1e-3, 1e-5)
    for name, values in update.parameters().items():
        scale = abs(state[name]).max()
        np.testing.assert_allclose(values, state[name], atol=2e-3 * scale, err_msg=name)
