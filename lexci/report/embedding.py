"""How scripts, styles and data get into a page: the report, or that of `lexci ui`."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

SHARED_SCRIPTS = ("words", "parts", "colours", "film")  # they know neither Plotly nor the data


def generator_tag(command: str) -> str:
    """In a page's head. A command replaces no file but one that it has written itself."""
    return f'<meta name="generator" content="lexci {command}">'


def is_page_of(command: str, path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return generator_tag(command).encode() in file.read(1024)


def shipped(package: str, name: str) -> str:
    return files(f"lexci.{package}").joinpath(name).read_text("utf-8")


def one_script(**names: Sequence[str]) -> str:
    """Of the files in each package's scripts/, in this order."""
    texts = (shipped(package, f"scripts/{name}.js") for package in names for name in names[package])
    return "\n".join(['"use strict";', *texts])


def permits(*scripts: str) -> str:
    """What a content security policy must list to let these run."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in scripts)
    return " ".join(f"'sha256-{digest.decode()}'" for digest in digests)


def as_json(data: Any) -> str:
    """Without any "<", no text can end the element that holds it."""
    return json.dumps(_plain(data), separators=(",", ":")).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    """With JSON's types. What is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return round(value) if value.is_integer() or abs(value) > 1e7 else float(f"{value:.8g}")
    return value
