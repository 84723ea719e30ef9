"""Keeps policies/best.lexci, and sees to it that only like scores are compared."""

import logging

from lexci.core.policy import Policy
from lexci.core.text import rounded
from lexci.master.evaluation.round import Round
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.progress import Progress

log = logging.getLogger(__name__)

_CHANGES_NAMED = 3


class BestPolicy:
    """The file is replaced only by a policy that has beaten it, or after a copy is kept.

    All else is in `progress`. So after a kill, what the checkpoint lacks is simply done again.
    """

    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        if progress.best_validation_return is None:
            return
        if (stored := folder.load_best()) is None:
            log.warning("policies/best.lexci is missing or damaged; the next round replaces it")
            progress.best_validation_return = progress.best_version = None
        elif progress.best_version is None:  # older checkpoints do not have it
            progress.best_version = stored.version

    def begin_scoring(self, changes: list[str]) -> bool:
        """Forget the scores so far, if there are any."""
        progress, best = self._progress, self._progress.best_validation_return
        if progress.validation_rounds == progress.rounds_before_scoring:
            return False
        more = len(changes) - _CHANGES_NAMED
        log.warning(
            "validation scores from now on cannot be compared with earlier ones: %s%s",
            "; ".join(changes[:_CHANGES_NAMED]),
            f"; and {more} more" if more > 0 else "",
        )
        progress.scoring, progress.rounds_before_scoring = (
            progress.scoring + 1,
            progress.validation_rounds,
        )
        progress.validation_return = progress.validation_success_rate = None
        progress.best_validation_return = progress.best_version = None
        if (stored := self._folder.load_best()) is not None:
            progress.rescore = True
            try:
                kept = f"is kept as {self._folder.keep_best(stored.version)}"
            except OSError as error:
                kept = f"cannot be copied yet ({error.strerror})"
            score = "" if best is None else f", with {rounded(best)},"
            log.warning("the best policy so far%s %s; the next round scores it again", score, kept)
        return True

    def to_rescore(self) -> Policy | None:
        stored = self._folder.load_best() if self._progress.rescore else None
        self._progress.rescore = stored is not None
        return stored

    def offer(self, finished: Round, score: float | None) -> None:
        progress = self._progress
        progress.rescore = False
        best = progress.best_validation_return
        if score is None or (best is not None and score <= best):
            return
        try:
            stored = None if finished.rescored is not None else self._folder.load_best()
            if stored is not None and stored.version != progress.best_version:
                kept = self._folder.keep_best(stored.version)
                log.warning("the best policy had no score to compare with, and is kept as %s", kept)
            self._folder.save_policy("best", finished.policy)
        except OSError as error:
            log.warning("cannot save the best policy: %s", error.strerror)
            if finished.rescored is None:
                return
        progress.best_validation_return, progress.best_version = score, finished.policy.version
