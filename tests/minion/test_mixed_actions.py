"""The minion on a target whose action is a dict of continuous and discrete values."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from gymnasium.vector import SyncVectorEnv

import lexci
from lexci.core.episode import Intervention
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Assignment, Exploration, Wave
from lexci.core.policy import resting_policy
from lexci.targets.spaces import spaces_of
from tests.fixtures.likelihoods import log_likelihoods
from tests.fixtures.samples import ARM, VALVES, box, make_spec, rich_policy
from tests.minion.fakes import HERE, Arm, Rig, make_job

REST = [2, 4000, 3000, 0, 1, 0]


def rig_for(steps=300, **options):
    rig = Rig(Arm(), steps=steps, **options)
    rig.policy = rich_policy(rig.spec, mean="tanh", recurrent=False)
    return rig


def arms(num_envs):
    return SyncVectorEnv([Arm] * num_envs)


def test_the_target_gets_what_the_deployed_policy_gives_and_the_episode_has_it_flat(tmp_path):
    rig = rig_for(steps=9)
    (episode,) = rig.run(make_job())
    lexci.save_policy(rig.policy, tmp_path / "arm.lexci")
    policy, arm = lexci.load_policy(tmp_path / "arm.lexci"), Arm()
    seen, _ = arm.reset()
    for given, flat in zip(rig.target.actions, episode.actions, strict=True):
        np.testing.assert_equal(action := policy.act(seen), given)
        tool = action["tool"]
        assert flat.tolist() == [action["gear"], *action["joints"], *tool["speed"], *tool["valves"]]
        seen = arm.step(action)[0]
    assert spaces_of(policy.spec)[1] == ARM and policy.spec.format_version == 2
    assert policy.spec.action.labels[:4] == ("gear", "joints[0]", "joints[1]", "tool/speed")


def test_the_likelihood_of_the_policys_own_noise_and_of_a_warm_up_is_that_of_all_values():
    rig = rig_for(steps=40)
    (episode,) = rig.run(make_job(exploration=Exploration("policy", random_steps=10)))
    expected = log_likelihoods(rig.policy, episode)
    expected[:10] = -np.log(4000 * 4000 * 2 * 2**3)
    np.testing.assert_allclose(episode.log_likelihoods, expected, atol=1e-2)


@pytest.mark.parametrize(
    "noise",
    [
        Exploration("gaussian", 0.4),
        Exploration("ornstein_uhlenbeck", 0.4),
        Exploration("held", 0.4),
    ],
    ids=lambda noise: noise.kind,
)
def test_sigma_is_the_chance_of_a_random_choice(noise):
    rig = rig_for(steps=900)
    best, tried = rig.run(make_job(), make_job(1, exploration=noise))
    is_other = (tried.actions != best.actions)[:, [0, 4, 5]]
    assert is_other.mean(axis=0) == pytest.approx([0.2] * 3, abs=0.08)
    if noise.kind == "gaussian":
        half_ranges = np.array([2000, 2000, 1])
        normal = (tried.proposed_actions - best.actions)[:, 1:4] / (0.4 * half_ranges)
        density = np.exp(-(normal**2) / 2) / (np.sqrt(2 * np.pi) * 0.4 * half_ranges)
        expected = density.prod(axis=1) * np.where(is_other, 0.2, 0.8).prod(axis=1)
        np.testing.assert_allclose(tried.log_likelihoods, np.log(expected), atol=1e-3)


def test_bounds_and_rate_limits_hold_the_continuous_values_alone():
    safety = {"action_high": [5000, 4000, 0.5], "action_rate": [100, 200, 1], "rest_action": REST}
    rig = rig_for(safety=safety)
    (episode,) = rig.run(make_job(exploration=Exploration(random_steps=300)))
    assert rig.spec.action.high.tolist() == [3, 5000, 4000, 0.5, 1, 1]
    moves = np.abs(np.diff([REST, *episode.actions], axis=0)).max(axis=0)
    assert moves == pytest.approx([2, 10, 20, 0.1, 1, 1], rel=1e-3)
    with pytest.raises(UsageError, match="give 1 or 3, for the continuous values alone"):
        rig_for(safety=safety | {"action_rate": [1] * 6})
    with pytest.raises(UsageError, match=r"cannot be 2\.5"):
        rig_for(safety=safety | {"rest_action": [2.5, *REST[1:]]})
    rest = resting_policy(rig.spec).act(Arm().reset()[0])
    assert rig.spec.flat_action(rest) == pytest.approx(REST, abs=1e-3)


def test_a_hook_gets_a_dict_and_may_change_a_part_of_it():
    def hook(seen, action):
        return action | {"joints": [2500, 2500]} if action["gear"] == 2 else action

    rig = rig_for(steps=30, hook=hook)
    (episode,) = rig.run(make_job(exploration=Exploration("policy")))
    is_second = episode.actions[:, 0] == 2
    assert is_second.any() and np.all(episode.actions[is_second, 1:3] == 2500)
    assert np.all(episode.interventions == is_second * Intervention.SHIELDED)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gear": 1}, "gave the action 1 for gear, which is not allowed"),
        ({"gear": 4}, "gave the action 4 for gear, which is not allowed"),
        ({"tool": {}}, "not a dict of numbers: 1 for gear, 2 for joints"),
    ],
)
def test_a_hook_cannot_apply_what_is_masked_no_choice_or_incomplete(change, message):
    rig = rig_for(hook=lambda _, action: action | change)
    assert not rig.run(make_job()) and message in rig.fault.message


@pytest.mark.parametrize(
    "options",
    [
        {"factory": f"{HERE}:Arm", "perturb": {"noise": 0.01}},
        {"factory": f"{__name__}:arms", "vectorized": True},
    ],
    ids=["copies", "vectorized"],
)
def test_copies_act_as_a_single_target_does(options):
    noises = [Exploration("policy", random_steps=n, min_sigma=1.0) for n in (0, 4)]
    jobs = [make_job(n, exploration=noise, max_steps=6 + n) for n, noise in enumerate(noises)]
    single = rig_for(options={"perturb": options.get("perturb")})
    rig = rig_for(options={"copies": 2, **options})
    wave = rig.run(Wave(tuple(Assignment(job, rig.policy) for job in jobs)))
    for found, expected in zip(wave, single.run(*jobs), strict=True):
        for name in ("actions", "draws", "log_likelihoods"):
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-2)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (box(1), Tuple([Discrete(2)]), "or a Dict of those"),
        (box(1), Dict({"a/b": Discrete(2)}), "text without a slash"),
        (box(1), Dict(gear=Box(0, 3, dtype=int)), "floating point or Discrete"),
        (Dict(action_mask=MultiBinary(6)), VALVES, "has 6 values, for 5 actions"),
        (
            Dict(action_mask=Dict([("b", MultiBinary(2)), ("a", MultiBinary(2))])),
            Dict(a=Discrete(2), b=Discrete(2)),
            "action_mask/b stands where the mask of a must",
        ),
    ],
)
def test_spaces_that_cannot_be_read_are_refused(observations, actions, message):
    with pytest.raises(DataError, match=message):
        make_spec(observations, actions)


def test_a_spec_differs_from_one_with_the_same_values_in_no_dict():
    spec = make_spec(box(1), ARM)
    assert "the action is an array" in spec.difference(replace(spec, action_parts=()))
