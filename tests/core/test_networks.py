"""Policies with convolutions, a GRU or discrete actions, held against torch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from lexci.core.distributions import Categorical, Gaussian
from lexci.core.errors import DataError, UsageError
from lexci.core.network import ValueNetwork
from tests.fixtures.samples import box, camera_spec, rich_policy

STEPS = 12
RANGE = box(2, low=2000, high=6000, dtype=np.float32)


def observations():
    rng = np.random.default_rng(0)
    masks = rng.integers(2, size=(STEPS, 3), dtype=np.int8)
    masks[np.arange(STEPS), rng.integers(3, size=STEPS)] = 1
    images = rng.integers(256, size=(STEPS, 7, 6, 2), dtype=np.uint8)
    return {"action_mask": masks, "image": images, "speed": rng.normal(0, 5, (STEPS, 2))}


def each_step(seen):
    return [{name: values[step] for name, values in seen.items()} for step in range(STEPS)]


@torch.no_grad()
def in_torch(policy, seen, previous):
    """Each head before its activation."""
    tensor = torch.tensor
    vector = (
        np.hstack([seen["action_mask"], seen["speed"]]) - policy.input_mean
    ) / policy.input_scale
    first, second = policy.encoders[0].layers
    x = tensor(seen["image"]).permute(0, 3, 1, 2) / 255
    x = functional.conv2d(x, tensor(first.weight), tensor(first.bias), stride=2, padding=1).relu()
    x = functional.conv2d(x, tensor(second.weight), tensor(second.bias)).tanh().flatten(1)
    x = torch.hstack([tensor(vector).clamp(-5, 5).float(), x, tensor(previous).float()])
    dense, own = policy.trunk
    gru = torch.nn.GRU(4, 4)
    gru.weight_ih_l0[:], gru.bias_ih_l0[:] = tensor(own.weight), tensor(own.bias)
    gru.weight_hh_l0[:], gru.bias_hh_l0[:] = tensor(own.hidden_weight), tensor(own.hidden_bias)
    x = gru(functional.linear(x, tensor(dense.weight), tensor(dense.bias)).tanh())[0]
    return {
        n: functional.linear(x, tensor(h.weight), tensor(h.bias)) for n, h in policy.heads.items()
    }


def test_a_discrete_policy_gives_torchs_priors_values_and_best_allowed_actions():
    policy, seen = rich_policy(camera_spec()), observations()
    for _ in range(2):  # the second episode begins afresh
        policy.reset()
        steps = [(*policy.priors_and_value(o), policy.act(o)) for o in each_step(seen)]
        priors, values, actions = map(np.array, zip(*steps, strict=True))
        heads = in_torch(policy, seen, np.vstack([np.zeros(3), np.eye(3)[actions[:-1] + 1]]))
        expected = heads["logits"].masked_fill(torch.tensor(seen["action_mask"] == 0), -np.inf)
        np.testing.assert_allclose(priors, expected.softmax(1), atol=1e-5)
        np.testing.assert_allclose(values, heads["value"][:, 0], atol=1e-5)
        assert actions.tolist() == (expected.argmax(1) - 1).tolist()
    rows = policy.distribution(policy.spec.flatten(seen), actions[:, None])
    np.testing.assert_allclose(rows.probabilities, priors, atol=1e-5)


@pytest.mark.parametrize("mean", ["linear", "tanh"])
def test_a_gaussian_policy_gives_torchs_actions_and_densities(mean):
    policy, seen = rich_policy(camera_spec(RANGE), mean=mean), observations()
    actions = np.array([policy.act(observation) for observation in each_step(seen)])
    heads = in_torch(policy, seen, np.vstack([np.zeros(2), actions[:-1] / 2000 - 2]))
    unit = heads["mean"].tanh() if mean == "tanh" else heads["mean"].clamp(-1, 1)
    np.testing.assert_allclose(actions, 4000 + 2000 * unit, rtol=1e-5)
    inputs = policy.spec.flatten(seen)
    np.testing.assert_allclose(policy.modes(inputs, actions), actions, rtol=1e-5)

    kinds = torch.distributions
    expected = kinds.TransformedDistribution(
        kinds.Normal(heads["mean"].double(), heads["log_sigma"].double().exp()),
        [kinds.TanhTransform()] * (mean == "tanh") + [kinds.AffineTransform(4000, 2000)],
    )
    others = np.random.default_rng(1).uniform(2000, 6000, (STEPS, 2))
    found = policy.distribution(inputs, actions).log_likelihood(others)
    np.testing.assert_allclose(found, expected.log_prob(torch.tensor(others)).sum(1), rtol=1e-4)


def test_an_image_may_have_its_channels_first():
    last = rich_policy(camera_spec())
    signals = list(last.spec.observations)
    signals[1] = replace(signals[1], low=np.zeros((2, 7, 6)), high=np.full((2, 7, 6), 255.0))
    first = last.replace(
        spec=replace(last.spec, observations=tuple(signals)),
        encoders=(replace(last.encoders[0], channels_first=True),),
    )
    seen = each_step(observations())[0]
    turned = {**seen, "image": seen["image"].transpose(2, 0, 1)}
    assert first.priors_and_value(turned)[1] == pytest.approx(last.priors_and_value(seen)[1])


def test_a_value_network_of_its_own_gives_what_the_same_layers_give_as_a_head():
    shared, seen = rich_policy(camera_spec(), recurrent=False), each_step(observations())[0]
    without = shared.replace(heads={"logits": shared.heads["logits"]})
    network = ValueNetwork((*shared.trunk, shared.heads["value"]), shared.encoders)
    apart = without.replace(value_network=network)
    assert apart.priors_and_value(seen)[1] == shared.priors_and_value(seen)[1]
    with pytest.raises(UsageError, match="has no value"):
        without.priors_and_value(seen)


def test_where_nothing_is_allowed_there_is_a_value_but_no_action():
    policy = rich_policy(camera_spec())
    seen = each_step(observations())[0] | {"action_mask": [0, 0, 0]}
    priors, value = policy.priors_and_value(seen)
    assert priors.tolist() == [0, 0, 0] and np.isfinite(value)
    with pytest.raises(DataError, match="allows no action"):
        policy.act(seen)


def test_choices_are_drawn_as_often_as_their_probabilities_say():
    logits = np.tile(np.log([1.0, 100.0, 3.0]), (8000, 1))
    among = Categorical.of(logits, np.array([True, False, True]), 5)
    drawn = among.sample(np.random.default_rng(0))
    assert (drawn == 6).sum() == 0 and (drawn == 7).mean() == pytest.approx(0.75, abs=0.02)
    found = Categorical.of(logits[:4], np.array([True, False, True]), 5).log_likelihood(
        np.array([[5], [6], [7], [8]])
    )
    np.testing.assert_allclose(np.exp(found), [0.25, 0, 0.75, 0])


def test_a_density_at_the_bound_of_a_tanh_is_finite_and_exact_given_the_draw():
    gaussian = Gaussian(np.array([20.0]), np.zeros(1), True, np.zeros(1), np.ones(1))
    assert np.isfinite(gaussian.log_likelihood(np.ones(1)))
    exact = -0.5 * np.log(2 * np.pi) + 2 * np.log(np.cosh(20))
    assert gaussian.log_likelihood(np.ones(1), np.array([20.0])) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stride": 0}, "a stride of 1 or more"),
        ({"padding": 3}, "less padding"),
        ({"weight": np.ones((3, 1, 3, 3), "f4")}, "does not take 2 channels"),
        ({"weight": np.ones((3, 2, 10, 3), "f4")}, "larger kernel than its input of 7x6"),
        ({"stride": 1}, "does not take 68 inputs"),
    ],
)
def test_a_malformed_convolution_is_refused(change, message):
    policy = rich_policy(camera_spec())
    first, second = policy.encoders[0].layers
    with pytest.raises(DataError, match=message):
        policy.replace(
            encoders=(replace(policy.encoders[0], layers=(replace(first, **change), second)),)
        )
