"""An ensemble in a run, with scripted minions."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import lexci
from lexci.app.learners import make_learner
from lexci.core.errors import UsageError
from tests.fixtures.samples import assert_same
from tests.master.rig import SPEC, Rig, make_config

SECTIONS = {
    "algorithm": {"hidden": [4], "batch_size": 4},
    "ensemble": {"members": 3, "trial_episodes": 2},
    "replay": {"capacity": 45, "prioritized": True},
    "validation": {"every_steps": 40, "episodes": 5},
    "checkpoints": {"every_seconds": 0},
}


def start(path, **changes):
    sections = SECTIONS | changes
    return Rig(path, make_learner(make_config(**sections), SPEC, resume=False), **sections)


def scoring(*returns, trips=None):
    def edit(upload, _):
        if upload.job.key.kind == "training":
            return None
        member, steps = upload.job.member, len(upload.episode)
        made = replace(upload.episode, rewards=np.full(steps, returns[member] / steps))
        if member == trips:
            made = replace(made, terminated=True, truncated=False, cause="trip")
        return replace(upload, episode=made)

    return edit


@pytest.mark.parametrize("schedule", ["cycles", "stream"])
def test_members_take_turns_and_the_best_of_a_short_trial_is_scored_and_deployed(
    tmp_path, schedule
):
    rig = start(tmp_path, training={"schedule": schedule}, stop={"steps": 200})
    acted = []

    def edit(upload, policy):
        acted.append((policy.version - 1) % 3 == upload.job.member)
        return scoring(-3, -2, -1, trips=2)(upload, policy)

    minion = rig.add(edit=edit)
    rig.train()
    rounds = rig.progress.validation_rounds
    assert rounds > 1
    assert all(acted)
    validated = Counter(job.member for job in minion.jobs if job.key.kind == "validation")
    assert validated == {0: 2 * rounds, 1: 5 * rounds, 2: 2 * rounds}
    for column, value in (("member", 1), ("return_mean", -2), ("episodes", 5)):
        assert rig.column(column, "validation.csv") == [value] * rounds
    best, latest = (lexci.load_policy(tmp_path / f"policies/{n}.lexci") for n in ("best", "latest"))
    assert (best.version - 1) % 3 == 1
    assert_same(latest.trunk, rig.learner.learner.members[1].policy().trunk)
    logged = [episode.members.tolist() for episode in lexci.load_episodes(tmp_path)]
    assert logged == [[upload.job.member] * 10 for upload in minion.uploads]
    assert {job.member for job in minion.jobs if job.key.kind == "training"} == {0, 1, 2}
    rig.close()


def test_a_run_killed_in_a_trial_ends_as_an_unbroken_one_and_another_can_start_from_it(tmp_path):
    unbroken, killed = start(tmp_path / "a"), start(tmp_path / "b")
    for rig in (unbroken, killed):
        rig.add(edit=scoring(1, 2, 3))
    unbroken.train()
    killed.kill_when(lambda: killed.progress.steps == 80 and killed.run.validator.round)
    with pytest.raises(UsageError, match=r"ensemble\.members"):
        start(tmp_path / "b", ensemble=None)
    resumed = start(tmp_path / "b")
    assert resumed.agent.trainer.deployed == 2
    resumed.add(edit=scoring(1, 2, 3))
    resumed.train()
    assert_same(resumed.learner.state(), unbroken.learner.state())
    config = make_config(**SECTIONS, init_from=str(tmp_path / "b"))
    taken = make_learner(config, SPEC, resume=False).state().arrays
    winners = resumed.learner.state().arrays["member2.critic0.1.weight"]
    assert all(np.array_equal(taken[f"member{n}.critic0.1.weight"], winners) for n in range(3))
    unbroken.close(), resumed.close()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"validation": None}, "ensemble needs validation"),
        ({"validation": {"episodes": 1}}, "trial_episodes must be at most"),
        ({"algorithm": {"name": "ppo"}}, "ensemble must be null for PPO"),
        (
            {"algorithm": {"gru_size": 2, "batch_size": 4}, "training": {"fragment_steps": 5}},
            "steps must",
        ),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(sections, message):
    with pytest.raises(UsageError, match=message):
        make_config(**SECTIONS | sections)


def test_scoring_the_best_again_is_no_trial_and_leaves_the_winner_deployed(tmp_path):
    rig = start(tmp_path)
    rig.add(edit=scoring(1, 2, 3))
    rig.train()
    rig.close()
    rig = start(tmp_path, validation={**SECTIONS["validation"], "seed": 7})
    minion = rig.add()
    rig.train()
    assert [job.member for job in minion.jobs] == [None] * SECTIONS["validation"]["episodes"]
    assert rig.agent.trainer.deployed == 2
    rig.close()
