"""The driver of a sweep: hands Tune the runs that the folder still lacks."""

import os
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

from lexci.core.errors import LexciError
from lexci.core.version import __version__
from lexci.fleet.cluster import connected
from lexci.fleet.driver import drive
from lexci.fleet.sweep.folder import SweepFolder
from lexci.fleet.sweep.plan import Plan, make_plan

_RETRIES = 5  # of a trial whose actor or node is lost


def open_trials(folder: SweepFolder, plan: Plan) -> list[dict[str, Any]]:
    """Early stopping judges a point's seeds in turn. Without it, each run is a trial."""
    trials = []
    for number, record in folder.records(plan).items():
        curves = zip(plan.criterion.seeds, record.curves, strict=True)
        seeds = [seed for seed, curve in curves if not curve.finished]
        if seeds and record.stopped_at is None:
            groups = [seeds] if plan.criterion.checks else [[seed] for seed in seeds]
            trials += [{"point": number, "seeds": group} for group in groups]
    return trials


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work(folder: SweepFolder, armed: bool, patience: float, stopping: threading.Event) -> None:
    plan, cwd = make_plan(folder.read_draft()), Path.cwd()
    settings, minions = plan.settings, max(p.config.fleet.minions for p in plan.points)
    trials = open_trials(folder, plan)
    parallel = 1 if armed else settings.parallel
    cpus = min(parallel or max(1, _usable_cpus() // minions), len(trials))
    resources = {"CPU": minions, **settings.resources} if settings.address else {"CPU": 1}
    with connected(settings.address, "sweep.address", cpus) as env:
        if stopping.is_set():  # while Ray was starting
            return
        os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_DISABLE_SIGINT_HANDLER="1")
        from ray import tune

        from lexci.fleet.sweep.stopper import SweepStopper
        from lexci.fleet.sweep.trial import Trial, TrialContext

        context = TrialContext(__version__, folder, plan.criterion, cwd, env, armed, patience)
        stopper = SweepStopper(folder, plan, stopping, hardware=armed)
        results = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(Trial, context=context),
                tune.PlacementGroupFactory([resources]),
            ),
            param_space={"runs": tune.grid_search(trials)},
            tune_config=tune.TuneConfig(max_concurrent_trials=parallel, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(Path.cwd() / "tune"),  # in the driver's temporary folder
                stop=stopper,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                # Hardware never starts again by itself.
                failure_config=tune.FailureConfig(
                    max_failures=0 if armed else _RETRIES, fail_fast=armed
                ),
            ),
        ).fit()
        if stopper.failure:
            raise stopper.failure
        if results.errors and not stopping.is_set():
            last_words = str(results.errors[0]).strip().rpartition("\n")[2]
            raise LexciError(f"Ray has lost {len(results.errors)} of the trials: {last_words}")


if __name__ == "__main__":
    path, mode, seconds = sys.argv[1:]
    work = partial(_work, SweepFolder(Path(path)), mode == "armed", float(seconds))
    drive(work, patience=float(seconds) + 30)
