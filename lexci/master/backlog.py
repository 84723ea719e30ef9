"""Joins a checkpoint to the episode log that has gone on beyond it."""

from pathlib import Path

import numpy as np

from lexci.master.board import Board
from lexci.master.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from lexci.master.receipt import Receipt
from lexci.storage.episode_log import EpisodeLog

_LOST = -1  # no upload ever has this offset


def pick_up(folder: Path, keep: int, episodes: EpisodeLog, board: Board) -> Checkpoint | None:
    """The checkpoint to go on from. What came after it goes on the board, as if just arrived.

    Call it before anything new is stored.
    """
    offsets = episodes.offsets()
    if (checkpoint := load_checkpoint(folder)) is not None:
        if _forget_lost_end(checkpoint, episodes.path.stat().st_size):
            save_checkpoint(folder, checkpoint, keep)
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
    trainer = checkpoint["trainer"].arrays
    for arrays, name in ((run.arrays, "pending"), (trainer, "offsets"), (trainer, "takeovers")):
        if name in arrays:
            arrays[name] = np.where(arrays[name] >= log_size, _LOST, arrays[name])
    return True
