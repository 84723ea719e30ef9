import re

import pytest

from lexci.config.loader import Override, load_config
from lexci.core.errors import UsageError


def load(settings):
    return load_config({"target": {"gymnasium": "A-v0"}}, map(Override.parse, settings.split()))


@pytest.mark.parametrize(
    ("setting", "context", "fix"),
    [
        ("algorithm.huber_delta=2", "", "algorithm.loss=huber"),
        ("replay.alpha=0.5", "", "replay.prioritized=true"),
        ("replay.beta=0.5", "", "replay.prioritized=true"),
        ("replay.beta_updates=5", "", "replay.prioritized=true"),
        ("replay.capacity=10", "", "algorithm.batch_size=10"),
        ("replay.prioritized=true", "training.updates_per_step=0", "training.updates_per_step=1"),
        ("exploration.sigma=0.5", "exploration.kind=none", "exploration.kind=gaussian"),
        ("exploration.theta=0.5", "", "exploration.kind=ornstein_uhlenbeck"),
        ("exploration.final_sigma=0", "", "exploration.decay_steps=5"),
        ("exploration.decay_steps=5", "", "exploration.final_sigma=0"),
        ("training.max_debt_steps=5", "", "training.schedule=stream"),
        (
            "training.updates_per_step=0",
            "training.schedule=stream",
            "training.given_batch_epochs=1",
        ),
        ("stop.validation_return=0", "validation=null", "validation={}"),
        ("stop.validation_success_rate=1", "validation=null", "validation={}"),
        ("safety.action_rate=1", "", "safety.rest_action=0"),
        ("realtime.action_delay=1", "", "safety.rest_action=0"),
        ("realtime.max_overruns=1", "", "realtime.period=0.1"),
        ("target.compute_reward=a:b", "", "postprocess.her={}"),
        ("target.factory=a:b", "", "target.gymnasium=null"),
        ("link.key=a.pem", "", "link.certificate=b.pem"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused_until_it_can(setting, context, fix):
    key = setting.partition("=")[0]
    with pytest.raises(UsageError, match=re.escape(f"--set {setting}: {key} ")):
        load(f"{context} {setting}")
    load(f"{context} {setting} {fix}")


@pytest.mark.parametrize(
    ("settings", "missing"),
    [
        ("", ["exploration.warmup_steps", "validation.every_steps", "validation.episodes"]),
        ("exploration.warmup_steps=400 validation.episodes=20", ["validation.every_steps"]),
        ("exploration.warmup_steps=0 validation=null", []),
    ],
)
def test_hardware_gets_no_default_for_warm_up_and_validation(settings, missing):
    assert load(settings).unstated_for_hardware() == missing


def test_a_signal_may_be_any_uint64_although_a_parameter_may_not():
    fmu = {"file": "a.fmu", "observations": ["x"], "actions": {"u": [0, 1]}, "reward": "a:b"}
    config = load_config({"target": {"fmu": fmu | {"start": {"key": 2**64 - 1}}}})
    assert config.target.fmu.start == {"key": 2**64 - 1}
    with pytest.raises(UsageError, match=r"parameters\.key must be a number"):
        load_config({"target": {"fmu": fmu}, "parameters": {"key": 2**63}})
