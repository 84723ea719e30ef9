"""The steps that every schedule is made of."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.job import Assignment, JobKey
from lexci.core.learner import Learner, State
from lexci.core.policy import Policy
from lexci.master.board import Board
from lexci.master.checkpoints import Checkpoint, save_checkpoint
from lexci.master.curves import Curves
from lexci.master.jobs import JobMaker
from lexci.master.progress import Progress
from lexci.master.receipt import Receipt
from lexci.master.recordings import Recordings
from lexci.master.roster import Roster
from lexci.master.run_folder import RunFolder
from lexci.master.tally import Tally
from lexci.master.trainer import Trainer
from lexci.master.validator import Validator
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.episodes import whole_episodes
from lexci.storage.policies import load_policy

if TYPE_CHECKING:
    from lexci.master.gate import Gate

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.05


class Schedule(Protocol):
    def run(self) -> str:
        """Until something says stop; returns what did."""

    def settle(self) -> None:
        """Account for what arrived after `run` had returned."""


class Onlooker(Protocol):
    """Keeps files of its own. Cycles count from 0, and an OSError never ends the run."""

    def begin(self, cycles: int) -> None:
        """The run goes on after so many cycles, and any later ones will come again."""

    def trained(self, cycle: int, episodes: list[Episode]) -> None: ...

    def validated(self, cycle: int, episodes: list[Episode]) -> None:
        """A round has ended before this cycle's end."""


