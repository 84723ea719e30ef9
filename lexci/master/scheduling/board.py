"""Hands jobs to the minions that ask for one, and receipts to the schedule."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from lexci.core import limits
from lexci.core.errors import LexciError
from lexci.core.job import Assignment, Finish, Hello, JobKey, Parameter, Wave
from lexci.master.scheduling.receipt import Receipt
from lexci.master.scheduling.stopwatch import Stopwatch

# Makes a training job on demand, or declines. It is told whether the minion is hardware, how many
# training jobs are running, and how many usable training steps have been delivered in all.
Source = Callable[[bool, int, int], Assignment | None]

_JOBS_A_COPY = 8  # a minion needs four at most: one next, one running, two on their way here


class NoSeatError(LexciError):
    pass


@dataclass(eq=False)
class Seat:
    """A minion's session. `send` must not block; None ends the session."""

    hello: Hello
    send: Callable[[Assignment | Wave | Finish | None], None]
    jobs: set[JobKey] = field(default_factory=set)
    fills_share: bool = False  # answers a job with as many episodes as its share takes


class Board:
    """Safe across threads. It knows no transport, and never waits for the learner."""

    def __init__(
        self,
        validating: Collection[str] | None = None,
        parameters: Mapping[str, dict[str, Parameter]] | None = None,
    ) -> None:
        """`validating` are the sources that validate. `parameters` are by minion, for training."""
        self._validating = validating
        self._parameters = parameters or {}
        self._changed = threading.Condition()
        self._seats: dict[str, Seat] = {}
        self._idle: deque[Seat] = deque()  # the longest waiting first
        self._posted: dict[JobKey, Assignment] = {}  # until completed
        self._unassigned: deque[JobKey] = deque()
        self._source: Source | None = None
        self._receipts: list[Receipt] = []
        self._delivered_steps = 0
        self._paused_minions: set[str] = set()
        self._dismissed: dict[str, tuple[str, Finish]] = {}  # by name: which process, and how
        self._has_hardware = False  # has had, since this master started
        self.expects_multi_episode = False  # the first to join may be one
        self.paused = False
        self.at_work = Stopwatch()  # while some minion is there and not paused
        self.draining = False
        self.finish_message: Finish | None = None

    # The minions' side.

    def join(self, seat: Seat) -> None:
        name = seat.hello.name
        with self._changed:
            if old := self._seats.get(name):
                if not seat.hello.identity or old.hello.identity != seat.hello.identity:
                    raise NoSeatError(f"a minion named {name} is connected; use another --name")
                self.leave(old)
                old.send(None)
            if len(self._seats) >= limits.MINIONS:
                raise NoSeatError(f"the master has its limit of {limits.MINIONS} minions")
            self._seats[name] = seat
            self._time_work()
            self._has_hardware |= seat.hello.hardware
            process, dismissal = self._dismissed.get(name, ("", None))
            if process and process == seat.hello.process:
                seat.send(dismissal)  # its link failed before it heard that
            elif self.finish_message:
                seat.send(self.finish_message)

    def leave(self, seat: Seat) -> None:
        with self._changed:
            if self._seats.get(seat.hello.name) is seat:
                del self._seats[seat.hello.name]
                self._time_work()
                if seat in self._idle:
                    self._idle.remove(seat)
                for key in sorted(seat.jobs, reverse=True):
                    self._take_back(seat, key)
                self._dispatch()

    def ready(self, seat: Seat) -> None:
        with self._changed:
            if self._seats.get(seat.hello.name) is seat and seat not in self._idle:
                self._idle.append(seat)
                self._dispatch()

    def release(self, seat: Seat, key: JobKey) -> None:
        with self._changed:
            self._take_back(seat, key, failed=True)
            self._dispatch()

    def deliver(self, receipt: Receipt) -> None:
        key = receipt.key
        with self._changed:
            self._receipts.append(receipt)
            if receipt.usable and key.kind == "training":
                self._delivered_steps += receipt.steps
            if receipt.completes_job:
                if receipt.usable:
                    self._posted.pop(key, None)
                if seat := self._seats.get(receipt.minion):
                    self._take_back(seat, key, failed=True)
            self._changed.notify_all()
            self._dispatch()

    # The schedule's side.

    def post(self, assignments: Iterable[Assignment]) -> None:
        """Jobs that go to one minion after another until one completes them. They come first."""
        with self._changed:
            for assignment in assignments:
                self._posted[assignment.job.key] = assignment
                self._unassigned.append(assignment.job.key)
            self._dispatch()

    def withdraw(self, keys: Iterable[JobKey]) -> None:
        with self._changed:
            for key in keys:
                self._posted.pop(key, None)

    def offer(self, source: Source | None) -> None:
        """Call it again whenever the source may answer differently."""
        with self._changed:
            self._source = source
            self._dispatch()

    def take(self, timeout: float) -> list[Receipt]:
        """The receipts since the last call, in the log's order."""
        with self._changed:
            if not self._receipts and timeout:
                self._changed.wait(timeout)
            receipts, self._receipts = self._receipts, []
            return receipts

    # The operator's side.

    def pause(self, paused: bool, minion: str | None = None) -> None:
        """Resuming the run resumes every minion."""
        with self._changed:
            if minion is None:
                self.paused = paused
                if not paused:
                    self._paused_minions.clear()
            elif paused:
                self._paused_minions.add(minion)
            else:
                self._paused_minions.discard(minion)
            self._time_work()
            self._dispatch()

    def pauses(self) -> list[str | None]:
        """The paused minions, and None if the whole run is."""
        with self._changed:
            return [*([None] if self.paused else []), *sorted(self._paused_minions)]

    def is_paused(self, minion: str) -> bool:
        return self.paused or minion in self._paused_minions

    def drain(self) -> None:
        """Hand out no more jobs."""
        self.draining = True

    def finish(self, message: Finish, minion: str | None = None) -> None:
        with self._changed:
            if minion is None:
                self.draining, self.finish_message = True, message
            for name, seat in self._seats.items():
                if minion == name:
                    self._dismissed[name] = seat.hello.process, message
                if minion in (None, name):
                    seat.send(message)

    def running_jobs(self) -> dict[str, int]:
        """By connected minion."""
        with self._changed:
            return {name: len(seat.jobs) for name, seat in self._seats.items()}

    def longest_episode(self) -> int:
        """By the connected targets' own limits; 0 if none has one."""
        with self._changed:
            return max((s.hello.max_episode_steps or 0 for s in self._seats.values()), default=0)

    def multi_episode_minions(self) -> int:
        """The minions that may work, if all of them fill a share; or else 0."""
        with self._changed:
            seats = [s for name, s in self._seats.items() if name not in self._paused_minions]
            if not seats:
                return int(self.expects_multi_episode)
            return len(seats) if all(seat.fills_share for seat in seats) else 0

    def hardware_connected(self) -> bool:
        with self._changed:
            return any(seat.hello.hardware for seat in self._seats.values())

    def validators(self) -> list[Hello]:
        with self._changed:
            return [seat.hello for seat in self._seats.values() if self._validates(seat.hello)]

    def _validates(self, hello: Hello) -> bool:
        if self._validating is not None:
            return hello.tag in self._validating
        # Unasked, a simulator must not say how good the policy is on the bench.
        return hello.hardware or not self._has_hardware

    def _take_back(self, seat: Seat, key: JobKey, failed: bool = False) -> None:
        if key not in seat.jobs:
            return
        seat.jobs.remove(key)
        if assignment := self._posted.get(key):
            if failed and key.kind == "training":
                # With the same seed, a simulator would fail in the same way for ever.
                job = replace(assignment.job, seed=assignment.job.seed + 1)
                self._posted[key] = replace(assignment, job=job)
            self._unassigned.appendleft(key)

    def _time_work(self) -> None:
        self.at_work.set(not all(map(self.is_paused, self._seats)))

    def _dispatch(self) -> None:
        if self.paused or self.draining:
            return
        declined: set[tuple[bool, bool]] = set()
        for seat in list(self._idle):
            sort = seat.hello.hardware, self._validates(seat.hello)
            if seat.hello.name in self._paused_minions or sort in declined:
                continue
            if len(seat.jobs) >= _JOBS_A_COPY * seat.hello.copies:
                continue
            if not (due := list(islice(self._due(*sort), seat.hello.copies))):
                declined.add(sort)
                continue
            own = self._parameters.get(seat.hello.name)
            # By version, so that each policy of an ensemble is sent and run once for all its jobs.
            due = sorted((_with_own(each, own) for each in due), key=lambda a: a.job.policy_version)
            self._idle.remove(seat)
            seat.jobs.update(assignment.job.key for assignment in due)
            seat.send(Wave(tuple(due)) if seat.hello.copies > 1 else due[0])

    def _due(self, hardware: bool, validates: bool) -> Iterator[Assignment]:
        """Each job is taken off the board as it is yielded."""
        training = 0
        while self._unassigned:
            if self._unassigned[0].kind == "validation" and not validates:
                if self._unassigned[0] in self._posted:
                    break
                self._unassigned.popleft()
            elif assignment := self._posted.get(self._unassigned.popleft()):
                training += assignment.job.key.kind == "training"
                yield assignment
        if self._source is None:
            return
        training += sum(key.kind == "training" for s in self._seats.values() for key in s.jobs)
        while assignment := self._source(hardware, training, self._delivered_steps):
            training += 1
            yield assignment


def _with_own(assignment: Assignment, parameters: dict[str, Parameter] | None) -> Assignment:
    job = assignment.job
    if not parameters or job.key.kind != "training":
        return assignment
    return replace(assignment, job=replace(job, parameters=job.parameters | parameters))
