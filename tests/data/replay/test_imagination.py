from dataclasses import replace

import numpy as np
import pytest

from lexci import SAC, Batch
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.learner import State
from lexci.data.replay.columns import columns_of, layout_of
from lexci.data.replay.imagination import rollouts
from lexci.data.replay.imagination.ensemble import Ensemble
from lexci.data.replay.imagination.rollouts import Imagination
from lexci.data.replay.memory import ReplayMemory
from tests.fixtures.samples import assert_same, counting_episode, make_spec

SPEC = make_spec()
CENTRE, HALF_RANGE = SPEC.policy_range


@pytest.fixture(autouse=True)
def short_first_fit(monkeypatch):
    """These plants have one signal."""
    monkeypatch.setattr(rollouts, "_FIRST_FIT", 600)


def plant(x, action):
    """The next observation and the reward."""
    return x + 0.2 * np.sin(x) + 0.1 * (action - CENTRE) / HALF_RANGE, -np.cos(x[:, 0])


def steps(count, seed=0, sensor_noise=0.0, reward_noise=0.0, endings=()):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, (count, 1))
    actions = CENTRE + HALF_RANGE * rng.uniform(-1, 1, (count, 1))
    following, rewards = plant(x, actions)
    return Batch(
        observations=x.astype("f4"),
        actions=actions.astype("f4"),
        rewards=rewards + rng.normal(0, reward_noise, count),
        next_observations=(following + rng.normal(0, sensor_noise, x.shape)).astype("f4"),
        discounts=np.where(np.isin(np.arange(count), endings), 0, 0.9),
    )


def imagine(batch, actor=lambda inputs, noise: CENTRE + HALF_RANGE * np.tanh(noise)):
    memory = ReplayMemory(len(batch), layout_of(SPEC))
    memory.add(columns_of(batch, SPEC, layout_of(SPEC)))
    imagination = Imagination(SPEC)
    imagination.serve(1, memory, actor, np.random.default_rng(0))
    return imagination


def all_rows(imagination):
    return imagination.draw((np.arange(len(imagination)) + 0.5) / len(imagination))


def learner(**replay):
    return SAC(SPEC, hidden=[8], batch_size=10, replay={"imagined_share": 0.7, **replay})


def test_imagined_steps_are_what_the_plant_would_do():
    rows = all_rows(imagine(steps(400)))
    following, rewards = plant(rows["inputs"], rows["actions"])
    assert np.quantile(np.abs(rows["next_inputs"] - following), 0.9) < 0.02
    assert np.quantile(np.abs(rows["rewards"] - rewards), 0.9) < 0.03
    np.testing.assert_allclose(rows["discounts"], 0.9)


@pytest.mark.parametrize("trouble", [{"sensor_noise": 0.15}, {"reward_noise": 0.7}], ids=str)
def test_a_model_that_leaves_half_unexplained_says_so_and_is_not_used(trouble):
    imagination = imagine(steps(2000, **trouble))
    assert imagination.error == pytest.approx(0.5, abs=0.1)
    assert not len(imagination)


def test_it_says_once_whether_the_model_is_used_and_again_when_that_changes(caplog):
    subject = learner()
    with caplog.at_level("INFO", "lexci"):
        subject.train(steps(200), updates=2001)
        subject.train(steps(2000, reward_noise=0.7), updates=2000)
    first, second = (message for message in caplog.messages if "imagined" in message)
    assert first.startswith(
        "the learner uses some imagined steps: its model of the plant leaves 0%"
    )
    assert second.startswith("the learner uses no imagined steps") and "30% is the limit" in second


def test_it_names_the_cause_where_the_model_is_not_at_fault(caplog):
    with caplog.at_level("INFO", "lexci"):
        imagine(steps(99))
        imagine(steps(200), lambda inputs, noise: noise * np.nan)
    small, lost = caplog.messages
    assert small.endswith("no imagined steps: its model needs a replay.capacity of 100 or more")
    assert "no imagined steps" in lost and lost.endswith("cannot follow the policy's actions")


def test_it_says_when_it_stops_telling_of_each_change(caplog, monkeypatch):
    monkeypatch.setattr(rollouts, "_MOST_NOTICES", 1)
    with caplog.at_level("INFO", "lexci"):
        imagine(steps(200))
    assert caplog.messages[-1].endswith("from now on see model_error")


@pytest.mark.parametrize("discount", [0.9, 0.0], ids=["endless", "one-step episodes"])
def test_a_plant_in_which_nothing_varies_is_imagined_exactly(discount):
    still, same = np.full((100, 1), 1e4, "f4"), np.ones(100)
    batch = replace(steps(100), observations=still, next_observations=still)
    rows = all_rows(imagine(replace(batch, rewards=-3 * same, discounts=discount * same)))
    found = [np.unique(rows[name]).tolist() for name in ("next_inputs", "rewards", "discounts")]
    assert found == [[1e4], [-3], [pytest.approx(discount)]]


def test_the_ensembles_gradient_is_that_of_its_loss():
    rng, ensemble = np.random.default_rng(0), Ensemble(2, 3, 2, huber_delta=1.0)
    ensemble.weights[:] = rng.normal(0, 0.15, len(ensemble.weights))
    inputs, targets = rng.normal(size=(2, 9, 3)), rng.normal(size=(2, 9, 2))

    def loss():
        errors = np.abs(ensemble(inputs) - targets)
        return np.where(errors < 1, errors**2 / 2, errors - 0.5).sum()

    gradient = np.zeros(len(ensemble.weights))
    ensemble._backward(inputs, targets, ensemble._split(gradient))
    for part in ensemble._split(np.arange(len(gradient))):
        for at in (*rng.choice(part.ravel(), 4), part[1, -1, 0]):
            before, ensemble.weights[at] = loss(), ensemble.weights[at] + 2**-10
            assert (loss() - before) * 2**10 == pytest.approx(gradient[at], abs=0.02)


