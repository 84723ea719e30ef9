import logging

import numpy as np
import pytest

from lexci.app.identifying import identify_plant
from lexci.config.loader import load_config
from lexci.core.errors import LexciError
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.models.model_file import MODEL, load_model
from lexci.storage.records import NewerFormatError, read_record, write_record
from lexci.targets.describing import describe_target
from lexci.targets.opening import find_target, is_hardware
from tests.models import logs
from tests.processes import ROOT

TASK = {"track": {"temperature": {"reference": "setpoint", "tolerance": 1}}}


def config_of(model, task=TASK, **sections):
    return load_config(
        {"target": {"model": model, **sections.pop("target", {})}, "task": task, **sections}
    )


def run(target, seed, action, steps=None):
    """The observations and the infos of one episode."""
    observations, infos, truncated = [target.reset(seed=seed)[0]], [], False
    while not truncated and len(infos) != steps:
        observation, _, terminated, truncated, info = target.step(np.array([action]))
        assert not terminated and target.observation_space.contains(observation)
        observations.append(observation)
        infos.append(info)
    return np.array(observations), infos


def test_it_is_a_simulator_with_the_recorded_names_units_period_and_length(identified_oven):
    config = config_of(str(identified_oven[0]))
    target = find_target(config)()
    spec = describe_target(config, target)
    assert not is_hardware(config)
    assert spec.observations[0].labels == ("temperature", "setpoint", "draught", "hum")
    assert (spec.observations[0].units, spec.action.units) == (("K", "K", "m/s", "V"), ("%",))
    assert (spec.period, spec.action.high.tolist()) == (logs.PERIOD, [100])
    (first, _), (again, _), (other, _) = (run(target, seed, 50) for seed in (1, 1, 2))
    assert len(first) == 151 and first.tolist() == again.tolist() != other.tolist()


def test_it_follows_the_plant_s_equation_with_the_recorded_noise_and_scenario(identified_oven):
    file, outcome = identified_oven
    recorded = np.vstack([record.outputs[:, 1:] for record in outcome.found.plant.records]).tolist()
    for noise in (0, 1, 2):
        target, misses = find_target(config_of({"file": str(file), "noise": noise}))(), []
        for seed in range(5):
            observations, _ = run(target, seed, 55)
            true = [observations[20, 0]]
            for draught in observations[20:-1, 2]:
                true.append(true[-1] + logs.LAG * (logs.GAIN * 55 - draught - true[-1]))
            misses += list((observations[20:, 0] - true)[15:120])
            assert all(row in recorded for row in observations[:, 1:].tolist())
            assert len(set(observations[:, 1])) > 3
        assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(noise * logs.NOISE, abs=0.1)


def test_an_episode_may_be_longer_than_any_recording(identified_oven):
    config = config_of(str(identified_oven[0]), target={"max_episode_steps": 500})
    observations, _ = run(find_target(config)(), 0, 50)
    assert len(observations) == 501 and len(set(observations[350:, 1])) > 3


def test_it_says_when_it_is_driven_outside_its_data(identified_oven, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lexci"), "propagate", True)
    target = find_target(config_of(str(identified_oven[0])))()
    assert not any(info["outside_data"] for info in run(target, 0, 52)[1]) and not caplog.text
    assert all(info["outside_data"] for info in run(target, 0, 99, steps=3)[1])
    (said,) = caplog.messages
    assert "outside its data: heater is above the recorded" in said


def test_a_dict_a_choice_and_the_plant_s_own_reward_are_modelled_too(tmp_path):
    rng, episodes = np.random.default_rng(0), []
    for number in range(4):
        relay = logs.held(rng, 0, 2, 150, 10).astype(np.int64)
        temperature = logs.oven(rng, heat=40 + 20 * relay)[0][:, 0]
        signals = {"warm": temperature[:, None], "count": np.arange(151) // 40}
        reward = -np.abs(temperature[1:] - 100) - relay
        episodes.append(logs.episode(signals, relay, reward, terminated=not number))
    count = Signal("count", "int64", np.array(0.0), np.array(9.0))
    relay = Signal("action", "int64", np.array(0.0), np.array(1.0))
    spec = Spec((Signal("warm", "float64", np.zeros(1), np.full(1, 200.0)), count), relay, True)
    log = logs.write_dataset(tmp_path / "log", spec, episodes)
    warning, of_period = identify_plant([log], tmp_path / "plant.model").warnings
    assert "state no period" in of_period
    assert warning.startswith("the plant itself ended 1 of the episodes")
    config = config_of(str(tmp_path / "plant.model"), {}, algorithm={"name": "ppo"})
    target = find_target(config)()
    assert describe_target(config, target).difference(spec) is None
    target.reset(seed=0)
    for choice, level in ((1, 120), (0, 80)):
        observation, reward, *_ = [target.step(choice) for _ in range(30)][-1]
        assert target.observation_space.contains(observation)
        assert observation["warm"][0] == pytest.approx(level, abs=1)
        assert reward == pytest.approx(-20 - choice, abs=1.5)


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"task": {}}, "target.model is of recordings without a reward; add a task"),
        ({"realtime": {"period": 0.1}}, "realtime.period is 0.1 s, and the model's is 0.5 s"),
    ],
)
def test_a_config_that_does_not_fit_the_model_is_refused(identified_oven, sections, problem):
    with pytest.raises(LexciError, match=problem):
        find_target(config_of(str(identified_oven[0]), **sections))


def test_a_missing_damaged_or_newer_file_is_named(identified_oven, tmp_path):
    file, content = tmp_path / "plant.model", identified_oven[0].read_bytes()
    with pytest.raises(
        LexciError, match=r"target\.model cannot be used: cannot read .*plant\.model"
    ):
        find_target(config_of(str(file)))
    file.write_bytes(content[:-1])
    with pytest.raises(LexciError, match="is damaged, or is no lexci plant model"):
        find_target(config_of(str(file)))
    write_record(file, MODEL._replace(version=2), read_record(identified_oven[0], MODEL))
    with pytest.raises(NewerFormatError, match="upgrade lexci"):
        load_model(file)


def test_a_stored_model_of_version_1_answers_as_it_did():
    file = ROOT / "tests/fixtures/stored/model_v1/oven.model"
    target = find_target(config_of(str(file)))()
    observations, _ = run(target, 3, 55, steps=20)
    assert observations[[0, 10, 20], 0] == pytest.approx([95.84732, 100.50349, 103.89632])
    assert target.step(np.array([55]))[1] == pytest.approx(-10.74436)


def test_a_setpoint_that_only_the_last_observation_shows_is_not_replayed(identified_oven):
    target = find_target(config_of(str(identified_oven[0])))()
    for seed in range(5):
        changes = np.flatnonzero(np.diff(run(target, seed, 50)[0][:, 1]))
        assert len(changes) > 3 and np.diff(changes).min() >= 25


def test_a_period_in_the_config_is_said_to_slow_it_down(identified_oven, caplog):
    find_target(config_of(str(identified_oven[0]), realtime={"period": logs.PERIOD}))
    assert "slows the plant model down to real time" in caplog.text
