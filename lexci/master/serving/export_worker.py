"""Makes the exports that minions ask for."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from weakref import WeakKeyDictionary

from lexci.core.errors import DataError, describe
from lexci.core.job import ExportRequest
from lexci.core.policy import Policy
from lexci.export.formats import COARSE, VerifiedExport
from lexci.export.requests import answer
from lexci.export.samples import Pool
from lexci.storage.episode_log import EpisodeLog

log = logging.getLogger(__name__)

_UPLOADS_AT_A_TIME = 64  # read from the log for one export, however many are new


class ExportWorker:
    """Each policy is exported once in each format, on a thread that nothing else waits for."""

    def __init__(self, episodes: EpisodeLog) -> None:
        self._episodes = episodes
        self._worker = ThreadPoolExecutor(1, "export")
        self._lock = threading.Lock()
        self._made = WeakKeyDictionary[Policy, dict[ExportRequest, Future[bytes]]]()
        self._pool: Pool | None = None
        self._position = 0  # uploads before this offset have been offered to the pool
        self._set_aside = 0
        self._reported: set[tuple[str, bool]] = set()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def export(self, policy: Policy, request: ExportRequest) -> Future[bytes]:
        """It fails with a DataError."""
        request = replace(request, max_bytes=None)
        with self._lock:
            made = self._made.setdefault(policy, {})
            if request not in made:
                made[request] = self._worker.submit(self._make, policy, request)
            return made[request]

    def _make(self, policy: Policy, request: ExportRequest) -> bytes:
        try:
            return answer(request, policy, lambda: self._recorded(policy), self._report)
        except Exception as error:
            raise DataError(f"cannot export to {request.format}: {describe(error)}") from None

    def _recorded(self, policy: Policy) -> Pool:
        if self._pool is None or self._set_aside != self._episodes.set_aside_count:
            self._pool, self._position = Pool.for_policy(policy), 0
            self._set_aside = self._episodes.set_aside_count
        if new := self._episodes.offsets(self._position):
            self._position, newest = new[-1] + 1, self._episodes.revisions[-1]
            new = [offset for offset in new if self._episodes.revision_at(offset) is newest]
            for offset in new[:: -(-len(new) // _UPLOADS_AT_A_TIME) or 1]:
                if upload := self._episodes.read(offset):
                    self._pool.add(upload.episode)
        return self._pool

    def _report(self, name: str, done: VerifiedExport) -> None:
        """The first error measured on episodes, and the first large one."""
        largest = max((check.largest for check in done.checks), default=0.0)
        if done.samples.recorded and (key := (name, largest > COARSE)) not in self._reported:
            self._reported.add(key)
            log.log(
                logging.WARNING if largest > COARSE else logging.INFO,
                "as %s, the policy is off by at most %.2g %s",
                name,
                largest,
                done.measure,
            )
