import runpy
from dataclasses import replace

import numba
import numpy as np
import pytest
from gymnasium.spaces import Box

import lexci
from lexci.core.errors import UsageError
from lexci.core.loop_state import LoopState
from lexci.core.objective import Objective
from lexci.core.policy import centre_policy
from lexci.core.spec import Bound, Loop, Spec, Track
from lexci.data.postprocess.pipeline import make_batch
from lexci.data.replay.episodes import EpisodeMemory
from lexci.learn.model_based import kernels
from lexci.learn.model_based.actor import actor_of, still_actor
from lexci.learn.model_based.closed_loop import ClosedLoop
from lexci.learn.model_based.experience import Record, learn_from
from lexci.learn.model_based.imputation import imputed
from lexci.learn.model_based.learner import ModelBasedLearner
from lexci.learn.model_based.rollouts import Rollouts
from lexci.learn.modes import LearnerWithMemory
from lexci.learn.off_policy.fused.cache import load_or_compile
from lexci.models.structure import Series, Structure

LOOP = Loop(history=4, action_history=8, tracks=(Track(0, 1, 0.05),))
SPEC = Spec.from_spaces(Box(-np.inf, np.inf, (3,), np.float64), Box(0, 10, (1,), np.float64))
SPEC = replace(SPEC, loop=LOOP)


def run(act, references, spec=SPEC, load=0.0, gain=-0.5, seed=0):
    """More action lowers the level, after three steps. The third signal is the motor's heat."""
    rng, state, level, heat = np.random.default_rng(seed), LoopState(spec), 0.0, 0.0
    pipe, rows, contexts, actions = [5.0] * 3, [], [], []
    for reference in [*references, references[-1]]:
        rows.append(np.array([level + 0.01 * rng.normal(), reference, heat + 0.01 * rng.normal()]))
        contexts.append(state.input(rows[-1])[3:])
        actions.append(np.clip(act(rows[-1]), 0, 10))
        state.advance(rows[-1], actions[-1])
        pipe.append(actions[-1][0])
        level += (gain * (pipe.pop(0) - 5) + load - level) / 5
        heat += (actions[-1][0] - 5 - heat) / 3
    rewards = -np.abs(np.array(rows)[1:, 0] - references) / 0.05
    return lexci.Episode(
        observations=rows, actions=actions[:-1], rewards=rewards, truncated=True, context=contexts
    )


def excited(spec=SPEC, episodes=3, **plant):
    rng, found = np.random.default_rng(1), []
    for seed in range(episodes):
        noise = iter(np.repeat(5 + rng.uniform(-3, 3, (31, 1)), 4, axis=0))
        episode = run(
            lambda _, n=noise: next(n),
            np.repeat(rng.uniform(-1, 1, 4), 30),
            spec,
            seed=seed,
            **plant,
        )
        found.append(make_batch(episode, spec, 0.98, 1, places=True))
    return found


def make(spec=SPEC, objective=None, **plant):
    memory = EpisodeMemory(spec, 10_000)
    learner = ModelBasedLearner(
        spec, seed=0, memory=memory, objective=objective or Objective(), hidden=[8, 8]
    )
    both = LearnerWithMemory(learner, memory)
    for batch in excited(spec, **plant):
        both.add_to_replay_memory(batch)
    return both


def follow(policy, references, **plant):
    policy.reset()
    return run(policy.act, references, policy.spec, **plant)


@pytest.fixture(scope="module")
def trained():
    learner = make()
    learner.train_on_replay_memory(300)
    return learner


def test_it_finds_the_sign_and_settles_soon_after_the_dead_time(trained):
    assert not trained.advice().objection
    levels = follow(trained.policy(), np.repeat([0.8, -0.5], 30)).observations[1:, 0]
    assert np.abs(levels[42:] + 0.5).max() < 0.1


def test_the_integrator_removes_the_offset_of_a_load_that_it_has_never_seen(trained):
    levels = follow(trained.policy(), np.full(1500, 0.3), load=1.2).observations[:, 0]
    assert abs(levels[-200:].mean() - 0.3) < 0.005


