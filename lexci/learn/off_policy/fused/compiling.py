"""Loads the compiled update from Numba's cache, or compiles it."""

import logging
from typing import Any

import numpy as np
from numba.core import event

from lexci.config.learning import Algorithm
from lexci.data.replay.buffer import Rows
from lexci.data.replay.memory import Columns
from lexci.learn.networks.parameters import initial_parameters
from lexci.learn.off_policy.fused import loop
from lexci.learn.off_policy.fused.cache import load_or_compile
from lexci.learn.off_policy.fused.fused_update import FusedUpdate
from lexci.learn.off_policy.fused.support import SMALLEST_SPEC
from lexci.learn.scaling import Scaling

log = logging.getLogger(__name__)


def prepare() -> None:
    with event.install_listener("numba:compile", _Announcer()):
        load_or_compile(loop.train, _call_with_nothing)


def _call_with_nothing() -> None:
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
