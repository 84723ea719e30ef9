"""Passes a minion's samples on to those who watch it."""

import asyncio
import contextlib
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from lexci.master.scheduling.board import Board
from lexci.wire.v1 import minion_pb2
from lexci.wire.v1 import operator_pb2 as pb

_WAIT_SECONDS = 0.5  # of a reading, for samples
_WATCH_SECONDS = 3.0
_RENEW_SECONDS = 1.0
_KEPT_MESSAGES = 64
_KEPT_BYTES = 2**20

_Send = Callable[[minion_pb2.Watch], None]


class _Feed:
    """One watched minion's newest messages."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(4)  # so that a cursor from before a resume is seen as such
        self.messages: deque[tuple[minion_pb2.ShowRequest, int]] = deque()  # with their sizes
        self.count = 0  # in all
        self.grown = asyncio.Event()
        self.read_at = time.monotonic()
        self.renewed_at = -math.inf

    def add(self, message: minion_pb2.ShowRequest) -> None:
        if (size := message.ByteSize()) > _KEPT_BYTES:
            return
        kept = self.messages
        kept.append((message, size))
        while len(kept) > _KEPT_MESSAGES or sum(size for _, size in kept) > _KEPT_BYTES:
            kept.popleft()
        self.count += 1
        self.grown.set()
        self.grown = asyncio.Event()

    def position(self, cursor: str) -> int | None:
        own, _, number = cursor.partition(":")
        known = own == self.id and number.isdecimal() and len(number) < 20
        return min(int(number), self.count) if known else None


class ScopeRelay:
    """It keeps nothing for a watcher, so a slow or dead one costs nothing.

    Only the server's event loop may call it.
    """

    def __init__(self, board: Board) -> None:
        self._board = board
        self._feeds: dict[str, _Feed] = {}
        self._senders: dict[str, _Send | None] = {}

    @contextlib.contextmanager
    def session(self, minion: str, send: _Send | None) -> Iterator[None]:
        """`send` is None for a minion without a scope."""
        self._senders[minion] = send
        if feed := self._watched().get(minion):
            self._renew(minion, feed)
        try:
            yield
        finally:
            if self._senders.get(minion) is send:  # else a newer session has replaced this one
                self._senders.pop(minion, None)

    def show(self, message: minion_pb2.ShowRequest) -> None:
        if feed := self._watched().get(message.minion):
            feed.add(message)

    async def read(self, minion: str, cursor: str) -> pb.ReadScopeResponse:
        """A new watcher gets only what comes from now on."""
        feed = self._watched().setdefault(minion, _Feed())
        feed.read_at = time.monotonic()
        if feed.read_at - feed.renewed_at > _RENEW_SECONDS:
            self._renew(minion, feed)
        known = feed.position(cursor)
        if (start := feed.count if known is None else known) == feed.count:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(feed.grown.wait(), _WAIT_SECONDS)
        response = pb.ReadScopeResponse(state=self._state(minion), cursor=f"{feed.id}:{feed.count}")
        skipped = len(feed.messages) - (feed.count - start)  # below 0: so many are lost
        for message, _ in islice(feed.messages, max(skipped, 0), None):
            response.samples.extend(message.samples)
        if response.samples and (skipped < 0 or (cursor and known is None)):
            response.samples[0].after_gap = True
        return response

    def _state(self, minion: str) -> pb.ScopeState:
        if self._senders.get(minion):
            return pb.SCOPE_STATE_LIVE
        connected = minion in self._board.running_jobs()
        return pb.SCOPE_STATE_UNSUPPORTED if connected else pb.SCOPE_STATE_ABSENT

    def _renew(self, minion: str, feed: _Feed) -> None:
        if send := self._senders.get(minion):
            feed.renewed_at = time.monotonic()
            send(minion_pb2.Watch(seconds=_WATCH_SECONDS))

    def _watched(self) -> dict[str, _Feed]:
        since = time.monotonic() - _WATCH_SECONDS
        self._feeds = {name: feed for name, feed in self._feeds.items() if feed.read_at > since}
        return self._feeds
