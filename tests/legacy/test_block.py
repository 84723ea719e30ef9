from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from lexci.config.learning import Algorithm
from lexci.core.errors import UsageError
from lexci.core.layers import Dense
from lexci.core.network import ValueNetwork
from lexci.core.spec import Loop, Spec
from lexci.export.stand_in import stand_in
from lexci.legacy.block import block_bytes, block_model

pytest.importorskip("tflite_micro")
from ai_edge_litert import schema_py_generated as schema

from benchmarks.programs.legacy_minion import Network

LOW, HIGH = np.array([100_825.0, -3, 0]), np.array([101_825.0, 5, 1e-3])
TORQUES = spaces.Box(np.array([10.0, -1]), np.array([30.0, 0]), dtype=float)
NORMALISED = np.random.default_rng(0).uniform(-1, 1, (40, 3))
PHYSICAL = LOW + (HIGH - LOW) * (NORMALISED + 1) / 2


def policy_of(actions=TORQUES, **settings):
    """Random weights, and a scaling whose clip is often reached."""
    rng = np.random.default_rng(1)

    def dense(outputs, inputs, activation):
        weight, bias = rng.normal(size=(outputs, inputs)), rng.normal(size=outputs)
        return Dense(weight.astype("f4"), bias.astype("f4"), activation)

    spec = Spec.from_spaces(spaces.Box(LOW, HIGH, dtype=float), actions)
    empty = stand_in(spec, Algorithm(hidden=[8, 6], **settings))
    value = ValueNetwork((dense(5, 3, "tanh"), dense(1, 5, "linear")))
    return empty.replace(
        input_mean=PHYSICAL[0],
        input_scale=(HIGH - LOW) / 8,
        input_clip=3.0,
        trunk=tuple(dense(*d.weight.shape, d.activation) for d in empty.trunk),
        heads={name: dense(*d.weight.shape, d.activation) for name, d in empty.heads.items()},
        value_network=value if settings.get("name") == "ppo" else None,
    )


def outputs(policy, index=0):
    network = Network(block_bytes(policy))
    return np.array([network(row, index) for row in NORMALISED])


def squashed(raw):
    return TORQUES.low + (TORQUES.high - TORQUES.low) * (np.tanh(raw) + 1) / 2


def test_the_tanh_of_the_output_for_a_normalised_observation_is_the_physical_action():
    policy = policy_of(activation="tanh")
    expected = [policy.act(row) for row in PHYSICAL]
    np.testing.assert_allclose(squashed(outputs(policy)), expected, atol=2e-4)
    assert np.abs(outputs(policy)).max() > 1


def test_ppo_gives_all_means_then_all_log_sigmas_within_their_range():
    policy = policy_of(name="ppo", gaussian="tanh", activation="tanh")
    spread = policy.heads["log_sigma"]
    policy = policy.replace(
        heads=policy.heads | {"log_sigma": replace(spread, weight=4 * spread.weight)}
    )
    found, among = outputs(policy), policy.distribution(PHYSICAL)
    np.testing.assert_allclose(found, np.hstack([among.mean, among.log_sigma]), atol=1e-4)
    assert (found[:, 2:].min(), found[:, 2:].max()) == (-5, 2)


def test_discrete_ppo_gives_logits_and_then_the_value():
    policy = policy_of(spaces.Discrete(4), name="ppo")
    priors, values = zip(*map(policy.priors_and_value, PHYSICAL), strict=True)
    weights = np.exp(outputs(policy))
    np.testing.assert_allclose(weights / weights.sum(1, keepdims=True), priors, atol=1e-4)
    np.testing.assert_allclose(outputs(policy, 1)[:, 0], values, atol=1e-4)


def test_it_is_padded_with_zeros_and_has_only_operators_that_an_old_runtime_has():
    policy = policy_of(name="ppo", gaussian="tanh", activation="tanh")
    model, padded = block_model(policy), block_bytes(policy, 9000)
    assert padded == model + bytes(9000 - len(model))
    read = schema.ModelT.InitFromPackedBuf(padded, 0)
    known = ("FULLY_CONNECTED", "TANH", "ADD", "MUL", "CONCATENATION", "MAXIMUM", "MINIMUM")
    used = {code.deprecatedBuiltinCode for code in read.operatorCodes}
    assert (read.version, used) == (3, {getattr(schema.BuiltinOperator, n) for n in known})
    with pytest.raises(UsageError, match=f"takes {len(model):,} bytes"):
        block_bytes(policy, len(model) - 1)


def test_a_policy_that_the_block_would_run_wrongly_is_refused():
    policy = policy_of()
    endless = replace(policy.spec.observations[0], high=np.array([2e5, np.inf, 1]))
    for wrong, message in (
        (policy_of(name="ppo"), "clips"),
        (stand_in(policy.spec, Algorithm(gru_size=4)), "recurrent"),
        (stand_in(replace(policy.spec, loop=Loop(history=1)), Algorithm()), "history"),
        (policy.replace(spec=replace(policy.spec, observations=(endless,))), r"\[1\] has none"),
    ):
        with pytest.raises(UsageError, match=message):
            block_bytes(wrong)
