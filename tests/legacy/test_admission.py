import pytest

from lexci.app.learners import first_policy
from lexci.app.listening import Listener
from lexci.app.preflight import preflight
from lexci.config.loader import Override, load_config
from lexci.core.errors import DataError, UsageError
from lexci.legacy.block import block_model
from lexci.legacy.gateway import Gateway
from lexci.offline.adaptation import Adaptation

PENDULUM = {
    "target.gymnasium": "Pendulum-v1",
    "legacy.observation_low": [-1, -1, -8],
    "legacy.observation_high": [1, 1, 8],
    "legacy.action_low": -2,
    "legacy.action_high": 2,
}


def config_with(changes):
    legacy = {"listen": "127.0.0.1:0", "observation_size": 3, "action_size": 1}
    overrides = [Override(key, value, "test") for key, value in changes.items()]
    return load_config({"legacy": legacy, "validation": None}, overrides)


def spec_with(changes):
    return preflight(config_with(changes), lambda _: False)


def test_without_bounds_the_spec_is_from_minus_one_to_one_and_no_minion_is_started():
    spec = spec_with({})
    (observation,) = spec.observations
    assert (observation.low.tolist(), observation.high.tolist()) == ([-1] * 3, [1] * 3)
    assert (spec.action.low.tolist(), spec.action.high.tolist()) == ([-1], [1])
    assert config_with({}).fleet.minions == 0


def test_only_signals_without_bounds_are_marked_so_that_no_physical_target_takes_them():
    physical = spec_with(PENDULUM)
    with pytest.raises(DataError, match="normalised"):
        Adaptation(spec_with({}), physical)
    spec = spec_with(
        {"legacy.action_low": -2, "legacy.action_high": 2, "target.observation_names": list("xyw")}
    )
    assert (spec.observations[0].units, spec.action.units) == (("normalised",) * 3, ())


def test_with_bounds_the_spec_is_the_one_that_the_same_target_has():
    bounds = {key: value for key, value in PENDULUM.items() if key.startswith("legacy")}
    own = spec_with(bounds | {"realtime.period": 0.05})
    assert own.difference(spec_with(PENDULUM)) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"legacy.observation_size": None}, "legacy.observation_size is missing"),
        ({"legacy.action_low": 0}, "legacy.action_low needs legacy.action_high"),
        ({"legacy.action_low": 1, "legacy.action_high": 1}, "must be below"),
        ({"legacy.observation_low": [0, 0], "legacy.observation_high": 1}, "has 2 values"),
        ({"algorithm.hidden": [256, 256]}, "legacy.nn_size is 65,536, and this run's policies"),
        ({"algorithm.gru_size": 8}, "algorithm.gru_size needs a state"),
        ({"realtime.observation_history": 1}, "observation_history needs a state"),
        ({"postprocess.her": {}}, "postprocess.her needs lexci's own minion"),
        ({"training.fragment_steps": 20}, "fragment_steps needs lexci's own minion"),
        ({"algorithm": {"name": "ppo", "gaussian": "clipped"}}, "gaussian must be tanh"),
        ({"legacy.discrete": True, "legacy.action_size": 3}, "must be ppo"),
        ({"safety.observation_limits": {0: [0, 1]}}, "does not guard LExCI 2's minions"),
        ({"validation": {}}, "state validation.every_steps and validation.episodes"),
        ({"fleet.minions": 1}, "target is missing"),
        ({"target.gymnasium": "Pendulum-v1"}, r"observation_low gives the bound \[-1. -1. -1.\]"),
        (
            {"target.gymnasium": "MountainCarContinuous-v0"},
            "legacy.observation_size gives float32 of",
        ),
        (PENDULUM | {"safety.action_high": 1}, "legacy.action_high gives the bound"),
    ],
)
def test_a_run_that_such_minions_cannot_serve_is_refused_before_it_starts(changes, message):
    with pytest.raises(UsageError, match=message):
        spec_with(changes)


@pytest.mark.parametrize("settings", [{}, {"shared_trunk": True}, {"critic_hidden": [7]}])
def test_the_size_that_is_held_against_nn_size_is_that_of_the_real_policy(settings):
    changes = {"algorithm": {"name": "ppo", **settings}}
    size = len(block_model(first_policy(config_with(changes), spec_with(changes))))
    spec_with(changes | {"legacy.nn_size": size})
    with pytest.raises(UsageError, match=f"take {size:,} bytes"):
        spec_with(changes | {"legacy.nn_size": size - 1})


def test_an_address_off_loopback_needs_insecure_and_a_taken_port_is_named(tmp_path):
    with pytest.raises(UsageError, match="add --insecure"):
        Gateway(config_with({"legacy.listen": "0.0.0.0:5555"}), tmp_path, insecure=False)
    first = Gateway(config_with({}), tmp_path, insecure=False)
    with pytest.raises(UsageError, match=f"cannot be {first.address}: address already in use"):
        Gateway(config_with({"legacy.listen": str(first.address)}), tmp_path, insecure=False)
    first.close()


def test_the_insecure_that_the_gateway_needs_leaves_tls_on_where_it_is_asked_for(tmp_path):
    secure = {"link.secure": True, "link.listen": "127.0.0.1:0"}
    listener = Listener(config_with(secure | {"legacy.listen": "0.0.0.0:5555"}), tmp_path, True)
    listener.server.close()
    assert listener.secure
    with pytest.raises(UsageError, match="drop one of them"):
        Listener(config_with(secure), tmp_path, True)
