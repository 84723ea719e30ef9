"""Starts validation rounds, sees them to their end, and keeps the best policy."""

import logging
from typing import TYPE_CHECKING

from lexci.config.schema import Config
from lexci.core.job import JobKey
from lexci.master.board import Board
from lexci.master.curves import Row
from lexci.master.jobs import JobMaker
from lexci.master.progress import Progress
from lexci.master.receipt import Receipt
from lexci.master.round import Round
from lexci.master.run_folder import RunFolder
from lexci.master.trainer import Trainer

if TYPE_CHECKING:
    from lexci.master.gate import Gate

log = logging.getLogger(__name__)


class Validator:
    """No checkpoint holds a round that is under way: after a resume it begins again."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        board: Board,
        jobs: JobMaker,
        trainer: Trainer,
        gate: "Gate | None",
        progress: Progress,
    ) -> None:
        self._config, self._folder, self._board, self._jobs = config, folder, board, jobs
        self._trainer, self._gate, self._progress = trainer, gate, progress
        self._episodes = config.validation.episodes if config.validation else 0
        self._rounds: list[Round] = []  # one, or the trial of each member of an ensemble

    @property
    def round(self) -> Round | None:
        return self._rounds[0] if self._rounds else None

    def start_if_due(self, last_chance: bool = False) -> None:
        """With `last_chance`, any steps since the last round are enough."""
        settings, progress = self._config.validation, self._progress
        if settings is None or self._rounds or (self._gate and self._gate.validated):
            return
        every = 1 if last_chance else settings.every_steps
        # A policy to start from is scored as it is, so that the best is never worse than that.
        first = self._config.init_from is not None and not progress.validation_rounds
        if first or progress.steps // every > progress.validated_at // every:
            self.start()

    def start(self) -> None:
        gate, trainer = self._gate, self._trainer
        when = self._progress.steps, (gate or trainer.learner).updates
        if (ensemble := self._config.ensemble) is None:
            self._rounds = [Round((gate or trainer).policy, *when, self._episodes)]
        else:
            members = enumerate(trainer.policies)
            self._rounds = [Round(p, *when, ensemble.trial_episodes, n) for n, p in members]
        for each in self._rounds:
            self._post_rest(each)

    def record(self, receipt: Receipt) -> None:
        for each in self._rounds:
            each.record(receipt)

    def advance(self) -> Round | None:
        """The round to conclude, if it is whole. After a trial, the winner's runs on first."""
        if not self._rounds or any(each.done < each.episodes for each in self._rounds):
            return None
        self._board.withdraw(
            JobKey("validation", each.policy.version, i)
            for each in self._rounds
            for i in range(each.episodes)
        )
        best = max(self._rounds, key=lambda r: (r.rank(), r.member == self._trainer.deployed))
        self._rounds, best.episodes = [best], self._episodes
        self._post_rest(best)
        return best if best.done == best.episodes else None

    def conclude(self, finished: Round, wall_seconds: float, bench_hours: float) -> Row:
        """Act on its scores, and return its row of validation.csv."""
        progress, scores = self._progress, finished.scores()
        self._rounds, self._trainer.deployed = [], finished.member or 0
        progress.validation_rounds += 1
        progress.validated_at = finished.steps
        score = progress.validation_return = scores["return_mean"] if finished.counts else None
        progress.validation_success_rate = scores["success_rate"] if finished.counts else None
        best = progress.best_validation_return
        if score is not None and (best is None or score > best):
            try:
                self._folder.save_policy("best", finished.policy)
                progress.best_validation_return = score
            except OSError as error:
                log.warning("cannot save the best policy: %s", error.strerror)
        if scores["success_rate"] is None and self._config.stop.validation_success_rate is not None:
            log.warning("stop.validation_success_rate is set, but this round has no is_success")
        return {
            "round": progress.validation_rounds,
            "steps": finished.steps,
            "updates": finished.updates,
            "wall_seconds": round(wall_seconds, 3),
            "policy_version": finished.policy.version,
            "episodes": finished.episodes,
            **scores,
            "rolled_back": int(self._gate.conclude(finished)) if self._gate else None,
            "member": finished.member,
            "bench_hours": bench_hours,
        }

    def _post_rest(self, begun: Round) -> None:
        episodes = range(begun.done, begun.episodes)
        self._board.post(self._jobs.validation(begun.policy, i, begun.member) for i in episodes)
