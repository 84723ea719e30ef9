"""The minion with discrete actions, masks, images and policies that remember."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import lexci
from lexci.app.exporting import export_episodes
from lexci.app.importing import import_episodes
from lexci.core.checks import check_batch, non_finite
from lexci.core.episode import Intervention, join_fragments
from lexci.core.errors import UsageError
from lexci.core.job import Assignment, Exploration
from lexci.data.postprocess.n_step import n_step_batch
from lexci.storage.episodes import episode_file
from tests.fixtures.likelihoods import log_likelihoods
from tests.fixtures.samples import assert_same, rich_policy
from tests.minion.fakes import Arm, Counter, Ecu, Rig, make_job

OWN = Exploration("policy")


class Gearbox(gymnasium.Env):
    """In step t the action t % 3 - 1 is forbidden, and from step `jam` on every action is."""

    def __init__(self, jam=np.inf):
        image, speed = Box(0, 255, (7, 6, 2), np.uint8), Box(-9, 9, (2,))
        self.observation_space = Dict(action_mask=MultiBinary(3), image=image, speed=speed)
        self.observation_space.seed(0)
        self.action_space = Discrete(3, start=-1)
        self.jam, self.actions, self.safe = jam, [], False

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return self._observe(), {}

    def step(self, action):
        self.safe = False
        self.actions.append({-1: -1, 0: 0, 1: 1}[action])  # as Gymnasium's own tasks look it up
        return self._observe(), 1.0, False, False, {}

    def safe_state(self):
        self.safe = True

    def _observe(self):
        step = len(self.actions)
        mask = (np.arange(3) != step % 3) & (step < self.jam)
        return self.observation_space.sample() | {"action_mask": mask}


def rig_for(target, mean="linear", **options):
    rig = Rig(target, **options)
    rig.policy = rich_policy(rig.spec, mean=mean)
    return rig


@pytest.mark.parametrize("noise", [Exploration(), OWN, Exploration("policy", random_steps=100)])
def test_no_masked_action_reaches_the_target(noise):
    rig = rig_for(Gearbox(), steps=200)
    (episode,) = rig.run(make_job(exploration=noise))
    assert len(episode) == 200 and episode.actions.tolist() == rig.target.actions
    assert np.all(episode.actions != np.arange(200) % 3 - 1)
    assert episode.observations["image"].dtype == np.uint8
    check_batch(n_step_batch(episode, rig.spec, 0.9), rig.spec)
    if noise.kind == "policy":
        expected = log_likelihoods(rig.policy, episode)
        expected[: noise.random_steps] = np.log(0.5)
        np.testing.assert_allclose(episode.log_likelihoods, expected, atol=1e-5)


@pytest.mark.parametrize("answer", [1, lexci.Takeover(1), 0.5, 2])
def test_a_hook_cannot_apply_what_is_masked_or_no_choice(answer):
    rig = rig_for(Gearbox(), hook=lambda seen, _: None if seen["action_mask"][2] else answer)
    (episode,) = rig.run(make_job(exploration=OWN))
    assert len(rig.target.actions) == len(episode) == 2 and rig.target.safe
    assert "the safety hook gave the action" in rig.fault.message


def test_a_shield_may_choose_another_allowed_action():
    rig = rig_for(Gearbox(), hook=lambda seen, action: seen["action_mask"].argmax() - 1, steps=30)
    (episode,) = rig.run(make_job(exploration=OWN))
    assert episode.actions.tolist() == [0, -1, -1] * 10
    changed = episode.proposed_actions != episode.actions
    assert changed.any() and np.all(episode.interventions == changed * Intervention.SHIELDED)


def test_a_mask_that_allows_nothing_ends_the_episode_safely():
    rig = rig_for(Gearbox(jam=4))
    (episode,) = rig.run(make_job(exploration=OWN))
    assert (len(episode), episode.cause, rig.target.safe) == (4, "fault", True)
    assert "allows no action" in episode.detail


def test_settings_for_continuous_actions_are_refused():
    with pytest.raises(UsageError, match=r"safety\.action_high is for continuous actions"):
        Rig(Gearbox(), safety={"action_high": 0})
    rig = rig_for(Gearbox())
    assert not rig.run(make_job(exploration=Exploration("parameter", 0.1)))
    assert "cannot take parameter noise" in rig.fault.message


def test_an_action_that_is_no_choice_is_found():
    rig = rig_for(Gearbox())
    (episode,) = rig.run(make_job())
    assert non_finite(episode, rig.spec) is None
    episode.actions[3] = 2
    assert non_finite(episode, rig.spec) == "the action in row 3 is 2, which is no choice"


def test_memory_carries_on_through_fragments_and_new_policies_but_not_into_a_new_episode():
    rig = rig_for(Counter(), steps=9)
    jobs = [make_job(slot, fragment_steps=3) for slot in range(6)]
    parts = rig.run(*(Assignment(j, rig.policy.replace(version=j.seed)) for j in jobs))
    expected = [rig.policy.act([step, step]) for step in range(9)]
    for episode in (parts[:3], parts[3:]):
        np.testing.assert_allclose(join_fragments(episode).actions, expected, rtol=1e-6)


@pytest.mark.parametrize("target", [Counter, Ecu])
@pytest.mark.parametrize("mean", ["linear", "tanh"])
def test_recorded_likelihoods_are_the_policys_also_at_the_bounds(target, mean):
    rig = rig_for(target(), mean, steps=40)
    rig.policy.heads["mean"].bias[:] = 9
    (episode,) = rig.run(make_job(exploration=OWN))
    assert (episode.actions == 6000).any() and (episode.draws is None) == (mean == "linear")
    expected = log_likelihoods(rig.policy, episode)
    np.testing.assert_allclose(episode.log_likelihoods, expected, atol=1e-4)


@pytest.mark.parametrize("target", [Gearbox, Counter, Arm])
@pytest.mark.parametrize(
    "form", ["csv", *(pytest.param(form, marks=pytest.mark.posix) for form in ("mdf", "minari"))]
)
def test_such_episodes_are_exported_and_imported_again(tmp_path, target, form):
    rig = rig_for(target(), "tanh", steps=3)
    (episode,) = rig.run(make_job(exploration=OWN))
    (tmp_path / "a.episodes").write_bytes(episode_file(rig.spec, rig.uploads))
    out = tmp_path / {"csv": "a.csv", "mdf": "a.mf4", "minari": "a-v0"}[form]
    export_episodes(tmp_path / "a.episodes", form, out)
    import_episodes([out], tmp_path / "again")
    assert_same(lexci.load_episodes(tmp_path / "again")[0], episode)
