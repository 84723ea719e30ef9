"""The map file of `lexci import`: what the signals of a recording mean."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from lexci.config.loader import read_file, validate
from lexci.config.section import Conflict, Count, Reference, Seconds, Section
from lexci.config.signals import ActionBounds
from lexci.config.source import Source
from lexci.core.errors import UsageError
from lexci.core.text import printable

Name = Annotated[str, Field(min_length=1)]


class RecordingMap(Section):
    """docs/recordings.md describes the keys. Which of them are needed depends on the source."""

    observations: list[Name] = []
    achieved_goal: list[Name] = []
    desired_goal: list[Name] = []
    next_observations: list[Name] = []
    actions: ActionBounds = {}
    proposed_actions: list[Name] = []
    taken_over: Name | None = None
    log_likelihood: Name | None = None
    recorded: list[Name] = []
    reward: Name | None = None
    reward_function: Reference | None = None
    outcome_row: Literal["same", "next"] | None = None
    period: Seconds | None = None
    time: Name | None = None
    episode: Name | None = None
    active: Name | None = None
    terminated: Name | None = None
    truncated: Name | None = None
    done: Name | None = None
    max_episode_steps: Count | None = None
    decimal: Literal[".", ","] | None = None
    normalized_actions: bool | None = None

    _source: Source = PrivateAttr(default_factory=Source)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if twice := [name for name in self.observations if self.observations.count(name) > 1]:
            raise Conflict("observations", f"names {twice[0]} twice")
        if len(self.achieved_goal) != len(self.desired_goal):
            key = "desired_goal" if self.desired_goal else "achieved_goal"
            raise Conflict(key, "needs as many names under both achieved_goal and desired_goal")
        for name in self.desired_goal:
            if name in (*self.observations, *self.achieved_goal):
                problem = f"names {name}, so leave it out elsewhere: HER would not replace it there"
                raise Conflict("desired_goal", problem)
        observed = "observations with the goals" if self.desired_goal else "observations"
        for key, like, count in (
            ("next_observations", observed, len(self.observed)),
            ("proposed_actions", "actions", len(self.actions)),
        ):
            if len(getattr(self, key)) not in (0, count):
                raise Conflict(key, f"needs as many names as {like} has, which is {count}")
        if self.reward and ".py:" in self.reward:
            raise Conflict("reward", "names a column; a function goes under reward_function")
        if self.reward_function:
            self.refuse_changed("reward outcome_row", "beside reward_function")
        if self.next_observations:
            self.refuse_changed("outcome_row", "beside next_observations")
        if self.time and not self.period:
            raise Conflict("time", "needs period, the seconds from one step to the next")
        return self

    @property
    def observed(self) -> list[str]:
        """The names of `observations` and of the goals, each once."""
        return list(dict.fromkeys([*self.observations, *self.achieved_goal, *self.desired_goal]))

    @property
    def outcome_in_next_row(self) -> bool:
        if self.reward_function:
            return not self.next_observations
        return self.outcome_row == "next"

    def error(self, key: str, message: str) -> UsageError:
        return UsageError(printable(f"{self._source.locate(key.split('.'))}: {key} {message}"))

    def refuse_other_keys(self, keys: Collection[str]) -> None:
        for key in sorted(self.model_dump(exclude_defaults=True).keys() - set(keys)):
            raise self.error(key, "has no effect on files of this kind; remove it")


def load_map(path: Path) -> RecordingMap:
    data, source = read_file(path, "map", "docs/recordings.md has examples")
    loaded: RecordingMap = validate(RecordingMap, data, source, path.parent)
    loaded._source = source
    return loaded
