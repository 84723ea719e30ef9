import json
import math

import h5py
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from lexci.app.learners import check_learner, make_learner
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.spec import Spec

OBSERVATIONS = Box(np.float32([100, -8]), np.float32([300, 0]))
SPEC = Spec.from_spaces(OBSERVATIONS, Box(10, 30, (1,)))
# As Keras holds them: a row for each input.
HIDDEN = [[1.0, -2.0, 0.5], [0.25, 1.0, 0.0]], [0.1, 0.0, -0.2]
OUT = [[0.5], [-1.0], [2.0]], [0.3]
OUT_OF_PPO = [[0.5, 0.2], [-1.0, 0.0], [2.0, -0.4]], [0.3, -1.0]
VALUE = [[10.0], [20.0], [30.0]], [-50.0]
# [250, -6] is [0.5, -0.5] when normalised, and gives this before the activation:
BEFORE = [0.475, -1.5, 0.05]


def save_model(path, layers, outputs):
    """As Keras 2 does. `layers` has the input, the activation and the weights of each, by name."""
    described = [{"class_name": "InputLayer", "config": {"name": "in"}, "inbound_nodes": []}]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, (before, activation, weights) in layers.items():
            described.append(
                {
                    "class_name": "Dense" if weights else "Lambda",
                    "config": {"name": name, "activation": activation},
                    "inbound_nodes": [[[before, 0, 0, {}]]],
                }
            )
            group = file.create_group(f"model_weights/{name}")
            group.attrs["weight_names"] = keys = [f"{name}/kernel:0", f"{name}/bias:0"]
            for key, values in zip(keys, weights or (), strict=False):
                group[key] = np.float32(values)
        config = {"layers": described, "output_layers": [[name, 0, 0] for name in outputs]}
        file.attrs["model_config"] = json.dumps({"class_name": "Functional", "config": config})
    return path


def ddpg_actor(path, **changes):
    layers = {
        "actor_hidden_0": ("in", "relu", HIDDEN),
        "actor_out": ("actor_hidden_0", "linear", OUT),
    }
    return save_model(path, layers | changes, ["actor_out"])


def ppo_actor(path, shared):
    own = {} if shared else {"fc_value_1": ("in", "tanh", (np.negative(HIDDEN[0]), [0, 0, 0]))}
    layers = {
        "fc_1": ("in", "tanh", HIDDEN),
        **own,
        "fc_out": ("fc_1", "linear", OUT_OF_PPO),
        "value_out": ("fc_1" if shared else "fc_value_1", "linear", VALUE),
    }
    return save_model(path, layers, ["fc_out", "value_out"])


def started(path, spec=SPEC, **algorithm):
    sections = {"target": {"gymnasium": "Pendulum-v1"}, "algorithm": {"hidden": [3], **algorithm}}
    config = load_config({"init_from": path, **sections})
    check_learner(config)
    return make_learner(config, spec, resume=False).policy()


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_a_run_begins_with_the_actions_that_the_minion_would_have_applied(tmp_path, name):
    policy = started(ddpg_actor(tmp_path / "policy_model.h5"), name=name)
    u = 0.5 * 0.475 + 2 * 0.05 + 0.3
    assert policy.act([250, -6]) == pytest.approx(20 + 10 * math.tanh(u), abs=1e-5)
    # Beyond its bounds an observation is clipped, here to [1, -1].
    u = 0.5 * 0.85 + 2 * 0.3 + 0.3
    assert policy.act([900, -20]) == pytest.approx(20 + 10 * math.tanh(u), abs=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_ppo_takes_the_mean_the_spread_and_the_value(tmp_path, shared):
    path, hidden = ppo_actor(tmp_path / "policy_vf_model.h5", shared), np.tanh(BEFORE)
    settings = {"name": "ppo", "shared_trunk": shared}
    policy = started(path, gaussian="tanh", sigma="state_dependent", **settings)
    first, second = hidden @ [0.5, -1, 2] + 0.3, hidden @ [0.2, 0, -0.4] - 1
    assert policy.act([250, -6]) == pytest.approx(20 + 10 * math.tanh(first), abs=1e-5)
    assert policy.distribution(np.array([250, -6])).log_sigma == pytest.approx(second, abs=1e-6)

    policy = started(path, Spec.from_spaces(OBSERVATIONS, Discrete(2)), **settings)
    priors, value = policy.priors_and_value([250, -6])
    assert priors[0] == pytest.approx(1 / (1 + math.exp(second - first)))
    features = hidden if shared else np.tanh([-0.375, 1.5, -0.25])
    assert value == pytest.approx(features @ [10, 20, 30] - 50, abs=1e-4)


def test_a_run_folder_gives_its_last_cycle(tmp_path):
    for cycle in (9, 10):
        last = "actor_hidden_0", "linear", (np.zeros((3, 1)), [cycle / 10])
        ddpg_actor(tmp_path / f"NN_h5/Cycle_{cycle}/policy_model.h5", actor_out=last)
    assert started(tmp_path).act([250, -6]) == pytest.approx(20 + 10 * math.tanh(1))
    earlier = started(tmp_path / "NN_h5/Cycle_9")
    assert earlier.act([250, -6]) == pytest.approx(20 + 10 * math.tanh(0.9))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extra": ("actor_out", None, None)}, "has a Lambda layer"),
        ({"actor_hidden_0": ("in", "elu", HIDDEN)}, "has elu in the layer actor_hidden_0"),
        ({"actor_hidden_0": ("in", "tanh", HIDDEN)}, "set algorithm.activation"),
        ({"actor_hidden_0": ("in", "relu", (np.ones((4, 3)), [0] * 3))}, "takes 4 observations"),
        ({"actor_out": ("actor_hidden_0", "tanh", OUT)}, "ends in tanh"),
        ({"actor_out": ("actor_hidden_0", "linear", OUT_OF_PPO)}, "has 2 outputs"),
        ({"actor_out": ("actor_hidden_0", "linear", (OUT[0], [np.nan]))}, "not finite"),
    ],
)
def test_an_actor_that_does_not_fit_is_refused(tmp_path, changes, message):
    with pytest.raises(UsageError, match=f"init_from .*{message}"):
        started(ddpg_actor(tmp_path / "policy_model.h5", **changes))


def test_a_critic_a_cut_file_and_a_target_without_bounds_are_refused(tmp_path):
    with pytest.raises(UsageError, match="is a critic"):
        started(ddpg_actor(tmp_path / "twin_q_model.h5"))
    path = ddpg_actor(tmp_path / "policy_model.h5")
    with pytest.raises(UsageError, match=r"observation\[0\] has none"):
        started(path, Spec.from_spaces(Box(-np.inf, np.inf, (2,)), Box(10, 30, (1,))))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UsageError, match="is damaged"):
        started(path)
