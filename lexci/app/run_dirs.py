"""Where runs go, and which one is meant when none is named."""

import itertools
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from lexci.config.loader import ConfigLike
from lexci.config.shipped import STARTER_CONFIG
from lexci.core.errors import UsageError
from lexci.storage.run_files import RUN_FILE, is_run

RUNS = Path("runs")


def run_name(config: Path) -> str:
    """Every config from lexci init has the same name, so its folder tells the benches apart."""
    folder = config.resolve().parent
    in_own_folder = config.name == STARTER_CONFIG and folder != Path.cwd() and folder.name
    return folder.name if in_own_folder else config.stem


def new_run_dir(name: str) -> Path:
    """The process id keeps apart masters that start in the same second."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = (RUNS / f"{stem}-{n}" for n in itertools.count(os.getpid()))
    return next(path for path in candidates if not path.exists())


def newest_run_dir(name: str | None = None, mark: str = RUN_FILE) -> Path:
    """The run, or sweep, under runs/ that began or resumed last, of that config or of any."""
    pattern = re.compile(".*" if name is None else re.escape(name) + r"-\d{8}-\d{6}-\d+")
    files = [path for path in RUNS.glob(f"*/{mark}") if pattern.fullmatch(path.parent.name)]
    if not files:
        wanted = Path(mark).stem + (f" of {name}" if name else "")
        raise UsageError(f"found no {wanted} in {RUNS}/; name its folder")
    return max(files, key=lambda path: path.stat().st_mtime).parent


def choose_run_dir(
    config: ConfigLike, run_dir: str | os.PathLike[str] | None, resume: bool
) -> Path:
    if run_dir is not None:
        return Path(run_dir).expanduser()
    file = None if isinstance(config, Mapping) else Path(config)
    if resume and file and is_run(file.parent):
        return file.parent
    name = run_name(file) if file else "run"
    return newest_run_dir(name) if resume else new_run_dir(name)
