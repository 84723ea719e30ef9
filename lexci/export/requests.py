"""Exports for a device that is being trained: whether they will fit, and making them."""

from collections.abc import Callable
from itertools import pairwise
from typing import get_args

import numpy as np

from lexci.config.learning import Algorithm
from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import ExportFormat, ExportRequest
from lexci.core.layers import GRU, Activation, Dense
from lexci.core.policy import LOG_SIGMA, MEAN, Policy
from lexci.core.spec import Spec
from lexci.core.text import suggestion
from lexci.export.blob import policy_blob
from lexci.export.formats import Export, export, find_format
from lexci.export.holding import require_held
from lexci.export.samples import Pool

_REMEDIES = {
    "table": "lower target.export.points",
    "tflite": "narrow algorithm.hidden on the master, or ask for tflite_int8",
}


def answer(
    request: ExportRequest,
    policy: Policy,
    pool: Callable[[], Pool] | None = None,
    report: Callable[[str, Export], None] = lambda name, done: None,
) -> bytes:
    """Checked in its runtime, except for a blob, whose runtime would have to be compiled first."""
    _require_runnable(request, policy)
    if request.format == "blob":
        return policy_blob(policy)
    form = find_format(request.format, request.points)
    done = export(policy, form, Pool.for_policy(policy) if pool is None else pool())
    assert isinstance(done.content, bytes)
    report(request.format, done)
    return done.content


def too_large(request: ExportRequest, content: bytes) -> str | None:
    if request.max_bytes is None or len(content) <= request.max_bytes:
        return None
    remedy = _REMEDIES.get(request.format, "narrow algorithm.hidden on the master")
    return (
        f"the policy takes {len(content):,} bytes as {request.format}, and the device has room "
        f"for {request.max_bytes:,}; {remedy}"
    )


def refusal(request: ExportRequest, spec: Spec, config: Config) -> str | None:
    """Why a run's policies cannot be had that way. A minion waits for this, so it runs nothing."""
    if request.format not in (known := get_args(ExportFormat)):
        return f"a minion cannot ask for {request.format:.40}; {suggestion(request.format, known)}"
    if spec.choices:
        return f"{request.format} cannot take a discrete policy"
    if config.exploration.kind == "policy" and request.format != "blob":
        return (
            f"exploration.kind is policy, but {request.format} holds no spread to explore with; "
            "set it to gaussian on the master, or ask for blob"
        )
    try:
        form, policy = (
            find_format(request.format, request.points),
            _stand_in(spec, config.algorithm),
        )
        _require_runnable(request, policy)
        return too_large(request, form.encode(policy, Pool(spec).samples(policy)))
    except LexciError as error:
        return f"the master cannot export: {error}"


def _require_runnable(request: ExportRequest, policy: Policy) -> None:
    require_held(request.format, policy)
    if request.without_recurrent and "recurrent" in policy.traits:
        raise UsageError(
            "the device cannot take a recurrent policy; build it with LEXCI_RECURRENT=1"
        )


def _stand_in(spec: Spec, algorithm: Algorithm) -> Policy:
    """No export of a policy of that algorithm is larger than this one's."""

    def layer(inputs: int, outputs: int, activation: Activation) -> Dense:
        return Dense(np.zeros((outputs, inputs), "f4"), np.zeros(outputs, "f4"), activation)

    size = algorithm.gru_size or 0
    shapes = (3 * size, spec.input_size + spec.action.size), 3 * size, (3 * size, size), 3 * size
    memory = [GRU(*(np.zeros(shape, "f4") for shape in shapes))] if size else []
    widths = [size or spec.input_size, *algorithm.hidden]
    heads = {MEAN: layer(widths[-1], spec.action.size, "tanh")}
    if algorithm.stochastic:
        heads[LOG_SIGMA] = layer(widths[-1], spec.action.size, "linear")
    return Policy(
        spec=spec,
        version=2**63 - 1,
        input_mean=np.zeros(spec.input_size),
        input_scale=np.ones(spec.input_size),
        input_clip=1.0 if algorithm.scale_observations else np.inf,
        trunk=(*memory, *(layer(*pair, algorithm.activation) for pair in pairwise(widths))),
        sees_action=bool(memory),
        heads=heads,
    )
