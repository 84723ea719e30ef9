"""A task that is stated by named signals. A live plant and a log give it the same rows."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.core.user_code import Keys, resolve


class Signals(dict[str, float]):
    """One row of a recording: a step's actions, and all that was read after them."""

    def __missing__(self, name: str) -> float:
        raise DataError(
            f"the reward or terminated function asks for the signal {name}, which is not among "
            f"observations, actions, setpoints and recorded; {suggestion(str(name), self)}"
        )


StepFunction = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]


@dataclass(frozen=True)
class SignalTask:
    """It keeps no state, so stored rows give the same results again."""

    reward: StepFunction | None
    terminated: StepFunction | None = None

    def outcome(self, signals: Signals, before: Signals) -> tuple[Any, bool]:
        """The reward of the step from `before` to `signals`, and whether it ends the task."""
        has_ended = bool(self.terminated and self.terminated(signals, before))
        return self.reward(signals, before) if self.reward else 0.0, has_ended


def step_function(config: Keys, key: str, reference: str) -> StepFunction:
    """The user's function of `(signals)` or `(signals, before)`, to be called with both."""
    function = resolve(config, key, reference)
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    # Any other with a default is the function's own.
    given = [p for p in named if p.default is p.empty or p.name == "before"]
    by_position = [p for p in named if p.kind is not p.KEYWORD_ONLY]
    if len(given) not in (1, 2) or given != by_position[: len(given)]:
        raise config.error(key, "must take (signals) or (signals, before)")
    return function if len(given) == 2 else lambda signals, _: function(signals)
