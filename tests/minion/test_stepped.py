import numpy as np
import pytest

from lexci.core.arrays import named, rows
from lexci.core.checks import check_episode
from lexci.core.episode import Intervention, join_fragments
from lexci.core.job import Exploration
from lexci.minion.control import messages
from lexci.minion.control.runners import recorder, stepped
from tests.minion.fakes import HERE, HIGH, LOW, Counter, Rig, controller, make_job

RESIDUAL = {"residual": {"controller": f"{HERE}:controller", "max_correction": 100}}


def setting(index, value):
    return lambda result: result.__setitem__(index, value)


def fail(*_, **__):
    raise RuntimeError("the sensor is gone")


@pytest.mark.parametrize("layout", ["flat", "grid", "dict"])
def test_an_episode_holds_each_observation_although_the_target_reuses_its_arrays(layout):
    rig = Rig(Counter(layout, action_shape=(2, 2)))
    (episode,) = rig.run(make_job(seed=7, policy_version=3))
    check_episode(episode, rig.spec)
    for values in named(episode.observations).values():
        assert (np.arange(11) == values.reshape(11, -1).T).all()
    assert episode.rewards.tolist() == [-step for step in range(1, 11)]
    np.testing.assert_array_equal(episode.actions, rig.target.actions)
    assert (episode.truncated, episode.terminated, episode.cause) == (True, False, "")
    assert episode.policy_version == 3
    assert rig.target.resets == [(7, None)]


def test_the_safe_state_comes_first_and_after_every_episode():
    rig = Rig(Counter(), hardware=True, steps=2)
    first, second = rig.run(make_job(0), make_job(1))
    episode = ["reset", "step", "step", "safe_state"]
    assert rig.target.calls == ["safe_state", *episode, *episode, "safe_state", "close"]
    assert first.id != second.id


@pytest.mark.parametrize(("index", "ending"), [(2, (True, False)), (3, (False, True))])
def test_the_target_can_end_an_episode(index, ending):
    (episode,) = Rig(Counter(script={4: setting(index, True)})).run(make_job())
    assert (len(episode), episode.terminated, episode.truncated) == (4, *ending)


def test_a_job_can_shorten_an_episode_and_never_lengthen_it():
    limits = [{"max_steps": 3}, {"max_episode_steps": 4}, {"max_episode_steps": 99}]
    episodes = Rig(Counter()).run(*(make_job(**limit) for limit in limits))
    assert [len(episode) for episode in episodes] == [3, 4, 10]


def test_numbers_in_the_info_are_kept_with_nan_where_a_step_lacks_them(monkeypatch):
    monkeypatch.setattr(recorder, "_FIRST_STEPS", 2)  # so that the arrays grow many times
    script = {step: setting(4, {"volts": step, "note": "text"}) for step in (2, 300, 700)}
    (episode,) = Rig(Counter(script=script), steps=900).run(make_job())
    expected = [step if step in script else np.nan for step in range(1, 901)]
    assert episode.aux.keys() == {"volts"}
    np.testing.assert_array_equal(episode.aux["volts"], expected)
    np.testing.assert_array_equal(episode.observations[:, 0], np.arange(901))


@pytest.mark.parametrize("hardware", [False, True])
def test_fragments_join_into_one_episode_with_no_reset_between_them(hardware):
    rig = Rig(Counter(), hardware, realtime={"observation_history": 1})
    parts = rig.run(*(make_job(slot, fragment_steps=4) for slot in range(3)))
    assert [(p.first_step, len(p), p.truncated) for p in parts] == [
        (0, 4, False),
        (4, 4, False),
        (8, 2, True),
    ]
    assert len({part.id for part in parts}) == 1
    assert rig.target.calls[:13] == ["safe_state", "reset", *["step"] * 10, "safe_state"]
    (whole,) = Rig(Counter(), realtime={"observation_history": 1}).run(make_job())
    for name in ("observations", "actions", "context"):
        np.testing.assert_array_equal(getattr(join_fragments(parts), name), getattr(whole, name))


def test_a_simulator_waits_at_the_end_of_a_fragment():
    (part,) = Rig(Counter()).run(make_job(fragment_steps=4))
    assert not part.truncated


