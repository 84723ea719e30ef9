"""Numba's cache of compiled code. Where that cannot be used, a run only starts more slowly."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

from numba.core.errors import NumbaError

from lexci.core.errors import describe

log = logging.getLogger(__name__)


def load_or_compile(function: Any, call: Callable[[], object]) -> None:
    """`call` calls that Numba function, with arguments of the types that every call has."""
    if function.signatures:
        return
    try:
        function.enable_caching()
        call()
    except NumbaError:
        raise
    except Exception as error:  # no folder for the cache, a full disk, a damaged file
        log.warning("cannot use the cache of compiled code: %s", describe(error))
        with contextlib.suppress(OSError):
            function._cache.flush()  # so that the next run can fill it again
        function._cache.disable()
        call()
