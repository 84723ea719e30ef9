"""Sends the running episode's samples to the master, while somebody watches there."""

import math
import threading
import time

from lexci.core.scope import Samples
from lexci.minion.control import messages as control
from lexci.minion.control.ring import Ring
from lexci.minion.link.connection import Session, Watched
from lexci.minion.link.sample_reader import SampleReader
from lexci.minion.link.thinning import thinned
from lexci.wire.transport import grpc

_SEND_SECONDS = 0.05
_LONGEST_REST_SECONDS = 1.0
_ROWS_A_SECOND = 500
_MOST_ROWS = 128  # in one call, which must not hold up the heartbeats on a slow link
_RECORDED_VALUES = 2**14  # likewise, where a device hands in a whole episode at once
_CLOSING_SECONDS = 0.5


class Scope:
    """Safe across threads. It has one call under way at most, so a slow link gets fewer rows."""

    def __init__(self, name: str, ring: Ring) -> None:
        self._name, self._ring = name, ring
        self._reader: SampleReader | None = None
        self._on_device = False
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._until = -math.inf
        self._sender: threading.Thread | None = None
        self._closing = threading.Event()

    def hear(self, event: control.Event) -> None:
        if isinstance(event, control.Opened):
            self._on_device = event.on_device
            self._reader = SampleReader(self._ring, event.sampling, event.on_device)
        elif self._reader:
            self._reader.hear(event)

    def watch(self, watched: Watched) -> None:
        with self._lock:
            self._session, self._until = watched.session, time.monotonic() + watched.seconds
            if self._sender is None:
                self._sender = threading.Thread(target=self._run, name="scope", daemon=True)
                self._sender.start()

    def close(self) -> None:
        """The last samples go out if that is quick, since they may show why the minion ends."""
        self._closing.set()
        if sender := self._sender:
            sender.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        if self._reader:
            self._reader.take()  # what is left from an earlier watcher
        self._ring.watched, sent_at, is_last = True, time.monotonic(), False
        while not is_last:
            took = time.monotonic() - sent_at  # a slow link is left to others for as long again
            is_last = self._closing.wait(
                max(_SEND_SECONDS - took, min(took, _LONGEST_REST_SECONDS))
            )
            with self._lock:
                session, reader, now = self._session, self._reader, time.monotonic()
                if not now < self._until:
                    self._ring.watched, self._sender = False, None
                    return
            elapsed, sent_at = now - sent_at, now
            if session and reader and (samples := reader.take()):
                try:
                    session.show(self._name, self._thinned(samples, elapsed))
                except (grpc.RpcError, ValueError):
                    reader.note_loss()

    def _thinned(self, samples: list[Samples], seconds: float) -> list[Samples]:
        rows = sum(len(each.steps) for each in samples)
        most = min(round(_ROWS_A_SECOND * seconds), _MOST_ROWS)
        if self._on_device and rows > _MOST_ROWS:
            most = _RECORDED_VALUES // len(samples[0].channels)
        return [thinned(each, most * len(each.steps) // max(rows, 1)) for each in samples]
