"""A master with no socket, and minions that act on its own thread, so that timing is scripted."""

import contextlib
import resource
import secrets
from collections import deque
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from lexci.app.training import SCHEDULES
from lexci.config.loader import load_config
from lexci.core.episode import Episode
from lexci.core.job import Assignment, Hello, Upload, Wave, assignments_in
from lexci.core.layers import Dense
from lexci.core.learner import Advice, State
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Spec
from lexci.master.agent import Agent
from lexci.master.persistence.checkpointer import Checkpointer, pick_up
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.run import Run
from lexci.master.scheduling.board import Board, Seat
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster
from lexci.wire import codec
from tests.processes import read_csv

SPEC = Spec.from_spaces(Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (1,), np.float32))

_TURNS = 1000  # a schedule that needs more is stuck


class Killed(BaseException):
    """Ends a master with no chance to save anything."""


def make_config(**sections):
    defaults = {
        "target": {"gymnasium": "Pendulum-v1"},
        "exploration": {"warmup_steps": 0},
        "validation": None,
        "stop": {"steps": 100},
        "checkpoints": {"every_seconds": 1e6},
    }
    training = sections.pop("training", {})
    if training.get("schedule") != "offline":
        training = {"steps_per_cycle": 20, **training}
    return load_config({**defaults, "training": training, **sections})


@contextlib.contextmanager
def disk_full_at(size):
    """No file can grow beyond this. A write that crosses it is cut short, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class FakeLearner:
    """Its one weight counts its updates. Its memory lists (episode id, step)."""

    updates_at_a_time = 50

    def __init__(self):
        self.updates = self.weight = 0
        self.memory, self.given, self.rewards = [], [], []
        self.diverges = lambda: False

    def train_on_given_batch(self, batch, add_to_memory=True, epochs=1):
        self.given.append(len(batch))
        self.add_to_replay_memory(batch)
        return self.train_on_replay_memory(epochs)

    def train_on_replay_memory(self, updates=1):
        self.updates += updates
        self.weight += np.nan if self.diverges() else updates
        names = ("critic_loss", "actor_loss", "q_mean", "td_error")
        return {"updates": updates, **dict.fromkeys(names, float(self.updates))}

    def add_to_replay_memory(self, batch):
        self.memory += zip(batch.episode_ids.tolist(), batch.steps.tolist(), strict=True)
        self.rewards += batch.rewards.tolist()

    def get_replay_memory_size(self):
        return len(self.memory)

    def policy(self, version=0):
        head = Dense(np.zeros((1, 2), np.float32), np.float32([self.weight]), "linear")
        scaling = {"input_mean": np.zeros(2), "input_scale": np.ones(2), "input_clip": 10.0}
        return Policy(spec=SPEC, version=version, trunk=(), heads={MEAN: head}, **scaling)

    def advice(self):
        return Advice()

    def divergence(self):
        return "its weight is NaN" if np.isnan(self.weight) else None

    def state(self):
        return State({}, {"updates": self.updates, "weight": self.weight})

    def restore(self, state, networks_only=False):
        self.weight = state.values["weight"]
        self.updates = self.updates if networks_only else state.values["updates"]

    def memory_state(self):
        return State({}, {})

    def refill_memory(self, batches, rows, state):
        self.memory, self.rewards = [], []
        for batch in batches:
            self.add_to_replay_memory(batch)


def weight(policy):
    """The good updates that a FakeLearner had made when it published this."""
    return int(policy.heads[MEAN].bias[0])


def episode(steps, seed=0, **fields):
    rng = np.random.default_rng(seed)
    defaults = {
        "observations": rng.normal(size=(steps + 1, 2)),
        "actions": rng.uniform(-1, 1, (steps, 1)).astype(np.float32),
        "rewards": -rng.random(steps),
        "truncated": True,
        "id": secrets.token_hex(8),
        "minion": "a",
    }
    return Episode(**{**defaults, **fields})


class Minion:
    """Takes `turns` turns for a job. Its episodes follow from the job's seed and policy alone."""

    def __init__(self, rig, name, length=10, turns=1, hardware=False, edit=None, copies=1):
        self.name, self.hardware, self.turns = name, hardware, turns
        self.assignments, self.uploads, self.waves = [], [], []
        self._rig, self._length, self._edit = rig, length, edit
        self._waiting, self._spent = deque(), 0
        hello = Hello(name, name, rig.spec, hardware, copies=copies)
        if copies > 1 and not callable(length):
            hello = replace(hello, max_episode_steps=length)
        self.seat = Seat(hello, self._hear)
        rig.board.join(self.seat)
        rig.roster.joined(self.seat.hello)
        rig.board.ready(self.seat)

    @property
    def jobs(self):
        return [assignment.job for assignment in self.assignments]

    def turn(self):
        self._spent += bool(self._waiting)
        if self._waiting and self._spent >= self.turns:
            for _ in range(self.waves[-1] if self.waves else 1):
                self.finish()
            self._rig.board.ready(self.seat)

    def finish(self, **changes):
        """Upload the job that it has."""
        assignment, self._spent = self._waiting.popleft(), 0
        job = assignment.job
        steps = self._length(job) if callable(self._length) else self._length
        signed = {"minion": self.name, "kind": job.key.kind, "policy_version": job.policy_version}
        made = episode(min(steps, job.max_steps or steps), job.seed, **signed)
        memory = assignment.policy.new_memory()
        actions = [np.tanh(assignment.policy.mean(row, memory)) for row in made.observations[:-1]]
        made = replace(made, actions=np.array(actions), **changes)
        upload = Upload(made, job, not made.interrupted, self.hardware)
        upload = (self._edit and self._edit(upload, assignment.policy)) or upload
        self.uploads.append(upload)
        self._rig.store(upload)
        if upload.episode.interrupted:
            self._rig.board.release(self.seat, job.key)

    def die(self):
        self._rig.minions.remove(self)
        self._rig.board.leave(self.seat)

    def _hear(self, message):
        if isinstance(message, Wave):
            self.waves.append(len(message.assignments))
        if isinstance(message, Assignment | Wave):
            self.assignments += assignments_in(message)
            self._waiting += assignments_in(message)


