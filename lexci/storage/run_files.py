"""The files of a run folder that others than its master look for."""

import json
from pathlib import Path
from typing import Any

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
SUMMARY_FILE = "summary.json"
LOCK_FILE = ".lock"


def is_run(folder: Path) -> bool:
    return (folder / RUN_FILE).exists()


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty where there is none yet, or it is damaged."""
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
