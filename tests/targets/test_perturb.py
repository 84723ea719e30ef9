"""target.perturb, seen in what reaches the plant and in what the controller gets."""

import numpy as np
import pytest
from scipy import stats

from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.master.baseline import baseline_to_score, standby_policy
from lexci.master.scheduling.jobs import JobMaker
from lexci.minion.standalone import open_standalone
from lexci.targets.opening import find_target
from lexci.task.traces import trace_of
from tests.fixtures import linear_plant
from tests.fixtures.linear_plant import sections

SWITCHED = {"factory": "Switched", "baseline": {"controller": f"{linear_plant.__file__}:staircase"}}


def run(perturb, target=(), **others):
    """The spec, and the baseline's episodes."""
    config = load_config(sections(target={"perturb": perturb, **dict(target)}, **others))
    with open_standalone(config) as minion:
        spec, jobs = minion.hello.spec, JobMaker(config)
        policy, baseline = standby_policy(config, spec), baseline_to_score(config, spec)
        work = [jobs.validation(policy, n, baseline=baseline) for n in range(3)]
        return spec, list(minion.run(work))


@pytest.mark.parametrize(
    ("perturb", "safety", "centre"),
    [
        ({}, {}, 0),
        ({}, {"action_low": -10}, 0),
        ({}, {"rest_action": 4}, 4),
        ({"operating_point": 90}, {"rest_action": 4}, 90),
    ],
)
def test_the_gain_scales_around_the_operating_point_up_to_the_plants_bounds(
    perturb, safety, centre
):
    _, [episode, *_] = run({"gain": 2.5, **perturb}, safety=safety)
    expected = np.clip(centre + 2.5 * (episode.actions[:, 0] - centre), -100, 100)
    assert episode.aux["reached"] == pytest.approx(expected)


@pytest.mark.parametrize("factory", ["Lag", "WrittenAhead"])
@pytest.mark.parametrize("delay", [{"delay_steps": 2.25}, {"delay_seconds": 0.225}])
def test_a_delay_is_interpolated_and_each_episode_starts_it_at_rest(factory, delay):
    for episode in run(delay, factory=factory, safety={"rest_action": 4})[1]:
        past = np.concatenate([[4] * 3, episode.actions[:, 0]])
        assert episode.aux["reached"] == pytest.approx(0.25 * past[:-3] + 0.75 * past[1:-2])


def test_a_discrete_action_is_delayed_whole():
    _, [episode, *_] = run({"delay_steps": 2}, **SWITCHED)
    assert episode.aux["reached"].tolist() == [3, 3, *episode.actions[:-2]]


@pytest.mark.parametrize("noise", [0.5, {"y": 0.5}])
def test_noise_is_seeded_spares_the_reference_and_is_not_in_the_metrics(noise):
    spec, episodes = run({"noise": noise}, steps=400)
    plain_spec, plain = run(None, steps=400)
    assert spec.difference(plain_spec) is None
    added = [each.observations[1:, 0] - each.aux["true"] for each in episodes]
    assert stats.kstest(np.concatenate(added), stats.norm(0, 0.5).cdf).pvalue > 0.01
    assert abs(np.corrcoef(added[0], added[1])[0, 1]) < 0.2
    for noisy, again, quiet in zip(
        episodes, run({"noise": noise}, steps=400)[1], plain, strict=True
    ):
        assert np.array_equal(noisy.observations, again.observations)
        assert np.array_equal(noisy.observations[:, 1], quiet.observations[:, 1])
        assert np.array_equal(trace_of(noisy, spec).signals[1:, 0], noisy.aux["true"])


def test_noise_finds_its_signal_in_a_nested_observation():
    task = {"track": {"y": {"reference": "setpoint", "tolerance": 1}}}
    target = {"observation_names": ["gear", "y [mm]", "setpoint"], "perturb": {"noise": 1}}
    plant = find_target(load_config(sections("Nested", target=target, task=task)))()
    setpoint = plant.reset(seed=0)[0]["parts"][1]
    observation, *_, info = plant.step(np.zeros(1))
    assert isinstance(observation["parts"], tuple) and observation["gear"] == 1
    assert observation["parts"][1] == setpoint and observation["parts"][0] != info["true"] == 0


@pytest.mark.parametrize(
    ("factory", "target"),
    [("WrittenAhead", {"copies": 2}), ("vector", {"copies": 2, "vectorized": True})],
)
def test_copies_meet_what_a_single_simulator_does(factory, target):
    perturb = {"gain": 1.3, "delay_steps": 1.5, "noise": 0.3}
    for one, copy in zip(run(perturb)[1], run(perturb, target, factory=factory)[1], strict=True):
        assert copy.observations == pytest.approx(one.observations)
        assert copy.aux["y.noiseless"] == pytest.approx(one.aux["true"])


@pytest.mark.parametrize(
    ("perturb", "others", "words"),
    [
        ({"noise": {"setpoint": 1}}, {}, "is a reference"),
        ({"noise": {"z": 1}}, {}, "noise.z is no observation"),
        ({"noise": -1}, {}, "noise must be at least 0"),
        ({"noise": {"y": "much"}}, {}, "noise.y must be a number"),
        ({"noise": float("inf")}, {}, "finite"),
        ({"gain": 0}, {}, "must be above 0"),
        ({"gain": [1, 2]}, {}, "has 2 values"),
        ({"gain": 2}, {"safety": {"rest_action": [1, 2]}}, "safety.rest_action has 2 values"),
        ({"operating_point": 101}, {}, "must lie within"),
        ({"delay_seconds": 1, "delay_steps": 1}, {}, "has no effect beside"),
        ({"gain": 2}, SWITCHED, "is for continuous actions"),
        ({"delay_steps": 0.5}, SWITCHED, "need whole ones"),
        ({}, {"target": {"simulator": None}}, "perturb is for simulators"),
    ],
)
def test_what_cannot_be_done_is_refused(perturb, others, words):
    with pytest.raises(UsageError, match=words):
        run(perturb, **others)


def test_an_unknown_gymnasium_id_counts_as_hardware():
    target = {"gymnasium": "gymnasium.envs:Pendulum-v1", "perturb": {"gain": 2}}
    with pytest.raises(UsageError, match="perturb is for simulators"):
        find_target(load_config({"target": target}))
