"""A minion: passes jobs from the master to the control side, and episodes back."""

import contextlib
import logging
import math
import queue
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Assignment, Finish, Hello, Report, Upload, Wave, assignments_in
from lexci.minion.control import messages as control
from lexci.minion.control.process.backup import SpoolAddress
from lexci.minion.departure import Departure
from lexci.minion.hello import introduce
from lexci.minion.link.activity import ActivityLog
from lexci.minion.link.connection import (
    Connection,
    Joined,
    LinkEvent,
    Lost,
    Refused,
    Session,
    Watched,
)
from lexci.minion.link.job_requests import JobRequests
from lexci.minion.link.scope import Scope
from lexci.minion.link.spool import Spool
from lexci.minion.link.uploader import Uploaded, Uploader
from lexci.minion.postprocessing import RemoteJudge, pipeline_maker
from lexci.minion.supervisor import Supervisor
from lexci.wire.transport import Endpoint

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_UPLOADS_AT_ONCE = 4  # by a vector minion, which would otherwise wait for each acknowledgement


class AnotherRunError(LexciError):
    """The master at the address is no longer the one that this minion joined."""


@dataclass(frozen=True)
class _Interrupt:
    pass


_Event = control.Event | LinkEvent | Uploaded | _Interrupt


class Minion:
    """Other threads only post events. All decisions are made in `run`, one event at a time."""

    def __init__(
        self,
        config: Config,
        endpoint: Endpoint,
        name: str,
        spool: Spool,
        *,
        hardware: bool,
        own_config: bool = True,
        source: str = "",
    ) -> None:
        self._config, self._endpoint, self._name, self._spool = config, endpoint, name, spool
        self._hardware, self._own_config, self._source = hardware, own_config, source
        self._events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self._supervisor = Supervisor(config, hardware, self._from_control)
        self._judge = RemoteJudge(lambda question: self._supervisor.send(question))
        self._make_pipeline = pipeline_maker(config, self._judge)
        self._activity = ActivityLog()
        self._scope = Scope(name, self._supervisor.ring)
        self._requests = JobRequests()
        self._departure = Departure()

        self._hello: Hello | None = None
        self._connection: Connection | None = None
        self._uploader: Uploader | None = None
        self._session: Session | None = None
        self._run_id = ""

        # Uploads of the present control side: those that it has sent, and those in the spool.
        self._sent = self._spooled = 0
        self._control_runs = False
        self._restart_at = math.inf
        self._fault = ""  # until the control side is open again
        self._latch = ""
        self._halting = False  # a Halt is not answered yet
        self._closing = False

        self._holding = ""  # why no job is asked for
        self._useless_in_a_row = 0
        self._master_closes = False

    def interrupt(self) -> None:
        """Stop safely. May be called from any thread and from a signal handler."""
        self._supervisor.send(control.Halt())  # at once: the loop below may be waiting for a disk
        self._events.put(_Interrupt())

    def run(self) -> None:
        """Return when the run is finished. Raise KeyboardInterrupt after `interrupt`."""
        self._start_control()
        try:
            while not self._done():
                for event in self._waiting_events(_TICK_SECONDS):
                    self._handle(event)
                self._spool.sync_journal()  # once for all, so that a slow disk builds no backlog
                self._act()
                # Only now: postprocessing can go on while the request for a job is under way.
                if self._uploader and len(self._spool):
                    self._uploader.wake()
        finally:
            self._supervisor.close()
            self._latch = self._supervisor.latch()  # for the last report
            self._scope.close()
            for part in (self._connection, self._uploader):
                if part is not None:
                    part.close()
            self._spool.flush()
        if left := len(self._spool):
            log.warning("%d episodes wait in %s for this run's master", left, self._spool.folder)
        if self._departure.error:
            raise self._departure.error

    def _waiting_events(self, timeout: float) -> Iterator[_Event]:
        with contextlib.suppress(queue.Empty):
            yield self._events.get(timeout=timeout)
            for _ in range(self._events.qsize()):
                yield self._events.get_nowait()

    def _from_link(self, event: LinkEvent) -> None:
        if isinstance(event, Finish):
            self._supervisor.send(control.Halt())  # at once, as in `interrupt`
        self._events.put(event)

    def _from_control(self, event: control.Event) -> None:
        self._judge.hear(event)
        self._scope.hear(event)
        if isinstance(event, control.Doing):
            self._activity.switch(event.activity)
        elif not isinstance(event, control.Labelled):
            self._sent += isinstance(event, control.Recorded)
            self._events.put(event)

    def _handle(self, event: _Event) -> None:
        match event:
            case control.Opened():
                self._opened(event)
            case control.WantsJob():
                self._requests.wanted = not self._halting  # it asks again after a Halt
            case control.Journalled(upload):
                self._spool.journal(self._signed(upload))
            case control.Recorded(upload):
                self._recorded(upload)
            case control.Halted():
                self._halted()
            case control.Fault():
                self._faulted(event)
            case control.Closed():
                self._closed()
            case Joined(session):
                self._joined(session)
            case Watched():
                self._scope.watch(event)
            case Lost():
                self._use(None)
                if self._departure.error:
                    self._departure.stop_waiting()
            case Refused(message):
                self._leave(UsageError(message), wait=False)
            case Assignment() | Wave():
                self._assigned(event)
            case Finish(reason, resumable):
                log.info("the master says: %s", reason)
                self._master_closes = True
                if resumable:
                    self._halt()
                else:
                    self._leave(None)
            case Uploaded():
                self._uploaded(event)
            case _Interrupt():
                self._leave(KeyboardInterrupt(), wait=self._session is not None)

    def _act(self) -> None:
        if self._connection:
            self._connection.check()
        drained = not self._halting and not len(self._spool)
        if self._departure:
            # The target stays open until then, safe, since relabelling may still need it.
            # A safe state may take long, and a process is bounded by its supervisor.
            due = self._departure.due and not (self._halting and self._supervisor.isolated)
            if not self._closing and (drained or due):
                self._closing = True
                self._supervisor.send(control.Halt(close=True))
        elif time.monotonic() >= self._restart_at:
            self._start_control()
        elif self._session and self._master_closes:
            if drained:
                self._session.leave()
        elif self._requests.should_ask:
            self._hold(self._spool.no_room() or "")
            if not self._holding:
                self._requests.ask(len(self._spool))

    def _done(self) -> bool:
        # A process is bounded by its supervisor. A simulator's thread may hang for good.
        given_up = self._departure.overdue and not self._supervisor.isolated
        return self._closing and (given_up or not self._control_runs)

    def _leave(self, error: BaseException | None, wait: bool = True) -> None:
        if not self._departure:
            self._halt()
        self._departure.begin(error, wait)

    def _halt(self) -> None:
        self._halting = self._control_runs
        self._requests.forget()
        self._supervisor.send(control.Halt())

    def _halted(self) -> None:
        if self._halting:
            self._departure.renew_patience()
        self._halting = False

    def _hold(self, reason: str) -> None:
        if reason and not self._holding:
            self._error(f"the bench holds: {reason}")
        self._holding = reason

    def _error(self, message: str) -> None:
        log.warning("%s", message)
        self._activity.note_error(message)

    def _start_control(self) -> None:
        self._restart_at = math.inf
        self._sent = self._spooled = 0
        self._supervisor.start()
        self._control_runs = True

    def _opened(self, opened: control.Opened) -> None:
        self._fault = ""
        if self._hello is not None:
            if difference := self._hello.spec.difference(opened.spec):
                self._leave(LexciError(f"the target has changed: {difference}"))
            return
        hello = introduce(
            self._config, opened, self._name, self._spool.identity, self._hardware, self._own_config
        )
        self._hello = replace(hello, source=self._source)
        pipeline, lanes = self._make_pipeline(opened.spec), min(hello.copies, _UPLOADS_AT_ONCE)
        self._uploader = Uploader(self._spool, pipeline, self._events.put, lanes)
        self._connection = Connection(self._endpoint, self._hello, self._report, self._from_link)

    def _faulted(self, fault: control.Fault) -> None:
        self._fault = fault.message
        self._spool.recover_journal(fault.message)
        self._activity.switch("faulted")
        if fault.fatal:
            self._latch = self._supervisor.latch()
            self._activity.note_error(fault.message)
            error = UsageError if fault.usage else LexciError
            self._leave(error(fault.message))
        else:
            self._error(fault.message + ("" if self._departure else "; trying again"))

    def _closed(self) -> None:
        self._control_runs = False
        self._halted()
        self._requests.give_all_back()
        if self._fault:
            self._restart_at = time.monotonic() + self._config.safety.retry_seconds
        elif not self._departure:
            self._leave(KeyboardInterrupt())  # the control process got a signal of its own

    def _joined(self, session: Session) -> None:
        assert self._hello is not None
        if self._run_id not in ("", session.run_id):
            message = f"the master at {session.address} has begun another run"
            self._leave(AnotherRunError(message), wait=False)
            return
        log.info("joined the master at %s as %s", session.address, self._name)
        if not self._run_id:
            self._run_id = session.run_id
            spec = self._hello.spec
            folder = self._spool.tie(session.run_id, spec, reserve=self._supervisor.isolated)
            if self._hardware:
                self._supervisor.back_up_to(SpoolAddress(folder.absolute(), self._name, spec))
            if kept := self._spool.kept_aside:
                log.warning(
                    "%d episodes of other runs, or refused ones, are kept in %s; "
                    "lexci import makes a dataset of them",
                    kept,
                    self._spool.folder,
                )
        self._use(session)

    def _use(self, session: Session | None) -> None:
        assert self._uploader is not None
        self._session = self._uploader.session = session
        self._master_closes = False
        self._requests.use(session)
        self._uploader.wake()

    def _assigned(self, work: Assignment | Wave) -> None:
        jobs, session = [assignment.job for assignment in assignments_in(work)], self._session
        # The job may have waited here for long, behind a slow disk or in a suspended process.
        if self._departure or session is None or session.finished or session.timed_out:
            return
        # The target answers HER's questions only between episodes, so those go first.
        target = self._config.target
        relabels = any(own.relabelling for job in jobs for own in (job, *job.agents.values()))
        asks_target = relabels and target.compute_reward is None
        if asks_target and jobs[0].fragment_steps and self._supervisor.isolated:
            self._leave(UsageError("HER on a live plant in fragments needs target.compute_reward"))
        elif self._requests.take(
            *(job.key for job in jobs), backlog=0 if asks_target else target.copies
        ):
            self._supervisor.send(work)

    def _recorded(self, upload: Upload) -> None:
        self._spool.put(self._signed(upload))
        self._spooled += 1
        if self._hardware and self._spool.all_on_disk:
            self._supervisor.confirm(self._spooled)
        if upload.completes_job:
            self._requests.complete(upload.job.key)
        episode = upload.episode
        if episode.cause == "trip":
            log.info("an episode tripped: %s", episode.detail)

    def _uploaded(self, uploaded: Uploaded) -> None:
        self._useless_in_a_row = self._useless_in_a_row + 1 if uploaded.problem else 0
        if uploaded.unanswered:
            self._requests.give_back(uploaded.unanswered)
        if uploaded.problem:
            self._error(uploaded.problem)
            if self._useless_in_a_row >= self._config.safety.max_faults:
                self._leave(LexciError(uploaded.problem))

    def _signed(self, upload: Upload) -> Upload:
        return replace(upload, episode=replace(upload.episode, minion=self._name))

    def _report(self) -> Report:
        trouble = self._uploader.trouble if self._uploader and len(self._spool) else ""
        reason = self._fault or self._holding or (trouble and f"uploads fail: {trouble}")
        report = self._activity.report(reason)
        # A master that stops must never see a minion idle and empty with an episode on its way.
        # So these are read in the order in which an episode passes them.
        if report.activity == "waiting" and self._sent > self._spooled:
            report = replace(report, activity="running")
        spool = self._spool
        return replace(report, spooled=len(spool), kept_aside=spool.kept_aside, latch=self._latch)
