"""lexci report."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lexci.app.operating import Operator, last_status
from lexci.core.errors import LexciError, UsageError
from lexci.core.status import RunStatus
from lexci.core.text import suggestion
from lexci.core.version import __version__
from lexci.master.persistence.run_folder import read_run_file
from lexci.report.configs import differing_keys, seed_groups
from lexci.report.embedding import is_page_of
from lexci.report.page import render
from lexci.report.run import RunReader
from lexci.storage.files import drafted
from lexci.storage.run_files import RUN_FILE, is_run

log = logging.getLogger(__name__)

_DEPTH = 3  # to which a folder is searched for runs


def write_report(
    paths: Sequence[Path], out: Path, title: str | None = None, inputs: Sequence[str] = ()
) -> int:
    """Returns the number of runs. It changes nothing in their folders."""
    folders = list(dict.fromkeys(run.resolve() for path in paths for run in _runs_in(path)))
    if out.exists() and not is_page_of("report", out):
        raise UsageError(f"{out} exists and is no lexci report; choose another --out")
    common = os.path.commonpath([folder.parent for folder in folders])
    names = [folder.relative_to(common).as_posix() for folder in folders]
    for folder in folders:
        read_run_file(folder)  # refuses a newer format
    runs = {name: (folder, _status(folder)) for name, folder in zip(names, folders, strict=True)}
    page = render_report(runs, title, inputs)
    with drafted(out) as draft:
        draft.write_bytes(page)
    return len(runs)


def render_report(
    named: Mapping[str, tuple[Path, RunStatus]],
    title: str | None = None,
    inputs: Sequence[str] = (),
) -> bytes:
    names, runs, configs, known = list(named), [], [], []
    for name, (folder, status) in named.items():
        reader = RunReader(folder, status)
        runs.append({"name": name, **reader.describe(inputs)})
        configs.append(reader.settings)
        known += reader.input_names
        for problem in reader.problems:
            log.warning("%s: %s", name, problem)
    for name in inputs:
        if name not in known:
            raise UsageError(f"--inputs: {name} is no observation; {suggestion(name, known)}")
    data = {
        "written": time.strftime("%Y-%m-%d %H:%M %Z"),
        "version": __version__,
        "runs": runs,
        "groups": seed_groups(names, configs),
        "differing": differing_keys(configs),
    }
    return render(title or (names[0] if len(names) == 1 else f"{len(names)} runs compared"), data)


def _runs_in(path: Path) -> list[Path]:
    if is_run(path):
        return [path]
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    patterns = ("*/" * depth + RUN_FILE for depth in range(1, _DEPTH + 1))
    if not (runs := sorted(file.parent for pattern in patterns for file in path.glob(pattern))):
        raise UsageError(f"{path} is no run folder, and holds none")
    return runs


def _status(folder: Path) -> RunStatus:
    try:
        return Operator(folder).status()
    except LexciError:  # its files are enough
        return replace(last_status(folder), status="running", doing="its master does not answer")
