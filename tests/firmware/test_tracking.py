"""Tracking on a device: the firmware in QEMU, and a loop in Python."""

import numpy as np
import pytest

from lexci.core.job import Exploration
from lexci.core.loop_state import input_places
from minion_stubs.firmware import emulate
from tests.export.test_tracking import controller
from tests.firmware.test_firmware import SerialRig
from tests.minion.fakes import Ecu, Rig, make_job

STEPS = {"steps": [30, 130], "hold_steps": [20, 40]}  # at times beyond the valve's reach
HELD = Exploration("held", 0.1, first_sigma=0.01, ramp_steps=500)


class TrackingRig(SerialRig):
    def policy_of(self, version):
        policy = controller(self.spec).replace(version=version)
        policy.input_mean[: input_places(self.spec).errors.min()] = 50
        policy.input_scale[: input_places(self.spec).errors.min()] = 20
        return policy


def track(reference):
    return {"track": {"observation[0]": {"reference": reference, "tolerance": 2}}, "smoothness": 0}


def noise_of(policy, episode):
    """What the device added to the policy's action, if the context is the one that it saw."""
    inputs = policy.spec.flatten(episode.observations, episode.context)[:-1]
    centre, half_range = policy.spec.policy_range
    chosen = centre + half_range * policy.heads["mean"].rows(policy.features(inputs))
    return ((episode.proposed_actions - chosen) / half_range)[:, 0]


@pytest.mark.parametrize("reference", ["observation[1]", STEPS])
def test_the_chip_tracks_as_the_policy_does_and_the_context_is_what_it_saw(flow, reference):
    loop = {"safety": {"action_rate": 200, "rest_action": 40}, "realtime": {"action_delay": 1}}
    with emulate.emulated(flow) as address:
        rig = TrackingRig(address, 1000, task=track(reference), **loop)
        plain, excited = rig.run(make_job(), make_job(1, exploration=HELD))
    policy, places = rig.policy_of(0), input_places(rig.spec)
    assert len(plain) == len(excited) == 1000 and rig.fault is None

    wanted = plain.aux["observation[0].reference"]
    given = wanted if reference is STEPS else [None] * 1000
    replayed = [policy.act(o, reference=r) for o, r in zip(plain.observations, given, strict=False)]
    np.testing.assert_allclose(plain.actions, replayed, rtol=0, atol=5e-3)
    assert np.abs(noise_of(policy, plain)).max() < 1e-4 and len(set(wanted)) > 5
    errors = np.abs(wanted - plain.observations[1:, 0])
    assert plain.rewards == pytest.approx(-errors / 2, abs=1e-4)
    assert set(plain.aux["target_reward"]) == {7} and (plain.interventions & 2).any()

    noise = noise_of(policy, excited) / np.interp(np.arange(1000), [0, 500], [0.01, 0.1])
    assert 0.2 < (np.abs(np.diff(noise)) > 0.005).mean() < 0.3 and 0.8 < noise.std() < 1.2
    remembered = excited.context[1:, places.actions[0, 0] - 2]
    assert np.abs(remembered - excited.actions[:, 0]).mean() > 1


def test_firmware_without_the_switch_is_refused_before_an_episode(tmp_path, pendulum):
    with emulate.emulated(emulate.build(tmp_path, "LEXCI_TRACKING=0")) as address:
        rig = TrackingRig(address, task=track(0.5))
        assert not rig.run(make_job())
    assert "cannot run a tracking policy; build this lexci's, with LEXCI_TRACKING=1" in str(
        rig.fault
    )


def test_a_loop_in_python_gets_the_references_and_its_context_leaves_out_held_noise():
    rig = Rig(ecu := Ecu(), steps=100, task=track({"steps": [0, 9], "hold_steps": [5, 9]}))
    rig.policy = controller(rig.spec).replace(input_scale=np.full(rig.spec.input_size, 1e3))
    [episode] = rig.run(make_job(exploration=Exploration("held", 0.1)))
    assert (
        ecu.requests[0].references[:, 0].tolist() == episode.aux[next(iter(episode.aux))].tolist()
    )
    assert 0.1 < (np.abs(np.diff(noise_of(rig.policy, episode))) > 1e-5).mean() < 0.4


def test_a_device_with_noise_of_its_own_must_say_what_the_policy_remembered():
    ecu = Ecu(tamper=lambda fields: fields.update(proposed_actions=fields["actions"]))
    rig = Rig(ecu, task=track(1))
    rig.run(make_job(exploration=HELD))
    assert "a Recording needs its remembered_actions" in str(rig.fault)


def failing_reward(signals, before):
    raise KeyError("oil")


def test_a_recording_is_kept_aside_where_the_reward_function_fails():
    [episode] = Rig(Ecu(), task={"reward": f"{__name__}:failing_reward"}).run(make_job())
    assert len(episode) == 10 and "oil" in episode.set_aside
