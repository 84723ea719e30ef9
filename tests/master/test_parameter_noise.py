"""How a run adapts parameter noise, with scripted minions."""

from dataclasses import replace

import pytest

from lexci.core.errors import UsageError
from lexci.core.job import ExportRequest, Hello
from lexci.master.serving.admission import objection
from tests.master.rig import SPEC, Rig, make_config

NOISE = {"kind": "parameter", "sigma": 0.2, "weight_sigma": 0.5, "warmup_steps": 0}


def measured(upload, _):
    """Too near in the first three cycles, too far in the fourth, and then not measured."""
    return replace(upload, noise_distance=[0.1, 0.1, 0.1, 0.3, None][upload.job.key.cycle])


def test_each_episode_moves_sigma_by_a_hundredth_and_a_killed_run_goes_on_from_there(tmp_path):
    sections = {"exploration": NOISE, "checkpoints": {"every_seconds": 0}}
    killed = Rig(tmp_path, **sections)
    first = killed.add(edit=measured)
    killed.kill_when(lambda: len(first.uploads) == 5)
    resumed = Rig(tmp_path, **sections)
    second = resumed.add("b", edit=measured)
    resumed.train()
    handed_out = {job.key: job.exploration.weight_sigma for job in first.jobs + second.jobs}
    assert list(handed_out.values()) == pytest.approx(
        [0.5 * 1.01**n for n in (0, 0, 2, 2, 4, 4, 6, 6, 4, 4)]
    )
    assert resumed.column("weight_sigma") == pytest.approx([0.5 * 1.01**n for n in (2, 4, 6, 4, 4)])
    assert resumed.column("noise_distance") == [0.1, 0.1, 0.1, 0.3, None]
    resumed.agent.jobs.observe_afresh([])  # as after an episode is set aside
    assert resumed.agent.jobs.weight_sigma == pytest.approx(0.5 * 1.01**4)
    resumed.close()
    restated = Rig(tmp_path, exploration={**NOISE, "weight_sigma": 0.05})
    assert restated.agent.jobs.weight_sigma == 0.05
    restated.close()


def test_cycles_of_many_episodes_do_not_carry_sigma_past_its_aim(tmp_path):
    def proportional(upload, _):
        return replace(upload, noise_distance=0.3 * upload.job.exploration.weight_sigma)

    rig = Rig(tmp_path, exploration=NOISE, training={"steps_per_cycle": 60}, stop={"cycles": 3})
    rig.add(length=1, edit=proportional)
    rig.train()
    assert rig.column("weight_sigma") == pytest.approx([0.2 / 0.3] * 3, rel=0.01)
    rig.close()


def test_hardware_needs_the_distance_stated_and_a_device_with_an_export_is_refused():
    bench = Hello("a", "a", SPEC, hardware=True)
    unstated = make_config(exploration={"kind": "parameter", "warmup_steps": 0})
    assert objection(unstated, bench).endswith("must state exploration.sigma")
    assert objection(make_config(exploration=NOISE), bench) is None
    device = replace(bench, export=ExportRequest("blob"))
    assert "exploration.kind is parameter" in objection(make_config(exploration=NOISE), device)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"exploration": {"weight_sigma": 0.5}}, "weight_sigma has no effect"),
        ({"exploration": {**NOISE, "sigma": 0}}, "exploration.sigma is 0"),
        ({"exploration": NOISE, "algorithm": {"name": "ppo"}}, "kind must be policy for PPO"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(sections, message):
    with pytest.raises(UsageError, match=message):
        make_config(**sections)
