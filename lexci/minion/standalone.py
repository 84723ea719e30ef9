"""A minion with no master: its caller gives the jobs, to check a target or to score a policy."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Assignment, Hello, JobKey, Wave
from lexci.core.stop_signals import on_stop_signals
from lexci.export.requests import answer, too_large
from lexci.minion.control import messages as control
from lexci.minion.hello import introduce
from lexci.minion.postprocessing import RemoteJudge, TargetClosedError, pipeline_maker
from lexci.minion.supervisor import Supervisor
from lexci.targets.opening import is_hardware

OnEvent = Callable[["StandaloneMinion", control.Event], None]  # in the caller's thread


class StandaloneMinion:
    """The same control side as a minion's, with its guard, lock, supervisor and latch."""

    def __init__(self, config: Config, on_event: OnEvent | None = None) -> None:
        self._config, self._on_event = config, on_event
        self._hardware = is_hardware(config)
        self._events: queue.SimpleQueue[control.Event] = queue.SimpleQueue()
        self._supervisor = Supervisor(config, self._hardware, self._post)
        self._judge = RemoteJudge(lambda question: self._supervisor.send(question))
        self._make_pipeline = pipeline_maker(config, self._ask_target)
        self.isolated = self._supervisor.isolated
        self.interrupted = False
        self._open = False

    def interrupt(self) -> None:
        """Stop safely. May be called from a signal handler."""
        self.interrupted = True
        self._supervisor.send(control.Halt(close=True))

    def open(self) -> None:
        self._supervisor.start()
        self._open = True
        if self.interrupted:
            self.interrupt()
        while not isinstance(opened := self._next(), control.Opened):
            pass
        self.hello: Hello = introduce(self._config, opened, "standalone", "", self._hardware, True)
        self.on_device = opened.on_device
        self.pipeline = self._make_pipeline(opened.spec)

    def run(self, assignments: Sequence[Assignment]) -> Iterator[Episode]:
        """In their order, and in the waves that a master would make of them."""
        for start in range(0, len(assignments), self.hello.copies):
            wave = assignments[start : start + self.hello.copies]
            self._supervisor.send(Wave(tuple(map(self._with_export, wave))))
            episodes: dict[JobKey, Episode] = {}
            while len(episodes) < len(wave):
                event = self._next()
                if isinstance(event, control.Recorded) and event.upload.completes_job:
                    episodes[event.upload.job.key] = event.upload.episode
            yield from (episodes[assignment.job.key] for assignment in wave)

    def close(self) -> None:
        """Wait for the safe state. Ctrl-C does not cut that short where it matters."""
        self._supervisor.send(control.Halt(close=True))
        while self._open:
            try:
                self._next()
            except KeyboardInterrupt:  # which is also how _next reports the end
                if not self.isolated:
                    return

    def _ask_target(
        self, achieved: Array, goals: Array, info: dict[str, Array]
    ) -> tuple[Array, Array | None]:
        try:
            return self._judge(achieved, goals, info)
        except TargetClosedError:
            while True:
                self._next()  # raises the reason

    def _post(self, event: control.Event) -> None:
        self._judge.hear(event)
        self._events.put(event)

    def _with_export(self, assignment: Assignment) -> Assignment:
        if (request := self.hello.export) is None:
            return assignment
        export = answer(request, assignment.policy)
        if problem := too_large(request, export):
            raise UsageError(problem)
        return replace(assignment, export=export)

    def _next(self) -> control.Event:
        event = None
        while event is None:
            with suppress(queue.Empty):  # on Windows, no signal is handled during a wait
                event = self._events.get(timeout=0.05)
        if isinstance(event, control.Fault):
            self._open = False  # only Closed follows
            raise (UsageError if event.usage else LexciError)(event.message)
        if isinstance(event, control.Closed):
            self._open = False
            raise KeyboardInterrupt  # unless this was asked for, the control side got a signal
        if self._on_event:
            self._on_event(self, event)
        return event


@contextmanager
def open_standalone(config: Config, on_event: OnEvent | None = None) -> Iterator[StandaloneMinion]:
    """Hardware must have been armed."""
    minion = StandaloneMinion(config, on_event)
    with ExitStack() as stack:
        if minion.isolated:  # this process must stay, to watch the target into its safe state
            stack.enter_context(on_stop_signals(minion.interrupt))
        stack.callback(minion.close)
        minion.open()
        yield minion
    if minion.interrupted:
        raise KeyboardInterrupt
