"""The seam between exports and their formats: write it, run it, keep it only if it agrees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import LexciError, UsageError
from lexci.core.policy import Policy, Trait
from lexci.core.spec import Spec
from lexci.export.samples import Pool, Samples

TOLERANCE = 1e-5  # of the action's range
COARSE = 0.05  # an inexact format's error from which on users are warned

Folder = Mapping[str, bytes]  # by file name
Content = TypeVar("Content", bytes, Folder)


@dataclass(frozen=True)
class Format(Generic[Content]):
    """`encode` raises UsageError for a policy that the format cannot hold.

    `run` gives, for each runtime that this machine has, its actions on the samples less the
    expected ones, as a matrix of shape (rows, action size).
    """

    encode: Callable[[Policy, Samples], Content]
    run: Callable[[Content, Policy, Samples], Mapping[str, Array]]
    exact: bool = True  # False: the error is reported, not bounded
    traits: tuple[Trait, ...] = ()  # of the policies that it holds, beside plain ones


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


@dataclass(frozen=True)
class Check:
    """How far one runtime's actions are from the policy's, as fractions of the action's range."""

    runtime: str
    largest: float
    mean: float


@dataclass(frozen=True, eq=False)
class Export:
    content: bytes | Folder
    checks: tuple[Check, ...]  # empty where this machine has no runtime for it
    samples: Samples  # that it was checked on


def find_format(name: str, points: int | None = None) -> Format[Any]:
    if points is not None:
        if name != "table":
            raise UsageError(f"only a table has points, and the format is {name}")
        from lexci.export.table import table

        return table(points)
    module, attribute, extra = _HOMES[name]
    if missing := [package for package in _EXTRAS.get(extra, ()) if not find_spec(package)]:
        raise UsageError(
            f"the format {name} needs {missing[0]}; run pip install '.[{extra}]' in lexci's folder"
        )
    found: Format[Any] = getattr(import_module(f"lexci.export.{module}"), attribute)
    return found


def export(policy: Policy, form: Format[Any], pool: Pool) -> Export:
    """Encode on one half of the pool and check on the other. Raises if the check fails."""
    policy.require_only(form.traits, "this format")
    content = form.encode(policy, pool.samples(policy))
    samples = pool.samples(policy, held_out=True)
    checks = []
    for runtime, differences in form.run(content, policy, samples).items():
        errors = share_of_range(differences, policy.spec)
        check = Check(runtime, float(errors.max()), float(errors.mean()))
        if not np.all(errors <= (tolerance(policy.spec) if form.exact else np.inf)):
            raise LexciError(
                f"in {runtime} the export differs from the policy by {check.largest:.2g} of the "
                f"action's range, and {TOLERANCE:g} is allowed; it was not kept"
            )
        checks.append(check)
    return Export(content, tuple(checks), samples)


def share_of_range(differences: Array, spec: Spec) -> Array:
    shares: Array = np.abs(differences) / (spec.action.high - spec.action.low).ravel()
    return shares


def tolerance(spec: Spec) -> Array:
    """For a narrow range far from zero, a float32 cannot come closer than its own spacing."""
    largest = np.maximum(np.abs(spec.action.low), np.abs(spec.action.high)).ravel()
    spacing = share_of_range(np.spacing(largest.astype(np.float32)), spec)
    return (2 * spacing).clip(min=TOLERANCE)
