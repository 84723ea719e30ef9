"""What an operator can do to a live run, over any transport and from any thread."""

import logging
import threading

from lexci.core.errors import UsageError
from lexci.core.job import Finish
from lexci.core.text import printable
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.board import Board
from lexci.master.serving.roster import Roster

log = logging.getLogger(__name__)


class StopRequest:
    """It has no lock, since signal handlers use it."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.reason: str | None = None
        self.interrupts = 0  # the second cuts episodes short, and the third ends the wait for them

    def stop(self) -> None:
        self.interrupts = max(self.interrupts, 2)
        self.reason = self.reason or "operator"

    def interrupt(self) -> None:
        self.interrupts += 1
        self.reason = self.reason or "interrupt"
        self._board.drain()


class Commands:
    """Without a minion's name they mean the whole run. An unknown name is a UsageError."""

    def __init__(
        self, board: Board, roster: Roster, folder: RunFolder, request: StopRequest
    ) -> None:
        self._board, self._roster, self._folder, self._request = board, roster, folder, request
        self._saving = threading.Lock()
        for minion in folder.load_pauses():
            board.pause(True, minion)
            log.warning("%s is still paused; lexci resume lifts that", minion or "the run")

    def stop(self, minion: str | None) -> None:
        """Unlike the others, it never waits for the disk."""
        self._announce("stop", minion, known=False)  # it can reach only a minion that is there
        self._board.finish(Finish("stopped by the operator"), minion)
        if minion is None:
            self._request.stop()
        else:
            self._roster.stopped(minion)

    def pause(self, paused: bool, minion: str | None) -> str:
        """Returns a warning if it holds but cannot be saved."""
        verb = "pause" if paused else "resume"
        # A pause outlasts a session.
        self._announce(verb, minion, self._roster.knows(minion) or minion in self._board.pauses())
        self._board.pause(paused, minion)
        try:
            with self._saving:
                self._folder.save_pauses(self._board.pauses())
        except OSError as error:
            warning = f"the {verb} is not saved, so a restart of the master would undo it"
            log.warning("%s", warning := f"{warning}: {error.strerror}")
            return warning
        return ""

    def set_aside(self, episode_ids: list[str], reason: str) -> None:
        """Raises OSError for the disk."""
        self._folder.episodes.set_aside(episode_ids, printable(reason) or "by the operator")

    def _announce(self, verb: str, minion: str | None, known: bool) -> None:
        if minion and not known and minion not in (connected := self._board.running_jobs()):
            problem = f"no minion named {minion} is connected; there are: {', '.join(connected)}"
            raise UsageError(printable(problem))
        log.info("the operator says: %s %s", verb, minion or "the run")
