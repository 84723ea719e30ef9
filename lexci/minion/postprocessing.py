"""Gives the link side the target's rewards and the user's steps, without a second open device."""

import queue
from collections.abc import Callable

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.errors import LexciError
from lexci.core.joint import JointSpec
from lexci.core.spec import Spec
from lexci.core.user_code import resolve
from lexci.data.postprocess.agents import JointPipeline
from lexci.data.postprocess.her import Judge
from lexci.data.postprocess.pipeline import Pipeline
from lexci.minion.control.messages import AskRewards, Closed, Event, Opened, Rewards
from lexci.task.goals import GoalTask


class TargetClosedError(Exception):
    """Relabelling needs the target, which is closed just now. Try again later."""


class RemoteJudge:
    """A Judge that asks the control side. One thread asks; `hear` gets all control events."""

    def __init__(self, send: Callable[[AskRewards], None]) -> None:
        self._send = send
        self._answers: queue.SimpleQueue[Rewards | None] | None = None

    def hear(self, event: Event) -> None:
        if isinstance(event, Opened):
            self._answers = queue.SimpleQueue()
        elif self._answers is not None and isinstance(event, Rewards):
            self._answers.put(event)
        elif self._answers is not None and isinstance(event, Closed):
            self._answers.put(None)
            self._answers = None

    def __call__(
        self, achieved: Array, goals: Array, info: dict[str, Array]
    ) -> tuple[Array, Array | None]:
        if (answers := self._answers) is None:
            raise TargetClosedError
        self._send(AskRewards(achieved, goals, info))
        if (answer := answers.get()) is None:
            raise TargetClosedError
        if answer.rewards is None:
            raise LexciError(answer.error)
        return answer.rewards, answer.ends


def pipeline_maker(config: Config, target_judge: Judge | None) -> Callable[[Spec], Pipeline]:
    """Imports the user's steps now, so that a mistake shows before the target is opened."""
    usual = _plain_maker(config, target_judge)
    makers = {
        agent: _plain_maker(own, target_judge)
        for name, own in config.learning_policies.items()
        for agent in config.policies[name].agent_names
    }

    def make(spec: Spec) -> Pipeline:
        if not isinstance(spec, JointSpec):
            return usual(spec)
        agents = {name: makers.get(name, usual)(part.spec) for name, part in spec.parts.items()}
        return JointPipeline(spec, agents=agents)

    return make


def _plain_maker(config: Config, target_judge: Judge | None) -> Callable[[Spec], Pipeline]:
    steps, reward = config.postprocess, config.target.compute_reward
    before = tuple(resolve(config, "postprocess.before", name) for name in steps.before)
    after = tuple(resolve(config, "postprocess.after", name) for name in steps.after)
    judge = (
        target_judge
        if reward is None
        else GoalTask(resolve(config, "target.compute_reward", reward))
    )
    return lambda spec: Pipeline(spec, judge, before, after)
