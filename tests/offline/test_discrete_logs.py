"""Users' logs of discrete actions."""

import json

import numpy as np
import pytest
from asammdf import MDF, Signal
from gymnasium.spaces import Dict, Discrete, MultiBinary

from lexci import SAC, LexciError
from lexci.app.prefilling import spec_without_target
from lexci.config.loader import load_config
from lexci.offline.adapting import adapted_episodes
from lexci.offline.policies import adapted_policy
from tests.fixtures.samples import box, make_spec

LOG = """speed,gear,asked,logp,r,one,two,three
10,1,1,-0.5,1,true,true,false
20,2,3,-2.0,2,true,true,false
30,3.0,3,0,3,false,true,true
40,3,3,0,4,false,true,true
"""
MAP = {"observations": ["speed"], "actions": {"gear": [1, 3]}, "discrete": True, "reward": "r"}
ALL = {
    **MAP,
    "action_mask": ["one", "two", "three"],
    "proposed_actions": ["asked"],
    "log_likelihood": "logp",
}
MIXED = {**MAP, "actions": {"gear": [1, 3], "pedal": [0, 1]}, "discrete": ["gear"]}
DRIVE = "speed,gear,pedal,r,on,off\n10,1,0,1,1,0\n20,3,1,2,1,0\n30,2,0.5,3,1,0\n40,2,0,4,1,0\n"


def test_a_log_of_a_gear_and_a_pedal_gives_a_policy_that_a_target_can_run(imported):
    imported(DRIVE, **MIXED)
    config = load_config(
        {
            "recordings": {"prefill": imported.out},
            "training": {"schedule": "offline"},
            "stop": {"updates": 1},
        }
    )
    spec = spec_without_target(config)
    assert spec.for_target(np.array([3, 0.5])) == {"gear": 3, "pedal": 0.5}
    assert (spec.choices, spec.continuous.tolist()) == (3, [1])
    target = make_spec(box(1), Dict(gear=Discrete(3, start=1), pedal=box(1, low=0, high=1)))
    [episode] = adapted_episodes(imported.out, target)
    assert episode.actions.tolist() == [[1, 0], [3, 1], [2, 0.5]]
    action = adapted_policy(SAC(spec).policy(), target).act(np.array([20.0]))
    assert action["gear"] in (1, 2, 3) and 0 <= action["pedal"][0] <= 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"discrete": ["gear", "pedal"]}, "row 4, column pedal: is none of the choices 0 to 1"),
        ({"discrete": ["gera"]}, "names gera, which is not under actions; did you mean gear"),
        ({"discrete": "gear"}, "discrete must be true, false or a list of actions"),
        ({"discrete": True}, "of several, name those that are discrete"),
        ({"action_mask": ["on", "on", "off"]}, "row 3, column gear: is a choice that action_mask"),
    ],
)
def test_each_discrete_one_of_several_actions_is_checked(imported, keys, message):
    with pytest.raises(LexciError, match=message):
        imported(DRIVE, **MIXED | keys)


def test_a_log_of_gears_fits_a_target_with_a_mask(imported):
    imported(LOG, **ALL)
    signals = Dict({"action_mask": MultiBinary(3), "observation": box(1)})
    [episode] = adapted_episodes(imported.out, make_spec(signals, Discrete(3, start=1)))
    assert episode.actions.dtype == np.int64 and episode.actions.tolist() == [1, 2, 3]
    assert episode.proposed_actions.tolist() == [1, 3, 3]
    assert episode.interventions.tolist() == [0, 4, 0]
    assert episode.log_likelihoods.tolist() == [-0.5, -2, 0]
    assert episode.observations["action_mask"][1:3].tolist() == [[1, 1, 0], [0, 1, 1]]


