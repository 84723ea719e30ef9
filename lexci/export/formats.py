"""The seam between exports and their formats: write it, run it, keep it only if it agrees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

from lexci.core.errors import UsageError
from lexci.core.installing import how_to_install
from lexci.core.policy import Policy, Trait
from lexci.core.registry import Registry
from lexci.core.spec import Spec
from lexci.export.samples import Pool, Samples
from lexci.export.verification import Answers, Check, measure_of, verify

EXPORTERS = Registry(
    "lexci.exporters",
    c="lexci.export.c:FOLDER",
    blob="lexci.export.c:BLOB",
    onnx="lexci.export.onnx:ONNX",
    tflite="lexci.export.tflite:FLOAT32",
    tflite_int8="lexci.export.tflite:INT8",
    table="lexci.export.table:TABLE",
    lexci2="lexci.legacy.block:BYTE_LIST",
)
COARSE = 0.05  # an inexact format's error from which on users are warned
_WHOLE = 2**24  # up to here, a float32 holds every whole number

Folder = Mapping[str, bytes]  # by file name
Content = TypeVar("Content", bytes, Folder)


@dataclass(frozen=True)
class Exporter(Generic[Content]):
    """`encode` raises UsageError for a policy that the format cannot hold.

    `run` gives the answers to the samples of each runtime that this machine has.
    """

    name: str
    encode: Callable[[Policy, Samples], Content]
    run: Callable[[Content, Policy, Samples], Mapping[str, Answers]]
    # What it holds beside dense networks with continuous actions. None: `encode` alone decides.
    traits: tuple[Trait, ...] | None = ()
    exact: bool = True  # False: the error is reported, not bounded

    def with_options(self, **options: Any) -> Self:
        return replace(self, encode=partial(self.encode, **options))


@dataclass(frozen=True, eq=False)
class VerifiedExport:
    content: bytes | Folder
    checks: tuple[Check, ...]  # empty where this machine has no runtime for it
    samples: Samples  # that it was checked on
    spec: Spec

    @property
    def measure(self) -> str:
        """What the checks' figures are, in words."""
        return measure_of(self.spec)


def find_format(name: str, points: int | None = None) -> Exporter[Any]:
    if points is not None and name != "table":
        raise UsageError(f"only a table has points, and the format is {name}")
    try:
        form = EXPORTERS[name]
    except ModuleNotFoundError as error:  # the names of lexci's own begin with their extras'
        advice = how_to_install(name.partition("_")[0])
        raise UsageError(f"the format {name} needs {error.name}; {advice}") from None
    if not isinstance(form, Exporter):
        raise UsageError(f"{name} in lexci.exporters must be an Exporter, not {form!r:.80}")
    return form if points is None else form.with_options(points=points)


def export(policy: Policy, form: Exporter[Any], pool: Pool) -> VerifiedExport:
    """Encode on one half of the pool and check on the other. Raises if the check fails."""
    require_held(form, policy)
    content = form.encode(policy, pool.samples(policy))
    samples = pool.samples(policy, held_out=True)
    found = form.run(content, policy, samples)
    checks = (verify(name, answers, policy, samples, form.exact) for name, answers in found.items())
    return VerifiedExport(content, tuple(checks), samples, policy.spec)


def require_held(form: Exporter[Any], policy: Policy) -> None:
    if form.traits is None:
        return
    try:
        policy.require_only(form.traits, f"the format {form.name}")
    except UsageError as error:
        raise UsageError(f"{error}; {_other_formats(policy)}") from None
    spec = policy.spec
    if (far := abs(spec.entries[1]).max(initial=0)) > _WHOLE:
        raise UsageError(
            f"an export gives its action as a float32, which holds whole numbers up to "
            f"±{_WHOLE:,}, and this one reaches ±{far:,.0f}"
        )


def _other_formats(policy: Policy) -> str:
    """Those that hold it, or else what keeps a format from being asked."""
    able, problems = [], []
    for name in EXPORTERS:
        try:
            if set(policy.traits) <= set(find_format(name).traits or ()):
                able.append(name)
        except UsageError as error:
            problems.append(str(error))
    return f"choose {' or '.join(able)}" if able else next(iter(problems), "no format can")
