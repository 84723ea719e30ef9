"""Saves a run when that is due, and picks it up again from its checkpoint and its episode log."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from lexci.config.running import Checkpoints
from lexci.core.learner import State
from lexci.core.policy import Policy
from lexci.master.persistence.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.progress import Progress
from lexci.master.scheduling.receipt import Receipt

log = logging.getLogger(__name__)

_LOST = -1  # no upload ever has this offset


class Checkpointer:
    """Each part of a run names the values that it wants saved, and gets back the last ones."""

    def __init__(self, settings: Checkpoints, folder: RunFolder, last: Checkpoint | None) -> None:
        self._settings, self._folder = settings, folder
        self._last = {} if last is None else last["run"].values
        self._tracked: dict[str, Callable[[], Any]] = {}
        self.progress: Progress = self.keep("progress", Progress)
        self._saved_cycles: int = self.progress.cycles
        self._saved_at, self._failed = time.monotonic(), False

    def track(self, name: str, current: Callable[[], Any], first: Any = None) -> Any:
        """Save `current()` from now on. Returns what was saved last, or else `first`."""
        self._tracked[name] = current
        return self._last.get(name, first)

    def keep(self, name: str, make: Callable[..., Any], **first: Any) -> Any:
        """A dataclass as it was saved last, or else made of `first`. It is saved from now on."""
        kept = make(**first | self.track(name, lambda: asdict(kept), {}))
        return kept

    def is_due(self) -> bool:
        if every := self._settings.every_seconds:
            return time.monotonic() - self._saved_at >= every
        return self.progress.cycles > self._saved_cycles

    def save(
        self,
        parts: Checkpoint,
        pending: list[Receipt],
        policies: Mapping[str, Policy],
        summary: dict[str, Any],
    ) -> None:
        """A disk that refuses it costs nothing yet: the last one and the log still resume."""
        arrays = {"pending": np.array([receipt.offset for receipt in pending], np.int64)}
        run = State(arrays, {name: current() for name, current in self._tracked.items()})
        folder, problem = self._folder, None
        for write in (  # the small files may fit where the checkpoint does not
            partial(save_checkpoint, folder.checkpoints, parts | {"run": run}, self._settings.keep),
            *(partial(folder.save_policy, *each) for each in policies.items()),
            partial(folder.write_summary, summary),
        ):
            try:
                write()
            except OSError as error:
                problem = error.strerror
        if problem and (not self._failed or summary["status"] != "running"):
            log.warning("cannot save a checkpoint in %s: %s", folder.path, problem)
        self._failed = problem is not None
        self._saved_at, self._saved_cycles = time.monotonic(), self.progress.cycles


def pick_up(folder: RunFolder, board: Board) -> Checkpoint | None:
    """The checkpoint to go on from. What came after it goes on the board, as if just arrived.

    Call it before anything new is stored.
    """
    episodes = folder.episodes
    offsets = episodes.offsets()
    if (checkpoint := load_checkpoint(folder.checkpoints)) is not None:
        if _forget_lost_end(checkpoint, episodes.intact_size):
            save_checkpoint(folder.checkpoints, checkpoint, keep=None)
        run = checkpoint["run"]
        pending, position = set(run.arrays["pending"].tolist()), run.values["position"]
        offsets = [offset for offset in offsets if offset in pending or offset >= position]
    for offset in offsets:
        if upload := episodes.read(offset):
            board.deliver(Receipt.of(upload, offset))
    return checkpoint


def _forget_lost_end(checkpoint: Checkpoint, log_size: int) -> bool:
    """Where damage has shortened the log, new uploads will take the offsets of lost ones."""
    run = checkpoint["run"]
    if run.values["position"] <= log_size:
        return False
    run.values["position"] = log_size
    trainers = (part.arrays for name, part in checkpoint.items() if name.endswith("trainer"))
    for arrays, name in ((run.arrays, "pending"), *product(trainers, ("offsets", "takeovers"))):
        if name in arrays:
            arrays[name] = np.where(arrays[name] >= log_size, _LOST, arrays[name])
    return True
