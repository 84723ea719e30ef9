"""lexci.ope and lexci ope, against values that are known exactly or from rollouts."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import lexci
from benchmarks.plants.known_values import LinearQuadratic, Mdp
from lexci.core.episode import Intervention
from lexci.core.errors import DataError, UsageError
from lexci.core.job import Exploration, Job, JobKey
from lexci.core.layers import Dense
from lexci.core.loop_state import LoopState
from lexci.core.policy import centre_policy
from lexci.core.spec import Loop
from lexci.minion.control.exploration.explorer import Explorer
from lexci.minion.control.guard import Guard
from lexci.offline.source import as_upload
from lexci.storage.episodes import episode_file
from tests.processes import ROOT

ALL = ["importance_sampling", "weighted_importance_sampling", "direct", "doubly_robust"]
SPEC = lexci.Spec.from_spaces(Box(-np.inf, np.inf, (1,), np.float64), Box(8, 12, (1,), np.float64))
GAUSSIAN = Exploration("gaussian", 0.5)


def rng(seed=0):
    return np.random.default_rng(seed)


def assert_recovers(found, exact, within, names=ALL):
    assert list(found.estimates) == names
    for name, estimate in found.estimates.items():
        assert abs(estimate.v_target - exact) < 3 * estimate.v_target_std, name
        assert estimate.v_target_std < within, name


def feedback(gain, spec=SPEC, log_sigma=None, activation="tanh"):
    weight = np.zeros((1, spec.input_size), np.float32)
    weight[0, 0] = -gain
    heads = {"mean": Dense(weight, np.zeros(1, np.float32), activation)}
    if log_sigma is not None:
        heads["log_sigma"] = Dense(0 * weight, np.float32([log_sigma]), "linear")
    return centre_policy(spec).replace(heads=heads, input_clip=100.0)


def run(policy, count, noise=GAUSSIAN, seed=0, steps=4):
    """An integrator that rests at the action 10, run by a minion's own explorer and guard."""
    spec, episodes = policy.spec, []
    guard, starts = Guard(spec, (np.array([-np.inf]), np.array([np.inf]))), rng(seed)
    for slot in range(count):
        explorer = Explorer(
            Job(JobKey("training", 0, slot), seed * 10**6 + slot, exploration=noise), policy
        )
        state, seen, rows = LoopState(spec), starts.uniform(-2, 2, 1), []
        inputs = [state.input(seen)]
        for _ in range(steps):
            (proposed, likelihood), base = explorer.propose(inputs[-1]), 10 - 0.2 * seen
            if spec.loop.max_correction:
                applied, _ = guard.correct(base, proposed, seen, state)
                proposed = base + proposed
            else:
                applied, _ = guard.apply(proposed, seen, state)
            state.advance(seen, applied)
            seen = seen + 0.3 * (applied - 10)
            inputs.append(state.input(seen))
            rows.append((applied, proposed, base, np.float32(likelihood), -(seen[0] ** 2)))
        applied, proposed, base, likelihoods, rewards = map(np.array, zip(*rows, strict=True))
        episode = lexci.Episode(
            id=f"e{slot}",
            observations=np.array(inputs)[:, :1],
            context=np.array(inputs)[:, 1:] if spec.context_size else None,
            actions=applied,
            proposed_actions=proposed,
            base_actions=base if spec.loop.max_correction else None,
            log_likelihoods=likelihoods,
            rewards=rewards,
            truncated=True,
        )
        episodes.append(episode)
    return episodes


def real_value(policy, noise=GAUSSIAN):
    return np.mean([episode.total_reward for episode in run(policy, 2000, noise, seed=9)])


def dataset(path, spec, episodes):
    path.mkdir()
    uploads = (as_upload(replace(e, id=f"e{i}")) for i, e in enumerate(episodes))
    (path / "log.episodes").write_bytes(episode_file(spec, uploads))
    return path


@pytest.mark.parametrize("plant", [Mdp(), LinearQuadratic()], ids=["mdp", "lq"])
@pytest.mark.parametrize(
    "settings", [{}, {"gamma": 0.8, "horizon": 4}, {"test_share": 0.6}], ids=str
)
def test_all_four_recover_a_known_value(plant, settings):
    found = lexci.ope(plant.policy, plant.episodes(1000, rng()), spec=plant.spec, **settings)
    exact = plant.value(found.gamma, found.horizon)
    assert_recovers(found, exact, within=0.1 * abs(exact))
    assert found.horizon == settings.get("horizon", 10)


