"""The equations of pcgym's plants."""

import importlib.util
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any


def pcgym_model(name: str) -> Any:
    """Called with a state and inputs, it gives a list of rates. "casadi" makes it use NumPy."""
    return getattr(_model_classes(), name)(int_method="casadi")


@cache
def _model_classes() -> ModuleType:
    """Loads that one file, since the whole package imports solvers for several seconds."""
    package = importlib.util.find_spec("pcgym")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("this plant needs pcgym: pip install 'lexci[bench]'")
    path = Path(package.origin).with_name("model_classes.py")
    spec = importlib.util.spec_from_file_location("pcgym.model_classes", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
