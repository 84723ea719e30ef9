"""What a release has stored opens for good. Add a folder for each new version; change none."""

import contextlib
import shutil

import numpy as np
import pytest
import yaml

import lexci
from lexci.minion.link.spool import Spool
from lexci.storage.episodes import episode_files, read_uploads
from lexci.storage.join_file import read_join_file
from lexci.storage.records import EPISODES, NewerFormatError, read_records
from tests.processes import ROOT, read_csv

IDS = [f"242afd8ea83c6526-{number}" for number in range(5)]
FIRST_ACTION = [-0.5648485422134399, 0.996826171875, -0.7872912287712097, -0.5062317252159119]
FIRST_GOAL = [-0.04503645747900009, -0.6620023250579834, 0.7574194669723511, -0.08248446881771088]
OBSERVATION = {"achieved_goal": [0.1, 0.2, 0.3, 0.4], "desired_goal": [0, 0, 0, 0]}
ACTION = [0.0505391993, 0.0372865312, 0.0032467491, -0.0529024191]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/stored/v1", tmp_path / "v1")


@pytest.mark.parametrize("folder", ["run", "dataset"])
def test_episodes_open_whole(stored, folder):
    episodes = lexci.load_episodes(stored / folder, include_set_aside=True)
    assert [(episode.id, len(episode)) for episode in episodes] == [(id_, 5) for id_ in IDS]
    assert [episode.kind for episode in episodes] == ["training"] * 4 + ["validation"]
    assert [episode.set_aside for episode in episodes] == ["", "", "a loose sensor", "", ""]
    assert episodes[0].actions[0].tolist() == FIRST_ACTION
    assert episodes[0].observations["desired_goal"][0].tolist() == FIRST_GOAL


def test_a_policy_acts_as_it_did(stored):
    np.testing.assert_allclose(
        lexci.load_policy(stored / "run").act(OBSERVATION), ACTION, atol=1e-6
    )


def test_a_policy_with_every_kind_of_layer_opens(stored):
    policy = lexci.load_policy(stored / "camera.lexci")
    image = np.arange(84).reshape(7, 6, 2)
    observation = {"action_mask": [1, 0, 1], "image": image, "speed": [1.0, 2.0]}
    assert policy.act(observation) == -1
    priors, value = policy.priors_and_value(observation)
    np.testing.assert_allclose([*priors, value], [0.530028, 0.0, 0.469972, -0.568412], atol=1e-5)


def test_a_run_resumes_from_its_checkpoint(stored):
    run = stored / "run"
    rows = read_csv(run / "log.csv")
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 25})
    assert (summary["steps"], summary["updates"]) == (25, 40)
    kept = [{name: row[name] for name in rows[0]} for row in read_csv(run / "log.csv")[:-1]]
    assert kept == rows  # a run that began again would rewrite them


def test_an_offline_run_resumes_from_its_copy_of_the_recordings(stored):
    run = stored / "offline-run"
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.updates": 8})
    assert (summary["recorded_steps"], summary["updates"]) == (30, 8)
    rows = [(row["updates"], row["replay_size"]) for row in read_csv(run / "log.csv")]
    assert rows == [("5", "30"), ("8", "30")]


def test_a_recurrent_ensemble_resumes_with_its_members_and_its_adapted_noise(stored):
    run = stored / "ensemble-run"
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 15})
    assert (summary["steps"], summary["updates"]) == (15, 18)
    sigmas = [float(row["weight_sigma"]) for row in read_csv(run / "log.csv")]
    assert sigmas == pytest.approx([0.001 * 1.01**n for n in (1, 2, 3)])
    assert {int(n) for episode in lexci.load_episodes(run) for n in episode.members} == {0, 1}


def test_a_run_of_the_first_preset_resumes_with_its_settings_and_its_imagined_steps(stored):
    run, short = stored / "efficient-run", stored / "efficient-run.yaml"
    had = yaml.safe_load((run / "config.yaml").read_text())
    summary = lexci.train(short, run, resume=True, overrides={"stop.steps": 250})
    assert (summary["steps"], summary["updates"]) == (250, 30)
    has = yaml.safe_load((run / "config.yaml").read_text())
    for section in ("algorithm", "exploration", "replay", "training"):
        assert has[section].items() >= had[section].items()
    assert has["replay"]["imagined_share"] == 0.8
    assert not has["algorithm"]["novelty_bonus"]
    assert not any(has["exploration"][key] for key in ("min_sigma", "correlation"))
    error = float(read_csv(run / "log.csv")[-1]["model_error"])
    assert error == pytest.approx(0.00682198)  # the checkpoint's, whose rollouts serve on


def test_a_spool_gives_up_its_queue_and_its_journal(stored):
    spec, _ = next(read_uploads(episode_files(stored / "dataset")[0]))
    found = []
    with contextlib.closing(Spool(stored / "spool")) as spool:
        spool.tie("0123456789abcdef", spec)
        while first := spool.first():
            found.append(first[1].episode)
            spool.remove(first[0])
    assert [(e.id, len(e), e.truncated) for e in found] == [(IDS[0], 5, True), (IDS[1], 3, True)]
    assert found[0].actions[0].tolist() == FIRST_ACTION


def test_a_join_file_opens(stored):
    endpoint = read_join_file(stored / "join.json")
    assert (endpoint.addresses, endpoint.token) == (("192.0.2.1:50515",), "not-a-real-token")


