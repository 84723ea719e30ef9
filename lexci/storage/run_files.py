"""The files of a run folder that others than its master look for, or that a sweep has too."""

import json
import re
from pathlib import Path
from typing import Any

from lexci.storage.files import write_atomically

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
SUMMARY_FILE = "summary.json"
EVALUATIONS = "evaluations"
LOCK_FILE = ".lock"

_SHARED_PATTERNS = (
    RUN_FILE,
    CONFIG_FILE,
    SUMMARY_FILE,
    f"{EVALUATIONS}/*.json",
    "policies/*/*.lexci",
    "policies/*.lexci",
    "log.csv",
    "validation.csv",
    "episodes/log.episodes",
    "recordings/*.episodes",
)
_SHARED = re.compile(
    "|".join(map(re.escape, _SHARED_PATTERNS))
    .replace(r"/\*/", "/[A-Za-z0-9_-]{1,64}/")  # the name of one of several policies
    .replace(r"\*", "[a-z0-9-]{1,64}")
)


def is_run(folder: Path) -> bool:
    return (folder / RUN_FILE).exists()


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty where there is none yet, or it is damaged."""
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def keep_config(folder: Path, content: bytes, suffix: str = ".yaml") -> None:
    """Add it to configs/ under the next number, unless it is the same as the last there."""
    history = folder / "configs"
    kept = {int(file.stem): file for file in history.glob(f"*{suffix}") if file.stem.isdecimal()}
    last = max(kept, default=0)
    if not kept or kept[last].read_bytes() != content:
        history.mkdir(exist_ok=True)
        write_atomically(history / f"{last + 1:03d}{suffix}", content)


def is_shared(name: str) -> bool:
    """Whether an operator elsewhere may read this file of a run folder. None holds credentials."""
    return _SHARED.fullmatch(name) is not None


def shared_files(folder: Path) -> list[str]:
    """Each comes before those that it refers to, so a copy made in this order lacks nothing."""
    return [
        name
        for pattern in _SHARED_PATTERNS
        for name in sorted(file.relative_to(folder).as_posix() for file in folder.glob(pattern))
        if is_shared(name)
    ]
