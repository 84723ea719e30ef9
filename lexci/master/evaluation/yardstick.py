"""Has the baseline scored as a policy is, and says whether the best policy beats it."""

import logging
from collections import deque
from dataclasses import astuple, dataclass, field
from typing import Any

from lexci.config.conditions import Conditions, conditions_of_baseline
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import LexciError
from lexci.core.job import Baseline
from lexci.core.pid import PidLoop
from lexci.core.text import rounded
from lexci.master.agent import Agent
from lexci.master.baseline import as_config, baseline_kind
from lexci.master.evaluation.round import Round
from lexci.master.persistence.checkpointer import Checkpointer
from lexci.storage.episodes import whole_episodes
from lexci.task.naming import objective_of

log = logging.getLogger(__name__)

_TUNING_STEPS = 10_000  # the newest; more would only take longer


@dataclass
class _Score:
    conditions: Conditions = field(default_factory=dict)
    return_mean: float | None = None
    trips: int = 0
    # Under `pid: auto`.
    tuned_at: int | None = None  # steps
    loops: list[Any] = field(default_factory=list)
    problem: str = ""  # why they are not for the bench


class Yardstick:
    def __init__(self, config: Config, agent: Agent, checkpointer: Checkpointer) -> None:
        self._config, self._agent, self._spec = config, agent, agent.start.policy.spec
        self._is_tuned = config.baseline.pid == "auto"
        self._has_tuned = False  # since this master started
        self._score: _Score = checkpointer.keep("baseline", _Score)
        if (conditions := conditions_of_baseline(config)) != self._score.conditions:
            vars(self._score).update(vars(_Score(conditions)))

    @property
    def baseline(self) -> Baseline | None:
        if self._score.loops:
            return Baseline("pid", tuple(PidLoop(*each) for each in self._score.loops))
        return self._agent.start.baseline

    @property
    def return_mean(self) -> float | None:
        return self._score.return_mean

    def due(self) -> Baseline | None:
        """What waits for its round."""
        return self.baseline if self._score.return_mean is None else None

    def conclude(self, finished: Round) -> None:
        scores, score = finished.scores(), self._score
        score.return_mean, score.trips = scores["return_mean"], int(scores["trips"] or 0)
        assert score.return_mean is not None
        log.info("the baseline's validation return is %s", rounded(score.return_mean))
        if score.trips:
            log.warning("the baseline tripped in %d of %d episodes", score.trips, finished.episodes)

    def forget_score(self) -> None:
        self._score.return_mean, self._score.trips = None, 0

    def tune(self, steps: int) -> None:
        """Under `pid: auto`, once in a run. One that is resumed for more steps tunes again."""
        score = self._score
        if not self._is_tuned or self._has_tuned or score.tuned_at == steps:
            return
        from lexci.learn.model_based.pid_tuning import tune_pid  # only now: SciPy is slow to load

        log.info("tuning a PID on a model of the plant")
        self._has_tuned, score.tuned_at, score.loops, score.problem = True, steps, [], ""
        self.forget_score()
        newest, held = deque[Episode](), 0
        for episode in whole_episodes(self._agent.trainer.episodes()):
            newest.append(episode)
            held += len(episode)
            while held - len(newest[0]) >= _TUNING_STEPS:
                held -= len(newest.popleft())
        objective = objective_of(self._config, self._spec)
        try:
            loops = tune_pid(self._spec, objective, newest, self._config.seed)
        except LexciError as error:
            score.problem = str(error)
            log.warning("baseline.pid is auto, but %s", error)
        else:
            score.loops = [list(astuple(each)) for each in loops]

    def summary(self, best: float | None) -> dict[str, Any]:
        """`best` is the best policy's return. Any such policy beats a baseline that trips."""
        score, baseline, beaten = self._score, self.baseline, None
        if score.return_mean is not None:
            beaten = best is not None and (score.trips > 0 or best > score.return_mean)
        return {
            "kind": baseline_kind(self._config),
            "return": score.return_mean,
            "trips": score.trips,
            "pid": as_config(baseline.loops, self._spec) if baseline and baseline.loops else None,
            "problem": score.problem or None,
            "beaten": beaten,
        }
