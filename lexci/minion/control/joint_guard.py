"""The one guard of a target with several agents."""

from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.joint import ACTING, ENDED, JointSpec
from lexci.core.loop_state import LoopState
from lexci.minion.control.guard import Guard


class JointGuard(Guard):
    """Limits, the hook and trips are those of the whole target. Only the masks are each agent's."""

    def __init__(self, spec: JointSpec, *others: Any) -> None:
        super().__init__(spec, *others)
        self._parts = spec.parts

    def apply(self, proposed: Array, observation: Any, state: LoopState) -> tuple[Array, int]:
        masks = {  # read before the hook, which could write into the observation
            agent: part.spec.allowed(np.concatenate(part.spec.read(observation[agent]), axis=None))
            for (agent, part), ended in zip(self._parts.items(), observation[ENDED], strict=True)
            if part.spec.mask is not None and ended == ACTING
        }
        applied, flags = super().apply(proposed, observation, state)
        for agent, allowed in masks.items():
            part = self._parts[agent]
            if np.any(part.spec.chosen(action := applied[part.actions]) > allowed):
                raise DataError(f"the action {action} is not allowed for {agent}")
        return applied, flags