def test_the_gain_is_a_difference_whose_sign_gives_the_verdict():
    for shift, verdict in ((0.15, "better"), (-0.15, "worse")):
        plant = Mdp(shift)
        found = lexci.ope(plant.policy, plant.episodes(500, rng()), spec=plant.spec)
        robust = found.estimates["doubly_robust"]
        assert robust.v_behavior < 0 and found.verdict == verdict
        assert robust.v_gain == pytest.approx(robust.v_target - robust.v_behavior)
        assert robust.v_gain == pytest.approx(plant.value() - Mdp(0).value(), abs=0.7)


def test_the_intervals_cover_the_known_value():
    plant, covered = Mdp(), np.zeros(4)
    for seed in range(20):
        episodes = plant.episodes(200, rng(seed))
        found = lexci.ope(plant.policy, episodes, spec=plant.spec, seed=seed).estimates.values()
        covered += [
            e.v_target_interval[0] <= plant.value() <= e.v_target_interval[1] for e in found
        ]
    assert covered.min() >= 16


@pytest.mark.parametrize(
    ("policy", "noise"),
    [
        (feedback(2), Exploration("gaussian", 0.2)),  # it is often clipped
        (feedback(0.5, log_sigma=-0.5), Exploration("policy")),
        (feedback(0.5, log_sigma=-0.5, activation="linear"), Exploration("policy")),
    ],
    ids=["kernel", "tanh", "clipped"],
)
def test_the_logging_policy_itself_has_weights_of_one(policy, noise):
    episodes = run(policy, 60, noise)
    found = lexci.ope(policy, episodes)
    for name in ALL[:2]:
        estimate = found.estimates[name]
        assert estimate.effective_sample_size == pytest.approx(60)
        assert estimate.v_target == pytest.approx(np.mean([e.total_reward for e in episodes]), 1e-4)
        assert estimate.verdict is None


@pytest.mark.parametrize(
    ("loop", "noise"),
    [
        (Loop(), Exploration("ornstein_uhlenbeck", 0.7, theta=0.7)),
        (Loop(), replace(GAUSSIAN, random_steps=2)),
        (Loop(history=1, delay=1, max_change=(1.5,), rest_action=(10.0,)), GAUSSIAN),
        (Loop(max_correction=(1.5,)), GAUSSIAN),
    ],
    ids=["correlated", "warm-up", "delay", "residual"],
)
def test_what_a_minion_logs_gives_the_value_of_real_rollouts(loop, noise):
    spec = replace(SPEC, loop=loop)
    found = lexci.ope(feedback(0.6, spec), run(feedback(0.3, spec), 800, noise), kernel=0.4)
    exact = real_value(feedback(0.6, spec), Exploration("gaussian", 0.4))
    assert_recovers(found, exact, within=0.15 * abs(exact))
    assert "noise of 0.4" in found.notes[0]


def test_neither_the_order_of_the_episodes_nor_their_fragments_matter():
    episodes, policy = run(feedback(0.3), 40), feedback(0.6)
    parts = [e.part(0, 1) for e in episodes[::-1]] + [e.part(1, 4) for e in episodes]
    assert lexci.ope(policy, parts) == lexci.ope(policy, episodes)


def test_episodes_that_were_cut_off_do_not_make_a_policy_look_cheap():
    plant = Mdp()
    episodes = plant.episodes(1500, rng())
    for i in range(0, 1500, 3):
        if len(episodes[i]) > 3:
            episodes[i] = replace(episodes[i].part(0, 3), truncated=True)
    found = lexci.ope(plant.policy, episodes, spec=plant.spec)
    assert_recovers(found, plant.value(), within=0.4)
    assert found.estimates["direct"].v_behavior == pytest.approx(Mdp(0).value(), abs=0.4)


def test_a_trip_counts_with_its_penalty():
    plant = Mdp()
    plain = plant.episodes(600, rng())
    tripped = [replace(e, cause="trip", penalty=50.0) if e.terminated else e for e in plain]
    assert lexci.ope(plant.policy, plain, spec=plant.spec).verdict == "better"
    found = lexci.ope(plant.policy, tripped, spec=plant.spec)
    assert {estimate.verdict for estimate in found.estimates.values()} == {"worse"}


