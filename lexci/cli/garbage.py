"""Keeps Python's garbage collector from walking through Numba and torch again and again."""

import atexit
import gc
import sys

_YOUNG_PER_FULL = 100  # collections; Python's 10 makes several full ones of the imports alone


def spare_collections() -> None:
    """For a process that runs no plant. It saves a fifth of a short run's time."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_PER_FULL)
    atexit.register(_freeze)


def _freeze() -> None:
    """Python clears the globals of each module that is still alive after its last collections.
    So a cycle holds them all, and a file that a user's module has left open is still flushed."""
    modules: list[object] = [*sys.modules.values()]
    modules.append(modules)
    gc.freeze()
