"""The control side's life: open the target, do as told, leave it safe."""

from collections.abc import Sequence
from typing import Any, Protocol

from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError, describe
from lexci.core.job import Assignment, ExportRequest, assignments_in, forbidden_parameter
from lexci.minion.control.bench import Bench, UnsafeError, make_safe
from lexci.minion.control.messages import (
    AskRewards,
    Closed,
    Doing,
    Fault,
    Halt,
    Halted,
    Opened,
    Rewards,
    WantsJob,
)
from lexci.minion.control.port import Port
from lexci.minion.control.runners.device import DeviceRunner
from lexci.minion.control.runners.stepped import SteppedRunner
from lexci.minion.control.runners.vector import VectorRunner
from lexci.targets.opening import find_target, target_key
from lexci.targets.results import extra
from lexci.task.goals import GoalTask

_SECONDS_A_REWARD = 0.001  # on top of the usual timeout, since one question may have many rows


class Runner(Protocol):
    live: bool  # its plant moves on between two jobs

    def run(self, work: Sequence[Assignment]) -> None:
        """Run a job for each copy at most, and send what was recorded, also if it raises."""

    def abandon(self) -> None:
        """End any episode that waits for its next fragment, in the safe state."""


def permitted_parameters(config: Config, hardware: bool) -> dict[str, tuple[float, float]] | None:
    if config.safety.parameters is None:
        return {} if hardware else None
    return {
        name: (-float("inf") if low is None else low, float("inf") if high is None else high)
        for name, (low, high) in config.safety.parameters.items()
    }


def run_control(config: Config, hardware: bool, port: Port, only_safe_state: bool = False) -> None:
    """Never raises. What goes wrong is sent as a Fault, and Closed comes last."""
    target = None
    try:
        port.watch("opening the target", config.safety.reset_timeout_seconds)
        target = _open(config)
        make_safe(target, config, port)
        if not only_safe_state:
            port.watch("opening the target", config.safety.reset_timeout_seconds)
            _obey(Bench(config, target, hardware, port))
    except BaseException as error:
        port.flush()
        message, fatal = describe(error), isinstance(error, UnsafeError)
        try:
            make_safe(target, config, port)
        except UnsafeError as second:
            message, fatal = message if fatal else f"{message}; then {second}", True
        port.send(Fault(message, fatal, usage=isinstance(error, UsageError) and not fatal))
    try:
        if close := extra(target, "close"):
            port.watch("close", config.safety.reset_timeout_seconds)
            close()
    except BaseException as error:
        port.send(Fault(f"close failed: {describe(error)}"))
    port.send(Closed())


def _open(config: Config) -> Any:
    opener = find_target(config)
    try:
        return opener()
    except Exception as error:
        raise config.error(target_key(config), f"could not be opened: {describe(error)}") from None


def _obey(bench: Bench) -> None:
    port = bench.port
    runner = _runner(bench)
    permitted = permitted_parameters(bench.config, bench.hardware)
    export = _export_request(bench)
    port.send(Opened(bench.spec, bench.max_episode_steps, bench.on_device, export, bench.sampling))
    asked = False
    while True:
        if port.peek() is None:
            port.send(Doing("waiting"))
            if not asked:
                port.send(WantsJob())
                asked = True
        command = port.receive(bench.config.safety.reset_timeout_seconds)
        if isinstance(command, Halt):
            runner.abandon()
            if command.close:
                bench.safe_state()
                return
            asked = False
            port.send(Halted())
        elif isinstance(command, AskRewards):
            port.send(_rewards(bench, command))
        elif not port.halted():
            work = list(map(bench.in_fragments_if_endless, assignments_in(command)))
            for assignment in work:
                if problem := forbidden_parameter(assignment.job.parameters, permitted):
                    raise LexciError(problem)
            # A live plant cannot wait at the end of a fragment, so the next job must be there.
            if asked := runner.live and work[0].job.fragment_steps is not None:
                port.send(WantsJob())
            runner.run(work)


def _runner(bench: Bench) -> Runner:
    if bench.config.target.vector_key:
        return VectorRunner(bench)
    return DeviceRunner(bench) if bench.on_device else SteppedRunner(bench)


def _export_request(bench: Bench) -> ExportRequest | None:
    """The config's, or else that of a built-in kind of target, which has asked its device."""
    if (stated := bench.config.target.export) is None:
        own = extra(bench.target, "export_request")
        return own if isinstance(own, ExportRequest) else None
    if not bench.on_device:
        raise bench.config.error("target.export", "is for an on-device target, with run_episode")
    return ExportRequest(stated.format, stated.max_bytes, stated.points)


def _rewards(bench: Bench, question: AskRewards) -> Rewards:
    if (compute_reward := extra(bench.target, "compute_reward")) is None:
        return Rewards(
            error="HER needs a compute_reward method on the target, or target.compute_reward"
        )
    seconds = bench.config.safety.reset_timeout_seconds + _SECONDS_A_REWARD * len(question.goals)
    bench.port.watch("compute_reward", seconds)
    try:
        judge = GoalTask(compute_reward, extra(bench.target, "compute_terminated"))
        return Rewards(*judge(question.achieved, question.goals, question.info))
    except Exception as error:
        return Rewards(error=describe(error))