def test_validation_and_set_aside_episodes_are_left_out():
    episodes, policy = run(feedback(0.3), 40), feedback(0.6)
    wild = [replace(e, rewards=e.rewards + 1e3, id="x") for e in episodes[:2]]
    extra = [replace(wild[0], kind="validation"), replace(wild[1], set_aside="a loose sensor")]
    found = lexci.ope(policy, episodes + extra)
    assert found.estimates == lexci.ope(policy, episodes).estimates
    assert sum(note.startswith("Left out") for note in found.notes) == 2


def test_without_likelihoods_there_is_the_direct_method_for_the_policy_without_noise():
    episodes = [replace(e, log_likelihoods=None) for e in run(feedback(0.1), 300)]
    found = lexci.ope(feedback(0.8), episodes)
    assert_recovers(found, real_value(feedback(0.8), Exploration()), 0.1, ["direct"])
    assert found.kernel is None and "Likelihoods are missing" in found.notes[0]
    assert found.verdict == "better"


def test_under_a_takeover_q_learns_what_the_person_did():
    flags = np.full(4, int(Intervention.TAKEN_OVER), np.uint8)
    episodes = [
        replace(e, proposed_actions=20 - e.actions, interventions=flags)
        for e in run(feedback(0.1), 300)
    ]
    found = lexci.ope(feedback(0.8), episodes)
    assert_recovers(found, real_value(feedback(0.8), Exploration()), 0.1, ["direct"])


def test_a_long_recording_can_be_cut_into_stretches():
    (episode,) = run(feedback(0.3), 1, steps=2000)
    with pytest.raises(DataError, match="at least 2 episodes"):
        lexci.ope(feedback(0.6), [episode])
    found = lexci.ope(feedback(0.6), [episode], horizon=5, cut=True, kernel=0.4)
    assert (found.episodes, found.verdict) == (400, "better")
    assert found.estimates["direct"].v_behavior == pytest.approx(episode.total_reward / 400)


def test_few_episodes_get_no_verdict_however_clear_they_look():
    found = lexci.ope(feedback(1), run(feedback(-1), 6))
    assert found.verdict is None and "too weak" in found.reason
    assert all(
        "sample size" in e.weakness or "unlike" in e.weakness for e in found.estimates.values()
    )


def test_collapsed_weights_leave_the_verdict_to_the_direct_method():
    found = lexci.ope(feedback(1), run(feedback(0.1), 100, steps=30))
    assert found.estimates["doubly_robust"].effective_sample_size < 3
    assert [name for name, e in found.estimates.items() if not e.weakness] == [
        "direct",
        "direct_without_noise",
    ]
    assert found.verdict == "better" and "direct without noise" in found.reason
    assert found.estimates["direct_without_noise"].v_target > found.estimates["direct"].v_target


def test_a_policy_that_does_what_the_log_never_tried_gets_no_verdict():
    plant = Mdp()
    plant.logging = np.array([[0.5, 0.5], [1, 0], [0.5, 0.5], [0.5, 0.5]])
    found = lexci.ope(lambda state: [0.5, 0.5], plant.episodes(2000, rng()), spec=plant.spec)
    assert found.verdict is None and all(e.weakness for e in found.estimates.values())

    found = lexci.ope(
        lambda seen: 12.0, run(feedback(0.5), 200, Exploration(), steps=10), spec=SPEC
    )
    assert found.verdict is None and "unlike any" in found.reason


def rollouts(move, reward, controller, starts, steps, noise=0.0):
    """Of a plant with one state and SPEC's action, whose offset from 10 `move` gets."""
    seen, actions, chance = [starts[:, None]], [], rng(1)
    for _ in range(steps):
        wanted = controller(seen[-1]) + noise * chance.normal(size=seen[-1].shape)
        actions.append(wanted.clip(8, 12))
        seen.append(move(seen[-1], actions[-1] - 10))
    return [
        lexci.Episode(observations=x, actions=u, rewards=reward(x[1:, 0]), truncated=True)
        for x, u in zip(np.stack(seen, 1), np.stack(actions, 1), strict=True)
    ]


def mean_return(episodes):
    return np.mean([episode.total_reward for episode in episodes])


