"""Larger storage units in a run, with scripted minions."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from lexci.app.learners import make_learner
from lexci.core.episode import Intervention
from lexci.core.errors import UsageError
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.master.scheduling.jobs import JobMaker
from lexci.master.serving.admission import objection
from lexci.wire import codec
from tests.fixtures.samples import assert_same, make_job
from tests.master.rig import SPEC, Rig, make_config

GRU = {"name": "td3", "gru_size": 3, "hidden": [4], "batch_size": 4}
GOAL_SPEC = Spec.from_spaces(
    Dict({name: Box(-1, 1) for name in ("observation", "achieved_goal", "desired_goal")}),
    Box(-1, 1),
)


def start(path, **sections):
    return Rig(path, make_learner(make_config(**sections), SPEC, resume=True), **sections)


def as_fragment(upload, _):
    """The two jobs of each cycle continue one endless episode each."""
    key = upload.job.key
    part = replace(
        upload.episode, id=f"plant{key.slot}", first_step=10 * key.cycle, truncated=False
    )
    return replace(upload, episode=part)


def test_a_recurrent_run_on_interleaved_fragments_resumes_exactly_after_its_memory_wraps(tmp_path):
    sections = {
        "algorithm": GRU,
        "replay": {"capacity": 45, "prioritized": True, "sequence": {"length": 4, "overlap": 1}},
        "training": {"fragment_steps": 10, "updates_per_step": 0.2},
        "checkpoints": {"every_seconds": 0},
    }
    unbroken, killed = start(tmp_path / "a", **sections), start(tmp_path / "b", **sections)
    unbroken.add(edit=as_fragment)
    unbroken.train()
    killed.add(edit=as_fragment)
    killed.kill_when(lambda: killed.progress.steps >= 80)
    resumed = start(tmp_path / "b", **sections)
    assert resumed.learner.get_replay_memory_size() == 45
    resumed.add(edit=as_fragment)
    resumed.train()
    assert_same(resumed.learner.state(), unbroken.learner.state())
    unbroken.close(), resumed.close()


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": GRU, "postprocess": {"n_step": 3}},
        {
            "algorithm": {"hidden": [4], "batch_size": 4},
            "replay": {"unit": "episodes", "neighbors": {}},
        },
    ],
    ids=["recurrent", "episodes"],
)
def test_a_run_with_takeovers_and_augmentation_resumes_exactly(tmp_path, changes):
    def helped(upload, _):
        flags = np.where(np.arange(10) // 3 == 1, Intervention.TAKEN_OVER, 0).astype(np.uint8)
        return replace(upload, episode=replace(upload.episode, interventions=flags))

    replay = {"capacity": 45, "prioritized": True, "demonstration_share": 0.3, "mixup": {}}
    sections = changes | {
        "replay": replay | changes.get("replay", {}),
        "training": {"updates_per_step": 0.2},
        "checkpoints": {"every_seconds": 0},
    }
    unbroken, killed = start(tmp_path / "a", **sections), start(tmp_path / "b", **sections)
    unbroken.add(edit=helped)
    unbroken.train()
    killed.add(edit=helped)
    killed.kill_when(lambda: killed.progress.steps >= 80)
    resumed = start(tmp_path / "b", **sections)
    resumed.add(edit=helped)
    resumed.train()
    assert len(resumed.learner.memory.demonstrations) == 30
    assert_same(resumed.learner.state(), unbroken.learner.state())
    unbroken.close(), resumed.close()


@pytest.mark.parametrize(
    ("sections", "one_goal"),
    [({}, False), ({"replay": {"unit": "sequences"}}, True), ({"algorithm": GRU}, True)],
)
def test_a_job_asks_for_one_goal_a_copy_where_steps_are_read_in_order(sections, one_goal):
    jobs = JobMaker(make_config(postprocess={"her": {}}, **sections))
    sent = codec.encode_job(make_job(relabelling=jobs.relabelling()))
    assert codec.decode_job(sent).relabelling.one_goal == one_goal


def test_an_incomplete_episode_is_logged_and_named_but_not_trained_on(tmp_path, caplog):
    def cut_the_second(upload, policy):
        return as_fragment(upload, policy) if upload.job.key.slot else None

    rig = start(tmp_path, replay={"unit": "episodes"}, stop={"steps": 40})
    rig.add(edit=cut_the_second)
    rig.train()
    assert (len(rig.episodes.offsets()), rig.learner.get_replay_memory_size()) == (4, 20)
    assert caplog.text.count("is incomplete") == 1
    assert "never end" in objection(rig.config, Hello("a", "a", SPEC))
    assert objection(rig.config, Hello("a", "a", SPEC, max_episode_steps=10)) is None
    rig.close()


@pytest.mark.parametrize(
    ("unit", "sections", "rows"),
    [
        ("episodes", {}, 200),
        ("episodes", {"target": {"gymnasium": "Pendulum-v1", "max_episode_steps": 80}}, 80),
        ("fragments", {"training": {"fragment_steps": 70}}, 70),
        ("fragments", {"postprocess": {"her": {"copies": 2}}}, 600),
    ],
)
def test_a_memory_that_cannot_hold_one_item_is_refused_before_a_step_is_spent(unit, sections, rows):
    def problem(capacity):
        config = make_config(replay={"unit": unit, "capacity": capacity}, **sections)
        return objection(config, Hello("a", "a", GOAL_SPEC, max_episode_steps=200))

    assert f"may have {rows} transitions; raise replay.capacity" in problem(rows - 1)
    assert problem(rows) is None


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"algorithm": GRU, "replay": {"unit": "timesteps"}}, "replay.unit is timesteps"),
        ({"algorithm": GRU, "gate": {}}, "gate must be null with a GRU"),
        (
            {"algorithm": GRU, "replay": {"neighbors": {}}},
            "replay.neighbors must be null with a GRU",
        ),
        ({"replay": {"unit": "episodes"}, "training": {"fragment_steps": 5}}, "fragment_steps"),
        ({"replay": {"unit": "episodes"}, "training": {"updates_per_step": 0}}, "unit has no eff"),
        ({"replay": {"sequence": {"length": 3}}}, "sequence.length has no effect"),
        ({"replay": {"unit": "sequences", "sequence": {"burn_in": 3}}}, "burn_in has no effect"),
        ({"algorithm": GRU, "replay": {"sequence": {"overlap": 8}}}, "overlap must be less"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(sections, message):
    with pytest.raises(UsageError, match=message):
        make_config(**sections)
