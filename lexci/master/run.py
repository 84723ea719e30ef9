"""The steps that every schedule is made of."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, Protocol

from lexci.config.schema import Config
from lexci.core.episode import Episode, Kind
from lexci.master.agent import Agent
from lexci.master.evaluation.validator import Validator
from lexci.master.evaluation.yardstick import Yardstick
from lexci.master.observers import Observer, Observers, Outcome, Row
from lexci.master.persistence.checkpointer import Checkpointer
from lexci.master.persistence.curves import Table, TensorBoard
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.persistence.tally import Tally
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.receipt import Receipt
from lexci.master.serving.roster import Roster
from lexci.master.team.scores import PolicyScores, policy_returns
from lexci.storage.episodes import whole_episodes
from lexci.task.traces import OUTSIDE_DATA

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.05
_NEARLY_USED = 0.8  # of a budget of time; the rest is enough to tune a PID and to score it
EMPTY_SUMMARY: dict[str, Any] = {
    **dict.fromkeys(("steps", "episodes", "recorded_steps", "cycles", "updates"), 0),
    **dict.fromkeys(("wall_seconds", "unused_steps", "divergences"), 0),
    **dict.fromkeys(("best_validation_return", "validation_success_rate", "gate_decisions")),
    "scoring": 1,
    "bench_hours": {},
}


class Schedule(Protocol):
    """What it needs for a resume is a dataclass of its own, which the checkpointer keeps."""

    doing: str  # collecting, training or validating; at first, starting

    def run(self) -> str:
        """Until something says stop; returns what did."""

    def settle(self) -> None:
        """Account for what arrived after `run` had returned."""


class Run:
    """One thread uses it. Others may read its counters.

    `outside_stop` gives the reason, once there is one, for which the operator wants the run to
    end. It may also raise.
    """

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        board: Board,
        roster: Roster,
        agent: Agent,
        checkpointer: Checkpointer,
        outside_stop: Callable[[], str | None],
        observers: Sequence[Observer] = (),
    ) -> None:
        folder.accept()  # nothing after this refuses the config
        folder.episodes.repair()
        self.config, self.board, self.agent, self.checkpointer = config, board, agent, checkpointer
        self._read = agent.trainer.stored.logged
        self._roster, self._outside_stop = roster, outside_stop
        self.progress, track = checkpointer.progress, checkpointer.track
        self.pending: list[Receipt] = []  # of training uploads that the learner has yet to get
        # Of the cycle under way.
        self.tally: Tally = Tally(**track("tally", lambda: asdict(self.tally), {}))
        # Uploads before this offset have been received.
        self._position: int = track("position", lambda: self._position, 0)
        self._began: float = time.monotonic() - track("wall_seconds", lambda: self.wall_seconds, 0)
        roster.add_seconds(track("bench_seconds", roster.seconds, {}))
        has_baseline = agent.start.baseline or config.baseline.given
        self.yardstick = Yardstick(config, agent, checkpointer) if has_baseline else None
        parts = config, folder, board, agent, self.progress, self.yardstick
        changes = track("changes", list, [])  # a migrated checkpoint's, which count only once
        self.validator = Validator(*parts, lambda: bool(self._time_used(_NEARLY_USED)), changes)
        # A run that takes no steps has its curves along the updates.
        axis = "updates" if config.offline else "steps"
        at = agent.learner.updates if config.offline else self.progress.steps
        self.tables = [Table(folder.path, kind, axis) for kind in ("training", "validation")]
        curves = TensorBoard(folder.path, axis, at, track("curves", lambda: curves.mark()))
        self.policies = PolicyScores(config, agent, checkpointer) if config.policies else None
        observers = [*filter(None, [self.policies]), *observers]
        self._observers = Observers([*self.tables, curves, *observers], self.progress)
        self.receive()  # now, or the next checkpoint would forget what the last one had pending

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
        return self._time_used() or self._outside_stop() or self.progress.goal_reached(stop)

    def catch_up(self) -> str | None:
        """Before the schedule: learn what a change asks for. Returns what said stop, if any did."""
        progress, agent = self.progress, self.agent
        if not progress.updates_to_catch_up:
            return None
        log.info("training on the stored steps for %d updates first", progress.updates_to_catch_up)
        while updates := min(progress.updates_to_catch_up, agent.learner.updates_at_a_time):
            if reason := self.must_stop():
                return reason
            self.checkpoint_if_due()
            agent.train(updates)
            progress.updates_to_catch_up -= updates
        agent.publish()
        progress.validated_at = -1  # its policy is due a round, even if no step follows
        return None

    def complete_baseline(self) -> str | None:
        """After the schedule: tune a PID if that is due, and score what is not scored yet.

        The bench moves only while there is time and nobody has said stop. Returns what did.
        """
        if self.yardstick is None or self._outside_stop():
            return None
        self.board.offer(None)
        self.yardstick.tune(self.progress.steps)
        while self.yardstick.due() and self.config.validation and not self._time_used():
            if reason := self._outside_stop():
                return reason
            if self.validator.round and not self.validator.round.baseline:
                self.validator.cancel()
            self.validator.start_baseline_if_due()
            self.receive(WAIT_SECONDS)
        return None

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
                self.pass_over([receipt])
        self.pending += arrived
        if finished := self.validator.advance():
            row = self.validator.conclude(finished, self.wall_seconds, self.bench_hours)
            if row is not None:
                self._announce("validation", row, finished.offsets)
            self.checkpoint()
        return arrived

    def absorb(self, receipts: Sequence[Receipt], epochs: int) -> None:
        """Give these pending uploads to the learner, in this order."""
        uploads = []
        for receipt in receipts:
            if (upload := self._read(receipt.offset)) is None:
                self.pass_over([receipt])
                continue
            uploads.append((receipt.offset, upload))
            scored = replace(receipt, total_reward=upload.episode.total_reward)  # by today's task
            lag = self.agent.trainer.lag(receipt.policy_version)
            self.tally.add_episode(scored, lag, policy_returns(self.config, receipt.agent_returns))
            self.progress.steps += receipt.steps
            self.progress.episodes += receipt.begins_episode
            if (outside := upload.episode.aux.get(OUTSIDE_DATA)) is not None:
                before = self.progress.outside_data_steps or 0
                self.progress.outside_data_steps = before + int((outside > 0).sum())
        self._drop(receipts)
        self.tally.add_metrics(self.agent.absorb(uploads, epochs))

    def pass_over(self, receipts: Sequence[Receipt]) -> None:
        """The learner never gets these uploads, but what they did to a plant has happened."""
        self._drop(receipts)
        for receipt in receipts:
            self.progress.unused_steps += receipt.steps
            if not receipt.repeatable:  # whether a simulator runs a job twice is a matter of timing
                self.tally.add_incidents(receipt)

    def train(self, updates: int) -> None:
        self.tally.add_metrics(self.agent.train(updates))

    def end_cycle(self, in_haste: bool = False) -> None:
        """`in_haste` says that steps keep coming meanwhile."""
        gain, held_back = self.agent.review(self.progress.cycles, in_haste)
        config, progress, agent, now = self.config, self.progress, self.agent, self.wall_seconds
        progress.cycles += 1
        only_legacy = config.legacy.listen is not None and not config.target.given
        no_sigma = config.exploration.kind == "policy" or config.offline or only_legacy
        no_sigma |= bool(config.policies) and config.exploration.kind != "held"
        row = {
            "cycle": progress.cycles,
            "steps": progress.steps,
            "episodes": progress.episodes,
            "updates": agent.learner.updates,
            "wall_seconds": round(now, 3),
            **self.tally.row(now, config.algorithm.on_policy),
            "replay_size": agent.learner.get_replay_memory_size(),
            "sigma": None if no_sigma else agent.sigma(progress.steps),
            "gate_gain": gain,
            "held_back": held_back,
            "weight_sigma": agent.jobs.weight_sigma or None,
            "noise_distance": self.tally.mean("noise_distance"),
            "bench_hours": self.bench_hours,
            **(self.policies.columns() if self.policies else {}),
        }
        self._announce("training", row, self.tally.offsets)
        self.tally = Tally(now)

    def checkpoint_if_due(self) -> None:
        if self.checkpointer.is_due():
            self.checkpoint()

    def checkpoint(self, status: str = "running", stop_reason: str | None = None) -> None:
        # With nothing to go by, the latest is the best. A resume may have turned validation off.
        progress = self.progress
        unscored = (progress.best_validation_return is None and progress.scoring == 1) and (
            not self.config.validation or (status == "finished" and not progress.validation_rounds)
        )
        names = ("latest", "best") if unscored else ("latest",)
        policies = dict.fromkeys(names if self.agent.on_bench else (), self.agent.policy)
        summary = self.summary(status, stop_reason)
        self.checkpointer.save(self.agent.state(), self.pending, policies, summary)

    def summary(self, status: str, stop_reason: str | None) -> dict[str, Any]:
        progress, agent = self.progress, self.agent
        summary: dict[str, Any] = {
            "status": status,
            "stop_reason": stop_reason,
            "steps": progress.steps + sum(receipt.steps for receipt in self.pending),
            "episodes": progress.episodes + sum(r.begins_episode for r in self.pending),
            "recorded_steps": agent.trainer.recorded_steps,
            "cycles": progress.cycles,
            "updates": agent.learner.updates,
            "best_validation_return": progress.best_validation_return,
            "validation_success_rate": progress.validation_success_rate,
            "scoring": progress.scoring,
            "wall_seconds": round(self.wall_seconds, 3),
            "bench_hours": {name: s / 3600 for name, s in self._roster.seconds().items()},
            "unused_steps": progress.unused_steps,
            "divergences": agent.trainer.divergences,
            "gate_decisions": agent.gate and agent.gate.counts(),
        }
        if progress.outside_data_steps is not None:
            summary["outside_data_steps"] = progress.outside_data_steps
        if self.policies:
            summary["policies"] = self.policies.summary()
        if self.yardstick:
            summary["baseline"] = self.yardstick.summary(progress.best_validation_return)
        if agent.clearance.is_advised:
            summary["objection"] = agent.clearance.objection or None
            summary["has_policy"] = bool(agent.on_bench)
        return summary

    def _time_used(self, share: float = 1.0) -> str | None:
        stop = self.config.stop
        if stop.seconds is not None and self.wall_seconds >= share * stop.seconds:
            return "seconds"
        if stop.bench_hours is not None and self.bench_hours >= share * stop.bench_hours:
            return "bench_hours"
        return None

    def _drop(self, receipts: Sequence[Receipt]) -> None:
        if gone := set(receipts):
            self.pending = [receipt for receipt in self.pending if receipt not in gone]

    def _announce(self, kind: Kind, row: Row, offsets: list[int]) -> None:
        def episodes() -> list[Episode]:
            uploads = filter(None, map(self._read, offsets))
            return list(whole_episodes(upload.episode for upload in uploads))

        self._observers.observe(Outcome(kind, row, episodes))
