"""The episodes that a control process spools by itself when its minion has died."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lexci.core.job import Upload
from lexci.core.spec import Spec


@dataclass(frozen=True, eq=False)
class SpoolAddress:
    """Where they go. It is sent to the control process before its first job."""

    folder: Path  # the spool's, for this run
    minion: str
    spec: Spec


class UploadBackup:
    """Holds each upload until the link side has confirmed it. Without a spool it holds none."""

    def __init__(self, confirmed: Sequence[float]) -> None:
        """`confirmed` is shared memory, to spare a message: how many the link side has taken on."""
        self.spool: SpoolAddress | None = None
        self._confirmed = confirmed
        self._held: deque[tuple[int, Upload]] = deque()
        self._count = self._written = 0
        self._writing = threading.Lock()

    def hold(self, upload: Upload) -> None:
        self._count += 1
        while self._held and self._held[0][0] <= self._confirmed[0]:
            self._held.popleft()
        if self.spool is not None:
            self._held.append((self._count, upload))

    @property
    def is_settled(self) -> bool:
        return not self._unconfirmed()

    def _unconfirmed(self) -> list[tuple[int, Upload]]:
        safe = max(self._confirmed[0], self._written)
        return [(number, upload) for number, upload in self._held.copy() if number > safe]

    def write(self) -> None:
        """Safe across threads. One that was spooled after all makes for a harmless repeat."""
        with self._writing:
            if (spool := self.spool) is None or not (held := self._unconfirmed()):
                return
            # Imported here, because the codec takes memory that a control process rarely needs.
            from lexci.storage.spool_files import add_entry, save_elsewhere

            for number, upload in held:
                signed = replace(upload, episode=replace(upload.episode, minion=spool.minion))
                try:
                    add_entry(spool.folder, spool.spec, signed)
                except OSError as error:
                    problem = f"cannot spool to {spool.folder}: {error.strerror}"
                    save_elsewhere(spool.spec, signed, problem)
                self._written = number
