"""Drives a target from this process, with no master: for checks and for scoring a policy."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from lexci.app.signals import on_stop_signals
from lexci.config.bench import IF_HARMLESS
from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Assignment, Hello, Upload, Wave
from lexci.export.requests import answer, too_large
from lexci.minion.control import messages as control
from lexci.minion.hello import introduce
from lexci.minion.postprocessing import RemoteJudge, TargetClosedError, pipeline_maker
from lexci.minion.supervisor import Supervisor
from lexci.targets.opening import is_hardware

Arm = Callable[[Config], bool]  # asks whether the hardware may move


def require_armed(config: Config, arm: Arm) -> None:
    if not arm(config):
        raise config.error(
            "target",
            "is hardware and has not been armed; add --arm when the bench is ready to move, "
            f"or {IF_HARMLESS}",
        )


class Trial:
    """The same control side as a minion's, with its guard, lock, supervisor and latch."""

    def __init__(self, config: Config) -> None:
        self._config = config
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
        self.hello: Hello = introduce(self._config, opened, "trial", "", self._hardware, True)
        self.on_device = opened.on_device
        self.pipeline = self._make_pipeline(opened.spec)

    def run(self, assignment: Assignment) -> Episode:
        if request := self.hello.export:
            export = answer(request, assignment.policy)
            if problem := too_large(request, export):
                raise UsageError(problem)
            assignment = replace(assignment, export=export)
        self._supervisor.send(assignment)
        return self._next_answer().episode

    def run_all(self, assignments: Sequence[Assignment]) -> Iterator[Episode]:
        """In their order, and in the waves that a master would make of them."""
        if (copies := self.hello.copies) == 1:
            yield from map(self.run, assignments)
            return
        for start in range(0, len(assignments), copies):
            wave = tuple(assignments[start : start + copies])
            self._supervisor.send(Wave(wave))
            answers = (self._next_answer() for _ in wave)
            episodes = {upload.job.key: upload.episode for upload in answers}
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

    def _next_answer(self) -> Upload:
        while not (
            isinstance(event := self._next(), control.Recorded) and event.upload.completes_job
        ):
            pass
        return event.upload

    def _next(self) -> control.Event:
        event = self._events.get()
        if isinstance(event, control.Fault):
            self._open = False  # only Closed follows
            raise (UsageError if event.usage else LexciError)(event.message)
        if isinstance(event, control.Closed):
            self._open = False
            raise KeyboardInterrupt  # unless this was asked for, the control side got a signal
        return event


@contextmanager
def open_trial(config: Config) -> Iterator[Trial]:
    """Hardware must have been armed."""
    trial = Trial(config)
    with ExitStack() as stack:
        if trial.isolated:  # this process must stay, to watch the target into its safe state
            stack.enter_context(on_stop_signals(trial.interrupt))
        stack.callback(trial.close)
        trial.open()
        yield trial
    if trial.interrupted:
        raise KeyboardInterrupt
