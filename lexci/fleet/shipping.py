"""Finds the user's files that a minion needs on another machine."""

import ast
import importlib.machinery
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lexci.config.schema import Config
from lexci.config.task import Profile
from lexci.storage.run_files import is_run

MOST_BYTES = 256 * 2**20

_SECTIONS = ("target", "task", "baseline", "safety", "postprocess", "policies")
_REFERENCE = re.compile(r"(.+):[\w./-]+")
_MODULES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)


def files_to_ship(config: Config, cwd: Path) -> list[Path]:
    """Those that the config names, the modules and packages beside them, and `fleet.files`."""
    texts: list[str] = []
    _with_texts(config.model_dump(include=set(_SECTIONS)), texts.append)
    plant = config.target.plant
    roots = [Path(name) for key, name in plant if name and key in plant.file_keys] if plant else []
    references = (tracked.reference for tracked in config.task.track.values())
    roots += [Path(each.file) for each in references if isinstance(each, Profile) and each.file]
    for place in {match[1] for text in texts if (match := _REFERENCE.fullmatch(text))}:
        if place.endswith(".py") and Path(place).is_absolute():
            roots += [Path(place), *_code_in(Path(place).parent, set())]
        elif _has_module(cwd, top := place.partition(".")[0]):
            roots += _code_in(cwd, {top})
    for name in config.fleet.files:
        if not Path(name).exists():
            raise config.error("fleet.files", f"names {name}, which does not exist")
        roots.append(Path(name))
    files = sorted({file for root in roots for file in _files_under(root)})
    sizes = {file: file.stat().st_size for file in files}
    if sum(sizes.values()) > MOST_BYTES:
        raise config.error(
            "fleet.files",
            f"and the target's own come to more than {MOST_BYTES // 2**20} MiB, the largest being "
            f"{max(files, key=sizes.__getitem__)}; put large ones on the nodes yourself",
        )
    return files


def mirrored(path: Path) -> str:
    """Where it lies on a node, under the minion's folder of files."""
    return path.relative_to(path.anchor).as_posix()


def relocated(config: Config, files: list[Path]) -> dict[str, Any]:
    """The config's data, with the shipped files' paths relative to that folder's config.

    Paths in `kwargs` stay as they are, since a factory may mean the node's own.
    """
    shipped = {str(path) for file in files for path in (file, *file.parents)}

    def move(text: str) -> str:
        place = match[1] if (match := _REFERENCE.fullmatch(text)) else text
        if Path(place).is_absolute() and place in shipped:
            return f"./{mirrored(Path(place))}{text.removeprefix(place)}"
        return text

    data = config.stored()
    data |= {name: _with_texts(data[name], move) for name in _SECTIONS if name in data}
    data["target"]["kwargs"] = config.target.kwargs
    return data


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _has_module(folder: Path, name: str) -> bool:
    entries = (entry for entry in folder.iterdir() if entry.name.partition(".")[0] == name)
    return name.isidentifier() and any(map(_modules_under, entries))


def _code_in(folder: Path, imported: set[str]) -> list[Path]:
    """A folder without `__init__.py` is a package too, but is told only by its being imported."""
    entries = [entry for entry in folder.glob("*") if not entry.name.startswith(".")]
    plain = {e.name: e for e in entries if e.is_dir() and not any(e.glob("__init__.*"))}
    found = [file for e in entries if e.name not in plain for file in _modules_under(e)]
    code: list[Path] = []
    while found or imported & plain.keys():
        code += found
        imported = imported.union(*map(_imports, found if plain else ()))
        found = [
            file for name in imported & plain.keys() for file in _modules_under(plain.pop(name))
        ]
    return code


def _modules_under(root: Path) -> list[Path]:
    return [file for file in _files_under(root) if file.name.endswith(_MODULES)]


def _imports(file: Path) -> set[str]:
    """The first part of each name that it imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")))
    except (SyntaxError, ValueError, RecursionError):  # then no minion imports it either
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def _files_under(root: Path) -> Iterator[Path]:
    """A run folder has secrets, and hidden files often do."""
    if root.is_file():
        yield root
    elif root.is_dir() and root.name != "__pycache__" and not is_run(root):
        for entry in root.iterdir():
            loops = entry.is_symlink() and root.resolve().is_relative_to(entry.resolve())
            if not entry.name.startswith(".") and not loops:
                yield from _files_under(entry)
