"""A minion of the first release lists no features, and gets no job that needs one."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from lexci.core.job import Hello
from lexci.core.spec import Loop, Spec
from lexci.master.serving.admission import objection
from lexci.minion.control.messages import Opened
from lexci.minion.hello import introduce
from tests.master.rig import SPEC, make_config

DISCRETE = Spec.from_spaces(Box(-1, 1), Discrete(3))
CAMERA = Spec.from_spaces(Box(0, 255, (8, 8), np.uint8), Box(-1, 1))
CAMERA_WITH_HISTORY = replace(CAMERA, loop=Loop(history=2))
GOALS = Spec.from_spaces(
    Dict({name: Box(-1, 1) for name in ("observation", "achieved_goal", "desired_goal")}),
    Box(-1, 1),
)
HER = {"postprocess": {"her": {}}}
COPIES = {"target": {"gymnasium": "Pendulum-v1", "copies": 4}}
FRAGMENTS = {"training": {"fragment_steps": 5}}


def objections(spec, sections):
    """To a minion of the first release, and to today's."""
    config = make_config(**sections)
    old = Hello("a", "a", spec, max_episode_steps=10, copies=config.target.copies)
    new = introduce(config, Opened(spec, 10, False, None, None), "a", "a", False, True)
    return objection(config, old), objection(config, new)


@pytest.mark.parametrize(
    ("spec", "sections", "reason"),
    [
        (DISCRETE, {}, "exploration.kind is gaussian on a discrete action"),
        (DISCRETE, {"exploration": {"kind": "ornstein_uhlenbeck"}}, "on a discrete action"),
        (
            DISCRETE,
            {"exploration": {"sigma": 0, "final_sigma": 0.1, "decay_steps": 9}},
            "on a discrete action",
        ),
        (SPEC, {"exploration": {"kind": "held"}}, "exploration.kind is held"),
        (SPEC, {"exploration": {"warmup": "held"}}, "begins with held noise"),
        (CAMERA_WITH_HISTORY, {}, "realtime.observation_history"),
        (GOALS, HER | {"replay": {"unit": "sequences"}}, "one goal"),
        (GOALS, HER | {"algorithm": {"gru_size": 4}}, "one goal"),
        (SPEC, COPIES | FRAGMENTS, "training.fragment_steps"),
    ],
)
def test_only_an_older_minion_is_refused_and_told_what_it_cannot_do(spec, sections, reason):
    to_old, to_new = objections(spec, sections)
    assert reason in to_old and "upgrade its lexci" in to_old
    assert to_new is None


@pytest.mark.parametrize(
    ("spec", "sections"),
    [
        (SPEC, {"algorithm": {"preset": "efficient"}}),
        (SPEC, {"exploration": {"warmup": "held", "warmup_steps": 0}}),
        (SPEC, COPIES),
        (SPEC, FRAGMENTS),
        (DISCRETE, {"algorithm": {"name": "ppo"}}),
        (DISCRETE, {"algorithm": {"name": "sac"}}),
        (DISCRETE, {"exploration": {"sigma": 0}}),
        (CAMERA, {}),
        (CAMERA_WITH_HISTORY, {"algorithm": {"convolutions": []}}),
        (CAMERA_WITH_HISTORY, {"defaults_version": 1}),
        (GOALS, HER),
    ],
)
def test_an_older_minion_is_let_in_for_all_that_it_can_do(spec, sections):
    assert objections(spec, sections) == (None, None)