def test_imagined_steps_have_the_sensors_noise():
    rows = all_rows(imagine(steps(4000, sensor_noise=0.04)))
    errors = rows["next_inputs"] - plant(rows["inputs"], rows["actions"])[0]
    assert errors[np.abs(rows["inputs"]) < 2.5].std() == pytest.approx(0.04, rel=0.2)


def test_a_rollout_goes_on_from_where_it_came_to():
    rows = all_rows(imagine(steps(400)))
    assert np.isin(rows["inputs"], rows["next_inputs"]).mean() > 0.7


def test_nothing_is_imagined_far_from_the_recorded_range():
    batch = steps(400)
    inputs = batch.observations / 3
    drifting = replace(batch, observations=inputs, next_observations=inputs + np.float32(0.1))
    assert 1.1 < all_rows(imagine(drifting))["next_inputs"].max() < 1.32


def test_a_rare_reward_is_imagined_where_it_is_given():
    batch = steps(3000)
    rewards = np.abs(batch.next_observations[:, 0] - 1) < 0.15
    rows = all_rows(imagine(replace(batch, rewards=rewards.astype(float))))
    distances = np.abs(rows["next_inputs"][:, 0] - 1)
    assert rows["rewards"][distances < 0.08].mean() > 0.6
    assert rows["rewards"][distances > 0.5].mean() < 0.03


def test_a_trip_at_a_limit_is_imagined_there():
    batch = steps(3000)
    rows = all_rows(imagine(steps(3000, endings=np.flatnonzero(batch.next_observations > 2.9))))
    ends, following = rows["discounts"] == 0, rows["next_inputs"][:, 0]
    assert ends[following > 3].all() and not ends[following < 2.6].any()
    assert ends.any()


def test_trips_that_cannot_be_foreseen_are_not_imagined_away():
    assert len(imagine(steps(50_000)))
    assert not len(imagine(steps(50_000, endings=range(7, 5000, 100))))


def test_rollouts_that_were_stored_without_a_model_serve_on_until_their_renewal():
    rows, subject = all_rows(imagine(steps(200))), learner()
    subject.add_to_replay_memory(steps(200))
    subject.memory.imagination.restore(State(rows, {"error": 0.07, "left": 3}))
    assert subject.train_on_replay_memory(3)["model_error"] == 0.07
    assert subject.train_on_replay_memory(1)["model_error"] < 0.01


def test_an_actor_that_has_diverged_leaves_no_rows():
    assert not len(imagine(steps(200), lambda inputs, noise: noise * np.nan))


@pytest.mark.parametrize(("noise", "real"), [(0.0, 3), (1.0, 10)])
def test_a_minibatch_has_its_share_of_imagined_rows_while_the_model_is_good(noise, real):
    subject, batch, fed = learner(), steps(200, reward_noise=noise), []
    train = subject.learner._update.train
    subject.learner._update.train = lambda feed, *rest: fed.append(feed) or train(feed, *rest)
    assert (subject.train(batch, updates=4)["model_error"] < 0.3) == (real < 10)
    (feed,) = fed
    is_real = np.isin(feed.columns["actions"][feed.indices, 0], batch.actions)
    assert is_real.sum(axis=1).tolist() == [real] * 4
    assert subject.get_replay_memory_size() == 200


@pytest.mark.parametrize("replay", [{"capacity": 123}, {"prioritized": True}], ids=str)
def test_neither_a_resume_nor_the_grouping_of_updates_changes_what_is_learned(replay):
    original, copy = learner(**replay), learner(**replay)
    original.train(steps(200), updates=990)
    copy.restore(original.state())
    copy.refill_memory([steps(200)], 200, original.memory_state())
    original.train_on_replay_memory(21)
    for _ in range(3):
        copy.train_on_replay_memory(7)
    assert_same(copy.state(), original.state())
    assert_same(copy.memory_state(), original.memory_state())


def test_setting_steps_aside_drops_what_was_imagined_from_them():
    subject = learner()
    subject.train(steps(200), updates=1)
    subject.refill_memory([steps(200, reward_noise=1.0)], 200, None)
    assert subject.train_on_replay_memory(1)["model_error"] > 0.3


@pytest.mark.parametrize(
    "sections",
    [
        {"postprocess": {"n_step": 3}},
        {"replay": {"unit": "episodes"}},
        {"algorithm": {"gru_size": 8}},
        {"algorithm": {"behavior_cloning": 0.1}},
        {"training": {"updates_per_step": 0}},
    ],
    ids=str,
)
def test_where_it_cannot_work_the_preset_leaves_it_out_and_a_stated_one_is_refused(sections):
    def load(name, **changes):
        changed = {**sections, name: {**sections.get(name, {}), **changes}}
        return load_config({"target": {"gymnasium": "A-v0"}, **changed})

    assert not load("algorithm", preset="efficient").replay.imagined_share
    with pytest.raises(UsageError, match="imagined_share"):
        load("replay", imagined_share=0.5)


@pytest.mark.parametrize(
    ("settings", "imagines"),
    [({}, True), ({"replay": {"imagined_share": 0}}, False), ({"behavior_cloning": 0.1}, False)],
    ids=str,
)
def test_the_preset_imagines_from_python_as_it_does_in_a_config(settings, imagines):
    subject = SAC(SPEC, preset="efficient", hidden=[8], **settings)
    assert ("model_error" in subject.train(steps(200), updates=1)) == imagines


def test_a_learner_that_imagines_makes_no_batch_of_longer_transitions():
    with pytest.raises(UsageError, match="imagined_share"):
        learner().make_batch(counting_episode([1, 2, 3]), n_step=2)
