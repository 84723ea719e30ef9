from dataclasses import replace

import numpy as np
import pytest

from lexci.core.arrays import named
from lexci.core.job import Exploration
from lexci.minion.control import messages
from tests.minion.fakes import HIGH, Counter, Ecu, Rig, make_job
from tests.processes import wait_until

NOISE = Exploration("gaussian", 1.0, random_steps=3)
LOOP = {
    "realtime": {"observation_history": 1, "action_delay": 2},
    "safety": {"action_rate": 5000, "rest_action": 2500},
}


@pytest.mark.parametrize("layout", ["flat", "grid", "dict"])
@pytest.mark.parametrize("sections", [{}, LOOP], ids=["plain", "loop"])
def test_a_device_records_what_the_stepped_runner_would(layout, sections):
    job = make_job(exploration=NOISE)
    (expected,) = Rig(Counter(layout), **sections).run(job)
    (episode,) = Rig(Ecu(layout), hardware=True, **sections).run(job)
    np.testing.assert_equal(named(episode.observations), named(expected.observations))
    for name in "actions proposed_actions rewards interventions log_likelihoods context".split():  # noqa: SIM905
        np.testing.assert_equal(getattr(episode, name), getattr(expected, name))
    assert episode.truncated and not episode.cause


def test_a_device_is_given_its_limits_before_each_episode_and_made_safe_after_it():
    safety = {
        "action_high": 5000,
        "action_rate": 70,
        "rest_action": 2500,
        "parameters": {"x": [0, 1]},
    }
    rig = Rig(Ecu(), True, steps=1, safety={**safety, "observation_limits": {1: [-1, 99]}})
    rig.run(make_job(0), make_job(1, parameters={"x": 1}))
    assert rig.target.calls[:9] == [
        "safe_state",
        *["set_limits", "reset", "step", "safe_state"] * 2,
    ]
    assert {name: values.tolist() for name, values in vars(rig.target.limits).items()} == {
        "action_low": [2000],
        "action_high": [5000],
        "max_action_change": [7],
        "observation_low": [-np.inf, -1],
        "observation_high": [np.inf, 99],
    }
    assert rig.target.requests[1].parameters == {"x": 1}


def test_parameter_noise_is_refused_before_the_device_moves():
    own = Rig(Ecu(), hardware=True, exploration={"kind": "parameter"})
    own.run()
    other = Rig(Ecu(), hardware=True)
    other.run(make_job(exploration=Exploration("parameter", 0.2, weight_sigma=0.1)))
    for rig in (own, other):
        assert not rig.target.requests and "exploration.kind is parameter" in rig.fault.message


def loosened(limits):
    limits.action_high[0] = HIGH
    return limits


@pytest.mark.parametrize(
    "answer", [loosened, lambda limits: replace(limits, observation_low=None), lambda _: None]
)
def test_no_episode_runs_unless_the_device_confirms_its_limits(answer):
    rig = Rig(Ecu(), hardware=True, safety={"action_high": 5000})
    rig.target.set_limits = answer
    rig.run(make_job())
    assert not rig.target.requests and "but confirms" in rig.fault.message


def test_hardware_that_cannot_be_given_limits_is_refused():
    rig = Rig(Ecu(), hardware=True)
    rig.target.set_limits = None
    rig.run(make_job())
    assert rig.fault.usage and "set_limits" in rig.fault.message


def one_step_more(fields):
    for values in fields.values():
        values.append(values[-1])


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lambda fields: fields["actions"][3].fill(HIGH + 1), "outside its bounds"),
        (lambda fields: fields["actions"][0].fill(2600), "faster than its rate limit"),
        (lambda fields: fields["observations"][3].fill(100), "although observation[0] is 100"),
        (one_step_more, "past target.max_episode_steps"),
    ],
)
def test_a_device_that_breaches_a_limit_is_not_driven_again(tamper, words):
    safety = {"action_rate": 100, "rest_action": 2500, "observation_limits": {0: [None, 99]}}
    rig = Rig(Ecu(tamper=tamper), hardware=True, safety=safety)
    (episode,) = rig.run(make_job(0), make_job(1))
    assert rig.fault.fatal and words in rig.fault.message
    assert episode.cause == "fault" and not rig.uploads[0].completes_job


def test_a_device_that_stops_at_a_limit_has_tripped():
    rig = Rig(Ecu(), safety={"observation_limits": {0: [None, 3.5]}, "trip_penalty": 9})
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.terminated, episode.cause, episode.penalty) == (
        4,
        True,
        "trip",
        9,
    )


def test_a_fault_that_the_device_reports_keeps_its_steps():
    rig = Rig(Ecu(tamper=lambda fields: fields.update(fault="undervoltage")))
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.cause, episode.set_aside) == (10, "fault", "")
    assert (rig.fault.message, rig.fault.fatal) == ("undervoltage", False)


def test_a_recording_with_a_nan_is_set_aside():
    rig = Rig(Ecu(tamper=lambda fields: fields["observations"][4].fill(np.nan)))
    (episode,) = rig.run(make_job())
    assert "nan in row 4" in episode.set_aside


@pytest.mark.parametrize("name", ["observations", "actions"])
def test_a_recording_of_uneven_length_says_which_part_is_short(name):
    rig = Rig(Ecu(tamper=lambda fields: fields[name].pop()))
    assert rig.run(make_job()) == []
    assert f"{name} has shape" in rig.fault.message


def test_a_halt_reaches_the_device():
    rig = Rig(Ecu())
    rig.target.plant.script[3] = lambda _: rig.port.deliver(messages.Halt())
    (episode,) = rig.run(make_job())
    assert (len(episode), episode.cause) == (3, "stop")


def test_a_long_recording_goes_in_fragments_of_which_the_last_completes_the_job():
    rig = Rig(Ecu())
    parts = rig.run(make_job(fragment_steps=4))
    assert [(part.first_step, part.truncated) for part in parts] == [(0, 0), (4, 0), (8, 1)]
    assert [upload.completes_job for upload in rig.uploads] == [False, False, True]


def test_a_recording_is_handed_in_while_the_safe_state_after_it_hangs():
    rig = Rig(Ecu(), hardware=True)

    def safe_state():
        if rig.target.requests:
            wait_until(lambda: rig.uploads, "the recording")

    rig.target.safe_state = safe_state
    assert [len(episode) for episode in rig.run(make_job())] == [10]
    assert rig.fault is None
