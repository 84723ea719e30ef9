"""The baseline that acts in a job in place of the policy."""

import inspect
from collections.abc import Callable
from typing import Any

from lexci.core.arrays import Array
from lexci.core.errors import LexciError
from lexci.core.job import Baseline
from lexci.core.loop_state import given_places, input_places
from lexci.core.pid import PidController
from lexci.core.spec import Spec
from lexci.minion.control.bench import LoopParts

# From the policy's input and the observation as the target gave it, to the flat action.
Acting = Callable[[Array, Any], Array]


def start_baseline(baseline: Baseline, spec: Spec, parts: LoopParts) -> Acting | None:
    """For one episode. None where the baseline is the job's policy."""
    references = input_places(spec).references
    if baseline.kind == "pid":
        pid = PidController(spec, baseline.loops)
        return lambda inputs, _: pid(inputs, inputs[references])
    if baseline.kind == "policy":
        return None
    if (controller := parts.baseline) is None:
        raise LexciError("the job is for baseline.controller, which this minion's config lacks")
    if hasattr(controller, "reset"):
        controller.reset()
    act = given_references(getattr(controller, "act", controller), spec)
    return lambda *given: parts.guard.read_action(act(*given), "baseline.controller")


def given_references(controller: Callable[..., Any], spec: Spec) -> Acting:
    """A user's controller, with the references that lexci makes if it has a parameter for them."""
    made = given_places(spec)
    if made.size and _takes_reference(controller):
        return lambda inputs, observation: controller(observation, reference=inputs[made])
    return lambda _, observation: controller(observation)


def _takes_reference(controller: Callable[..., Any]) -> bool:
    try:
        inspect.signature(controller).bind(None, reference=None)
    except (TypeError, ValueError):
        return False
    return True