class Rig:
    def __init__(
        self, path, learner=None, spec=SPEC, prepare=lambda: None, observers=(), **sections
    ):
        """It resumes where the folder holds a run."""
        self.path, self.spec, self.config = path, spec, make_config(**sections)
        self.learner = learner or FakeLearner()
        self.minions = []
        self.board = Board()
        self.roster = Roster(self.board)
        self.folder = RunFolder(path, self.config, resume=(path / "run.json").exists())
        try:
            self._assemble(prepare, observers)
        except BaseException:
            self.close()  # as the end of a process would
            raise

    def _assemble(self, prepare, observers):
        self.episodes = self.folder.episodes
        self.intake = Intake(self.config, self.episodes, self.board, self.roster)
        self.intake.settle_spec(self.spec)
        prepare()
        checkpoint = pick_up(self.folder, self.board)
        self.agent = Agent(self.config, self.learner, self.folder, checkpoint)
        checkpointer = Checkpointer(self.config.checkpoints, self.folder, checkpoint)
        parts = (self.config, self.folder, self.board, self.roster, self.agent, checkpointer)
        self.run = Run(*parts, self._turn, observers)
        self.progress = self.run.progress
        self.schedule = SCHEDULES[self.config.training.schedule](self.run)
        self.turns_left = _TURNS

    def add(self, name="a", **settings):
        self.minions.append(Minion(self, name, **settings))
        return self.minions[-1]

    def store(self, upload):
        return self.intake.store(codec.encode_upload(upload))

    def train(self, script=lambda: None):
        """`script` runs whenever the schedule looks up. What it returns ends the run."""
        self._script = script
        reason = self.schedule.run()
        self.board.drain()
        self.schedule.settle()
        self.run.checkpoint("finished", reason)
        return reason

    def kill_when(self, condition):
        def script():
            if condition():
                raise Killed

        with contextlib.suppress(Killed):
            raise AssertionError(f"the run ended first: {self.train(script)}")
        self.close()

    def column(self, name, table="log.csv"):
        return [float(row[name]) if row[name] else None for row in read_csv(self.path / table)]

    def close(self):
        self.folder.close()

    def _turn(self):
        self.turns_left -= 1
        assert self.turns_left, "the schedule makes no progress"
        if reason := self._script():
            return reason
        for minion in list(self.minions):
            minion.turn()
        return None
