"""lexci sweep."""

import contextlib
import itertools
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from lexci.app.learners import check_learner
from lexci.app.prefilling import check_recordings
from lexci.app.preflight import check_bench, check_fleet, opens_target
from lexci.app.run_dirs import new_run_dir, newest_run_dir, run_name
from lexci.config.bench import IF_HARMLESS
from lexci.config.loader import Override, read_draft
from lexci.core.errors import LexciError, UsageError
from lexci.core.stop_signals import on_stop_signals
from lexci.core.text import counted
from lexci.fleet.driver import Driver
from lexci.fleet.on_ray import require_ray
from lexci.fleet.sweep.folder import SWEEP_FILE, SweepFolder
from lexci.fleet.sweep.plan import make_plan
from lexci.fleet.sweep.results import write_results
from lexci.fleet.sweep.scores import Standing, standings
from lexci.fleet.sweep.tuning import open_trials
from lexci.master.lifecycle import leaving_seconds
from lexci.minion.arming import Arm, require_armed
from lexci.storage.locked_folder import LockedFolder, check_folder, is_in_use
from lexci.storage.run_files import RUN_FILE, keep_config
from lexci.targets.opening import find_target, is_hardware

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 60.0  # for a master to start, or to save, beyond what its minions need


class Sweeping:
    """Making one reads the plan and writes nothing."""

    def __init__(
        self, config: str, overrides: Sequence[Override], run_dir: str | None, resume: bool
    ) -> None:
        """`config` may be a sweep's folder."""
        named = Path(os.path.expanduser(config))  # noqa: PTH111
        self.names_folder = SweepFolder(named).exists
        if self.names_folder and run_dir is not None:
            raise UsageError(f"{named} is a sweep's folder already; leave out --run-dir")
        draft = SweepFolder(named).read_draft() if self.names_folder else read_draft(config)
        if self.names_folder:
            self.path = named
        elif run_dir is not None:
            self.path = Path(run_dir).expanduser()
        else:
            name = run_name(named)
            self.path = newest_run_dir(name, SWEEP_FILE) if resume else new_run_dir(name)
        self._folder = SweepFolder(self.path.resolve())
        self.plan = make_plan(self._folder.with_own_defaults(draft).changed(overrides))
        self._resume = resume
        self.interrupted = False
        self.failure: LexciError | None = None  # of the sweep as a whole

    def standings(self) -> list[Standing]:
        self._folder.require_fit(self.plan)
        return standings(self._folder.records(self.plan), self.plan.criterion)

    def run(self, allow_hardware: bool, arm: Arm) -> list[Standing]:
        """Run what is missing, and write the results, also of an interrupted or failed sweep."""
        self._check_folder()
        hardware = self._check_targets(allow_hardware, arm)
        taken = f"another sweep is using {self.path}"
        locked = LockedFolder(self.path, taken)
        with contextlib.closing(locked), on_stop_signals(self._interrupt):
            self._check_folder()  # again, now that nobody can change it
            locked.claim(
                replaced=[SWEEP_FILE, "point-*/failed.txt"],
                extended=["ray.log", "point-*/seed-*.log"],
                made=["configs/[0-9][0-9][0-9].json", "point-*/config.yaml"],
            )
            before = self._runs_saved()
            self._write_plan()
            if open_trials(self._folder, self.plan):
                self._drive(hardware)
            if isinstance(self.failure, UsageError) and self._runs_saved() == before:
                locked.restore()
                raise self.failure
            ranked = standings(self._folder.records(self.plan), self.plan.criterion)
            write_results(self.path, self.plan, ranked)
        return ranked

    def _write_plan(self) -> None:
        file = self.path / SWEEP_FILE
        if file.exists():
            keep_config(self.path, file.read_bytes(), file.suffix)
        self._folder.write(self.plan)
        keep_config(self.path, file.read_bytes(), file.suffix)

    def _runs_saved(self) -> dict[Path, int]:
        """It changes whenever one of the sweep's runs begins or resumes."""
        return {file: file.stat().st_mtime_ns for file in self.path.glob(f"point-*/*/{RUN_FILE}")}

    def _check_folder(self) -> None:
        check_folder(self.path, SWEEP_FILE, self._resume)
        self._folder.require_fit(self.plan)

    def _check_targets(self, allow_hardware: bool, arm: Arm) -> bool:
        """Whether there is hardware among them."""
        config, settings = self.plan.config, self.plan.settings
        require_ray(config, "sweep")
        configs = [point.config for point in self.plan.points]
        benches = [each for each in configs if opens_target(each) and is_hardware(each)]
        if (bench := next(iter(benches), None)) is not None:
            if bench.target.gymnasium and ":" not in bench.target.gymnasium:
                find_target(bench)  # a mistyped id counts as hardware too
            if not allow_hardware:
                raise bench.error(
                    "target",
                    f"is hardware, and this sweep would run it for up to {self._size()}; add "
                    f"--allow-hardware, or {IF_HARMLESS}",
                )
            if settings.address is not None:
                raise config.error("sweep.address", "must be null, since the target is hardware")
            if (settings.parallel or 1) > 1:
                raise config.error("sweep.parallel", "must be 1, since the target is hardware")
            for each in benches:
                if each.fleet.minions > 1:
                    raise each.error("fleet.minions", "must be 1, since the target is hardware")
            for key in settings.space:
                section, _, rest = key.partition(".")
                # What is armed is one device with one set of limits.
                if section == "safety" or (section == "target" and not rest.startswith("kwargs.")):
                    raise config.error("sweep.space", f"cannot have {key} on hardware")
        for each in configs:
            check_fleet(each)
            check_bench(each)
            if not self._resume:  # begun runs no longer need what they have started from
                check_recordings(each)
                if settings.address is None:  # a node may have a GPU that this machine lacks
                    check_learner(each)
        if bench is not None:
            require_armed(bench, arm)
        return bench is not None

    def _size(self) -> str:
        points, criterion = len(self.plan.points), self.plan.criterion
        runs = points * len(criterion.seeds)
        return f"{counted(runs, 'run')} of {criterion.budget:,} {criterion.axis}"

    def _drive(self, hardware: bool) -> None:
        log.info("sweeping in %s: up to %s", self.path, self._size())
        patience = 2 * leaving_seconds(self.plan.config, hardware) + _CHECKPOINT_SECONDS
        arguments = [str(self._folder.path), "armed" if hardware else "simulated", str(patience)]
        driver = Driver("lexci.fleet.sweep.tuning", arguments, self.path / "ray.log")
        try:
            while driver.poll() is None and not self.interrupted:
                time.sleep(0.1)
            if self.interrupted:
                log.info("stopping the runs; nothing is lost")
        finally:
            driver.stop(patience + _CHECKPOINT_SECONDS)
            # Tune gives up on a trial sooner than hardware may take to be safe.
            for point, seed in itertools.product(self.plan.points, self.plan.criterion.seeds):
                is_in_use(self._folder.point(point.number).run(seed), wait_seconds=patience)
        if driver.returncode and not self.interrupted:
            self.failure = driver.failure()

    def _interrupt(self) -> None:
        self.interrupted = True
