"""A trial of Tune's: runs some seeds of one point in turn, each under an ordinary master."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from lexci.core.errors import LexciError, describe
from lexci.core.version import __version__
from lexci.fleet.child import Child
from lexci.fleet.sweep.folder import SweepFolder
from lexci.fleet.sweep.scores import Criterion
from lexci.storage.locked_folder import is_in_use
from lexci.storage.run_files import is_run

_STEP_SECONDS = 1.0  # Tune can end a trial only between two steps


@dataclass(frozen=True)
class TrialContext:
    """What all trials of a sweep get."""

    version: str
    folder: SweepFolder
    criterion: Criterion
    cwd: Path
    env: dict[str, str] | None  # None: the node's
    armed: bool
    patience: float  # seconds for a master to stop


class Trial(tune.Trainable):  # type: ignore[misc]
    """It has no checkpoints of Tune's: started again, it goes on from the runs' folders."""

    def setup(self, config: dict[str, Any], context: TrialContext) -> None:
        self._context = context
        self._master: Child | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._number, seeds = new_config["runs"]["point"], new_config["runs"]["seeds"]
        self._seeds, self._point = list(seeds), self._context.folder.point(self._number)
        return True

    def cleanup(self) -> None:
        if self._master is not None:
            self._master.stop(self._context.patience)
            self._master = None

    def step(self) -> dict[str, Any]:
        result: dict[str, Any] = {"point": self._number}
        if problem := self._unfit_node():
            return result | {"done": True, "fatal": problem}
        try:
            if self._advance():
                result["finished_seed"] = self._seeds.pop(0)
        except (LexciError, OSError) as error:
            self._point.mark_failed(failure := f"seed {self._seeds[0]}: {describe(error)}")
            return result | {"done": True, "failure": failure}
        return result | {"done": not self._seeds or bool(self._point.failure())}

    def _unfit_node(self) -> str:
        context = self._context
        if context.version != __version__:
            problem = f"a node has lexci {__version__} and this machine {context.version}"
            return f"{problem}; install the same on all"
        for path in (context.folder.path, context.cwd):
            if not path.is_dir():
                return f"a node does not see {path}; all need it, on a shared file system"
        return ""

    def _advance(self) -> bool:
        """Whether the run of the first seed has finished."""
        seed = self._seeds[0]
        if self._master is None:
            if self._is_finished(seed):
                return True
            if self._point.failure() or not self._start(seed):
                return False
        master = self._master
        assert master is not None
        if (status := master.status_within(_STEP_SECONDS)) is None:
            return False
        self.cleanup()
        if self._is_finished(seed):
            return True
        raise master.failure() if status else LexciError("its run was stopped by an operator")

    def _is_finished(self, seed: int) -> bool:
        return self._point.summary(seed).get("status") == "finished"

    def _start(self, seed: int) -> bool:
        """Not while the master of a killed sweep, or of a lost trial, is still leaving."""
        context, run = self._context, self._point.run(seed)
        if is_in_use(run, _STEP_SECONDS):
            return False
        # A port of its own, so that no bench's waiting minion takes it for its master.
        arguments = [str(self._point.config), "--run-dir", str(run), "--listen", "127.0.0.1:0"]
        arguments += [f"--set=seed={seed}", "--stop-with-stdin"]
        arguments += ["--resume"] * is_run(run) + ["--arm"] * context.armed
        log = run.with_suffix(".log")
        self._master = Child("lexci.cli.master", arguments, log, cwd=context.cwd, env=context.env)
        return True
