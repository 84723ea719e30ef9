"""Logs that were made without lexci, or without the task, get its context and its rewards."""

import numpy as np
import pytest

import lexci
from lexci.app.exporting import export_episodes
from lexci.app.importing import import_episodes
from lexci.app.prefilling import recorded_uploads
from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.loop_state import input_places
from lexci.offline.adapting import adapted_episodes, recorded_spec
from lexci.report.policy_map import PolicyMap
from lexci.report.signals import describe_episode
from lexci.storage.episodes import episode_file
from tests.minion.fakes import make_job
from tests.task.test_running import SHOWN, STEPS, made, rig_of

MAP = """
observations: [flow, setpoint, oil, wanted]
actions: {valve: [0, 100]}
reward_from_task: true
"""


def logged(folder, episode, more=""):
    """As a bench's logger would have it: no reward, and nothing of the policy's state."""
    wanted, valve = (
        np.append(each, 0) for each in (episode.aux["flow.reference"], episode.actions)
    )
    rows = np.column_stack([episode.observations, wanted, valve])
    np.savetxt(folder / "log.csv", rows, delimiter=",", header="flow,setpoint,oil,wanted,valve")
    (folder / "map.yaml").write_text(MAP + more)
    import_episodes([folder / "log.csv"], folder / "dataset", folder / "map.yaml")
    return folder / "dataset"


def prefilled(rig, dataset):
    config = load_config(rig.config.model_dump() | {"recordings": {"prefill": str(dataset)}})
    (upload,) = recorded_uploads(config, rig.spec, "prefill")
    return upload.episode


@pytest.mark.parametrize(
    ("task", "more"), [(SHOWN, ""), (made(30), ""), (STEPS, "references: {flow: wanted}")]
)
def test_a_plain_log_becomes_what_a_minion_would_have_recorded(tmp_path, task, more):
    rig = rig_of(task)
    (live,) = rig.run(make_job())
    episode = prefilled(rig, logged(tmp_path, live, more))
    np.testing.assert_allclose(episode.rewards, live.rewards, rtol=1e-6)
    np.testing.assert_allclose(episode.context[:-1], live.context[:-1], rtol=1e-6)


def test_a_log_without_the_reference_is_refused(tmp_path):
    rig = rig_of(STEPS)
    dataset = logged(tmp_path, rig.run(make_job())[0])
    with pytest.raises(UsageError, match=r"references: \{flow: COLUMN\}"):
        prefilled(rig, dataset)


def test_the_references_of_an_earlier_run_serve_another_tolerance(tmp_path):
    rig = rig_of(STEPS)
    (live,) = rig.run(make_job())
    (file := tmp_path / "run.episodes").write_bytes(episode_file(rig.spec, rig.uploads))
    strict = rig_of({"track": {"flow": {"reference": 0, "tolerance": 1}}, "smoothness": 0})
    errors = live.observations[1:, 0] - live.aux["flow.reference"]
    np.testing.assert_allclose(prefilled(strict, file).rewards, -np.abs(errors), rtol=1e-6)
    (plain,) = adapted_episodes(file, rig_of({}).spec)
    assert plain.context is None


def test_a_csv_export_keeps_the_task(tmp_path):
    rig = rig_of(STEPS | {"keep": {"oil": [None, 105]}})
    (live,) = rig.run(make_job())
    (file := tmp_path / "run.episodes").write_bytes(episode_file(rig.spec, rig.uploads))
    export_episodes(file, "csv", tmp_path / "run.csv")
    import_episodes([tmp_path / "run.csv"], tmp_path / "back")
    assert recorded_spec(tmp_path / "back").loop == rig.spec.loop
    (back,) = lexci.load_episodes(tmp_path / "back")
    np.testing.assert_array_equal(back.aux["flow.reference"], live.aux["flow.reference"])


def test_the_report_draws_the_reference_and_maps_the_policy_at_rest():
    rig = rig_of(SHOWN)
    (episode,) = rig.run(make_job())
    flow = describe_episode(episode, rig.spec, np.zeros((2, 3)))["plots"][0]
    assert flow["reference"]["y"].tolist() == list(range(0, 110, 10))
    seen, policy = [], rig.policy.replace()
    policy.modes_of = lambda _, inputs: seen.append(inputs) or np.zeros((len(inputs), 1))
    PolicyMap(policy, episode, (np.zeros(3), np.full(3, 100))).describe()
    inputs, places = np.vstack(seen), input_places(rig.spec)
    np.testing.assert_array_equal(inputs[:, places.observations[-1]], inputs[:, :3])
    np.testing.assert_allclose(inputs[:, places.errors[-1, 0]], (inputs[:, 1] - inputs[:, 0]) / 2)