class Run:
    """One thread uses it. Others may read its counters.

    `outside_stop` gives the reason, once there is one, for which the operator wants the run to
    end. It may also raise.
    """

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        episodes: EpisodeLog,
        board: Board,
        roster: Roster,
        learner: Learner,
        checkpoint: Checkpoint | None = None,
        outside_stop: Callable[[], str | None] = lambda: None,
        onlooker: Onlooker | None = None,
    ) -> None:
        self.config = config
        self.board = board
        self._folder = folder
        self._episodes = episodes
        self._roster = roster
        self._outside_stop = outside_stop
        self._onlooker = onlooker
        recordings = Recordings(folder.path)
        self.trainer = Trainer(config, learner, episodes, recordings, folder.next_policy_version)
        self.jobs = JobMaker(config)
        self.progress = Progress()
        self.schedule_state: dict[str, Any] = {}  # a schedule keeps here what a resume needs
        self.pending: list[Receipt] = []  # of training uploads that the learner has yet to get
        self.tally = Tally()  # of the cycle under way
        self.doing = "starting"
        self._position = 0  # uploads before this offset have been received
        self._began = self._saved = time.monotonic()
        self._save_failed = False
        if checkpoint is not None:
            self._restore(checkpoint)
        else:
            self.trainer.prefill(self.jobs.observe)
        self.gate = self._make_gate(recordings, checkpoint)
        self.validator = Validator(
            config, folder, board, self.jobs, self.trainer, self.gate, self.progress
        )
        self._saved_cycles = self.progress.cycles
        mark = None if checkpoint is None else checkpoint["run"].values["curves"]
        self.curves = Curves(
            folder.path, self.progress, mark, learner.updates if config.offline else None
        )
        if onlooker:
            with self.curves.trying("the run's other logs"):
                onlooker.begin(self.progress.cycles)
        self.receive()  # now, or the next checkpoint would forget what the last one had pending

    @property
    def policy(self) -> Policy:
        """The one that minions get."""
        return self.trainer.policy if self.gate is None else self.gate.policy

    @property
    def wall_seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def bench_hours(self) -> float:
        seconds = self._roster.seconds()
        return (seconds["running"] + seconds["resetting"]) / 3600

    def must_stop(self) -> str | None:
        """A reason to stop at once, wherever the schedule is."""
        stop = self.config.stop
        if stop.seconds is not None and self.wall_seconds >= stop.seconds:
            return "seconds"
        if stop.bench_hours is not None and self.bench_hours >= stop.bench_hours:
            return "bench_hours"
        return self._outside_stop() or self.progress.goal_reached(stop)

    def training_job(self, key: JobKey, steps: int, budget: int | None) -> Assignment:
        member = self.jobs.member(key)
        policy = self.policy if member is None else self.trainer.policies[member]
        return self.jobs.training(key, policy, steps, budget)

    def receive(self, timeout: float = 0) -> list[Receipt]:
        """Take in what minions have stored. Returns what that adds to `pending`."""
        arrived = []
        for receipt in self.board.take(timeout):
            self._position = max(self._position, receipt.offset + 1)
            if receipt.key.kind == "validation":
                self.validator.record(receipt)
            elif receipt.usable:
                arrived.append(receipt)
            else:
                self.pass_over(receipt)
        self.pending += arrived
        if finished := self.validator.advance():
            row = self.validator.conclude(finished, self.wall_seconds, self.bench_hours)
            self.curves.add(self.curves.validation, row)
            if self._onlooker:
                self._show(self._onlooker.validated, self.progress.cycles, finished.offsets)
            self.checkpoint()
        return arrived

    def absorb(self, receipts: Sequence[Receipt], epochs: int) -> None:
        """Give these pending uploads to the learner, in this order."""
        self._forget_set_aside()
        uploads = []
        for receipt in receipts:
            if (upload := self._episodes.read(receipt.offset)) is None:
                self.pass_over(receipt)
                continue
            uploads.append((receipt.offset, upload))
            if self._onlooker:
                self.tally.offsets.append(receipt.offset)
            self.jobs.observe(upload.episode)
            self.jobs.adapt(upload)
            self.tally.add_episode(receipt, self.trainer.lag(receipt.policy_version))
            self.progress.steps += receipt.steps
            self.progress.episodes += receipt.begins_episode
        taken = set(receipts)
        self.pending = [receipt for receipt in self.pending if receipt not in taken]
        self.tally.add_metrics(self.trainer.absorb(uploads, epochs))

    def pass_over(self, receipt: Receipt) -> None:
        """The learner never gets this upload, but what it did to a plant has happened."""
        self.progress.unused_steps += receipt.steps
        if not receipt.repeatable:  # whether a simulator runs a job twice is a matter of timing
            self.tally.add_incidents(receipt)

    def train(self, updates: int) -> None:
        self._forget_set_aside()
        self.tally.add_metrics(self.trainer.replay(updates))

    def end_cycle(self) -> None:
        gain, held_back = self._review()
        progress, learner, now = self.progress, self.trainer.learner, self.wall_seconds
        progress.cycles += 1
        config = self.config
        only_legacy = config.legacy.listen is not None and not config.target.given
        no_sigma = config.exploration.kind == "policy" or config.offline or only_legacy
        row = {
            "cycle": progress.cycles,
            "steps": progress.steps,
            "episodes": progress.episodes,
            "updates": learner.updates,
            "wall_seconds": round(now, 3),
            **self.tally.row(now, self.config.algorithm.on_policy),
            "replay_size": learner.get_replay_memory_size(),
            "sigma": None if no_sigma else self.jobs.sigma(progress.steps),
            "gate_gain": gain,
            "held_back": None if held_back is None else int(held_back),
            "weight_sigma": self.jobs.weight_sigma or None,
            "noise_distance": self.tally.mean("noise_distance"),
            "bench_hours": self.bench_hours,
        }
        self.curves.add(self.curves.training, row)
        if self._onlooker:
            self._show(self._onlooker.trained, progress.cycles - 1, self.tally.offsets)
        self.tally = Tally(now)

    def checkpoint_if_due(self) -> None:
        if every := self.config.checkpoints.every_seconds:
            due = time.monotonic() - self._saved >= every
        else:
            due = self.progress.cycles > self._saved_cycles
        if due:
            self.checkpoint()

    def checkpoint(self, status: str = "running", stop_reason: str | None = None) -> None:
        """A disk that refuses it costs nothing yet: the last one and the log still resume."""
        pending = np.array([receipt.offset for receipt in self.pending], np.int64)
        values = {
            "progress": asdict(self.progress),
            "schedule": self.schedule_state,
            "tally": asdict(self.tally),
            "curves": self.curves.mark(),
            "position": self._position,
            "wall_seconds": self.wall_seconds,
            "bench_seconds": self._roster.seconds(),
        }
        parts = {**self.trainer.state(), "jobs": self.jobs.state()}
        parts["run"] = State({"pending": pending}, values)
        if self.gate:
            parts["gate"] = self.gate.state()
        folder, policy = self._folder, self.policy
        # With nothing to go by, the latest is the best. A resume may have turned validation off.
        unscored = self.progress.best_validation_return is None and (
            not self.config.validation
            or (status == "finished" and not self.progress.validation_rounds)
        )
        writes = [
            partial(save_checkpoint, folder.checkpoints, parts, self.config.checkpoints.keep),
            partial(folder.save_policy, "latest", policy),
            *([partial(folder.save_policy, "best", policy)] if unscored else []),
            partial(folder.write_summary, self.summary(status, stop_reason)),
        ]
        problem = None
        for write in writes:  # the small files may fit where the checkpoint does not
            try:
                write()
            except OSError as error:
                problem = error.strerror
        if problem and (not self._save_failed or status != "running"):
            log.warning("cannot save a checkpoint in %s: %s", folder.path, problem)
        self._save_failed = problem is not None
        self._saved, self._saved_cycles = time.monotonic(), self.progress.cycles

    def summary(self, status: str, stop_reason: str | None) -> dict[str, Any]:
        progress = self.progress
        return {
            "status": status,
            "stop_reason": stop_reason,
            "steps": progress.steps + sum(receipt.steps for receipt in self.pending),
            "episodes": progress.episodes + sum(r.begins_episode for r in self.pending),
            "recorded_steps": self.trainer.recorded_steps,
            "cycles": progress.cycles,
            "updates": self.trainer.learner.updates,
            "best_validation_return": progress.best_validation_return,
            "validation_success_rate": progress.validation_success_rate,
            "wall_seconds": round(self.wall_seconds, 3),
            "bench_hours": {name: s / 3600 for name, s in self._roster.seconds().items()},
            "unused_steps": progress.unused_steps,
            "divergences": self.trainer.divergences,
            "gate_decisions": self.gate and self.gate.counts(),
        }

    def _show(
        self, to: Callable[[int, list[Episode]], None], cycle: int, offsets: list[int]
    ) -> None:
        with self.curves.trying("the run's other logs"):
            uploads = filter(None, map(self._episodes.read, offsets))
            to(cycle, list(whole_episodes(upload.episode for upload in uploads)))

    def _make_gate(self, recordings: Recordings, checkpoint: Checkpoint | None) -> "Gate | None":
        if (settings := self.config.gate) is None:
            return None
        # Only now, because SciPy is slow to load.
        from lexci.master.evidence import Evidence
        from lexci.master.gate import Gate

        config, trainer = self.config, self.trainer
        evidence = Evidence(settings.steps, trainer, self._episodes, recordings, config.seed)
        gate = Gate(config, trainer, evidence, self._folder.next_policy_version)
        if checkpoint is not None and "gate" in checkpoint:
            gate.restore(checkpoint["gate"])
        elif (best := self.progress.best_validation_return) is not None:
            gate.inherit(load_policy(self._folder.path), best)
        return gate

    def _review(self) -> tuple[float | None, bool | None]:
        if self.gate is None:
            return None, None
        in_haste = self.config.training.schedule == "stream" and self.board.hardware_connected()
        return self.gate.review(self.progress.cycles, in_haste)

    def _restore(self, checkpoint: Checkpoint) -> None:
        values = checkpoint["run"].values
        self.jobs.restore(checkpoint["jobs"])
        if not self.trainer.restore(checkpoint):
            self.jobs.observe_afresh(self.trainer.episodes())
        self.tally = Tally(**values["tally"])
        self.progress = Progress(**values["progress"])
        self.schedule_state = values["schedule"]
        self._position = values["position"]
        self._began -= values["wall_seconds"]
        self._roster.add_seconds(values["bench_seconds"])

    def _forget_set_aside(self) -> None:
        if self.trainer.drop_set_aside():
            self.jobs.observe_afresh(self.trainer.episodes())
