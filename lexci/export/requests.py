"""Exports for a device that is being trained: whether they will fit, and making them."""

from collections.abc import Callable
from typing import get_args

from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import ExportFormat, ExportRequest
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.text import suggestion
from lexci.export.blob import policy_blob
from lexci.export.formats import VerifiedExport, export, find_format, require_held
from lexci.export.samples import Pool
from lexci.export.stand_in import stand_in

_REMEDIES = {
    "table": "lower target.export.points",
    "tflite": "narrow algorithm.hidden on the master, or ask for tflite_int8",
}


def answer(
    request: ExportRequest,
    policy: Policy,
    pool: Callable[[], Pool] | None = None,
    report: Callable[[str, VerifiedExport], None] = lambda name, done: None,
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
    try:
        form, policy = (
            find_format(request.format, request.points),
            stand_in(spec, config.learner_settings),
        )
        _require_runnable(request, policy)
        return _no_noise(request, spec, config) or too_large(
            request, form.encode(policy, Pool(spec).samples(policy))
        )
    except LexciError as error:
        return f"the master cannot export: {error}"


def _no_noise(request: ExportRequest, spec: Spec, config: Config) -> str | None:
    """Any format that takes a discrete policy also gives its probabilities."""
    noise = config.exploration
    held = {"kind": noise.kind, "warmup": noise.warmup if noise.warmup_steps else None}
    if (
        request.format == "blob"
        and spec.choices
        and (keys := [k for k in held if held[k] == "held"])
    ):
        return f"exploration.{keys[0]} is held, which the C runtime cannot do with discrete actions"
    if noise.kind != "policy" or request.format == "blob" or not spec.continuous.size:
        return None
    name = request.format
    if config.algorithm.on_policy:
        return f"PPO explores with the policy's own spread, but {name} holds none; ask for blob"
    return (
        f"exploration.kind is policy, but {name} holds no spread to explore with; "
        "set it to gaussian on the master, or ask for blob"
    )


def _require_runnable(request: ExportRequest, policy: Policy) -> None:
    require_held(find_format(request.format), policy)
    if request.without_recurrent and "recurrent" in policy.traits:
        raise UsageError(
            "the device cannot take a recurrent policy; build it with LEXCI_RECURRENT=1"
        )