def test_a_policy_that_creeps_out_of_the_log_in_small_steps_gets_no_verdict():
    # Warmer pays, up to a limit. The log stays below 1, and knows nothing of that.
    oven = (lambda x, u: x + 0.025 * u), (lambda x: np.where(x < 1.5, x, -10) - 3)
    starts = rng().uniform(-1, 1, 100)
    log = rollouts(*oven, lambda x: 10 - 6 * np.maximum(x - 0.7, 0), starts, 100, noise=1.2)
    assert mean_return(rollouts(*oven, lambda x: 11 + 0 * x, starts, 100)) < 2 * mean_return(log)
    found = lexci.ope(lambda seen: 11, log, spec=SPEC)
    assert found.verdict is None and "unlike any" in found.reason
    assert lexci.ope(lambda seen: 11 - 2 * seen, log, spec=SPEC).verdict == "better"


def swing_up(seen):
    cos, sin, speed = seen
    pump = 2 * np.sign(speed * (15 - 15 * cos - speed**2 / 2))
    return np.clip(-10 * sin - 2 * speed if cos > 0.85 else pump, -2, 2)


def stuck(seen):
    """It leans on a slow pendulum near the bottom, where the log only passes through."""
    cos, _, speed = seen
    return np.clip(1 - speed, -2, 2) if cos < -0.5 and abs(speed) < 3 else swing_up(seen)


@pytest.mark.parametrize("controller", [swing_up, stuck])
def test_the_direct_method_finds_a_pendulums_return_over_200_steps(controller):
    env, chance = gymnasium.make("Pendulum-v1"), rng()

    def episode(seed, act, noise):
        seen, rows = [env.reset(seed=seed)[0]], []
        for _ in range(200):
            action = np.float32(act(seen[-1]) + chance.normal(0, noise, 1)).clip(-2, 2)
            observation, reward, *_ = env.step(action)
            seen.append(observation)
            rows.append((action, reward))
        actions, rewards = map(np.array, zip(*rows, strict=True))
        return lexci.Episode(observations=seen, actions=actions, rewards=rewards, truncated=True)

    spec = lexci.Spec.from_spaces(env.observation_space, env.action_space)
    found = lexci.ope(controller, [episode(i, swing_up, 0.8) for i in range(30)], spec=spec)
    real = mean_return(episode(i, controller, 0) for i in range(30))
    assert found.estimates["direct"].v_target == pytest.approx(real, rel=0.08)


def test_a_few_very_long_episodes_among_many_short_ones_need_a_shorter_horizon():
    (long,) = rollouts(lambda x, u: 0 * x, np.abs, lambda x: 10 + x, np.zeros(1), 10_000)
    short = [replace(long.part(0, 1), id=str(i), terminated=True) for i in range(2500)]
    with pytest.raises(UsageError, match="too much memory; give a horizon of 7,996 or less"):
        lexci.ope(feedback(1), [long, *short])


def test_a_table_of_many_discrete_states_is_exact():
    spec, chance = lexci.Spec.from_spaces(Discrete(100), Discrete(2)), rng()
    worth, episodes = chance.normal(size=50), []
    for start in np.repeat(np.arange(50), 30):
        pair = chance.integers(2, size=2)
        states = np.array([start, start + 50, start])
        rewards = pair * worth[start]
        episodes.append(
            lexci.Episode(observations=states, actions=pair, rewards=rewards, terminated=True)
        )
    found = lexci.ope(lambda state: [0.5, 0.5], episodes, spec=spec).estimates["direct"]
    assert found.v_target == pytest.approx(worth.mean(), abs=1e-3)


def test_a_function_gets_a_dict_and_may_name_one_of_many_discrete_actions():
    spec = lexci.Spec.from_spaces(Dict(wanted=Discrete(6, start=3)), Discrete(6, start=3))
    episodes = [
        lexci.Episode(
            observations={"wanted": np.array([wanted, wanted])},
            actions=[action],
            rewards=[-abs(wanted - action)],
            log_likelihoods=[-np.log(6)],
            terminated=True,
        )
        for wanted, action in rng().integers(3, 9, (1500, 2))
    ]
    found = lexci.ope(lambda seen: seen["wanted"], episodes, spec=spec)
    assert [e.v_target for e in found.estimates.values()] == pytest.approx([0] * 4, abs=1e-3)
    assert_recovers(lexci.ope(lambda _: [1 / 6] * 6, episodes, spec=spec), -35 / 18, 0.1)


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        (lambda seen: [1, 2, 3], {}, "not 1 action values"),
        (lambda seen: np.nan, {}, "must be finite"),
        (lambda seen: 1 / 0, {}, "ZeroDivisionError"),
        (feedback(1), {"horizon": 5}, "no episode has more than 4"),
        (feedback(1), {"horizon": 2.5}, "whole number"),
        (feedback(1), {"gamma": np.nan}, "gamma must be"),
        (feedback(1), {"kernel": -1}, "not negative"),
        (feedback(1), {"folds": 3, "test_share": 0.5}, "either folds or"),
        (feedback(1), {"cut": True}, "needs a horizon"),
        (3, {}, "give a Policy"),
    ],
)
def test_mistakes_are_named(policy, settings, message):
    with pytest.raises(lexci.LexciError, match=message):
        lexci.ope(policy, run(feedback(1), 3), spec=SPEC, **settings)


