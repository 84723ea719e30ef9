"""Larger units together with demonstrations, augmentation, HER and n-step returns."""

from dataclasses import replace

import numpy as np
import pytest

from lexci.config.replay import Replay
from lexci.core.episode import Episode
from lexci.core.job import Relabelling
from lexci.data.postprocess.pipeline import Pipeline, make_batch
from lexci.data.postprocess.places import episodes_in
from lexci.data.replay.buffer import STREAMS, ReplayBuffer
from lexci.data.replay.episodes import EpisodeMemory
from tests.fixtures.samples import counting_episode, goal_spec, make_job, make_spec

SPEC = make_spec()
each_unit = pytest.mark.parametrize("unit", ["episodes", "fragments", "sequences"])


def episode(start, steps):
    """A step's observation and its reward are the same number."""
    return counting_episode(np.arange(start, start + steps), start, truncated=True, id=f"e{start}")


def placed(part):
    return make_batch(part, SPEC, 0.5, places=True)


def draw(buffer, size):
    rngs = {name: np.random.default_rng(seed) for seed, name in enumerate(STREAMS)}
    return buffer.draw((np.arange(size)[None] + 0.5) / size, 1.0, rngs)


@each_unit
@pytest.mark.parametrize("recurrent", [False, True])
def test_a_takeover_gives_its_share_of_a_minibatch_and_gets_its_own_priorities(unit, recurrent):
    settings = Replay(capacity=20, unit=unit, demonstration_share=0.25, prioritized=True)
    buffer = ReplayBuffer(SPEC, settings, recurrent)
    buffer.add(placed(episode(100, 9)).take(slice(2, 5)), demonstrated=True)
    for start in (1, 11, 21, 31):
        buffer.add(placed(episode(start, 7)))
    drawn = draw(buffer, 200)
    assert (drawn["rewards"].reshape(200, -1).max(axis=1) > 100).tolist() == [1] * 50 + [0] * 150
    rewards = drawn["rewards"][drawn["mask"]] if recurrent else drawn["rewards"]
    buffer.reprioritise(rewards)
    arrays = buffer.state().arrays
    assert arrays["demonstrations.priorities"].tolist() == [102, 103, 104]
    assert arrays["priorities"][-7:].tolist() == list(range(31, 38))


@each_unit
def test_a_step_of_an_item_is_mixed_with_its_own_nearest_after_the_memory_wraps(unit):
    buffer = ReplayBuffer(SPEC, Replay(capacity=7, unit=unit, neighbors={"k": 1}))
    for start in (0, 100, 200, 300):
        buffer.add(placed(episode(start, 2 + (start == 100))))
    drawn = draw(buffer, 300)
    np.testing.assert_allclose(drawn["inputs"][:, 0], drawn["rewards"], atol=1e-4)
    moved = abs(drawn["rewards"] - (drawn["rewards"].round(-2) + drawn["steps"]))
    assert moved.max() <= 1
    assert moved.mean() == pytest.approx(0.5, abs=0.1)


def test_mixup_moves_each_input_of_a_sequence_and_leaves_the_history_of_the_targets():
    buffer = ReplayBuffer(SPEC, Replay(capacity=9, unit="episodes", mixup={}), recurrent=True)
    buffer.add(placed(episode(10, 4)))
    drawn = draw(buffer, 500)
    assert (drawn["history"][:, :, 0] == [10, 11, 12, 13, 14]).all()
    shares = drawn["inputs"][:, :, 0] - [10, 11, 12, 13]
    np.testing.assert_allclose(shares.mean(axis=0), 0.5, atol=0.06)
    assert abs(np.corrcoef(shares.T)[0, 1]) < 0.15


def relabelled_items(relabelling, unit="sequences", n_step=2):
    """Of a walk along 0, 1, 2, ... that arrives in two fragments."""
    spec, places = goal_spec(), np.arange(13.0)[:, None]
    signals = {"achieved_goal": places, "desired_goal": np.full_like(places, 99)}
    walk = Episode(observations=signals, actions=np.zeros((12, 1)), rewards=-np.ones(12), id="w")
    pipeline = Pipeline(spec, lambda achieved, goals, _: (-1.0 * (achieved != goals)[:, 0], None))
    sequence = {"length": 3, "burn_in": 2}
    buffer = ReplayBuffer(spec, Replay(capacity=999, unit=unit, sequence=sequence), recurrent=True)
    for part in (walk.part(0, 5), walk.part(5, 12)):
        batch = pipeline(part, make_job(gamma=0.5, n_step=n_step, relabelling=relabelling))
        buffer.add(make_batch(part, spec, 0.5, n_step, batch, places=True))
    return buffer.steps.padded(np.arange(buffer.steps.items))[1]


@pytest.mark.parametrize("unit", ["fragments", "sequences"])
@pytest.mark.parametrize("strategy", ["final", "future", "episode", "random"])
def test_a_relabelled_item_has_one_goal_and_that_goals_rewards(strategy, unit):
    items, met = relabelled_items(Relabelling(strategy, 6, one_goal=True), unit), set()
    for item, step in zip(*np.nonzero(items["mask"]), strict=True):
        (place, goal), span = items["inputs"][item, step], items["spans"][item, step]
        seen = [[place + n, goal] for n in range(-step, span + 1)]
        assert items["history"][item, : step + span + 1].tolist() == seen
        assert items["next_inputs"][item, step].tolist() == seen[-1]
        rewards = [-(0.5**n) * (place + n + 1 != goal) for n in range(span)]
        assert items["rewards"][item, step] == sum(rewards)
        assert items["discounts"][item, step] == 0.5**span
        assert goal > place or strategy in ("episode", "random")
        met.add(goal)
    assert met == {5, 12, 99} if strategy == "final" else len(met) > 4
    assert items["mask"].sum() == 7 * 12 or strategy == "future"


def test_an_older_minions_goal_for_each_step_never_changes_within_an_item():
    items = relabelled_items(Relabelling("episode", 3), n_step=1)
    goals = items["inputs"][:, :, 1]
    assert ((goals == goals[:, :1]) | ~items["mask"]).all()
    assert items["mask"].sum() == 4 * 12


def test_an_episode_memory_joins_fragments_splits_at_gaps_and_keeps_the_newest_steps():
    a, b, memory = episode(10, 6), episode(20, 6), EpisodeMemory(SPEC, capacity=10)
    a = replace(a, actions=np.linspace(0, 1, 6)[:, None], proposed_actions=a.actions)
    assert memory.episodes() == episodes_in(placed(a).take(slice(0))) == []
    for part in (a.part(0, 3), b.part(0, 2), a.part(3, 6), b.part(3, 6)):
        memory.add(placed(part))
    first, *others = memory.episodes()
    assert first.observations[:, 0].tolist() == [11, 12, 13, 14, 15]
    assert first.extras["applied_actions"].tolist() == a.actions[1:].tolist()
    assert [each.rewards.tolist() for each in others] == [[20, 21], [23, 24, 25]]
    assert len(memory) == 10
