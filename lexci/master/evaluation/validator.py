"""Starts validation rounds, sees them to their end, and acts on their scores."""

import logging
from collections.abc import Callable

from lexci.config.conditions import changes, conditions_at, conditions_of
from lexci.config.schema import Config
from lexci.core.job import JobKey
from lexci.core.team import Team
from lexci.master.agent import Agent
from lexci.master.evaluation.best_policy import BestPolicy
from lexci.master.evaluation.round import Round
from lexci.master.evaluation.yardstick import Yardstick
from lexci.master.observers import Row
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.progress import Progress
from lexci.master.scheduling.receipt import Receipt
from lexci.master.team.learner import TeamLearner
from lexci.master.team.scores import policy_returns

log = logging.getLogger(__name__)


class Validator:
    """No checkpoint holds a round that is under way: after a resume it begins again."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        board: Board,
        agent: Agent,
        progress: Progress,
        yardstick: Yardstick | None,
        time_is_short: Callable[[], bool],
        changes_of_spec: list[str],
    ) -> None:
        self._yardstick, self._time_is_short = yardstick, time_is_short
        self._config, self._folder, self._board = config, folder, board
        self._agent, self._gate, self._progress = agent, agent.gate, progress
        self._episodes = config.validation.episodes if config.validation else 0
        self._rounds: list[Round] = []  # one, or the trial of each member of an ensemble
        self._best = BestPolicy(folder, progress)
        score = progress.best_validation_return
        if self._gate and score is not None and (best := folder.load_best()):
            self._gate.inherit(best, score)
        earlier = folder.first_conditions if progress.conditions is None else progress.conditions
        progress.conditions = conditions_of(config, earlier)
        if found := changes(earlier, progress.conditions) or changes_of_spec:
            progress.minion_conditions = {}
            self._begin_scoring(found)
        self._start_rescoring()

    @property
    def round(self) -> Round | None:
        return self._rounds[0] if self._rounds else None

    @property
    def has_candidate(self) -> bool:
        return not all(each.validated for each in self._agent.on_bench)

    def start_baseline_if_due(self) -> None:
        due = self._yardstick.due() if self._yardstick and self._config.validation else None
        if due and not self._rounds:
            policy, steps = self._folder.renewed(self._agent.start.policy), self._progress.steps
            self._add(Round(policy, steps, 0, self._episodes, baseline=due))

    def cancel(self) -> None:
        self._withdraw()
        self._rounds = []

    def start_if_due(self, last_chance: bool = False) -> None:
        """With `last_chance`, any steps since the last round are enough."""
        settings, progress = self._config.validation, self._progress
        if self._yardstick and not self._rounds and self._time_is_short():
            self._yardstick.tune(progress.steps)
        self.start_baseline_if_due()
        if settings is None or self._rounds or not self.has_candidate:
            return
        every = 1 if last_chance else settings.every_steps
        # A policy to start from is scored as it is, so that the best is never worse than that.
        first = self._config.is_warm_started and not progress.validation_rounds
        if first or progress.steps // every > progress.validated_at // every:
            self.start()

    def start(self) -> None:
        steps, ensemble = self._progress.steps, self._config.ensemble
        episodes = ensemble.trial_episodes if ensemble else self._episodes
        for n, each in enumerate(self._agent.on_bench):
            # A member that the gate has held back runs against the others' new policies.
            policy = self._folder.renewed(each.policy) if each.validated else each.policy
            self._add(Round(policy, steps, each.updates, episodes, n if ensemble else None))

    def record(self, receipt: Receipt) -> None:
        for each in self._rounds:
            each.record(receipt)

    def advance(self) -> Round | None:
        """The round to conclude, if it is whole. After a trial, the winner's runs on first."""
        if self._rounds:
            self._notice_other_targets()
        if not self._rounds or any(each.done < each.episodes for each in self._rounds):
            return None
        self._withdraw()
        best = max(self._rounds, key=lambda r: (r.rank(), r.member == self._agent.trainer.deployed))
        best.losers += [each for each in self._rounds if each is not best]
        self._rounds, best.episodes = [], self._episodes
        self._add(best)
        return best if best.done == best.episodes else None

    def conclude(self, finished: Round, wall_seconds: float, bench_hours: float) -> Row | None:
        """Act on its scores, and return its row of validation.csv. The baseline's has none."""
        progress, scores = self._progress, finished.scores()
        self._rounds = []
        if self._yardstick and finished.baseline:
            self._yardstick.conclude(finished)
            return None
        self._agent.clearance.conclude(finished)
        progress.validation_rounds += 1
        if finished.rescored is None:
            self._agent.trainer.deployed = finished.member or 0
            progress.validated_at = finished.steps
        else:
            progress.rescored_rounds += 1
        score = progress.validation_return = scores["return_mean"] if finished.counts else None
        progress.validation_success_rate = scores["success_rate"] if finished.counts else None
        self._best.offer(finished, score)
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
            "rolled_back": self._gate.conclude(finished) if self._gate else None,
            "member": finished.member,
            "bench_hours": bench_hours,
            "scoring": progress.scoring,
            "rescored": finished.rescored,
            **policy_returns(self._config, finished.agent_returns()),
        }

    def _notice_other_targets(self) -> None:
        """A minion may have come back with another config, or hardware has taken over."""
        known = self._progress.minion_conditions
        now = conditions_at(self._config, self._board.validators())
        found = changes({key: known.get(key, value) for key, value in now.items()}, now)
        known.update(now)
        if found and (self._begin_scoring(found) or self._rounds[0].baseline):
            self.cancel()  # it is due again afterwards
            self._start_rescoring()

    def _begin_scoring(self, found: list[str]) -> bool:
        if self._yardstick:
            self._yardstick.forget_score()
        for each in self._agent.clearance.passed:
            each.validated = False
        if (begun := self._best.begin_scoring(found)) and self._gate:
            self._gate.forget_scores()
        return begun

    def _start_rescoring(self) -> None:
        if self._config.validation and (best := self._best.to_rescore()):
            learner = self._agent.learner
            if isinstance(best, Team) and isinstance(learner, TeamLearner):
                best = best.with_policies(learner.frozen)  # whose files may have changed
            when = self._progress.steps, learner.updates
            self._add(
                Round(self._folder.renewed(best), *when, self._episodes, rescored=best.version)
            )

    def _withdraw(self) -> None:
        self._board.withdraw(
            JobKey("validation", each.policy.version, i)
            for each in self._rounds
            for i in range(each.episodes)
        )

    def _add(self, begun: Round) -> None:
        self._rounds.append(begun)
        jobs, episodes = self._agent.jobs, range(begun.done, begun.episodes)
        self._board.post(
            jobs.validation(begun.policy, i, begun.member, begun.baseline) for i in episodes
        )
