"""A schedule, the minion's real control loop and the real learner, with no socket."""

import contextlib
import math
import threading
from dataclasses import replace

import gymnasium
import numpy as np

from lexci import DDPG
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import Pipeline
from lexci.master.scheduling.board import Seat
from lexci.master.scheduling.jobs import JobMaker
from lexci.minion.control import messages
from lexci.minion.control.loop import run_control
from lexci.minion.control.port import Port
from lexci.storage.episodes import load_episodes
from lexci.targets.examples.plants import PointGoal
from lexci.task.goals import GoalTask
from tests.master.rig import episode, make_config


class Dial(gymnasium.Env):
    """Never ends by itself. It pays for matching what it shows."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = -abs(action[0] - self._shown[0])
        return self._show(), float(reward), False, False, {}

    def _show(self):
        self._shown = self.np_random.uniform(-0.8, 0.8, 1).astype(np.float32)
        return self._shown


DIAL = {"factory": f"{__file__}:Dial", "simulator": True}
DIAL_SPEC = Spec.from_spaces(Dial.observation_space, Dial.action_space)


@contextlib.contextmanager
def control_loop(rig, judge=None):
    pipeline, uploads, faults = Pipeline(rig.spec, judge), [], []

    def hear(event):
        if isinstance(event, messages.WantsJob):
            rig.board.ready(seat)
        elif isinstance(event, messages.Fault):
            faults.append(event.message)
        elif isinstance(event, messages.Recorded):
            made, job = replace(event.upload.episode, minion="a"), event.upload.job
            batch = pipeline(made, job) if made.kind == "training" else None
            uploads.append(replace(event.upload, episode=made, batch=batch))
            rig.store(uploads[-1])

    port = Port(hear)
    seat = Seat(Hello("a", "a", rig.spec), port.deliver)
    rig.board.join(seat)
    rig.turns_left = math.inf
    thread = threading.Thread(target=run_control, args=(rig.config, False, port))
    thread.start()
    try:
        assert rig.train(lambda: "; ".join(faults)) == "steps"
        yield uploads
    finally:
        port.deliver(messages.Halt(close=True))
        thread.join()


def test_the_three_together_learn_a_simple_task(start, schedule):
    rig = start(
        spec=DIAL_SPEC,
        learner=DDPG(DIAL_SPEC, gamma=0.1, hidden=[32]),
        target={**DIAL, "max_episode_steps": 25},
        algorithm={"gamma": 0.1},
        exploration={"warmup_steps": 200},
        training={"schedule": schedule, "steps_per_cycle": 100},
        validation={"every_steps": 1000, "episodes": 4},
        stop={"steps": 600},
    )
    with control_loop(rig):
        assert rig.progress.best_validation_return > -4  # doing nothing scores -10


def test_an_endless_plant_trains_in_fragments_with_a_single_reset(start, schedule):
    rig = start(
        spec=DIAL_SPEC,
        learner=DDPG(DIAL_SPEC, hidden=[8]),
        target=DIAL,
        training={"schedule": schedule, "fragment_steps": 15, "steps_per_cycle": 30},
        stop={"steps": 400 if schedule == "stream" else 100},
    )
    with control_loop(rig) as uploads:
        (whole,) = load_episodes(rig.path)
        assert len(whole) == rig.learner.get_replay_memory_size() == rig.config.stop.steps
        assert rig.progress.episodes == 1
        assert len({upload.episode.policy_version for upload in uploads}) > 1


def test_random_goals_come_from_earlier_episodes(start):
    plant = PointGoal()
    spec = Spec.from_spaces(plant.observation_space, plant.action_space)
    rig = start(
        spec=spec,
        learner=DDPG(spec, hidden=[8]),
        target={"gymnasium": "lexci/PointGoal-v0", "max_episode_steps": 20},
        postprocess={"her": {"strategy": "random", "copies": 2}},
        stop={"steps": 60},
    )
    with control_loop(rig, GoalTask(plant.compute_reward)) as (*earlier, last):
        achieved = [u.episode.observations["achieved_goal"][1:] for u in earlier]
        goals = last.batch.observations["desired_goal"][last.batch.relabelled]
        assert {*map(tuple, goals)} <= {*map(tuple, np.concatenate(achieved))}
        assert (len(goals), rig.learner.get_replay_memory_size()) == (40, 180)


def test_the_goal_pool_is_a_bounded_even_sample_that_survives_a_resume():
    config = make_config(postprocess={"her": {"strategy": "random"}})
    unbroken, resumed = JobMaker(config), JobMaker(config)
    for first in range(0, 10_000, 100):
        goals = np.arange(first - 1.0, first + 100)[:, None]
        state, resumed = resumed.state(), JobMaker(config)
        resumed.restore(state)
        for jobs in (unbroken, resumed):
            jobs.observe(episode(100, observations={"achieved_goal": goals}))
    pool = unbroken.state().arrays["goals"]
    np.testing.assert_equal(resumed.state().arrays["goals"], pool)
    assert len(np.unique(pool)) == len(pool) == 1024
    assert all(200 < count < 312 for count in np.histogram(pool, 4, (0, 10_000))[0])
