"""When to ask the master for a job, and which jobs to give back."""

from lexci.core.job import JobKey
from lexci.minion.link.connection import Session


class JobRequests:
    """A job is asked for only while the control side wants one, so none ever piles up."""

    def __init__(self) -> None:
        self.wanted = False  # by the control side
        self._session: Session | None = None
        self._asked = False
        self._taken: set[JobKey] = set()  # and not yet recorded in full
        self._backlog = 0  # how many spooled episodes may be left when asking

    @property
    def should_ask(self) -> bool:
        return self._session is not None and self.wanted and not self._asked

    def use(self, session: Session | None) -> None:
        self._session, self._asked = session, False
        self._backlog = 0  # what is spooled may answer the very job that the master would give

    def ask(self, spooled: int) -> None:
        if self._session and self.should_ask and spooled <= self._backlog:
            self._asked = True
            self._session.ask_for_job()

    def take(self, *keys: JobKey, backlog: int) -> bool:
        """Whether the jobs are still wanted. Any asked for before a fault are given back."""
        wanted, self.wanted, self._asked = self.wanted, False, False
        if wanted:
            self._taken.update(keys)
            self._backlog = backlog
        else:
            for key in keys:
                self.give_back(key)
        return wanted

    def complete(self, key: JobKey) -> None:
        self._taken.discard(key)

    def give_back(self, key: JobKey) -> None:
        self._taken.discard(key)
        if self._session:
            self._session.release(key)

    def give_all_back(self) -> None:
        for key in list(self._taken):
            self.give_back(key)
        self.wanted = False

    def forget(self) -> None:
        """For a session that is about to end: the master then takes its jobs back by itself."""
        self._taken.clear()
        self.wanted = False
