"""Finds the user's code that a config names."""

import importlib
import importlib.util
import sys
import zlib
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from lexci.core.errors import UsageError, describe
from lexci.core.text import suggestion


class Keys(Protocol):
    """A config or a map, which knows where each of its keys stands."""

    def error(self, key: str, message: str) -> UsageError: ...


def resolve(config: Keys, key: str, reference: str, method: str = "") -> Callable[..., Any]:
    """The callable behind `file.py:name` or `module:name`, which stands under `key`.

    With a `method`, it may also be an object that has this.
    """
    place, _, name = reference.rpartition(":")
    module = imported(config, key, Path(place) if place.endswith(".py") else place)
    try:
        found: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        names = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        raise config.error(key, f"names no {name} in {place}; {suggestion(name, names)}") from None
    if not callable(getattr(found, method, found)):
        raise config.error(key, f"names {name}, which is no function or class")
    return found  # type: ignore[no-any-return]


def imported(config: Keys, key: str, place: Path | str) -> ModuleType:
    """The file, or the module of that name, that stands under `key`."""
    if isinstance(place, Path) and not place.is_file():
        raise config.error(key, f"names {place}, which does not exist; paths start at the config")
    try:
        return _import_file(place) if isinstance(place, Path) else _import_module(place)
    except (Exception, SystemExit) as error:  # a script may parse arguments, or exit
        raise config.error(key, f"cannot be imported: {describe(error)}") from None


def _import_module(name: str) -> ModuleType:
    # As under `python -m`; a console script would not look in the current folder.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    name = f"_lexci_{path.stem}_{zlib.crc32(bytes(path)):08x}".replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import the files beside it
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
