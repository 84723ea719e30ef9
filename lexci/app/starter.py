"""Writes a first config and stub."""

import json
import sys
from pathlib import Path

from lexci.config.reference import json_schema
from lexci.config.shipped import STARTER_CONFIG, shipped_folder
from lexci.core.errors import UsageError
from lexci.core.text import printable

SCHEMA_FILE = "lexci.schema.json"
_DEVICE = "YOURS: names the bench. Use the same name in every config that drives it"
_SUFFIXES = (".yaml", ".py", ".c", ".xml", ".dbc", ".a2l")


def write_starter(folder: Path, kind: str) -> list[Path]:
    """The config, the stub's files and the schema, in that order. Nothing is overwritten."""
    texts = _stub(kind)
    config = f"# yaml-language-server: $schema={SCHEMA_FILE}\n{texts.pop(STARTER_CONFIG)}"
    if kind != "fmu":
        name = json.dumps(printable(folder.resolve().name) or "bench", ensure_ascii=False)
        config = config.replace("target:\n", f"target:\n  device: {name}  # {_DEVICE}\n", 1)
    if sys.platform == "win32":  # where the simulated CAN adapter cannot be a pseudo-terminal
        config = config.replace("channel: ./adapter", "channel: socket://127.0.0.1:50517")
    texts = {STARTER_CONFIG: config, **texts, SCHEMA_FILE: json_schema()}
    files = {folder / name: text for name, text in texts.items()}
    if taken := [path for path in files if path.exists()]:
        raise UsageError(f"{taken[0]} exists; name another folder: lexci init FOLDER")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return list(files)


def _stub(kind: str) -> dict[str, str]:
    """Its files by name. A kind has a folder of its own, or two files in `python`."""
    stubs = shipped_folder("minion_stubs")
    if (own := stubs / kind).is_dir():
        paths = [path for path in sorted(own.rglob("*")) if path.suffix in _SUFFIXES]
        return {str(path.relative_to(own)): path.read_text("utf-8") for path in paths}
    config, code = (
        (stubs / "python" / f"{kind}{suffix}").read_text("utf-8") for suffix in (".yaml", ".py")
    )
    return {STARTER_CONFIG: config.replace(f"./{kind}.py:", "./bench.py:"), "bench.py": code}
