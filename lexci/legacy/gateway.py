"""Serves LExCI 2's TCP protocol, which has neither authentication nor resends."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable, Collection
from itertools import chain, count
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.address import Address
from lexci.core.errors import why_unbound
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.legacy.session import Session, SessionContext
from lexci.master.scheduling.board import Board
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster
from lexci.storage.files import write_atomically

log = logging.getLogger(__name__)

SOURCE = "lexci2"
MINIONS = 64
_REFUSED_FOLDER = "refused_replies"
_REFUSED_FILES = 20
_POLL_SECONDS = 0.1


class Gateway:
    """Making one takes the port and writes nothing."""

    def __init__(self, config: Config, folder: Path, insecure: bool) -> None:
        assert config.legacy.listen is not None
        self._config, self._refused = config, folder / _REFUSED_FOLDER
        address = Address.parse(config.legacy.listen)
        if config.legacy.exposed and not insecure:
            raise config.error(
                "legacy.listen",
                f"is {address}, and LExCI 2's protocol lets in anyone who reaches that; "
                f"add --insecure on a network that you trust, or use 127.0.0.1:{address.port}",
            )
        try:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            self._socket = socket.create_server(address, family=family)
        except OSError as error:
            problem = why_unbound(error)
            raise config.error("legacy.listen", f"cannot be {address}: {problem}") from None
        self._socket.settimeout(_POLL_SECONDS)
        self.address = Address(address.host, self._socket.getsockname()[1])
        if config.legacy.exposed:
            log.warning(
                "--insecure: anyone who reaches %s gets policies and feeds this run", address
            )
        self._closing = threading.Event()
        self._acceptor: threading.Thread | None = None
        self._sessions: dict[str, tuple[Session, threading.Thread]] = {}  # replaced, never changed
        self._keeping = threading.Lock()

    def serve(
        self, spec: Spec, board: Board, intake: Intake, roster: Roster, cycle: Callable[[], int]
    ) -> None:
        board.expects_multi_episode = True
        context = SessionContext(
            self._config, board, intake, roster, cycle, self._keep, self._closing
        )
        self._acceptor = threading.Thread(
            target=self._accept, args=(spec, context), name="gateway", daemon=True
        )
        self._acceptor.start()

    def leaving_seconds(self) -> float:
        """How long a minion may still take. None can be told to stop."""
        busy = any(session.busy and t.is_alive() for session, t in self._sessions.values())
        return busy * self._config.legacy.job_timeout_seconds

    def close(self) -> None:
        """Returns once every reply that has arrived whole is stored."""
        self._closing.set()
        if self._acceptor is not None:
            self._acceptor.join()
        self._socket.close()
        for name, (session, thread) in self._sessions.items():
            if session.busy and thread.is_alive():
                log.warning("%s is still at its job, whose episodes are lost", name)
            session.cut()
        for _, thread in self._sessions.values():
            thread.join()

    def _accept(self, spec: Spec, context: SessionContext) -> None:
        while not self._closing.is_set():
            try:
                link, (host, *_) = self._socket.accept()
            except TimeoutError:
                continue
            except OSError:  # out of files, or the peer is gone already
                self._closing.wait(_POLL_SECONDS)
                continue
            live = {name: pair for name, pair in self._sessions.items() if pair[1].is_alive()}
            if len(live) >= MINIONS or context.board.draining:
                if not context.board.draining:
                    log.warning(
                        "refused %s: the gateway has its limit of %d minions", host, MINIONS
                    )
                link.close()
                continue
            name = _name(f"{SOURCE}-{host}", live.keys(), context.board)
            session = Session(link, Hello(name, "", spec, hardware=True, source=SOURCE), context)
            thread = threading.Thread(target=session.run, name=name, daemon=True)
            thread.start()
            self._sessions = live | {name: (session, thread)}

    def _keep(self, reply: bytes) -> str:
        with self._keeping:
            try:
                self._refused.mkdir(exist_ok=True)
                if len(list(self._refused.iterdir())) >= _REFUSED_FILES:
                    return f"the reply is not kept, since {self._refused} is full"
                write_atomically(path := self._refused / f"{secrets.token_hex(4)}.json", reply)
            except OSError as error:
                return f"the reply cannot be kept: {error.strerror}"
        return f"the reply is kept in {path}"


def _name(first: str, taken: Collection[str], board: Board) -> str:
    """Minions of one machine cannot be told apart, so a newcomer shares the pause of any."""
    name = next(n for n in chain([first], (f"{first}-{i}" for i in count(2))) if n not in taken)
    paused = [n for n in board.pauses() if n and f"{n}-".startswith(f"{first}-")]
    if paused and name not in paused:
        board.pause(True, name)
        log.warning("%s is paused, since it may be %s; lexci resume lifts that", name, paused[0])
    return name