def test_images_and_memory_are_refused_by_name():
    policy = lexci.load_policy(ROOT / "tests/fixtures/stored/v1/camera.lexci")
    with pytest.raises(UsageError, match="cannot take a convolutional recurrent policy"):
        lexci.ope(policy, [])
    spec = lexci.Spec.from_spaces(Box(0, 255, (32, 32, 3), np.uint8), Discrete(2))
    with pytest.raises(UsageError, match="images"):
        lexci.ope(lambda seen: 0, [], spec=spec)


def test_the_command_judges_a_discrete_policy_file(lab):
    plant, logits = Mdp(), Dense(np.float32([[0], [0.3]]), np.float32([0, 0.2]), "linear")
    policy = centre_policy(plant.spec).replace(heads={"logits": logits}, input_clip=10.0)
    lexci.save_policy(policy, lab.folder / "p.lexci")
    dataset(lab.folder / "data", plant.spec, plant.episodes(600, rng()))
    second = 1 / (1 + np.exp(-0.2 - 0.3 * np.arange(4)))
    plant.target = np.column_stack([1 - second, second])

    found = json.loads(lab.run("lexci", "ope", "p.lexci", "data", "--json"))
    assert (found["verdict"], found["episodes"], list(found["estimates"])) == ("better", 600, ALL)
    for estimate in found["estimates"].values():
        assert abs(estimate["v_target"] - plant.value()) < 3 * estimate["v_target_std"] < 1.5
    text = lab.run("lexci", "ope", "p.lexci", "data")
    assert "The policy is better" in text and "95% interval" in text and "ESS" in text
    assert f"{found['estimates']['direct']['v_target']:.4g}" in text


def test_a_csv_log_is_fitted_to_the_policys_spec(lab):
    rows = [
        f"{e.id},{e.observations[t, 0]},{e.actions[t, 0]},{e.rewards[t]},{e.observations[t + 1, 0]}"
        for e in run(feedback(0.1), 200)
        for t in range(4)
    ]
    (lab.folder / "log.csv").write_text("\n".join(["batch,x,u,r,y", *rows]))
    mapping = "observations: [x]\nnext_observations: [y]\nactions: {u: [8, 12]}\nreward: r\n"
    (lab.folder / "map.yaml").write_text(mapping + "episode: batch\n")
    lab.run("lexci", "import", "log.csv", "--out", "data", "--map", "map.yaml")
    spec = lexci.Spec.from_spaces(Box(-9, 9, (1,), np.float32), Box(8, 12, (1,), np.float32))
    found = lexci.ope(feedback(0.8, spec), lab.folder / "data")
    assert_recovers(found, real_value(feedback(0.8), Exploration()), 0.1, ["direct"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 60])
@pytest.mark.parametrize(
    "change",
    [
        lambda e: replace(e.part(0, 1), terminated=True),
        lambda e: replace(e, observations=0 * e.observations),
        lambda e: replace(e, observations=101_325 + 1e-3 * e.observations),
        lambda e: replace(e, observations=e.observations * (1e12 if e.id == "e1" else 1)),
        lambda e: replace(e, rewards=0 * e.rewards),
        lambda e: replace(e, actions=0 * e.actions + 10, proposed_actions=None),
        lambda e: replace(e, log_likelihoods=e.log_likelihoods - 1e4),
    ],
    ids=["one step", "constant", "offset", "outlier", "no reward", "no action", "overflow"],
)
def test_odd_logs_give_a_finite_direct_estimate_and_no_warning(change, count):
    found = lexci.ope(feedback(1), map(change, run(feedback(0.3), count)))
    assert np.isfinite(found.estimates["direct"].v_gain_interval).all()
    assert all(e.weakness or np.isfinite(e.v_gain_interval).all() for e in found.estimates.values())
