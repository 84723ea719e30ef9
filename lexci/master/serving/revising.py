"""Lets a resume change the run's spec and task, and keeps out minions that have not changed."""

import contextlib
import logging
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from lexci.config.conditions import checksum_of_task, conditions_of
from lexci.config.schema import Config
from lexci.core.errors import DataError, LexciError
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.master.persistence.run_folder import RunFolder
from lexci.storage.revisions import Revision
from lexci.targets.describing import describe_recorded
from lexci.targets.mapping import check_same_plant, map_controller
from lexci.targets.matching import elements_of, observed_elements
from lexci.task.reward import reward_of

log = logging.getLogger(__name__)

# With the section of a kind of plant, these say what a spec has beyond the target's own spaces.
_SHAPING_KEYS = (
    *("target.observation_names", "target.action_names", "target.residual", "target.plant"),
    *("safety.action_low", "safety.action_high", "safety.action_rate", "safety.rest_action"),
    *("realtime.observation_history", "realtime.action_history"),
)
_EPISODES_TRIED = 3


class Reviser:
    """The first target that a resumed master meets may revise the run, and no later one.

    That is one which it opens or starts itself. It waits for somebody else's minion only if its
    own config has changed, so that a minion alone can never change a run.
    """

    def __init__(self, config: Config, folder: RunFolder) -> None:
        self._config, self._folder, self._log = config, folder, folder.episodes
        self._task = checksum_of_task(conditions_of(config))
        self._earlier = folder.last_config()
        self._is_restated = _shaping(self._earlier or config) != _shaping(config)
        self.is_open = self._log.spec is not None
        if self.is_open and (self._earlier or config).target.model and not config.target.model:
            log.warning(
                "a plant model has simulated the stored steps, and the learner takes them for real "
                "ones; a new run with init_from takes only the policy"
            )
        self._new_task = self._changed_task() if self.is_open else None
        self.awaits_target = self.is_open and (self._is_restated or self._new_task is not None)
        if self._new_task is not None:
            reward_of(config, self._log.revisions[-1].spec)  # the stored steps will need it

    def close(self) -> None:
        self.is_open = self.awaits_target = False

    def objection(self, hello: Hello) -> str | None:
        """To a minion that still has what the run has left behind."""
        former = set(map(self._stated_task, self._log.revisions)) - {self._task, ""}
        if hello.task_checksum in former:
            return "the run's task has changed; restart this minion with the new task section"
        if self.is_open and self._is_restated and self._is_outdated(hello.spec):
            return "the run's signals or limits have changed; restart this minion with the new ones"
        return None

    def revise(self, spec: Spec) -> str | None:
        """Returns why the run cannot go on with that target."""
        last = self._log.revisions[-1]
        if difference := (old := last.spec).difference(spec):
            if self._config.policies:
                advice = "start a new run, with this one as its init_from and its recordings"
                return f"{difference}, and several policies cannot follow a change; {advice}"
            try:
                check_same_plant(map_controller(old, spec))
            except DataError as error:
                return f"{error}; start a new run, which can take this one as its recordings"
        elif not any(name or unit for name, unit in _names(spec)) or _names(spec) == _names(old):
            spec = old
        if spec is not old or self._new_task is not None:
            task = self._folder.task_of(last) if self._new_task is None else self._new_task
            self._log.begin(spec, self._folder.next_policy_version(), task)
        self.close()
        return None

    def _stated_task(self, revision: Revision) -> str:
        return self._folder.task_of(revision).partition("+")[0]

    def _changed_task(self) -> str | None:
        """The next revision's checksum. A number tells apart two tasks that read alike."""
        last = self._log.revisions[-1]
        if self._stated_task(last) != self._task:
            return self._task
        return f"{self._task}+{last.number + 1}" if self._scores_otherwise(last) else None

    def _scores_otherwise(self, last: Revision) -> bool:
        """No checksum covers the modules that a reward function uses, so it is tried out."""
        if self._config.task.reward is None:
            return False
        offsets = (at for at in reversed(self._log.offsets()) if self._log.revision_at(at) is last)
        episodes = (upload.episode for upload in map(self._log.read, offsets) if upload)
        whole = (each for each in episodes if not (each.first_step or each.set_aside))
        with contextlib.suppress(Exception):  # the function may exist at the bench alone
            reward, tried = reward_of(self._config, last.spec), list(islice(whole, _EPISODES_TRIED))
            assert reward is not None
            return not all(np.allclose(reward.rescored(e).rewards, e.rewards) for e in tried)
        return False

    def _is_outdated(self, spec: Spec) -> bool:
        """Whether it is the old one, although the two configs make different specs of that."""
        old = self._log.revisions[-1].spec
        if old.difference(spec) or self._earlier is None:
            return False
        before, now = (_described(config, old) for config in (self._earlier, self._config))
        if before is None or now is None:
            return before is not None
        return bool(now.difference(old) and now.difference(before))


def _shaping(config: Config) -> list[Any]:
    values = attrgetter(*_SHAPING_KEYS)(config)
    return [value.model_dump() if hasattr(value, "model_dump") else value for value in values]


def _names(spec: Spec) -> list[tuple[str, str]]:
    return [
        (value.name, value.unit) for value in (*observed_elements(spec), *elements_of(spec.action))
    ]


def _described(config: Config, spec: Spec) -> Spec | None:
    with contextlib.suppress(LexciError):
        return describe_recorded(config, spec)
    return None