def test_a_gate_resumes_with_its_policies_and_counts(stored):
    run = stored / "gated-run"
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 15})
    assert summary["gate_decisions"]["rolled_back"] >= 1
    first_new = next(e for e in lexci.load_episodes(run)[::-1] if e.kind == "training")
    best = lexci.load_policy(ROOT / "tests/fixtures/stored/v1/gated-run/policies/best.lexci")
    np.testing.assert_allclose(first_new.actions[0], best.act(first_new.observations[0]), atol=1e-6)


def test_ppo_resumes_with_its_networks(stored):
    run, observation = stored / "ppo-run", [0.6, 0.8, -1.0]
    before = lexci.load_policy(run).act(observation)
    (run / "policies/latest.lexci").unlink()
    lexci.train(run / "config.yaml", resume=True)
    np.testing.assert_allclose(lexci.load_policy(run).act(observation), before, rtol=1e-6)
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 15})
    assert (summary["steps"], summary["updates"]) == (15, 3)


@pytest.fixture
def tracking_run(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/stored/v2/run", tmp_path / "run")


def test_tracking_episodes_open_with_their_references(tracking_run):
    episodes = lexci.load_episodes(tracking_run)
    assert [len(episode) for episode in episodes] == [90] * 5
    references = [episode.aux["flow.reference"][0] for episode in episodes]
    assert references == pytest.approx([33.414604, 57.547607, 46.153194, 50.334503, 33.414604])
    assert episodes[1].rewards.sum() == pytest.approx(-467.369587)


def test_a_tracking_policy_acts_as_it_did(tracking_run):
    policy = lexci.load_policy(tracking_run)
    actions = [policy.act([40 + step / 10, 0], reference=[42]) for step in range(10)]
    assert actions[-1] == pytest.approx([56.439713], abs=1e-4)


def test_a_model_based_run_resumes_with_its_actor_and_its_baseline(tracking_run):
    def action():
        return lexci.load_policy(tracking_run / "policies/latest.lexci").act(
            [40, 0], reference=[42]
        )

    before = action()
    (tracking_run / "policies/latest.lexci").unlink()
    lexci.train(tracking_run / "config.yaml", resume=True)
    assert action() == pytest.approx(before)
    summary = lexci.train(tracking_run / "config.yaml", resume=True, overrides={"stop.steps": 360})
    assert (summary["steps"], summary["updates"]) == (360, 72)
    assert summary["baseline"]["return"] == -462.487303390503


def test_a_run_that_has_changed_opens_with_both_revisions_and_resumes(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v3/run", tmp_path / "run")
    specs = [spec for spec, _ in read_uploads(episode_files(run)[0])]
    limits = [(spec.loop.tracks[0].tolerance, spec.action.high[0]) for spec in specs]
    assert limits == [(1, 100), (2, 80)]
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 30})
    assert (summary["steps"], read_csv(run / "log.csv")[-1]["replay_size"]) == (30, "30")


def test_frames_that_are_stored_once_come_back_in_the_history_and_the_batch():
    """Each frame's pixels are its number, from 1. The fragment begins with the third."""
    [(_, upload)] = read_uploads(ROOT / "tests/fixtures/stored/v3/frames.episodes")
    history = upload.episode.context[:, [0, 256, 257, 513]]  # a pixel and the speed, twice
    assert history.tolist() == [[n, n / 2, n - 1, (n - 1) / 2] for n in (2, 3, 4, 5)]
    assert upload.batch.next_observations["image"][:, 0, 0].tolist() == [5, 6, 6]
    assert upload.batch.extras["next_context"][:, 0].tolist() == [4, 5, 5]


def test_several_policies_and_their_episodes_open():
    run = ROOT / "tests/fixtures/stored/v2/team"
    actions = lexci.load_policy(run).act({"left": [10, 20, 15], "right": [15, 12, 10]})
    assert [actions["left"][0], actions["right"][0]] == pytest.approx([52.713852, 49.44909])
    (_, upload), *_ = read_uploads(episode_files(run)[0])
    rewards = upload.episode.aux["right/reward"]
    assert rewards == pytest.approx([-3.5846307, -2.5568356, -1.7331745])
    assert upload.agents["right"].batch.rewards[0] == pytest.approx(rewards[0] + 0.98 * rewards[1])


def test_a_policy_with_a_dict_of_actions_acts_as_it_did():
    """Its logits are -speed, 0 and speed. Its pedal is 50 + 12.5 speed."""
    policy = lexci.load_policy(ROOT / "tests/fixtures/stored/v2/gearbox.lexci")
    for mask, speed, gear, pedal in (([1, 1, 1], 2, 3, 75), ([1, 1, 0], 1, 2, 62.5)):
        action = policy.act({"action_mask": mask, "speed": [speed]})
        assert (action["gear"], action["pedal"].tolist()) == (gear, [pedal])


def test_episodes_with_a_dict_of_actions_open_and_an_older_reader_refuses_them():
    [(spec, upload)] = read_uploads(path := ROOT / "tests/fixtures/stored/v2/gearbox.episodes")
    actions = spec.for_target(upload.episode.actions)
    assert (actions["gear"].tolist(), actions["pedal"].tolist()) == ([3, 2], [[75], [62.5]])
    assert actions["gear"].dtype == np.int64
    with pytest.raises(NewerFormatError):
        list(read_records(path, EPISODES._replace(newest=1)))