def test_a_live_plant_with_no_next_job_is_truncated_into_its_safe_state():
    rig = Rig(Counter(), hardware=True)
    (part,) = rig.run(make_job(fragment_steps=4))
    assert (len(part), part.truncated, part.cause) == (4, True, "")
    assert rig.target.calls[5:7] == ["step", "safe_state"]


def test_validation_never_continues_a_fragmented_episode():
    rig = Rig(Counter())
    part, validation = rig.run(make_job(fragment_steps=4), make_job(kind="validation"))
    assert (validation.first_step, len(validation), validation.kind) == (0, 10, "validation")
    assert validation.id != part.id


def test_a_halt_truncates_at_the_next_step_and_leaves_the_job_open():
    rig = Rig(Counter(script={3: lambda _: rig.port.deliver(messages.Halt())}), hardware=True)
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.truncated, episode.cause) == (3, True, "stop")
    assert not rig.uploads[0].completes_job
    assert rig.target.calls[4:6] == ["step", "safe_state"]


def test_an_exception_in_step_keeps_the_steps_before_it_and_ends_safely():
    rig = Rig(Counter(script={4: fail}), hardware=True)
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.truncated, episode.cause) == (3, True, "fault")
    assert "the sensor is gone" in rig.fault.message and not rig.fault.fatal
    assert rig.target.calls[5:7] == ["step", "safe_state"]


def test_an_exception_in_reset_ends_safely():
    rig = Rig(Counter(), hardware=True)
    rig.target.reset = fail
    assert rig.run(make_job()) == []
    assert rig.target.calls == ["safe_state", "safe_state", "close"]
    assert "the sensor is gone" in rig.fault.message


def test_a_failed_safe_state_is_fatal_and_the_episode_is_kept():
    rig = Rig(Counter(script={10: lambda _: setattr(rig.target, "safe_state", fail)}), True)
    (episode,) = rig.run(make_job(0), make_job(1))
    assert len(episode) == 10
    assert rig.fault.fatal and "safe_state failed" in rig.fault.message


def test_all_steps_are_journalled_once_before_the_safe_state_begins(monkeypatch):
    monkeypatch.setattr(stepped, "_JOURNAL_SECONDS", 1e9)
    rig, seen = Rig(Counter(script={6: setting(2, True)}), hardware=True), []
    rig.target.safe_state = lambda: seen.append(rig.sent(messages.Journalled))
    rig.run(make_job())
    (journalled,) = seen[1]
    assert (len(journalled.upload.episode), journalled.upload.episode.terminated) == (6, True)


def test_the_journal_of_a_live_plant_has_no_gap_and_no_overlap(monkeypatch):
    monkeypatch.setattr(stepped, "_JOURNAL_SECONDS", 0)
    rig = Rig(Counter(), hardware=True)
    rig.run(*(make_job(slot, fragment_steps=4) for slot in range(3)))
    pieces = [event.upload.episode for event in rig.sent(messages.Journalled)]
    assert [(piece.first_step, len(piece)) for piece in pieces] == [(n, 1) for n in range(10)]


def test_a_simulator_keeps_no_journal(monkeypatch):
    monkeypatch.setattr(stepped, "_JOURNAL_SECONDS", 0)
    rig = Rig(Counter())
    assert rig.run(make_job()) and not rig.sent(messages.Journalled)


@pytest.mark.parametrize("spoil", [lambda result: result[0].fill(np.nan), setting(1, np.inf)])
def test_a_value_that_is_not_finite_ends_the_episode_and_sets_it_aside(spoil):
    rig = Rig(Counter(script={3: spoil}))
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.cause) == (3, "fault") and episode.set_aside
    assert len(rig.target.actions) == 3 and np.isfinite(rig.target.actions).all()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(list.pop, "step must return"), (setting(0, np.zeros(3)), "has shape (3,), not (2,)")],
)
def test_a_malformed_step_says_what_is_wrong(spoil, words):
    rig = Rig(Counter(script={1: spoil}))
    rig.run(make_job())
    assert words in rig.fault.message