def test_it_comes_back_at_once_after_a_reference_that_it_could_not_reach(trained):
    levels = follow(trained.policy(), np.repeat([9.0, 0.0], [1000, 40])).observations[:, 0]
    assert np.abs(levels[-10:]).max() < 0.15


def test_a_given_batch_alone_is_enough_and_is_not_stored():
    learner = make(episodes=0)
    assert "too few steps" in learner.advice().objection
    learner.train_on_given_batch(excited(episodes=1)[0], add_to_memory=False, epochs=3)
    assert learner.get_replay_memory_size() == 0
    assert abs(follow(learner.policy(), np.full(60, 0.7)).observations[-1, 0] - 0.7) < 0.1


def test_a_kept_signal_wins_over_a_reference_that_needs_more():
    spec = replace(SPEC, loop=replace(LOOP, keep=(Bound(2, -np.inf, 1.0),)))
    learner = make(spec)
    learner.train_on_replay_memory(500)
    level, _, heat = follow(learner.policy(), np.full(600, -0.9)).observations[-300:].mean(axis=0)
    assert 0.6 < heat < 1.05 and level < -0.3  # the reference alone would need a heat of 1.8


def test_it_says_when_the_actions_show_no_effect():
    learner = make(gain=0.0)
    learner.train_on_replay_memory(1)
    assert "too poor" in learner.advice().objection


def test_it_objects_where_the_models_expect_a_trip():
    learner = make(objective=Objective(trips=(Bound(0, -0.05, 0.05),)))
    learner.train_on_replay_memory(1)
    assert "observation_limits" in learner.advice().objection


def test_a_reward_of_the_users_own_is_learned():
    spec = replace(SPEC, loop=Loop(history=2, action_history=4))
    learner = make(spec, Objective(smoothness=0.0, has_own_reward=True), episodes=0)
    batches = excited(spec)
    for _ in range(3):  # as in a run, each policy's own steps correct the guess
        for batch in batches:
            rewards = -((batch.next_observations[:, 0] - 0.4) ** 2)
            learner.add_to_replay_memory(replace(batch, rewards=rewards))
        learner.train_on_replay_memory(150)
        episode = follow(learner.policy(), np.zeros(100))
        batches = [make_batch(episode, spec, 0.98, 1, places=True)]
    levels = episode.observations[-30:, 0]
    assert levels.mean() == pytest.approx(0.4, abs=0.05)


def test_a_restored_learner_goes_on_exactly(trained):
    first, second = make(), make()
    first.train_on_replay_memory(20)
    second.restore(first.state())
    for learner in (first, second):
        learner.add_to_replay_memory(excited(episodes=4)[-1])
        learner.train_on_replay_memory(20)
    assert first.updates == second.updates == 40
    for one, other in zip(first.policy().trunk, second.policy().trunk, strict=True):
        np.testing.assert_array_equal(one.weight, other.weight)


def test_it_starts_from_its_own_policy_and_from_no_other(trained):
    learner, references = make(), np.repeat([0.8, -0.5], 10)
    learner.start_from(trained.policy(), None)
    expected = follow(trained.policy(), references).actions
    np.testing.assert_allclose(follow(learner.policy(), references).actions, expected, atol=1e-4)
    with pytest.raises(UsageError, match="no policy that model_based has trained"):
        actor_of(centre_policy(SPEC), [8, 8])


def random_loop(hidden, **loop):
    spec, rng = replace(SPEC, loop=replace(LOOP, **loop)), np.random.default_rng(0)
    records = [Record.of(spec, batch) for batch in excited(spec)]
    known = learn_from(spec, Objective(trips=(Bound(0, -1.0, 1.0),)), records, rng)
    mean, scale = rng.normal(size=spec.input_size), rng.uniform(5, 10, spec.input_size)
    loop = ClosedLoop(known, mean, scale, hidden)
    actor = still_actor(mean, scale, loop.places, hidden, np.zeros(1))
    for layer in actor.layers:
        layer[:] = 0.1 * rng.normal(size=layer.shape)
    return spec, Rollouts(loop, 40), actor


