"""The map file of `lexci import`: what the signals of a recording mean."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lexci.config.loader import read_file, validate
from lexci.config.section import Conflict, Count, Encoding, Reference, Seconds
from lexci.config.signals import ActionBounds, choices_within, require_action
from lexci.config.source import Document
from lexci.core import limits

Name = Annotated[str, Field(min_length=1)]


def _flag_or_names(value: Any) -> Any:
    is_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
    if not (is_names or isinstance(value, bool)):
        raise ValueError("must be true, false or a list of actions, such as [gear]")
    return value


class RecordingMap(Document):
    """docs/recordings.md describes the keys. Which of them are needed depends on the source."""

    observations: list[Name] = []
    achieved_goal: list[Name] = []
    desired_goal: list[Name] = []
    next_observations: list[Name] = []
    actions: ActionBounds = {}
    discrete: Annotated[Any, AfterValidator(_flag_or_names)] = False
    action_mask: list[Name] = []
    proposed_actions: list[Name] = []
    taken_over: Name | None = None
    log_likelihood: Name | None = None
    recorded: list[Name] = []
    references: dict[Name, Name] = {}
    reward: Name | None = None
    reward_function: Reference | None = None
    reward_from_task: bool = False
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
    day_first: bool | None = None
    encoding: Encoding | None = None
    sheets: list[Name] = []
    normalized_actions: bool | None = None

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
        if self.discrete:
            self._check_choices()
        else:
            self.refuse_changed("action_mask", "unless discrete is true or names actions")
        observed = "observations with the goals" if self.desired_goal else "observations"
        observed += " with action_mask" * bool(self.action_mask)
        for key, like, count in (
            ("next_observations", observed, len(self.observed)),
            ("proposed_actions", "actions", len(self.actions)),
        ):
            if len(getattr(self, key)) not in (0, count):
                raise Conflict(key, f"needs as many names as {like} has, which is {count}")
        for signal, column in self.references.items():
            if not {signal, column} <= set(self.observations):
                raise Conflict(f"references.{signal}", f"and {column} must be under observations")
        if self.reward and ".py:" in self.reward:
            raise Conflict("reward", "names a column; a function goes under reward_function")
        if self.reward_from_task:
            self.refuse_changed("reward reward_function outcome_row", "beside reward_from_task")
        if self.reward_function:
            self.refuse_changed("reward outcome_row", "beside reward_function")
        if self.next_observations:
            self.refuse_changed("outcome_row", "beside next_observations")
        if self.time and not self.period:
            raise Conflict("time", "needs period, the seconds from one step to the next")
        if not self.time:
            self.refuse_changed("day_first", "without time")
        return self

    def _check_choices(self) -> None:
        if self.discrete is True and len(self.actions) != 1:
            problem = "needs one signal between two whole numbers, since discrete is true"
            raise Conflict("actions", f"{problem}; of several, name those that are discrete")
        for name in () if self.discrete is True else self.discrete:
            require_action(name, self.actions)
        counts = {name: choices_within(*self.actions[name]) for name in self.discrete_actions}
        if unfit := [name for name, count in counts.items() if not count]:
            problem = f"needs {unfit[0]} to be one signal between two whole numbers, such as [1, 6]"
            raise Conflict("actions", f"{problem}, since it is discrete")
        if (choices := sum(counts.values())) > limits.ACTION_VALUES:
            raise Conflict(
                "actions", f"has {choices:,} choices, and {limits.ACTION_VALUES:,} is the limit"
            )
        if len(self.action_mask) not in (0, choices):
            raise Conflict("action_mask", f"needs {choices} names, one for each choice")
        if not self.continuous_actions:
            self.refuse_changed("normalized_actions", "beside discrete")

    @property
    def discrete_actions(self) -> list[str]:
        """In the order of `actions`."""
        return [n for n in self.actions if self.discrete is True or n in (self.discrete or ())]

    @property
    def continuous_actions(self) -> list[str]:
        discrete = self.discrete_actions
        return [name for name in self.actions if name not in discrete]

    @property
    def observed(self) -> list[str]:
        """The names of `observations`, of the goals and of the mask, each once."""
        goals = [*self.achieved_goal, *self.desired_goal]
        return list(dict.fromkeys([*self.observations, *goals, *self.action_mask]))

    @property
    def outcome_in_next_row(self) -> bool:
        if not (self.reward or self.outcome_row):
            return not self.next_observations
        return self.outcome_row == "next"

    def refuse_other_keys(self, keys: Collection[str]) -> None:
        for key in sorted(self.model_dump(exclude_defaults=True).keys() - set(keys)):
            raise self.error(key, "has no effect on files of this kind; remove it")


def load_map(path: Path) -> RecordingMap:
    data, source = read_file(path, "map", "docs/recordings.md has examples")
    return validate(RecordingMap, data, source, path.parent)
