"""The seam between exports and their formats: write it, run it, keep it only if it agrees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

from lexci.core.errors import UsageError
from lexci.core.installing import how_to_install
from lexci.core.policy import Policy
from lexci.export.holding import require_held
from lexci.export.judging import Answers, Check, judge
from lexci.export.samples import Pool, Samples

COARSE = 0.05  # an inexact format's error from which on users are warned

Folder = Mapping[str, bytes]  # by file name
Content = TypeVar("Content", bytes, Folder)


@dataclass(frozen=True)
class Format(Generic[Content]):
    """`encode` raises UsageError for a policy that the format cannot hold.

    `run` gives the answers to the samples of each runtime that this machine has.
    """

    name: str
    encode: Callable[[Policy, Samples], Content]
    run: Callable[[Content, Policy, Samples], Mapping[str, Answers]]
    exact: bool = True  # False: the error is reported, not bounded


# The module of each format, the name of its Format there, and the extra that it needs.
_HOMES = {
    "c": ("c", "FOLDER", ""),
    "blob": ("c", "BLOB", ""),
    "onnx": ("onnx", "ONNX", "onnx"),
    "tflite": ("tflite", "FLOAT32", "tflite"),
    "tflite_int8": ("tflite", "INT8", "tflite"),
    "table": ("table", "TABLE", ""),
}
NAMES = tuple(_HOMES)
_EXTRAS = {"onnx": ("onnx", "onnxruntime"), "tflite": ("ai_edge_litert", "flatbuffers")}


@dataclass(frozen=True, eq=False)
class Export:
    content: bytes | Folder
    checks: tuple[Check, ...]  # empty where this machine has no runtime for it
    samples: Samples  # that it was checked on

    @property
    def measure(self) -> str:
        """What the checks' figures are, in words."""
        return "in a probability" if self.samples.probabilities.size else "of the action's range"


def find_format(name: str, points: int | None = None) -> Format[Any]:
    if points is not None:
        if name != "table":
            raise UsageError(f"only a table has points, and the format is {name}")
        from lexci.export.table import table

        return table(points)
    module, attribute, extra = _HOMES[name]
    if missing := [package for package in _EXTRAS.get(extra, ()) if not find_spec(package)]:
        raise UsageError(f"the format {name} needs {missing[0]}; {how_to_install(extra)}")
    found: Format[Any] = getattr(import_module(f"lexci.export.{module}"), attribute)
    return found


def export(policy: Policy, form: Format[Any], pool: Pool) -> Export:
    """Encode on one half of the pool and check on the other. Raises if the check fails."""
    require_held(form.name, policy)
    content = form.encode(policy, pool.samples(policy))
    samples = pool.samples(policy, held_out=True)
    found = form.run(content, policy, samples)
    checks = (judge(name, answers, policy, samples, form.exact) for name, answers in found.items())
    return Export(content, tuple(checks), samples)
