"""Copies go on with their episodes from one wave to the next."""

import gymnasium
import numpy as np
import pytest

from lexci.config.loader import load_config
from lexci.core.episode import join_fragments
from lexci.core.job import Assignment, Exploration, Wave
from tests.fixtures.samples import rich_policy
from tests.minion.fakes import Counter, Rig, make_job, plugged
from tests.minion.test_vector import FORMS, HERE, assert_same_uploads, rig_for

CORRELATED = Exploration("ornstein_uhlenbeck", 0.3)
STATEFUL = {
    "safety": {"hook": f"{HERE}:EveryThirdStep", "action_rate": 2, "rest_action": [1, 0]},
    "realtime": {"action_delay": 2, "observation_history": 1},
}


@pytest.fixture(autouse=True)
def no_script():
    plugged["script"] = {}


def waves_of(widths, policy, steps=3, noise=CORRELATED):
    """Slots count on through the waves. A Drift that begins in slot n lasts for 3 + n steps."""
    slots = iter(range(sum(widths)))
    jobs = (make_job(slot, fragment_steps=steps, exploration=noise) for slot in slots)
    return [Wave(tuple(Assignment(next(jobs), policy) for _ in range(n))) for n in widths]


def by_slot(uploads):
    return sorted(uploads, key=lambda upload: upload.job.key.slot)


def episodes_in(uploads):
    parts = {}
    for upload in uploads:
        parts.setdefault(upload.episode.id, []).append(upload.episode)
    for fragments in parts.values():
        starts = np.cumsum([0, *map(len, fragments)])[:-1]
        assert [fragment.first_step for fragment in fragments] == starts.tolist()
    return list(map(join_fragments, parts.values()))


@pytest.mark.parametrize(
    ("form", "noise", "options"),
    [
        *((form, CORRELATED, {}) for form in FORMS),
        ("plain", Exploration("parameter", 0.2, weight_sigma=0.1), {}),
        ("plain", CORRELATED, STATEFUL),
        ("SameStep", Exploration("policy"), STATEFUL),
        ("NextStep", Exploration("policy"), {"plant": "Gears"}),
    ],
)
def test_each_copy_gives_the_fragments_of_a_single_runner_with_its_jobs(form, noise, options):
    """The policy is recurrent, so its memory must carry over as well as the noise."""
    rig = rig_for(form, steps=10, **options)
    widths = [4, 4, 2, 4, 4, 4] if form == "plain" else [2, 4, 4, 4, 4, 4]
    waves, expected = waves_of(widths, rich_policy(rig.spec), noise=noise), []
    rig.run(*waves)
    for copy in range(4):
        alone = rig_for(None, steps=10, **options)
        alone.run(*(job for wave in waves for job in wave.assignments[copy : copy + 1]))
        expected += alone.uploads
    assert rig.fault is None
    assert_same_uploads(by_slot(rig.uploads), by_slot(expected))
    assert {3, 4, 10} <= set(map(len, episodes_in(rig.uploads)))


def test_a_vector_cuts_the_episode_that_a_narrow_wave_leaves_out():
    rig = rig_for("NextStep", steps=6)
    rig.run(*waves_of([2, 1, 2], rig.policy, steps=1))
    assert [upload.episode.first_step for upload in by_slot(rig.uploads)] == [0, 0, 1, 2, 0]


def stock_episodes(name, widths, steps, noise):
    rig = Rig(gymnasium.make(name.replace("lexci/VectorPendulum-v0", "Pendulum-v1")))
    target = {"gymnasium": name, "copies": 4, "vectorized": True}
    rig.config = load_config({"target": target, "training": {"fragment_steps": steps}})
    rig.run(*waves_of(widths, rig.policy, steps, noise))
    assert [u.job.key.slot for u in by_slot(rig.uploads)] == list(range(sum(widths)))
    assert max(len(upload.episode) for upload in rig.uploads) == steps
    return episodes_in(rig.uploads)


def test_a_vector_that_resets_only_as_a_whole_gives_true_episodes_of_different_lengths():
    episodes = stock_episodes("CartPole-v1", [4] * 12, 4, Exploration(random_steps=4))
    plant = gymnasium.make("CartPole-v1").unwrapped
    for episode in episodes:
        plant.reset()
        plant.state = episode.observations[0]
        states, _, ended, *_ = zip(*map(plant.step, episode.actions), strict=True)
        np.testing.assert_allclose(episode.observations[1:], states, atol=1e-3)
        assert np.abs(episode.observations[0]).max() <= 0.05
        assert list(ended) == [False] * (len(episode) - 1) + [episode.terminated]
    assert len({len(episode) for episode in episodes if episode.terminated}) > 2


def test_a_narrow_first_wave_does_not_keep_such_a_vector_narrow():
    episodes = stock_episodes("lexci/VectorPendulum-v0", [1, 4, 4, 4, 4], 50, CORRELATED)
    assert [(len(e), e.truncated) for e in episodes] == [(50, False), *[(200, True)] * 4]


def counter():
    plugged["made"].append(Counter())
    return plugged["made"][-1]


def counters(steps):
    rig, plugged["made"] = Rig(Counter()), []
    target = {"factory": f"{__name__}:counter", "simulator": True, "copies": 2}
    rig.config = load_config({"target": target | {"max_episode_steps": steps}})
    return rig, plugged["made"]


def test_each_copy_gets_its_safe_state_after_its_episode_and_never_within_it():
    rig, plants = counters(steps=2)
    rig.run(*waves_of([1, 2, 2], rig.policy, steps=1))
    whole = ["safe_state", "reset", "step", "step", "safe_state"]
    assert plants[0].calls[:8] == [*whole, "reset", "step", "safe_state"]
    assert plants[1].calls[:5] == whole


def test_copies_with_no_longest_episode_hand_in_fragments_and_run_on():
    rig, _ = counters(steps=None)
    rig.run(*waves_of([2, 2], rig.policy, steps=None))
    for episode in episodes_in(rig.uploads):
        np.testing.assert_array_equal(episode.observations[:, 0], np.arange(2001))
    assert len(rig.uploads) == 4
