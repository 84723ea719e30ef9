import contextlib
import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import lexci
from lexci.app.evaluation import Evaluation, Request
from lexci.app.exporting import export_policy
from lexci.app.model_signals import model_spec
from lexci.app.operating import last_status
from lexci.app.prefilling import recorded_uploads
from lexci.config.loader import Override
from lexci.core.errors import DataError, UsageError
from lexci.core.joint import JointSpec
from lexci.core.policy import resting_policy
from lexci.report.run import RunReader
from lexci.storage.episodes import stored_revisions
from lexci.storage.run_files import shared_files
from lexci.wire.policy_codec import policy_as_array
from lexci.wire.session_codec import decode_status, encode_status
from tests.processes import read_csv, read_summary
from tests.team.plants import STEPS
from tests.team.runs import PLANTS, POLICIES, TeamRun, config_of, sections, trained
from tests.team.test_episodes import WORKSHOP

A_RETURN, B_RETURN = 3 * 36, -100 * 36
PLAIN_WORKSHOP = {name: {"agents": [name]} for name in WORKSHOP}


def weights(path):
    return policy_as_array(lexci.load_policy(path).replace(version=0)).tobytes()


def drawn_rows(path, stated):
    """By policy, the observations of each minibatch that its update has got from replay memory."""
    drawn = {name: [] for name in POLICIES}

    def spy(rows, train, feed, *others):
        rows.extend(feed.columns["inputs"][feed.indices])
        return train(feed, *others)

    with contextlib.closing(TeamRun(path, stated)) as run:
        for name, each in run.learner.learners.items():
            each.learner._update.train = partial(spy, drawn[name], each.learner._update.train)
        run.train()
    return np.array(drawn["a"]), np.array(drawn["b"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    policies = POLICIES | {"b": {"agents": ["b"], "algorithm": {"name": "sac"}}}
    stated = sections(policies=policies, validation={"every_steps": 20, "episodes": 2})
    return trained(tmp_path_factory.mktemp("team") / "run", stated).path


@pytest.mark.parametrize("mode", ["lockstep", "independent"])
def test_only_in_lockstep_are_the_rows_of_an_update_of_the_same_moments(tmp_path, mode):
    """The memories wrap, and the shared policy's, with two rows a moment, forgets sooner."""
    a, b = drawn_rows(
        tmp_path,
        sections(
            replay={"mode": mode, "capacity": 70},
            training={"given_batch_epochs": 0},
            stop={"cycles": 4},
        ),
    )
    assert a.shape == b.shape == (96, 8, 4)
    is_same = (a[..., :2] == b[..., :2]).all(axis=2)  # the episode and the step
    assert is_same.all() if mode == "lockstep" else is_same.mean() < 0.1
    assert len(np.unique(b[..., :2].reshape(-1, 2), axis=0)) > 80
    assert 0.4 < a[..., 2].mean() < 0.6  # both agents of the shared policy


def test_in_lockstep_an_agent_that_has_left_learns_only_from_steps_that_it_took(tmp_path):
    """It has no row at all in an episode's second fragment."""
    a, b = drawn_rows(
        tmp_path,
        sections(
            kwargs={"leaves": {"b": [3, True]}},
            replay={"mode": "lockstep"},
            training={"given_batch_epochs": 0, "fragment_steps": 4},
        ),
    )
    acted = a[..., 1] < 3
    assert np.array_equal(a[acted][:, :2], b[acted][:, :2]) and 0.2 < acted.mean() < 0.6
    assert set(b[..., 1].flat) == {0, 1, 2}


@pytest.mark.parametrize("replay", [{"mode": "lockstep"}, {"prioritized": True}])
def test_a_killed_run_resumes_to_the_policies_of_an_unbroken_one(tmp_path, replay):
    stated = sections(
        kwargs={"leaves": {"b": [3, True]}},
        replay={"capacity": 25, **replay},
        stop={"cycles": 5},
        checkpoints={"every_seconds": 0},
    )
    trained(tmp_path / "whole", stated)
    killed = TeamRun(tmp_path / "killed", stated)
    killed.kill_when(lambda: killed.progress.cycles == 3 and killed.run.pending)
    trained(tmp_path / "killed", stated)
    for name in POLICIES:
        assert len({weights(tmp_path / n / "policies" / name) for n in ("whole", "killed")}) == 1


def test_ppo_and_an_off_policy_learner_each_train_in_their_own_way(tmp_path):
    trained(tmp_path, sections("Workshop", policies=WORKSHOP, stop={"cycles": 1}))
    (row,) = read_csv(tmp_path / "log.csv")
    # Three episodes: 9 steps of the gears in 10 epochs; 48 rows of the cart once, and 24 updates.
    counts = [row[f"{name}.{key}"] for name in WORKSHOP for key in ("updates", "replay_size")]
    assert counts == ["20", "0", "30", "48"]
    assert row["gears.entropy"] and row["cart.q_mean"]


def test_a_learners_message_names_its_policy(tmp_path, caplog):
    stated = sections(replay={"imagined_share": 0.5, "capacity": 50}, stop={"cycles": 1})
    with caplog.at_level("INFO", "lexci"):
        trained(tmp_path, stated)
    said = [line for line in caplog.messages if "imagined steps" in line]
    assert {line.rpartition(" (")[2] for line in said} == {"policy a)", "policy b)"}


def test_a_frozen_policy_acts_without_noise_while_another_goes_on_from_its_run(run, tmp_path):
    policies = POLICIES | {"b": {"agents": ["b"], "frozen": str(run / "policies/b/best.lexci")}}
    stated = sections(policies=policies, init_from=str(run), recordings={"prefill": str(run)})
    stated["exploration"] = {"kind": "held", "warmup": "held", "warmup_steps": 8}
    trained(tmp_path, stated)
    frozen, episodes = lexci.load_policy(run / "policies" / "b"), lexci.load_episodes(tmp_path)
    for episode in episodes:
        actions = [frozen.act(seen) for seen in episode.observations["b"][:-1]]
        np.testing.assert_allclose(episode.actions[:, 2:], actions, atol=1e-5)
    assert 0 < abs(episodes[0].actions[:, :2]).max() < 0.3  # small steps around their rest
    assert weights(tmp_path / "policies" / "b") == weights(run / "policies" / "b")
    assert weights(tmp_path / "policies" / "a") != weights(run / "policies" / "a")
    assert read_csv(tmp_path / "log.csv")[-1]["a.replay_size"] == str(2 * 2 * 48)


def at_rest(run, file):
    """Writes a policy for b that always asks for the middle of its range."""
    lexci.save_policy(resting_policy(lexci.load_policy(run / "policies" / "b").spec), file)
    return str(file)


def test_a_frozen_file_that_has_changed_begins_a_new_scoring_and_reaches_the_best(run, tmp_path):
    file = shutil.copy(run / "policies/b/best.lexci", tmp_path / "b.lexci")
    policies = {
        "a": {"agents": ["a0", "a1"], "init_from": str(run)},
        "b": {"agents": ["b"], "frozen": str(file)},
    }
    stated = sections(policies=policies, validation={"episodes": 1}, stop={"cycles": 1})
    trained(tmp_path / "run", stated)
    at_rest(run, file)
    trained(tmp_path / "run", stated | {"stop": {"cycles": 2}})
    rounds = read_csv(tmp_path / "run" / "validation.csv")
    assert rounds[0]["steps"] == "0"  # what a has started from is scored as it is
    assert [row["scoring"] for row in rounds] == ["1", "1", "2", "2"]
    assert lexci.load_policy(tmp_path / "run/policies/b").act(np.ones(4)).tolist() == [15, 15]


def test_recordings_give_each_policy_its_own_trip_penalty_and_count_its_own_rows(tmp_path):
    safety = {"observation_limits": {"a0[1]": [None, 3.5]}}
    trained(tmp_path, sections(safety=safety, stop={"cycles": 1}))
    spec, recordings = stored_revisions(tmp_path)[-1].spec, {"prefill": str(tmp_path)}
    uploads = list(recorded_uploads(config_of(recordings=recordings), spec, "prefill"))
    last = [uploads[0].agents[agent].batch.rewards[-1] for agent in ("a0", "b")]
    assert last == pytest.approx([4 - 4, -400 - (400 / 0.02 + 400)])

    small = {"agents": ["a0", "a1"], "replay": {"capacity": 2 * 4 * len(uploads) - 1}}
    config = config_of(recordings=recordings, policies=POLICIES | {"a": small})
    with pytest.raises(UsageError, match=r"capacity is too small.*\(policy a\)"):
        list(recorded_uploads(config, spec, "prefill"))


def test_recordings_that_lack_a_signal_of_the_rig_are_refused(tmp_path):
    trained(tmp_path, sections("Workshop", policies=PLAIN_WORKSHOP, stop={"cycles": 1}))
    spec = stored_revisions(tmp_path)[-1].spec
    cart = spec.agents["cart"]
    heat = replace(cart.observations[0], name="heat")
    wider = replace(cart, observations=(*cart.observations, heat))
    config = config_of("Workshop", policies=PLAIN_WORKSHOP, recordings={"prefill": str(tmp_path)})
    with pytest.raises(UsageError, match=r"does not fit the target.*cart/heat"):
        list(recorded_uploads(config, JointSpec.of(spec.agents | {"cart": wider}), "prefill"))


def test_a_resume_refuses_other_policies(run):
    policies = {name: {"agents": [name]} for name in ("a0", "a1", "b")}
    with pytest.raises(UsageError, match="the run to resume has a for a0, a1; b for b"):
        TeamRun(run, sections(policies=policies))
    with pytest.raises(UsageError, match=r"policies\.b\.algorithm\.name is ddpg, but the run"):
        TeamRun(run, sections())


def test_the_status_and_the_report_know_each_policy_by_name(run):
    status = decode_status(encode_status(last_status(run)))
    assert [(p.name, p.agents, p.algorithm, p.best_validation_return) for p in status.policies] == [
        ("a", ["a0", "a1"], "ddpg", A_RETURN),
        ("b", ["b"], "sac", B_RETURN),
    ]
    assert float(read_csv(run / "validation.csv")[-1]["b.return_mean"]) == B_RETURN
    described = RunReader(run, status).describe(())
    assert [len(each["map"]["actions"]) for each in described["maps"]] == [1, 2]
    assert not described["problems"] and "policies/b/best.lexci" in shared_files(run)


def test_the_reports_inputs_choose_the_axes_of_their_agents_map(run):
    maps = RunReader(run, last_status(run)).describe(["b[2]", "a0[2]", "b[0]"])["maps"]
    a, b = ([value["place"] for value in each["map"]["inputs"]] for each in maps)
    assert a[0] == 2 and b[:2] == [2, 0]  # an agent's own number never changes, so it is not ranked


@pytest.mark.parametrize("subject", ["", "policies/b/latest.lexci"])
def test_eval_scores_each_policy_beside_the_others(run, subject):
    with Evaluation(Request(run / subject, episodes=1)) as evaluation:
        evaluation.run(lambda _: False)
    result = json.loads(json.dumps(evaluation.result))
    assert {name: own["returns"] for name, own in result["policies"].items()} == {
        "a": [A_RETURN],
        "b": [B_RETURN],
    }


def test_eval_takes_a_policy_that_its_config_freezes_from_that_file(run, tmp_path):
    policies = POLICIES | {"b": {"agents": ["b"], "frozen": at_rest(run, tmp_path / "b.lexci")}}
    (config := tmp_path / "rig.yaml").write_text(json.dumps(sections(policies=policies)))
    episodes = []
    with Evaluation(Request(run, str(config), episodes=1)) as evaluation:
        evaluation.run(lambda _: False, lambda *told: episodes.append(told[-1]))
    assert set(episodes[0].actions[:, 2:].flat) == {15}
    moved = Override.parse("policies={a: {agents: [a0, b]}, b: {agents: [a1], frozen: b.lexci}}")
    with pytest.raises(UsageError, match="is frozen, but the run has a for a0, a1; b for b"):
        Evaluation(Request(run, str(config), [moved]))


def test_no_plant_model_is_fitted_to_several_agents(run):
    with pytest.raises(DataError, match="has several agents"):
        model_spec([run], None)


def test_an_export_is_of_one_policy_and_is_checked_on_its_own_agents_steps(run, tmp_path):
    done = export_policy(run / "policies" / "a", "blob", tmp_path / "a.blob")
    assert done.samples.recorded and set(done.samples.inputs[:, 2].tolist()) == {0, 1}
    with pytest.raises(UsageError, match=r"several policies; name one: \S+a or \S+b"):
        export_policy(run, "blob", tmp_path / "all.blob")


def test_on_hardware_in_real_time_one_agents_trip_makes_the_whole_rig_safe(lab):
    diary = lab.folder / "diary"
    config = lab.config(
        target={
            "factory": f"{PLANTS}:Clockwork",
            "kwargs": {"diary": str(diary)},
            "max_episode_steps": STEPS,
            "device": str(diary),
        },
        policies=POLICIES,
        algorithm={"hidden": [4]},
        realtime={"period": 0.005, "max_overruns": 100},
        safety={"observation_limits": {"b[1]": [None, 4.5]}},
        exploration={"warmup_steps": 0},
        training={"steps_per_cycle": 10},
        validation=None,
        stop={"cycles": 1},
    )
    overrides = {"link.listen": "127.0.0.1:0"}
    lexci.train(config, lab.folder / "run", overrides=overrides, arm=True)
    assert diary.read_text().split()[-13:] == [*["step"] * 5, "safe"] * 2 + ["safe"]
    assert [each.cause for each in lexci.load_episodes(lab.folder / "run")] == ["trip"] * 2
    assert [each["updates"] for each in read_summary(lab.folder / "run")["policies"]] == [11, 11]
