"""The firmware with PPO's policies, and built for discrete actions and recurrent policies."""

import numpy as np
import pytest

from lexci.core.errors import UsageError
from lexci.core.job import Exploration
from lexci.export.requests import answer
from lexci.minion.control import messages
from minion_stubs.firmware import emulate
from tests.firmware.test_firmware import SerialRig, replayed
from tests.fixtures.likelihoods import log_likelihoods
from tests.fixtures.samples import rich_policy
from tests.minion.fakes import make_job


class RichRig(SerialRig):
    recurrent = True

    def policy_of(self, version):
        return rich_policy(self.spec, version, recurrent=self.recurrent)

    @property
    def request(self):
        return next(event.export for event in self.events if isinstance(event, messages.Opened))


def test_plain_firmware_explores_like_ppo_and_names_the_switch_that_it_lacks(pendulum):
    with emulate.emulated(pendulum) as address:
        rig = RichRig(address, steps=100)
        rig.recurrent = False
        [episode] = rig.run(make_job(exploration=Exploration("policy")))
    assert np.abs(episode.proposed_actions).max() > 2 == np.abs(episode.actions).max()
    expected = log_likelihoods(rig.policy_of(episode.policy_version), episode)
    assert episode.log_likelihoods == pytest.approx(expected, abs=1e-3)
    with pytest.raises(UsageError, match="a recurrent policy; build it with LEXCI_RECURRENT=1"):
        answer(rig.request, rich_policy(rig.spec))


def test_the_chip_runs_a_discrete_recurrent_policy(pendulum, tmp_path):
    firmware = emulate.build(tmp_path, "LEXCI_DISCRETE=1", "LEXCI_RECURRENT=1")
    with emulate.emulated(firmware) as address:
        rig = RichRig(address, steps=100)
        drawn, best = rig.run(make_job(exploration=Exploration("policy")), make_job(1))
    assert (rig.spec.choices, rig.spec.first_choice) == (5, -2)
    assert not rig.request.without_recurrent
    assert drawn.actions.dtype == np.int64 and len(set(drawn.actions)) > 2 and not drawn.set_aside
    expected = log_likelihoods(rig.policy_of(drawn.policy_version), drawn)
    assert drawn.log_likelihoods == pytest.approx(expected, abs=1e-4)
    assert best.actions.tolist() == replayed(rig.policy_of(best.policy_version), best)
