"""The files of a run folder that others than its master look for, or that a sweep has too."""

import json
from pathlib import Path
from typing import Any

from lexci.storage.files import write_atomically

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
SUMMARY_FILE = "summary.json"
EVALUATIONS = "evaluations"
LOCK_FILE = ".lock"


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
