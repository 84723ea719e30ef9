"""What a minion has been doing since its last report."""

import threading
import time
from collections import defaultdict, deque

from lexci.core.job import Activity, Report

_ERRORS_KEPT = 20


class ActivityLog:
    """Safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._activity: Activity = "waiting"
        self._since = time.monotonic()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._errors: deque[str] = deque(maxlen=_ERRORS_KEPT)

    def switch(self, activity: Activity) -> None:
        with self._lock:
            self._book()
            self._activity = activity

    def note_error(self, message: str) -> None:
        with self._lock:
            self._errors.append(message)

    def report(self, reason: str) -> Report:
        with self._lock:
            self._book()
            seconds, errors = dict(self._seconds), tuple(self._errors)
            self._seconds.clear()
            self._errors.clear()
            return Report(self._activity, reason, seconds, errors=errors)

    def _book(self) -> None:
        now = time.monotonic()
        self._seconds[self._activity] += now - self._since
        self._since = now