def test_an_empty_cell_of_a_mask_is_false(imported):
    [episode] = imported(LOG.replace("false", ""), **ALL)
    assert episode.observations["action_mask"][1:3].tolist() == [[1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize("cell", ["255", "-1", "0.5"])
@pytest.mark.parametrize("column", ["b", "next_b"])
def test_a_mask_holds_only_truth_values(imported, cell, column):
    row = dict.fromkeys(["speed", "gear", "r", "a", "b", "next_speed", "next_a", "next_b"], "1")
    log = "\n".join(map(",".join, (row, row.values(), (row | {column: cell}).values())))
    keys = {"action_mask": ["a", "b"], "next_observations": ["next_speed", "next_a", "next_b"]}
    with pytest.raises(LexciError, match=f"row 3, column {column}: must be true or false"):
        imported(log, **MAP | keys | {"actions": {"gear": [1, 2]}})


def test_a_probability_is_never_taken_for_a_density(imported):
    imported(LOG, **MAP, log_likelihood="logp")
    [episode] = adapted_episodes(imported.out, make_spec(actions=box(1, low=1, high=3)))
    assert episode.actions.tolist() == [[1], [2], [3]] and episode.log_likelihoods is None


def test_a_reward_function_sees_the_choice(imported, tmp_path):
    (tmp_path / "r.py").write_text("def r(s):\n    return s['speed'] / s['gear']\n")
    [episode] = imported(LOG, **{**MAP, "reward": None, "reward_function": "./r.py:r"})
    assert episode.rewards.tolist() == [20, 15, 40 / 3]


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        ("20,1.5,3,-2.0", {}, "row 3, column gear: is none of the choices 1 to 3"),
        ("20,2,4,-2.0", {}, "row 3, column asked: is none of the choices"),
        ("20,3,3,-2.0", {}, "row 3, column gear: is a choice that action_mask forbids"),
        ("20,2,3,0.3", {}, "row 3, column logp: is above 0"),
        ("", {"actions": {"gear": [1, 3.5]}}, "one signal between two whole numbers"),
        ("", {"action_mask": ["one"]}, "action_mask needs 3 names"),
        ("", {"discrete": False}, "action_mask has no effect unless discrete is true"),
    ],
)
def test_what_is_no_choice_is_refused_with_its_place(imported, cells, keys, message):
    with pytest.raises(LexciError, match=message):
        imported(LOG.replace("20,2,3,-2.0", cells), **{**ALL, **keys})


def test_a_choice_that_is_logged_only_when_it_changes_holds(imported, tmp_path):
    times = np.arange(30) / 10
    with MDF(version="4.10") as mdf:
        mdf.append([Signal(times, times, name=name) for name in ("speed", "r")])
        mdf.append([Signal(np.uint8([1, 2, 3, 2]), np.array([0, 0.2, 0.4, 2.5]), name="gear")])
        mdf.append([Signal(times / 4, times, name="pedal")])
        mdf.save(tmp_path / "log.mf4")
    [episode] = imported(tmp_path / "log.mf4", **MAP, period=0.1)
    assert episode.actions.tolist() == [1, 1, 2, 2] + [3] * 21 + [2] * 4
    [mixed] = imported(tmp_path / "log.mf4", **MIXED, period=0.1)
    assert mixed.actions.T.tolist() == [episode.actions.tolist(), (times[:-1] / 4).tolist()]


def test_rllibs_choices_are_neither_scaled_nor_clipped(imported):
    batch = {"obs": [0, 1], "new_obs": [1, 2], "rewards": [1, 1], "dones": [0, 1]}
    keys = {"actions": {"push": [0, 2]}, "discrete": True}
    [episode] = imported(json.dumps({**batch, "actions": [2, 0], "action_logp": [-1, -2]}), **keys)
    assert episode.actions.tolist() == [2, 0] and episode.log_likelihoods.tolist() == [-1, -2]
    with pytest.raises(LexciError, match="row 2, column actions: is none of the choices"):
        imported(json.dumps({**batch, "actions": [2, 3]}), **keys)
    keys = {"actions": {"push": [0, 2], "pedal": [0, 10]}, "discrete": ["push"]}
    mixed = json.dumps({**batch, "actions": [[2, 0], [0, 1]]})
    [episode] = imported(mixed, **keys, normalized_actions=True)
    assert episode.actions.tolist() == [[2, 5], [0, 10]]
