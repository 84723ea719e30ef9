"""The master with minions that take many jobs at once."""

from dataclasses import replace

import pytest

from lexci.core.errors import DataError
from lexci.core.job import Hello
from tests.master.rig import SPEC


def test_cycles_are_the_same_with_copies_as_without(start):
    found = []
    for name, copies in (("alone", 1), ("together", 8)):
        rig = start(name, training={"steps_per_cycle": 120}, stop={"steps": 555})
        minion = rig.add("a", length=lambda job: 10 + job.seed % 3, copies=copies)
        rig.train()
        found.append(([job.key for job in minion.jobs], rig.column("steps"), rig.learner.rewards))
    assert found[0] == found[1] and found[1][1][-1] == 555
    assert max(minion.waves) == 8 and min(minion.waves) < 8


def test_the_waves_of_a_stream_keep_to_its_warm_up_and_its_budget(start):
    training = {"schedule": "stream", "updates_per_step": 0.1}
    rig = start(training=training, exploration={"warmup_steps": 50}, stop={"steps": 305})
    minion = rig.add("a", length=10, copies=16)
    rig.train()
    assert rig.progress.steps == sum(len(upload.episode) for upload in minion.uploads) == 305
    assert max(minion.waves) == 16
    warm = sum(min(job.exploration.random_steps, 10) for job in minion.jobs)
    assert warm == 50


def test_the_jobs_of_a_lost_wave_go_to_others(start):
    rig = start(training={"steps_per_cycle": 100}, stop={"steps": 200})
    first = rig.add("a", copies=4)

    def script():
        if first.waves[-1:] == [4] and first in rig.minions:
            first.finish()
            first.die()
            rig.add("b")

    rig.train(script)
    done = [upload.job.key for minion in (first, *rig.minions) for upload in minion.uploads]
    assert len(done) == len(set(done)) == 20 and len(first.jobs) - len(first.uploads) == 3


def test_a_minion_is_told_why_its_copies_do_not_fit(start, caplog):
    hello = Hello("a", "a", SPEC, max_episode_steps=10, copies=8, features=("vector_fragments",))
    intake = start().intake
    intake.admit(replace(hello, copies=2))
    assert not caplog.text
    intake.admit(hello)
    assert "has work for 2 of 8 copies; training.steps_per_cycle: 80 would" in caplog.text
    with pytest.raises(DataError, match="only a stepped simulator can have copies"):
        intake.admit(replace(hello, hardware=True))
    start("other", training={"fragment_steps": 5}).intake.admit(hello)
    assert "with fragments of 5 steps, a cycle has work for 4 of 8 copies" in caplog.text