@pytest.mark.parametrize(
    ("hidden", "loop"),
    [
        ([], {}),
        ([5], {"delay": 2, "rest_action": (4.0,)}),
        ([5, 4, 3], {"max_change": (0.7,), "rest_action": (4.0,), "keep": (Bound(2, -1.0, 1.0),)}),
    ],
)
def test_rollouts_act_as_the_policy_does_on_the_same_signals(hidden, loop):
    spec, rollouts, actor = random_loop(hidden, **loop)
    rollouts.forecast(actor)
    tape, known, policy = rollouts.tape, rollouts.loop.known, actor.policy(spec, 0)
    mean, deviation = known.model.outputs
    for rollout in range(8):  # these begin as an episode does
        observations = np.zeros((tape.steps, 3))
        observations[:, known.signals] = tape.during(rollouts.loop.signals)[:, :, rollout]
        observations = observations * deviation + mean
        observations[:, 1] = (
            tape.during(rollouts.loop.references)[:, 0, rollout] * deviation[0] + mean[0]
        )
        policy.reset()
        expected = 5 + 5 * tape.during(rollouts.loop.applied)[:, :, rollout]
        np.testing.assert_allclose([policy.act(each) for each in observations], expected, atol=2e-3)


def test_the_gradient_is_that_of_the_cost(monkeypatch):
    monkeypatch.setattr("lexci.learn.model_based.rollouts.STEEPEST", 1e30)
    _, rollouts, actor = random_loop([5, 4], delay=1, rest_action=(4.0,))
    for layer in actor.layers:
        layer *= 0.1  # so that no action is saturated, where the integrator jumps
    _, gradients = rollouts.gradients(actor, np.random.default_rng(0))
    for index, gradient in enumerate(gradients):
        costs, length = [], np.linalg.norm(gradient)
        for sign in (1, -1):
            layers = [each.copy() for each in actor.layers]
            layers[index] += sign * 1e-3 * gradient / length
            costs.append(
                rollouts.gradients(replace(actor, layers=layers), np.random.default_rng(0))[0]
            )
        assert (costs[0] - costs[1]) / 2e-3 == pytest.approx(length, rel=0.05, abs=2e-3)


def test_the_kernels_are_compiled_once_for_all_loops():
    _, rollouts, actor = random_loop([3])
    rollouts.gradients(actor, np.random.default_rng(0))
    assert len(kernels.forward.signatures) == len(kernels.backward.signatures) == 1


def test_the_kernels_need_no_folder_for_a_cache(monkeypatch, caplog):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert "forward" in runpy.run_path(kernels.__file__)
    doubled = numba.njit(lambda x: 2 * x)
    load_or_compile(doubled, lambda: doubled(0))
    assert doubled(4) == 8 and "cannot use the cache of compiled code" in caplog.text


def test_a_sensor_that_older_steps_lack_is_estimated_from_its_effect_with_its_own_spread():
    rng = np.random.default_rng(0)

    def series(steps):
        inputs, outputs = rng.normal(size=(steps, 1)), np.zeros((steps + 1, 2))
        for step in range(steps):
            level, load = outputs[step]
            outputs[step + 1] = 0.5 * level + inputs[step, 0] - load, 0.9 * load
            outputs[step + 1] += rng.normal(0, [0.1, 0.4])
        return Series(outputs, inputs)

    truth, structure = series(300), Structure((0, 1), 1, (0,), (1,))
    (drawn,) = imputed(
        [Series(truth.outputs * [1, 0], truth.inputs)], [[1]], [series(200)], structure, rng
    )
    np.testing.assert_array_equal(drawn.outputs[:, 0], truth.outputs[:, 0])
    # Two draws from the posterior, whose deviation is about the level's noise, differ by 0.14.
    assert (drawn.outputs - truth.outputs)[:-1, 1].std() == pytest.approx(0.14, abs=0.03)
