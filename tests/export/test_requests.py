import re
from dataclasses import replace
from typing import get_args

import pytest
from gymnasium.spaces import Discrete

import lexci
from lexci.config.learning import Algorithm
from lexci.config.loader import load_config
from lexci.core.job import ExportFormat, ExportRequest
from lexci.export.requests import answer, refusal
from tests.fixtures.samples import box, camera_spec, make_spec, random_batch

ALGORITHMS = [a for a in get_args(Algorithm.model_fields["name"].annotation) if a != "ppo"]
SETTINGS = [{"hidden": [9, 5]}, {"hidden": [7], "activation": "tanh", "scale_observations": False}]


def experiment(algorithm, noise):
    target = {"gymnasium": "Pendulum-v1"}
    return load_config({"target": target, "algorithm": algorithm, "exploration": {"kind": noise}})


def test_only_a_blob_can_explore_with_the_policys_own_spread():
    config = experiment({"name": "sac"}, "policy")
    assert refusal(ExportRequest("blob"), make_spec(), config) is None
    assert "set it to gaussian" in refusal(ExportRequest("onnx"), make_spec(), config)


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("tflite", make_spec(), "PPO explores with the policy's own spread, but tflite holds none"),
        ("table", make_spec(actions=Discrete(2)), "table cannot take a discrete policy; choose"),
        ("blob", camera_spec(), "blob cannot take a convolutional policy; choose onnx"),
    ],
)
def test_a_device_that_cannot_run_ppo_is_told_why(name, spec, message):
    assert message in refusal(ExportRequest(name), spec, experiment({"name": "ppo"}, "policy"))


@pytest.mark.parametrize("key", ["kind", "warmup"])
def test_the_c_runtime_gets_no_held_noise_for_discrete_actions(key):
    config = load_config({"target": {"factory": "a:b"}, "exploration": {key: "held"}})
    message = refusal(ExportRequest("blob"), make_spec(actions=Discrete(2)), config)
    assert message.startswith(f"exploration.{key} is held")


def assert_foreseen(request, policy, config):
    size, spec = len(answer(request, policy)), policy.spec
    message = refusal(replace(request, max_bytes=size - 1), spec, config)
    foreseen = int(re.search(r"takes ([\d,]+) bytes", message)[1].replace(",", ""))
    assert size <= foreseen <= size + 8  # ONNX spends more bytes on a higher version
    assert refusal(replace(request, max_bytes=foreseen), spec, config) is None


@pytest.mark.parametrize(
    ("name", "spec", "settings"),
    [
        ("blob", make_spec(box(2)), {}),
        ("blob", make_spec(box(2)), {"gaussian": "tanh", "shared_trunk": True}),
        ("blob", make_spec(box(2), Discrete(3)), {}),
        ("onnx", camera_spec(), {"convolutions": [[3, 3, 2], [2, 2, 1]]}),
    ],
)
def test_the_size_of_ppos_policy_is_foreseen(name, spec, settings):
    policy = lexci.PPO(spec, hidden=[9, 5], **settings).policy(300)
    config = experiment({"name": "ppo", "hidden": [9, 5], **settings}, "policy")
    assert_foreseen(ExportRequest(name), policy, config)


@pytest.mark.parametrize("name", get_args(ExportFormat))
@pytest.mark.parametrize(
    ("algorithm", "settings"), [*((a, SETTINGS[0]) for a in ALGORITHMS), ("ddpg", SETTINGS[1])]
)
def test_the_size_that_is_foreseen_is_that_of_a_trained_policy(name, algorithm, settings):
    spec = make_spec(box(2))
    learner = getattr(lexci, algorithm.upper())(spec, **settings)
    learner.train_on_given_batch(random_batch(spec, 64))
    points = 4 if name == "table" else None
    config = experiment({"name": algorithm, **settings}, "gaussian")
    assert_foreseen(ExportRequest(name, points=points), learner.policy(300), config)


@pytest.mark.parametrize("name", ["blob", "onnx", "tflite"])
def test_the_size_of_a_recurrent_policy_is_foreseen_and_a_device_may_lack_the_switch(name):
    spec, settings = make_spec(box(2)), {"hidden": [9], "gru_size": 5}
    config = experiment({"name": "td3", **settings}, "gaussian")
    assert_foreseen(ExportRequest(name), lexci.TD3(spec, **settings).policy(300), config)
    plain = ExportRequest("blob", without_recurrent=True)
    assert "build it with LEXCI_RECURRENT=1" in refusal(plain, spec, config)
