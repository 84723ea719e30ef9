"""Exports and the report. Each is made by a process of its own, at a lower priority."""

import asyncio
import io
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lexci.core.errors import LexciError, UsageError
from lexci.core.status import RunStatus
from lexci.core.team import Team
from lexci.export.formats import EXPORTERS, find_format, require_held
from lexci.export.samples import Pool
from lexci.storage.policies import load_named_policy, load_policy, policy_file

_OWN = "lexci"  # the policy file as it is
_FILES = {
    _OWN: "policy.lexci",
    "c": "policy-c.zip",
    "blob": "policy.blob",
    "onnx": "policy.onnx",
    "tflite": "policy.tflite",
    "tflite_int8": "policy-int8.tflite",
    "table": "policy-table.csv",
    "lexci2": "policy-lexci2.txt",
}

_T = TypeVar("_T")


class Download(NamedTuple):
    name: str
    content: bytes
    remarks: list[str]


async def made_apart(function: Callable[..., _T], *arguments: Any) -> _T:
    """Their libraries are large and their work is long, and a stop must never wait for either."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _give_way)
    try:
        return await asyncio.wrap_future(pool.submit(function, *arguments))
    except BrokenProcessPool:
        raise LexciError("the process that was to make it has died") from None
    finally:
        pool.shutdown(wait=False)


def _give_way() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        os.nice(5)  # not more, or a busy learner would leave it no time


def source_of(run: Path, policy: str) -> Path:
    """The run, or the folder of that one of its several policies."""
    if policy and policy not in (each.name for each in run.glob("policies/*/")):
        raise UsageError("the run has no such policy")
    return run / "policies" / policy if policy else run


def formats(folder: Path) -> dict[str, Any]:
    """Each format, with why it cannot hold the run's policy."""
    policy = load_named_policy(folder, None)
    samples = Pool.for_policy(policy).samples(policy)

    def problem(name: str) -> str:
        try:
            require_held(form := find_format(name), policy)
            form.encode(policy, samples)
        except LexciError as error:
            return str(error)
        return ""

    return {"formats": [(_OWN, ""), *((name, problem(name)) for name in EXPORTERS)]}


def policy_on_offer(folder: Path) -> dict[str, Any] | None:
    try:
        policy = load_policy(file := policy_file(folder))
    except LexciError:
        return None
    names = {"names": list(policy.members)} if isinstance(policy, Team) else {}
    return {"which": file.stem, "version": policy.version, **names}


def exported(folder: Path, name: str) -> Download:
    """Checked on the run's episodes, as by `lexci export`."""
    from lexci.app.exporting import export_policy

    if name == _OWN:
        return Download(_FILES[name], policy_file(folder).read_bytes(), [])
    if name not in EXPORTERS:
        raise UsageError("there is no such format")
    logging.getLogger("lexci").addHandler(warnings := BufferingHandler(100))
    with tempfile.TemporaryDirectory() as place:
        done = export_policy(folder, name, Path(place, "policy"))
    checks = (f"In {c.runtime} it is off by at most {c.largest:.2g}" for c in done.checks)
    remarks = [f"{check} {done.measure}." for check in checks] or [
        "It is not checked: the machine of lexci ui has nothing to run it with."
    ]
    remarks += [f"Warning: {record.getMessage()}." for record in warnings.buffer]
    if isinstance(done.content, bytes):
        return Download(_FILES.get(name, f"policy.{name}"), done.content, remarks)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as files:
        for file, content in done.content.items():
            files.writestr(f"policy/{file}", content)
    return Download(_FILES.get(name, f"policy-{name}.zip"), archive.getvalue(), remarks)


def report(folder: Path, name: str, status: RunStatus) -> Download:
    from lexci.app.reporting import render_report

    return Download("report.html", render_report({name: (folder, status)}), [])
