from dataclasses import replace

import numpy as np
import pytest

from lexci import TD3
from lexci.config.learning import Ensemble
from lexci.config.loader import load_learner_settings
from lexci.config.replay import Replay
from lexci.core.batch import join_batches
from lexci.learn.building import build_learner
from lexci.learn.ensemble import bootstrap_masks, member_seeds
from tests.fixtures.samples import assert_same, goal_spec, make_spec, random_batch

SPEC = make_spec()


def members(**replay):
    settings = {"hidden": [8], "batch_size": 8, "replay": {"capacity": 50, **replay}}
    return [TD3(SPEC, seed=seed, **settings) for seed in member_seeds(0, 3)]


def together(**replay):
    algorithm = load_learner_settings("", algorithm={"name": "td3", "hidden": [8], "batch_size": 8})
    ensemble = Ensemble(members=3, bootstrap_share=0.5)
    return build_learner(SPEC, 0, algorithm.algorithm, Replay(capacity=50, **replay), ensemble, {})


def test_masks_have_their_share_and_are_independent_between_members_and_seeds():
    batch = random_batch(SPEC, 4000)
    masks = np.vstack([bootstrap_masks(batch, 4, 0.7, seed) for seed in (0, 1)])
    np.testing.assert_allclose(masks.mean(axis=1), 0.7, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(8), atol=0.06)


def test_a_steps_mask_is_the_same_in_any_batch_under_any_id_and_for_its_relabelled_copies():
    batch = random_batch(goal_spec(), 50)
    masks = bootstrap_masks(batch, 5, 0.5, 3)
    signals = {**batch.observations, "desired_goal": np.zeros((50, 1))}
    copies = replace(batch, observations=signals, rewards=np.ones(50), episode_ids=["x"] * 50)
    mixed = join_batches([random_batch(goal_spec(), 7, seed=1), copies.take(np.s_[::-1])])
    assert_same(bootstrap_masks(mixed, 5, 0.5, 3)[:, :6:-1], masks)


@pytest.mark.parametrize("replay", [{}, {"prioritized": True}, {"demonstration_share": 0.5}])
def test_each_member_learns_as_it_would_alone_with_its_mask_as_weights(
    replay,
):
    ensemble, alone = together(**replay), members(**replay)
    for seed in range(3):
        batch = random_batch(SPEC, 30, seed)
        masked = [replace(batch, weights=2.0 * m) for m in bootstrap_masks(batch, 3, 0.5, 0)]
        for learner, rows in ((ensemble, batch), *zip(alone, masked, strict=True)):
            if "demonstration_share" in replay:
                learner.add_demonstrations(rows.take(np.s_[:9]))
            learner.train_on_given_batch(rows)
            learner.train_on_replay_memory(3)
    for member, other in zip(ensemble.learner.members, alone, strict=True):
        assert_same(member.state(), other.state())
    stores = [member._memory.steps.columns["inputs"] for member in ensemble.learner.members]
    assert stores[0] is stores[1] is stores[2]
    assert len({one.policy().heads["mean"].bias[0] for one in ensemble.learner.members}) == 3
    assert ensemble.updates == alone[0].updates


def test_one_member_that_diverges_is_named():
    ensemble = together()
    state = ensemble.state()
    assert ensemble.divergence() is None
    state.arrays["member2.actor.0.bias"][0] = np.nan
    ensemble.restore(state)
    assert ensemble.divergence().startswith("in member 2,")