def test_warm_up_and_noisy_actions_share_the_physical_scale():
    rig = Rig(Counter(), steps=400)
    (episode,) = rig.run(make_job(exploration=Exploration("gaussian", 1.0, random_steps=200)))
    for actions in (episode.actions[:200], episode.actions[200:]):
        assert LOW <= actions.min() < LOW + 200 and HIGH - 200 < actions.max() <= HIGH
    outside = ((episode.proposed_actions < LOW) | (episode.proposed_actions > HIGH)).ravel()
    assert outside.any()
    np.testing.assert_array_equal(episode.actions, episode.proposed_actions.clip(LOW, HIGH))
    np.testing.assert_array_equal(episode.interventions, outside * Intervention.CLIPPED)
    assert np.isfinite(episode.log_likelihoods).all()


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"realtime": {"observation_history": 2}},
        {"realtime": {"action_delay": 2}, "safety": {"rest_action": 2500}},
        {"safety": {"action_rate": 500, "rest_action": 2500}},
        {"options": RESIDUAL},
        {
            "realtime": {"observation_history": 1, "action_delay": 1},
            "safety": {"action_rate": 4000, "rest_action": 2500, "action_high": 5000},
            "options": RESIDUAL,
        },
    ],
    ids=["plain", "history", "delay", "rate", "residual", "all"],
)
def test_without_noise_the_runner_applies_what_the_deployed_policy_would(sections):
    rig = Rig(Counter(), **sections)
    for episode in rig.run(make_job(0), make_job(1)):
        rig.policy.reset()
        for step, applied in enumerate(episode.actions):
            observation = rows(episode.observations, step)
            base = controller(observation) if "options" in sections else None
            np.testing.assert_array_equal(applied, rig.policy.act(observation, base))
        assert len(np.unique(episode.actions)) > 3 and episode.log_likelihoods is None


def test_a_delay_applies_the_rest_action_first_and_each_proposal_that_much_later():
    rig = Rig(Counter(), realtime={"action_delay": 2}, safety={"rest_action": 2500})
    (episode,) = rig.run(make_job())
    assert episode.actions[:2].ravel().tolist() == [2500, 2500]
    np.testing.assert_array_equal(episode.actions[2:], episode.proposed_actions[:-2])


def test_noise_cannot_take_a_correction_past_its_bound_and_the_proposal_is_kept_as_drawn():
    rig = Rig(Counter(), steps=100, options=RESIDUAL)
    (episode,) = rig.run(make_job(exploration=Exploration("gaussian", 2.0)))
    assert episode.base_actions.ravel().tolist() == [3000 + 10 * step for step in range(100)]
    drawn = episode.proposed_actions - episode.base_actions
    np.testing.assert_allclose(episode.actions - episode.base_actions, drawn.clip(-100, 100))
    np.testing.assert_array_equal(episode.interventions != 0, np.abs(drawn.ravel()) > 100)
    assert episode.interventions.any()


def test_a_target_with_begin_step_gets_each_action_before_it_is_asked_for_the_result():
    rig = Rig(Counter(), steps=2)
    rig.target.begin_step = lambda _: rig.target.calls.append("begin_step")
    rig.run(make_job())
    assert rig.target.calls[2:6] == ["begin_step", "step"] * 2


def test_a_target_with_no_longest_episode_hands_in_fragments_and_runs_on():
    parts = Rig(Counter(), steps=None).run(make_job(0), make_job(1))
    assert [(p.first_step, len(p), p.truncated) for p in parts] == [(0, 1000, 0), (1000, 1000, 0)]


def test_flags_and_whole_numbers_in_the_info_keep_their_type():
    rig, levels = Rig(Counter(), steps=2), iter([0, 0.5])
    step = rig.target.step
    rig.target.step = lambda a: (*step(a)[:4], {"hit": True, "gear": 3, "level": next(levels)})
    (episode,) = rig.run(make_job())
    assert {name: v.dtype.kind for name, v in episode.aux.items()} == dict(
        zip(("hit", "gear", "level"), "bif", strict=True)
    )
    assert episode.aux["level"].tolist() == [0, 0.5]
