import pytest
import yaml

from lexci.config.loader import dump_config, load_config
from lexci.core.errors import UsageError


def load(algorithm=(), **sections):
    algorithm = {"name": "ppo", **dict(algorithm)}
    return load_config({"target": {"gymnasium": "CartPole-v1"}, "algorithm": algorithm, **sections})


def test_the_name_sets_the_schedule_and_the_noise_and_a_run_folders_copy_loads_again():
    config = load()
    assert (config.exploration.kind, config.exploration.warmup_steps) == ("policy", 0)
    assert (config.training.updates_per_step, config.training.epochs) == (0, 10)
    assert "exploration.kind" in config.unstated_for_hardware()
    assert load_config(yaml.safe_load(dump_config(config))).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("algorithm", "sections", "message"),
    [
        ({"critics": 2}, {}, "algorithm.critics has no effect on PPO"),
        ({"preset": "efficient"}, {}, "algorithm.preset has no effect on PPO"),
        ({"name": "td3", "clip": 0.1}, {}, "algorithm.clip has no effect unless"),
        ({"kl_target": 0.01}, {}, "kl_target has no effect without algorithm.kl_penalty"),
        ({"value_weight": 1}, {}, "value_weight has no effect unless algorithm.shared_trunk"),
        (
            {"shared_trunk": True, "critic_hidden": [8]},
            {},
            "critic_hidden has no effect on a shared",
        ),
        ({"shared_trunk": True, "trunk": "a:b", "hidden": [8]}, {}, "hidden has no effect beside"),
        ({"encoder": "a:b", "convolutions": []}, {}, "convolutions has no effect beside"),
        ({"convolutions": [[8, 3]]}, {}, "a list of at least 3 values"),
        ({}, {"training": {"schedule": "stream"}}, "training.schedule must be cycles for PPO"),
        ({}, {"training": {"schedule": "offline"}}, "training.schedule must be cycles for PPO"),
        ({}, {"training": {"updates_per_step": 1}}, "updates_per_step must be 0 for PPO"),
        ({}, {"training": {"given_batch_epochs": 0}}, "must be at least 1 for PPO"),
        ({}, {"exploration": {"kind": "gaussian"}}, "exploration.kind must be policy"),
        ({}, {"exploration": {"sigma": 0.1}}, "exploration.sigma has no effect"),
        ({}, {"exploration": {"warmup_steps": 10}}, "warmup_steps must be 0"),
        ({}, {"postprocess": {"n_step": 3}}, "n_step must be 1"),
        ({}, {"postprocess": {"her": {}}}, "her must be null"),
        ({}, {"gate": {}}, "gate must be null for PPO"),
        ({}, {"replay": {"prioritized": True}}, "replay.prioritized has no effect on PPO"),
        ({}, {"recordings": {"prefill": "data"}}, "recordings.prefill has no effect on PPO"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(algorithm, sections, message):
    with pytest.raises(UsageError, match=message):
        load(algorithm, **sections)
