"""Recordings against the spec of a live target."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import lexci
from lexci.core.checks import check_episode
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import Loop, Spec
from lexci.data.postprocess.n_step import learned_actions
from lexci.offline.adaptation import Adaptation
from lexci.offline.adapting import adapted_episodes, recorded_spec
from lexci.offline.policies import adapted_policy
from lexci.targets.mapping import map_specs
from lexci.targets.matching import NORMALISED

LOG = "x [m],v,goal,u,asked,r\n1,10,7,0.1,0.1,0\n2,20,7,0.9,3,1\n3,30,7,0.2,0.2,2\n4,40,7,0,0,3\n"
MAP = {"observations": ["x", "v"], "actions": {"u": [-1, 1]}, "reward": "r", "period": 0.5}
GOALS = {"achieved_goal": ["x"], "desired_goal": ["goal"]}


def box(size, high=100.0):
    return Box(-high, high, (size,), np.float32)


def target(space=None, high=1.0, labels=(), units=(), **changes):
    spec = Spec.from_spaces(box(2) if space is None else space, box(1, high))
    first = replace(spec.observations[0], labels=labels, units=units)
    return replace(spec, observations=(first, *spec.observations[1:]), **changes)


@pytest.fixture
def fitted(imported):
    def run(spec, cut=False, **keys):
        imported(LOG, **{**MAP, **keys})
        episodes = list(adapted_episodes(imported.out, spec, cut=cut))
        for episode in episodes:
            check_episode(episode, spec)
        return episodes

    return run


def test_a_log_takes_the_types_of_the_target(fitted):
    (episode,) = fitted(target(high=2.0))
    assert episode.observations.tolist() == [[1, 10], [2, 20], [3, 30], [4, 40]]
    assert episode.observations.dtype == episode.actions.dtype == np.float32
    assert (episode.rewards.tolist(), episode.truncated) == ([0, 1, 2], True)


def test_names_choose_and_order_the_values(fitted):
    (episode,) = fitted(target(labels=("V", "x")), observations=["goal", "x", "v"])
    assert episode.observations[0].tolist() == [10, 1]
    (episode,) = fitted(target(Dict(v=Discrete(50), x=box(1))))
    assert episode.observations["v"].tolist() == [10, 20, 30, 40]


def test_letter_case_counts_where_it_tells_two_signals_apart(imported):
    imported("p,P,x,u,r\n1,20,3,0,0\n1,20,3,0,0\n", **{**MAP, "observations": ["p", "P", "x"]})
    (episode,) = adapted_episodes(imported.out, target(box(3), labels=("X", "P", "p")))
    assert episode.observations[0].tolist() == [3, 20, 1]
    before, after = target(labels=("p", "x")), target(box(3), labels=("p", "P", "x"))
    assert map_specs(before, after, partly=True).added == [1]


def test_other_names_go_by_order_and_that_is_said(fitted, caplog):
    fitted(target(labels=("position", "v")))
    assert "x is taken for position" in caplog.text


def test_a_map_lays_out_goals(fitted, imported):
    space = Dict(observation=box(2), achieved_goal=box(1), desired_goal=box(1))
    (episode,) = fitted(target(space), **GOALS)
    assert recorded_spec(imported.out).has_goals
    second = {key: values[1].tolist() for key, values in episode.observations.items()}
    assert second == {"observation": [2, 20], "achieved_goal": [2], "desired_goal": [7]}
    with pytest.raises(UsageError, match="HER would not replace it"):
        imported(LOG, **{**MAP, **GOALS, "observations": ["x", "goal"]})
    with pytest.raises(UsageError, match="both achieved_goal and desired_goal"):
        imported(LOG, **MAP, achieved_goal=["x"])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (target(box(3)), "its observation has 2 values, not 3"),
        (target(labels=("v", "load")), "no observation named load, only x, v"),
        (target(labels=("x", "v"), units=("mm", "")), "its x is in m, and the target's in mm"),
        (target(period=0.1), "its period is 0.5 s, and the target's 0.1 s"),
        (target(high=0.5), r"step 1: action\[0\] is 0.9, outside the target's -0.5 to 0.5"),
        (target(Dict(a=box(2))), "has no key a"),
        (target(Box(0, 1, (2,), bool)), r"step 0: observation\[1\] is 10, which is no bool"),
        (target(loop=Loop(max_correction=(0.1,))), "residual control needs"),
        (target(loop=Loop(max_change=(0.5,), rest_action=(0,))), "step 1: .* changes by 0.8"),
    ],
)
def test_it_says_why_they_do_not_fit(fitted, spec, message):
    with pytest.raises(DataError, match=f"data0 does not fit the target: .*{message}"):
        fitted(spec)


def test_steps_that_the_target_forbids_can_be_cut_out(fitted, caplog):
    parts = fitted(target(high=0.5), cut=True)
    assert [(p.first_step, p.observations[:, 0].tolist()) for p in parts] == [
        (0, [1, 2]),
        (2, [3, 4]),
    ]
    assert "left out 1 of 3 steps" in caplog.text
    with pytest.raises(DataError, match="outside the target's"):
        fitted(target(high=0.01), cut=True)


def test_wider_bounds_do_not_undo_the_clipping(fitted):
    for high in (1.0, 5.0):
        (episode,) = fitted(spec := target(high=high), proposed_actions=["asked"])
        assert learned_actions(episode, spec)[1] == 1
        assert episode.proposed_actions[1] == (3 if high == 1 else 1)


def test_history_delay_and_rate_limit_get_their_inputs(fitted):
    loop = Loop(history=1, delay=1, max_change=(1.0,), rest_action=(-0.5,))
    (episode,) = fitted(target(loop=loop))
    # The observation before, the action that is due, and the one that was applied last.
    expected = [[1, 10, 0.1, -0.5], [1, 10, 0.9, 0.1], [2, 20, 0.2, 0.9], [3, 30, 0.2, 0.2]]
    np.testing.assert_allclose(episode.context, expected, rtol=1e-6)
    np.testing.assert_allclose(episode.proposed_actions[:, 0], [0.9, 0.2, 0.2], rtol=1e-6)


def test_whole_numbers_in_a_log_become_discrete_actions(fitted):
    spec = Spec.from_spaces(box(2), Discrete(4))
    (episode,) = fitted(spec, actions={"r": [0, 3]})
    assert (episode.actions.tolist(), episode.actions.dtype.kind) == ([0, 1, 2], "i")
    with pytest.raises(DataError, match=r"is 0\.1, outside the target's choices 0 to 3"):
        fitted(spec)


def test_a_policy_from_a_log_acts_alike_on_the_target_of_that_log(imported):
    imported(LOG, **MAP)
    policy = lexci.DDPG(recorded_spec(imported.out)).policy()
    action = adapted_policy(policy, target()).act(np.float32([1, 10]))
    assert action.dtype == np.float32 and action == pytest.approx(policy.act([1, 10]))
    swapped = adapted_policy(policy, target(high=2.0, labels=("v", "x"), loop=Loop(history=1)))
    assert swapped.act([10, 1]) == pytest.approx(action)
    with pytest.raises(DataError, match=r"its period is 0\.5 s"):
        adapted_policy(policy, target(period=0.1))


def test_a_continuous_policy_does_not_fit_choices_between_the_same_bounds(imported):
    imported(LOG, **MAP)
    policy = lexci.DDPG(recorded_spec(imported.out)).policy()
    with pytest.raises(DataError, match="discrete actions: none"):
        adapted_policy(policy, Spec.from_spaces(box(2), Discrete(3, start=-1)))


def test_normalised_values_fit_only_a_signal_from_minus_one_to_one_whatever_its_unit():
    normalised = target(box(1, 1.0), units=(NORMALISED,))
    unit, wide = (target(box(1, high), units=("V",)) for high in (1.0, 2.0))
    for specs in ((normalised, unit), (unit, normalised), (target(box(1, np.inf)), normalised)):
        assert Adaptation(*specs).map.keeps_order
    with pytest.raises(DataError, match="is normalised, and the target's is physical"):
        Adaptation(normalised, wide)
    with pytest.raises(DataError, match="is physical, and the target's is normalised"):
        Adaptation(target(box(1, 2.0)), normalised)
