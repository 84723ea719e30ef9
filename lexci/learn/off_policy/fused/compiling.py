"""Loads the compiled update from Numba's cache, or compiles it."""

import contextlib
import logging
from typing import Any

import numpy as np
from numba.core import event
from numba.core.errors import NumbaError

from lexci.config.learning import Algorithm
from lexci.core.errors import describe
from lexci.data.replay.buffer import Rows
from lexci.data.replay.memory import Columns
from lexci.learn.networks.parameters import initial_parameters
from lexci.learn.off_policy.fused import loop
from lexci.learn.off_policy.fused.fused_update import FusedUpdate
from lexci.learn.off_policy.fused.support import SMALLEST_SPEC
from lexci.learn.scaling import Scaling

log = logging.getLogger(__name__)


def prepare() -> None:
    if loop.train.signatures:
        return
    with event.install_listener("numba:compile", _Announcer()):
        try:
            loop.train.enable_caching()
            _call_with_nothing()
        except NumbaError:
            raise
        except Exception as error:  # no folder for the cache, a full disk, a damaged file
            log.warning("cannot use the cache of compiled code: %s", describe(error))
            with contextlib.suppress(OSError):
                loop.train._cache.flush()  # so that the next run can fill it again
            loop.train._cache.disable()
            _call_with_nothing()


def _call_with_nothing() -> None:
    """No update, but with arguments of the types that every call has."""
    spec, settings = SMALLEST_SPEC, Algorithm(hidden=[], batch_size=1)
    parameters = initial_parameters(spec, settings, np.random.default_rng(0))
    update = FusedUpdate(spec, settings, parameters)
    columns: Columns = {}
    columns |= dict.fromkeys(("inputs", "actions", "next_inputs"), np.zeros((1, 1), np.float32))
    columns |= dict.fromkeys(("rewards", "discounts", "weights"), np.zeros(1, np.float32))
    noise = np.zeros((0, 2, 1, 1), np.float32)
    update.train(Rows(columns, np.zeros((0, 1), np.int64)), noise, Scaling(spec, True, True))


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is loop.train:
            log.info("compiling the fused update for this machine; later runs start without that")

    def on_end(self, ended: Any) -> None:
        pass
